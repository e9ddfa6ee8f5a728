"""How a dialect says that an op can run in another layout, and what must then change.

A dialect's `layout` module has:

    TRANSFERS                       the op types that may be transfers
    permutation(op)                 what one of them does
    transfer(value, perm, like)     a new one, spelled like the old node `like` if there is one
    unsqueeze(block, value, axes)   a term with new axes of size 1
    reshape(value, sizes)           a term with other sizes
    movable(op, rank_of)            a `Movable`, or None

Each may raise Decline, which leaves the op where it is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.values import Op, Value
from graphlab.ops.perms import Perm, from_front, inverse

Pin = tuple[Node, Port]  # one port of one op
RankOf = Callable[[Value], int]
Changes = dict[Any, Any]  # by name, or by (op, port): a new attribute, or a new operand


def _nothing(_: Perm) -> Changes:
    return {}


@dataclass
class Movable:
    """An op that, given its `operands` permuted, gives its `results` permuted likewise."""

    op: Node
    rank: int
    operands: Sequence[Pin]  # those of lower rank are broadcast
    results: Sequence[Pin]
    changes: Callable[[Perm], Changes] = _nothing  # declines a permutation that it cannot take
    kept: Sequence[int] | None = None  # the axes that the results have, if not all
    align: str | None = None  # the attribute that says where a lower-rank operand lines up
    inner: Sequence[Node] = ()  # lists that other ops pack or unpack for this one


def pins(op: Op, *keys: Any) -> list[Pin]:
    """The op's inputs of these names or positions, or all of them."""
    present, signature = op.block.inputs(op.node), op.block.signature(op.type)
    ports = [signature.input_port(key) for key in keys] or list(present)
    if not ports or not present.keys() >= set(ports):
        raise Decline(f"{op.block.describe(op.node)} lacks an input")
    return [(op.node, port) for port in ports]


def result_pins(op: Op, *keys: Any) -> list[Pin]:
    """The op's results of these names or positions, or all of them."""
    present, signature = op.block.outputs(op.node), op.block.signature(op.type)
    ports = [signature.output_port(key) for key in keys] or list(present)
    return [(op.node, port) for port in ports if port in present]


def moved_axes(axes: Iterable[int], perm: Perm) -> list[int]:
    """Where these axes are after a permutation. They may count from the end.

    >>> moved_axes([0, 1, 2, 3, -1], (0, 3, 1, 2))
    [0, 2, 3, 1, 1]
    """
    return [inverse(perm)[axis] for axis in from_front(axes, len(perm))]


def remaining(axes: Iterable[int], rank: int) -> list[int]:
    """The axes that are left when these go."""
    gone = from_front(axes, rank)
    return [axis for axis in range(rank) if axis not in gone]


def reducing(found: Movable, axes: Iterable[int], keeps_rank: Any) -> Movable:
    """The same op, given that it reduces these axes. A single number has no layout."""
    kept = remaining(axes, found.rank)
    if not kept:
        return replace(found, results=())
    return found if keeps_rank else replace(found, kept=kept)


def ignoring_unit_axes(op: Op, rank: int) -> Movable | None:
    """An op that reads its first input as a flat list, so that axes of size 1 may go anywhere."""
    operand = pins(op, 0)
    shape = op.block.type(op.block.inputs(op.node)[operand[0][1]]).shape
    if shape is None or len(shape) != rank or 1 not in shape:
        return None

    def changes(perm: Perm) -> Changes:
        long = [axis for axis in perm if shape[axis] != 1]
        if long != sorted(long):
            raise Decline("the elements would be in another order")
        return {}

    return Movable(op.node, rank, operand, (), changes)
