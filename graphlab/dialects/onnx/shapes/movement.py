"""Inference for the ops that move elements, and with them the items of a tensor of sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from graphlab.dialects.onnx.dtypes import DTYPE_NAMES
from graphlab.dialects.onnx.shapes.facts import (
    FAR,
    FOLLOWED,
    Fact,
    Inference,
    Site,
    axis_of,
    is_small,
    objects,
)
from graphlab.dialects.onnx.shapes.sizes import (
    Size,
    evaluated,
    is_natural,
    is_positive,
    quotient,
    symbols_in,
)
from graphlab.ir.weights import dtype_name


def _viewed(x: Fact, shape: Sequence[Any]) -> Fact:
    shape = tuple(shape)
    is_followed = x.items is not None and is_small(shape)
    return Fact(x.dtype, shape, x.items.reshape(shape) if is_followed else None)


def _shape(site: Site) -> Fact:
    sizes = site[0].shape[site.attr("start", 0) : site.attr("end")]
    return Fact("int64", (len(sizes),), objects(sizes, len(sizes)))


def _size(site: Site) -> Fact:
    return Fact("int64", (), objects(prod(site[0].shape), ()))


def reshaped(shape: Any, target: Sequence[Any], allowzero: bool) -> list[Any]:
    """The shape that a Reshape gives, where 0 copies a size and -1 takes what is left."""
    sizes = [size if size == -1 or is_natural(size) else None for size in target]
    doubtful = []
    for axis, size in enumerate(sizes):
        old = shape[axis] if shape is not None and axis < len(shape) else None
        if size == 0 and not allowzero:
            sizes[axis] = old
        elif type(size) is Size and not (allowzero or size == old or is_positive(size)):
            doubtful.append(axis)  # when it is 0, it copies another size
    if -1 in sizes:
        axis = sizes.index(-1)
        others = sizes[:axis] + sizes[axis + 1 :]
        is_known = shape is not None and None not in others
        if is_known and allowzero and (varying := Counter(n for n in others if type(n) is Size)):
            # Beside a 0, onnxruntime works out a -1 from the sizes that are not 0.
            is_known = varying == Counter(n for n in shape if type(n) is Size)
        sizes[axis] = quotient(prod(shape), prod(others)) if is_known else None
    if doubtful and not _holds_when_empty(shape, target, sizes):
        unsure = {*doubtful, *(axis for axis, size in enumerate(target) if size == -1)}
        return [None if axis in unsure else size for axis, size in enumerate(sizes)]
    return sizes


def _holds_when_empty(shape: Any, target: Sequence[Any], sizes: list[Any]) -> bool:
    """Whether a Reshape gives `sizes`, or else fails, when any one symbol is 0."""
    if shape is None or None in target:
        return False
    symbols = symbols_in([*shape, *target])
    for empty in symbols:
        values = {s: 0 if s == empty else 1009 + 2 * n for n, s in enumerate(symbols)}
        old, new = ([evaluated(size, values) for size in dims] for dims in (shape, target))
        if 0 in new[len(old) :]:
            continue
        new = [size or old[axis] for axis, size in enumerate(new)]
        if -1 in new and 0 not in new:
            new[new.index(-1)] = prod(old) // -prod(new)
        is_other = any(
            size is not None and found != -1 and found != evaluated(size, values)
            for size, found in zip(sizes, new)
        )
        if is_other and prod(new) == prod(old):
            return False
    return True


def _reshape(site: Site) -> Fact:
    x = site[0]
    return _viewed(x, reshaped(x.shape, site.attr("shape"), site.attr("allowzero")))


def _flatten(site: Site) -> Fact:
    x, axis = site[0], site.attr("axis")
    return _viewed(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


def _squeeze(site: Site) -> Fact:
    x, axes = site[0], site.attr("axes")
    if axes is None and all(type(size) is int for size in x.shape):
        return _viewed(x, [size for size in x.shape if size != 1])
    if not axes:  # runtimes disagree on an empty list
        return Fact(x.dtype)
    gone = {axis_of(axis, len(x.shape)) for axis in axes}
    return _viewed(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


def _unsqueeze(site: Site) -> Fact:
    x, axes = site[0], site.attr("axes")
    sizes = list(x.shape)
    for axis in sorted(axis_of(axis, len(x.shape) + len(axes)) for axis in axes):
        sizes.insert(axis, 1)
    return _viewed(x, sizes)


def _transpose(site: Site) -> Fact:
    x = site[0]
    perm = site.attr("perm") or range(len(x.shape))[::-1]
    items = None if x.items is None else x.items.transpose(perm)
    return Fact(x.dtype, tuple(x.shape[axis] for axis in perm), items)


def _concat(site: Site) -> Fact | None:
    parts = site.operands
    axis = axis_of(site.attr("axis"), len(parts[0].shape))
    columns = list(zip(*(part.shape for part in parts), strict=True))
    # Runtimes let a part that is empty have any other sizes, so only a full one speaks for all.
    full = [part.shape for part in parts if is_positive(part.shape[axis])]
    sizes = [column[0] if len(set(column)) == 1 else None for column in columns]
    for shape in full:
        sizes = [new if old is None or type(new) is int else old for old, new in zip(sizes, shape)]
    sizes[axis] = sum(columns[axis])
    items = None
    if is_small(sizes) and any(part.items is not None for part in parts):
        items = np.concatenate([part.array() for part in parts], axis)
    return Fact(parts[0].dtype, tuple(sizes), items)


def _gather(site: Site) -> Fact:
    x, indices = site[0], site[1]
    axis = axis_of(site.attr("axis"), len(x.shape))
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if x.items is None or indices.items is None or not is_small(shape):
        return Fact(x.dtype, shape)
    if not all(type(index) is int for index in indices.items.flat):
        return Fact(x.dtype, shape)
    return Fact(x.dtype, shape, objects(x.items.take(indices.items.astype(int), axis), shape))


def slice_bounds(site: Site) -> dict[int, tuple[Any, Any, Any]]:
    """The start, end and step of a Slice, by axis."""
    starts, ends = site.attr("starts"), site.attr("ends")
    axes, steps = site.attr("axes") or range(len(starts)), site.attr("steps") or [1] * len(starts)
    rank = len(site[0].shape)
    rows = zip(axes, starts, ends, steps, strict=True)
    return {axis_of(axis, rank): (start, end, step) for axis, start, end, step in rows}


def picked(size: Any, start: Any, end: Any, step: Any) -> range | None:
    """The indices that a Slice takes from one axis, if they are fixed."""
    if not all(type(number) is int for number in (size, start, end, step)):
        return None
    if step < 0 and end >= FAR:  # onnxruntime takes this for "to the front", the spec does not
        return None
    start, end = (bound + size if bound < 0 else bound for bound in (start, end))
    if step > 0 or not size:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


def _sliced_size(site: Site, size: Any, start: Any, end: Any, step: Any) -> Any:
    if (indices := picked(size, start, end, step)) is not None:
        return len(indices)
    if None in (start, end, step):
        return None
    if start == 0 and step == 1:
        if is_natural(end - size) or (type(end) is int and end >= FAR):
            return size
        if is_natural(end) and type(size) is int:
            return site.symbols.at_most(end, size)
    return site.symbols.of("slice", size, start, end, step)


def _slice(site: Site) -> Fact:
    x = site[0]
    sizes, items = list(x.shape), x.items
    for axis, bounds in slice_bounds(site).items():
        if items is not None:
            indices = picked(sizes[axis], *bounds)
            items = None if indices is None else items.take(np.array(indices, int), axis)
        sizes[axis] = _sliced_size(site, sizes[axis], *bounds)
    return Fact(x.dtype, tuple(sizes), items)


def _split(site: Site) -> list[Fact] | None:
    x, parts = site[0], site.attr("split")
    axis = axis_of(site.attr("axis"), len(x.shape))
    if not parts:
        number = site.attr("num_outputs") or max(site.block.outputs(site.op)) + 1
        if "arity" in site.block.nodes[site.op].get("meta", ()) or number > 1 << 16:
            return None
        if (part := quotient(x.shape[axis], number)) is None:
            return None
        parts = [part] * number
    shapes = [(*x.shape[:axis], part, *x.shape[axis + 1 :]) for part in parts]
    if x.items is None or not all(map(is_small, shapes)):
        return [Fact(x.dtype, shape) for shape in shapes]
    pieces = np.split(x.items, np.cumsum(parts)[:-1], axis)
    return [Fact(x.dtype, piece.shape, piece) for piece in pieces]


def _expand(site: Site) -> Fact:
    x = site[0]
    shape = site.broadcast(x.shape, tuple(site[1].listed()))
    is_followed = x.items is not None and is_small(shape)
    return Fact(x.dtype, shape, np.broadcast_to(x.items, shape) if is_followed else None)


def _tile(site: Site) -> Fact:
    pairs = zip(site[0].shape, site.attr("repeats"), strict=True)
    return Fact(site[0].dtype, tuple(None if n is None else size * n for size, n in pairs))


def _constant_of_shape(site: Site) -> Fact:
    fill, shape = np.asarray(site.attr("value", np.float32(0))), tuple(site[0].listed())
    dtype = dtype_name(fill.dtype)
    if dtype in FOLLOWED and is_small(shape):
        return Fact(dtype, shape, np.full(shape, int(fill.item()), object))
    return Fact(dtype, shape)


def _range(site: Site) -> Fact | None:
    dtype = site[0].dtype
    if dtype not in FOLLOWED:
        if any(bound.weight is None for bound in site.operands):
            return Fact(dtype, (None,))
        start, limit, delta = (float(np.asarray(bound.weight).item()) for bound in site.operands)
        count = (limit - start) / delta
        # Runtimes round the count in different precisions, so only a clear case is sure.
        is_whole = all(n.is_integer() and abs(n) < 1 << 22 for n in (start, limit, delta))
        is_clear = is_whole or abs(count - round(count)) > 1e-5 * max(1, abs(count))
        return Fact(dtype, (max(0, int(np.ceil(count))) if is_clear else None,))
    (start,), (limit,), (delta,) = (bound.listed() for bound in site.operands)
    if None in (start, limit, delta):
        return Fact(dtype, (None,))
    if all(type(bound) is int for bound in (start, limit, delta)):
        numbers = range(start, limit, delta)
        shape = (len(numbers),)
        return Fact(dtype, shape, objects(list(numbers), shape) if is_small(shape) else None)
    if delta == 1 and is_natural(limit - start):
        return Fact(dtype, (limit - start,))
    return Fact(dtype, (site.symbols.of("range", limit - start, delta),))


def _pad(site: Site) -> Fact:
    x, pads = site[0], site.attr("pads")
    axes = site.attr("axes", range(len(x.shape)))
    sizes = list(x.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        sizes[axis] = None if None in (before, after) else sizes[axis] + before + after
    return Fact(x.dtype, tuple(sizes))


def _cast(site: Site) -> Fact:
    x = site[0]
    dtype = site[1].dtype if site.type == "CastLike" else DTYPE_NAMES[site.attr("to")]
    if x.items is None or dtype not in FOLLOWED:
        return Fact(dtype, x.shape)
    items = x.listed()
    if dtype == "bool":
        items = [int(n != 0) if type(n) is int or is_positive(n) else None for n in items]
    return Fact(dtype, x.shape, objects(items, x.shape))


RULES: dict[str, Inference] = {
    "Cast": _cast,
    "CastLike": _cast,
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Identity": lambda site: site[0],
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": _size,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
