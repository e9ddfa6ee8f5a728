"""Copies some or all nodes of a block into a graph of their own.

It reads through a `Block`, so it works on a past one too, at a cost that depends only on what is
copied. With `new_id` the copies get new ids, as they need for use in the same program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from graphlab.ir.adjacency import Node, NodeData, info_of, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import ENDS, Graph, Program, all_graphs, copy_data, highest_id, op_counts

NewId = Callable[[], Node] | None


def copied_data(block: Block, node: Node, new_id: NewId = None) -> NodeData:
    """A copy of a node's attributes, and of the blocks that it holds."""
    data = copy_data(block.nodes[node])
    if "blocks" in data:
        children = block.children(node).items()
        data["blocks"] = {name: copy_whole(child, new_id) for name, child in children}
    return data


def copy_nodes(
    block: Block, chosen: Iterable[Node], new_id: NewId = None
) -> tuple[Program, dict[Node, Node]]:
    """A graph of these nodes with the edges between them, and the id that each has there."""
    graph = Program(dialect=block.dialect.name)
    nodes, pred, succ = tables(graph)
    ids = {node: new_id() if new_id else node for node in chosen}
    for node, new in ids.items():
        nodes[new], pred[new], succ[new] = copied_data(block, node, new_id), {}, {}
    # Edges are found from the ops' side: a value may have any number of readers left behind.
    for node, new in ids.items():
        if "op" in nodes[new]:
            for own, other, row in ((pred, succ, block.pred), (succ, pred, block.succ)):
                for neighbour, keys in row[node].items():
                    if neighbour in ids:
                        edges = {port: data.copy() for port, data in keys.items()}
                        own[new][ids[neighbour]] = other[ids[neighbour]][new] = edges
    return graph, ids


def copy_whole(block: Block, new_id: NewId = None) -> Program:
    """A copy of a nested block or a function, with its inputs and outputs."""
    graph, ids = copy_nodes(block, block.nodes, new_id)
    info = info_of(graph)
    info.update(block.info)
    for role in ENDS:
        if role in info:
            info[role] = tuple(ids[var] for var in info[role])
    return graph


def extract(block: Block, ops: Iterable[Node], outputs: Sequence[Node]) -> Program:
    """A program of these ops with these outputs. Nodes keep their ids, names and edges.

    What the ops read from elsewhere stays a constant if it is one, and else becomes an input, in
    order of first use.
    """
    chosen, inputs = dict.fromkeys(ops), []
    near = [*(node for op in chosen for node in (*block.pred[op], *block.succ[op])), *outputs]
    values = [node for node in dict.fromkeys(near) if block.nodes[node]["kind"] == "var"]
    result, _ = copy_nodes(block, [*chosen, *values])
    nodes, pred, _ = tables(result)
    for var in values:
        data = nodes[var]
        data["dtype"], data["shape"] = block.declared_type(var)
        if not pred[var]:
            for key in data.keys() & {"outer", "ambient", "initial", "value"}:
                del cast("dict[str, object]", data)[key]
            if (weight := block.weight(var)) is None:
                inputs.append(var)
            else:
                data["value"], data["shape"] = weight, tuple(weight.shape)
    info = info_of(result)
    info.update(block.root.info)
    info.pop("state", None)
    info["inputs"], info["outputs"] = tuple(inputs), tuple(outputs)
    if info.pop("functions", None) is not None:
        info["functions"] = called_functions(block.root, result)
    info["next_id"] = max(info.get("next_id", 0), highest_id(*all_graphs(result)) + 1)
    return result


def called_functions(root: Block, program: Program) -> dict[str, Graph]:
    """Copies of the functions that a program calls, directly or not, in their own order."""
    defined, copies, callers = root.info["functions"], {}, [program]
    for caller in callers:  # grows while it is walked
        for name in op_counts(caller):
            if name in defined and name not in copies:
                copies[name] = copy_whole(root.function(name))
                callers.append(copies[name])
    return {name: copies[name] for name in defined if name in copies}
