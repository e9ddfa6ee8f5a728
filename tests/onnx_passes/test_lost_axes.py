"""onnxruntime's fusions lose the axes that some constants add. No pass may let that show."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from tests.onnx_passes.running import assert_same, session

HEAD = """
set opset = 17
input x: float32[2, 3, 4]
w = const float32[4] [1.0, 2.0, 3.0, 4.0]
one = const float32[1, 1, 1, 1] [[[[1.0]]]]
two = const float32[1, 1, 1, 1] [[[[2.0]]]]
centred = Sub(x, ReduceMean(x, axes=[-1]))
"""


def norm(x, exponent, epsilon):
    return f"Mul(Div({x}, Sqrt(Add(ReduceMean(Pow({x}, {exponent}), axes=[-1]), {epsilon}))), w)"


WIDENED = {
    "rms epsilon": norm("x", 2.0, "one"),
    "rms exponent": norm("x", "two", 1.0),
    "rms both": norm("x", "two", "one"),
    "layer epsilon": f"Add({norm('centred', 2.0, 'one')}, w)",
    "layer exponent": f"Add({norm('centred', 'two', 1.0)}, w)",
    "reciprocal": "Mul(Div(one, x), Relu(x))",
}


def restored(formula):
    """A program whose last Reshape is idle, unless the runtime has lost an axis before it."""
    return gl.parse(f"{HEAD}y = Reshape({formula}, Abs([1, 2, 3, 4]))\noutput y")


@pytest.mark.parametrize("passes", [["optimize"], ["fold", "simplify"], ["fold", "idle_reshape"]])
@pytest.mark.parametrize("case", WIDENED)
def test_the_result_keeps_its_axes_with_the_runtimes_fusions(case, passes):
    trace = gl.apply(restored(WIDENED[case]), *passes)
    assert trace.counts()["widening_scalar"] == trace.counts()["idle_reshape"] == 1
    feeds = {"x": np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)}
    expected = session(to_proto(trace.source)).run(None, feeds)
    assert expected[0].shape == (1, 2, 3, 4)
    assert_same(session(to_proto(trace.result), optimised=True).run(None, feeds), expected, 1e-5)


@pytest.mark.parametrize("case", WIDENED)
def test_a_single_rule_holds_back(case):
    graph = gl.parse(f"{HEAD}y = Reshape({WIDENED[case]}, [1, 2, 3, 4])\noutput y")
    trace = gl.apply(graph, "idle_reshape")
    assert not trace.counts()
    assert "fusions would lose axes" in trace.notes[0]
    assert "idle_reshape" in gl.apply(graph, "widening_scalar", "idle_reshape").counts()


def test_a_square_with_two_means_gets_its_axis_once():
    means = (f"Sqrt(Add(ReduceMean(square, axes=[{axis}]), 1.0))" for axis in (-1, -2))
    graph = gl.parse(f"{HEAD}square = Pow(x, two)\ny = Add({', '.join(means)})\noutput y")
    trace = gl.apply(graph, "widening_scalar")
    assert len(trace) == 1 and gl.verify(trace).ok


@pytest.mark.parametrize(
    "formula", [norm("x", 2.0, 1.0), "Mul(Div(one, x), Add(x, one))", "Add(Pow(x, two), one)"]
)
def test_what_no_fusion_narrows_stays(formula):
    assert not gl.apply(gl.parse(f"{HEAD}y = {formula}\noutput y"), "widening_scalar").counts()


def test_the_opset_can_still_be_raised():
    assert gl.apply(restored(WIDENED["rms epsilon"]), gl.passes.opset(21)).counts()["opset"] == 1
