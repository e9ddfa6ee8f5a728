"""Finds cycles as edges are added, without searching the whole graph."""

from __future__ import annotations

from functools import partial

from graphlab.ir.adjacency import Node
from graphlab.ir.primitives import Recorder
from graphlab.ir.schedule import ops_after


class Ranks:
    """A number for each op that never falls along an edge.

    An edge that climbs cannot close a cycle. For any other, only ops ranked at or below its
    source need a look, and they are lifted to keep the rule.
    """

    def __init__(self, block: Recorder) -> None:
        self.block = block
        self.rank = {op: index for index, op in enumerate(block.ops())}

    def admit(self, source: Node, target: Node) -> bool:
        """Account for an ordering that the graph now has. False if it closes a cycle."""
        rank, level = self.rank, self.rank[source]
        if level < rank[target]:
            return True
        lifted, stack = {target: rank[target]}, [target]
        while stack:
            op = stack.pop()
            if op == source:
                return False
            for later in ops_after(self.block.succ, op):
                if later not in lifted and rank[later] <= level:
                    lifted[later] = rank[later]
                    stack.append(later)
        self.block.on_rollback(partial(rank.update, lifted))
        rank.update(dict.fromkeys(lifted, level))
        return True
