"""Reshapes in a row, and their computed targets."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphlab.dialects.onnx.ops import REDUCTIONS
from graphlab.dialects.onnx.rules.predicates import is_all, items, needs_opset
from graphlab.dialects.onnx.schemas import opset
from graphlab.errors import Decline
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import is_positive
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import Sizes, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of

VIEW = op.Reshape | op.Flatten | op.Squeeze | op.Unsqueeze  # they keep the elements in order


def constant_target(old: Sizes | None, new: Sequence[object]) -> np.ndarray:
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


@replaces(lambda x, shape: op.Reshape(x, shape))
def fixed_reshape(x: Value, shape: Value, match: Match) -> Term:
    """A computed target becomes a constant, with 0 for each size that the input has on the same
    axis and −1 for one other. The Shape, Gather and Concat ops behind it then go."""
    require(not shape.is_constant, "its target is a constant already")
    old, result = fact_of(x.block, x.node).shape, sizes(match.root.out())
    wanted = items(shape)
    require(0 not in wanted or not match.root.attr("allowzero"), "its target holds a literal 0")
    new = [
        found if size == 0 or (type(found) is int and found > 0) else size
        for size, found in zip(wanted, result)
    ]
    target = constant_target(old, new)
    is_ambiguous = match.root.attr("allowzero") and -1 in target and 0 in target
    require(not is_ambiguous, "a -1 would be ambiguous when another size is 0")
    return op.Reshape(x, target)


def _added_axes(short: Sizes, long: Sizes) -> list[int] | None:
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


def viewed(x: Value, shape: Sizes) -> Term:
    """At most one op that gives a value this shape."""
    old = fact_of(x.block, x.node).shape
    if old is not None:
        if old == shape:
            return x
        if axes := _added_axes(old, shape):
            return op.Unsqueeze(x, axes=axes)
        if axes := _added_axes(shape, old):
            return op.Squeeze(x, axes=axes)
    needs_opset(x, 5, "a Reshape with an input for its shape")
    return op.Reshape(x, constant_target(old, shape))


def _one_view(x: Value, match: Match) -> Term:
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


def _is_no_landmark(match: Match) -> bool:
    """onnxruntime's transformer optimiser knows BERT's attention by the mask's two Unsqueezes."""
    last = match.root
    if opset(last.block) >= 23 or (match[0].type, last.type) != ("Unsqueeze", "Unsqueeze"):
        return True
    readers = last.out().readers
    readers += [after for cast in readers if cast.type == "Cast" for after in cast.out().readers]
    inverted = any(r.type == "Sub" and is_all(r.inputs[0], 1) for r in readers)
    is_mask = inverted and len(last.out().type.shape or ()) == 4
    return require(not is_mask, "onnxruntime's transformer optimiser looks for these two ops")


@replaces(lambda x, first=None, second=None: VIEW(VIEW(x, first), second), where=_is_no_landmark)
def reshape_chain(x: Value, match: Match) -> Term:
    """Reshape, Flatten, Squeeze and Unsqueeze keep the elements in order, so two in a row are one
    op or none. A 0 in the second one's target is worked out first."""
    return _one_view(x, match)


@replaces(
    lambda x, flat, shape: op.Reshape(op.Transpose(op.Reshape(x, flat), perm=[0, 2, 1]), shape)
)
def batched_transpose(x: Value, flat: Value, match: Match) -> Term:
    """Flattening the leading axes, swapping the last two and restoring the leading ones is one
    Transpose. Exported attention does this to its keys."""
    old = sizes(x)
    require(len(old) > 2, "there are no leading axes to flatten")
    merged = items(flat)[1:] == list(old[-2:]) or sizes(match[0].out())[1:] == old[-2:]
    restored = sizes(match.root.out()) == (*old[:-2], old[-1], old[-2])
    require(merged and restored, "the reshapes do more than flatten and restore the leading axes")
    return op.Transpose(x, perm=[*range(len(old) - 2), len(old) - 1, len(old) - 2])


@replaces(lambda start, limit, delta: op.Range(start, limit, delta))
def scalar_range(*bounds: Value) -> Term:
    """Runtimes take a list of one number as a bound of a Range, but refuse to load the model once
    all three are constants. So each constant bound becomes a true scalar."""
    lists = [x for x in bounds if x.is_constant and sizes(x) == (1,)]
    require(lists, "no bound is a constant list of one number")
    return op.Range(*(x.value.reshape(()) if x in lists else x for x in bounds))


def _keeps_order(transpose: Op) -> bool:
    shape, perm = sizes(transpose.inputs[0]), transpose.attr("perm")
    require(sorted(perm) == list(range(len(shape))), "the permutation does not fit the rank")
    moved = [axis for axis in perm if shape[axis] != 1]
    return require(moved == sorted(moved), "the Transpose reorders the elements")


@replaces(
    lambda x, how=None: any_of(VIEW(op.Transpose(x), how), op.Transpose(VIEW(x, how))),
    where=lambda match: _keeps_order(match["Transpose"]),
)
def unit_transpose(x: Value, match: Match) -> Term:
    """A Transpose that moves only axes of size 1 keeps the elements in order. Next to a reshape it
    is part of that reshape."""
    return _one_view(x, match)


@replaces(
    lambda x, reduced=None, restored=None: op.Unsqueeze(
        op["|".join(sorted(REDUCTIONS))](x, reduced, keepdims=0), restored
    )
)
def reduce_keepdims(x: Value, match: Match) -> Term:
    """A reduction can keep its axes with size 1. So an Unsqueeze that puts exactly those axes back
    can go."""
    reduced, restored = match[0].attr("axes"), match.root.attr("axes")
    require(reduced and rank(x), "the reduction names no axes")
    same = sorted(axis % rank(x) for axis in reduced) == sorted(axis % rank(x) for axis in restored)
    require(same, "the Unsqueeze adds other axes than those that were reduced")
    return match[0].like(keepdims=1)


RULES = [
    fixed_reshape,
    reshape_chain,
    unit_transpose,
    batched_transpose,
    reduce_keepdims,
    scalar_range,
]
