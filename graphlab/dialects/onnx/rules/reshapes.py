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
from graphlab.passes.rules.reshapes import Target, fixed_reshape, reshape_chain, stated_target
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of

VIEW = op.Reshape | op.Flatten | op.Squeeze | op.Unsqueeze  # they keep the elements in order


def _target(x: Value, new: Sequence[object]) -> Target:
    """The target with which a Reshape gives a value this shape, even an empty one."""
    old = fact_of(x.block, x.node).shape or ()
    pairs = enumerate(zip(old, new))
    copied = {axis for axis, (before, after) in pairs if after is not None and before == after}
    target = [
        size if type(size) is int and size else 0 if axis in copied else None
        for axis, size in enumerate(new)
    ]
    is_filled = all(x.block.proved.symbols.is_positive(old[axis]) for axis in copied)
    if is_filled and target.count(None) == 1 and -1 not in target:
        target[target.index(None)] = -1
    return target


def _reshape(x: Value, target: list[int]) -> Term:
    return op.Reshape(x, np.array(target, np.int64))


def _computed_target(reshape: Op, x: Value) -> Target:
    shape, allows_zero = reshape.inputs[1], reshape.attr("allowzero")
    require(not shape.is_constant, "its target is a constant already")
    result, wanted = sizes(reshape.out()), items(shape)
    require(0 not in wanted or not allows_zero, "its target holds a literal 0")
    new = [
        found if size == 0 or (type(found) is int and found > 0) else size
        for size, found in zip(wanted, result)
    ]
    target = _target(x, new)
    is_ambiguous = allows_zero and -1 in target and 0 in target
    require(not is_ambiguous, "a -1 would be ambiguous when another size is 0")
    return target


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
    return _reshape(x, stated_target(_target(x, shape)))


def _one_view(last: Op, x: Value) -> Term:
    """What gives `x` the shape that an op gives. A 0 in its target is worked out first."""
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


@replaces(lambda x, shape: op.Expand(x, shape))
def fixed_expand(x: Value, shape: Value) -> Term:
    """To an Expand, 1 means a size that its operand has already. If all the others are fixed, the
    ops that computed its target go."""
    require(not shape.is_constant, "its target is a constant already")
    wanted = items(shape)
    own = (*[1] * len(wanted), *sizes(x))[rank(x) :]
    target = [1 if size is not None and size == old else size for size, old in zip(wanted, own)]
    require(all(type(size) is int for size in target), "it stretches to a size that varies")
    return op.Expand(x, np.array(target, np.int64))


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
    return _one_view(match.root, x)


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


_CHAIN = reshape_chain(lambda x, first=None, second=None: VIEW(VIEW(x, first), second), _one_view)
RULES = [
    fixed_reshape(lambda x, shape: op.Reshape(x, shape), _computed_target, _reshape).rule(),
    _CHAIN.when(_is_no_landmark).rule(),
    fixed_expand,
    unit_transpose,
    batched_transpose,
    reduce_keepdims,
    scalar_range,
]
