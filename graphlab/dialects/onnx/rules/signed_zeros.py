"""Finds the values in which a -0 and a 0 could lead to different results, as in 1 / x."""

from __future__ import annotations

import numpy as np

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ops.inference import fact_of

# The port at which the sign of a zero shows in more than the sign of another zero.
_SHOWING = {"Div": 1, "Reciprocal": 0, "Pow": 0, "BitCast": 0}
# Their results do not follow that sign, or follow it only as the order of a sum happens to.
_HIDING = frozenset(
    """Abs Conv ConvTranspose Cos Exp Gemm LayerNormalization Log LogSoftmax MatMul ReduceL1
    ReduceL2 ReduceSumSquare Sigmoid Softmax Softplus""".split()  # noqa: SIM905
)


def forget(block: Block) -> None:
    """Start afresh, since merged values have each other's readers."""
    block.invalidate(_sensitivity)


def sign_of_zero_matters(block: Block, var: Node) -> bool:
    """Whether more than the sign of a zero could change if a 0 in this value were -0."""
    if var not in block.analysis(_sensitivity):
        forget(block)
    return block.analysis(_sensitivity)[var]


def _sensitivity(block: Block) -> dict[Node, bool]:
    waiting = [var for op in block.ops() for var in _shown_by(block, op)]
    if block.parent is not None:
        waiting += block.protected
    found: set[Node] = set()
    while waiting:
        var = waiting.pop()
        if var in found:
            continue
        found.add(var)
        op, dtype = block.producer(var), fact_of(block, var).dtype
        if op is not None and "float" in (dtype or "float") and not _hides(block, op):
            waiting += block.inputs(op).values()
    return {node: node in found for node in block.nodes}


def _shown_by(block: Block, op: Node) -> list[Node]:
    data, reads = block.nodes[op], block.inputs(op)
    op_type = data["op"]
    is_opaque = "blocks" in data or not block.signature(op_type).closed
    is_cast = op_type in ("Cast", "CastLike")
    if is_opaque or (is_cast and any(fact_of(block, v).dtype == "string" for v in block.succ[op])):
        return list(reads.values())
    if op_type == "Pow" and _has_positive_number(block, [reads.get(1)]):
        return []
    return [var for port, var in reads.items() if port == _SHOWING.get(op_type)]


def _hides(block: Block, op: Node) -> bool:
    op_type = block.nodes[op]["op"]
    if op_type == "Add":  # such as the epsilon of a norm
        return _has_positive_number(block, [*block.inputs(op).values()])
    return op_type in _HIDING


def _has_positive_number(block: Block, values: list[Node | None]) -> bool:
    """Whether one of these values is a single constant above 0."""
    weights = (block.weight(var) for var in values if var is not None)
    return any(isinstance(w, np.ndarray) and w.size == 1 and w.item() > 0 for w in weights)
