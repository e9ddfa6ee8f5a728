"""The smallest recorded changes. They check nothing: `Editor` builds the safe edits on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Self, Unpack, cast

from graphlab.errors import Decline
from graphlab.ir.adjacency import (
    EdgeData,
    GraphData,
    Node,
    NodeData,
    Port,
    add_row,
    set_edge,
    unwatched,
)
from graphlab.ir.block import Block
from graphlab.ir.edit.journal import ADD, INFO, LINK, REMOVE, SET, UNLINK, Entry, Journal
from graphlab.ir.graph import Graph, copy_block, map_children
from graphlab.ir.schedule import in_program_order, position


class Recorder(Block):
    """A block whose every change goes into the program's journal."""

    def __init__(self, graph: Graph, parent: Self | None = None, owner: Node | None = None) -> None:
        with unwatched(graph):
            super().__init__(graph, parent, owner)
            # The ops of each type that the block has or had. Each walk over all nodes costs a
            # twentieth of a whole pass, so this is the only one.
            self.by_type: dict[str, list[Node]] = defaultdict(list)
            owners = []
            for node, data in self.nodes.items():
                if "op" in data:
                    self.by_type[data["op"]].append(node)
                    if data.get("blocks"):
                        owners.append(node)
            # NetworkX copies share child graphs, so edits go to copies of our own.
            map_children(graph, copy_block, owners)
        self._owners = dict.fromkeys(owners)
        self._schedule: tuple[Entry | None, list[Node]] | None = None  # as of that entry
        is_flat = not self._owners and not self.info.get("functions")
        self.journal: Journal = parent.journal if parent else Journal(graph, is_flat)
        self.record = self.journal.entries.append

    def ops(self, *types: str) -> list[Node]:
        if not types:
            latest = self.journal.entries[-1] if self.journal.entries else None
            if self._schedule is None or self._schedule[0] is not latest:
                self._schedule = latest, super().ops()
            return self._schedule[1].copy()
        nodes = self.nodes
        wanted = {name: None for written in types for name in self.dialect.overloads(written)}
        listed = chain.from_iterable(self.by_type.get(name, ()) for name in wanted)
        found = {op: None for op in listed if op in nodes and nodes[op]["op"] in wanted}
        return sorted(found, key=partial(position, nodes))

    def owners(self) -> list[Node]:
        return in_program_order(self.nodes, [op for op in self._owners if op in self.nodes])

    def new_id(self) -> Node:
        """An id that no node of the program has or had."""
        journal = self.journal
        node = journal.next_id
        while node in self.nodes:  # taken by hand
            node += 1
        journal.next_id = node + 1
        return node

    def add_node(
        self, data: NodeData, inputs: Mapping[Port, Node] = {}, outputs: Mapping[Port, Node] = {}
    ) -> Node:
        """Add a node, and for an op its edges."""
        pred, succ, node = self.pred, self.succ, self.new_id()
        self.record((ADD, self.graph, node))
        self.nodes[node] = data
        if "op" in data:
            self.by_type[data["op"]].append(node)
        add_row(self.graph, node, inputs.items(), pred, succ)
        add_row(self.graph, node, outputs.items(), succ, pred)
        if "blocks" in data:
            self._owners[node] = None
        return node

    def add_var(self, hint: str, **data: object) -> Node:
        """Add a value with a fresh name that starts with `hint`."""
        name = self.journal.fresh_name(hint)
        data = {"kind": "var", "name": name, "dtype": None, "shape": None, **data}
        return self.add_node(cast(NodeData, data))

    def remove_node(self, *gone: Node) -> None:
        """Remove nodes and their edges. Raises Decline if one is pinned."""
        nodes, pred, succ, graph, record = self.nodes, self.pred, self.succ, self.graph, self.record
        pinned = self.journal.pinned
        for node in gone:
            if node in pinned:
                raise Decline(f"the program would not load without {self.describe(node)}")
            sources, targets = pred[node], succ[node]
            record((REMOVE, graph, node, nodes[node], sources, targets))
            if sources or targets:
                for source in sources:
                    del succ[source][node]
                for target in targets:
                    del pred[target][node]
            del nodes[node], pred[node], succ[node]

    def link(self, source: Node, target: Node, key: Port, **data: Unpack[EdgeData]) -> None:
        """Add an edge, unless it is there."""
        if key not in self.succ[source].get(target, ()):
            op = source if "op" in self.nodes[source] else target
            self.record((LINK, self.graph, source, target, key, op))
            set_edge(self.pred, self.succ, source, target, key, data)

    def unlink(self, source: Node, target: Node, key: Port) -> None:
        """Remove an edge."""
        op = source if "op" in self.nodes[source] else target
        self.record((UNLINK, self.graph, source, target, key, self.succ[source][target][key], op))
        set_edge(self.pred, self.succ, source, target, key, None)

    def set_data(self, node: Node, data: NodeData) -> None:
        """Give a node a new attribute dict. The old one is never changed."""
        self.record((SET, self.graph, node, self.nodes[node]))
        self.nodes[node] = data
        if "op" in data:
            self.by_type[data["op"]].append(node)

    def set_info(self, **changes: Unpack[GraphData]) -> None:
        """Change graph attributes, such as `functions` or `meta`."""
        self.record((INFO, self.graph, dict(self.info)))
        self.info.update(changes)
        if changes.keys() & {"outputs", "state"}:
            moved = self.protected ^ {*self.info.get("outputs", ()), *self.info.get("state", ())}
            self.on_rollback(partial(self.protected.symmetric_difference_update, moved))
            self.protected.symmetric_difference_update(moved)

    def entries_since(self, mark: int) -> list[Entry]:
        """What the journal has for this block from entry `mark` on."""
        return [entry for entry in self.journal.entries[mark:] if entry[1] is self.graph]

    def on_rollback(self, mend: Callable[[], object]) -> None:
        """Have `mend()` called if the latest change is taken back."""
        self.journal.on_rollback.append((len(self.journal.entries), mend))
