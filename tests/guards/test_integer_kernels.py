"""A quantised model runs the same integer kernels after `optimize` as before."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import quantization

import graphlab as gl
from graphlab.dialects.onnx.dialect import from_proto
from tests.guards.models import model, normal, op_types
from tests.onnx_passes.running import assert_same, rewritten, session
from tests.paddle_passes.texts import both_formats, kinds, program

TO_LAST, TO_FIRST = "Transpose<perm=[0,2,3,1]>", "Transpose<perm=[0,3,1,2]>"
BODIES = {
    "convolutions": """p = Pad(x, pads) c = Conv(p, k, b) r = Relu(c) d = Conv(r, k)
        n = BatchNormalization(d, b, b, b, v) m = Mul(n, half) y = Add(m, x)""",
    "channels last": f"""c = Conv(x, k) t = {TO_LAST}(c) a = Add(t, b) s = Sigmoid(a)
        m = Mul(s, t) u = {TO_FIRST}(m) y = Conv(u, k)""",
    "dense": """f = Reshape(x, rows) p = MatMul(f, w) a = Add(p, b) r = Relu(a) t = Transpose(r)
        g = Gemm<transA=1>(t, w, shift) m = Mul(g, half) y = Reshape(m, image)""",
    "attention": """h = Reshape(x, rows) z = Reshape(h, heads) q = MatMul(z, w) e = MatMul(z, w)
        t = Transpose<perm=[0,2,1]>(e) s = MatMul(q, t) d = Mul(s, half) a = Softmax(d)
        o = MatMul(a, z) n = Add(o, b) y = Reshape(n, image)""",
    "twins": "c = Conv(x, k, b) d = Conv(x, k, b) r = Relu(d) y = Add(c, r)",
}
WEIGHTS = {
    **{"k": normal(4, 4, 1, 1), "w": normal(4, 4), "b": normal(4), "v": np.ones(4, np.float32)},
    **{"half": np.float32(0.5), "pads": np.zeros(8, np.int64), "rows": np.array([-1, 4])},
    **{"shift": normal(4, seed=1), "heads": np.array([4, 4, 4]), "image": np.array([1, 4, 4, 4])},
}
FEEDS = {"x": normal(1, 4, 4, 4)}
FLOAT_KERNELS = {"Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm", "Add", "Mul"}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([FEEDS])

    def get_next(self):
        return next(self.batches, None)


def quantized(name, form, folder):
    source, target = folder / "float.onnx", folder / "quantized.onnx"
    text = f"(float[1,4,4,4] x) => (float[1,4,4,4] y) {{{BODIES[name]}}}"
    onnx.save(model(text, **WEIGHTS), source)
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
    else:
        options = {
            "QDQ": {},
            "per channel": {"per_channel": True},
            "own pairs": {"extra_options": {"DedicatedQDQPair": True, "AddQDQPairToWeight": True}},
            "products only": {"op_types_to_quantize": ["Conv", "MatMul", "Gemm"]},
            "QOperator": {"quant_format": quantization.QuantFormat.QOperator},
        }[form]
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, target, Calibration(), activation_type=unsigned, **options
        )
    return onnx.load(target)


def kernels(found, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(folder / "run.onnx"), 4
    ort.InferenceSession(found.SerializeToString(), options)
    return Counter(op_types(onnx.load(folder / "run.onnx")))


@pytest.mark.parametrize(
    "form", ["QDQ", "per channel", "own pairs", "products only", "QOperator", "dynamic"]
)
@pytest.mark.parametrize("name", BODIES)
def test_no_integer_kernel_turns_into_a_float_one(name, form, tmp_path):
    before = quantized(name, form, tmp_path)
    after, _ = rewritten(before, "optimize")
    old, new = kernels(before, tmp_path), kernels(after, tmp_path)
    integer = {k for k in old if k.startswith(("QLinear", "QGemm", "DynamicQ")) or "Integer" in k}
    assert integer <= new.keys(), (old, new)
    assert sum(new[k] for k in FLOAT_KERNELS) <= sum(old[k] for k in FLOAT_KERNELS), (old, new)
    assert_same(session(after).run(None, FEEDS), session(before).run(None, FEEDS))


def pairs_model(body):
    scales = {"s": np.float32(0.1), "z": np.uint8(128), "rows": np.array([-1])}
    return model(f"(float[N,4] x) => (float[] y) {{{body}}}", **scales)


def test_separate_pairs_stay_apart():
    pair = "{0}q = QuantizeLinear(x, s, z) {0} = DequantizeLinear({0}q, s, z) "
    before = pairs_model(pair.format("a") + pair.format("b") + "y = Add(a, b)")
    assert len(gl.apply(from_proto(before), "cse")) == 0


@pytest.mark.parametrize("idle", ["y = Flatten(d)", "y = Identity(d)"])
def test_a_dequantised_value_does_not_become_an_output(idle):
    before = pairs_model(f"q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {idle}")
    assert op_types(rewritten(before, "optimize")[0]) == op_types(before)


def test_a_reshape_still_gets_its_constant_target():
    before = pairs_model("""q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        n = Shape<end=1>(d) t = Concat<axis=0>(n, rows) r = Reshape(d, t) y = Neg(r)""")
    assert "Shape" not in op_types(rewritten(before, "fixed_reshape")[0])


@both_formats
def test_paddle_keeps_a_quantised_layer(dialect):
    text = """
input x: float32[2, 4]
w = const float32[4, 4] random
b = const float32[4] random
s = const float32[1] random(1, 2)
z = const float32[1] [0.0]
d = dequantize_linear(quantize_linear(x, s, z), s, z)
y = relu(fc(d, w, b))
output y"""
    graph = program(dialect, text)
    assert kinds(gl.apply(graph, "optimize").result) == kinds(graph)
    assert "dequantised" in str(gl.explain(graph, "fc_relu")[0])
