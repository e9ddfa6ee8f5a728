"""Inference for products, windows and reductions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphlab.ops import formulas
from graphlab.ops.facts import Fact, Formula, Site, known
from graphlab.ops.formulas import broadcast
from graphlab.ops.items import Item, held
from graphlab.ops.sizes import Extent, is_natural, product

REDUCTIONS = frozenset(
    f"Reduce{name}"
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()  # noqa: SIM905
)


def _matmul(site: Site) -> Fact:
    return Fact(site[0].dtype, formulas.matmul(site.symbols, site[0].shape, site[1].shape))


def _gemm(site: Site) -> Fact:
    left, right = site[0].shape or (None, None), site[1].shape or (None, None)
    rows, columns = left[bool(site.attr("transA"))], right[not site.attr("transB")]
    return Fact(site[0].dtype, (rows, columns))


def _windows(site: Site, kernel: Sequence[Extent]) -> list[Item]:
    """How many places a kernel takes along each spatial axis."""
    sizes = site[0].dims[2:]
    ones, padding = [1] * len(sizes), site.attr("auto_pad", "NOTSET")
    pads = site.attr("pads") or [0] * 2 * len(sizes)
    strides, dilations = site.attr("strides") or ones, site.attr("dilations") or ones
    rounds_up = site.attr("ceil_mode", 0)
    counts: list[Item] = []
    for axis, size in enumerate(sizes):
        stride, reach = strides[axis], (kernel[axis] - 1) * dilations[axis] + 1
        before, after = (0, 0) if padding == "VALID" else pads[axis :: len(sizes)]
        room = size - 1 if padding.startswith("SAME") else size + before + after - reach
        count = formulas.window_count(room, stride, rounds_up)
        if padding.startswith("SAME") and (rounds_up or dilations[axis] != 1):
            count = None  # runtimes and the specification disagree
        elif rounds_up and count is not None and is_natural((count - 1) * stride - size - before):
            count = None  # opsets disagree on a window that starts in the padding
        key = size, reach, stride, before, after, padding, rounds_up
        counts.append(site.symbols.of("window", *key) if count is None else count)
    return counts


def _conv(site: Site) -> Fact:
    x, w = site[0], site[1]
    return Fact(x.dtype, (x.dims[0], w.dims[0], *_windows(site, w.dims[2:])))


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
    shapes: dict[str, tuple[Item, ...]] = {}  # one size for a letter, any number for the dots
    for term, x in zip(terms.split(","), site.operands, strict=True):
        rest = x.dims
        for label in term:
            width = len(x.dims) - len(term) + 1 if label == "." else 1
            shapes[label] = broadcast(site.symbols, shapes.get(label, ()), rest[:width]) or ()
            rest = rest[width:]
    if not arrow:
        result = sorted(label for label in shapes if label == "." or terms.count(label) == 1)
    return Fact(site[0].dtype, tuple(size for label in result for size in shapes.get(label, ())))


def _pool(site: Site) -> list[Fact]:
    x = site[0]
    shape = (*x.dims[:2], *_windows(site, site.attr("kernel_shape")))
    return [Fact(x.dtype, shape), Fact("int64", shape)]


def _global_pool(site: Site) -> Fact:
    x = site[0]
    return Fact(x.dtype, (*x.dims[:2], *[1] * (len(x.dims) - 2)))


def _reduce(site: Site) -> Fact:
    x, axes = site[0], site.attr("axes")
    if not axes and site.attr("noop_with_empty_axes"):
        return Fact(x.dtype, x.shape)
    fact = formulas.reduce(x, axes or (), site.attr("keepdims"))
    if site.type == "ReduceProd" and len(x.dims) == 1 and x.items is not None:
        if None not in x.listed() and fact.shape in ((), (1,)):
            items = held(site.symbols, [product(known(x.listed()))], x.dtype, fact.dims)
            return fact._replace(items=items)
    return fact


def _resize(site: Site) -> Fact:
    x = site[0]
    sizes: list[Item] = list(x.dims)
    axes = site.attr("axes") or range(len(sizes))
    scales = site.facts.get(site.block.signature(site.type).input_index.get("scales"))
    new: list[Item] = [None] * len(axes)
    if 3 in site.facts and site[3].shape != (0,):
        if site.attr("keep_aspect_ratio_policy", "stretch") == "stretch":
            new = site[3].listed()
    elif site.attr("coordinate_transformation_mode") != "tf_crop_and_resize":
        factors = site.attr("scales") if scales is None else np.asarray(scales.weight).tolist()
        pairs = zip(axes, factors or [None] * len(axes))
        new = [formulas.scaled(site.symbols, x.dims[axis], factor) for axis, factor in pairs]
    for axis, size in zip(axes, new, strict=True):
        sizes[axis] = size
    return Fact(x.dtype, tuple(sizes))


def _first_like_input(site: Site) -> Fact | None:
    return Fact(*site[0][:2]) if len(site.block.outputs(site.op)) == 1 else None


RULES: dict[str, Formula] = {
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
