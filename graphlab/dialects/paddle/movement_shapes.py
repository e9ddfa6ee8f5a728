"""The result shapes of the ops that only move elements: reshapes, joins, slices and the like."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from graphlab.dialects.paddle.spelling import attr, entries, given, kind, listed, named_axes
from graphlab.dialects.paddle.traits import LAYOUT_PERMS
from graphlab.ir.graph import Type
from graphlab.ir.handles import Op, Value

Sizes = list[Any]  # each an int, or else unknown


def sizes_of(value: Value) -> Sizes:
    """A value's shape as a plain list. Declines if even its rank is unknown."""
    return list((value.type.shape or ())[: value.rank])


def input_sizes(op: Op, key: Any = 0) -> Sizes:
    """The shape of one input, as `sizes_of` gives it."""
    return sizes_of(given(op, key))


def size_product(sizes: Sizes) -> int | None:
    """None unless every size is known."""
    return prod(sizes) if all(isinstance(size, int) for size in sizes) else None


def _total(sizes: Sizes) -> int | None:
    return sum(sizes) if all(isinstance(size, int) for size in sizes) else None


def stated_sizes(op: Op, name: str) -> Sizes:
    """A list attribute, with None for each size that is computed at run time."""
    return [None if isinstance(entry, Value) else entry for entry in entries(op, name)]


def _reshape(op: Op) -> Sizes:
    wanted, source = stated_sizes(op, "shape"), given(op).type.shape
    if source is None:
        return [size or None for size in wanted]
    result = [source[i] if size == 0 and i < len(source) else size for i, size in enumerate(wanted)]
    if -1 in wanted:
        # A size that is copied stands on both sides, so it need not be known.
        total = size_product([size for i, size in enumerate(source) if wanted[i : i + 1] != [0]])
        others = size_product([size for size in wanted if size not in (0, -1)])
        result[wanted.index(-1)] = None if total is None or not others else total // others
    return result


def squeezed_axes(op: Op) -> list[int]:
    """The axes that a squeeze removes: of those it names, only the ones of size 1."""
    shape = given(op).shape
    named = {axis % len(shape) for axis in named_axes(op) if shape} or range(len(shape))
    return [axis for axis in sorted(named) if shape[axis] == 1]


def _squeeze(op: Op) -> Sizes:
    gone = squeezed_axes(op)
    return [size for axis, size in enumerate(input_sizes(op)) if axis not in gone]


def unsqueezed_axes(op: Op) -> list[int]:
    """The axes of an unsqueeze's result that are new. Paddle inserts them one after another."""
    is_new = [False] * given(op).rank
    for axis in named_axes(op):
        is_new.insert(axis % (len(is_new) + 1), True)
    return [axis for axis, new in enumerate(is_new) if new]


def _unsqueeze(op: Op) -> Sizes:
    shape = input_sizes(op)
    for axis in unsqueezed_axes(op):
        shape.insert(axis, 1)
    return shape


def _flatten(op: Op) -> Sizes:
    shape = input_sizes(op) or [1]
    start, stop = (op.attr(name) % len(shape) for name in ("start_axis", "stop_axis"))
    return [*shape[:start], size_product(shape[start : stop + 1]), *shape[stop + 1 :]]


def _transfer_layout(op: Op) -> Sizes:
    shape, layouts = input_sizes(op), (op.attr("src_layout"), op.attr("dst_layout"))
    if layouts[0] == layouts[1]:
        return shape
    return [shape[axis] for axis in LAYOUT_PERMS[layouts]]


def _concat(op: Op) -> Sizes:
    columns = [list(sizes) for sizes in zip(*map(sizes_of, listed(op)), strict=True)]
    result = [next((size for size in sizes if isinstance(size, int)), None) for sizes in columns]
    axis = named_axes(op)[0]
    result[axis] = _total(columns[axis])
    return result


def _stack(op: Op) -> Sizes:
    parts = listed(op)
    shape = sizes_of(parts[0])
    shape.insert(op.attr("axis") % (len(shape) + 1), len(parts))
    return shape


def item_types(op: Op) -> list[Type]:
    """The types in the list that an op gives."""
    if kind(op) == "builtin.combine":
        return [value.type for value in op.inputs]
    if kind(op) not in ("split", "split_with_num"):
        return []
    shape, axis = input_sizes(op), named_axes(op)[0] % given(op).rank
    whole, number = shape[axis], op.attr("num")
    if number:
        sections = [whole // number if isinstance(whole, int) else None] * number
    else:
        sections = stated_sizes(op, "sections")
        if -1 in sections:
            rest = _total([whole, *(size and -size for size in sections if size != -1)])
            sections[sections.index(-1)] = rest
    dtype = given(op).type.dtype
    return [Type(dtype, (*shape[:axis], size, *shape[axis + 1 :])) for size in sections]


def _slice(op: Op) -> Sizes:
    shape = input_sizes(op)
    bounds = (stated_sizes(op, name) for name in ("starts", "ends"))
    for axis, start, end in zip(op.attr("axes"), *bounds, strict=True):
        is_known = all(isinstance(number, int) for number in (shape[axis], start, end))
        shape[axis] = len(range(shape[axis])[start:end]) if is_known else None
    dropped = {axis % len(shape) for axis in op.attr("decrease_axis", [])}
    return [size for axis, size in enumerate(shape) if axis not in dropped]


def _expand(op: Op) -> Sizes:
    wanted, source = stated_sizes(op, "shape"), input_sizes(op)
    source = [1] * (len(wanted) - len(source)) + source
    return [old if new == -1 else new for old, new in zip(source, wanted, strict=True)]


def _tile(op: Op) -> Sizes:
    shape, times = input_sizes(op), stated_sizes(op, "repeat_times")
    rank = max(len(shape), len(times))
    pairs = zip([1] * (rank - len(shape)) + shape, [1] * (rank - len(times)) + times)
    return [size_product(list(pair)) for pair in pairs]


def _gather(op: Op) -> Sizes:
    shape = input_sizes(op)
    axis = named_axes(op)[0] % len(shape)
    return [*shape[:axis], *input_sizes(op, 1)[:1], *shape[axis + 1 :]]


FORMULAS: dict[str, Callable[[Op], Sizes]] = {
    "transpose": lambda op: [input_sizes(op)[axis] for axis in attr(op, "perm")],
    "transfer_layout": _transfer_layout,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "flatten": _flatten,
    "concat": _concat,
    "stack": _stack,
    "slice": _slice,
    "expand": _expand,
    "tile": _tile,
    "gather": _gather,
}
