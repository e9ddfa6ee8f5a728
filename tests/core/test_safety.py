"""What the engine promises whatever a rule or a pass does, and what `check` and a trace tell."""

import copy

import networkx as nx
import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.draw.export import to_svg
from tests.core.programs import (
    RULES,
    assert_same_outputs,
    contents,
    lines,
    maker_of,
    node_named,
    program,
)

RULE = {rule.name: rule for rule in RULES}
TWO_OUTPUTS = "float[2,2] y, float[2,2] t"


def test_a_value_that_is_an_output_or_read_elsewhere_is_never_dropped():
    body = "t = MatMul(x, x); y = Add(t, x)"
    assert len(gl.apply(program(body), RULE["gemm"])) == 1
    assert len(gl.apply(program(body, outputs=TWO_OUTPUTS), RULE["gemm"])) == 0
    assert len(gl.apply(program(body), RULE["gemm"], keep=["t"])) == 0
    assert len(gl.apply(program(f"{body}; unread = Relu(t)"), RULE["gemm"])) == 0


def test_a_value_that_only_a_branch_reads_is_in_use():
    branch = "g () => (float[2,2] r) { r = Relu(t) }"
    body = "t = MatMul(x, x); s = Add(t, x); "
    body += f"y = If<then_branch = {branch}, else_branch = {branch}>(c)"
    assert not gl.find(program(body, weights="bool c = {1}"), RULE["gemm"])


def test_outputs_keep_their_names_and_order():
    body = "a = Identity(x); r = Relu(x); b = Identity(r); c = Identity(r)"
    graph = program(body, outputs="float[2,2] c, float[2,2] a, float[2,2] b")
    result = gl.apply(graph, RULE["identity"]).result
    assert lines(result) == ["a = Identity(x)", "b = Relu(x)", "c = Identity(b)"]
    assert_same_outputs(graph, result)


def test_a_rewrite_that_would_make_a_cycle_is_skipped():
    graph = program("a = MatMul(x, x); s = Sigmoid(a); y = MatMul(x, s)")
    trace = gl.apply(graph, RULE["siblings"])
    assert len(trace) == 0 and contents(trace.result) == contents(graph)


def test_no_rewrite_crosses_an_after_edge():
    graph = program("t = MatMul(x, x); log = custom.Print(x); y = Add(t, x)")
    first, middle, last = (maker_of(graph, name) for name in ("t", "log", "y"))
    graph.add_edge(first, middle, "after")
    result = gl.apply(graph, RULE["gemm"]).result
    assert lines(result) == ["y = Gemm(x, x, x)", "log = custom::Print(x)"]
    graph.add_edge(middle, last, "after")
    assert len(gl.apply(graph, RULE["gemm"])) == 0


def test_new_values_get_fresh_names_and_their_types():
    body = "a = Mul(x, x); y_add = Mul(x, w); y = Add(a, y_add)"
    graph = program(body, weights="float[2] w = {1, 2}")
    step = gl.apply(graph, RULE["factor"])[0]
    (new,) = (step.after.nodes[n] for n in step.added if step.after.nodes[n]["kind"] == "var")
    assert (new["name"], new["dtype"], new["shape"]) == ("y_add_1", "float32", (2, 2))


def test_deletion_follows_use_counts_and_spares_effects():
    rule = gl.Rule("zero", lambda a: op.Sub(a, a), lambda: np.zeros((2, 2), "float32"))
    graph = program(
        "u = custom.Op(x); m = Mul(u, w); s = Sub(m, m); y = Add(s, x)", weights="float w = {2}"
    )
    result = gl.apply(graph, rule).result
    assert lines(result) == ["u = custom::Op(x)", "y = Add(s, x)"]
    assert "w" not in dict(result.nodes(data="name")).values()


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_a_rule_that_raises_leaves_the_program_as_it_was(fault):
    def replace(x, w, b):
        if b.name == "fc3.bias":
            raise fault
        return op.Gemm(x, w, b)

    graph = gl.examples.mlp()
    before, order = contents(graph), list(graph)
    rule = gl.Rule("shaky", lambda x, w, b: op.Add(op.MatMul(x, w), b), replace)
    with pytest.raises(
        KeyboardInterrupt if fault is KeyboardInterrupt else gl.GraphlabError
    ) as caught:
        gl.apply(graph, rule, inplace=True)
    assert (contents(graph), list(graph)) == (before, order)
    assert fault is KeyboardInterrupt or "rule 'shaky' failed at Add 'y'" in str(caught.value)


def test_rules_that_undo_each_other_end_with_an_error_that_names_them():
    there = gl.Rule("there", lambda x: op.Add(x, x), lambda x: op.Sum(x, x))
    back = gl.Rule("back", lambda x: op.Sum(x, x), lambda x: op.Add(x, x))
    graph = program("y = Add(x, x)")
    with pytest.raises(gl.GraphlabError, match="'back' and 'there' undo each other"):
        gl.apply(graph, [there, back])
    trace = gl.apply(graph, gl.rule_pass("both", [there, back], max_sweeps=10))
    assert not trace.converged and "not converged" in trace.notes[0]


def test_a_long_chain_of_rewrites_is_no_endless_loop():
    body = "; ".join(f"t{i + 1} = Abs(t{i})" for i in range(3000))
    graph = program(body, "float[2,2] t0", "float[2,2] t3000")
    assert lines(gl.apply(graph, RULE["abs"]).result) == ["t3000 = Abs(t0)"]


