"""`gl.stats`: op counts, parameters, FLOPs, the critical path and live memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphlab._support.formatting import byte_text, counted, visible
from graphlab._support.progress import working
from graphlab.analysis.stats.meter import Meter, Sizes, chosen_dimensions, stored_in
from graphlab.analysis.tables import Table, Tabulated
from graphlab.errors import GraphlabError, nearest_or_all
from graphlab.ir.adjacency import Node, collector_paused
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Graph
from graphlab.ir.schedule import ops_before
from graphlab.ir.weights import dtype_name

_QUANTIZED = ("int8", "uint8", "int4", "uint4")


class Stats(Tabulated):
    """What a program holds and costs.

    `flops` counts matrix products and convolutions, two for each multiply-add, as PyTorch's
    counter does. `other_flops` has the rest. `measures` holds numbers for each op.
    """

    def __init__(self, graph: Graph, dims: Mapping[str, int]) -> None:
        self.graph, root = graph, Block(graph)
        self.dims = chosen_dimensions(root, dims)
        self.assumed = [name for name in self.dims if name not in dims]
        types = {n: d["op"] for b in root.walk() for n, d in b.nodes.items() if d["kind"] == "op"}
        self.ops = len(types)
        self.op_counts = Counter(dict(Counter(types.values()).most_common()))
        self.parameters = self.statistics = self.weight_bytes = 0
        owned = dict.fromkeys(types, 0) | self._count_weights(root)
        sizes, meter = Sizes(root, self.dims), Meter()
        (self.flops, self.other_flops), self.schedule, self.memory = meter.block(sizes.block, sizes)
        self.peak_memory = max(self.memory, default=0)
        self.peak_op = self.schedule[self.memory.index(self.peak_memory)] if self.memory else None
        self._peak_place = "" if self.peak_op is None else f"at {root.describe(self.peak_op)}"
        self.uncounted = Counter(op_type for op_type, _ in meter.uncounted.values())
        self.unsized = len(meter.unsized)
        self._gaps, self._loops = Counter(meter.uncounted.values()), meter.loops
        flops = {op: meter.costs[op].flops if op in meter.costs else 0 for op in types}
        self.measures: dict[str, dict[Node, int]] = {
            "flops": flops,
            "parameters": owned,
            "memory": dict.fromkeys(types, 0) | meter.live,
        }
        self.critical_path = self._longest_chain(root)
        self._by_type: dict[str, Counter[str]] = {"flops": Counter(), "parameters": Counter()}
        for name, totals in self._by_type.items():
            for op, amount in self.measures[name].items():
                totals[types[op]] += amount

    def _count_weights(self, root: Block) -> dict[Node, int]:
        """Add up the weights. Each is credited to the first op that reads it."""
        owned: Counter[Node] = Counter()
        statistics = root.dialect.costs.statistics
        for block in root.walk():
            for var, data in block.nodes.items():
                if data["kind"] != "var" or "outer" in data:
                    continue
                weight = stored_in(block, var)
                is_stated = bool(block.pred[var])
                # An op that fills a tensor with one number stores nothing.
                is_fill = isinstance(weight, np.ndarray) and not any(weight.strides)
                if weight is None or (is_stated and is_fill):
                    continue
                self.weight_bytes += weight.nbytes
                dtype = dtype_name(weight.dtype)
                is_learned = "float" in dtype or "complex" in dtype or dtype in _QUANTIZED
                if not is_learned or not weight.ndim or (is_stated and weight.size == 1):
                    continue
                self.parameters += weight.size
                for op in block.readers(var)[:1]:
                    owned[op] += weight.size
                    ports = statistics.get(block.nodes[op]["op"], ())
                    self.statistics += weight.size * any(p in ports for p in block.succ[var][op])
        return owned

    def _longest_chain(self, root: Block) -> list[Node]:
        """The most ops that must run one after another; of equal chains, the costliest."""
        flops, lengths = self.measures["flops"], dict[Node, tuple[int, int]]()
        previous: dict[Node, Node | None] = {}
        for op in self.schedule:
            if root.pred[op] or all(stored_in(root, var) is None for var in root.results(op)):
                earlier = (other for other in ops_before(root.pred, op) if other in lengths)
                previous[op] = best = max(earlier, key=lengths.__getitem__, default=None)
                count, work = (0, 0) if best is None else lengths[best]
                lengths[op] = count + 1, work + flops[op]
        chain, last = [], max(lengths, key=lengths.__getitem__, default=None)
        while last is not None:
            chain.append(last)
            last = previous[last]
        return chain[::-1]

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain data, ready for JSON."""
        plain = ("ops", "parameters", "statistics", "weight_bytes", "flops", "other_flops")
        return {name: getattr(self, name) for name in plain} | {
            "op_counts": dict(self.op_counts),
            "uncounted": dict(self.uncounted),
            "critical_path": len(self.critical_path),
            "peak_memory": self.peak_memory,
            "unsized_values": self.unsized,
            "dims": self.dims,
            "notes": self.notes,
        }

    @property
    def notes(self) -> list[str]:
        """What the figures assume or leave out."""
        notes = []
        if self.assumed:
            notes.append(f"dynamic sizes taken as 1: {', '.join(self.assumed)}")
        for why in ("no formula", "unknown shape"):
            if ops := [f"{op} × {n}" for (op, cause), n in self._gaps.items() if cause == why]:
                notes.append(f"FLOPs not counted ({why}): {', '.join(ops)}")
        if self._loops:
            notes.append(f"loop bodies are counted once: {', '.join(self._loops)}")
        if self.unsized:
            notes.append(f"memory leaves out {counted(self.unsized, 'value')} of unknown size")
        return list(map(visible, notes))

    def _figures(self) -> list[tuple[str, str, str]]:
        weights = f"{byte_text(self.weight_bytes)} of weights"
        if self.statistics:
            weights += f"; {self.statistics:,} are running statistics"
        chosen = ", ".join(f"{name}={size}" for name, size in self.dims.items())
        return [
            ("ops", f"{self.ops:,}", f"of {counted(len(self.op_counts), 'type')}"),
            ("parameters", f"{self.parameters:,}", weights),
            ("FLOPs", f"{self.flops:,}", f"products and convolutions{chosen and f', at {chosen}'}"),
            ("other FLOPs", f"{self.other_flops:,}", "elementwise, norms, pooling"),
            ("critical path", f"{len(self.critical_path):,}", "ops, one after another"),
            ("peak memory", byte_text(self.peak_memory), self._peak_place),
        ]

    def table(self) -> Table:
        """The totals, then a row for each op type."""
        columns = self.op_counts, *self._by_type.values()
        rows = [(op, *(f"{n[op]:,}" if n[op] else "" for n in columns)) for op in self.op_counts]
        heading = "op", "count", "FLOPs", "parameters"
        return Table([], [heading, *rows], "<>>>", self.notes, self._figures())

    def __repr__(self) -> str:
        return f"<stats: {self.ops:,} ops, {self.parameters:,} parameters, {self.flops:,} FLOPs>"


def stats(graph: Graph, *, dims: Mapping[str, int] | None = None) -> Stats:
    """Measure a program without running it or reading its weights.

    `dims` gives the sizes of dynamic dimensions by name. The others count as 1.

    >>> from graphlab.examples import mlp
    >>> stats(mlp(), dims={"N": 10})
    <stats: 8 ops, 484 parameters, 8,960 FLOPs>
    """
    with collector_paused(), working("measuring"), checked(graph):
        return Stats(graph, dims or {})


def measure(graph: Graph, name: str) -> dict[Node, int]:
    """The "flops", "parameters" or "memory" (bytes in use while it runs) of each op."""
    measures = stats(graph).measures
    if name not in measures:
        hint = nearest_or_all(name, measures, "use")
        raise GraphlabError(f"there is no measure {name!r}{hint}")
    return measures[name]
