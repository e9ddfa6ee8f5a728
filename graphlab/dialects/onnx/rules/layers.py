"""Moves what stands beside a Gemm, a batch norm, a Conv or a pool into it."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.onnx.rules.predicates import FLOATS, is_all, keeps_shape, needs_opset
from graphlab.dialects.onnx.rules.vocabulary import ONNX
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import narrowed, scaled_channels
from graphlab.ops.inference import fact_of
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.layers import gemm
from graphlab.passes.rules.padding import Padding, fold_pad
from graphlab.passes.rules.predicates import constant, has_type, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of


@replaces(
    lambda x, scale, bias, mean, var, c: (op.Mul | op.Add)(
        op.BatchNormalization(x, scale, bias, mean, var), c
    )
)
def batch_norm_scale(x: Value, scale: Value, bias: Value, c: Value, match: Match) -> Term:
    """A batch norm ends with a factor and an offset for each channel. A constant factor or offset
    right after it joins those."""
    norm = match[0]
    axis, _ = ONNX.norm_settings(norm, rank(x))
    require(c.is_constant and rank(scale) == 1, "there is no constant for each channel")
    has_type(c, *FLOATS)
    numbers = ONNX.per_channel(match.root, c, rank(x), axis, len(constant(scale)))
    if match.root.type == "Add":
        return norm.like({2: narrowed(constant(bias) + numbers, bias.dtype)})
    with np.errstate(all="ignore"):
        return norm.like(
            {n: narrowed(constant(v) * numbers, v.dtype) for n, v in ((1, scale), (2, bias))}
        )


@replaces(lambda x, w, b, c: op.Mul(op.Add(op.MatMul(x, w), b), c))
def layer_scale(x: Value, w: Value, b: Value, c: Value, match: Match) -> Term:
    """A constant factor after a MatMul and its bias, one number a column, moves into both. ConvNeXt
    and DINOv2 end each block with one."""
    require(w.is_constant and b.is_constant and c.is_constant, "an operand is not a constant")
    weights, bias, factor = constant(w), constant(b), constant(c)
    require(len(w.readers) == 1, f"other ops read {w.name!r} too, so it would be stored twice")
    require(weights.ndim == 2 and has_type(w, *FLOATS), "the weights are not one matrix")
    require(bias.ndim <= 1, "the bias differs from row to row")
    require(factor.ndim <= 1 or factor.ndim <= rank(x), f"{c.name!r} adds an axis to the product")
    width = weights.shape[1]
    require(bias.size in (1, width), "the bias stretches the product")
    numbers = ONNX.per_channel(match.root, c, max(factor.ndim, 1), max(factor.ndim, 1) - 1, width)
    with np.errstate(all="ignore"):
        bias = narrowed(bias * numbers, w.dtype)
    return op.Add(op.MatMul(x, scaled_channels(weights, numbers, 1, 1, False)), bias)


def _is_gemm(x: Value, w: Value, b: Value, match: Match) -> bool:
    for name, operand in (("left", x), ("right", w)):
        require(rank(operand) == 2, f"the {name} operand has rank {rank(operand)}, Gemm needs 2")
    needs_opset(x, 7, "a Gemm that stretches its bias")
    return has_type(x, *FLOATS) and keeps_shape(match[0].out(), b)


@replaces(
    lambda a, b, c: op.Add(op.Gemm(a, b), c), where=lambda c, match: keeps_shape(match[0].out(), c)
)
def gemm_sum(c: Value, match: Match) -> Term:
    """A Gemm with no third operand can take what is added to its result. That value must not be
    larger than the product."""
    return match[0].like({2: c}, beta=None)


@replaces(
    lambda a, b, c=None: any_of(
        op.Gemm(op.Transpose(a, perm=[1, 0]).named("left"), b, c),
        op.Gemm(a, op.Transpose(b, perm=[1, 0]), c),
    ),
    shared=True,
)
def gemm_transpose(a: Value, b: Value, match: Match) -> Term:
    """Gemm can read either matrix transposed. A Transpose before it becomes its transA or
    transB."""
    product = match.root
    port, name, operand = (0, "transA", a) if match.get("left") else (1, "transB", b)
    return product.like({port: operand}, **{name: int(not product.attr(name))})


@replaces(
    lambda x, w, shape, flat=None, b=None: op.Reshape(
        op.Gemm((op.Reshape | op.Flatten)(x, flat), w, b), shape
    )
)
def batched_gemm(x: Value, w: Value, b: Value | None, match: Match) -> Term:
    """MatMul takes any number of leading axes. So flattening them for a Gemm and restoring them
    afterwards is a MatMul and an Add, with no shape to compute."""
    product, result = match["Gemm"], match.root.out()
    settings = [product.attr(name) for name in ("alpha", "beta", "transA", "transB")]
    require(settings == [1, 1, 0, 0], "the Gemm scales or transposes")
    require(b is None or rank(b) <= 1, "the bias differs from row to row")
    rows, width = sizes(x)[:-1], sizes(x)[-1:]
    keeps_rows = sizes(result) == (*rows, sizes(w)[-1]) and sizes(match[0].out())[1:] == width
    require(keeps_rows and len(rows) > 1, "the reshapes do more than flatten and restore the rows")
    return op.MatMul(x, w) if b is None else op.Add(op.MatMul(x, w), b)


class OnnxPadding(Padding):
    """A list of amounts has all those before, and then all those after."""

    def added(self, match: Match, rank: int) -> np.ndarray:
        pad = match["Pad"]
        fill = pad.input(2)
        is_zero = is_all(fill, 0) if fill is not None else not pad.attr("value")
        is_constant = pad.attr("mode") == "constant"
        require(is_constant and is_zero, "it pads with something else than zeros")
        image = fact_of(pad.block, pad.inputs[0].node).shape or ()
        require(0 not in image[1:], f"onnxruntime's {match.root.type} takes no empty image")
        axes, amounts = pad.attr("axes", range(rank)), pad.attr("pads", ())
        is_named = all(-rank <= axis < rank for axis in axes)
        require(is_named and len(amounts) == 2 * len(axes), "the amounts do not fit the axes")
        added = np.zeros((rank, 2), np.int64)
        added[list(axes)] = np.reshape(amounts, (2, len(axes))).T
        return added

    def own(self, window: Op, rank: int) -> np.ndarray:
        padding = window.attr("auto_pad")
        require(padding in ("NOTSET", "VALID"), f"the {window.type} works out its own padding")
        own = window.attr("pads") if padding == "NOTSET" else [0, 0] * (rank - 2)
        require(len(own) % 2 == 0, f"the padding of the {window.type} does not fit its rank")
        return np.reshape(own, (2, len(own) // 2)).T

    def padded(self, window: Op, x: Value, sides: np.ndarray) -> Term:
        return window.like({0: x}, pads=list(map(int, sides.T.flat)), auto_pad=None)


PADDING = OnnxPadding()
_fold_pad = fold_pad(
    PADDING,
    lambda x, w, amounts=None, fill=None, axes=None, b=None: op.Conv(
        op.Pad(x, amounts, fill, axes), w, b
    ),
)


def _may_overhang(x: Value, pool: Op, pads: list[int]) -> bool:
    """Whether a window may be longer than a padded axis. onnxruntime then still makes one."""
    kernel = pool.attr("kernel_shape", ())
    count = len(kernel)
    sizes = (fact_of(x.block, x.node).shape or ())[2:] or (None,) * count
    strides, dilations = (pool.attr(name) or [1] * count for name in ("strides", "dilations"))
    axes = zip(sizes, kernel, strides, dilations, pads, pads[count:])
    for size, length, stride, dilation, before, after in axes:
        spare = (size if type(size) is int else 1) + before + after - (length - 1) * dilation - 1
        if spare < 0 and (type(size) is int or stride > 1):
            return True
    return False


@replaces(
    lambda x, amounts=None, fill=None, axes=None: op.AveragePool(op.Pad(x, amounts, fill, axes)),
    shared=True,
)
def pad_average_pool(x: Value, match: Match) -> Term:
    """An AveragePool that counts its padding averages over zeros there, just as after a Pad. A
    MaxPool does not pad with zeros, so its Pad stays."""
    needs_opset(x, 7, "an AveragePool that counts its padding")
    pool, kernel = match.root, match.root.attr("kernel_shape", ())
    pads = list(map(int, PADDING.joint(match, len(kernel) + 2).T.flat))
    counts_all = pool.attr("count_include_pad") or not any(pool.attr("pads", ()))
    require(counts_all, "the average leaves out its own padding, but not that of the Pad")
    is_short = _may_overhang(x, pool, pads)
    require(not pool.attr("ceil_mode") and not is_short, "a window may reach past the padding")
    require(all(n < size for n, size in zip(pads, kernel * 2)), "a window could hold only padding")
    return pool.like({0: x}, pads=pads, count_include_pad=1, auto_pad=None)


RULES = [
    batch_norm_scale,
    layer_scale,
    gemm(ONNX, op.MatMul, lambda x, w, b, match: op.Gemm(x, w, b)).when(_is_gemm).rule(),
    gemm_sum,
    gemm_transpose,
    batched_gemm,
    _fold_pad.sharing().rule(),
    pad_average_pool,
]
