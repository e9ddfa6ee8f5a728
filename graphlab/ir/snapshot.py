"""Tells whether a program was edited by hand, and what it was before.

NetworkX hands out its attribute dicts, so an edit cannot be seen when it happens. A loader or a
pass leaves a snapshot on the program instead, and a later reader compares.
"""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from operator import is_
from typing import Any

import networkx as nx

from graphlab.ir.adjacency import (
    Node,
    NodeData,
    collector_paused,
    is_marked_valid,
    mark_as_changed,
    tables,
    viewed,
)
from graphlab.ir.graph import Baseline, Graph, Program, all_graphs


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a program holds: plain data as pickles, and the rest, such as weights, shared."""

    nodes: bytes
    edges: bytes
    shared: list[object]

    def matches(self, graph: Graph) -> bool:
        """Whether the program has equal plain data and the very same other objects."""
        writer = _Writer()
        try:
            same = writer.pickled(graph) == self.nodes
            # NetworkX drops the stamp with any edit of the structure.
            if same and not all(map(is_marked_valid, writer.graphs)):
                same = writer.edges() == self.edges
        except (RecursionError, ValueError):
            return False
        return same and all(map(is_, self.shared, writer.shared))

    def program(self) -> Program:
        """The program as it was."""
        edges = _Reader(self.edges, {"id": self.shared.__getitem__}).load()

        def assemble(
            number: int, info: NodeData, ids: list[Node], rows: list[NodeData], at: int
        ) -> Graph:
            graph = Program()
            graph.graph.update(info)
            for index, row in enumerate((row for row in rows if "value" in row), at):
                row["value"] = self.shared[index]
            graph.add_nodes_from(zip(ids, rows))
            for start, ends in edges[number].items():
                graph.add_edges_from((start, n, k, ends[n][k]) for n in ends for k in ends[n])
            return graph

        makers = {"id": self.shared.__getitem__, "map": assemble}
        program: Program = _Reader(self.nodes, makers).load()
        return program


class _Writer(pickle.Pickler):
    """Pickle walks plain data several times as fast as a loop in Python.

    `id` and `map` are only marks: `Snapshot.program` puts its own functions in their place.
    """

    def __init__(self) -> None:
        self.file = BytesIO()
        super().__init__(self.file, pickle.HIGHEST_PROTOCOL)
        self.fast = True  # no memo, so equal data gives equal bytes
        self.shared: list[object] = []
        self.graphs: list[Graph] = []

    def pickled(self, value: object) -> bytes:
        self.file.seek(0)
        self.file.truncate()
        with collector_paused():
            self.dump(value)
        return self.file.getvalue()

    def edges(self) -> bytes:
        return self.pickled([tables(graph)[2] for graph in self.graphs])

    def reducer_override(self, value: Any) -> Any:
        if value is id or value is map:
            return NotImplemented
        at = len(self.shared)
        if not isinstance(value, nx.MultiDiGraph):
            self.shared.append(value)
            return id, (at,)
        graph = value if viewed(value) is None else nx.MultiDiGraph(value)
        self.graphs.append(graph)
        nodes = tables(graph)[0]
        rows = list(nodes.values())
        for index, row in enumerate(rows):
            if "value" in row:  # a call of this method for each weight would double the time
                self.shared.append(row["value"])
                rows[index] = {**row, "value": None}
        return map, (len(self.graphs) - 1, graph.graph, list(nodes), rows, at)


class _Reader(pickle.Unpickler):
    def __init__(self, pickled: bytes, makers: Mapping[str, object]) -> None:
        super().__init__(BytesIO(pickled))
        self.makers = makers

    def find_class(self, module: str, name: str) -> Any:
        return self.makers[name]


def snapshot(graph: Graph) -> Snapshot | None:
    """The program as it is now. None if it holds itself."""
    writer = _Writer()
    try:
        return Snapshot(writer.pickled(graph), writer.edges(), writer.shared)
    except (RecursionError, ValueError):
        return None


def baseline_of(graph: Graph) -> Baseline | None:
    """What is known of a program's past. A view has that of the whole."""
    whole = viewed(graph)
    return getattr(graph, "baseline", None) if whole is None else baseline_of(whole)


def mark_unedited(graph: Program) -> Program:
    """Take a program as it is now for the state from which hand edits count, and return it."""
    now = snapshot(graph)
    graph.baseline = Baseline(now, now, None)
    return graph


def mark_rewritten(graph: Graph) -> Snapshot | None:
    """Note that passes, not hands, made all changes since `is_edited` last looked."""
    now, known = snapshot(graph), baseline_of(graph)
    if known is None or known.edited is None:
        graph.baseline = Baseline(now, now, None)
    else:
        graph.baseline = known._replace(latest=now)
    return now


def is_edited(graph: Graph) -> bool:
    """Whether the program, or the one that passes made it from, was edited or built by hand."""
    known = baseline_of(graph)
    if known is None and is_marked_valid(graph) and all(map(is_marked_valid, all_graphs(graph))):
        return False  # straight from a `Builder`
    original, latest, edited = known or (None, None, None)
    if latest is not None and latest.matches(graph):
        return edited is not None
    if edited is not None and original is not None and original.matches(graph):
        graph.baseline = Baseline(original, original, None)
        return False
    mark_as_changed(graph)
    now = snapshot(graph)
    graph.baseline = Baseline(original, now, now)
    return True


def derived(result: Program, *sources: Graph) -> Program:
    """A program built from others, cut loose from them. It counts as edited if one of them does."""
    result = result.copy()
    edited = [source for source in sources if is_edited(source)]
    if not edited:
        return mark_unedited(result)
    known = baseline_of(edited[0])
    result.baseline = Baseline(known.original if known else None, None, None)
    return result
