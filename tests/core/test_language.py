"""What a pattern can say."""

import itertools

import networkx as nx
import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from tests.core.programs import assert_same_outputs, lines, maker_of, program


def rewritten(graph, *rules):
    trace = gl.apply(graph, *rules)
    gl.check(trace.result)
    assert_same_outputs(graph, trace.result)
    return lines(trace.result)


def count(graph, pattern, **options):
    rule = gl.Rule("probe", pattern, **options)
    found = gl.find(graph, rule)
    assert found == gl.find(graph, rule, matcher="vf2")
    return len(found)


def test_the_designs_example(tmp_path):
    gl.save(gl.examples.mlp(), tmp_path / "mlp.onnx")
    g = gl.load(tmp_path / "mlp.onnx")
    gemm = gl.Rule(
        "gemm",
        pattern=lambda x, w, b: op.Add(op.MatMul(x, w), b),
        replace=lambda x, w, b: op.Gemm(x, w, b),
        where=lambda x, w, b: x.rank == 2 and w.rank == 2 and b.rank == 1,
    )
    trace = gl.apply(g, gemm, "dce")
    trace[0].draw(tmp_path / "step.svg")
    gl.save(trace.result, tmp_path / "out.onnx")
    assert isinstance(g, nx.MultiDiGraph) and isinstance(gemm.pattern, nx.MultiDiGraph)
    assert [step.rule for step in trace] == ["gemm"] * 3
    assert not gl.explain(g, gemm)
    assert gl.verify(trace).ok is True
    assert "Gemm" in (tmp_path / "step.svg").read_text(encoding="utf-8")
    assert lines(gl.load(tmp_path / "out.onnx"))[-1] == "y = Gemm(relu2, fc3.weight, fc3.bias)"


def gelu(x):
    scaled = gl.any_of(op.Div(x, 2**0.5), op.Mul(x, 0.5**0.5))
    gate = op.Add(op.Erf(scaled), 1.0)
    return gl.any_of(
        op.Mul(op.Mul(x, gate), 0.5), op.Mul(op.Mul(x, 0.5), gate), op.Mul(x, op.Mul(gate, 0.5))
    )


GELU = gl.Rule("gelu", gelu, lambda x: op.Gelu(x))


@pytest.mark.parametrize("scale", ["Div(x, root)", "Mul(x, inverse)", "Mul(inverse, x)"])
def test_one_gelu_rule_matches_every_operand_order_and_both_scalings(scale):
    weights = "float root = {1.4142135}, float inverse = {0.70710677}, "
    weights += "float one = {1}, float half = {0.5}"
    for (a, b, c), first, last in itertools.product(
        itertools.permutations(["x", "g", "half"]), ("e, one", "one, e"), ("m, {}", "{}, m")
    ):
        body = f"s = {scale}; e = Erf(s); g = Add({first}); m = Mul({a}, {b}); "
        body += f"y = Mul({last.format(c)})"
        assert rewritten(program(body, weights=weights), GELU) == ["y = Gelu(x)"]


@pytest.mark.parametrize(
    ("setup", "weights", "matches"),
    [
        ("", "float c = {1.41421}", 1),
        ("", "float[1] c = {1.4142135}", 1),
        ("c = Constant<value_float = 1.4142135>();", "", 1),
        ("c = Constant<value = float {1.4142135}>();", "", 1),
        ("", "float c = {1.415}", 0),
        ("", "float[2] c = {1.4142135, 1.4142135}", 0),
        ("", "float[1,1,1] c = {1.4142135}", 0),  # it would add a dimension
    ],
)
def test_a_number_matches_a_scalar_however_it_is_spelled(setup, weights, matches):
    graph = program(f"{setup} y = Div(x, c)", weights=weights)
    assert count(graph, lambda x: op.Div(x, 2**0.5)) == matches


