"""Inference for the ops that move elements, and with them the items of a tensor of sizes."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.onnx.dtypes import DTYPE_NAMES
from graphlab.ir.weights import dtype_name
from graphlab.ops import formulas
from graphlab.ops.facts import FOLLOWED, Fact, Formula, Site, fixed, objects
from graphlab.ops.formulas import Bounds, axis_of
from graphlab.ops.sizes import product, quotient


def _shape(site: Site) -> Fact:
    sizes = formulas.shape_of(site.symbols, site[0]).array()
    sizes = sizes[site.attr("start", 0) : site.attr("end")]
    return Fact("int64", sizes.shape, sizes)


def _flatten(site: Site) -> Fact:
    x, axis = site[0], site.attr("axis")
    return formulas.view(x, (product(x.dims[:axis]), product(x.dims[axis:])))


def _squeeze(site: Site) -> Fact:
    x, axes = site[0], site.attr("axes")
    if axes is None and all(type(size) is int for size in x.dims):
        return formulas.view(x, [size for size in x.dims if size != 1])
    # Runtimes disagree on an empty list.
    return formulas.squeeze(x, axes) if axes else Fact(x.dtype)


def slice_bounds(site: Site) -> dict[int, Bounds]:
    """The start, end and step of a Slice, by axis."""
    starts, ends = site.attr("starts"), site.attr("ends")
    axes, steps = site.attr("axes") or range(len(starts)), site.attr("steps") or [1] * len(starts)
    rows = zip(axes, starts, ends, steps, strict=True)
    return {axis_of(axis, len(site[0].dims)): (start, end, step) for axis, start, end, step in rows}


def _split(site: Site) -> list[Fact] | None:
    x, axis, lengths = site[0], site.attr("axis"), site.attr("split")
    if not lengths:
        number = site.attr("num_outputs") or max(site.block.outputs(site.op)) + 1
        if "arity" in site.block.nodes[site.op].get("meta", ()) or number > 1 << 16:
            return None
        if (length := quotient(x.dims[axis], number)) is None:
            return None
        lengths = [length] * number
    return formulas.split(x, axis, lengths)


def _constant_of_shape(site: Site) -> Fact:
    fill = np.asarray(site.attr("value", np.float32(0)))
    return formulas.filled(dtype_name(fill.dtype), site[0].listed(), fill.item())


def _range(site: Site) -> Fact:
    dtype = site[0].dtype
    if dtype in FOLLOWED:
        (start,), (limit,), (delta,) = (bound.listed() for bound in site.operands)
        return formulas.count_up(site.symbols, dtype, start, limit, delta)
    if any(bound.weight is None for bound in site.operands):
        return Fact(dtype, (None,))
    first, last, step = (float(np.asarray(bound.weight).item()) for bound in site.operands)
    count = (last - first) / step
    # Runtimes round the count in different precisions, so only a clear case is sure.
    is_whole = all(n.is_integer() and abs(n) < 1 << 22 for n in (first, last, step))
    is_clear = is_whole or abs(count - round(count)) > 1e-5 * max(1, abs(count))
    return Fact(dtype, (max(0, int(np.ceil(count))) if is_clear else None,))


def _pad(site: Site) -> Fact:
    pads, axes = site.attr("pads"), fixed(site.attr("axes", range(len(site[0].dims))))
    return formulas.pad(site[0], axes, pads[: len(axes)], pads[len(axes) :])


RULES: dict[str, Formula] = {
    "Cast": lambda site: formulas.cast(site.symbols, site[0], DTYPE_NAMES[site.attr("to")]),
    "CastLike": lambda site: formulas.cast(site.symbols, site[0], site[1].dtype),
    "Concat": lambda site: formulas.concat(site.operands, site.attr("axis")),
    "ConstantOfShape": _constant_of_shape,
    "Expand": lambda site: formulas.expand(site.symbols, site[0], site[1].listed()),
    "Flatten": _flatten,
    "Gather": lambda site: formulas.gather(site[0], site[1], site.attr("axis")),
    "Identity": lambda site: site[0],
    "Pad": _pad,
    "Range": _range,
    "Reshape": lambda site: formulas.reshape(
        site.symbols, site[0], site.attr("shape"), site.attr("allowzero")
    ),
    "Shape": _shape,
    "Size": lambda site: Fact("int64", (), objects(product(site[0].dims), ())),
    "Slice": lambda site: formulas.sliced(site.symbols, site[0], slice_bounds(site)),
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda site: formulas.tile(site[0], site.attr("repeats")),
    "Transpose": lambda site: formulas.transpose(
        site[0], site.attr("perm") or range(len(site[0].dims))[::-1]
    ),
    "Unsqueeze": lambda site: formulas.unsqueeze(site[0], site.attr("axes")),
}
