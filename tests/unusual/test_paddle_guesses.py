"""Shapes that Paddle declares although a run can contradict them."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.block import Block

SQUEEZE_AND_RESTORE = """
    input x: float32[{batch}, ?, 4]
    rows: float32[?, 4] = squeeze(x, axis=[0])
    y: float32[1, ?, 4] = unsqueeze(rows, axis=[0])
"""
SQUEEZE_AND_DENSE = """
    input x: float32[{batch}, ?, 4]
    w = const float32[4, 3] random
    b = const float32[3] random
    rows: float32[?, 4] = squeeze(x, axis=[0])
    product: float32[?, 3] = matmul(rows, w)
    y: float32[?, 3] = add(product, b)
"""
SHARED_QUERIES = """
    input x: float32[{batch}, 5, 4]
    queries = const float32[1, 3, 5] random
    product: float32[1, 3, 4] = matmul(queries, x)
    longer: float32[1, 1, 3, 4] = unsqueeze(product, axis=[0])
    y: float32[1, 1, 12] = flatten(longer, start_axis=2, stop_axis=3)
"""
CASES = pytest.mark.parametrize(
    "text, rule, shape",
    [
        (SQUEEZE_AND_RESTORE, "reshape_reshape", (1, 2, 5, 4)),
        (SQUEEZE_AND_DENSE, "matmul_add", (2, 5, 3)),
        (SHARED_QUERIES, "reshape_reshape", (1, 2, 12)),
    ],
    ids=["squeeze and restore", "squeeze and dense", "shared queries"],
)


def program(text, batch):
    return gl.parse(f"dialect pir\n{text.format(batch=batch)}\noutput y")


@CASES
def test_a_rule_holds_back_only_where_the_shape_is_a_guess(text, rule, shape):
    assert len(gl.apply(program(text, 1), rule)) == 1
    # Our formula for a matmul knows the batch that Paddle guesses.
    assert len(gl.apply(program(text, "?"), rule)) == (text is SHARED_QUERIES)


@pytest.mark.paddle
@CASES
def test_the_optimised_program_runs_on_a_batch_of_two(text, rule, shape):
    before = program(text, "?")
    after = gl.apply(before, "optimize").result
    feeds = {"x": np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32)}
    (expected,), (found,) = (Block(g).dialect.run(g, feeds) for g in (before, after))
    assert found.shape == shape
    np.testing.assert_allclose(found, expected, atol=1e-5)
