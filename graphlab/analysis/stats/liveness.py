"""Counts the arithmetic and the live memory of a block. A dialect's `costs` knows its ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from itertools import accumulate
from operator import index
from typing import NamedTuple

from graphlab.analysis.stats.sizes import MALFORMED, Sizes, stored_in, type_of
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Type
from graphlab.ir.hooks.costs import Cost
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.values import Op, Value


class Totals(NamedTuple):
    """The work and memory of one block."""

    cost: Cost
    order: list[Node]
    live: list[int]  # the bytes in use while each op of `order` runs


class Meter:
    """Measures a program, and notes what it could not."""

    def __init__(self) -> None:
        self.costs: dict[Node, Cost] = {}
        self.live: dict[Node, int] = {}
        self.uncounted: dict[Node, tuple[str, str]] = {}  # op: its type, and why
        self.unsized: set[Node] = set()
        self.loops: Counter[str] = Counter()
        self._calls: dict[Hashable, Totals | None] = {}

    def block(self, block: Block, sizes: Sizes) -> Totals:
        """Measure a block and all that it holds or calls."""
        costs, functions = block.dialect.costs, block.functions()
        order, total, nested = block.ops(), Cost(), {}
        for op in order:
            data, cost = block.nodes[op], Cost()
            parts = [self.block(child, sizes) for child in block.children(op).values()]
            if data["op"] in functions:
                parts = self._call(Op(block, op), functions[data["op"]], sizes)
            elif parts and data["op"] in costs.loops:
                self.loops[data["op"]] += 1
            if parts:
                cost = max(part.cost for part in parts)  # only one branch runs
                nested[op] = max(max(part.live, default=0) for part in parts)
            else:
                try:
                    found = costs.cost(Op(block, op), sizes)
                    if found is None:
                        self.uncounted[op] = data["op"], "no formula"
                    cost = Cost(*(max(0, index(amount)) for amount in found or cost))
                except MALFORMED:
                    self.uncounted[op] = data["op"], "unknown shape"
            self.costs[op], total = cost, total.plus(cost)
        live = [n + nested.get(op, 0) for op, n in zip(order, self._memory(block, order, sizes))]
        self.live.update(zip(order, live))
        return Totals(total, order, live)

    def _call(self, call: Op, body: Block, sizes: Sizes) -> list[Totals]:
        operands = call.block.inputs(call.node)
        ports = range(len(body.info.get("inputs", ())))
        types = tuple(type_of(call.block, operands[p]) if p in operands else Type() for p in ports)
        key = call.type, types
        if key not in self._calls:
            self._calls[key] = None  # the answer for a function that calls itself
            inner = Sizes(body, sizes.dims, types)
            self._calls[key] = self.block(inner.block, inner)
        found = self._calls[key]
        return [] if found is None else [found]

    def _memory(self, block: Block, order: list[Node], sizes: Sizes) -> list[int]:
        """A value lives from the op that writes it to the last that reads it, weights aside."""
        time = {op: place for place, op in enumerate(order)}
        is_real, end = runtime_of(block).can_fetch, len(order) - 1
        inputs = set(block.info.get("inputs", ())) if block.parent is None else set()
        spans: dict[Hashable, tuple[int, int, int]] = {}
        weights = {data.get("storage") for data in block.nodes.values() if "initial" in data}
        weights |= {data.get("storage") for data in block.nodes.values() if "outer" in data}
        for var, data in block.nodes.items():
            if data["kind"] != "var" or not (block.pred[var] or var in inputs) or "initial" in data:
                continue
            if stored_in(block, var) is not None or data.get("storage", var) in weights:
                continue
            if block.dialect.has_storage and not is_real(block, var):
                continue
            if (size := sizes.nbytes(Value(block, var))) is None:
                if block.succ[var] or var in block.protected:
                    self.unsized.add(var)
                continue
            first = 0 if var in inputs else time[next(iter(block.pred[var]))]
            last = max((time[op] for op in block.succ[var]), default=first)
            last = end if var in block.protected else last
            key = data.get("storage", var)
            known = spans.get(key, (first, last, size))
            spans[key] = min(first, known[0]), max(last, known[1]), max(size, known[2])
        changes = [0] * (len(order) + 2)
        for first, last, size in spans.values():
            changes[first] += size
            changes[last + 1] -= size
        return list(accumulate(changes[: len(order)]))
