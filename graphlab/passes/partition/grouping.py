"""Groups the supported ops of a block into the fewest parts that make no cycle.

Give each op a level: the most times that any path to it leaves the supported ops. The supported
ops of one level are a part. No path leaves a part and comes back, since leaving climbs a level.
And no grouping has fewer parts, since one path crosses as many runs of supported ops as there are
levels, and no two of those runs can share a part.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER
from graphlab.ir.hooks.calls import CallHooks, Part
from graphlab.ir.schedule import ops_after, ops_before
from graphlab.ir.values import Op

Predicate = Callable[[Op], object]
Supported = Collection[str] | Predicate
AnyBlock = TypeVar("AnyBlock", bound=Block)


def calls_of(block: Block) -> CallHooks:
    """The hooks of the block's dialect. Raises GraphlabError if it has none."""
    if block.dialect.calls is None:
        raise GraphlabError(f"{block.dialect.name} programs have no engine op to partition into")
    return block.dialect.calls


def parts_by_block(
    root: AnyBlock, supported: Supported, min_size: int
) -> Iterator[tuple[AnyBlock, list[Part]]]:
    """Each block's parts of more than `min_size` ops. Parts and functions are not looked into."""
    calls, wanted = calls_of(root), _predicate(root, supported)
    if min_size < 0:
        raise GraphlabError(f"min_size cannot be negative, and is {min_size}")
    keeps_all = calls.keeps_all_results(root)
    blocks = [root]
    for block in blocks:  # grows while it is walked
        found = _find_parts(block, wanted, min_size, keeps_all)
        taken = {op for part in found for op in part.ops}
        for op in block.owners():
            if op not in taken and not calls.is_call(block, op):
                blocks += block.children(op).values()
        yield block, found


def _goes_inside(block: Block, op: Node, wanted: Predicate) -> bool:
    """Whether the user supports an op, and an engine op can hold it."""
    calls = calls_of(block)
    leader = calls.goes_with(block, op)
    if not all(calls.can_hold(block, each) for each in {op, leader}):
        return False
    try:
        return bool(wanted(Op(block, leader)))
    except Decline:  # it asked for something that is not known
        return False
    except Exception as error:
        place = f"`supported` failed on {block.describe(leader)}"
        raise GraphlabError(f"{place}: {type(error).__name__}: {error}") from error


def _predicate(root: Block, supported: Supported) -> Predicate:
    if callable(supported):
        return supported
    names = [supported] if isinstance(supported, str) else supported
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise GraphlabError(
            f"`supported` takes a set of op types or a function of an op, not {supported!r}"
        )
    types = set(map(root.dialect.canonical, names))
    return lambda op: op.type in types


def _find_parts(block: Block, wanted: Predicate, min_size: int, keeps_all: bool) -> list[Part]:
    ops = block.ops()
    inside = {op for op in ops if _goes_inside(block, op, wanted)}
    if not inside:
        return []
    level = _levels(block, ops, inside)
    groups: dict[int, list[Node]] = {}
    for op in ops:
        if op in inside:
            groups.setdefault(level[op], []).append(op)
    between = _between(block, ops, inside, level)
    return [
        Part(tuple(group), *_boundary(block, group, keeps_all), tuple(between.get(number, ())))
        for number, group in sorted(groups.items())
        if len(group) > min_size
    ]


def _levels(block: Block, ops: list[Node], inside: set[Node]) -> dict[Node, int]:
    level: dict[Node, int] = {}
    loose: set[Node] = set()
    goes_with = calls_of(block).goes_with
    for op in ops:
        before = ops_before(block.pred, op)
        leaves = op not in inside
        level[op] = max([level[b] + (leaves and b in inside) for b in before], default=0)
        if not leaves and loose.issuperset(before):
            loose.add(op)
    # What depends on no unsupported op, as a constant does, waits for the part that needs it.
    for op in reversed(ops):
        if op in loose or (op in inside and goes_with(block, op) in ops_after(block.succ, op)):
            latest = (level[later] - (later not in inside) for later in ops_after(block.succ, op))
            level[op] = min(latest, default=level[op])
    return level


def _between(
    block: Block, ops: list[Node], inside: set[Node], level: dict[Node, int]
) -> dict[int, list[Node]]:
    """By level, the unsupported ops that lead from the part before to the part of that level."""
    found: dict[int, list[Node]] = {}
    leading = set(inside)
    for op in reversed(ops):
        if op not in inside and level[op]:
            after = ops_after(block.succ, op)
            if any(level[n] == level[op] and n in leading for n in after):
                leading.add(op)
                found.setdefault(level[op], []).append(op)
    return {number: between[::-1] for number, between in found.items()}


def _boundary(
    block: Block, ops: list[Node], keeps_all: bool
) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    nodes, members = block.nodes, set(ops)
    read = {v: None for op in ops for v, ports in block.pred[op].items() if AFTER not in ports}
    made = {v: None for op in ops for v, ports in block.succ[op].items() if AFTER not in ports}
    written = [var for var in made if not nodes[var].get("phantom")]
    # Of what is overwritten, the last version is seen outside whether it is read or not.
    last = {nodes[var]["storage"]: var for var in written if "storage" in nodes[var]}

    def is_output(var: Node) -> bool:
        if var in block.protected or not members.issuperset(block.succ[var]):
            return True
        return last[nodes[var]["storage"]] == var if "storage" in nodes[var] else keeps_all

    phantoms = (var for var in made if nodes[var].get("phantom") and block.succ[var])
    outputs = [*filter(is_output, (*written, *phantoms))]
    outputs = outputs or [var for var in written if not block.succ[var]]  # dead, but still ops
    return tuple(var for var in read if var not in made), tuple(outputs)
