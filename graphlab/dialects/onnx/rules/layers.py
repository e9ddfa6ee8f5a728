"""Moves what stands beside a convolution or a matrix product into it.

Each output channel of these layers is linear in the weights, so

    layer(x, W, b) * factor + offset = layer(x, W * factor, b * factor + offset)
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from graphlab.dialects.onnx.rules.predicates import (
    FLOATS,
    constant,
    has_type,
    keeps_shape,
    needs_opset,
    rank,
    require,
    sizes,
)
from graphlab.dialects.onnx.schemas import opset
from graphlab.ir.terms import op
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import batch_norm_as_affine, narrowed, scaled_along
from graphlab.passes.rules.define import guarded_rule
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of

LAYER = op.Conv | op.ConvTranspose | op.Gemm
_ROUNDING = 2e-3  # twice what float16 loses on a number of normal size
_MAX_DEVIATIONS = 8  # a mean further from 0 cancels most of the digits that float16 has


def _stored(array: np.ndarray, dtype: Any, may_round: bool = False) -> np.ndarray:
    """New weights in their own type. onnxruntime runs the unfused float16 ops in float32."""
    result = narrowed(array, dtype)
    is_exact = may_round or result.dtype != np.float16 or np.array_equal(result, array)
    require(is_exact, "float16 would round the fused weights")
    return result


def _channels(layer: Op) -> int:
    """The number of a layer's output channels."""
    kernel = sizes(layer.inputs[1])
    require(len(kernel) >= 2, "the weights have no axis for the channels")
    if layer.type == "ConvTranspose":
        count = kernel[1] * layer.attr("group")
    else:
        count = kernel[0 if layer.type == "Conv" or layer.attr("transB") else -1]
    require(type(count) is int and count > 0, "the number of channels is not fixed")
    return int(count)


def _scaled_weights(layer: Op, factor: np.ndarray, may_round: bool) -> np.ndarray:
    weights = constant(layer.inputs[1])
    require(weights.size, "the weights are empty")
    if layer.type == "ConvTranspose":  # its kernel is [groups × inputs, outputs, ...]
        groups = layer.attr("group")
        require(len(weights) % groups == 0, "the groups do not divide the channels")
        by_group = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        scaled = _scaled(by_group.reshape(len(factor), -1), factor, 0, may_round)
        return scaled.reshape(by_group.shape).swapaxes(1, 2).reshape(weights.shape)
    axis = 0 if layer.type == "Conv" or layer.attr("transB") else -1
    return _scaled(weights, factor, axis, may_round)


def _scaled(weights: np.ndarray, factor: np.ndarray, axis: int, may_round: bool) -> np.ndarray:
    scaled = scaled_along(weights, factor, axis)
    if weights.dtype == np.float16:
        old, new = (np.moveaxis(w, axis, 0).reshape(len(factor), -1) for w in (weights, scaled))
        exact = old * factor[:, None]
        is_close = np.abs(new - exact).max(1) <= _ROUNDING * np.abs(exact).max(1)
        require(is_close.all(), "the fused weights are too small for float16")
        _stored(exact, weights.dtype, may_round)
    return scaled


def _with_affine(
    layer: Op, factor: np.ndarray | None, offset: np.ndarray | None, may_round: bool = False
) -> Any:
    """The layer, followed by a product and a sum with one number for each channel."""
    weights, bias = layer.inputs[1], layer.input(2)
    has_type(weights, *FLOATS)
    changes: dict[int, Any] = {}
    if factor is not None:
        changes[1] = _scaled_weights(layer, factor, may_round)
    if bias is None and offset is None:
        return layer.like(changes)
    is_gemm = layer.type == "Gemm"
    if is_gemm:
        needs_opset(weights, 7, "a Gemm that stretches its bias")
    total = np.zeros(_channels(layer)) if bias is None else constant(bias).astype(np.float64)
    require(total.shape[-1:] in ((), (1,), (_channels(layer),)), "the bias does not fit the layer")
    with np.errstate(all="ignore"):
        total = total * (layer.attr("beta") if is_gemm else 1) * (1 if factor is None else factor)
        changes[2] = _stored(total + (0 if offset is None else offset), weights.dtype, may_round)
    return layer.like(changes, **({"beta": None} if is_gemm else {}))


