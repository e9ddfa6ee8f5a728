"""Reshapes, slices and joins: those that do nothing, those in a row, and their computed targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphlab.dialects.onnx.rules.questions import items, needs_opset, rank, require, site, sizes
from graphlab.dialects.onnx.shapes import fact_of
from graphlab.dialects.onnx.shapes.facts import CANNOT_TELL
from graphlab.dialects.onnx.shapes.movement import slice_bounds
from graphlab.dialects.onnx.shapes.sizes import is_positive
from graphlab.errors import Decline
from graphlab.ir.handles import Op, Value
from graphlab.ir.terms import op
from graphlab.rewrite.match import Match
from graphlab.rewrite.rule import Rule

VIEW = op.Reshape | op.Flatten | op.Squeeze | op.Unsqueeze  # they keep the elements in order

idle_reshape = Rule(
    "idle_reshape",
    pattern=lambda x, *how: (op.Reshape | op.Flatten | op.Squeeze | op.Expand | op.Tile)(x, *how),
    replace=lambda x: x,
    where=lambda x, match: sizes(match.root.out()) == sizes(x),
    description="A Reshape, Flatten, Squeeze, Expand or Tile to the shape that a value already "
    "has changes nothing. Sizes that vary count if they are sure to be equal.",
)


def _bounds(slicing: Op) -> dict[int, tuple[Any, Any, Any]]:
    try:
        return slice_bounds(site(slicing))
    except CANNOT_TELL:
        raise Decline("the axes of the Slice are not known", "unknown", slicing.node) from None


idle_slice = Rule(
    "idle_slice",
    pattern=lambda x, *bounds: op.Slice(x, *bounds),
    replace=lambda x: x,
    where=lambda x, match: (
        sizes(match.root.out()) == sizes(x)
        and all(is_positive(step) for _, _, step in _bounds(match.root).values())
    ),
    description="A Slice that takes every element, front to back, changes nothing. One that runs "
    "backwards has the same shape, but stays.",
)

idle_pad = Rule(
    "idle_pad",
    pattern=lambda x, *how: op.Pad(x, *how),
    replace=lambda x: x,
    where=lambda match: not any(match.root.attr("pads", [1])),
    description="A Pad by zero on every side changes nothing. One that adds on one side what it "
    "crops on the other has the same shape, but stays.",
)


def constant_target(old: Any, new: Sequence[Any]) -> np.ndarray:
    """The fixed target with which a Reshape turns one shape into the other, even an empty one.

    A -1 in `new` stays, and None stands for a size that is not known.
    """
    target, open_axes = [], []
    for axis, size in enumerate(new):
        if type(size) is int and size != 0:
            target.append(size)
        elif size is not None and old is not None and axis < len(old) and old[axis] == size:
            target.append(0)
        else:
            target.append(-1)
            open_axes.append(axis)
    if open_axes:
        require(target.count(-1) == 1, "more than one size is known only at run time")
        require(0 not in target, "a -1 would be ambiguous when another size is 0")
    return np.array(target, np.int64)


def _fixed_reshape(x: Value, shape: Value, match: Match) -> Any:
    require(not shape.is_constant, "its target is a constant already")
    old, result = fact_of(x.block, x.node).shape, sizes(match.root.out())
    wanted = items(shape)
    require(0 not in wanted or not match.root.attr("allowzero"), "its target holds a literal 0")
    new = [
        found if size == 0 or (type(found) is int and found > 0) else size
        for size, found in zip(wanted, result)
    ]
    return op.Reshape(x, constant_target(old, new))


fixed_reshape = Rule(
    "fixed_reshape",
    pattern=lambda x, shape: op.Reshape(x, shape),
    replace=_fixed_reshape,
    description="A computed target becomes a constant, with 0 for each size that the input has "
    "on the same axis and −1 for one other. The Shape, Gather and Concat ops behind it then go.",
)


def _added_axes(short: Sequence[Any], long: Sequence[Any]) -> list[int] | None:
    """Where to put sizes of 1 into one shape to get the other."""
    axes, rest = [], list(short)[::-1]
    for axis, size in enumerate(long):
        if rest and rest[-1] == size:
            rest.pop()
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else axes


def viewed(x: Value, shape: Sequence[Any]) -> Any:
    """At most one op that gives a value this shape."""
    old = fact_of(x.block, x.node).shape
    if old is not None:
        if old == tuple(shape):
            return x
        if axes := _added_axes(old, shape):
            return op.Unsqueeze(x, axes=axes)
        if axes := _added_axes(shape, old):
            return op.Squeeze(x, axes=axes)
    needs_opset(x, 5, "a Reshape with an input for its shape")
    return op.Reshape(x, constant_target(old, shape))


def _one_view(x: Value, match: Match) -> Any:
    last = match.root
    try:
        return viewed(x, sizes(last.out()))
    except Decline:
        target = last.input(1)
        if last.type != "Reshape" or target is None:
            raise
        # A 0 would copy its size from another tensor than before.
        if not last.attr("allowzero") and not all(n == -1 or is_positive(n) for n in items(target)):
            raise
        return last.like({0: x})


reshape_chain = Rule(
    "reshape_chain",
    pattern=lambda x, first=None, second=None: VIEW(VIEW(x, first), second),
    replace=_one_view,
    description="Reshape, Flatten, Squeeze and Unsqueeze keep the elements in order, so two in a "
    "row are one op or none. A 0 in the second one's target is worked out first.",
)


def _one_slice(x: Value, match: Match) -> Any:
    first, second = _bounds(match[0]), _bounds(match[1])
    require(first.keys().isdisjoint(second), "both cut the same axis")
    axes = sorted(first | second)
    rows = [(first | second)[axis] for axis in axes]
    require(rows and all(type(n) is int for row in rows for n in row), "a bound is not a constant")
    starts, ends, steps = map(list, zip(*rows))
    more = {"steps": steps} if set(steps) != {1} else {}
    return op.Slice(x, starts=starts, ends=ends, axes=axes, **more)


slice_chain = Rule(
    "slice_chain",
    pattern=lambda x, s1=None, e1=None, a1=None, t1=None, s2=None, e2=None, a2=None, t2=None: (
        op.Slice(op.Slice(x, s1, e1, a1, t1), s2, e2, a2, t2)
    ),
    replace=_one_slice,
    description="One Slice can cut several axes. Two in a row with constant bounds on different "
    "axes become one.",
)


def _flat_concat(parts: list[Value], axis: int, match: Match) -> Any:
    flat = []
    for part in parts:
        inner, shape = part.producer, fact_of(part.block, part.node).shape
        is_private = len(part.block.succ[part.node]) == 1 and not part.is_output
        if shape and -len(shape) <= axis < len(shape) and shape[axis] == 0:
            continue
        if inner is None or inner.type != "Concat" or not is_private or parts.count(part) > 1:
            flat.append(part)
        elif (other := inner.attr("axis")) == axis or (shape and (other - axis) % rank(part) == 0):
            flat += inner.inputs
        else:
            flat.append(part)
    require(flat and flat != parts, "no part is empty or joined along the same axis")
    return op.Concat(*flat, axis=axis)


flat_concat = Rule(
    "flat_concat",
    pattern=lambda *parts, axis: op.Concat(*parts, axis=axis),
    replace=_flat_concat,
    description="A Concat takes over the parts of a Concat along the same axis that only it "
    "reads. Parts that are empty along that axis are left out.",
)


def _swapping_last_axes(x: Value, flat: Value, match: Match) -> Any:
    old = sizes(x)
    require(len(old) > 2, "there are no leading axes to flatten")
    merged = items(flat)[1:] == list(old[-2:]) or sizes(match[0].out())[1:] == old[-2:]
    restored = sizes(match.root.out()) == (*old[:-2], old[-1], old[-2])
    require(merged and restored, "the reshapes do more than flatten and restore the leading axes")
    return op.Transpose(x, perm=[*range(len(old) - 2), len(old) - 1, len(old) - 2])


batched_transpose = Rule(
    "batched_transpose",
    pattern=lambda x, flat, shape: op.Reshape(
        op.Transpose(op.Reshape(x, flat), perm=[0, 2, 1]), shape
    ),
    replace=_swapping_last_axes,
    description="Flattening the leading axes, swapping the last two and restoring the leading "
    "ones is one Transpose. Exported attention does this to its keys.",
)

RULES = [
    idle_reshape,
    idle_slice,
    idle_pad,
    fixed_reshape,
    reshape_chain,
    slice_chain,
    flat_concat,
    batched_transpose,
]
