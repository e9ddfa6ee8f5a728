"""A quantised model keeps its integer kernels when a pass lets the runtime see more sizes."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

from tests.onnx_passes.harm import assert_no_harm, kernels
from tests.onnx_passes.running import rewritten


def test_a_four_bit_product_is_not_left_to_become_a_float_gemm():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[2, 3, 32] x) => (float[?, ?, ?] y)
        <int64 first = {0}, float[2] b = {1, 2}, float step = {0.07}> {
            parts = SequenceConstruct(x, x)
            hidden = SequenceAt(parts, first)
            w = DequantizeLinear<axis=0, block_size=16>(stored, scales)
            product = MatMul(hidden, w)
            biased = Add(product, b)
            q = QuantizeLinear(biased, step)
            steps = DequantizeLinear(q, step)
            y = Neg(steps)
            unread = Exp(x)
        }""")
    scales = numpy_helper.from_array(np.full((2, 2), 0.1, np.float32), "scales")
    stored = helper.make_tensor("stored", TensorProto.INT4, [32, 2], np.arange(64) % 7)
    model.graph.initializer.extend([stored, scales])
    if not kernels(model)[0]:
        pytest.skip("this onnxruntime has no such kernel")
    result, trace = rewritten(model, "optimize")
    assert kernels(result)[0] == 1
    assert "fewer integer kernels" in " ".join(trace.notes)
    assert "Exp" not in [node.op_type for node in result.graph.node]
    assert assert_no_harm(model, result, [{"x": np.ones((2, 3, 32), np.float32)}]) == 2


def test_an_output_is_not_left_where_the_runtime_would_quantise_it():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[2, 3] x) => (float[2, 3] early, float[3, 2] y) <float step = {0.5}> {
            early = Exp(x)
            copied = Max(early)
            turned = Transpose(copied)
            q = QuantizeLinear(turned, step)
            y = DequantizeLinear(q, step)
        }""")
    result, _ = rewritten(model, "optimize")
    assert assert_no_harm(model, result, [{"x": np.full((2, 3), 6, np.float32)}]) == 2
