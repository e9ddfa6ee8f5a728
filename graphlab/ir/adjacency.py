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

_STAMP, _SEAL, _READ = "graphlab.valid", "graphlab.seal", "graphlab.as_read"


def tables(graph: Graph) -> tuple[Nodes, Adjacency, Adjacency]:
    """Node data, predecessors and successors. Both directions share each edge's key dict."""
    return graph._node, graph._pred, graph._succ  # type: ignore[attr-defined]


def info_of(graph: Graph) -> GraphData:
    """A graph's own attributes, `graph.graph`, with their types."""
    return cast(GraphData, graph.graph)


def viewed(graph: Graph) -> Graph | None:
    """The graph of which this one is a NetworkX view, if it is one."""
    return getattr(graph, "_graph", None)


# NetworkX empties a graph's cache in every call that edits it, so a mark kept there tells
# whether the graph was edited by hand since.


def mark_valid(graph: Graph) -> None:
    """Mark the graph as valid, so that saving need not check it."""
    graph.__networkx_cache__[_STAMP] = True


def is_marked_valid(graph: Graph) -> object | None:
    """None unless the graph is marked as valid."""
    return graph.__networkx_cache__.get(_STAMP)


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
    graph.__networkx_cache__ = {_STAMP: is_marked_valid(graph), _SEAL: mark}
    return mark


def version_token(graph: Graph) -> object | None:
    """The mark that `seal` left, or None after an edit by hand."""
    return graph.__networkx_cache__.get(_SEAL)


def overwrite(graph: Graph, source: Graph) -> None:
    """Give a graph the contents of another, which must not be used afterwards."""
    own: Any
    for own, other in zip((*tables(graph), graph.graph), (*tables(source), source.graph)):
        own.clear()
        own.update(other)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cycle collector, which would walk a large graph's dicts again and again."""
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
