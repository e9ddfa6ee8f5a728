"""Finds the nodes that a picture's options name."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Adjacency, Node
from graphlab.ir.block import Block
from graphlab.ir.schedule import ops_before

_MAX_NEIGHBOURS = 6  # on each side of one op; the picture counts the others
_MAX_SUGGESTIONS = 3000  # comparing with more names takes too long


def check_count(option: str, value: Any, least: int = 1) -> None:
    """Raise GraphlabError unless an option's value is a whole number that is large enough."""
    if not isinstance(value, int) or value < least:
        raise GraphlabError(f"{option} is a whole number from {least} up, not {value!r}")


class Finder:
    """Looks up nodes of a program, in any of its blocks, by id, name or handle."""

    def __init__(self, root: Block) -> None:
        self.root = root

    @cached_property
    def homes(self) -> dict[Node, Block]:
        return self.root.homes()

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
        wanted = getattr(given, "node", given)
        if not isinstance(wanted, list | set | dict):
            if wanted in self.homes:
                return wanted
            if wanted in self.names:
                return self.names[wanted]
        known = islice(self.names, _MAX_SUGGESTIONS)
        hint = did_you_mean(wanted, known) if isinstance(wanted, str) else ""
        raise GraphlabError(f"the program has no op or value {wanted!r}{hint}")

    def nodes(self, given: Any) -> list[Node]:
        """One node or several."""
        is_many = isinstance(given, Iterable) and not isinstance(given, str)
        return [self.node(item) for item in (given if is_many else [given])]

    def block_of(self, nodes: list[Node]) -> Block:
        """The one block that holds all these nodes."""
        blocks = {id(self.homes[node]): self.homes[node] for node in nodes}
        if len(blocks) != 1:
            raise GraphlabError("around= and between= take nodes of one and the same block")
        return blocks.popitem()[1]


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


def ops_between(block: Block, start: Node, end: Node) -> set[Node]:
    """The ops on any path from one node to the other, whichever comes first."""
    for first, last in ((start, end), (end, start)):
        on_paths = _reachable(block.succ, first) & _reachable(block.pred, last)
        if ops := {node for node in on_paths if block.nodes[node]["kind"] == "op"}:
            return ops
    raise GraphlabError(f"no path joins {block.describe(start)} and {block.describe(end)}")


def _reachable(rows: Adjacency, start: Node) -> set[Node]:
    seen, waiting = {start}, [start]
    while waiting:
        fresh = rows[waiting.pop()].keys() - seen
        seen |= fresh
        waiting += fresh
    return seen
