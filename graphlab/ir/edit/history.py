"""Reads a program as it was at any point of its journal."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from math import inf
from typing import Any, Self, TypeVar, cast
from weakref import WeakKeyDictionary, ref

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import (
    EdgeData,
    GraphData,
    Neighbours,
    Node,
    NodeData,
    Port,
    collector_paused,
    new_version_token,
    tables,
    version_token,
)
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.edit.journal import ADD, INFO, LINK, REMOVE, SET, UNLINK, Entry, own_data, undo
from graphlab.ir.edit.primitives import Recorder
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
_Lost = dict[Node, list[tuple[Node, dict[Port, EdgeData], int]]]  # edges, and when they went
_Span = tuple[int, float, Node, dict[Port, EdgeData]]  # when an edge came and went, and whither
_WIDE = 64  # edges; every step may look at a node with more, so its spans are kept
_READING: WeakKeyDictionary[Graph, ref[History]] = WeakKeyDictionary()


def release(graph: Graph) -> None:
    """Call before editing a graph in place: an earlier history of it then takes its own copy."""
    history = _READING.pop(graph, lambda: None)()
    if history is not None and history.is_intact():
        history.detach()


def rewound(root: Graph, entries: list[Entry], final: Mapping[Graph, Graph] = {}) -> Program:
    """A copy of a program without its last changes. `final` has stand-ins for its graphs."""
    copies: dict[Graph, Program] = {}

    def copy_of(graph: Graph) -> Program:
        if graph not in copies:
            copies[graph] = copy_block(final.get(graph, graph))
        return copies[graph]

    def assembled(graph: Graph) -> Program:
        result = copy_of(graph)
        restore_node_order(result)
        if entries:  # what came back from the journal is still the journal's
            nodes = tables(result)[0]
            nodes.update({node: copy_data(data) for node, data in nodes.items()})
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
                held = [nodes.get(node, {}), *(data for _, data in index.older.get(node, ()))]
                for op_type in {data["op"] for data in held if "op" in data}:
                    found[op_type].append((graph, node))
        return found

    @cached_property
    def index(self) -> Index:
        self._require_intact(thorough=True)
        with collector_paused():
            return Index(self)


def _age(node: Node) -> float:
    return node if type(node) is int else inf


def restore_node_order(graph: Graph) -> None:
    """Undoing puts nodes back at the end; ids say in which order they were made."""
    nodes = tables(graph)[0]
    ordered = {node: nodes[node] for node in sorted(nodes, key=_age)}
    nodes.clear()
    nodes.update(ordered)


class Index:
    """The journal by node: when each came and went, and what it held and touched meanwhile."""

    def __init__(self, history: History) -> None:
        self.born: dict[Node, int] = {}
        self.died: dict[Node, int] = {}
        self.gone: dict[Graph, list[Node]] = defaultdict(list)
        self.older: dict[Node, list[tuple[int, NodeData]]] = defaultdict(list)
        self.older_info: dict[Graph, list[tuple[int, GraphData]]] = defaultdict(list)
        self.links: dict[tuple[Node, Node, Port], list[int]] = defaultdict(list)
        self.lost: tuple[_Lost, _Lost] = defaultdict(list), defaultdict(list)
        self._wide: dict[tuple[Node, int], list[_Span]] = {}
        # Copied, so that a later change to a node's attributes cannot reach the past.
        self.latest: dict[Node, NodeData] = {
            node: own_data(data)
            for graph in history.final.values()
            for node, data in tables(graph)[0].items()
        }
        lost_in, lost_out = self.lost
        for time, entry in enumerate(history.entries):
            kind, node = entry[0], entry[2]
            if kind == ADD:
                self.born[node] = time
            elif kind == REMOVE:
                self.died[node] = time
                self.gone[entry[1]].append(node)
                self.older[node].append((time, entry[3]))
                for source, keys in entry[4].items():
                    lost_in[node].append((source, keys, time))
                    lost_out[source].append((node, keys, time))
                for target, keys in entry[5].items():
                    lost_out[node].append((target, keys, time))
                    lost_in[target].append((node, keys, time))
            elif kind == LINK:
                self.links[entry[2:5]].append(time)
            elif kind == UNLINK:
                lost_out[node].append((entry[3], {entry[4]: entry[5]}, time))
                lost_in[entry[3]].append((node, {entry[4]: entry[5]}, time))
            elif kind == SET:
                self.older[node].append((time, entry[3]))
            elif kind == INFO:
                self.older_info[entry[1]].append((time, entry[2]))

    def exists(self, node: Node, time: int) -> bool:
        return self.born.get(node, -1) < time <= self.died.get(node, inf)

    def neighbours(self, node: Node, side: int, present: Neighbours, time: int) -> Neighbours:
        """A node's predecessors (side 0) or successors (side 1) at that time."""
        spans = self._wide.get((node, side)) or self._spans(node, side, present)
        if len(spans) > _WIDE:
            self._wide[node, side] = spans
        found: Neighbours = {}
        for start, end, other, keys in spans:
            if start < time <= end:
                found[other] = found[other] | keys if other in found else keys
        return found

    def _spans(self, node: Node, side: int, present: Neighbours) -> list[_Span]:
        spans: list[_Span] = []
        lasting = ((other, keys, inf) for other, keys in present.items())
        for other, keys, end in chain(self.lost[side].get(node, ()), lasting):
            ends, born = (node, other) if side else (other, node), self.born.get(other, -1)
            for key, data in keys.items():
                links = self.links.get((*ends, key), ())
                latest = bisect_left(links, end)
                start = max(born, links[latest - 1]) if latest else born
                spans.append((start, end, other, {key: data}))
        return spans


