"""An `fc` whose result is used twice.

`paddle.jit.load` in Paddle 3 runs a legacy `fc` in oneDNN. Each reader gets its own view of the
result and may overwrite it, which spoils it for the others. So the writer hands them one copy.
"""

from __future__ import annotations

from graphlab.ir.adjacency import Node, tables
from graphlab.ir.graph import AFTER, Graph


def is_shared_fc(graph: Graph, op: Node) -> bool:
    """Whether an op is such an `fc`. Being an output is one use, with or without a `fetch`."""
    nodes, _, succ = tables(graph)
    if nodes[op].get("op") != "fc":
        return False
    for var in (var for var, keys in succ[op].items() if AFTER not in keys):
        uses = sum(len(ports) for by, ports in succ[var].items() if nodes[by]["op"] != "fetch")
        if uses + (var in graph.graph.get("outputs", ())) > 1:
            return True
    return False
