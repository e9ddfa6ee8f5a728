"""Ops that only arrange elements, and the sizes that they are told."""

from __future__ import annotations

from typing import Any

from graphlab.dialects.paddle.rules.vocabulary import RESHAPES, constant
from graphlab.dialects.paddle.shapes.movement import zero_copies
from graphlab.dialects.paddle.spelling import Spelling, attr, entries, given, is_legacy, kind
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import fact_of
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of


def _keeps_shape(x: Value, match: Match) -> bool:
    root = match.root
    # What older Paddle computes as one element, today's computes as a scalar.
    if not x.rank and x.producer and is_legacy(x):
        return False
    return fact_of(x.block, x.node).shape == fact_of(x.block, root.out().node).shape


@rule_spec
def no_op_reshape(op: Spelling) -> RuleSpec:
    """A reshape, expand or flatten to the shape that a value already has changes nothing.
    Its readers read the value itself."""
    return RuleSpec(
        lambda x: op.either("reshape", "expand", "flatten")(x), lambda x: x, where=_keeps_shape
    )


def _own_sizes(outer: Op) -> list[int]:
    """The sizes of a reshaping op's result, stated without reference to its input."""
    if kind(outer) == "reshape" and 0 not in (sizes := attr(outer, "shape")):
        return list(sizes)
    stated = [size if isinstance(size, int) else -1 for size in outer.out().shape]
    if stated.count(-1) > 1 or 0 in stated:
        raise Decline("the final shape cannot be stated in numbers", "unknown", outer.node)
    return stated


@rule_spec
def reshape_reshape(op: Spelling) -> RuleSpec:
    """Reshapes, squeezes and flattens keep the order of the elements.
    So of two in a row, only the shape after the second counts."""

    def where(match: Match) -> bool:
        # A gradient op reads the input's shape from a second result.
        return not any(side.readers or side.is_output for side in match.root.outputs[1:])

    return RuleSpec(
        lambda x: op.either(*RESHAPES)(op.either(*RESHAPES)(x)),
        lambda x, match: op.reshape(x, shape=_own_sizes(match.root)),
        where,
        shared=True,
    )


@rule_spec
def reshape_constant(op: Spelling) -> RuleSpec:
    """A weight that only one reshape reads can be stored in its new shape.
    Exporters put such a reshape before every convolution's bias."""
    return RuleSpec(
        lambda x: op.either(*RESHAPES)(x),
        lambda match: constant(match.outputs[0]),
        where=lambda x: "value" in x.block.nodes[x.node] and len(x.block.succ[x.node]) == 1,
    )


def _copies_size(entry: Value, x: Value, axis: int) -> bool:
    """Whether `entry` is `shape(x)[axis]`, and a 0 says the same."""
    picker, shape = entry.producer, fact_of(x.block, x.node).shape
    if picker is None or kind(picker) != "slice" or not zero_copies(shape, axis):
        return False
    measure = given(picker).producer
    if measure is None or kind(measure) not in ("shape", "shape64") or given(measure) != x:
        return False
    return entries(picker, "starts") == [axis] and entries(picker, "ends") == [axis + 1]


@rule_spec
def static_reshape(op: Spelling) -> RuleSpec:
    """A reshape need not be told a size that it can copy from its input, or work out as the only
    open one. The ops that computed its shape at run time then go."""

    def pattern(x: Term, sizes: Term) -> Term:
        if op.is_legacy:
            return any_of(op.reshape(x, ShapeTensor=[*sizes]), op.reshape(x, Shape=[*sizes]))  # type: ignore[misc]
        return op.reshape(x, sizes)

    def where(sizes: Any) -> bool:
        return bool(sizes) if op.is_legacy else not sizes.is_constant

    def replace(x: Value, match: Match) -> Call:
        told = entries(match.root, "shape")
        sizes = [
            size if isinstance(size, int) else 0 if _copies_size(size, x, axis) else None
            for axis, size in enumerate(told)
        ]
        # A copied size may be 0, and then no other can be worked out.
        if None in sizes and (sizes.count(None) > 1 or -1 in sizes or 0 in sizes):
            raise Decline("more than one size is known only at run time", "unknown")
        return op.reshape(x, shape=[-1 if size is None else size for size in sizes])

    return RuleSpec(pattern, replace, where)


@rule_spec
def expand_full(op: Spelling) -> RuleSpec:
    """Expanding or reshaping a tensor of equal elements gives another one.
    A `full` of the final shape makes it directly."""

    def replace(match: Match) -> Call:
        full: Op = match["filled"]
        attr(match.root, "shape")  # declines if the sizes are computed
        return full.like(shape=list(match.outputs[0].shape))

    return RuleSpec(
        lambda: op.either("expand", "reshape")(op.full().named("filled")),
        replace,
        where=lambda match: all(isinstance(size, int) for size in match.outputs[0].shape),
    )
