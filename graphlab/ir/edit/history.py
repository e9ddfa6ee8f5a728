"""Reads a program as it was at any point of its journal."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from math import inf
from typing import Self, TypeVar, cast
from weakref import WeakKeyDictionary, ref

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import (
    Adjacency,
    EdgeData,
    GraphData,
    Neighbours,
    Node,
    NodeData,
    Nodes,
    Port,
    collector_paused,
    new_version_token,
    tables,
    unwatched,
    version_token,
)
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.edit.journal import ADD, INFO, LINK, REMOVE, SET, UNLINK, Entry, own_data, undo
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.edit.wide_rows import Span, Spans, WideRow, row_at
from graphlab.ir.graph import (
    Graph,
    Program,
    Type,
    child_graphs,
    copy_block,
    copy_data,
    map_children,
)
from graphlab.ir.hooks.shapes import Facts
from graphlab.ir.snapshot import baseline_of, mark_rewritten

T = TypeVar("T")
_WIDE = 64  # edges, past and present
_KEPT = 200  # rows that one view hands on to the next
_READING: WeakKeyDictionary[Graph, ref[History]] = WeakKeyDictionary()


def release(graph: Graph) -> None:
    """Call before editing a graph in place: an earlier history of it then takes its own copy."""
    history = _READING.pop(graph, lambda: None)()
    if history is not None and history.is_intact():
        history.detach()


def rewound(root: Graph, entries: list[Entry], final: Mapping[Graph, Graph] = {}) -> Program:
    """A copy of a program without its last changes. `final` has stand-ins for its graphs."""
    copies: dict[Graph, Program] = {}
    restored = {entry[2] for entry in entries if entry[0] in (REMOVE, SET)}

    def copy_of(graph: Graph) -> Program:
        if graph not in copies:
            copies[graph] = copy_block(final.get(graph, graph))
        return copies[graph]

    def assembled(graph: Graph) -> Program:
        result = copy_of(graph)
        restore_node_order(result)
        nodes = tables(result)[0]
        for node in nodes.keys() & restored:  # it still shares attributes with the journal
            nodes[node] = copy_data(nodes[node])
        map_children(result, assembled)
        return result

    undo(entries, copy_of)
    return assembled(root)


class History:
    """A finished journal. The past is worked out backwards from the program that it left."""

    def __init__(self, editor: Recorder) -> None:
        self.entries: list[Entry] = editor.journal.entries
        self.root = editor.graph
        blocks = list(editor.walk())
        # Entries name graphs by identity; `final` says where each one's last state is kept.
        self.final = {block.graph: block.graph for block in blocks}
        self.places: dict[Graph, tuple[Graph, Node | None]] = {}
        self.types: dict[Graph, dict[Node, Type]] = defaultdict(dict)
        self._analyses: dict[object, object] = {}
        self._latest: dict[Node, NodeData] = {}
        self._is_copied = False  # whether `_latest` has every node
        self._note_places(editor)
        self._tokens = [(graph, new_version_token(graph)) for graph in self.final]
        self._left = mark_rewritten(self.root, is_flat=len(blocks) == 1)
        self._baseline = baseline_of(self.root)
        _READING[self.root] = ref(self)

    def __getstate__(self) -> dict[str, object]:
        return {name: v for name, v in vars(self).items() if name != "index"} | {"_analyses": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self._tokens:  # it has no copy of its own yet
            _READING[self.root] = ref(self)

    def analysis(self, cls: Callable[[History], T]) -> T:
        """The one `cls(self)`, which all steps of this history share."""
        if cls not in self._analyses:
            self._analyses[cls] = cls(self)
        return cast(T, self._analyses[cls])

    def _note_places(self, editor: Recorder) -> None:
        self.types[editor.graph] = editor.types
        for child in editor.opened():
            self.places[child.graph] = editor.graph, child.owner
            self._note_places(child)

    def is_intact(self, thorough: bool = True) -> bool:
        """Whether the program is as the journal left it. The quick look sees only structure."""
        if any(version_token(graph) is not mark for graph, mark in self._tokens):
            return False
        return not thorough or self._left is None or self._left.matches(self.root)

    def _require_intact(self, thorough: bool) -> None:
        if not self.is_intact(thorough):
            raise GraphlabError(
                "the result of this trace was edited by hand, so its steps can no longer be "
                "shown: edit a copy (trace.result.copy()), or apply the passes again"
            )

    def detach(self) -> None:
        """Keep a copy of the program, so that later edits to it do not matter."""
        self.final = {graph: copy_block(graph) for graph in self.final}
        self._tokens, self._left = [], None

    def last_state(self, graph: Graph) -> Graph:
        """The graph as the journal left it. A block whose op was removed is still as it was."""
        return self.final.get(graph, graph)

    def program(self, time: int) -> Program:
        """A new, whole program as it was when the journal had `time` entries."""
        self._require_intact(thorough=True)
        with collector_paused():
            program = rewound(self.root, self.entries[time:], self.final)
            program.baseline = self._baseline
            mark_rewritten(program, is_flat=not child_graphs(program))
            return program

    def block(self, graph: Graph, time: int) -> PastBlock:
        """A view of one block at that time. Each look costs the same in any size of program."""
        self._require_intact(thorough=False)
        self._copy_nodes()
        if graph not in self.places:
            return PastBlock(self, graph, time, None, None)
        parent, owner = self.places[graph]
        return PastBlock(self, graph, time, self.block(parent, time), owner)

    @cached_property
    def facts(self) -> Facts[Block]:
        """What views have inferred so far. A value is the same at every time."""
        return dialect_of(self.root).shapes.analysis(trusting=True)

    @cached_property
    def ops_by_type(self) -> dict[str, list[tuple[Graph, Node]]]:
        """Each op that the program ever had, with its graph, under each type that it had."""
        found, index = defaultdict(list), self.index
        for graph in dict.fromkeys([*self.final, *self.places]):
            nodes = tables(self.last_state(graph))[0]
            for node in sorted(chain(nodes, index.gone.get(graph, ())), key=_age):
                times = *index.sets.get(node, ()), len(self.entries)
                held = [index.older(node, time) or nodes[node] for time in times]
                for op_type in {data["op"] for data in held if "op" in data}:
                    found[op_type].append((graph, node))
        return found

    @cached_property
    def index(self) -> Index:
        with collector_paused():
            return Index(self.entries)

    def latest(self, node: Node, nodes: Nodes) -> NodeData:
        """What a node of this table held in the end: a copy, which no edit by hand can reach."""
        if node not in self._latest:
            self._latest[node] = own_data(nodes[node])
        return self._latest[node]

    def _copy_nodes(self) -> None:
        """Fill in `latest`. That can wait while nobody has seen the program's nodes."""
        if self._is_copied or self._left is None or getattr(self.root, "unseen", None):
            return
        graphs: Iterable[Graph] = self.final.values()
        if not self._latest:
            self._require_intact(thorough=True)
        elif not self.is_intact():  # edited since its first picture, which the next must fit
            graphs = [self._left.program()]
        with collector_paused():
            for graph in graphs:
                self._latest |= {n: own_data(data) for n, data in tables(graph)[0].items()}
        self._is_copied = True


