"""What the picture of one step shows, and what it says of the rest."""

import re
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.bezier import BezierSegment

import graphlab as gl
from graphlab import op
from graphlab.draw.export import figure_of, to_svg
from graphlab.draw.layout import lay_out
from graphlab.draw.scene import key_of
from graphlab.draw.style import ARROW_FONT
from graphlab.draw.text import text_width
from graphlab.ir.edit.history import Index
from graphlab.ir.values import Op, Value
from tests.draw.programs import GEMM, Net, mlp, ops_of, tangle, texts

DROP_ABS = gl.Rule("drop", pattern=lambda x: op.Abs(x), replace=lambda x: x)


def step_of(graph, work):
    @gl.graph_pass
    def by_hand(edit):
        """Does one thing."""
        with edit.step():
            work(edit)

    return gl.apply(graph, by_hand)[0]


def test_a_fusion_shows_its_ops_one_ring_and_the_counts():
    figure = figure_of(gl.apply(mlp(5), GEMM)[2])
    before, after = figure.panels
    assert (figure.title, figure.subtitle) == ("Step 3 of 5: gemm", "2 ops become 1")
    assert texts(before, "op") == ["Relu", "− MatMul", "− Add", "Relu"]
    assert texts(after, "op") == ["Relu", "+ Gemm", "Relu"]
    assert texts(before, "gap") == texts(after, "gap") == ["… 3 ops above", "… 6 ops below"]
    assert {arrow.label for arrow in after.arrows if arrow.kind == "data"} == {"2×4"}
    assert [len(box.text) for box in after.boxes if box.kind == "weight"] == [2]


def operand_labels(panel):
    titles = {box.key: box.title for box in panel.boxes}
    (last,) = (arrow.source for arrow in panel.arrows if titles[arrow.target] == "y")
    return {titles[a.source].split()[0]: a.label for a in panel.arrows if a.target == last}


@pytest.mark.parametrize(
    ("lines", "before", "after"),
    [
        ("y = Sub(a, b)", {"a": "A", "b": "B"}, {"a": "B", "b": "A"}),
        ("y = Sub(a, w)", {"a": "", "w": ""}, {"a": "B", "w": "A"}),
        (
            "t = Neg(a)\ny = Div(t, b)\noutput y, t",
            {"Neg": "A: 2", "b": "B"},
            {"Neg": "B: 2", "b": "A"},
        ),
        (
            "y = Concat(a, b, axis=0)",
            {"a": "input 0", "b": "input 1"},
            {"a": "input 1", "b": "input 0"},
        ),
        ("y = Add(a, b)", {"a": "", "b": ""}, {"a": "", "b": ""}),
    ],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_operands_are_named_where_their_order_matters(lines, before, after, in_place):
    graph = gl.parse(f"input a: float32[2], b: float32[2]\nw = const float32[2] 1\n{lines}")

    def swap(edit):
        last = Op(edit, edit.ops()[-1])
        first, second = last.inputs
        if in_place:
            edit.set_input(last, 0, second)
            edit.set_input(last, 1, first)
        else:
            edit.replace({last.out(): last.like({0: second, 1: first})})

    assert list(map(operand_labels, figure_of(step_of(graph, swap)).panels)) == [before, after]


def test_a_batch_norms_weights_share_one_note():
    graph = gl.parse("""
        input x: float32[N, 2, 5, 5]
        w = const float32[4, 2, 3, 3] random
        s = const float32[4] random
        b = const float32[4] random
        m = const float32[4] random
        v = const float32[4] random(1, 2)
        c = Conv(x, w, kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[1, 1], group=1)
        y = BatchNormalization(c, s, b, m, v)
    """)
    figure = figure_of(gl.apply(graph, "optimize")[0])
    assert figure.subtitle == "2 ops become 1 · 3 weights fewer"
    boxes = {box.text for box in figure.panels[0].boxes}
    assert ("− Conv", "kernel 3×3, pad 1") in boxes
    assert ("− scale, B, input_mean, input_var  4",) in boxes


def test_the_verdict_ends_the_subtitle():
    trace = gl.apply(mlp(2), GEMM)
    trace.verdict = SimpleNamespace(describe_step=lambda index: f"verdict {index}")
    assert figure_of(trace[1]).subtitle == "2 ops become 1 · verdict 1"


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10_000))
def test_counts_and_edges_are_those_of_the_whole_program(seed):
    fuse = gl.Rule("fuse", lambda x, y: op.Mul(x, y), lambda x, y: op.Div(x, y))
    for step in gl.apply(tangle(30, seed), [DROP_ABS, fuse])[:4]:
        for panel, graph in zip(figure_of(step).panels, (step.before, step.after)):
            ops = {box.key: box.nodes[0] for box in panel.boxes if box.kind == "op"}
            assert (step.added | step.removed) & ops_of(graph) <= set(ops.values())
            for word, beyond in (("above", nx.ancestors), ("below", nx.descendants)):
                ends = [{a.source, a.target} for a in panel.arrows if word in (a.source, a.target)]
                found = {n for pair in ends for n in beyond(graph, ops[(pair - {word}).pop()])}
                count = len(found & ops_of(graph) - set(ops.values()))
                said = [re.findall(r"\d+", box.title) for box in panel.boxes if box.key == word]
                assert said == ([[str(count)]] if count else [])
            for arrow in panel.arrows:
                if arrow.source in ops and arrow.target in ops:
                    assert nx.is_path(graph, [ops[arrow.source], *arrow.nodes, ops[arrow.target]])


