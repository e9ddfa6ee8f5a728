"""Dead code elimination: removes what no output depends on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import networkx as nx

from graphlab.ir.adjacency import Graph, Node, tables
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import OUTER, index_of, is_outer
from graphlab.rewrite.registry import graph_pass


@graph_pass(each_block=False, trusted=True)
def dce(edit: Editor) -> None:
    """Dead code elimination: remove the ops, constants and functions that no output depends on.
    Inputs and ops with effects always stay.

    Each connected group of dead ops is one step.
    """
    if not edit.info.get("outputs") and edit.protected <= set(edit.info.get("state", ())):
        edit.note("left the program alone, because it names no outputs")
        return
    # Inner blocks go first: what they stop reading may then be dead outside.
    for block in reversed(list(edit.walk())):
        for owner in block.owners():
            drop_unused_captures(block, owner)
        for group in connected_groups(block, _dead_ops(block)):
            with block.step():
                for op in reversed(group):
                    if op in block.nodes:
                        block.remove(op)
        constants = [var for var, data in block.nodes.items() if "value" in data]
        if unused := [var for var in constants if _is_unused(block, var)]:
            with block.step():
                for var in unused:
                    block.remove_node(var)
    if (defined := edit.info.get("functions")) and len(used := used_functions(edit)) < len(defined):
        with edit.step():
            edit.set_info(functions=used)


def connected_groups(block: Block, ops: Iterable[Node]) -> list[list[Node]]:
    """Ops split into the groups that feed one another. Both keep the given order."""
    chosen = dict.fromkeys(ops)
    joined = nx.utils.UnionFind(chosen)
    for op in chosen:
        for var in block.inputs(op).values():
            if (producer := block.producer(var)) in chosen:
                joined.union(producer, op)
    groups: dict[Node, list[Node]] = {}
    for op in chosen:
        groups.setdefault(joined[op], []).append(op)
    return list(groups.values())


def _dead_ops(block: Block) -> list[Node]:
    nodes, pred, succ = block.nodes, block.pred, block.succ
    live = {*block.protected, *block.info.get("inputs", ())}
    read_later = {nodes[var].get("storage") for var in block.protected}
    dead = []
    for op in reversed(block.ops()):
        if live.isdisjoint(succ[op]) and block.is_pure(op):
            # An overwrite also reaches the readers of another view of that memory.
            written = {nodes[var].get("storage") for var in succ[op]} - {None}
            if read_later.isdisjoint(written) or not block.dialect.overwrites(block, op):
                dead.append(op)
                continue
        for var in pred[op]:
            if nodes[var]["kind"] == "var":
                live.add(var)
                read_later.add(nodes[var].get("storage"))
    return dead[::-1]


def _is_unused(block: Block, var: Node) -> bool:
    if block.succ[var] or var in block.protected or "storage" in block.nodes[var]:
        return False
    return var not in block.info.get("inputs", ())


def drop_unused_captures(edit: Editor, owner: Node) -> None:
    """Stop an op from reading the values that none of its blocks uses."""
    stand_ins = [
        (child, var, data["outer"])
        for child in edit.children(owner).values()
        for var, data in child.nodes.items()
        if "outer" in data
    ]
    needed = {index for child, var, index in stand_ins if not _is_unused(child, var)}
    needed |= {index_of(port) for port in edit.outputs(owner) if is_outer(port)}
    # A value that the blocks may overwrite is read too, for the runs in which they do not.
    unused = {
        index_of(port): var
        for port, var in edit.inputs(owner).items()
        if is_outer(port) and index_of(port) not in needed and "storage" not in edit.nodes[var]
    }
    if unused:
        with edit.step():
            for child, var, index in stand_ins:
                if index in unused:
                    child.remove_node(var)
            for index, var in unused.items():
                edit.unlink(var, owner, (OUTER, index))


def op_types_by_function(root: Block) -> dict[str, Counter[str]]:
    """The ops that each function holds, and under "" the program, with those in their blocks."""
    counts: dict[str, Counter[str]] = {}
    graphs = [("", root.graph), *root.info.get("functions", {}).items()]
    for name, graph in graphs:  # grows while it is walked
        ops = [data for data in tables(graph)[0].values() if "op" in data]
        counts.setdefault(name, Counter()).update(data["op"] for data in ops)
        graphs += [(name, child) for data in ops for child in data.get("blocks", {}).values()]
    return counts


def used_functions(root: Block) -> dict[str, Graph]:
    """The functions that the program calls, directly or not."""
    held: dict[str, Iterable[str]] = {f: list(ops) for f, ops in op_types_by_function(root).items()}
    called = nx.descendants(nx.from_dict_of_lists(held, nx.DiGraph), "")
    return {name: body for name, body in root.info["functions"].items() if name in called}
