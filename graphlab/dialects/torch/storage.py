"""Turns the order of torch's ops into versions of storage and `after` edges.

A write gives its storage a new version. A value that is read after a write, such as an older view,
is made anew by the writer: that reads it at an OUTER port, and writes it at the same port.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import cast

from networkx.utils import UnionFind

from graphlab.dialects.torch.effects import shared_ports, written_ports
from graphlab.dialects.torch.schemas import holds_number
from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.builder import Builder
from graphlab.ir.edit.journal import set_edge
from graphlab.ir.graph import AFTER, OUTER
from graphlab.ir.storage import add_hazard_edges


def is_tensor(data: NodeData) -> bool:
    """Whether a value may be a tensor, and is no plain number."""
    return data["kind"] == "var" and not holds_number(data)


class Storages:
    """The pieces of memory of one block, and which of them are written."""

    def __init__(self, build: Builder, ops: Sequence[Node], tied: Iterable[Sequence[Node]]) -> None:
        self.build, self.ops = build, ops
        self.nodes, self.pred, self.succ = nodes, pred, succ = build.nodes, build.pred, build.succ
        self.sets: UnionFind[Node] = UnionFind()
        self.writes: dict[Node, list[Node]] = {}  # by op, the operands that it writes
        for group in tied:
            self.sets.union(*group)
        for op in ops:
            data, reads = nodes[op], pred[op]
            at = {port: var for var, keys in reads.items() for port in keys}
            tensors = {port for port, var in at.items() if is_tensor(nodes[var])}
            if written := [at[port] for port in written_ports(data, reads) if port in tensors]:
                self.writes[op] = list(dict.fromkeys(written))
            for var, keys in succ[op].items():
                if is_tensor(nodes[var]):
                    shared = shared_ports(data, reads, next(iter(keys)))
                    self.sets.union(var, *(at[port] for port in shared if port in tensors))
        self.writers: dict[Node, list[Node]] = {
            self.sets[var]: [] for written in self.writes.values() for var in written
        }
        self._latest: dict[Node, Node] = {}
        self._ports: Counter[Node] = Counter()

    def is_written(self, var: Node) -> bool:
        return self.sets[var] in self.writers

    def add_versions(self, outputs: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        """Edit the block. Returns its outputs, and the last versions of what outlasts a run."""
        nodes, pred, succ = self.nodes, self.pred, self.succ
        sources = [v for v, data in nodes.items() if data["kind"] == "var" and not pred[v]]
        sources = list(filter(self.is_written, sources))
        for var in sources:
            self._place(var, 0)
            if "value" in nodes[var]:
                nodes[var]["initial"] = nodes[var].pop("value")
        last: dict[Node, Node] = {}
        for op in self.ops:
            written = [self.current(var) for var in self.writes.get(op, ())]
            for var, keys in list(pred[op].items()):
                if AFTER not in keys and (now := self.current(var)) != var:
                    for port in list(keys):
                        set_edge(pred, succ, var, op, port, None)
                        set_edge(pred, succ, now, op, port, {})
            unstated = {self.sets[var]: var for var in written}
            for storage in unstated:
                self.writers[storage].append(op)
            for var, keys in list(succ[op].items()):
                if AFTER not in keys and self.is_written(var):
                    self._place(var, len(self.writers[self.sets[var]]))
                    if unstated.pop(self.sets[var], None) is not None:
                        last[self.sets[var]] = var
            for storage, var in unstated.items():
                last[storage] = self.current(var)
        results = [self.current(var) for var in outputs]
        add_hazard_edges(self.build.graph)
        return results, list(dict.fromkeys(last[self.sets[var]] for var in sources))

    def current(self, var: Node) -> Node:
        """A value as it is after the writes so far."""
        if "storage" not in self.nodes[var]:
            return var
        now, writers = self._latest.get(var, var), self.writers[self.sets[var]]
        version = self.nodes[now]["version"]
        if version == len(writers):
            return now
        if version + 1 < len(writers):
            # The writers in between are passed over, or many views would need many edges each.
            now = self._through(writers[version], now, var)
        now = self._latest[var] = self._through(writers[-1], now, var)
        cast("dict[Node, Node]", self.sets.parents)[now] = self.sets[var]  # its root stays
        self._place(now, len(writers))
        return now

    def _through(self, writer: Node, read: Node, like: Node) -> Node:
        port, data = (OUTER, self._ports[writer]), self.nodes[like]
        self._ports[writer] += 1
        kept = {k: v for k, v in data.get("meta", {}).items() if k not in ("asserts", "weight")}
        name = f"{data['name']}@{writer}.{port[1]}"
        made = self.build.var(name, data["dtype"], data["shape"], meta=kept)
        set_edge(self.pred, self.succ, read, writer, port, {})
        set_edge(self.pred, self.succ, writer, made, port, {})
        return made

    def _place(self, var: Node, version: int) -> None:
        self.nodes[var]["storage"] = self.nodes[self.sets[var]]["name"]
        self.nodes[var]["version"] = version
