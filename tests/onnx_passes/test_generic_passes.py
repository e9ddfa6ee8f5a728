"""dce, cse, fold and optimize."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import DIALECT
from graphlab.ir.graph import all_graphs
from graphlab.ir.weights import MissingWeight, Weight
from graphlab.passes.pipeline import run_to_fixed_point
from tests.onnx_passes.texts import check, ops, parse

X = "input x: float32[N, 4]"


def names(graph):
    return {data["name"] for data in graph.nodes.values() if data["kind"] == "var"}


def with_weights(graph, **weights):
    for data in graph.nodes.values():
        if data.get("name") in weights:
            data["value"] = weights[data["name"]]
    return graph


class Unreadable(Weight):
    def read(self):
        raise AssertionError("a large weight was read")


def test_dce_takes_one_step_for_each_dead_group_and_keeps_inputs():
    g = parse(
        X,
        """
        input spare: float32[2]
        k = const float32[] 2.0
        idle = const float32[] 3.0
        a = Exp(Mul(x, k))
        b = Neg(spare)
        y = Relu(x)
        output y
        """,
    )
    trace = check(g, "dce", "Relu")
    assert len(trace) == 3
    assert names(trace.result) == {"x", "spare", "y"}


def test_dce_keeps_unknown_ops_and_what_they_read():
    g = parse(X, "a = my.domain::Log(Exp(x))\ny = Relu(x)\noutput y")
    assert len(gl.apply(g, "dce")) == 0


def test_dce_follows_reads_into_branches():
    g = parse(
        X,
        """
        input flag: bool[]
        used = Tanh(x)
        unused = Sigmoid(x)
        y = If(flag)
          then_branch:
            dead = Neg(unused)
            a = Abs(used)
            output a
          else_branch:
            b = Relu(x)
            output b
        output y
        """,
    )
    check(g, "dce", "Tanh If")


def test_dce_drops_the_functions_that_only_dead_code_calls():
    bodies = [
        f"function local::{name}:\n  input a\n  b = {body}(a)\n  output b"
        for name, body in (("Used", "local::Inner"), ("Inner", "Relu"), ("Unused", "Tanh"))
    ]
    g = parse(X, "dead = local::Unused(x)\ny = local::Used(x)\noutput y", *bodies)
    result = check(g, "dce", "local::Used").result
    assert set(result.graph["functions"]) == {"local::Used", "local::Inner"}


def test_dce_leaves_a_program_without_outputs_alone():
    g = parse(X, "a = Relu(x)\nb = Tanh(x)")
    g.graph["outputs"] = ()
    trace = gl.apply(g, "dce")
    assert len(trace) == 0 and "names no outputs" in trace.notes[0]
    assert ops(gl.apply(g, "dce", keep=["b"]).result) == "Tanh"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Add(x, w)", "Add(w, x)", "Add Mul"),
        ("Add(x, w)", "Add(x, same)", "Add Mul"),
        ("Softmax(x)", "Softmax(x, axis=-1)", "Softmax Mul"),
        ("Sub(x, w)", "Sub(w, x)", None),
        ("Softmax(x, axis=0)", "Softmax(x, axis=1)", None),
        ("Div(x, zero)", "Div(x, minus_zero)", None),
    ],
)
def test_cse(first, second, expected):
    constants = """
        w = const float32[4] [1.0, 2.0, 3.0, 4.0]
        same = const float32[4] [1.0, 2.0, 3.0, 4.0]
        zero = const float32[] 0.0
        minus_zero = const float32[] -0.0
    """
    check(parse(X, constants, f"y = Mul({first}, {second})"), "cse", expected)


def test_random_ops_are_neither_merged_nor_folded():
    g = parse(
        """
        k = const float32[2] [0.5, 0.5]
        ratio = const float32[] 0.5
        training = const bool[] true
        a = Add(RandomNormal(shape=[2]), RandomNormal(shape=[2]))
        b = Add(Bernoulli(k), Bernoulli(k))
        y = Sum(a, b, Dropout(k, ratio, training), Dropout(k, ratio, training))
        """
    )
    assert len(gl.apply(g, "optimize")) == 0


def test_cse_keeps_the_names_of_equal_outputs():
    result = check(parse(X, "a = Tanh(x)\nb = Tanh(x)\noutput a, b"), "cse", "Tanh Identity").result
    assert [result.nodes[var]["name"] for var in result.graph["outputs"]] == ["a", "b"]


def test_cse_compares_every_element_of_large_constants():
    g = parse(
        X,
        *(f"{w} = const float32[4, 999] random" for w in "abc"),
        "y = Sum(MatMul(x, a), MatMul(x, b), MatMul(x, c))",
    )
    a, b, c = (np.ones((4, 999), np.float32) for _ in range(3))
    b[0, 1] = 5
    check(with_weights(g, a=a, b=b, c=c), "cse", "MatMul MatMul Sum")


def test_optimize_does_not_read_large_weights_that_it_has_no_use_for():
    weights = (f"{w} = const float32[4, 999] random" for w in "ab")
    g = parse(X, *weights, "y = Add(MatMul(Identity(x), a), MatMul(x, b))")
    with_weights(g, a=Unreadable("float32", (4, 999)), b=Unreadable("float32", (4, 999)))
    assert ops(gl.apply(g, "optimize").result) == "MatMul Gemm"


def test_fold_makes_one_step_for_each_group_from_one_run(monkeypatch):
    g = parse(
        X,
        """
        a = const float32[4] random
        b = const float32[4] random
        y = Mul(Add(x, Exp(Neg(a))), Abs(Tanh(b)))
        """,
    )
    runs, run = [], DIALECT.run
    monkeypatch.setattr(DIALECT, "run", lambda *args: runs.append(1) or run(*args))
    assert len(check(g, "fold", "Add Mul")) == 2
    assert len(runs) == 1


def test_fold_makes_weights_of_constant_ops():
    check(parse(X, "y = Add(x, Constant(value_float=2.0))"), "fold", "Add")


def test_fold_takes_fixed_sizes_and_leaves_those_that_vary():
    text = 'axis = const int64[] {}\ny = Mul(x, Sqrt(Cast(Gather(Shape(x), axis), to="float32")))'
    check(parse(X, text.format(1)), "fold", "Mul")
    check(parse(X, text.format(0)), "fold", None)


def test_fold_leaves_an_input_with_a_default():
    g = parse(X, "input gain = float32[] 1.0\ny = Mul(Mul(x, gain), Sqrt(gain))")
    check(g, "optimize", None, gain=np.array(4, np.float32))


def test_fold_does_not_bloat():
    g = parse(
        """
        input x: float32[300, 1]
        shape = const int64[2] [300, 300]
        half = const float16[300, 300] random
        tied = const float32[300, 300] random
        ones = ConstantOfShape(shape, value=float32[1] [1.0])
        y = Sum(x, ones, Cast(half, to="float32"), Transpose(tied), Mul(x, tied))
        """
    )
    check(g, "fold", None)
    assert ops(gl.apply(g, gl.passes.fold(max_growth=1 << 20)).result) == "Transpose Mul Sum"


def test_fold_never_builds_a_huge_tensor():
    g = parse("n = const int64[2] [1000000, 1000000]\ny = ReduceSum(ConstantOfShape(Abs(n)))")
    assert ops(gl.apply(g, "fold").result) == "ConstantOfShape ReduceSum"


def test_fold_moves_a_large_weight_that_nothing_else_reads():
    g = parse(X, "w = const float32[9999, 4] random\ny = MatMul(x, Transpose(w))")
    check(g, "fold", "MatMul")


def test_fold_keeps_weights_quantised():
    weights = "q = const int8[4] [1, 2, 3, 4]\nscale = const float32[] 0.5"
    check(parse(X, weights, "y = Add(x, DequantizeLinear(q, scale))"), "optimize", None)


def test_fold_goes_on_after_a_size_that_only_a_run_tells():
    text = 'k = const int64[5] [1, 0, 2, 3, 4]\ny = Add(x, Cast(NonZero(k), to="float32"))'
    check(parse(X, text), "fold", "Add")


def test_fold_works_around_an_op_that_fails():
    g = parse(
        X,
        """
        k = const float32[4] random
        beyond = const int64[] 9
        y = Sum(x, Exp(k), Neg(Gather(Abs(k), beyond)))
        """,
    )
    trace = gl.apply(g, "fold")
    assert ops(trace.result) == "Gather Neg Sum"
    assert "could not be run" in trace.notes[0] and "Gather" in trace.notes[0]


@pytest.mark.parametrize("operands", ["one, zero", "lowest, minus_one"])
@pytest.mark.parametrize("kind", ["Div", "Mod"])
def test_fold_does_not_run_a_division_that_traps(kind, operands):
    numbers = {"one": 1, "zero": 0, "lowest": -(2**63), "minus_one": -1}
    constants = (f"{name} = const int64[] {number}" for name, number in numbers.items())
    g = parse("input n: int64[]", *constants, f"y = Add(n, {kind}({operands}))")
    assert ops(gl.apply(g, "fold").result) == f"{kind} Add"


def test_fold_says_when_a_weight_or_the_runtime_is_missing(monkeypatch):
    text = "k = const float32[4] random\ny = Add(x, Exp(k))"
    absent = MissingWeight("float32", (4,), "its file is missing")
    trace = gl.apply(with_weights(parse(X, text), k=absent), "fold")
    assert len(trace) == 0 and "its file is missing" in trace.notes[0]

    def refuse(*_):
        raise gl.Decline("nothing is installed", "no_runtime")

    monkeypatch.setattr(DIALECT, "run", refuse)
    trace = gl.apply(parse(X, text), "fold")
    assert len(trace) == 0 and "nothing is installed" in trace.notes[0]


def test_fold_leaves_a_loadable_model():
    g = parse(
        X,
        """
        one = const int64[1] [1]
        zero = const int64[1] [0]
        steps = Range(zero, Abs(Shape(x, start=1)), one)
        y = If(Equal(Shape(x, start=1), one))
          then_branch:
            a = Squeeze(Reshape(x, Max(Shape(x), zero)), one)
            output a
          else_branch:
            b = Add(x, Cast(steps, to="float32"))
            output b
        output y
        """,
    )
    for block in all_graphs(g):  # as in a file that states no inner types
        for var, data in block.nodes.items():
            if data["kind"] == "var" and block.pred[var]:
                data["shape"] = None
    check(g, "fold", "Add")


def test_optimize_reaches_a_fixed_point_and_names_each_step():
    trace = gl.apply(gl.examples.resnet(), "optimize")
    assert "BatchNormalization" not in ops(trace.result)
    assert "fold_batch_norm" in {step.rule for step in trace}
    assert trace.converged and len(gl.apply(trace.result, "optimize")) == 0


def test_passes_that_undo_each_other_are_stopped():
    there = gl.Rule("there", lambda x: gl.op.Relu(x), lambda x: gl.op.Abs(x))
    back = gl.Rule("back", lambda x: gl.op.Abs(x), lambda x: gl.op.Relu(x))
    passes = [gl.rule_pass(rule.name, [rule]) for rule in (there, back)]
    trace = gl.apply(parse(X, "y = Relu(x)"), lambda edit: run_to_fixed_point(edit, passes))
    assert not trace.converged
