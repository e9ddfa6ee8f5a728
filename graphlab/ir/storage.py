"""Orders the ops that use one piece of storage.

Values that live in the same memory have the same `storage`, and `version` counts the writes to
it. Whoever writes a version runs after the writer and all readers of the version before.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator

from graphlab.ir.adjacency import Adjacency, Node, Nodes, set_edge, tables
from graphlab.ir.graph import AFTER, Graph, is_outer

Hazard = tuple[Node, Node, str]  # the first op, the second op, the storage they share


class Versions:
    """The values of each storage by version. Values that left the graph are passed over."""

    def __init__(self, nodes: Nodes, pred: Adjacency, succ: Adjacency) -> None:
        self.nodes, self.pred, self.succ = nodes, pred, succ
        self.numbers: dict[str, list[int]] = {}
        self.values: dict[tuple[str, int], list[Node]] = {}
        for node, data in nodes.items():
            if "storage" in data:
                self.add(node, data["storage"], data["version"])

    def add(self, var: Node, storage: str, version: int) -> None:
        """Index one value."""
        members = self.values.setdefault((storage, version), [])
        if not members:
            insort(self.numbers.setdefault(storage, []), version)
        if var not in members:
            members.append(var)

    def discard(self, var: Node, storage: str, version: int) -> None:
        """Drop one value from the index."""
        members = self.values[storage, version]
        members.remove(var)
        if not members:
            del self.numbers[storage][bisect_left(self.numbers[storage], version)]

    def _writers(self, storage: str, version: int) -> list[Node]:
        return [op for var in self.values[storage, version] for op in self.pred[var]]

    def next_writers(self, storage: str, version: int) -> list[Node]:
        """The ops that make the next version."""
        numbers = self.numbers.get(storage, [])
        index = bisect_left(numbers, version + 1)
        return self._writers(storage, numbers[index]) if index < len(numbers) else []

    def earlier_users(self, storage: str, version: int) -> list[Node]:
        """The ops that write or read the version before."""
        index = bisect_left(self.numbers[storage], version)
        if not index:
            return []
        earlier = self.numbers[storage][index - 1]
        readers = [op for var in self.values[storage, earlier] for op in self.succ[var]]
        return self._writers(storage, earlier) + readers

    def hazards_into(self, op: Node) -> Iterator[Hazard]:
        """What must run before `op` because of what it overwrites."""
        for var in self.succ[op]:
            data = self.nodes[var]
            if "storage" in data:
                for user in self.earlier_users(data["storage"], data["version"]):
                    if self._needs_edge(user, op):
                        yield user, op, data["storage"]

    def hazards_from(self, op: Node) -> Iterator[Hazard]:
        """What must wait for `op` because it overwrites something that `op` uses."""
        for var in (*self.pred[op], *self.succ[op]) if self.values else ():
            data = self.nodes[var]
            if "storage" in data:
                for writer in self.next_writers(data["storage"], data["version"]):
                    if self._needs_edge(op, writer):
                        yield op, writer, data["storage"]

    def _needs_edge(self, first: Node, second: Node) -> bool:
        reads = self.pred[second]
        shared = (v for v, keys in self.succ[first].items() if v in reads and AFTER not in keys)
        # What only a block reads is no lasting tie: the edge goes when the block stops using it.
        feeds = ("storage" in self.nodes[v] or not all(map(is_outer, reads[v])) for v in shared)
        return first != second and not any(feeds)

    def hazards(self) -> Iterator[Hazard]:
        """Every ordering that storage demands and no direct data flow gives."""
        writers = (op for key in self.values for op in self._writers(*key))
        for op in dict.fromkeys(writers):
            yield from self.hazards_into(op)


def add_hazard_edges(graph: Graph) -> None:
    """Give a newly built block the `after` edges that its `storage` attributes demand."""
    nodes, pred, succ = tables(graph)
    for first, second, storage in list(Versions(nodes, pred, succ).hazards()):
        if AFTER not in succ[first].get(second, ()):
            set_edge(pred, succ, first, second, AFTER, {"storage": storage})
