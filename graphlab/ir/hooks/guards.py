"""What the editor asks a format before it lets a step stand. `review.py` does the asking."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from graphlab.ir.adjacency import Neighbours, Node, NodeData, Port
from graphlab.ir.block import Block

if TYPE_CHECKING:
    from graphlab.ir.edit.primitives import Recorder


class LinkedOp(NamedTuple):
    """An op with its edges, which can outlast its removal."""

    node: Node
    data: NodeData
    reads: Neighbours
    writes: Neighbours


class Guards:
    """One block's answers. A dialect names its subclass in its member `guards`."""

    # What says where an op came from, whatever its type: keys of its `meta`, and attributes.
    provenance_meta: Sequence[str] = ()
    provenance_attrs: Sequence[str] = ()
    # A runtime fuses these ops with their producers and readers into integer kernels.
    quantizers: Collection[str] = ()
    dequantizers: Collection[str] = ()
    bystanders: Collection[str] = ()  # readers that are never part of such a kernel

    def __init__(self, block: Block) -> None:
        self.block = block

    def is_known(self, op_type: str) -> bool:
        """Whether the built-in rules and passes were written for this version of the op."""
        return True

    def surely_takes(self, op_type: str, reads: Mapping[Node, Collection[Port]]) -> bool:
        """A quick test that an op takes the element types of these values. False means: look."""
        return True

    def admit(self, edit: Recorder, op: Node) -> None:
        """Prepare the program for a new op of which `surely_takes` was not sure. Raises Decline."""

    def why_mistyped(
        self, op: Node, new: Collection[Node], removed: Sequence[LinkedOp], strict: bool
    ) -> str | None:
        """The element type that one of the `new` ops lacks, or if `strict` may lack."""
        return None

    def review(self, start: int, guarded: bool) -> None:
        """Raise Decline if the step from journal entry `start` on changes what only this format
        can tell, such as strides. It may record changes of its own.
        """

    def is_dequantized(self, var: Node) -> bool:
        """Whether the readers of a value may be fused with the op that makes it."""
        nodes = self.block.nodes
        return any(nodes[op].get("op") in self.dequantizers for op in self.block.pred.get(var, ()))

    def reads_dequantized(self, op: Node) -> bool:
        """Whether an op may be fused with a dequantise op before it."""
        if not self.dequantizers or self.block.nodes[op]["op"] in self.bystanders:
            return False
        return any(map(self.is_dequantized, self.block.pred[op]))

    def feeds_quantizer(self, op: Node) -> bool:
        """Whether an op may be fused with a quantise op after it."""
        nodes, succ = self.block.nodes, self.block.succ
        if nodes[op]["op"] in self.bystanders:
            return False
        return any(nodes[r].get("op") in self.quantizers for var in succ[op] for r in succ[var])

    def is_quantized(self, op: Node) -> bool:
        """Whether an op quantises or dequantises, or may be fused with one that does."""
        op_type = self.block.nodes[op]["op"]
        if op_type in self.quantizers or op_type in self.dequantizers:
            return True
        return self.reads_dequantized(op) or self.feeds_quantizer(op)
