"""Facts about single legacy ops that the reader, the writer and the dialect share."""

from __future__ import annotations

from collections.abc import Mapping

from graphlab.dialects.paddle.effects import keeps_statistics
from graphlab.dialects.paddle.table import LEGACY_OPS
from graphlab.ir.adjacency import Attrs, Node, tables
from graphlab.ir.graph import AFTER, Graph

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


def unwritten_outputs(op_type: str, attrs: Attrs) -> Mapping[str, str]:
    """The output slots that the op lists and does not write, with the inputs that they repeat."""
    return STATISTICS[op_type] if op_type in STATISTICS and keeps_statistics(attrs) else {}


def needed_outputs(op_type: str, attrs: Attrs) -> list[str]:
    """The output slots without which Paddle refuses the op."""
    slots = [s.name for s in LEGACY_OPS[op_type].outputs if not s.optional and not s.is_list]
    is_training_norm = STATISTICS.get(op_type) is _NORM and not attrs.get("is_test")
    return [*slots, "ReserveSpace"] if is_training_norm else slots


def is_shared_fc(graph: Graph, op: Node) -> bool:
    """Whether an op is an `fc` whose result is used twice. Being an output is one use.

    `paddle.jit.load` in Paddle 3 runs a legacy `fc` in oneDNN. Each reader gets its own view of the
    result and may overwrite it, which spoils it for the others. So the writer hands them one copy.
    """
    nodes, _, succ = tables(graph)
    if nodes[op].get("op") != "fc":
        return False
    for var in (var for var, keys in succ[op].items() if AFTER not in keys):
        uses = sum(len(ports) for by, ports in succ[var].items() if nodes[by]["op"] != "fetch")
        if uses + (var in graph.graph.get("outputs", ())) > 1:
            return True
    return False