def test_a_scalar_can_state_its_tolerance():
    graph = program("y = Mul(x, c)", weights="float c = {1.00001}")
    assert count(graph, lambda x: op.Mul(x, 1.0)) == 1
    assert count(graph, lambda x: op.Mul(x, gl.scalar(1.0, tolerance=0))) == 0


def test_an_overridable_initializer_is_no_constant():
    graph = program("y = Mul(x, c)", "float[2,2] x, float c", weights="float c = {1}")
    assert count(graph, lambda x: op.Mul(x, 1.0)) == 0


def test_an_attribute_left_out_counts_as_its_default():
    graph = program("a = Softmax(x); b = Softmax<axis=-1>(a); y = Softmax<axis=0>(b)")
    assert count(graph, lambda x: op.Softmax(x, axis=-1)) == 2
    assert count(graph, lambda x: op.Softmax(x, axis=0)) == 1
    assert count(graph, lambda x: op.Softmax(x, axis=gl.any_of(0, -1))) == 3


def test_attributes_are_captured_and_computed():
    rule = gl.Rule(
        "transposes",
        lambda x, p, q: op.Transpose(op.Transpose(x, perm=p), perm=q),
        lambda x, p, q: op.Transpose(x, perm=[p[i] for i in q]),
    )
    body = "t = Transpose<perm=[0,2,1]>(x); y = Transpose<perm=[1,0,2]>(t)"
    graph = program(body, "float[2,3,4] x", "float[4,2,3] y")
    assert rewritten(graph, rule) == ["y = Transpose(x)"]


def test_one_capture_on_two_ops_must_be_equal():
    graph = program("a = Elu<alpha=2.0>(x); b = Elu<alpha=2.0>(a); y = Elu<alpha=3.0>(b)")
    assert count(graph, lambda x, a: op.Elu(op.Elu(x, alpha=a), alpha=a)) == 1


def test_two_inputs_may_bind_one_value_but_one_input_not_two():
    graph = program("a = Add(x, x); y = Add(a, x)")
    assert count(graph, lambda a, b: op.Add(a, b)) == 2
    assert count(graph, lambda a: op.Add(a, a)) == 1


def test_an_input_never_binds_a_value_made_inside():
    graph = program("n = Neg(x); y = Add(n, n)")
    assert count(graph, lambda x, other: op.Add(op.Neg(x), other)) == 0


def test_optional_inputs_and_ops():
    graph = program("a = Gemm(x, x); r = Relu(a); b = Gemm(r, x, x); y = Tanh(b)")
    rule = gl.Rule("g", lambda a, b, c=None: (op.Relu | op.Tanh)(op.Gemm(a, b, c)))
    assert [match["c"] is None for match in gl.find(graph, rule)] == [True, False]
    assert count(graph, lambda a, b: op.Gemm(a, b)) == 1
    skipping = gl.Rule(
        "s", lambda x: op.Relu(gl.optional(op.Identity(op.Abs(x)))), lambda x: op.Abs(x)
    )
    graph = program("a = Abs(x); i = Identity(a); r = Relu(i); b = Abs(r); y = Relu(b)")
    assert rewritten(graph, skipping) == ["r = Abs(x)", "y = Abs(r)"]


def test_variadic_inputs():
    rule = gl.Rule(
        "flatten", lambda xs, ys: op.Sum(op.Sum(*xs), *ys), lambda xs, ys: op.Sum(*xs, *ys)
    )
    graph = program("n = Neg(x); s = Sum(x, n, x); y = Sum(s, n, n)")
    assert rewritten(graph, rule) == ["n = Neg(x)", "y = Sum(x, n, x, n, n)"]
    assert count(graph, lambda a, b: op.Sum(a, b)) == 0
    assert count(graph, lambda *xs: op.Sum(*xs), where=lambda *xs: len(xs) == 3) == 2


def test_a_wildcard_op_can_be_repeated_in_the_replacement():
    sink = gl.Rule(
        "sink",
        lambda x: op.any(op.Transpose(x)),
        lambda x, match: op.Transpose(match["any"].like({0: x})),
        where=lambda match: match["any"].type in ("Relu", "Elu"),
    )
    graph = program("t = Transpose(x); e = Elu<alpha=2.0>(t); y = Relu(e)")
    assert [line.split()[2] for line in rewritten(graph, sink)][-1].startswith("Transpose")


