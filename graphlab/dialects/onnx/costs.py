"""How much arithmetic each ONNX op does."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from graphlab.dialects.onnx.schemas import KERNELS
from graphlab.ir.hooks.costs import Cost, Sizes
from graphlab.ir.values import Op

LOOPS = {"Loop", "Scan", "SequenceMap"}
STATISTICS = {"BatchNormalization": (3, 4)}

# These only move, select, convert or describe data.
_FREE = """Cast CastLike CenterCropPad Col2Im Compress Concat ConcatFromSequence Constant
    ConstantOfShape DepthToSpace Dropout Expand EyeLike Flatten Gather GatherElements GatherND
    Identity NonZero OneHot Optional OptionalGetElement OptionalHasElement Pad Range Reshape
    ReverseSequence Scatter ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty
    SequenceErase SequenceInsert SequenceLength Shape Size Slice SpaceToDepth Split SplitToSequence
    Squeeze Tile Transpose Trilu Unsqueeze Where"""
# Operations for each element of the result.
_PER_RESULT = {
    0: _FREE,
    1: """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
        BitwiseXor Ceil Clip Cos Cosh CumSum Div Equal Erf Exp Floor Greater GreaterOrEqual Hardmax
        IsInf IsNaN Less LessOrEqual Log Mod Mul Neg Not Or Pow Reciprocal Relu Resize Round Sigmoid
        Sign Sin Sinh Sqrt Sub Tan Tanh ThresholdedRelu Upsample Xor""",
    2: """BatchNormalization DequantizeLinear LeakyRelu PRelu QuantizeLinear Shrink Softplus
        Softsign Swish""",
    3: "Celu Elu HardSigmoid LogSoftmax LpNormalization RotaryEmbedding Selu Softmax",
    4: "DynamicQuantizeLinear HardSwish Mish RMSNormalization",
    5: "Gelu",
    7: "GroupNormalization InstanceNormalization LayerNormalization MeanVarianceNormalization",
}
_OPERATIONS = {name: count for count, names in _PER_RESULT.items() for name in names.split()}
_REDUCING = ("Reduce", "Global", "ArgM")


def _matmul(op: Op, sizes: Sizes) -> Cost:
    return Cost(2 * sizes.elements(op.out()) * sizes.shape(op.input(0))[-1])


def _gemm(op: Op, sizes: Sizes) -> Cost:
    results, depth = sizes.elements(op.out()), sizes.shape(op.input(0))[not op.attr("transA")]
    return Cost(2 * results * depth, results * (op.input(2) is not None))


def _conv(op: Op, sizes: Sizes) -> Cost:
    kernel = sizes.shape(op.input(KERNELS[op.type]))
    # A transposed convolution spreads each input element as a plain one gathers each result.
    places = sizes.elements(op.input(0) if op.type == "ConvTranspose" else op.out())
    has_bias = op.type != "ConvInteger" and op.input("B") is not None
    return Cost(2 * places * prod(kernel[1:]), sizes.elements(op.out()) * has_bias)


def _einsum(op: Op, sizes: Sizes) -> Cost | None:
    terms = op.attr("equation").replace(" ", "").partition("->")[0].split(",")
    if len(terms) > 2:
        return None  # the work depends on the order in which the runtime contracts
    extents: dict[object, int] = {}
    for term, value in zip(terms, op.inputs):
        shape, (head, _, tail) = sizes.shape(value), term.partition("...")
        spread = range(len(head) + len(tail) - len(shape), 0)
        for letter, size in zip([*head, *spread, *tail], shape):
            extents[letter] = max(size, extents.get(letter, 0))
    work = prod(extents.values())
    return Cost(2 * work) if len(terms) == 2 else Cost(0, work)


def _recurrent(op: Op, sizes: Sizes) -> Cost:
    steps = prod(sizes.shape(op.input(0))[:2])
    weights = sizes.elements(op.input(1)) + sizes.elements(op.input(2))
    return Cost(2 * steps * weights, 3 * steps * prod(sizes.shape(op.input(1))[:2]))


def _attention(op: Op, sizes: Sizes) -> Cost:
    query, keys = sizes.shape(op.input(0)), sizes.shape(op.input(1))[-2]
    if past := op.input(4):
        keys += sizes.shape(past)[-2]
    rows = prod(query[:-1]) * (op.attr("q_num_heads") if len(query) == 3 else 1)
    return Cost(2 * keys * (prod(query) + sizes.elements(op.out())), 4 * rows * keys)


def _pool(op: Op, sizes: Sizes) -> Cost:
    return Cost(0, sizes.elements(op.out()) * prod(op.attr("kernel_shape")))


def _variadic(op: Op, sizes: Sizes) -> Cost:
    return Cost(0, sizes.elements(op.out()) * (len(op.inputs) - 1))


_FORMULAS: dict[str, Callable[[Op, Sizes], Cost | None]] = {
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul"), _matmul),
    **dict.fromkeys(KERNELS, _conv),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pool),
    **dict.fromkeys(("Max", "Mean", "Min", "Sum"), _variadic),
    "Attention": _attention,
    "Einsum": _einsum,
    "Gemm": _gemm,
}


def cost(op: Op, sizes: Sizes) -> Cost | None:
    """None for an op with no formula. Raises Decline if a shape is not known."""
    if op.type in _OPERATIONS:
        count = _OPERATIONS[op.type]
        return Cost(0, count and count * sizes.elements(op.out()))
    if op.type.startswith(_REDUCING) and "::" not in op.type:
        return Cost(0, sizes.elements(op.input(0)))
    return _FORMULAS[op.type](op, sizes) if op.type in _FORMULAS else None


def evaluate(op: Op, sizes: Sizes) -> np.ndarray | None:
    """A float constant cast to a size, as exporters write the bounds of a Range."""
    if op.type not in ("Cast", "CastLike") or not op.inputs[0].is_constant:
        return None
    is_size = op.out().dtype in ("int32", "int64") and op.inputs[0].rank == 0
    return op.inputs[0].value.astype(op.out().dtype) if is_size else None
