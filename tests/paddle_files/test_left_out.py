"""What Paddle insists on and a typed program or a rule may leave out."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import op_counts

pytestmark = pytest.mark.paddle
X = np.float32([[1, 2], [3, 6]])


def run(graph):
    return dialect_of(graph).run(graph, {"x": X})[0]


def legacy(text):
    return gl.parse(f"dialect paddle\ninput x: float32[2, 2]\n{text}")


def test_a_cast_needs_no_source_type():
    result = run(legacy("y = cast(x, out_dtype=3)"))
    assert result.dtype == np.int64 and result.tolist() == X.tolist()


def test_a_training_batch_norm_needs_no_scratch_output():
    text = """
ones = const float32[2] 1
m = param float32[2] 0
v = param float32[2] 1
(Y=y, MeanOut=m, VarianceOut=v) = batch_norm(x, ones, ones, m, v, is_test=false)
output y"""
    np.testing.assert_allclose(run(legacy(text)), [[0, 0], [2, 2]], atol=1e-4)


def test_an_op_with_a_shape_output_is_folded():
    text = """
w = const float32[2, 2] [[0, 1], [2, 3]]
(Out=t, XShape=unused) = transpose2(w, axis=[1, 0])
y = elementwise_add(x, t)
output y"""
    result = gl.apply(legacy(text), "fold").result
    assert op_counts(result) == {"elementwise_add": 1}
    assert run(result).tolist() == [[1, 4], [4, 9]]