def _infers(norm: Op) -> None:
    trains = len(norm.outputs) > 1 or norm.attr("training_mode")
    trains = trains or (opset(norm.block) < 7 and not norm.attr("is_test"))
    require(not trains, "the batch norm is in training mode")


def _without_batch_norm(scale: Value, bias: Value, mean: Value, var: Value, match: Match) -> Any:
    layer, norm = match[0], match.root
    _infers(norm)
    statistics = [constant(value) for value in (scale, bias, mean, var)]
    is_per_channel = all(array.shape == (_channels(layer),) for array in statistics)
    require(is_per_channel, "the statistics are not one number for each channel")
    gamma, beta, centre, spread = statistics
    factor, offset = batch_norm_as_affine(gamma, beta, centre, spread, norm.attr("epsilon"))
    if layer.inputs[1].dtype == "float16":
        # The statistics tell how large the results are, and so what rounding does to them.
        own = layer.input(2)
        largest = np.maximum(
            np.abs(centre), 0 if own is None else np.abs(constant(own)).max(initial=0)
        )
        is_near = largest * np.abs(factor) <= _MAX_DEVIATIONS * np.maximum(np.abs(gamma), 1.0)
        require(is_near.all(), "the mean is too far from 0 for float16 weights")
    return _with_affine(layer, factor, offset, may_round=True)


fold_batch_norm = guarded_rule(
    "fold_batch_norm",
    pattern=lambda x, w, scale, bias, mean, var, b=None: op.BatchNormalization(
        LAYER(x, w, b), scale, bias, mean, var
    ),
    replace=_without_batch_norm,
    description="At inference a batch norm multiplies and shifts each channel by constants. The "
    "Conv, ConvTranspose or Gemm before it does the same with new weights and a new bias.",
)


def _along_channels(c: Value, axes: int, channels: int) -> np.ndarray:
    """A constant that is broadcast over a tensor of this rank, as one number for each channel."""
    needs_opset(c, 7, "today's broadcasting")
    shape = (1,) * (axes - rank(c)) + sizes(c)
    fits = rank(c) <= axes and (prod(shape) == 1 or (prod(shape),) == shape[1:2] == (channels,))
    require(fits, f"{c.name!r} is not one number for each channel")
    has_type(c, *FLOATS)
    return np.broadcast_to(constant(c).astype(np.float64).ravel(), channels)


def _per_channel(c: Value, layer: Op) -> np.ndarray:
    require(c.is_constant, f"{c.name!r} is not a constant")
    x, weights = layer.inputs[:2]
    if layer.type == "MatMul":
        require(rank(weights) == 2, "the weights are not one matrix")
        require(rank(c) < 2 or rank(x) >= 2, f"{c.name!r} adds an axis to the product")
    return _along_channels(c, rank(weights), _channels(layer))


def _shifted(c: Value, match: Match) -> Any:
    offset = _per_channel(c, match[0])
    return _with_affine(match[0], None, -offset if match.root.type == "Sub" else offset)


fold_bias = guarded_rule(
    "fold_bias",
    pattern=lambda x, w, c, b=None: (op.Add | op.Sub)(LAYER(x, w, b), c),
    replace=_shifted,
    description="A constant added to each channel of a Conv, ConvTranspose or Gemm is part of "
    "its bias. A constant that varies along any other axis stays outside.",
)


def _rescaled(c: Value, match: Match) -> Any:
    factor = _per_channel(c, match[0])
    with np.errstate(all="ignore"):
        return _with_affine(match[0], 1 / factor if match.root.type == "Div" else factor, None)


def _owns_weights(w: Value) -> bool:
    is_private = len(w.block.succ[w.node]) == 1 and "outer" not in w.block.nodes[w.node]
    return require(is_private, f"other ops read {w.name!r} too, so it would be stored twice")


fold_scale = guarded_rule(
    "fold_scale",
    pattern=lambda x, w, c, b=None: (op.Mul | op.Div)((LAYER | op.MatMul)(x, w, b), c),
    replace=_rescaled,
    where=_owns_weights,
    description="A constant factor on each channel of a convolution or a matrix product moves "
    "into its weights and bias. It stays outside if other ops read those weights.",
)


