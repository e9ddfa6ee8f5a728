"""Chooses the constant ops that are worth folding, by the bytes that they add and free."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER
from graphlab.ir.weights import Tensor

OP_BYTES = 64  # about what an op takes in a file. A tensor this small is never a burden.
MAX_PRUNINGS = 8

Plan = Mapping[Node, Sequence[Node]]  # ops in program order, each with its results


def bytes_of(array: Tensor) -> int:
    """What a tensor's elements take, with the text of its strings."""
    texts = array.flat if isinstance(array, np.ndarray) and array.dtype == object else ()
    return array.nbytes + sum(map(len, texts))


class FoldState:
    """What all runs of `fold` in one `apply` remember of a block."""

    def __init__(self, block: Block) -> None:
        self.spent = 0  # the bytes added to the whole program; kept for the outermost block
        self.refused: dict[int, set[Node]] = {}  # by `max_growth`, the ops not to try again


class Budget:
    """What folding may add to a program, in all its blocks and over all passes of one `apply`."""

    def __init__(self, block: Block, max_growth: int) -> None:
        self.block, self.max_growth = block, max_growth
        self.sizes: dict[Node, int | None] = {}  # of the results; None until the op has run
        self.known: set[Node] = set()  # the ops whose results follow without their inputs
        self.captured: set[Node] = set()  # the weights from outside that folding frees
        self._read_beside: dict[Block, set[int | None]] = {}
        self._bytes: dict[Node, int] = {}

    @property
    def left(self) -> int:
        return max(0, self.max_growth - self.block.root.analysis(FoldState).spent)

    def choose(self, plan: Plan) -> Plan:
        """As much of a plan as fits. If the ops that add bytes do not all fit, only the
        small ones are tried, and then none: taking a few would take more in each later run.
        """
        for limit in (self.left, self.left // 16):
            chosen = self._within(plan, limit)
            if self._growth(chosen) <= self.left:
                return chosen
        return self._within(plan, 0)

    def spend(self, plan: Plan) -> None:
        """Count a plan that is about to be carried out."""
        self.captured = {var for var in self._shares(plan) if "outer" in self.block.nodes[var]}
        self.block.root.analysis(FoldState).spent += max(0, self._growth(plan))

    def _within(self, plan: Plan, limit: int) -> Plan:
        """The ops that each add at most `limit` bytes, and copy no weight that stays."""
        for _ in range(MAX_PRUNINGS):  # an op that stays keeps weights that others counted on
            kept = self._pruned(plan, limit, self._shares(plan))
            if len(kept) == len(plan):
                return kept
            plan = kept
        return self._pruned(plan, limit, {})

    def _pruned(self, plan: Plan, limit: int, shares: Mapping[Node, float]) -> Plan:
        kept: dict[Node, Sequence[Node]] = {}
        credit: dict[Node, float] = {}  # for each result: the freed bytes that it inherits
        for op, results in plan.items():
            reads = self._reads(op)
            if op not in self.known and any(v in self.sizes and v not in credit for v in reads):
                continue
            freed = sum(shares.get(var, 0) * credit.get(var, self._held(var)) for var in reads)
            copies = any(var not in shares and self._held(var) > OP_BYTES for var in reads)
            sizes = [self.sizes[var] or 0 for var in results]
            if (total := sum(sizes)) <= freed + OP_BYTES + (0 if copies else limit):
                kept[op] = results
                for var, size in zip(results, sizes):
                    credit[var] = freed * (size / total if total else 1 / len(results))
        return kept

    def _growth(self, plan: Plan) -> int:
        shares, succ, protected = self._shares(plan), self.block.succ, self.block.protected
        results = (var for made in plan.values() for var in made)
        stored = (v for v in results if v in protected or (succ[v] and v not in shares))
        added = sum(self.sizes[var] or 0 for var in stored)
        return added - sum(map(self._held, shares)) - OP_BYTES * len(plan)

    def _shares(self, plan: Plan) -> dict[Node, float]:
        """The values that go with these ops, and the share of each that one reader frees."""
        block = self.block
        leaving = {*plan, *(packer for op in plan for packer in self._packers(op).values())}
        return {
            var: 1 / len(block.succ[var])
            for var in {var for op in plan for var in self._reads(op)}
            if var not in block.protected
            and leaving.issuperset(block.succ[var])
            and self._is_private(block, var)
        }

    def _is_private(self, block: Block, var: Node) -> bool:
        """Whether nothing outside a block, or in the blocks beside it, reads one of its values."""
        index, outside, owner = block.nodes[var].get("outer"), block.parent, block.owner
        if index is None or outside is None or owner is None:
            return True
        if block not in self._read_beside:
            self._read_beside[block] = {
                data.get("outer")
                for other in outside.children(owner).values()
                for node, data in other.nodes.items()
                if other is not block and (other.succ[node] or node in other.protected)
            }
        source = outside.inputs(owner)[OUTER, index]
        readings = sum(map(len, outside.succ[source].values()))
        if index in self._read_beside[block] or readings > 1 or source in outside.protected:
            return False
        return self._is_private(outside, source)

    def _reads(self, op: Node) -> list[Node]:
        """An op's inputs, with the weights in a list in the place of the list."""
        packers, pred = self._packers(op), self.block.pred
        reads = self.block.inputs(op).values()
        return list({w: 0 for v in reads for w in (pred[packers[v]] if v in packers else [v])})

    def _packers(self, op: Node) -> dict[Node, Node]:
        """The ops that only gather weights for a known op, by the value that they make."""
        block = self.block
        return {
            var: packer
            for var in (block.inputs(op).values() if op in self.known else ())
            if var not in self.sizes and len(block.succ[var]) == 1 and var not in block.protected
            for packer in block.pred[var]
            if block.pred[packer] and all(block.weight(v) is not None for v in block.pred[packer])
        }

    def _held(self, var: Node) -> int:
        """The bytes that the file holds for a value."""
        if var not in self._bytes:
            block, source = self.block.source(var)
            weight = block.weight(source)
            is_stored = block.dialect.folding.lifts_literals or "value" in block.nodes[source]
            self._bytes[var] = bytes_of(weight) if weight is not None and is_stored else 0
        return self._bytes[var]
