"""Inference for products, windows and reductions."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from graphlab.dialects.broadcasting import broadcast
from graphlab.dialects.onnx.shapes.facts import Fact, Inference, Site, axis_of, objects
from graphlab.dialects.onnx.shapes.sizes import quotient

REDUCTIONS = frozenset(
    f"Reduce{name}"
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()  # noqa: SIM905
)


def product_shape(stretch: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """The shape of a MatMul."""
    if not left or not right:
        return None
    if len(right) <= 2:
        return (*left[:-1], *right[1:])
    return (*broadcast(stretch, (left[:-2], right[:-2])), *left[-2:-1], right[-1])


def _matmul(site: Site) -> Fact:
    return Fact(site[0].dtype, product_shape(site.symbols.broadcast, site[0].shape, site[1].shape))


def _gemm(site: Site) -> Fact:
    left, right = site[0].shape or (None, None), site[1].shape or (None, None)
    rows, columns = left[bool(site.attr("transA"))], right[not site.attr("transB")]
    return Fact(site[0].dtype, (rows, columns))


def _windows(site: Site, kernel: Any) -> list[Any]:
    """How many places a kernel takes along each spatial axis."""
    sizes = site[0].shape[2:]
    ones, padding = [1] * len(sizes), site.attr("auto_pad", "NOTSET")
    pads = site.attr("pads") or [0] * 2 * len(sizes)
    strides, dilations = site.attr("strides") or ones, site.attr("dilations") or ones
    rounds_up = site.attr("ceil_mode", 0)
    counts = []
    for axis, size in enumerate(sizes):
        stride, reach = strides[axis], (kernel[axis] - 1) * dilations[axis] + 1
        before, after = (0, 0) if padding == "VALID" else pads[axis :: len(sizes)]
        room = size - 1 if padding.startswith("SAME") else size + before + after - reach
        key = size, reach, stride, before, after, padding, rounds_up
        count: Any = None
        if padding.startswith("SAME") and (rounds_up or dilations[axis] != 1):
            pass  # runtimes and the specification disagree
        elif type(room) is not int:
            count = None if rounds_up else quotient(room, stride)
            count = None if count is None else count + 1
        elif room >= 0:
            count = (-(-room // stride) if rounds_up else room // stride) + 1
            if rounds_up and (count - 1) * stride >= size + before:
                count = None  # opsets disagree on a window that starts in the padding
        counts.append(site.symbols.of("window", *key) if count is None else count)
    return counts


def _conv(site: Site) -> Fact:
    x, w = site[0], site[1]
    return Fact(x.dtype, (x.shape[0], w.shape[0], *_windows(site, w.shape[2:])))


def _conv_transpose(site: Site) -> Fact | None:
    """ONNX adds `output_padding` to a SAME size, and onnxruntime does not."""
    if site.attr("auto_pad").startswith("SAME") and any(site.attr("output_padding", ())):
        x = site[0]
        return Fact(x.dtype, x.shape and (x.shape[0], *[None] * (len(x.shape) - 1)))
    return None


def _einsum(site: Site) -> Fact:
    """ONNX gives each label the first size that it meets, although a size of 1 stretches."""
    if any(x.shape is None for x in site.operands):
        return Fact(site[0].dtype)
    equation = site.attr("equation").replace(" ", "").replace("...", ".")
    terms, arrow, result = equation.partition("->")
    shapes: dict[str, tuple[Any, ...]] = {}  # one size for a letter, any number for the dots
    for term, x in zip(terms.split(","), site.operands, strict=True):
        rest = x.shape
        for label in term:
            width = len(x.shape) - len(term) + 1 if label == "." else 1
            shapes[label], rest = site.broadcast(shapes.get(label, ()), rest[:width]), rest[width:]
    if not arrow:
        result = sorted(label for label in shapes if label == "." or terms.count(label) == 1)
    return Fact(site[0].dtype, tuple(size for label in result for size in shapes.get(label, ())))


def _pool(site: Site) -> list[Fact]:
    x = site[0]
    shape = (*x.shape[:2], *_windows(site, site.attr("kernel_shape")))
    return [Fact(x.dtype, shape), Fact("int64", shape)]


def _global_pool(site: Site) -> Fact:
    x = site[0]
    return Fact(x.dtype, (*x.shape[:2], *[1] * (len(x.shape) - 2)))


def _reduce(site: Site) -> Fact:
    x, axes, keeps = site[0], site.attr("axes"), site.attr("keepdims")
    if not axes and site.attr("noop_with_empty_axes"):
        return Fact(x.dtype, x.shape)
    rank = len(x.shape)
    if axes and None in axes:
        return Fact(x.dtype, (None,) * rank if keeps else None)
    gone = {axis_of(axis, rank) for axis in axes or range(rank)}
    shape = tuple(1 if n in gone else x.shape[n] for n in range(rank) if keeps or n not in gone)
    if site.type == "ReduceProd" and rank == 1 and x.items is not None and None not in x.listed():
        return Fact(x.dtype, shape, objects(prod(x.listed()), shape))
    return Fact(x.dtype, shape)


def _resize(site: Site) -> Fact:
    x = site[0]
    sizes = list(x.shape)
    axes = site.attr("axes") or range(len(sizes))
    scales = site.facts.get(site.block.signature(site.type).input_index.get("scales"))
    new: list[Any] = [None] * len(axes)
    if 3 in site.facts and site[3].shape != (0,):
        if site.attr("keep_aspect_ratio_policy", "stretch") == "stretch":
            new = site[3].listed()
    elif site.attr("coordinate_transformation_mode") != "tf_crop_and_resize":
        factors = site.attr("scales") if scales is None else np.asarray(scales.weight).tolist()
        new = [_scaled(sizes[axis], factor) for axis, factor in zip(axes, factors or new)]
    for axis, size in zip(axes, new, strict=True):
        sizes[axis] = size
    return Fact(x.dtype, tuple(sizes))


def _scaled(size: Any, factor: float | None) -> Any:
    """A size times a factor, unless the precision of the product could matter."""
    if factor is None or not (factor * 256).is_integer():
        return None
    if type(size) is int:
        return int(size * factor) if size * factor < 1 << 16 else None
    return quotient(size * int(factor * 256), 256)


def _first_like_input(site: Site) -> Fact | None:
    return Fact(*site[0][:2]) if len(site.block.outputs(site.op)) == 1 else None


RULES: dict[str, Inference] = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), _global_pool),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("BatchNormalization", "Dropout", "LayerNormalization"), _first_like_input),
}
