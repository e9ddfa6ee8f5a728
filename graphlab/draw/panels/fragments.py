"""Makes a NetworkX subgraph, a view or a half-edited program fit to draw."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import networkx as nx

from graphlab.draw.panels.value_types import known_type
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, tables, viewed
from graphlab.ir.block import Block
from graphlab.ir.check import check, check_readable
from graphlab.ir.graph import AFTER, Graph, Program, Type, index_of, is_outer
from graphlab.ir.schedule import in_program_order


class Fragment(NamedTuple):
    """What is drawn for a graph, and what the picture must add to be true to it."""

    root: Block
    notes: list[str]
    back_edges: list[tuple[Node, Node]]  # op to op, closing a cycle


def fragment_of(graph: Graph) -> Fragment:
    """A valid program as it is, and any other as a mended copy.

    Raises the GraphlabError of `check` for a node or an edge that has no meaning.
    """
    root, whole = Block(graph), viewed(graph)
    fault = _fault(graph)
    if not fault and whole is None:
        return Fragment(root, [], [])
    check_readable(graph)
    notes = [f"Not a valid program: {fault}."] if fault else []
    ends = (*root.info.get("inputs", ()), *root.info.get("outputs", ()))
    if not all(var in graph for var in ends):
        notes = ["Part of a program: some of its inputs or outputs are not here."]
    source = whole if whole is not None and not _fault(whole) else None
    if source is not None and fault:
        notes = [f"A view of {len(graph):,} of the program's {len(source):,} nodes."]
        if {data["kind"] for data in root.nodes.values()} == {"op"}:
            values = (n for op in graph for n in (*source.pred[op], *source.succ[op]))
            graph = source.subgraph([*graph, *(n for n in values if "op" not in source.nodes[n])])
            notes.append("It holds only ops, so their values are taken from the program.")
    back_edges: list[tuple[Node, Node]] = []
    root = Block(_mended(graph, set(), back_edges))
    if source is not None or _fault(root.graph):
        _fix_types(root, None if source is None else Block(source))
    if back_edges:
        notes.append("A red edge closes a cycle.")
    return Fragment(root, notes, back_edges)


def as_program(graph: Graph) -> Graph:
    """The graph as a valid program, if only its ends are missing. Otherwise raises as `check`."""
    root, notes, back_edges = fragment_of(graph)
    if notes:
        check(graph if back_edges else root.graph)
    return root.graph


def _fault(graph: Graph) -> str:
    try:
        check(graph)
    except GraphlabError as error:
        return str(error)
    return ""


def _mended(graph: Graph, outer_ports: set[int], back_edges: list[tuple[Node, Node]]) -> Program:
    """A copy with no cycle, whose inputs and outputs are the values at which it ends."""
    copy = Program(graph)
    nodes, pred, succ = tables(copy)
    for node, data in nodes.items():
        if "outer" in data and data["outer"] not in outer_ports:
            del data["outer"]
        if "blocks" in data:
            ports = set(map(index_of, filter(is_outer, chain(*pred[node].values()))))
            data["blocks"] = {k: _mended(g, ports, back_edges) for k, g in data["blocks"].items()}
    values = {n: data for n, data in nodes.items() if data["kind"] == "var"}
    given = ("value", "initial", "outer")
    inputs = [n for n, d in values.items() if not pred[n] and all(d.get(k) is None for k in given)]
    outputs = [
        n
        for n, data in values.items()
        if not succ[n] and not data.get("phantom")
        if _is_last_result(copy, n) or (not pred[n] and data.get("value") is not None)
    ]
    for role, found in {"inputs": inputs, "outputs": outputs, "state": []}.items():
        listed = (var for var in copy.graph.get(role, ()) if var in values)
        copy.graph[role] = tuple(dict.fromkeys((*listed, *found)))
    if functions := copy.graph.get("functions"):
        copy.graph["functions"] = {k: _mended(g, set(), back_edges) for k, g in functions.items()}
    back_edges += _cut_cycles(copy)
    return copy


def _is_last_result(graph: Graph, var: Node) -> bool:
    """Whether an op writes the value, and nothing reads any result of that op."""
    _, pred, succ = tables(graph)
    return any(
        not any(succ[other] for other, keys in succ[op].items() if AFTER not in keys)
        for op in pred[var]
    )


def _cut_cycles(graph: Graph) -> list[tuple[Node, Node]]:
    """Remove the edges of cycles that run against program order, and return their ops."""
    nodes, pred, _ = tables(graph)
    ops = in_program_order(nodes, (n for n, data in nodes.items() if data["kind"] == "op"))
    rank = {op: index for index, op in enumerate(ops)}
    plain: nx.DiGraph[Node] = nx.DiGraph([(a, b) for b in nodes for a in pred[b]])
    knots = nx.strongly_connected_components(plain)
    knot = {node: index for index, members in enumerate(knots) for node in members}
    cut = []
    for op in ops:
        for source in [n for n in pred[op] if knot[n] == knot[op]]:
            earlier = source if source in rank else next(iter(pred[source]))
            if rank[earlier] >= rank[op]:
                graph.remove_edges_from([(source, op)] * len(pred[op][source]))
                cut.append((earlier, op))
    return cut


def _fix_types(root: Block, whole: Block | None) -> None:
    """Inference needs all of an op's inputs, so take the whole program's types or the declared."""
    homes = {} if whole is None else whole.homes()
    for block in root.walk():
        for node, data in block.nodes.items():
            if data["kind"] == "var" and node in homes:
                block.types[node] = Type(*known_type(homes[node], node))
            elif data["kind"] == "var" and data.get("value") is None:
                block.types[node] = Type(data.get("dtype"), data.get("shape"))
