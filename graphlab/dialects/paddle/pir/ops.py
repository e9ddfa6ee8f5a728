"""Facts about single PIR ops that the reader, the writer and the dialect share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from graphlab.dialects.paddle.effects import keeps_statistics
from graphlab.dialects.paddle.table import PIR_OPS
from graphlab.ir.adjacency import Attrs

COMBINE, SPLIT, YIELD = "builtin.combine", "builtin.split", "cf.yield"
DATA, FEED, FETCH = "pd_op.data", "pd_op.feed", "pd_op.fetch"
IF, WHILE = "pd_op.if", "pd_op.while"
PARAMETER = "p"
REGION_NAMES = {IF: ("then", "else"), WHILE: ("body",)}
# What a `p` op holds beside its name and result, unless its var's meta says otherwise.
PLAIN_PARAMETER = {"A": [0, 1, 1], "DA": [], "OA": [1, 0, 1], "QA": []}

_NORMS = ("pd_op.batch_norm_", "pd_op.sync_batch_norm_")
_FIRST_IS_VIEW = frozenset(
    {"builtin.slice"}
    | {f"pd_op.{name}" for name in ("as_strided", "share_data", "tensor_unfold", "depend")}
    | {f"pd_op.view_{what}" for what in ("dtype", "shape", "slice")}
)


@cache
def _in_place(op_type: str) -> dict[int, int]:
    entry = PIR_OPS[op_type]
    inputs, outputs = ([slot.name for slot in side] for side in (entry.inputs, entry.outputs))
    pairs = (entry.views | entry.in_place).items()
    found = {outputs.index(a): inputs.index(b) for a, b in pairs if a in outputs and b in inputs}
    return found or ({0: 0} if op_type.endswith("_") else {})


def overwritten(op_type: str, attrs: Attrs) -> Mapping[int, int]:
    """The results that an op writes over its operands, as {result: operand}."""
    return {} if unwritten(op_type, attrs) else _in_place(op_type)


def unwritten(op_type: str, attrs: Attrs) -> Mapping[int, int]:
    """The results that only name an operand again: an inference batch norm's statistics."""
    return _in_place(op_type) if op_type in _NORMS and keeps_statistics(attrs) else {}


def viewed(op_type: str, operands: int, results: int) -> list[tuple[int, int]]:
    """The (result, operand) pairs that share memory. A list shares that of all its items."""
    if op_type in (COMBINE, SPLIT):
        return [(result, operand) for result in range(results) for operand in range(operands)]
    return [(0, 0)] if op_type in _FIRST_IS_VIEW and operands and results else []


def plain_flags(op_type: str, results: int) -> Attrs:
    """The flags that an op's results get unless its meta says otherwise."""
    flags = {"stop_gradient": [False] * results} if results else {}
    return {"persistable": [True] * results} | flags if op_type == FETCH else flags