def _at(changes: Iterable[tuple[int, T]], time: int) -> T | None:
    """What a node or graph held then; None if that is what it still holds."""
    return next((held for changed, held in changes if changed >= time), None)


class _Table(Mapping[Node, T]):
    """One of a past block's three tables, filled as it is read."""

    def __init__(self, block: PastBlock, look_up: Callable[[Node], T]) -> None:
        self.block, self.look_up = block, look_up
        self.rows: dict[Node, T] = {}

    def __getitem__(self, node: Node) -> T:
        if node not in self.rows:
            if not self.block.holds(node):
                raise KeyError(node)
            self.rows[node] = self.look_up(node)
        return self.rows[node]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.block.members)

    def __len__(self) -> int:
        return len(self.block.members)


class PastBlock(Block):
    """A `Block` that reads from the history. Only listing all its nodes costs its full size."""

    def __init__(
        self, history: History, graph: Graph, time: int, parent: Self | None, owner: Node | None
    ) -> None:
        super().__init__(history.last_state(graph), parent, owner)
        self.history, self.key, self.time = history, graph, time
        index, (nodes, pred, succ) = history.index, tables(self.graph)
        self._present, older = nodes, index.older
        self.info = _at(index.older_info.get(graph, ()), time) or self.info
        self.types = history.types[graph]  # a value's type is the same at every time
        past: Any = (
            _Table(self, lambda n: _at(older.get(n, ()), time) or index.latest.get(n) or nodes[n]),
            _Table(self, lambda n: index.neighbours(n, 0, pred.get(n, {}), time)),
            _Table(self, lambda n: index.neighbours(n, 1, succ.get(n, {}), time)),
        )
        self.nodes, self.pred, self.succ = past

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
        index = self.history.index
        died = index.died.get(node)
        here = node in self._present if died is None else self.history.entries[died][1] is self.key
        return here and index.exists(node, self.time)

    @cached_property
    def members(self) -> list[Node]:
        ever = chain(self._present, self.history.index.gone.get(self.key, ()))
        return sorted(filter(self.holds, ever), key=_age)

    def _open(self, graph: Graph, owner: Node | None) -> Self:
        return type(self)(self.history, graph, self.time, self, owner)
