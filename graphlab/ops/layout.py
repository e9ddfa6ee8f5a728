"""How an op says that it can run in another layout, and what must then change.

Each function may raise Decline, which leaves the op where it is.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.values import Op, Value
from graphlab.ops.perms import Perm, from_front, inverse

Pin = tuple[Node, Port]  # one port of one op
RankOf = Callable[[Value], int]
Changes = dict[str | Pin, object]  # a new attribute by its name, or a new operand by its pin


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


def pins(op: Op, *keys: Port) -> list[Pin]:
    """The op's inputs of these names or positions, or all of them."""
    present, signature = op.block.inputs(op.node), op.block.signature(op.type)
    ports = [signature.input_port(key) for key in keys] or list(present)
    if not ports or not present.keys() >= set(ports):
        raise Decline(f"{op.block.describe(op.node)} lacks an input")
    return [(op.node, port) for port in ports]


def result_pins(op: Op, *keys: Port) -> list[Pin]:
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


def following(op: Op, rank: int, changes: Callable[[Perm], Changes] = _nothing) -> Movable:
    """The usual case: the first input and all results follow the layout."""
    return Movable(op.node, rank, pins(op, 0), result_pins(op), changes)


def has_side_results(op: Op) -> bool:
    """Whether a result after the first is used. It may describe the input's layout."""
    return any(side.is_output or op.block.succ[side.node] for side in op.outputs[1:])


def has_types(op: Op, dtypes: Collection[str]) -> bool:
    """Whether the first input and the first result have element types among these."""
    return all(value and value.type.dtype in dtypes for value in (op.input(0), op.out()))


def unary(op: Op, rank: int) -> Movable | None:
    """An op that does the same to each element of its first input."""
    return None if has_side_results(op) else Movable(op.node, rank, pins(op, 0), result_pins(op, 0))


def changed(op: Op, name: str, value: object) -> Changes:
    """A new value for what is an attribute in some formats and opsets, and an input in others."""
    signature = op.block.signature(op.type)
    if name in signature.attrs or name not in signature.input_index:
        return {name: value}
    given = op.input(name)
    old = None if given is None else given.value
    new = np.array(value, np.int64 if old is None else old.dtype)
    if old is not None and np.array_equal(old, new):
        return {}
    return {(op.node, signature.input_port(name)): new}


def setting(op: Op, rank: int, name: str, value: Callable[[Perm], object]) -> Movable:
    """An op with one attribute whose value depends on the layout."""
    return following(op, rank, lambda perm: changed(op, name, value(perm)))


def along_axes(op: Op, rank: int, name: str = "axis") -> Movable:
    """An op that works along the axis, or the list of axes, that an attribute gives."""
    axes = op.attr(name)
    if axes is None:
        raise Decline("it states no axis")
    if isinstance(axes, list):
        return setting(op, rank, name, lambda perm: moved_axes(axes, perm))
    return setting(op, rank, name, lambda perm: moved_axes([axes], perm)[0])


def dropping_axes(op: Op, rank: int, name: str, keeps_rank: object = False) -> Movable:
    """An op that reduces the axes that an attribute gives. A single number has no layout."""
    axes = op.attr(name)
    if isinstance(axes, list):
        found = setting(op, rank, name, lambda perm: sorted(moved_axes(axes, perm)))
    else:
        found, axes = along_axes(op, rank, name), [axes]
    if not (kept := remaining(axes, rank)):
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