def test_a_wildcard_never_stands_for_an_op_with_effects():
    graph = program("a = custom.Log(x); b = RandomNormalLike(a); y = Relu(b)")
    assert count(graph, lambda x: op.any(x)) == 1


def test_an_op_of_another_domain_is_another_op():
    graph = program("y = custom.Relu(x)")
    assert count(graph, lambda x: op.Relu(x)) == 0
    assert count(graph, lambda x: op["custom::Relu"](x)) == 1


def test_results_by_name_and_position():
    body = "v, i = TopK(x, k); y = Cast<to=1>(i)"
    graph = program(body, weights="int64[1] k = {2}")
    assert count(graph, lambda x, k: op.Cast(op.TopK(x, k).out("Indices"))) == 1
    assert count(graph, lambda x, k: op.Cast(op.TopK(x, k).out(1))) == 1
    assert count(graph, lambda x, k: op.Cast(op.TopK(x, k))) == 0


def test_a_pattern_need_not_be_connected():
    graph = program("a = Relu(x); b = Tanh(z); y = Add(a, b)", "float[2,2] x, float[2,2] z")
    assert count(graph, lambda p, q: (op.Relu(p), op.Tanh(q))) == 1


def test_an_output_without_a_replacement_keeps_its_producer():
    def pattern(x):
        inner = op.Neg(x)
        return inner, op.Abs(inner)

    rule = gl.Rule("abs", pattern, lambda x: (None, op.Abs(x)))
    graph = program("n = Neg(x); a = Abs(n); y = Add(a, n)")
    assert rewritten(graph, rule) == ["n = Neg(x)", "a = Abs(x)", "y = Add(a, n)"]


def test_arithmetic_on_weights_and_typed_literals():
    rule = gl.Rule(
        "divide", lambda x, c: op.Div(x, c), lambda x, c: op.Mul(x, 1 / c.value.astype(float))
    )
    graph = program("a = Div(x, c); y = Div(a, x)", weights="float[2] c = {2, 4}")
    assert rewritten(graph, rule) == ["a = Mul(x, a_b)", "y = Div(a, x)"]
    double = gl.Rule("double", lambda x: op.Add(x, x), lambda x: op.Mul(x, 2))
    assert rewritten(program("y = Add(x, x)", "float[2] x", "float[2] y"), double) == [
        "y = Mul(x, y_b)"
    ]


def test_conditions_on_type_and_shape():
    graph = program("y = Relu(x)", "float[N,4] x", "float[N,4] y")

    def holds(where):
        return count(graph, lambda x: op.Relu(x), where=where) == 1

    assert holds(lambda x: x.dtype == np.float32 and x.dtype == "float32")
    assert holds(lambda x: x.shape == ("N", 4) and x.shape[1:][0] == 4 and x.shape == ["N", 4])
    for undecidable in (
        lambda x: x.shape[0] != 1,
        lambda x: x.shape[0] > 1,
        lambda x: x.shape[0] % 2,
    ):
        assert not holds(undecidable)


def test_what_stays_unknown_declines():
    graph = program("u = custom.Op(x); y = Relu(u)")
    assert count(graph, lambda x: op.Relu(x), where=lambda x: x.rank != 3) == 0


def test_a_higher_benefit_goes_first():
    small = gl.Rule("small", lambda x: op.Abs(op.Neg(x)), lambda x: op.Abs(x))
    big = gl.Rule("big", lambda x: op.Abs(op.Neg(op.Neg(x))), lambda x: op.Abs(x), benefit=2)
    graph = program("a = Neg(x); b = Neg(a); y = Abs(b)")
    assert [step.rule for step in gl.apply(graph, [small, big])] == ["big"]


