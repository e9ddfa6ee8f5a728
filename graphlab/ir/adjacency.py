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

_STAMP = "graphlab"


def tables(graph: nx.MultiDiGraph) -> tuple[Nodes, Adjacency, Adjacency]:
    """Node data, predecessors and successors. Both directions share each edge's key dict."""
    return graph._node, graph._pred, graph._succ


def stamp(graph: nx.MultiDiGraph) -> object:
    """Mark the graph's present structure. Any NetworkX call that edits it removes the mark."""
    graph.__networkx_cache__.clear()
    return graph.__networkx_cache__.setdefault(_STAMP, object())


def stamp_of(graph: nx.MultiDiGraph) -> object | None:
    """The mark that `stamp` left, or None after an edit by hand."""
    return graph.__networkx_cache__.get(_STAMP)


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
