"""In PIR a part becomes a `builtin.group`: one region that reads outer values and yields."""

from __future__ import annotations

from graphlab.dialects.paddle.effects import ENDS
from graphlab.dialects.paddle.layout import list_user
from graphlab.dialects.paddle.pir.ops import COMBINE, WHILE
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import OUTER, is_outer
from graphlab.ir.hooks.calls import Body, CallHooks, Engine, Part
from graphlab.ir.values import Op
from graphlab.passes.partition.bodies import body_of, digest


class PirCalls(CallHooks):
    """Groups as engine ops."""

    engine_op = "builtin.group"

    def engine(self, edit: Editor, part: Part) -> Engine:
        """The group. Its key is a digest of its region."""
        region = body_of(edit, part, typed=True)
        attrs = {"engine_key": str(int.from_bytes(digest(region)[:8]))}
        for index, var in enumerate(region.graph["inputs"]):
            region.nodes[var]["outer"] = index
        region.graph["inputs"] = ()
        inputs: dict[Port, Node] = {(OUTER, index): var for index, var in enumerate(part.inputs)}
        data: NodeData = {"op": self.engine_op, "attrs": attrs, "blocks": {"region0.0": region}}
        return Engine(data, inputs, dict(enumerate(part.outputs)))

    def body(self, edit: Editor, op: Node) -> Body:
        """The group's one block."""
        regions = list(edit.children(op).values())
        if len(regions) != 1 or regions[0].info.get("inputs") or regions[0].info.get("state"):
            raise Decline("it is not one block that only yields values")
        return Body(regions[0])

    def can_hold(self, block: Block, op: Node) -> bool:
        """A group only yields new values, so an op that overwrites or shares memory stays out."""
        data, dialect = block.nodes[op], block.dialect
        if data["op"] in (*ENDS, self.engine_op):
            return False
        if data["op"] == WHILE or dialect.overwrites(block, op):
            return False  # a loop runs in the memory of its start values
        if data["op"] == COMBINE and list_user(Op(block, op)) is None:
            return False  # a list has no type of its own to be yielded with
        results = block.outputs(op)
        if any("storage" in block.nodes[var] for var in results.values()):
            return not ("blocks" in data or dialect.views(block, op) or any(map(is_outer, results)))
        return True

    def goes_with(self, block: Block, op: Node) -> Node:
        """An op that packs or unpacks a list goes where the list's op goes."""
        user = list_user(Op(block, op))
        return op if user is None else user.node
