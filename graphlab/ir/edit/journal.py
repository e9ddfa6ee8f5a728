"""The reversible record of every change to one program.

Each entry is a tuple that starts with its kind and the graph it happened in:

    (ADD, graph, node)                          with the edges that the node came with
    (REMOVE, graph, node, data, pred, succ)     with the edges that it had
    (LINK, graph, source, target, key, op)      `op` is the end that is an op
    (UNLINK, graph, source, target, key, data, op)
    (SET, graph, node, old data)
    (INFO, graph, old graph attributes)

An entry is written before its change is made, and undoing tolerates a change half made, so an
interrupt at any moment can be rolled back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from graphlab.ir.adjacency import Node, NodeData, peek_nodes, set_edge, tables
from graphlab.ir.graph import Graph, all_graphs, highest_id
from graphlab.ir.names import FreshNames

if TYPE_CHECKING:
    from graphlab.rewrite.rule import Rule

ADD, REMOVE, LINK, UNLINK, SET, INFO = range(6)
Entry = tuple[Any, ...]
Origin = tuple[Node, NodeData]  # the op that a new one takes after; it may be gone


class StepRecord(NamedTuple):
    """One rewrite: the entries from `start` up to `end`."""

    name: str
    pass_name: str
    start: int
    end: int
    graph: Graph
    rule: Rule | None  # the Rule that made it, if one did


class Journal:
    """What the editors of one program share: the record, and the ids and names in use."""

    def __init__(self, graph: Graph, is_flat: bool = False) -> None:
        self.graph = graph
        self.entries: list[Entry] = []
        self.steps: list[tuple[str, str, int, int, Graph, Rule | None]] = []  # as in StepRecord
        self.notes: dict[str, None] = {}
        self.rules: dict[Rule, None] = {}  # every rule that was tried
        self.converged = True
        self.pinned: set[Node] = set()  # ops that must stay for the program to load
        self.checks_loading = False  # whether a running pass will be checked for that
        self.pass_name = ""
        self.guarded = False  # whether that pass's steps get the full review
        self.open_steps = 0
        self.on_rollback: list[tuple[int, Callable[[], object]]] = []  # mends the editors' indexes
        graphs = [graph] if is_flat else all_graphs(graph)
        self.next_id: int = max(graph.graph.get("next_id", 0), highest_id(*graphs) + 1)

    @cached_property
    def _names(self) -> FreshNames:
        present = (data for graph in all_graphs(self.graph) for data in peek_nodes(graph).values())
        gone = (entry[3] for entry in self.entries if entry[0] in (REMOVE, SET))
        return FreshNames(data.get("name", "") for data in chain(present, gone))

    def reserve_names(self, names: Iterable[str]) -> None:
        """Keep new nodes from getting these names, which the program had before this record."""
        self._names.taken.update(names)

    def fresh_name(self, hint: str) -> str:
        """A name that nothing in the program has or had."""
        names = self._names
        number, name = names.next_numbers.get(hint, names.first), names.fresh(hint)

        def give_back() -> None:
            names.taken.discard(name)
            names.next_numbers[hint] = number

        # The entry that uses the name comes next; a rewrite that is only tried gives it back.
        self.on_rollback.append((len(self.entries) + 1, give_back))
        return name

    def rollback(self, mark: int) -> None:
        """Undo and forget everything since the record had `mark` entries."""
        if len(self.entries) > mark:
            undo(self.entries[mark:])
            del self.entries[mark:]
        while self.on_rollback and self.on_rollback[-1][0] > mark:
            self.on_rollback.pop()[1]()


def undo(entries: Iterable[Entry], stand_in: Callable[[Graph], Graph] | None = None) -> None:
    """Take changes back, last first: in their own graphs, or in the copies from `stand_in`."""
    for kind, graph, *rest in reversed(list(entries)):
        graph = stand_in(graph) if stand_in else graph
        nodes, pred, succ = tables(graph)
        if kind == ADD:
            nodes.pop(rest[0], None)
            for own, other in ((pred, succ), (succ, pred)):
                for neighbour in own.pop(rest[0], ()):
                    other[neighbour].pop(rest[0], None)
        elif kind == REMOVE:
            node, data, *rows = rest
            nodes[node] = own_data(data)
            for own, other, row in ((pred, succ, rows[0]), (succ, pred, rows[1])):
                own[node] = {}
                for neighbour, keys in row.items():
                    copied = {key: edge.copy() for key, edge in keys.items()}
                    own[node][neighbour] = other[neighbour][node] = copied
        elif kind == LINK:
            set_edge(pred, succ, rest[0], rest[1], rest[2], None)
        elif kind == UNLINK:
            set_edge(pred, succ, rest[0], rest[1], rest[2], rest[3].copy())
        elif kind == SET:
            nodes[rest[0]] = own_data(rest[1])
        else:
            graph.graph.clear()
            graph.graph.update(rest[0])


def own_data(data: NodeData) -> NodeData:
    """A copy of a node's dict that a change to its attributes cannot reach."""
    return data | {"attrs": data["attrs"].copy()} if "attrs" in data else data.copy()
