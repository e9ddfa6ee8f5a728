"""In PIR a part becomes a `builtin.group`: one region that reads outer values and yields."""

from __future__ import annotations

from graphlab.dialects.paddle.layout import list_user
from graphlab.dialects.paddle.partition import check_expansion, drop_unused, typed_body
from graphlab.dialects.paddle.pir.ops import COMBINE, WHILE
from graphlab.dialects.paddle.traits import is_end
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import OUTER, is_outer
from graphlab.ir.values import Op
from graphlab.passes.inline import Body
from graphlab.passes.partition.engines import Engine, digest
from graphlab.passes.partition.grouping import Part

__all__ = ["check_expansion", "drop_unused"]

ENGINE = "builtin.group"


def can_hold(block: Block, op: Node) -> bool:
    """A group only yields new values, so an op that overwrites memory or shares it stays out."""
    data, dialect = block.nodes[op], block.dialect
    # A loop runs in the memory of its start values.
    if is_end(data["op"]) or data["op"] in (ENGINE, WHILE) or dialect.overwrites(block, op):
        return False
    if data["op"] == COMBINE and list_user(Op(block, op)) is None:
        return False  # a list has no type of its own to be yielded with
    results = block.outputs(op)
    if any("storage" in block.nodes[var] for var in results.values()):
        return not ("blocks" in data or dialect.views(block, op) or any(map(is_outer, results)))
    return True


def goes_with(block: Block, op: Node) -> Node:
    """An op that packs or unpacks a list goes where the list's op goes."""
    user = list_user(Op(block, op))
    return op if user is None else user.node


def keeps_all_results(root: Block) -> bool:
    """Every use of a value is an operand, also in training."""
    return False


def engine(edit: Editor, part: Part) -> Engine:
    """The group. Its key is a digest of its region."""
    region = typed_body(edit, part)
    attrs = {"engine_key": str(int.from_bytes(digest(region)[:8]))}
    for index, var in enumerate(region.graph["inputs"]):
        region.nodes[var]["outer"] = index
    region.graph["inputs"] = ()
    inputs = {(OUTER, index): var for index, var in enumerate(part.inputs)}
    data = {"op": ENGINE, "attrs": attrs, "blocks": {"region0.0": region}}
    return Engine(data, inputs, dict(enumerate(part.outputs)))


def is_call(block: Block, op: Node) -> bool:
    """Whether it is a group."""
    return bool(block.nodes[op]["op"] == ENGINE)


def body(edit: Editor, op: Node) -> Body:
    """The group's one block."""
    regions = list(edit.children(op).values())
    if len(regions) != 1 or regions[0].info.get("inputs") or regions[0].info.get("state"):
        raise Decline("it is not one block that only yields values")
    return Body(regions[0])