def _age(node: Node) -> float:
    return node if type(node) is int else inf


def restore_node_order(graph: Graph) -> None:
    """Undoing puts nodes back at the end; ids say in which order they were made."""
    nodes = tables(graph)[0]
    ordered = {node: nodes[node] for node in sorted(nodes, key=_age)}
    nodes.clear()
    nodes.update(ordered)


class Index:
    """The journal by node. One pass notes when each was touched; the rest waits for a look."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.born: dict[Node, int] = {}
        self.died: dict[Node, int] = {}
        self.older_info: dict[Graph, list[tuple[int, GraphData]]] = defaultdict(list)
        self.sets: dict[Node, list[int]] = defaultdict(list)  # when its attributes changed
        self.rewirings: dict[Node, list[int]] = defaultdict(list)  # when its edges did
        self._narrow: dict[tuple[Node, int], list[Span]] = {}
        self._wide: dict[tuple[Node, int], Spans] = {}
        born, died, rewirings = self.born, self.died, self.rewirings
        for time, entry in enumerate(entries):
            if (kind := entry[0]) == REMOVE:
                died[entry[2]] = time
                for other in entry[4]:
                    rewirings[other].append(time)
                for other in entry[5]:
                    rewirings[other].append(time)
            elif kind == ADD:
                born[entry[2]] = time
            elif kind == SET:
                self.sets[entry[2]].append(time)
            elif kind == INFO:
                self.older_info[entry[1]].append((time, entry[2]))
            else:
                rewirings[entry[2]].append(time)
                rewirings[entry[3]].append(time)

    @cached_property
    def gone(self) -> dict[Graph, list[Node]]:
        """The nodes that each graph lost."""
        found = defaultdict(list)
        for node, time in self.died.items():
            found[self.entries[time][1]].append(node)
        return found

    def older(self, node: Node, time: int = 0) -> NodeData | None:
        """What a node held at that time, or else first; None if that is what it still holds."""
        sets = self.sets.get(node, ())
        at = bisect_left(sets, time)
        until = sets[at] if at < len(sets) else self.died.get(node)
        return None if until is None else self.entries[until][3]

    def neighbours(self, node: Node, side: int, last: Adjacency, time: int) -> Neighbours:
        """A node's predecessors (side 0) or successors (side 1) at that time."""
        born, rewirings = self.born, self.rewirings.get(node, ())
        present = last[node] if node in last else self.entries[self.died[node]][4 + side]
        if len(present) + len(rewirings) > _WIDE:
            if (node, side) not in self._wide:
                self._wide[node, side] = Spans(self._spans(node, side, present))
            return cast(Neighbours, WideRow(self._wide[node, side], time))
        if rewirings and time <= rewirings[-1]:
            if (node, side) not in self._narrow:
                self._narrow[node, side] = self._spans(node, side, present)
            return row_at(self._narrow[node, side], time)
        if born.keys().isdisjoint(present):
            return present
        return {other: keys for other, keys in present.items() if born.get(other, -1) < time}

    def rewired(self, node: Node, start: int, end: int) -> list[Node]:
        """The other ends of the edges that a node got or lost between two times."""
        times = self.rewirings.get(node, [])
        entries = (
            self.entries[t] for t in times[bisect_left(times, start) : bisect_left(times, end)]
        )
        return [entry[3] if entry[2] == node else entry[2] for entry in entries]

    def _spans(self, node: Node, side: int, last: Neighbours) -> list[Span]:
        spans: list[Span] = []
        linked: dict[tuple[Node, Port], int] = {}

        def add(other: Node, keys: dict[Port, EdgeData], end: float) -> None:
            born = self.born.get(other, -1)
            for key, data in keys.items():
                spans.append((max(born, linked.get((other, key), -1)), end, other, {key: data}))

        for time in self.rewirings.get(node, ()):
            entry = self.entries[time]
            if entry[0] == REMOVE:
                if node in entry[5 - side]:
                    add(entry[2], entry[5 - side][node], time)
            elif entry[3 - side] == node and entry[0] == LINK:
                linked[entry[2 + side], entry[4]] = time
            elif entry[3 - side] == node:
                add(entry[2 + side], {entry[4]: entry[5]}, time)
        for other, keys in last.items():
            add(other, keys, inf)
        return spans


