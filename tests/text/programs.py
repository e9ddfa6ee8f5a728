"""Compares programs node by node, without the help of the text form."""

import numpy as np

import graphlab as gl
from graphlab.ir.weights import MissingWeight, Weight, dtype_name


def plain(value):
    if isinstance(value, MissingWeight):
        return "missing", value.dtype_name, value.shape, value.why
    if isinstance(value, np.ndarray | Weight):
        array = np.asarray(value)
        content = array.tolist() if dtype_name(array.dtype) == "string" else array.tobytes()
        return dtype_name(array.dtype), array.shape, content
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return contents(value) if hasattr(value, "nodes") else repr(value)


def contents(graph):
    """All that a program holds, with its nodes numbered by their place in it."""
    ops = gl.schedule(graph)
    ids = {op: place for place, op in enumerate(ops)}
    for var, data in graph.nodes(data=True):
        if data["kind"] == "var":
            writers = sorted(
                repr((ids[op], port)) for op, _, port in graph.in_edges(var, keys=True)
            )
            ids[var] = (data["name"], data.get("outer"), *writers)
    nodes = {ids[n]: plain(data | {"order": 0}) for n, data in graph.nodes(data=True)}
    assert len(nodes) == len(graph)
    edges = {
        (ids[a], ids[b], k): plain(data) for a, b, k, data in graph.edges(data=True, keys=True)
    }
    ends = {
        end: [ids[v] for v in graph.graph.get(end, ())] for end in ("inputs", "outputs", "state")
    }
    return nodes, edges, plain(graph.graph | {"next_id": 0} | ends)
