"""Motifs of quantised models, in which each float op stands between a dequantise and a quantise."""

import numpy as np
from onnx import TensorProto, helper

from tests.onnx_passes.motifs import operand_shape, some_axis


def grid(g):
    """A scale and a zero point. The scale is irregular, so that no value lies on a tie."""
    zero = np.uint8(128) if g.chance(0.8) else np.int8(0)
    return g.constant(np.float32(g.random.uniform(0.03, 0.06))), g.constant(zero)


def pair(g, x, steps=None):
    steps = steps or grid(g)
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *steps), *steps)


def weight(g, shape, axis=None, dtype=np.int8):
    """A dequantised weight, stored as integers or, as training leaves it, as floats."""
    scale, zero = np.float32(g.random.uniform(0.02, 0.04)), dtype(128 * (dtype is np.uint8))
    if g.chance(0.2):
        return pair(g, g.noise(shape), (scale, zero))
    stored = np.asarray(g.numbers.integers(-30, 30, shape) + int(zero), dtype)
    if axis is None or g.opset < 13 or g.chance(0.6):
        return g.op("DequantizeLinear", stored, scale, zero)
    scale, zero = (np.full(shape[axis], number) for number in (scale, zero))
    return g.op("DequantizeLinear", stored, scale, zero, axis=axis)


def layer(g, x, a):
    width, way = g.pick([2, 4]), g.pick(range(4))
    if a.ndim > 2 and way < 2:
        sides = [0, 0] + [1] * (a.ndim - 2)
        x = g.op("Pad", x, pads=sides * 2) if g.chance(0.2) else x
        return g.op("Conv", x, weight(g, [width, a.shape[1]] + [1] * (a.ndim - 2), 0))
    if a.ndim == 2 and way == 0:
        return g.op("Gemm", x, weight(g, [width, a.shape[1]], 0), transB=1)
    if way == 1:
        return g.op("MatMul", x, g.op("Transpose", weight(g, [width, a.shape[-1]])))
    y = g.op("MatMul", x, weight(g, [a.shape[-1], width], 1))
    if g.chance(0.4):
        return g.op("Add", pair(g, y) if g.chance(0.6) else y, weight(g, [width], dtype=np.uint8))
    return y


def elementwise(g, x, a):
    shape = g.pick([a.shape[-1:], operand_shape(g, a.shape)])
    other = weight(g, shape, dtype=np.uint8) if g.chance(0.7) else pair(g, g.op("Neg", x))
    return g.op(g.pick(["Add", "Add", "Mul"]), x, other)


def channels_last(g, x, a):
    there, back = [0, *range(2, a.ndim), 1], [0, a.ndim - 1, *range(1, a.ndim - 1)]
    y = pair(g, g.op("Transpose", x, perm=there))
    y = pair(g, g.pick([elementwise, unweighted])(g, y, a.transpose(there)))
    return g.op("Transpose", y, perm=back)


def unweighted(g, x, a):
    return g.pick(
        [
            lambda: g.op(g.pick(["Sigmoid", "LeakyRelu", "Softmax", "Relu", "Identity"]), x),
            lambda: g.op("AveragePool", x, kernel_shape=[1] * (a.ndim - 2)),
            lambda: g.op("Concat", x, pair(g, x), axis=some_axis(g, a.ndim)),
            lambda: g.op("Reshape", g.op("Flatten", x), g.op("Shape", x)),
        ]
    )()


def static(g, x, a):
    """One quantised op. What follows a layer may be what a pass would fuse in a float model."""
    y = g.pick([layer, layer, elementwise, channels_last, unweighted])(g, pair(g, x), a)
    after = [lambda: g.op("Relu", y), lambda: g.op("Mul", y, np.float32(0.7))]
    return pair(g, g.pick(after)() if g.chance(0.25) else y)


def dynamic(g, x, a):
    """A product as dynamic quantisation writes it."""
    stored, scale, zero = g.op("DynamicQuantizeLinear", x, results=3)
    largest = g.pick([30, 30, 1])
    w = g.numbers.integers(-largest, largest, (a.shape[-1], 3)).astype(np.int8)
    y = g.op("Cast", g.op("MatMulInteger", stored, w, zero, np.int8(0)), to=TensorProto.FLOAT)
    y = g.op("Mul", y, g.op("Mul", scale, np.float32(1 / largest)))
    return g.op("Add", y, g.noise([3]))


def four_bit(g, x, a):
    """A product with a weight that is quantised in blocks."""
    wide = g.op("MatMul", x, g.noise([a.shape[-1], 32]) / 4)
    int4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
    stored = g.numbers.integers(-7, 7, (32, 4)).astype(int4)
    with g.unfetched():
        w = g.op("DequantizeLinear", stored, abs(g.noise([2, 4])) / 20, axis=0, block_size=16)
    return g.op("Add", g.op("MatMul", wide, w), g.noise([4]))


QUANTISED = [*[static] * 8, dynamic, four_bit]