class _Table(dict[Node, T]):
    """One of a past block's three tables. It is filled as it is read, so a second look is quick."""

    # Those of `dict` would see only the rows read so far.
    get, keys, items = Mapping.get, Mapping.keys, Mapping.items  # type: ignore[assignment]
    values, __eq__ = Mapping.values, Mapping.__eq__  # type: ignore[assignment]

    def __init__(self, block: PastBlock, last: dict[Node, T], side: int = 0) -> None:
        self.block, self.last, self.side = block, last, side

    def __contains__(self, node: object) -> bool:
        return dict.__contains__(self, node) or self.block.holds(node)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.block.members)

    def __len__(self) -> int:
        return len(self.block.members)

    def take_over(self, earlier: _Table[T], touched: Iterable[Node]) -> None:
        """Start with the rows that were read of another time, unless they are too many to copy."""
        if len(rows := dict.items(earlier)) <= _KEPT:
            self.update(rows)
            for node in touched:
                self.pop(node, None)


class _PastNodes(_Table[NodeData]):
    def __missing__(self, node: Node) -> NodeData:
        if not (block := self.block).holds(node):
            raise KeyError(node)
        history = block.history
        data = history.index.older(node, block.time) or history.latest(node, self.last)
        self[node] = data
        return data


class _PastEdges(_Table[Neighbours]):
    def __missing__(self, node: Node) -> Neighbours:
        if not (block := self.block).holds(node):
            raise KeyError(node)
        row = self[node] = block.history.index.neighbours(node, self.side, self.last, block.time)
        return row


