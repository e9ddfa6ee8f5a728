"""What a dialect builds an engine op from: a copy of a part, and a digest to name it by."""

from __future__ import annotations

from hashlib import sha256

import numpy as np

from graphlab.ir.adjacency import tables
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import AFTER, Graph, Program
from graphlab.ir.hooks.calls import Part
from graphlab.ir.subgraph import copy_nodes
from graphlab.ir.weights import MissingWeight, Weight


def body_of(edit: Editor, part: Part, typed: bool = False) -> Program:
    """A copy of a part as a graph of its own. With `typed`, it states the types of its inputs."""
    made = [var for op in part.ops for var, ports in edit.succ[op].items() if AFTER not in ports]
    graph, ids = copy_nodes(edit, [*part.inputs, *made, *part.ops], edit.new_id)
    nodes = tables(graph)[0]
    for position, op in enumerate(part.ops):
        nodes[ids[op]]["order"] = position
    names = None
    for var in part.inputs:
        data = nodes[ids[var]]
        for key in ("value", "initial", "ambient", "meta"):
            data.pop(key, None)  # type: ignore[misc]  # mypy wants each key spelled out
        if typed:
            data["dtype"], data["shape"] = edit.declared_type(var)
        if data.pop("outer", None) is not None and "storage" not in data:
            # A stand-in may have the name of another value of its block.
            if names is None:
                own = (edit.nodes[other] for other in (*part.inputs, *made))
                names = {d["name"] for d in own if "outer" not in d or "storage" in d}
            if data["name"] in names:
                data["name"] = edit.journal.fresh_name(data["name"])
            names.add(data["name"])
    for role, values in (("inputs", part.inputs), ("outputs", part.outputs)):
        graph.graph[role] = tuple(ids[var] for var in values)
    return graph


def digest(graph: Graph) -> bytes:
    """A hash of a graph's ops, names and types that is the same in every process."""
    return sha256(repr(_canonical(graph)).encode(errors="backslashreplace")).digest()


def _canonical(graph: Graph) -> list[object]:
    """Its nodes in the order in which it holds them, with names in the place of ids."""
    nodes, pred, succ = tables(graph)
    found: list[object] = [
        [nodes[v]["name"] for v in graph.graph[r]] for r in ("inputs", "outputs")
    ]
    for node, data in nodes.items():
        if "op" not in data:
            found += data["name"], data.get("dtype"), data.get("shape")
            if "value" in data:
                found.append(_plain(data["value"]))
            continue
        found.append(data["op"])
        for row in (pred[node], succ[node]):
            for other, ports in row.items():
                found += nodes[other].get("name"), *ports
        for name in sorted(data["attrs"]):
            found += name, _plain(data["attrs"][name])
        if "blocks" in data:
            found += [(name, _canonical(child)) for name, child in data["blocks"].items()]
    return found


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, np.ndarray | Weight) or isinstance(value, MissingWeight):
        return value
    array = np.asarray(value)
    elements = array.tolist() if array.dtype.hasobject else sha256(array.tobytes()).digest()
    return array.dtype.name, array.shape, elements
