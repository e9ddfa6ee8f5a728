"""Edits for passes that vouch for order themselves, inside `edit.step(name, raw=True)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphlab.ir.adjacency import Node, NodeData, Port, tables
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.journal import Origin
from graphlab.ir.graph import OUTER, Graph, Program, is_outer
from graphlab.ir.terms import Call
from graphlab.ir.values import Value


def build(
    edit: Editor,
    term: Any,
    order: float,
    hint: str,
    into: Node | None = None,
    origin: Origin | None = None,
) -> Node:
    """Add the ops and constants of a term, and return its value: `into`, which nothing writes.

    The new values are in `edit.splice.fresh`. They get no types, as the graph may be half changed.
    """
    splice = edit.splice
    splice.begin((), order, hint)
    splice.origin = origin
    if into is not None:
        splice.claims[term] = [(0, into)]
    return splice.value_of(term)


def copy_into(
    edit: Editor, source: Node, target: Node, order: float, origin: Origin | None = None
) -> None:
    """Have the format's copy op write `target`."""
    copy = Call(edit.dialect.copy_op, (Value(edit, source),), {})
    build(edit, copy, order, edit.nodes[target]["name"], target, origin)


def move_input(edit: Editor, op: Node, port: Port, old: Node, new: Node) -> None:
    """Let one port of an op read another value."""
    data = edit.pred[op][old][port]
    edit.unlink(old, op, port)
    edit.link(new, op, port, **data)


def move_readers(edit: Editor, old: Node, new: Node) -> None:
    """Let every reader of one value read another."""
    for reader, ports in list(edit.succ[old].items()):
        for port in ports:
            move_input(edit, reader, port, old, new)


def stand_in_for(edit: Editor, old: Node, new: Node) -> None:
    """Let one value take the place of a constant, or of the result of an op that states one."""
    move_readers(edit, old, new)
    for op in list(edit.pred[old]):
        edit.remove_node(op)
    if old in edit.protected:
        edit.set_data(old, {key: v for key, v in edit.nodes[old].items() if key != "value"})
        copy_into(edit, new, old, 0)
    else:
        edit.remove_node(old)


def captured(edit: Editor, var: Node) -> Node:
    """A value of the outermost block as a nested one sees it, with stand-ins added on the way."""
    outside, owner = edit.parent, edit.owner
    if outside is None or owner is None:
        return var
    var = captured(outside, var)
    indices = {v: port[1] for port, v in outside.inputs(owner).items() if is_outer(port)}
    index = indices.get(var)
    if index is None:
        ports = (*outside.inputs(owner), *outside.outputs(owner))
        index = max((port[1] for port in ports if is_outer(port)), default=-1) + 1
        outside.link(var, owner, (OUTER, index))
    for node, data in edit.nodes.items():
        if data.get("outer") == index:
            return node
    name = outside.nodes[var]["name"]
    return edit.add_node(
        {"kind": "var", "name": name, "dtype": None, "shape": None, "outer": index}
    )


def release_unread(edit: Editor, values: Iterable[Node]) -> None:
    """Remove those values that nothing reads any more, and what only they needed."""
    edit.splice.begin((), 0, "")
    for var in values:
        if var in edit.nodes and not edit.succ[var]:
            edit.splice.release(var)


def copied_data(block: Block, node: Node, new_id: Callable[[], Node]) -> NodeData:
    """A node's attributes for use elsewhere in the program: its blocks get ids of their own."""
    data = block.nodes[node].copy()
    if "attrs" in data:
        data["attrs"] = data["attrs"].copy()
    if "blocks" in data:
        children = block.children(node).items()
        data["blocks"] = {name: _renumbered(child, new_id) for name, child in children}
    return data


def _renumbered(block: Block, new_id: Callable[[], Node]) -> Graph:
    graph, ids = copy_nodes(block, list(block.nodes), new_id)
    graph.graph.update(block.info)
    for role in block.info.keys() & {"inputs", "outputs", "state"}:
        graph.graph[role] = tuple(ids[var] for var in block.info[role])
    return graph


def copy_nodes(
    block: Block, chosen: Sequence[Node], new_id: Callable[[], Node]
) -> tuple[Program, Mapping[Node, Node]]:
    """A graph of these nodes under new ids, with the edges between them, and the new ids."""
    graph = Program(dialect=block.dialect.name)
    nodes, pred, succ = tables(graph)
    ids = {node: new_id() for node in chosen}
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
