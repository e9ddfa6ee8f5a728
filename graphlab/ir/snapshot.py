"""Tells whether a program was edited by hand, and what it was before.

NetworkX hands out its attribute dicts, so an edit cannot be seen when it happens. A loader or a
pass leaves a snapshot on the program instead, and a later reader compares.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BytesIO
from operator import is_
from typing import Any, NamedTuple, cast

import networkx as nx

from graphlab.ir.adjacency import (
    Adjacency,
    GraphData,
    Node,
    NodeData,
    Nodes,
    collector_paused,
    is_marked_valid,
    mark_as_changed,
    nothing,
    peek_nodes,
    successors,
    tables,
    underlying,
    viewed,
    without_edges,
)
from graphlab.ir.graph import Graph, Program, all_graphs, child_graphs
from graphlab.ir.weights import Tensor

# A pickle, then the objects that it shares. Their ids come first, so that only identity compares.
_Info = tuple[bytes, list[int], list[object]]


class Snapshot:
    """All that a program holds: plain data as pickles, and the rest, such as weights, shared.

    Most programs are never edited, so the nodes of one that is unseen are pickled only at the
    first look at them, and edges only once they are about to change.
    """

    def __init__(self, graph: Graph, may_wait: bool = False) -> None:
        self._waiting: tuple[_Info, Nodes] | None = None
        if may_wait and isinstance(graph, Program) and (info := _info_if_unseen(graph)):
            self._waiting, graphs = (info, peek_nodes(graph)), list[Graph]([graph])
            graph.watch(self.take)
        else:
            graphs = self._pickle(graph)
        self._edges: bytes | list[Adjacency] = list(map(successors, graphs))
        for each in graphs:
            if isinstance(each, Program) and is_marked_valid(each):
                each.announce_edit()
                each.before_edit, each.is_copied = self.edges, False
            else:
                self.edges()

    def _pickle(self, graph: Graph) -> list[Graph]:
        writer = _Writer()
        self.nodes, self.shared = writer.pickled(graph), writer.shared
        return writer.graphs

    def take(self) -> None:
        """Pickle the nodes, if that was put off."""
        if (waiting := self._waiting) is not None:
            (pickled, _, shared), nodes = waiting
            self._pickle(without_edges(_Reader(pickled, {"id": shared.__getitem__}).load(), nodes))
            self._waiting = None

    def edges(self) -> bytes:
        """The edges as they were. From now on they are the snapshot's own."""
        self.take()
        if isinstance(self._edges, list):
            self._edges = _Writer(self.shared).pickled(self._edges)
        return self._edges

    def matches(self, graph: Graph) -> bool:
        """Whether the program has equal plain data and the very same other objects."""
        if self._waiting and isinstance(graph, Program) and graph.unseen == self.take:
            if is_marked_valid(graph) and self._waiting[0] == _pickled_info(graph):
                return True
        self.take()
        writer = _Writer()
        try:
            same = writer.pickled(graph) == self.nodes
            # NetworkX drops the mark with any edit of the structure.
            if same and not all(map(is_marked_valid, writer.graphs)):
                same = writer.pickled(list(map(successors, writer.graphs))) == self.edges()
        except (RecursionError, ValueError):
            return False
        return same and all(map(is_, self.shared, writer.shared))

    def program(self) -> Program:
        """The program as it was."""
        edges = _Reader(self.edges(), {"id": self.shared.__getitem__}).load()

        def assemble(
            number: int, info: GraphData, ids: list[Node], rows: list[NodeData], at: int
        ) -> Graph:
            graph = Program()
            graph.graph.update(info)
            for index, row in enumerate((row for row in rows if "value" in row), at):
                row["value"] = cast(Tensor, self.shared[index])
            graph.add_nodes_from(zip(ids, rows))
            for start, ends in edges[number].items():
                graph.add_edges_from([(start, n, *edge) for n in ends for edge in ends[n].items()])
            return graph

        makers = {"id": self.shared.__getitem__, "map": assemble}
        program: Program = _Reader(self.nodes, makers).load()
        return program


class Baseline(NamedTuple):
    """The states of a program that tell what was edited by hand."""

    original: Snapshot | None = None  # the last one before any hand edit
    latest: Snapshot | None = None  # the last one seen
    edited: Snapshot | None = None  # the last one that hands made; passes may have run since


