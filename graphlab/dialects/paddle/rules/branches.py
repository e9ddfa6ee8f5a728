"""Takes the branch that a constant condition always takes.

PIR has one `if`. A legacy if/else is two `conditional_block`s and a `select_input`.
"""

from __future__ import annotations

from graphlab.dialects.paddle.spelling import given, kind, listed
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.editor import Editor
from graphlab.ir.graph import OUTER
from graphlab.ir.handles import Op, Value
from graphlab.rewrite.registry import graph_pass


@graph_pass
def constant_branch(edit: Editor) -> None:
    """Put the ops of the branch that always runs in the place of an `if` on a constant. A branch
    that has effects, overwrites a value or holds further blocks stays as it is.
    """
    for op in edit.find("if", "conditional_block", "select_input"):
        with edit.step():
            if kind(op) == "select_input":
                options, mask = listed(op), _constant_number(given(op, "Mask"))
                if 0 <= mask < len(options):
                    edit.replace({op: options[mask]})
            elif kind(op) == "if":
                branch = edit.children(op.node)["then" if _constant_number(given(op)) else "else"]
                results = dict(zip(op.outputs, branch.info["outputs"]))
                _inline(edit, op, branch, results)
            elif op.attr("is_scalar_condition") and len(listed(op)) == 1:
                _conditional_block(edit, op)


def _conditional_block(edit: Editor, op: Op) -> None:
    if not _constant_number(given(op)):
        edit.remove(op)
        return
    (branch,) = edit.children(op.node).values()
    state = {branch.nodes[var]["name"]: var for var in branch.info.get("state", ())}
    written = [Value(edit, var) for var in dict.fromkeys(edit.outputs(op.node).values())]
    _inline(edit, op, branch, {var: state[var.name] for var in written if var.name in state})


def _constant_number(value: Value) -> int:
    """The one number in a condition or a mask, through the casts and negations of exporters."""
    negations, is_truth = 0, False
    while not value.is_constant:
        maker = value.producer
        if maker is None or "storage" in value.block.nodes[value.node]:
            raise Decline(f"{value.name!r} is not a constant")
        if kind(maker) not in ("cast", "logical_not") or given(maker).dtype != "bool":
            raise Decline(f"{value.name!r} is not a constant")
        negations, is_truth = negations + (kind(maker) == "logical_not"), True
        value = given(maker)
    if value.value.size != 1 or "float" in value.dtype:
        raise Decline(f"{value.name!r} is not one whole number")
    number = int(value.value.item())
    return (number + negations) % 2 if is_truth else number


def _inline(edit: Editor, owner: Op, branch: Editor, results: dict[Value, Node]) -> None:
    """Copy a branch's ops beside their owner, and let their results stand for the owner's."""
    captured, ops = edit.inputs(owner.node), branch.ops()
    values = {var: data for var, data in branch.nodes.items() if data["kind"] == "var"}
    copies = {
        var: captured[OUTER, data["outer"]] for var, data in values.items() if "outer" in data
    }
    touched = [*values.values(), *(edit.nodes[var] for var in copies.values())]
    if branch.owners() or not all(map(branch.is_pure, ops)):
        raise Decline("the branch has effects or blocks")
    if any("storage" in data or "initial" in data or data.get("ambient") for data in touched):
        raise Decline("the branch uses a value that is overwritten or never written")
    for var, data in values.items():
        if var not in copies:
            copies[var] = edit.add_var(
                data["name"], **{k: v for k, v in data.items() if k != "name"}
            )
    order = edit.nodes[owner.node].get("order", 0)
    added = []
    for op in ops:
        edges = (
            {port: copies[var] for port, var in side.items()}
            for side in (branch.inputs(op), branch.outputs(op))
        )
        added.append(edit.add_node(branch.nodes[op] | {"order": order}, *edges))
    edit.splice.forget_ordering()
    edit.on_rollback(edit.splice.forget_ordering)
    edit.splice.ensure_ordering()
    if results:
        edit.replace({old: Value(edit, copies[new]) for old, new in results.items()})
    if owner.node in edit.nodes:
        edit.remove(owner)
    edit.splice.begin((), order, "")
    edit.splice.sweep(added, ())
