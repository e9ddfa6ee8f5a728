"""The one place that names NetworkX's private dictionaries.

Its public views cost more than a whole rewrite, so hot paths work on the three plain dicts.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from inspect import getattr_static
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast

import networkx as nx

if TYPE_CHECKING:
    from networkx.classes.reportviews import NodeView

    from graphlab.ir.weights import Tensor

    Graph: TypeAlias = nx.MultiDiGraph[int, "NodeData", "EdgeData"]

    # NetworkX's algorithms are declared for untyped attributes only, so a program has to be both.
    class _Base(nx.MultiDiGraph[int, Any, Any]):
        @cached_property
        def nodes(self) -> NodeView[int, NodeData, EdgeData]: ...

else:
    Graph = _Base = nx.MultiDiGraph

Node = int
# A position, or (slot, index) where a format names its inputs. An edge between ops has "after".
Port = int | tuple[str, int] | str
Dim = int | str | None  # a size, a named unknown size, or an unknown size
Shape = tuple[Dim, ...]
Attrs = dict[str, Any]  # an op's attributes by name


class NodeData(TypedDict, total=False):
    """The attributes of an op node or a var node. docs/architecture.md says what each means."""

    kind: Literal["op", "var"]
    name: str
    meta: dict[str, Any]
    # An op
    op: str
    attrs: Attrs
    order: float
    blocks: dict[str, Graph]
    # A value
    dtype: str | None
    shape: Shape | None
    value: Tensor
    initial: Tensor
    storage: str
    version: int
    outer: int
    ambient: bool
    phantom: bool


class EdgeData(TypedDict, total=False):
    """The attributes of an edge: the storage whose uses it orders, if it does."""

    storage: str


class GraphData(TypedDict, total=False):
    """The attributes of a program or a block."""

    dialect: str
    inputs: Sequence[Node]
    outputs: Sequence[Node]
    state: Sequence[Node]
    next_id: int
    functions: dict[str, Graph]
    opsets: dict[str, int]
    meta: dict[str, Any]


Nodes = dict[Node, NodeData]
Edges = dict[Port, EdgeData]  # all those from one node to another: NetworkX's "key dict"
Neighbours = dict[Node, Edges]
Adjacency = dict[Node, Neighbours]

_SELDOM = 1000  # collections of the youngest generation for each of the next
_VALID, _VERSION, _READ = "graphlab.valid", "graphlab.version", "graphlab.as_read"


def tables(graph: Graph) -> tuple[Nodes, Adjacency, Adjacency]:
    """Node data, predecessors and successors. `Edges` may be shared: replace them, never edit."""
    return graph._node, vars(graph)["_pred"], vars(graph)["_succ"]  # type: ignore[attr-defined]


def set_edge(
    pred: Adjacency, succ: Adjacency, source: Node, target: Node, key: Port, data: EdgeData | None
) -> None:
    """Add an edge, or remove it if `data` is None."""
    keys = {**succ[source].get(target, {})}
    if data is None:
        keys.pop(key, None)
    else:
        keys[key] = data
    if keys:
        succ[source][target] = pred[target][source] = keys
    else:
        succ[source].pop(target, None)
        pred[target].pop(source, None)


@cache
def lone_edge(port: Port) -> Edges:
    """The `Edges` of two nodes that just this port joins. Most are such, so graphs share them."""
    return {port: {}}


def add_row(
    graph: Graph, node: Node, ports: Iterable[tuple[Port, Node]], own: Adjacency, other: Adjacency
) -> None:
    """Give a new node its row in the table `own`, and enter those edges in the `other`."""
    lone = lone_edge if getattr(graph, "shares_edges", False) else lone_edge.__wrapped__
    row: Neighbours
    own[node] = row = {}
    for port, var in ports:
        if var not in row:
            row[var] = other[var][node] = lone(port)
        elif len(row[var]) > 1:  # made just below, so it is not shared
            row[var][port] = {}
        else:
            row[var] = other[var][node] = {**row[var], port: {}}


def nothing() -> None:
    """What a graph that is unseen does at the first look, if no snapshot waits for that."""


class Watched(_Base):
    """A graph that gives notice before it hands out its nodes or edges, which may then change."""

    unseen: Callable[[], object] | None = None  # called at the first look at the nodes
    before_edit: Callable[[], object] | None = None  # called once, before the edges can change
    shares_edges = False  # among its nodes and with other graphs, until NetworkX reads them

    @property
    def _node(self) -> Nodes:
        if (due := self.unseen) is not None:
            due()
            self.unseen = None
        return peek_nodes(self)

    @_node.setter
    def _node(self, nodes: Nodes) -> None:
        vars(self)["_node"] = nodes
        self.watch(None)

    def watch(self, due: Callable[[], object] | None) -> None:
        """Have `due` called at the next look. Nothing else may hold the nodes' attributes."""
        vars(self).pop("nodes", None)  # NetworkX's cached view would get past the property
        self.unseen = due

    def announce_edit(self) -> None:
        """Call `before_edit`, if that is still due."""
        due, self.before_edit = self.before_edit, None
        if due is not None:
            due()

    def unshare_edges(self) -> None:
        """Give each edge dicts of its own, for good."""
        if not self.shares_edges:
            return
        pred = vars(self)["_pred"]
        with collector_paused():
            for node, row in successors(self).items():
                for target, keys in row.items():
                    row[target] = pred[target][node] = own = {}
                    for key in keys:
                        own[key] = {**keys[key]}
        self.shares_edges = False

    def copy_edges(self, source: Graph) -> None:
        """Give a new graph the edges of another."""
        for name in ("_pred", "_succ"):
            rows = vars(source)[name]
            copy = dict.copy if viewed(source) is None else dict
            vars(self)[name].update(zip(rows, map(copy, rows.values())))
        self.shares_edges = True
        if not getattr(source, "shares_edges", False):
            self.unshare_edges()


