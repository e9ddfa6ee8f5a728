"""Facts about single legacy ops that the reader, the writer and the dialect share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphlab.dialects.paddle.table import LEGACY_OPS
from graphlab.dialects.paddle.traits import keeps_statistics

_NORM = {"MeanOut": "Mean", "VarianceOut": "Variance"}
# Outputs that name a batch norm's running statistics again, with the inputs that they repeat.
STATISTICS = {
    "batch_norm": _NORM,
    "sync_batch_norm": _NORM,
    "resnet_unit": {
        "RunningMeanX": "MeanX",
        "RunningVarX": "VarX",
        "RunningMeanZ": "MeanZ",
        "RunningVarZ": "VarZ",
    },
}
# The slots that list what a control-flow op's block reads and writes outside.
BLOCK_SLOTS = {
    "while": ("X", "Out"),
    "conditional_block": ("Input", "Out"),
    "conditional_block_infer": ("Input", "Out"),
}
# The ops at the two ends of a program: the side and slot of the variable that is only a holder.
HOLDERS = {"feed": ("inputs", "X"), "fetch": ("outputs", "Out")}


def unwritten_outputs(op_type: str, attrs: Mapping[str, Any]) -> Mapping[str, str]:
    """The output slots that the op lists and does not write, with the inputs that they repeat."""
    return STATISTICS[op_type] if op_type in STATISTICS and keeps_statistics(attrs) else {}


def needed_outputs(op_type: str, attrs: Mapping[str, Any]) -> list[str]:
    """The output slots without which Paddle refuses the op."""
    slots = [s.name for s in LEGACY_OPS[op_type].outputs if not s.optional and not s.is_list]
    is_training_norm = STATISTICS.get(op_type) is _NORM and not attrs.get("is_test")
    return [*slots, "ReserveSpace"] if is_training_norm else slots