def test_a_step_reads_as_much_of_a_long_program_as_of_a_shorter_one(monkeypatch):
    reads, original = [], Index.neighbours
    monkeypatch.setattr(Index, "neighbours", lambda *args: reads.append(1) or original(*args))
    costs = []
    for layers in (150, 600):
        trace = gl.apply(mlp(layers), GEMM)
        figure_of(trace[-1])  # infers the shapes, once for the trace
        reads.clear()
        figure = figure_of(trace[layers // 2])
        costs.append(len(reads))
        assert texts(figure.panels[0], "gap") == ["… over 100 ops above", "… over 100 ops below"]
    assert costs[0] == costs[1]


def test_steps_of_equal_shape_share_a_layout():
    trace = gl.apply(mlp(9), GEMM)
    first, second = (figure_of(trace[index]).panels[1] for index in (4, 5))
    assert first.boxes != second.boxes
    assert lay_out(first) is lay_out(second)


def test_a_picture_does_not_depend_on_those_drawn_before_it():
    trace = gl.apply(mlp(6), GEMM)
    assert [to_svg(step) for step in trace][3] == to_svg(gl.apply(mlp(6), GEMM)[3])


def test_a_hub_is_capped_and_says_so():
    net = Net()
    hub = net.add("Abs", net.add("Relu", net.x))
    for _ in range(300):
        net.add("Neg", hub)
    figure = figure_of(gl.apply(net.finish(), DROP_ABS)[0])
    assert figure.subtitle == "1 op removed · 300 ops rewired"
    for panel in figure.panels:
        assert texts(panel).count("~ Neg") == 6
        assert panel.notes == ["not shown: 294 more changed ops (294 Neg)"]


def test_a_huge_step_is_capped_and_says_so():
    net = Net()
    for _ in range(200):
        net.add("Neg", net.values[-1])
    first, last = net.values[1], net.values[-2]
    step = step_of(net.finish(), lambda edit: edit.replace({last: Value(edit, first)}))
    before = figure_of(step).panels[0]
    assert texts(before).count("− Neg") == 30
    assert before.notes == ["not shown: 168 more removed ops (168 Neg)"]


def test_a_changed_attribute_shows_both_values():
    graph = gl.parse("input x: float32[2, 3]\ny = Softmax(x)")
    step = step_of(graph, lambda edit: edit.set_attrs(next(edit.find()), axis=1))
    shown = [box.text for panel in figure_of(step).panels for box in panel.boxes]
    assert [text for text in shown if "Softmax" in text[0]] == [
        ("~ Softmax", "axis -1"),
        ("~ Softmax", "axis 1"),
    ]


def test_a_step_that_only_removes_a_weight():
    graph = mlp(1)
    graph.add_node(99, kind="var", name="spare", dtype="float32", shape=(3,), value=np.ones(3, "f"))
    figure = figure_of(step_of(graph, lambda edit: edit.remove_node(99)))
    assert figure.subtitle == "1 weight fewer"
    assert [texts(panel) for panel in figure.panels] == [["− spare  3"], []]


def test_a_step_that_only_changes_the_graphs_attributes():
    graph = gl.parse("input x: float32[2]\nh = Relu(x)\ny = Neg(h)")
    (inner,) = (node for node, name in graph.nodes(data="name") if name == "h")
    step = step_of(graph, lambda edit: edit.set_info(outputs=(*edit.info["outputs"], inner)))
    assert [panel.notes for panel in figure_of(step).panels] == [[], ["+ outputs: h"]]


def test_a_folded_result_is_a_new_weight():
    graph = gl.parse("input x: float32[3]\nw = const float32[3] 2\nn = Neg(w)\ny = Add(x, n)")
    before, after = figure_of(gl.apply(graph, "fold")[0]).panels
    assert {"− Neg", "− w  3", "Add"} <= set(texts(before))
    assert {"+ n  3", "Add"} <= set(texts(after))


def test_a_step_in_a_branch_says_where_it_is():
    graph = gl.parse("""
        input x: float32[2], c: bool[]
        y = If(c)
            then_branch:
                a = Neg(Abs(x))
                output a
            else_branch:
                b = Relu(x)
                output b
    """)
    figure = figure_of(gl.apply(graph, DROP_ABS)[0])
    assert figure.subtitle.endswith("in If › then_branch")
    assert texts(figure.panels[1], "far", "op") == ["~ Neg", "x"]


def test_an_ordering_edge_is_drawn():
    graph = gl.parse("dialect pir\ninput x: float32[2]\nh = exp(x)\na = tanh(h)\nb = relu_(h)")
    rule = gl.Rule("swap", lambda x: op.tanh(x), lambda x: op.sin(x))
    step = gl.apply(graph, rule)[0]
    for panel, program in zip(figure_of(step).panels, (step.before, step.after)):
        ((first, second),) = (edge[:2] for edge in program.edges(keys=True) if edge[2] == "after")
        drawn = [(arrow.source, arrow.target) for arrow in panel.arrows if arrow.kind == "after"]
        assert drawn == [(key_of(first), key_of(second))]


@pytest.mark.parametrize("last", ["y = Add(Neg(a), Exp(b))", "y = Neg(a)\noutput y, b"])
def test_a_merge_shows_both_twins_with_what_they_read(last):
    graph = gl.parse(
        "input x: float32[2]\nw = const float32[2] random\nh = Relu(x)\n"
        f"a = Gemm(h, w, alpha=2.0)\nb = Gemm(h, w, alpha=2.0)\n{last}"
    )
    for panel, count in zip(figure_of(gl.apply(graph, "cse")[0]).panels, (2, 1)):
        titles = {box.key: box.title for box in panel.boxes}
        twins = [box for box in panel.boxes if box.title == "Gemm"]
        assert [box.lines for box in twins] == [("alpha 2",)] * count
        for box in twins:
            assert {titles[a.source] for a in panel.arrows if a.target == box.key} == {
                "Relu",
                "w  2",
            }


def test_a_constant_counts_the_readers_that_are_not_shown():
    readers = "".join(f"\ny{n} = Add(x, c)" for n in range(9))
    graph = gl.parse(f"input x: float32[2]\nc = Constant(value_float=2.0){readers}")
    for panel in figure_of(gl.apply(graph, "fold")[0]).panels:
        assert texts(panel).count("Add") == 4
        assert "… 5 more uses" in texts(panel, "gap")


def test_the_far_bounds_of_a_slice_are_short_and_named():
    graph = gl.parse(f"""
        input x: float32[4]
        a = Constant(value_ints=[1])
        b = Constant(value_ints=[{2**63 - 1}])
        y = Slice(x, a, b)
    """)
    rule = gl.Rule("r", lambda x, a, b: op.Slice(x, a, b), lambda x: op.Abs(x))
    (note,) = (b for b in figure_of(gl.apply(graph, rule)[0]).panels[0].boxes if b.kind == "weight")
    assert note.text == ("− Constant starts = [1]", "− Constant ends = [9.2e+18]")


def test_no_edge_runs_through_a_label():
    steps = [*gl.apply(gl.examples.resnet(), "optimize"), *gl.apply(tangle(30, 1), DROP_ABS)]
    checked = 0
    for panel in (panel for step in steps for panel in figure_of(step).panels):
        routes = lay_out(panel).arrows
        curves = [r.points[n : n + 4] for r in routes for n in range(0, len(r.points) - 1, 3)]
        xs, ys = np.concatenate([BezierSegment(c)(np.linspace(0, 1, 200)) for c in curves]).T
        for arrow, route in zip(panel.arrows, routes):
            if route.label:
                (x, y), width = route.label, text_width(arrow.label, *ARROW_FONT)
                assert not np.any((x < xs) & (xs < x + width) & (abs(ys - y) < 4)), arrow
                checked += 1
    assert checked > 20


def test_a_bad_limit_is_refused():
    with pytest.raises(gl.GraphlabError, match="limit is a whole number"):
        figure_of(gl.apply(mlp(1), GEMM)[0], limit=0)


@pytest.mark.parametrize("stated", ["", ": float32[3, 2]"])
def test_a_step_that_changes_a_shape_shows_the_new_one(stated):
    text = f"input x: float32[2, 3]\na = Relu(x)\nb{stated} = Transpose(a)\nc = Neg(b)\ny = Abs(c)"
    squash = gl.Rule("squash", lambda x: op.Transpose(x), lambda x: op.Sigmoid(x))
    before, after = figure_of(gl.apply(gl.parse(text), squash)[0]).panels
    assert "3×2" in {arrow.label for arrow in before.arrows}
    assert {arrow.label for arrow in after.arrows} - {""} == {"2×3"}


def test_a_new_constant_shows_the_shape_that_it_gives_further_down():
    graph = gl.parse("""
        input x: float32[6]
        a: float32[2, 3] = Reshape(x, Concat(Identity([2]), [-1], axis=0))
        b: float32[2, 3] = Relu(a)
        y = Neg(Abs(b))
    """)
    wider = gl.Rule("wider", lambda x: op.Identity(x), lambda x: np.int64([3]))
    _, after = figure_of(gl.apply(graph, wider, DROP_ABS)[-1]).panels
    assert {arrow.label for arrow in after.arrows} - {""} == {"3×2"}
