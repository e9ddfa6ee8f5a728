"""Takes the branch that a constant condition always takes.

PIR has one `if`. A legacy if/else is two `conditional_block`s and a `select_input`.
"""

from __future__ import annotations

from graphlab.dialects.paddle.spelling import given, kind, listed
from graphlab.errors import Decline
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.raw import release_unread
from graphlab.ir.values import Op
from graphlab.passes.inline import inline_block
from graphlab.rewrite.registry import graph_pass

_CHOICES = ("if", "conditional_block", "select_input")


@graph_pass(guarded=True, trusted=True)
def constant_branch(edit: Editor) -> None:
    """Put the ops of the branch that always runs in the place of an `if` on a constant. The other
    branch goes, with what only it read.
    """
    waiting = edit.ops(*_CHOICES)[::-1]
    taken = {data["name"] for data in edit.nodes.values() if data["kind"] == "var"}
    while waiting:
        op = Op(edit, waiting.pop())
        if op.node not in edit.nodes or kind(op) not in _CHOICES:
            continue
        number = _constant_number(op)
        if number is None:
            continue
        if kind(op) == "select_input":
            if 0 <= number < len(options := listed(op)):
                edit.replace({op: options[number]})
        elif kind(op) == "if" or number:
            with edit.step(raw=True):
                waiting += reversed(_inline(edit, op, number, taken))
    # A block that never runs can go once no select reads it, even if it has effects.
    for op in edit.find("conditional_block"):
        if _constant_number(op) == 0:
            edit.remove(op)


def _inline(edit: Editor, op: Op, truth: int, taken: set[str]) -> list[int]:
    name = ("then" if truth else "else") if kind(op) == "if" else "sub_block"
    branch, reads = edit.children(op.node).get(name), edit.inputs(op.node).values()
    if branch is None:
        raise Decline(f"there is no block {name!r}")
    # A block gives results by position, and writes names outside it.
    state = {branch.nodes[var]["name"]: var for var in branch.info.get("state", ())}
    written = {port: edit.nodes[var]["name"] for port, var in edit.outputs(op.node).items()}
    outputs = {port: state[name] for port, name in written.items() if name in state}
    # So what a block further in writes cannot be given another name.
    inner = (var for owner in branch.owners() for var in branch.outputs(owner).values())
    local_names = {branch.nodes[var]["name"] for var in inner} - state.keys()
    if edit.dialect.by_slot and local_names & taken:
        raise Decline("a block in the branch writes a name that is in use outside")
    outputs |= dict(enumerate(branch.info["outputs"]))
    added = inline_block(edit, op.node, branch, outputs, taken=taken)
    release_unread(edit, reads)
    return added


def _constant_number(op: Op) -> int | None:
    """An op's condition or mask if it is one constant, also behind casts and negations."""
    if kind(op) == "conditional_block" and (not op.attr("is_scalar_condition") or listed(op)[1:]):
        return None
    try:
        value = given(op, "Mask" if kind(op) == "select_input" else 0)
        steps = []
        while not value.is_constant:
            maker = value.producer
            if maker is None or "storage" in value.block.nodes[value.node]:
                return None
            if kind(maker) not in ("cast", "logical_not") or given(maker).dtype != "bool":
                return None
            steps.append(kind(maker))
            value = given(maker)
        if value.value.size != 1 or "float" in value.dtype:
            return None
        number = int(value.value.item())
    except Decline:  # an unknown type, or a weight that is missing
        return None
    return (number + steps.count("logical_not")) % 2 if steps else number
