"""Sizes that some op of the model refuses to have 0, and the targets that can then be constant."""

import pytest

import graphlab as gl
from tests.onnx_passes.texts import check, check_declined, ops, parse

LINEAR = """
    input x: float32[N, L, 4]
    w = const float32[4, 8] random
    flat = const int64[2] [-1, 4]
    width = const int64[1] [8]
    heads = const int64[4] [0, 0, -1, 2]
    y = Reshape(Gemm(Reshape(x, flat), w), Concat(Shape(x, end=2), width, axis=0))
"""


def test_a_minus_one_shows_that_the_sizes_beside_it_are_not_0():
    check(parse(LINEAR, "z = Reshape(y, heads)"), "optimize", "MatMul Reshape")


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "unused = Reshape(y, heads)\noutput y",
        "input other: float32[N, L, 8]\nz = Reshape(other, heads)\noutput y, z",
    ],
)
def test_sizes_that_may_be_0_keep_their_target(rest):
    assert "Gemm" in ops(gl.apply(parse(LINEAR, rest), "simplify", "fuse").result)


def test_an_empty_input_still_gets_its_shape():
    check(parse(LINEAR), "optimize", None, sizes=(0, 2))


@pytest.mark.parametrize(("pads", "is_fixed"), [(0, True), (1, False)])
def test_a_convolution_needs_a_place_for_its_window(pads, is_fixed):
    text = f"""
        input x: float32[1, 4, H, W]
        w = const float32[4, 4, 1, 1] random
        front = const int64[2] [1, 2]
        two = const int64[] 2
        y = Reshape(x, Concat(front, Shape(x, start=2, end=3), Mul(Shape(x, start=3), two), axis=0))
        z = Conv(x, w, pads={[pads] * 4})
        output y, z
    """
    result = gl.apply(parse(text), "simplify").result
    check(parse(text), "simplify", ops(result))
    assert ("Shape" not in ops(result)) == is_fixed


def test_an_expand_need_not_be_told_its_operands_sizes():
    text = """
        input x: float32[N, 1, L], other: float32[M]
        three = const int64[1] [3]
        y = Expand(x, Concat(three, Shape(x, end=1), three, Shape({}, start=-1), axis=0))
    """
    check(parse(text.format("x")), "optimize", "Expand", sizes=(0, 1, 2))
    check_declined(parse(text.format("other")), "fixed_expand", "a size that varies")
