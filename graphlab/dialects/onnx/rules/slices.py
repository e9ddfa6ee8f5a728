"""Slices, pads, splits and joins that do nothing, or that stand in a row."""

from __future__ import annotations

from graphlab.dialects.onnx.shapes.formulas import slice_bounds
from graphlab.errors import Decline
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.facts import CANNOT_TELL
from graphlab.ops.formulas import Bounds
from graphlab.ops.inference import fact_of, site_of
from graphlab.ops.sizes import is_positive
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import require, sizes
from graphlab.rewrite.match.result import Match

MAX_REPEATED_PARTS = 64  # Concats that each read the last one twice would double without end


def bounds_of(slicing: Op) -> dict[int, Bounds]:
    """A Slice's start, end and step by axis."""
    try:
        return slice_bounds(site_of(slicing.block, slicing.node))
    except CANNOT_TELL:
        raise Decline("the axes of the Slice are not known", "unknown", slicing.node) from None


@replaces(
    lambda x, *bounds: op.Slice(x, *bounds),
    where=lambda x, match: (
        sizes(match.outputs[0]) == sizes(x)
        and all(is_positive(step) for _, _, step in bounds_of(match.root).values())
    ),
)
def idle_slice(x: Value) -> Term:
    """A Slice that takes every element, front to back, changes nothing. One that runs backwards has
    the same shape, but stays."""
    return x


@replaces(
    lambda x, *how: op.Pad(x, *how), where=lambda match: not any(match.root.attr("pads", [1]))
)
def idle_pad(x: Value) -> Term:
    """A Pad by zero on every side changes nothing. One that adds on one side what it crops on the
    other has the same shape, but stays."""
    return x


@replaces(
    lambda x, lengths=None: op.Split(x, lengths).outs(1),
    where=lambda x, match: sizes(match.root.out()) == sizes(x),
)
def idle_split(x: Value) -> Term:
    """A Split into one part gives its input back. It goes like an Identity."""
    return x


@replaces(
    lambda x, s1=None, e1=None, a1=None, t1=None, s2=None, e2=None, a2=None, t2=None: op.Slice(
        op.Slice(x, s1, e1, a1, t1), s2, e2, a2, t2
    )
)
def slice_chain(x: Value, match: Match) -> Term:
    """One Slice can cut several axes. Two in a row with constant bounds on different axes become
    one."""
    first, second = bounds_of(match[0]), bounds_of(match[1])
    require(first.keys().isdisjoint(second), "both cut the same axis")
    both = {**first, **second}
    axes, rows = sorted(both), [both[axis] for axis in sorted(both)]
    require(rows and all(type(n) is int for row in rows for n in row), "a bound is not a constant")
    starts, ends, steps = map(list, zip(*rows))
    more = {"steps": steps} if set(steps) != {1} else {}
    return op.Slice(x, starts=starts, ends=ends, axes=axes, **more)


def _times_joined(part: Value) -> int:
    """How often the one reader of a Concat's result, a Concat along the same axis, reads it."""
    block, inner = part.block, part.producer
    if inner is None or inner.type != "Concat" or part.is_output or len(block.succ[part.node]) != 1:
        return 0
    ((reader, ports),) = block.succ[part.node].items()
    if block.nodes[reader]["op"] != "Concat":
        return 0
    axes = inner.attr("axis", 1), Op(block, reader).attr("axis", 1)
    shape = fact_of(block, part.node).shape
    is_same = axes[0] == axes[1] or (shape and (axes[0] - axes[1]) % len(shape) == 0)
    return len(ports) if is_same else 0


@replaces(lambda *parts, axis: op.Concat(*parts, axis=axis))
def flat_concat(parts: list[Value], axis: int, match: Match) -> Term:
    """A Concat takes over the parts of a Concat along the same axis that only it reads. Parts that
    are empty along that axis are left out."""
    # Starting from the last of a chain keeps the work linear.
    require(_times_joined(match.outputs[0]) != 1, "the Concat that reads it takes over its parts")
    flat, waiting = [], parts[::-1]
    while waiting:
        part = waiting.pop()
        shape = fact_of(part.block, part.node).shape or ()
        inner, times = part.producer, _times_joined(part)
        if inner is not None and times == 1:
            waiting += reversed(inner.inputs)
        elif inner is not None and times and times * len(inner.inputs) <= MAX_REPEATED_PARTS:
            flat += inner.inputs
        elif not -len(shape) <= axis < len(shape) or shape[axis] != 0:
            flat.append(part)
    require(flat and flat != parts, "no part is empty or joined along the same axis")
    return op.Concat(*flat, axis=axis)


RULES = [idle_slice, idle_pad, idle_split, slice_chain, flat_concat]
