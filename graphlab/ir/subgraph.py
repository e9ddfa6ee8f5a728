"""Copies some ops of a block into a small program of their own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.edit.journal import highest_id
from graphlab.ir.graph import Program, all_graphs, copy_program

_PLACE_KEYS = ("outer", "ambient", "initial", "value")


def extract(block: Block, ops: Iterable[Node], outputs: Sequence[Node]) -> Program:
    """A program of these ops with these outputs. Nodes keep their ids, names and edges.

    What the ops read from elsewhere stays a constant if it is one, and else becomes an input, in
    order of first use. It works on a past block too, at a cost that depends only on `ops`.
    """
    chosen = dict.fromkeys(ops)
    info = block.root.info
    result = Program(**{k: v for k, v in info.items() if k not in ("functions", "state")})
    inputs = []

    def add_var(var: Node) -> None:
        data: NodeData = block.nodes[var] | block.declared_type(var)._asdict()
        if chosen.keys().isdisjoint(block.pred[var]):
            data = {key: value for key, value in data.items() if key not in _PLACE_KEYS}
            if (weight := block.weight(var)) is None:
                inputs.append(var)
            else:
                data.update(value=weight, shape=tuple(weight.shape))
        result.add_node(var, **data)

    for op in chosen:
        data = block.nodes[op] | {"attrs": dict(block.nodes[op]["attrs"])}
        if "blocks" in data:
            data["blocks"] = {name: _whole(child) for name, child in block.children(op).items()}
        result.add_node(op, **data)
    for var in (*(n for op in chosen for n in (*block.pred[op], *block.succ[op])), *outputs):
        if var not in result and block.nodes[var]["kind"] == "var":
            add_var(var)
    for op in chosen:
        edges = [(n, op, keys) for n, keys in block.pred[op].items()]
        edges += [(op, n, keys) for n, keys in block.succ[op].items()]
        for source, target, keys in edges:
            if source in result and target in result:
                result.add_edges_from((source, target, key, dict(d)) for key, d in keys.items())
    result.graph.update(inputs=tuple(inputs), outputs=tuple(outputs))
    if "functions" in info:
        result.graph["functions"] = _called(block.root, result)
    result.graph["next_id"] = max(info.get("next_id", 0), highest_id(result) + 1)
    return result


def _called(root: Block, program: Program) -> dict[str, Program]:
    """Copies of the functions that a program calls, directly or not, in their own order."""
    defined, copies, callers = root.info["functions"], {}, [program]
    for caller in callers:  # grows while it is walked
        for name in {op for graph in all_graphs(caller) for _, op in graph.nodes(data="op")}:
            if name in defined and name not in copies:
                copies[name] = _whole(root.function(name))
                callers.append(copies[name])
    return {name: copies[name] for name in defined if name in copies}


def _whole(block: Block) -> Program:
    """A copy of a nested block, as this view of it sees it."""
    if isinstance(block.nodes, dict):
        return copy_program(block.graph)
    result = Program(**block.info)
    for node, data in block.nodes.items():
        result.add_node(node, **data)
        if "blocks" in data:
            children = block.children(node).items()
            result.nodes[node]["blocks"] = {name: _whole(child) for name, child in children}
    for node in block.nodes:
        for target, keys in block.succ[node].items():
            result.add_edges_from((node, target, key, dict(data)) for key, data in keys.items())
    return result
