"""Sizes that ONNX's own inference, or the file, gets wrong."""

import numpy as np
import pytest
from onnx import parser

import graphlab as gl
from graphlab.dialects.onnx.dialect import from_proto
from tests.onnx_passes.running import assert_same, rewritten, session


def model(graph):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> g {graph}')


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    "equation, left, right, shape",
    [
        ("ij,ij->ij", [1, 3], [4, 3], [4, 3]),
        ("...ij, ...jk -> ...ik", [1, 2, 3], [5, 3, 4], [5, 2, 4]),
        ("i...,i...->...", [2, 1, 3], [2, 4, 1], [4, 3]),
        ("...cb,...ba", [1, 2, 3], [5, 3, 4], [5, 4, 2]),
        ("ii,j->ji", [3, 3], [2], [2, 3]),
        ("i,i", [3], [3], []),
    ],
)
def test_the_shape_of_an_einsum_folds_to_the_real_one(equation, left, right, shape):
    before = model(f"""(float{left} a, float{right} b) => (y) {{
        t = Einsum<equation="{equation}">(a, b)
        y = Shape(t)
    }}""")
    after, _ = rewritten(before, "optimize")
    assert "Einsum" not in [node.op_type for node in after.graph.node]
    feeds = {"a": counting(*left), "b": counting(*right)}
    assert [session(m).run(None, feeds)[0].tolist() for m in (before, after)] == [shape, shape]


def test_output_padding_does_not_enlarge_a_same_conv_transpose():
    before = model("""(float[1, 1, 4] x, float[1, 1, 2] w) => (y) {
        t = ConvTranspose<auto_pad="SAME_UPPER", strides=[2], output_padding=[1]>(x, w)
        y = Shape(t)
    }""")
    after, _ = rewritten(before, "optimize")
    feeds = {"x": counting(1, 1, 4), "w": counting(1, 1, 2)}
    assert_same(session(after).run(None, feeds), session(before).run(None, feeds))


@pytest.mark.parametrize("method", ["cut", "greedy"])
def test_layout_does_not_believe_a_leftover_batch_of_one(method):
    before = model("""(float[N, 3] x) => (y) <int64[1] flat = {-1}, float[1, 3] a, float[3, 1] t> {
        a = Relu(x)
        t = Transpose<perm=[1, 0]>(a)
        y = Reshape(t, flat)
    }""")
    after, _ = rewritten(before, gl.passes.layout(method=method))
    assert session(after).run(None, {"x": counting(2, 3)})[0].tolist() == [0, 3, 1, 4, 2, 5]


def test_a_placeholder_on_two_inputs_is_not_one_size():
    before = model("""(float[any, 3] x, float[any, 3] like) => (y) {
        shape = Shape(like)
        y = Expand(x, shape)
    }""")
    after, _ = rewritten(before, "optimize")
    (y,) = session(after).run(None, {"x": counting(1, 3), "like": counting(4, 3)})
    assert y.shape == (4, 3)


@pytest.mark.parametrize("supported", [{"Constant"}, {"Constant", "Concat", "Resize"}])
def test_a_resize_still_loads_when_its_constants_move_into_a_function(supported):
    before = model("""(float[N, 1, 2, 2] x, float[N, 1, H, W] like) => (y) {
        zero = Constant<value = int64[1] {0}>()
        two = Constant<value = int64[1] {2}>()
        four = Constant<value = int64[1] {4}>()
        own = Shape(x)
        other = Shape(like)
        front = Slice(own, zero, two)
        back = Slice(other, two, four)
        sizes = Concat<axis = 0>(front, back)
        y = Resize(x, "", "", sizes)
    }""")
    after, _ = rewritten(before, gl.passes.partition(supported=supported))
    feeds = {"x": counting(2, 1, 2, 2), "like": counting(2, 1, 4, 6)}
    assert after.functions
    assert_same(session(after).run(None, feeds), session(before).run(None, feeds))
    assert not gl.diff(from_proto(before), gl.apply(from_proto(after), "inline").result)