def test_an_op_that_the_opset_lacks_is_a_miss():
    rule = gl.Rule("gelu", lambda x: op.Erf(x), lambda x: op.Gelu(x))
    graph = program("y = Erf(x)", opset=17)
    assert len(gl.apply(graph, rule)) == 0
    assert gl.explain(graph, rule)[0].reason == "opset"


def test_editing_a_block_in_place_leaves_a_networkx_copy_alone():
    branch = "g () => (float[2,2] r) { n = Neg(x); r = Abs(n) }"
    graph = program(
        f"y = If<then_branch = {branch}, else_branch = {branch}>(c)", weights="bool c = {1}"
    )
    twin = graph.copy()
    before = contents(twin)
    assert len(gl.apply(graph, RULE["abs"], inplace=True)) == 2
    assert contents(twin) == before != contents(graph)


def test_a_plain_multidigraph_edited_by_hand_works(tmp_path):
    graph = nx.MultiDiGraph(program("n = Neg(x); y = Relu(n)"))
    negated, relu = node_named(graph, "n"), maker_of(graph, "y")
    graph.remove_edge(negated, relu)
    graph.add_node("abs", kind="op", op="Abs", attrs={})
    graph.add_node("a", kind="var", name="a", dtype=None, shape=None)
    nx.add_path(graph, [negated, "abs", "a", relu])
    gl.check(graph)
    trace = gl.apply(graph, RULE["abs"])
    gl.save(trace.result, tmp_path / "out.onnx")
    assert lines(gl.load(tmp_path / "out.onnx")) == ["a = Abs(x)", "y = Relu(a)"]
    assert contents(trace[0].before) == contents(graph)


def _cycle(g):
    g.remove_edge(node_named(g, "x"), maker_of(g, "n"))
    g.add_edge(node_named(g, "y"), maker_of(g, "n"), 0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: g.remove_node(maker_of(g, "n")), "'n' is used, but"),
        (lambda g: g.remove_node(node_named(g, "y")), "listed in the outputs"),
        (lambda g: g.add_edge(maker_of(g, "n"), node_named(g, "y"), 1), "'y' is written by 2 ops"),
        (
            lambda g: g.add_edge(node_named(g, "x"), maker_of(g, "y"), 0),
            "Relu.*two values at input port 0",
        ),
        (lambda g: g.add_edge(node_named(g, "x"), node_named(g, "n")), "joined to another value"),
        (lambda g: g.add_edge(maker_of(g, "n"), maker_of(g, "y")), "'after' edges"),
        (lambda g: g.add_node("stray"), "stray has no 'kind'"),
        (lambda g: g.nodes[node_named(g, "n")].update(name="x"), "'x' has the name of another"),
        (lambda g: g.remove_node(node_named(g, "n")), "Neg.*no result"),
        (
            lambda g: g.remove_edge(node_named(g, "n"), maker_of(g, "y")),
            "Relu.*lacks its input 'X'",
        ),
        (_cycle, "is on a cycle"),
    ],
)
def test_check_names_the_node_and_saving_refuses(damage, message, tmp_path):
    graph = program("n = Neg(x); y = Relu(n)")
    damage(graph)
    with pytest.raises(gl.GraphlabError, match=message):
        gl.check(graph)
    with pytest.raises(gl.GraphlabError):
        gl.save(graph, tmp_path / "broken.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "edit",
    [
        lambda g: g.remove_node(maker_of(g, "relu1")),
        lambda g: g.nodes[maker_of(g, "relu1")].update(op="Tanh"),
        lambda g: g.nodes[maker_of(g, "y")]["attrs"].update(alpha=2.0),
    ],
)
def test_a_trace_whose_result_was_edited_by_hand_says_so(edit):
    trace = gl.apply(gl.examples.mlp(), RULE["gemm"])
    edit(trace.result)
    with pytest.raises(gl.GraphlabError, match="edited by hand"):
        _ = trace[0].before


@pytest.mark.parametrize("is_seen", [False, True])
def test_an_edit_after_the_first_picture_does_not_reach_the_past(is_seen):
    trace = gl.apply(gl.examples.mlp(), RULE["gemm"])
    expected = to_svg(gl.apply(gl.examples.mlp(), RULE["gemm"])[-1])
    if is_seen:
        list(trace.result.nodes)
    trace[0].views()[0].nodes[trace.result.graph["inputs"][0]]
    trace.result.nodes[maker_of(trace.result, "y")]["op"] = "Tanh"
    trace.result.nodes[maker_of(trace.result, "relu2")]["op"] = "Tanh"
    assert to_svg(trace[-1]) == expected


def test_a_trace_outlives_later_work_on_its_graphs():
    graph = gl.examples.resnet()
    original = contents(graph)
    first = gl.apply(graph, RULE["identity"], inplace=True)
    middle = contents(graph)
    gl.apply(graph, RULE["gemm"], inplace=True)
    assert (contents(first[0].before), contents(first[0].after)) == (original, middle)
    assert contents(copy.deepcopy(graph)) == contents(graph)


def test_ancestry_leads_back_to_the_original_ops():
    graph = program("a = Neg(x); b = Neg(a); y = Abs(b)")
    trace = gl.apply(graph, RULE["abs"])
    ancestry = trace.ancestry(maker_of(trace.result, "y"))
    assert ancestry == ([0, 1], [maker_of(graph, name) for name in "aby"])
