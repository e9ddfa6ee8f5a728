"""Finds the nodes that a picture's options name."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from itertools import islice
from math import inf
from typing import Any

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Adjacency, Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER
from graphlab.ir.schedule import ops_before
from graphlab.ir.values import Op, Value

NodeRef = Node | str | Op | Value  # an id, a name or a handle
Groups = Mapping[str, Iterable[NodeRef]]

_MAX_NEIGHBOURS = 6  # on each side of one op; the picture counts the others
_MAX_SUGGESTIONS = 3000  # comparing with more names takes too long


def check_count(option: str, value: object, least: int = 1) -> None:
    """Raise GraphlabError unless an option's value is a whole number that is large enough."""
    if not isinstance(value, int) or value < least:
        raise GraphlabError(f"{option} is a whole number from {least} up, not {value!r}")


class Finder:
    """Looks up nodes of a program, in any of its blocks, by id, name or handle."""

    def __init__(self, root: Block) -> None:
        self.root, self.homes = root, root.analysis(Block.homes)
        self.ops = {n: b.nodes[n] for n, b in self.homes.items() if b.nodes[n]["kind"] == "op"}

    @cached_property
    def names(self) -> dict[str, Node]:
        """The first node of each name; where an op and a value share one, the op."""
        found: dict[str, Node] = {}
        for kind in ("op", "var"):
            for node, block in self.homes.items():
                if block.nodes[node]["kind"] == kind and (name := block.nodes[node].get("name")):
                    found.setdefault(name, node)
        return found

    def node(self, given: Any) -> Node:
        """Raises GraphlabError if the program has no such node."""
        wanted = given.node if isinstance(given, Op | Value) else given
        if not isinstance(wanted, list | set | dict):
            if wanted in self.homes:
                return wanted
            if wanted in self.names:
                return self.names[wanted]
        known = islice(self.names, _MAX_SUGGESTIONS)
        hint = did_you_mean(wanted, known) if isinstance(wanted, str) else ""
        raise GraphlabError(f"the program has no op or value {wanted!r}{hint}")

    def nodes(self, given: object) -> list[Node]:
        """One node or several."""
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        return [self.node(item) for item in items]

    def block_of(self, nodes: list[Node]) -> Block:
        """The one block that holds all these nodes."""
        blocks = {self.homes[node] for node in nodes}
        if len(blocks) != 1:
            raise GraphlabError("around= and between= take nodes of one and the same block")
        return blocks.pop()


def ops_at(block: Block, node: Node) -> Iterable[Node]:
    """The ops that stand for a node: itself, a value's producer, or else its readers."""
    return [node] if "op" in block.nodes[node] else block.pred[node] or block.succ[node]


def ops_around(block: Block, centers: list[Node], radius: int, limit: int) -> dict[Node, None]:
    """The ops up to `radius` steps from these nodes, nearest first, and at most `limit` of them."""
    found = dict.fromkeys(node for node in centers if block.nodes[node]["kind"] == "op")
    rim = centers
    for _ in range(max(radius, 0 if found else 1)):
        reached: dict[Node, None] = {}
        for node in rim:
            for rows in (block.pred, block.succ):
                near = ops_before(rows, node) if block.nodes[node]["kind"] == "op" else rows[node]
                fresh = (op for op in near if op not in found)
                most = _MAX_NEIGHBOURS * (4 if rim is centers else 1)
                reached |= dict.fromkeys(islice(fresh, most))
        rim = list(islice(reached, max(0, limit - len(found))))
        found |= dict.fromkeys(rim)
        if not rim:
            break
    return found


def ops_beyond(
    rows: Adjacency, start: Iterable[Node], shown: Container[Node] = (), most: float = inf
) -> set[Node]:
    """The ops that lie one way from these, and are not shown. It stops once past `most`."""
    seen: set[Node] = set()
    waiting = list(start)
    while waiting:
        for neighbour in (row := rows[waiting.pop()]):
            for op in (neighbour,) if AFTER in row[neighbour] else rows[neighbour]:
                if op not in seen and op not in shown:
                    seen.add(op)
                    waiting.append(op)
                    if len(seen) > most:
                        return seen
    return seen


def ops_between(block: Block, start: Node, end: Node) -> set[Node]:
    """The ops on any path from one node to the other, whichever comes first."""

    def reached(rows: Adjacency, node: Node) -> set[Node]:
        ops = {node} if block.nodes[node]["kind"] == "op" else set(rows[node])
        return ops | ops_beyond(rows, ops)

    for first, last in ((start, end), (end, start)):
        if ops := reached(block.succ, first) & reached(block.pred, last):
            return ops
    raise GraphlabError(f"no path joins {block.describe(start)} and {block.describe(end)}")
