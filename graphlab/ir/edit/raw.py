"""Edits for passes that vouch for order themselves, inside `edit.step(name, raw=True)`."""

from __future__ import annotations

from collections.abc import Iterable

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.journal import Origin
from graphlab.ir.graph import OUTER, outer_ports
from graphlab.ir.terms import Call
from graphlab.ir.values import Value


def build(
    edit: Editor,
    term: object,
    order: float,
    hint: str,
    into: Node | None = None,
    origin: Origin | None = None,
) -> Node:
    """Add the ops and constants of a term, and return its value: `into`, which nothing writes.

    The new values, `edit.replacer.fresh`, get no types, as the graph may be half changed.
    """
    replacer = edit.replacer
    replacer.begin((), order, hint)
    replacer.origin = origin
    if into is not None:
        assert isinstance(term, Call)
        replacer.claims[term] = [(0, into)]
    return replacer.value_of(term)


def copy_into(
    edit: Editor, source: Node, target: Node, order: float, origin: Origin | None = None
) -> None:
    """Have the format's copy op write `target`."""
    if not edit.dialect.copy_op:
        raise Decline(f"the format has no op that could copy {edit.describe(source)}", "opset")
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
        data = edit.nodes[old].copy()
        data.pop("value", None)
        edit.set_data(old, data)
        copy_into(edit, new, old, 0)
    else:
        edit.remove_node(old)


def captured(edit: Editor, var: Node) -> Node:
    """A value of the outermost block as a nested one sees it, with stand-ins added on the way."""
    outside, owner = edit.parent, edit.owner
    if outside is None or owner is None:
        return var
    var = captured(outside, var)
    reads, writes = outer_ports(outside.pred[owner]), outer_ports(outside.succ[owner])
    index = next((index for index in reversed(reads) if reads[index] == var), None)
    if index is None:
        index = max((*reads, *writes), default=-1) + 1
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
    edit.replacer.begin((), 0, "")
    for var in values:
        if var in edit.nodes and not edit.succ[var]:
            edit.replacer.release(var)