def _announce(name: str, notice: Callable[[Watched], None]) -> None:
    """Have `notice` called whenever this member of NetworkX's graph is asked for."""
    member = getattr_static(Watched, name)

    def get(graph: Watched) -> object:
        notice(graph)
        return vars(graph)[name] if name in vars(graph) else member.__get__(graph, type(graph))

    def put(graph: Watched, value: object) -> None:
        vars(graph)[name] = value  # as `nx.freeze` does to the methods

    setattr(Watched, name, property(get, getattr(member, "__set__", put)))


def _before_adjacency(graph: Watched) -> None:
    graph.announce_edit()
    graph.unshare_edges()


# NetworkX's other edits go through these; `nx.set_edge_attributes` through `edges` and `_adj`.
_NODE_EDITS = ("add_node", "add_nodes_from", "remove_node", "remove_nodes_from", "clear")
for _name in (*_NODE_EDITS, "add_edge", "remove_edge", "clear_edges", "edges"):
    _announce(_name, Watched.announce_edit)
_announce("_adj", _before_adjacency)
_announce("_pred", Watched.unshare_edges)
_announce("_succ", Watched.unshare_edges)


@contextmanager
def unwatched(graph: Graph) -> Iterator[None]:
    """Looks in here do not count: they are by code that hands no node's attributes to a user."""
    if not isinstance(graph, Watched) or (due := graph.unseen) is None:
        yield
        return
    graph.unseen = None
    try:
        yield
    finally:
        graph.watch(due)


def peek_nodes(graph: Graph) -> Nodes:
    """The node table, for a reader that changes nothing and hands no node's attributes on."""
    nodes: Nodes = vars(graph)["_node"]
    return nodes


def successors(graph: Graph) -> Adjacency:
    """The third of the `tables`, with no look at the nodes."""
    found: Adjacency = vars(graph)["_succ"]
    return found


def without_edges(info: GraphData, nodes: Nodes) -> Graph:
    """A graph around these very dicts, of which only they may be read."""
    graph = Graph()
    vars(graph).update(graph=info, _node=nodes)
    return graph


def info_of(graph: Graph) -> GraphData:
    """A graph's own attributes, `graph.graph`, with their types."""
    return cast(GraphData, graph.graph)


def viewed(graph: Graph) -> Graph | None:
    """The graph of which this one is a NetworkX view, if it is one."""
    return getattr(graph, "_graph", None)


def underlying(graph: Graph) -> Graph:
    """The graph itself, or the one behind a view or a view of views."""
    whole = viewed(graph)
    return graph if whole is None else underlying(whole)


# NetworkX empties a graph's cache in every call that edits it, so a mark kept there tells
# whether the graph was edited by hand since.


def mark_valid(graph: Graph) -> None:
    """Vouch for the graph's nodes and edges."""
    graph.__networkx_cache__[_VALID] = True


def is_marked_valid(graph: Graph) -> bool:
    """Whether only a `Builder` and editors have made the graph's nodes and edges."""
    return bool(graph.__networkx_cache__.get(_VALID))


def mark_as_read(graph: Graph) -> None:
    """Mark the graph as what a file holds. No copy and no result of a pass has the mark."""
    graph.__networkx_cache__[_READ] = True


def mark_as_changed(graph: Graph) -> None:
    """Take away the mark of `mark_as_read`."""
    graph.__networkx_cache__.pop(_READ, None)


def is_as_read(graph: Graph) -> bool:
    """Whether the graph has the structure that its file holds."""
    return _READ in graph.__networkx_cache__


def new_version_token(graph: Graph) -> object:
    """Put a new mark on the graph's present structure. What NetworkX had cached is dropped."""
    mark = object()
    graph.__networkx_cache__ = {_VALID: is_marked_valid(graph), _VERSION: mark}
    return mark


def version_token(graph: Graph) -> object | None:
    """The mark that `new_version_token` left, or None after an edit by hand."""
    return graph.__networkx_cache__.get(_VERSION)


def overwrite(graph: Graph, source: Watched) -> None:
    """Give a graph the contents of another, which must not be used afterwards."""
    source.unshare_edges()
    for own, other in zip((*tables(graph), graph.graph), (*tables(source), source.graph)):
        assert isinstance(own, dict) and isinstance(other, dict)
        own.clear()
        own.update(other)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cycle collector, which would walk a large graph's dicts again and again.

    It is for our own code, which makes few cycles. A user's runs under `collector_slowed`.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > 10_000 and not gc.get_freeze_count():
            # Moves the new objects to the oldest generation without walking them.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


@contextmanager
def collector_slowed() -> Iterator[None]:
    """Have the cycle collector free young garbage as ever, but seldom walk what has lasted."""
    young, middle, old = gc.get_threshold()
    if middle >= _SELDOM:
        yield
        return
    gc.set_threshold(young, _SELDOM, old)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
