"""Spells in-place ops and loops so that Paddle's default executor sees them.

It orders ops and reuses memory by value, and does not know that an in-place op's operand and result
are one piece of memory. It takes an `if` or `while` to write an outer value only if an op directly
in its blocks does. What it misses is a race, which any change to the program can turn. So in a
changed program every op uses the newest result in its memory, and a block that overwrites an outer
value ends with a *fence*, an `assign_` of that value to itself, where one is needed.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable

from graphlab.dialects.paddle.effects import bare
from graphlab.dialects.paddle.pir.codec import Json, decode_type
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.graph import Graph

FENCE = "pd_op.assign_"
_RESHAPES = frozenset({"reshape", "squeeze", "unsqueeze", "flatten", "transpose"})


class Overwrites:
    """The in-place writes of one block so far. Values go by their numbers in the file."""

    def __init__(self, types: dict[int, Json]) -> None:
        self.types = types
        self.first: dict[int, int] = {}  # for a result, the value that its chain of writes began on
        self.last: dict[int, int] = {}  # for such a value, the newest result
        self.direct: set[int] = set()
        self.nested: set[int] = set()  # what the blocks of its ops write
        self.read: set[int] = set()

    def newest(self, number: int) -> int:
        """The value that stands for this one now."""
        return self.last.get(self.first.get(number, number), number)

    def add(self, op_type: str, operand: int, result: int) -> None:
        """Note one write."""
        self.direct.add(operand)
        type = self.types.get(operand)
        if type is None or type != self.types[result] or type["#"] != "0.t_dtensor":
            return
        if bare(op_type) not in _RESHAPES or None not in (decode_type(type)[0].shape or ()):
            first = self.first[result] = self.first.get(operand, operand)
            self.last[first] = result

    def to_fence(self, outer: set[int]) -> list[int]:
        """The outer values that only deeper blocks write, or that a last reader could reuse."""
        hidden = (self.nested - self.direct) & outer
        newest = {self.last[number] for number in outer & self.last.keys()}
        reusable = (newest & self.read) - self.direct
        return [n for n in sorted(hidden | reusable) if self.types[n]["#"] == "0.t_dtensor"]


def fingerprint(program: Json) -> str:
    """Tells whether a program's JSON is still what its file held."""
    return hashlib.sha256(json.dumps(program, sort_keys=True).encode()).hexdigest()[:16]


def shared_operands(graph: Graph, loop: Node, position: Callable[[Node], int]) -> list[int]:
    """The ports of a loop whose values are still needed after it. `position` is the schedule.

    Paddle writes each turn's condition over the first operand, and frees a carried operand early
    even if a later op reads it. Exports give every loop values of its own, but a rewrite may share
    them, for example by merging two equal counters. The writer then hands the loop a copy.
    """
    _, pred, succ = tables(graph)
    outputs = graph.graph.get("outputs", ())
    shared = []
    for var, ports in pred[loop].items():
        for port in (port for port in ports if type(port) is int):
            lives_on = var in outputs or not (pred[var] or var in graph.graph.get("inputs", ()))
            if port == 0:
                is_shared = lives_on or len(succ[var]) > 1 or len(ports) > 1
            else:  # memory that the loop overwrites has to stay the same memory
                read_later = any(position(reader) > position(loop) for reader in succ[var])
                is_shared = (lives_on or read_later) and not is_overwritten(graph, loop, var)
            if is_shared:
                shared.append(port)
    return sorted(shared)


def is_overwritten(graph: Graph, loop: Node, var: Node) -> bool:
    """Whether the loop writes to the memory of a value."""
    nodes, _, succ = tables(graph)
    before = nodes[var]
    return "storage" in before and any(
        nodes[result].get("storage") == before["storage"]
        and nodes[result]["version"] > before["version"]
        for result in succ[loop]
    )
