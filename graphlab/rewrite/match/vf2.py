"""Matching by NetworkX's VF2: the textbook answer that the anchored matcher is held to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import cast

import networkx as nx

from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.rewrite.match.codegen import matcher_for
from graphlab.rewrite.match.probe import Probe
from graphlab.rewrite.match.variant import Matcher, Variant

Assignment = tuple[Node, ...]  # the real op for each op of a variant


def skeletons(variant: Variant) -> Iterator[nx.MultiDiGraph]:
    """The pattern without its input nodes, once for each order of commutative operands."""

    def is_inner(var: int) -> bool:
        return variant.vars[var].producer is not None

    orders = [
        ({}, dict(zip(op.commutative, op.commutative[::-1])))
        if op.commutative and any(map(is_inner, op.inputs.values()))
        else ({},)
        for op in variant.ops
    ]
    for swaps in product(*orders):
        graph: nx.MultiDiGraph = nx.MultiDiGraph()
        for index, (op, swap) in enumerate(zip(variant.ops, swaps)):
            graph.add_node(index, kind="op", op=op.type)
            for port, var in op.outputs.items():
                graph.add_node(~var, kind="var", op=None)  # negative, to differ from an op
                graph.add_edge(index, ~var, port, any_port=op.type is None)
            for port, var in op.inputs.items():
                if is_inner(var):
                    graph.add_edge(~var, index, swap.get(port, port), any_port=not op.type)
        yield graph


def assignments(graph: Graph, variant: Variant) -> dict[Node, set[Assignment]]:
    """Every subgraph monomorphism of the skeletons, by the op that the anchor lands on."""

    def same_node(real: NodeData, wanted: NodeData) -> bool:
        return real["kind"] == wanted["kind"] and wanted["op"] in (None, real.get("op"))

    def same_ports(real: dict[Port, object], wanted: dict[Port, dict[str, bool]]) -> bool:
        return all(port in real or edge["any_port"] for port, edge in wanted.items())

    found: dict[Node, set[Assignment]] = defaultdict(set)
    anchor = variant.anchor
    for skeleton in skeletons(variant):
        search = nx.isomorphism.MultiDiGraphMatcher(graph, skeleton, same_node, same_ports)
        for mapping in search.subgraph_monomorphisms_iter():
            real = {part: node for node, part in mapping.items()}
            found[real[anchor]].add(tuple(real[index] for index in range(len(variant.ops))))
    return found


def _surroundings(block: Block, anchor: Node, radius: int) -> Graph:
    """The nodes near an op. A value that no op writes cannot be inside a connected skeleton."""

    def neighbours(node: Node) -> Iterator[Node]:
        is_input = not block.pred[node] and block.nodes[node]["kind"] == "var"
        return iter(() if is_input else (*block.pred[node], *block.succ[node]))

    edges = nx.generic_bfs_edges(cast(nx.DiGraph, block.graph), anchor, neighbours, radius)
    return nx.MultiDiGraph(block.graph.subgraph([anchor, *(node for _, node in edges)]))


def vf2_matcher(variant: Variant, probe: Probe, accept: Matcher, static: bool) -> Matcher:
    """A matcher that offers `accept` the same bindings, in the same order, as the anchored one.

    A `static` graph is searched once. One that is being rewritten is searched around each anchor.
    """
    block = probe.block
    bindings: list[tuple[tuple[object, ...], ...]] = []
    bind = matcher_for(variant, variant.anchor, "bind", probe, lambda *b: bindings.append(b))
    everywhere = assignments(block.graph, variant) if static else None
    is_connected = nx.is_weakly_connected(next(skeletons(variant)))

    def match(anchor: Node) -> bool:
        found = everywhere
        if found is None:
            radius = 2 * len(variant.ops)
            scene = _surroundings(block, anchor, radius) if is_connected else block.graph
            found = assignments(scene, variant)
        bindings.clear()
        for given in found.get(anchor, ()):
            bind(anchor, given)
        return any(accept(*binding[1:]) for binding in sorted(bindings, key=lambda b: b[0]))

    return match
