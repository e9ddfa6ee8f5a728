"""What `fold` needs to know about Paddle."""

from __future__ import annotations

from math import prod

import numpy as np

from graphlab.dialects.paddle.spelling import attr, given, kind, listed
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.hooks.folding import FoldHooks
from graphlab.ir.values import Op, Value

MAX_COPIED_ELEMENTS = 1024


class PaddleFolding(FoldHooks):
    """For both formats."""

    metadata_outputs = (("XShape", 0),)  # it holds no elements, so Paddle cannot hand it out

    def may_fold(self, block: Block, op: Node) -> bool:
        empty = [var for port, var in block.outputs(op).items() if port in self.metadata_outputs]
        if any(block.succ[var] or var in block.protected for var in empty):
            return False
        name = kind(Op(block, op))
        # A list is no tensor, and folding a dequantisation would undo the quantisation.
        return "quantize" not in name and not name.startswith("builtin.")

    def static_value(self, block: Block, var: Node) -> np.ndarray | None:
        """The elements of a fixed shape, and of a join of constants, whose list has no value."""
        op = Value(block, var).producer
        try:
            if op is not None and kind(op) in ("shape", "shape64"):
                return np.array([int(size) for size in given(op).shape], Value(block, var).dtype)
            if op is not None and kind(op) in ("concat", "stack"):
                return _joined(op)
        except Decline:
            pass
        return None


def _joined(op: Op) -> np.ndarray | None:
    items = listed(op)
    if len({item.type.dtype for item in items}) != 1 or not all(v.is_constant for v in items):
        return None
    # Only a weight that nothing else reads is freed by the join.
    nodes, succ = op.block.nodes, op.block.succ
    kept = [v for v in items if "value" not in nodes[v.node] or len(succ[v.node]) > 1]
    if sum(prod(item.shape) for item in kept) > MAX_COPIED_ELEMENTS:
        return None
    join = np.concatenate if kind(op) == "concat" else np.stack
    try:
        joined: np.ndarray = join([item.value for item in items], attr(op, "axis"))
    except ValueError:  # the sizes do not fit, which is for the runtime to report
        return None
    return joined