class _Writer(pickle.Pickler):
    """Pickle walks plain data several times as fast as a loop in Python.

    `id` and `map` are only marks: `Snapshot.program` puts its own functions in their place.
    """

    def __init__(self, shared: list[object] | None = None) -> None:
        self.file = BytesIO()
        super().__init__(self.file, pickle.HIGHEST_PROTOCOL)
        self.fast = True  # no memo, so equal data gives equal bytes
        self.shared = [] if shared is None else shared
        self.graphs: list[Graph] = []

    def pickled(self, value: object) -> bytes:
        self.file.seek(0)
        self.file.truncate()
        with collector_paused():
            self.dump(value)
        return self.file.getvalue()

    def reducer_override(self, value: object) -> Any:
        if value is id or value is map:
            return NotImplemented
        at = len(self.shared)
        if not isinstance(value, nx.MultiDiGraph):
            self.shared.append(value)
            return id, (at,)
        graph = value if viewed(value) is None else nx.MultiDiGraph(value)
        self.graphs.append(graph)
        nodes = tables(graph)[0]
        rows: list[Mapping[str, object]] = list(nodes.values())
        for index, row in enumerate(rows):
            if "value" in row:  # a call of this method for each weight would double the time
                self.shared.append(row["value"])
                rows[index] = {**row, "value": None}
        return map, (len(self.graphs) - 1, graph.graph, list(nodes), rows, at)


class _Reader(pickle.Unpickler):
    def __init__(self, pickled: bytes, makers: Mapping[str, object]) -> None:
        super().__init__(BytesIO(pickled))
        self.makers = makers

    def find_class(self, module: str, name: str) -> object:
        return self.makers[name]


def snapshot(graph: Graph, may_wait: bool = False) -> Snapshot | None:
    """The program as it is now. None if it holds itself."""
    try:
        return Snapshot(graph, may_wait)
    except (RecursionError, ValueError):
        return None


def baseline_of(graph: Graph) -> Baseline | None:
    """What is known of a program's past. A view has that of the whole."""
    known = getattr(underlying(graph), "baseline", None)
    return known if isinstance(known, Baseline) else None


def _set_baseline(graph: Graph, baseline: Baseline) -> None:
    vars(graph)["baseline"] = baseline  # a graph built by hand need not be a `Program`


def mark_unedited(graph: Program) -> Program:
    """Take a program as it is now for the state from which hand edits count, and return it.

    Nothing else may hold its nodes' attributes.
    """
    graph.baseline = None
    if isinstance(graph, Program):  # a plugin may load a plain NetworkX graph
        graph.watch(graph.unseen or nothing)
    mark_rewritten(graph, is_flat=not child_graphs(graph))
    return graph


def _info_if_unseen(graph: Program) -> _Info | None:
    """`_pickled_info` of a program whose own nodes cannot change unnoticed."""
    return None if graph.unseen is None or not is_marked_valid(graph) else _pickled_info(graph)


def _pickled_info(graph: Graph) -> _Info | None:
    """The graph's own attributes, unless they hold graphs."""
    writer = _Writer()
    with suppress(RecursionError, ValueError):
        pickled = writer.pickled(graph.graph)
        if not writer.graphs:
            return pickled, list(map(id, writer.shared)), writer.shared
    return None


@contextmanager
def rewriting(graph: Graph) -> Iterator[None]:
    """Frame changes in place, which end with `mark_rewritten` or are rolled back and raise."""
    known = baseline_of(graph)
    if not isinstance(graph, Program) or known is None:
        yield
        return
    if graph.is_copied or known.edited is not None:
        graph.announce_edit()
    else:  # nothing will ask for the old edges
        graph.baseline = Baseline()
    due, graph.before_edit = graph.before_edit, None
    take, graph.unseen = graph.unseen or nothing, graph.unseen and nothing
    try:
        yield
    except BaseException:
        graph.baseline, graph.before_edit = known, due
        take()
        raise


def mark_rewritten(graph: Graph, is_flat: bool) -> Snapshot | None:
    """Note that passes, not hands, made all changes since `is_edited` last looked."""
    known = baseline_of(graph)
    if known is None or known.edited is None:
        now = snapshot(graph, may_wait=is_flat)  # a look into a block would go unnoticed
        _set_baseline(graph, Baseline(now, now))
    else:
        now = snapshot(graph)
        _set_baseline(graph, known._replace(latest=now))
    return now


def is_edited(graph: Graph) -> bool:
    """Whether the program, or the one that passes made it from, was edited or built by hand."""
    known = baseline_of(graph)
    if known is None and is_marked_valid(graph) and all(map(is_marked_valid, all_graphs(graph))):
        return False  # straight from a `Builder`
    original, latest, edited = known or Baseline()
    if latest is not None and latest.matches(graph):
        return edited is not None
    if edited is not None and original is not None and original.matches(graph):
        _set_baseline(graph, Baseline(original, original))
        return False
    mark_as_changed(graph)
    now = snapshot(graph)
    _set_baseline(graph, Baseline(original, now, now))
    return True


def derived(result: Program, *sources: Graph) -> Program:
    """A program built from others, cut loose from them. It counts as edited if one of them does."""
    result = result.copy()
    edited = [source for source in sources if is_edited(source)]
    if not edited:
        return mark_unedited(result)
    known = baseline_of(edited[0])
    result.baseline = Baseline(known.original if known else None)
    return result
