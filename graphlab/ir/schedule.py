"""The stable order in which a block's ops are saved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import inf

import networkx as nx

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Adjacency, Node, Nodes, tables
from graphlab.ir.graph import AFTER, Graph, describe


def position(nodes: Nodes, op: Node) -> tuple[float, int]:
    """A sort key for program order. Ops added by hand, with no `order`, come last."""
    return nodes[op].get("order", inf), op if type(op) is int else -1


def in_program_order(nodes: Nodes, ops: Iterable[Node]) -> list[Node]:
    """Ops sorted by `position`, given in the order in which the graph holds them."""
    return sorted(ops, key=lambda op: nodes[op].get("order", inf))


def ops_before(pred: Adjacency, op: Node) -> list[Node]:
    """The ops that must run directly before this one."""
    found: list[Node] = []
    for neighbour, keys in pred[op].items():
        if AFTER in keys:
            found.append(neighbour)
        else:
            found += pred[neighbour]
    return found


def ops_after(succ: Adjacency, op: Node) -> list[Node]:
    """The ops that must run directly after this one."""
    return ops_before(succ, op)


def schedule(graph: Graph) -> list[Node]:
    """One block's ops in a topological order that stays closest to their `order` attributes.

    Raises GraphlabError if there is a cycle.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Neg(Relu(x))")
    >>> [g.nodes[op]["op"] for op in schedule(g)]
    ['Relu', 'Neg']
    """
    if not isinstance(graph, nx.MultiDiGraph):
        raise GraphlabError(f"expected a program graph, got {type(graph).__name__}")
    nodes, pred, _ = tables(graph)
    try:
        return list(scheduled(nodes, pred))
    except (KeyError, TypeError, ValueError) as error:
        raise GraphlabError("a node lacks its 'kind', or its 'order' is no number") from error


def scheduled(nodes: Nodes, pred: Adjacency) -> Iterator[Node]:
    """`schedule` on a graph's tables, lazily: a writer finds each op still in the CPU's cache."""
    done: set[Node] = set()
    order = {n: data.get("order", inf) for n, data in nodes.items() if data["kind"] == "op"}
    for op in sorted(order, key=order.__getitem__):
        for neighbour, keys in pred[op].items():
            for earlier in (neighbour,) if AFTER in keys else pred[neighbour]:
                if earlier not in done:
                    yield from _pull_forward(nodes, pred, op, done)
        if op not in done:
            done.add(op)
            yield op


def _pull_forward(nodes: Nodes, pred: Adjacency, start: Node, done: set[Node]) -> Iterator[Node]:
    def waiting_for(op: Node) -> list[Node]:
        return sorted(ops_before(pred, op), key=lambda n: position(nodes, n), reverse=True)

    path, on_path = [(start, waiting_for(start))], {start}
    while path:
        op, waiting = path[-1]
        if not waiting:
            path.pop()
            on_path.remove(op)
            done.add(op)
            yield op
        elif (earlier := waiting.pop()) in on_path:
            raise GraphlabError(f"{describe(nodes[earlier], earlier)} is on a cycle")
        elif earlier not in done:
            on_path.add(earlier)
            path.append((earlier, waiting_for(earlier)))