class PastBlock(Block):
    """A `Block` that reads from the history. Only listing all its nodes costs its full size."""

    nodes: _PastNodes
    pred: _PastEdges
    succ: _PastEdges

    def __init__(
        self, history: History, graph: Graph, time: int, parent: Self | None, owner: Node | None
    ) -> None:
        with unwatched(history.last_state(graph)):  # only copies of its nodes are handed out
            super().__init__(history.last_state(graph), parent, owner)
        self.history, self.key, self.time = history, graph, time
        index, nodes, pred, succ = history.index, self.nodes, self.pred, self.succ
        self._present, self._born, self._died = nodes, index.born, index.died
        infos = (info for until, info in index.older_info.get(graph, ()) if until >= time)
        self.info = next(infos, self.info)
        self.types = history.types[graph]  # a value's type is the same at every time
        self.nodes = _PastNodes(self, nodes)
        self.pred, self.succ = _PastEdges(self, pred, 0), _PastEdges(self, succ, 1)

    @cached_property
    def _trusting(self) -> Facts[Block]:
        return self.parent._trusting if self.parent else self.history.facts.for_another_view()

    def is_present(self) -> bool:
        """Whether this block was part of the program at that time."""
        if self.parent is None:
            return True
        if self.owner is None:
            return self.key in self.parent.info.get("functions", {}).values()
        return self.parent.holds(self.owner) and self.parent.is_present()

    def holds(self, node: Node) -> bool:
        """Whether the node was in this block at that time."""
        if (died := self._died.get(node)) is None:
            return node in self._present and self._born.get(node, -1) < self.time
        is_here = self.history.entries[died][1] is self.key
        return is_here and self._born.get(node, -1) < self.time <= died

    def later(self, time: int) -> PastBlock:
        """The view at a later time. It starts with what this one has read, if that still holds."""
        view = self.history.block(self.key, time)
        if not 0 <= time - self.time <= _KEPT:
            return view
        touched: set[Node] = set()
        for kind, _, node, *rest in self.history.entries[self.time : time]:
            if kind == INFO:
                return view
            touched.add(node)
            if kind == ADD and view.holds(node):
                touched.update(view.pred[node], view.succ[node])
            elif kind == REMOVE:
                touched.update(*rest[1:])
            elif kind in (LINK, UNLINK):
                touched.add(rest[0])
        view.nodes.take_over(self.nodes, touched)
        view.pred.take_over(self.pred, touched)
        view.succ.take_over(self.succ, touched)
        if not self.dialect.by_slot:  # else an unknown op's signature is what its block shows
            view._signatures = self._signatures
        return view

    @cached_property
    def members(self) -> list[Node]:
        ever = chain(self._present, self.history.index.gone.get(self.key, ()))
        return sorted(filter(self.holds, ever), key=_age)

    def _open(self, graph: Graph, owner: Node | None) -> Self:
        return type(self)(self.history, graph, self.time, self, owner)