def _scaled_batch_norm(x: Value, scale: Value, bias: Value, c: Value, match: Match) -> Any:
    norm = match[0]
    _infers(norm)
    require(c.is_constant and rank(scale) == 1, "there is no constant for each channel")
    numbers = _along_channels(c, rank(x), len(constant(scale)))
    if match.root.type == "Add":
        return norm.like({2: _stored(constant(bias) + numbers, bias.dtype)})
    with np.errstate(all="ignore"):
        return norm.like(
            {n: _stored(constant(v) * numbers, v.dtype) for n, v in ((1, scale), (2, bias))}
        )


batch_norm_scale = guarded_rule(
    "batch_norm_scale",
    pattern=lambda x, scale, bias, mean, var, c: (op.Mul | op.Add)(
        op.BatchNormalization(x, scale, bias, mean, var), c
    ),
    replace=_scaled_batch_norm,
    description="A batch norm ends with a factor and an offset for each channel. A constant "
    "factor or offset right after it joins those.",
)


def _is_gemm(x: Value, w: Value, b: Value, match: Match) -> bool:
    for name, operand in (("left", x), ("right", w)):
        require(rank(operand) == 2, f"the {name} operand has rank {rank(operand)}, Gemm needs 2")
    needs_opset(x, 7, "a Gemm that stretches its bias")
    return has_type(x, *FLOATS) and keeps_shape(match[0].out(), b)


gemm = guarded_rule(
    "gemm",
    pattern=lambda x, w, b: op.Add(op.MatMul(x, w), b),
    replace=lambda x, w, b: op.Gemm(x, w, b),
    where=_is_gemm,
    description="A product of two matrices plus a bias is one Gemm. Both operands must have rank "
    "2 and a floating type, and the bias must not be larger than the product.",
)


gemm_sum = guarded_rule(
    "gemm_sum",
    pattern=lambda a, b, c: op.Add(op.Gemm(a, b), c),
    replace=lambda c, match: match[0].like({2: c}, beta=None),
    where=lambda c, match: keeps_shape(match[0].out(), c),
    description="A Gemm with no third operand can take what is added to its result. That value "
    "must not be larger than the product.",
)


def _transposing_gemm(a: Value, b: Value, match: Match) -> Any:
    product = match.root
    port, name, operand = (0, "transA", a) if match.get("left") else (1, "transB", b)
    return product.like({port: operand}, **{name: int(not product.attr(name))})


gemm_transpose = guarded_rule(
    "gemm_transpose",
    pattern=lambda a, b, c=None: any_of(
        op.Gemm(op.Transpose(a, perm=[1, 0]).named("left"), b, c),
        op.Gemm(a, op.Transpose(b, perm=[1, 0]), c),
    ),
    replace=_transposing_gemm,
    shared=True,
    description="Gemm can read either matrix transposed. A Transpose before it becomes its "
    "transA or transB.",
)


def _batched_product(x: Value, w: Value, b: Value | None, match: Match) -> Any:
    product, result = match["Gemm"], match.root.out()
    settings = [product.attr(name) for name in ("alpha", "beta", "transA", "transB")]
    require(settings == [1, 1, 0, 0], "the Gemm scales or transposes")
    require(b is None or rank(b) <= 1, "the bias differs from row to row")
    rows, width = sizes(x)[:-1], sizes(x)[-1:]
    keeps_rows = sizes(result) == (*rows, sizes(w)[-1]) and sizes(match[0].out())[1:] == width
    require(keeps_rows and len(rows) > 1, "the reshapes do more than flatten and restore the rows")
    return op.MatMul(x, w) if b is None else op.Add(op.MatMul(x, w), b)


batched_gemm = guarded_rule(
    "batched_gemm",
    pattern=lambda x, w, shape, flat=None, b=None: op.Reshape(
        op.Gemm((op.Reshape | op.Flatten)(x, flat), w, b), shape
    ),
    replace=_batched_product,
    description="MatMul takes any number of leading axes. So flattening them for a Gemm and "
    "restoring them afterwards is a MatMul and an Add, with no shape to compute.",
)

RULES = [
    fold_batch_norm,
    fold_bias,
    fold_scale,
    batch_norm_scale,
    gemm,
    gemm_sum,
    gemm_transpose,
    batched_gemm,
]
