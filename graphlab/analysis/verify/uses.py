"""What a program's ops do with its inputs, which says what values are worth trying."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from graphlab.ir.adjacency import Graph, Node
from graphlab.ir.block import Block
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.weights import MissingWeight
from graphlab.ops import traits

_SEARCHED_VALUES = 2000  # how far from an integer input its uses are looked for
_FEW = 16  # the elements of a larger constant are weights, not settings
_MAX_SETTING = 1 << 20  # a larger number stands for infinity


class Uses(NamedTuple):
    """What becomes of the elements of an integer input."""

    limit: int | None  # the size of the smallest table that they index
    steers: bool  # whether they reach control flow
    divides: bool  # whether something is divided by them


def trait_of(block: Block, op: Node) -> traits.Trait | None:
    """An op's row in its dialect's table."""
    return block.dialect.trait(block, block.nodes[op]["op"])


def traits_in(*programs: Graph) -> Iterator[traits.Trait | None]:
    """The trait of each op of these programs, in all their blocks."""
    return (trait_of(b, op) for graph in programs for b in Block(graph).walk() for op in b.ops())


def random_ops(block: Block) -> list[Node]:
    """The ops of a block that draw random numbers, themselves or in their blocks."""
    return [op for op in block.ops() if block.is_pure(op) and not block.is_deterministic(op)]


def is_fed(block: Block, var: Node) -> bool:
    """Whether a value is an input of the program, though some formats have an op that makes it."""
    return block.parent is None and var in block.analysis(_inputs)


def _inputs(block: Block) -> set[Node]:
    return set(block.info.get("inputs", ()))


def find_uses(root: Block, start: Node) -> Uses:
    """Follow an integer input through the ops that read it."""
    index_limit = runtime_of(root).index_limit
    limits, steers, divides = [], False, False
    found, seen = [(root, start)], {start}
    for block, var in found:  # grows while it is walked
        for op in block.succ[var]:
            if (limit := index_limit(block, op, var)) is not None:
                limits.append(limit)
                continue
            steers |= "blocks" in block.nodes[op]
            if (trait := trait_of(block, op)) and trait.role in ("div", "mod"):
                divides |= var in block.operands(op)[1:]
            for place in _carried(block, op, var):
                if place[1] not in seen and len(found) < _SEARCHED_VALUES:
                    seen.add(place[1])
                    found.append(place)
    return Uses(min(limits, default=None), steers, divides)


def _carried(block: Block, op: Node, var: Node) -> Iterator[tuple[Block, Node]]:
    """Where the elements of an integer may go when an op reads it."""
    if not runtime_of(block).reads_elements(block, op):
        return
    for result in block.outputs(op).values():
        if "float" not in (block.declared_type(result).dtype or ""):
            yield block, result
    for child in block.children(op).values():
        stand_ins = (n for n, data in child.nodes.items() if "outer" in data)
        yield from ((child, n) for n in stand_ins if child.source(n) == block.source(var))
    if block.nodes[op]["op"] in block.root.info.get("functions", ()):
        body = block.function(block.nodes[op]["op"])
        formal = dict(enumerate(body.info.get("inputs", ())))
        yield from ((body, formal[port]) for port in block.succ[var][op] if port in formal)


def sizing_values(root: Block) -> set[Node]:
    """The values whose elements decide how large some tensor is, as a speaking rate does."""
    runtime = runtime_of(root)
    ops = ((block, n) for block in root.walk() for n, data in block.nodes.items() if "op" in data)
    waiting = [block.source(var) for block, op in ops for var in runtime.sizing_operands(block, op)]
    found = set()
    while waiting:
        block, var = waiting.pop()
        if var not in found:
            found.add(var)
            if (op := block.producer(var)) is not None and runtime.reads_elements(block, op):
                waiting += map(block.source, block.inputs(op).values())
    return found


class DataFlow:
    """Tells values that follow the inputs' elements from those that follow only their sizes."""

    def __init__(self) -> None:
        self.known: dict[Node, bool] = {}

    def is_data(self, start_block: Block, start: Node) -> bool:
        """Whether other elements in the inputs, at the same sizes, may change this value."""
        known, reads_elements = self.known, runtime_of(start_block).reads_elements
        stack = [first := start_block.source(start)]
        while stack:
            block, var = stack[-1]
            if var in known:
                stack.pop()
            elif block.weight(var) is not None:
                known[var] = False
            elif (op := block.producer(var)) is None or is_fed(block, var):
                # A caller or a loop may hand in sizes or a counter.
                dtype = block.declared_type(var).dtype
                known[var] = block.parent is None or "int" not in str(dtype)
            else:
                operands = block.inputs(op).values() if reads_elements(block, op) else ()
                sources = [block.source(operand) for operand in operands]
                if any(known.get(source) for _, source in sources):
                    known[var] = True
                elif unknown := [source for source in sources if source[1] not in known]:
                    stack += unknown
                else:
                    known[var] = False
        return known[first[1]]


def settings_of(block: Block, ops: Iterable[Node]) -> set[float]:
    """The numbers that these ops hold, as attributes or as small constants."""
    found: set[float] = set()
    for op in ops:
        held = [*block.nodes[op]["attrs"].values(), *map(block.weight, block.inputs(op).values())]
        for value in held:
            is_list = isinstance(value, list | tuple) and all(map(np.isscalar, value))
            is_small = getattr(value, "size", _FEW + 1) <= _FEW
            if isinstance(value, int | float) or is_list or is_small:
                if not isinstance(value, MissingWeight) and np.asarray(value).dtype.kind in "iuf":
                    found.update(np.asarray(value).ravel()[:_FEW].tolist())
    return {number for number in found if abs(number) <= _MAX_SETTING}


def windows_of(block: Block, ops: Iterable[Node], flow: DataFlow) -> set[int]:
    """The lengths past which these ops may act otherwise: a slice's bounds, a limit on a size."""
    plain = (traits.View, traits.Expand, traits.Concat, traits.Cast, traits.Conv, traits.MatMul)

    def may_hold_one(op: Node) -> bool:
        trait = trait_of(block, op)
        if isinstance(trait, plain):
            return False
        computed = [var for var in block.inputs(op).values() if block.weight(var) is None]
        if isinstance(trait, traits.Elementwise):  # what it does to data is for probes to find
            return not all(flow.is_data(block, var) for var in computed)
        return bool(computed)

    return {abs(n) for n in settings_of(block, filter(may_hold_one, ops)) if type(n) is int}
