"""The one place that names NetworkX's private dictionaries.

Its public views cost more than a whole rewrite, so hot paths work on the three plain dicts.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import networkx as nx

Node = int
Port = Any  # a position, or (slot, index) where a format names its inputs
Data = dict[str, Any]
Nodes = dict[Node, Data]
Neighbours = dict[Node, dict[Port, Data]]
Adjacency = dict[Node, Neighbours]

_STAMP, _SEAL, _READ = "graphlab.valid", "graphlab.seal", "graphlab.as_read"


def tables(graph: nx.MultiDiGraph) -> tuple[Nodes, Adjacency, Adjacency]:
    """Node data, predecessors and successors. Both directions share each edge's key dict."""
    return graph._node, graph._pred, graph._succ


def viewed(graph: nx.MultiDiGraph) -> nx.MultiDiGraph | None:
    """The graph of which this one is a NetworkX view, if it is one."""
    return getattr(graph, "_graph", None)


# NetworkX empties a graph's cache in every call that edits it, so a mark kept there tells
# whether the graph was edited by hand since.


def stamp(graph: nx.MultiDiGraph) -> None:
    """Mark the graph as valid, so that saving need not check it."""
    graph.__networkx_cache__[_STAMP] = True


def stamp_of(graph: nx.MultiDiGraph) -> object | None:
    """None unless the graph is marked as valid."""
    return graph.__networkx_cache__.get(_STAMP)


def mark_as_read(graph: nx.MultiDiGraph) -> None:
    """Mark the graph as what a file holds. No copy and no result of a pass has the mark."""
    graph.__networkx_cache__[_READ] = True


def mark_as_changed(graph: nx.MultiDiGraph) -> None:
    """Take away the mark of `mark_as_read`."""
    graph.__networkx_cache__.pop(_READ, None)


def is_as_read(graph: nx.MultiDiGraph) -> bool:
    """Whether the graph has the structure that its file holds."""
    return _READ in graph.__networkx_cache__


def seal(graph: nx.MultiDiGraph) -> object:
    """Put a new mark on the graph's present structure. What NetworkX had cached is dropped."""
    mark = object()
    graph.__networkx_cache__ = {_STAMP: stamp_of(graph), _SEAL: mark}
    return mark


def seal_of(graph: nx.MultiDiGraph) -> object | None:
    """The mark that `seal` left, or None after an edit by hand."""
    return graph.__networkx_cache__.get(_SEAL)


def overwrite(graph: nx.MultiDiGraph, source: nx.MultiDiGraph) -> None:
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
