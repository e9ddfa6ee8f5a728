"""The one place that names NetworkX's private dictionaries.

Its public views cost more than a whole rewrite, so hot paths work on the three plain dicts.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast

import networkx as nx

if TYPE_CHECKING:
    from graphlab.ir.weights import Tensor

    Graph: TypeAlias = nx.MultiDiGraph[int, "NodeData", "EdgeData"]
else:
    Graph = nx.MultiDiGraph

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
Neighbours = dict[Node, dict[Port, EdgeData]]
Adjacency = dict[Node, Neighbours]

_SELDOM = 1000  # collections of the youngest generation for each of the next
_VALID, _VERSION, _READ = "graphlab.valid", "graphlab.version", "graphlab.as_read"


def tables(graph: Graph) -> tuple[Nodes, Adjacency, Adjacency]:
    """Node data, predecessors and successors. Both directions share each edge's key dict."""
    return graph._node, graph._pred, graph._succ  # type: ignore[attr-defined]


class WatchedNodes(Graph):
    """A graph that knows whether anything has asked for its nodes, and so may have changed them."""

    unseen: object = None  # whatever is put here goes at the first look

    @property
    def _node(self) -> Nodes:
        self.unseen = None
        return peek_nodes(self)

    @_node.setter
    def _node(self, nodes: Nodes) -> None:
        vars(self)["_node"] = nodes
        self.watch(None)

    def watch(self, mark: object) -> None:
        """Keep `mark` in `unseen` until the next look."""
        vars(self).pop("nodes", None)  # NetworkX's cached view would get past the property
        self.unseen = mark


def peek_nodes(graph: Graph) -> Nodes:
    """The node table, for a reader that changes nothing and hands no node's attributes on."""
    nodes: Nodes = vars(graph)["_node"]
    return nodes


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


def overwrite(graph: Graph, source: Graph) -> None:
    """Give a graph the contents of another, which must not be used afterwards."""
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
