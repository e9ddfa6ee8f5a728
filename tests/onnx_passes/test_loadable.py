"""A model that loads only while some sizes are hidden still loads after each pass."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import from_proto, to_proto
from tests.onnx_passes.running import assert_same

LEVELS = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL
PASSES = ["fold", "simplify", "optimize", "idle_reshape", "fixed_reshape", "constant_branch"]


def model(text, opset=17, ir=8, **weights):
    made = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]>\n{text}')
    for name, value in weights.items():
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return made


def outputs(proto, feeds, level):
    """What a judge makes of a model: None if it refuses. The level None is the full checker."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        if level is None:
            onnx.checker.check_model(proto, full_check=True)
            return []
        options.graph_optimization_level = level
        return ort.InferenceSession(proto.SerializeToString(), options).run(None, feeds)
    except Exception:
        return None


def assert_unharmed(before, feeds, name):
    trace = gl.apply(from_proto(before), name)
    gl.check(trace.result)
    assert outputs(before, feeds, LEVELS[0]) is not None
    for level in (None, *LEVELS):
        if (expected := outputs(before, feeds, level)) is not None:
            assert_same(outputs(to_proto(trace.result), feeds, level), expected)
    return trace


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


POOL = "kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1"
CASES = {
    "dead branch": (
        model(
            """g (float[2,3] x, bool c) => (float[?,?] y) {
            s = Shape(x)  t = Add(s, s)  n = Neg(x)  m = Neg(n)
            y = If(c) <then_branch = a () => (float[?,?] p) { p = Relu(m) },
                else_branch = b () => (float[?,?] q) { z = ConstantOfShape(t)  q = Mul(x, z) }> }"""
        ),
        {"x": numbers(2, 3), "c": np.array(True)},
    ),
    "dead branch behind a reshape": (
        model(
            """g (float[N,3] x, bool c) => (float[?,?] y) { s = Shape(x)  r = Reshape(x, s)
            y = If(c) <then_branch = a () => (float[?,?] p) { p = Relu(r) },
                else_branch = b () => (float[?,?] q) { q = MatMul(r, w) }> }""",
            w=numbers(500, 3),
        ),
        {"x": numbers(2, 3), "c": np.array(True)},
    ),
    "loop with no turn": (
        model(
            """g (float[2,3] x, int64 n) => (float[?,?] y) { s = Shape(x)  t = Add(s, s)
            y = Loop(n, , x) <body = b (int64 i, bool c, float[?,?] v) => (bool d, float[?,?] q) {
                d = Identity(c)  z = ConstantOfShape(t)  q = Add(x, z) }> }"""
        ),
        {"x": numbers(2, 3), "n": np.array(0)},
    ),
    "pool with a dynamic axis": (
        model(
            f"""g (float[1,1,H,5] x) => (float[?,?,?,?] y) {{ s = Shape(x)  r = Reshape(x, s)
            p = AveragePool<{POOL}>(r)  y = Mul(p, c) }}""",
            c=numbers(3) + 2,
        ),
        {"x": numbers(1, 1, 5, 5)},
    ),
    "the shape of such a pool": (
        model(
            f"""g (float[1,1,H,5] x) => (int64[4] y) {{ s = Shape(x)  r = Reshape(x, s)
            p = LpPool<{POOL}>(r)  q = Shape<start=3>(p)  y = Tile(q, four) }}""",
            opset=18,
            four=[4],
        ),
        {"x": numbers(1, 1, 5, 5)},
    ),
    "dilated pool with SAME padding": (
        model(
            """g (float[1,1,7] x) => (float[?,?,?] y) { s = Shape(x)  r = Reshape(x, s)
            p = MaxPool<kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER">(r)
            t = Shape(p)  y = Expand(p, t) }"""
        ),
        {"x": numbers(1, 1, 7)},
    ),
    "IR version 3": (
        model(
            """g (float[2,3] x, float[3] k) => (float[?,?] y) {
            s = Shape(x)  r = Reshape(x, s)  e = Exp(k)  y = Add(r, e) }""",
            opset=7,
            ir=3,
            k=numbers(3),
        ),
        {"x": numbers(2, 3)},
    ),
    "whole numbers in a branch at opset 8": (
        model(
            """g (float[2,3] x, bool c) => (float[?,?] y) {
            y = If(c) <then_branch = a () => (float[?,?] p) { p = Relu(x) },
                else_branch = b () => (float[?,?] q) { s = Shape(x)  q = Expand(x, s) }> }""",
            opset=8,
            ir=3,
        ),
        {"x": numbers(2, 3), "c": np.array(False)},
    ),
}


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("case", CASES)
def test_it_loads_and_agrees_as_before(case, name):
    assert_unharmed(*CASES[case], name)


def test_the_rest_is_still_optimised_and_the_trace_holds_only_that():
    trace = assert_unharmed(*CASES["dead branch"], "optimize")
    assert dict(trace.counts()) == {"double_negation": 1}
    assert "would not load" in trace.notes[0]
    assert gl.to_text(trace[0].before) == gl.to_text(trace.source)
    assert len(gl.apply(trace.result, "optimize")) == 0


def test_a_model_that_never_loaded_is_optimised_all_the_same():
    g = gl.parse("input x: float32[2]\ny = my.domain::Mine(Reshape(x, Shape(x)))")
    trace = gl.apply(g, "optimize")
    assert len(gl.schedule(trace.result)) == 1 and not trace.notes


@pytest.mark.parametrize("asks", [True, False])
def test_a_pass_is_checked_if_it_asks_whatever_its_name(asks):
    @gl.graph_pass(keeps_loadable=asks)
    def fold(edit):
        for found in edit.find("Softsign"):
            edit.replace({found.out(): gl.op.Softmax(found.input(), axis=5)})

    trace = gl.apply(gl.parse("input x: float32[2]\ny = Softsign(Tile(x, [2]))"), fold)
    assert len(trace) == (0 if asks else 1)