def test_a_pattern_built_by_hand():
    pattern = nx.MultiDiGraph()
    pattern.add_nodes_from(["x", "t", "out"], kind="var")
    pattern.add_node("first", kind="op", op="Neg")
    pattern.add_node("second", kind="op", op="Abs")
    nx.add_path(pattern, ["x", "first", "t", "second", "out"])
    rule = gl.Rule("by_hand", pattern, lambda x: op.Abs(x))
    assert rewritten(program("n = Neg(x); y = Abs(n)"), rule) == ["y = Abs(x)"]


def test_a_rules_own_graph_is_a_pattern():
    again = gl.Rule("again", GELU.pattern, lambda x: op.Gelu(x))
    assert len(gl.find(gl.examples.transformer(), again)) == 2


def test_a_pattern_cut_from_a_model_finds_its_twins():
    graph = gl.examples.transformer(3)
    ops = [maker_of(graph, f"layer0.gelu{part}") for part in (".scaled", ".erf", ".gate")]
    assert count(graph, gl.cut_pattern(graph, ops)) == 3


def test_a_pattern_with_more_loops_than_python_nests():
    def pattern(x):
        for _ in range(40):
            x = op.Add(op.Relu(x), 1.0)
        return x

    body = "; ".join(
        f"r{i} = Relu({f'a{i - 1}' if i else 'x'}); a{i} = Add(c, r{i})" for i in range(41)
    )
    graph = program(body, outputs="float[2,2] a40", weights="float c = {1}")
    assert len(gl.find(graph, gl.Rule("deep", pattern))) == 2


def test_the_one_line_text_of_an_op():
    (match,) = gl.find(program("y = Concat<axis=1>(x, x)"), gl.Rule("c", lambda xs: op.Concat(*xs)))
    assert str(match.root) == "{concat_result=[y]} = Concat(inputs={inputs=[x, x]}, {axis=1})"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda x: x,), "must return an op"),
        ((lambda x, w: op.Relu(x),), "never uses its parameter 'w'"),
        ((lambda x: op.Relu(x), lambda xx: xx), "names 'xx'.*did you mean 'x'"),
        ((lambda x: op.Relu(x), lambda x: (x, x)), "pattern has 1 and the replacement 2"),
        ((lambda x: op.Relu(x + 1),), "conditions belong in `where`"),
        ((lambda match: op.Relu(match),), "reserved"),
    ],
)
def test_a_faulty_rule_is_refused_when_it_is_made(arguments, message):
    with pytest.raises(gl.GraphlabError, match=f"rule 'bad'.*{message}"):
        gl.Rule("bad", *arguments)


def test_a_number_as_the_replacement_fills_the_old_values_shape():
    zero = gl.Rule("zero", lambda x: op.Sub(x, x), lambda: 0)
    assert rewritten(program("d = Sub(x, x); y = Relu(d)"), zero) == ["y = Relu(d)"]
    assert rewritten(program("y = Sub(x, x)"), zero) == ["y = Identity(y_1)"]
    assert len(gl.apply(program("y = Sub(x, x)", "float[N] x", "float[N] y"), zero)) == 0


def test_a_replacement_may_take_the_parameters_as_they_come():
    rule = gl.Rule("gemm", lambda x, w, b: op.Add(op.MatMul(x, w), b), lambda *all: op.Gemm(*all))
    assert rewritten(program("t = MatMul(x, x); y = Add(t, x)"), rule) == ["y = Gemm(x, x, x)"]


def test_a_rule_fires_on_an_op_type_that_only_another_rule_brings():
    later = gl.Rule("later", lambda x: op.Relu(op.Abs(x)), lambda x: op.Abs(x))
    first = gl.Rule("first", lambda x: op.Mul(x, op.Sign(x)), lambda x: op.Abs(x))
    graph = program("r = Relu(x); s = Sign(r); m = Mul(r, s); y = Relu(m)")
    assert [step.rule for step in gl.apply(graph, [later, first])] == ["first", "later"]
