"""Paddle as a `Runtime`, for both formats: what `verify` needs to know of its ops.

The definitions of fused ops are written from their own attributes and share nothing with the rules
that make those ops, so that they can judge them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

from graphlab._support.files import refusing_misfits
from graphlab.dialects.paddle.runtime.runner import Results, request_for, run
from graphlab.dialects.paddle.runtime.timer import PaddleTimer
from graphlab.dialects.paddle.spelling import LEGACY, PIR, kind
from graphlab.dialects.paddle.table import OpTable
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Graph, slot_of
from graphlab.ir.hooks.runtime import Runtime
from graphlab.ir.hooks.timing import Settings, Timer
from graphlab.ir.terms import Term
from graphlab.ir.values import Op, Value
from graphlab.rewrite.api import apply

if TYPE_CHECKING:
    from graphlab.dialects.paddle.files.feed_fetch import Encoded

# For ops that look something up: the input with the indices, the table, and the table's axis.
_LOOK_UPS: dict[str, tuple[int, int, int | str]] = {
    "embedding": (0, 1, 0),
    "lookup_table": (1, 0, 0),
    "gather": (1, 0, "axis"),
    "index_select": (1, 0, "dim"),
    "take_along_axis": (1, 0, "axis"),
    "index_sample": (1, 0, 1),
    "scatter": (1, 0, 0),
    "nll_loss": (1, 0, 1),
    "cross_entropy": (1, 0, -1),
    "cross_entropy2": (1, 0, -1),
    "cross_entropy_with_softmax": (1, 0, "axis"),
    "softmax_with_cross_entropy": (1, 0, "axis"),
}
# Results that hold no elements, or none when a branch is not taken.
_METADATA_SLOTS = {"XShape", "xshape", "ReserveSpace", "reserve_space", "BitMask", "bit_mask"}
_CONDITIONS: dict[str, Port] = {"pd_op.if": 0, "conditional_block": ("Cond", 0)}
_UNIT_INPUTS, _UNIT_STATISTICS = 6, ((5, 6), (10, 11))


class PaddleRuntime(Runtime):
    """Paddle's CPU executor, for the dialect of this name, op table and writer."""

    def __init__(self, dialect: str, table: OpTable, encode: Callable[..., Encoded]) -> None:
        self.dialect, self.table, self.encode = dialect, table, encode
        self.op = PIR if dialect == "pir" else LEGACY

    def run(self, graph: Graph, inputs: Mapping[str, object]) -> list[Any]:
        return self.run_with_state(graph, inputs)[0]

    def run_with_state(self, graph: Graph, inputs: Mapping[str, object]) -> Results:
        """The outputs, and the persistable variables that the run writes, by name."""
        return run(self.dialect, graph, self.encode(graph, to_run=True), inputs)

    def timer(self, graph: Graph, inputs: Mapping[str, object], settings: Settings) -> Timer:
        request = request_for(graph, self.encode(graph, to_run=True), inputs)
        return PaddleTimer(Block(graph), request)

    def index_limit(self, block: Block, op: Node, var: Node) -> int | None:
        found = Op(block, op)
        try:
            if kind(found) in ("one_hot", "one_hot_v2"):
                return int(found.attr("depth") or found.attr("num_classes"))
            if kind(found) not in _LOOK_UPS:
                return None
            indices, table, axis = _LOOK_UPS[kind(found)]
            if found.input(indices) != Value(block, var) or not (source := found.input(table)):
                return None
            if isinstance(axis, str):
                axis = found.attr(axis, found.attr("axis", found.attr("Axis", 0)))
            return int(source.shape[axis])
        except (Decline, IndexError):
            return None

    def can_fetch(self, block: Block, var: Node) -> bool:
        data, op = block.nodes[var], block.producer(var)
        if data.get("phantom") or data.get("meta", {}).keys() & {"kind", "type"}:
            return False
        if op is None:
            return True
        op_type = block.nodes[op]["op"]
        if op_type in ("builtin.combine", "conditional_block", "conditional_block_infer"):
            return False
        port, slots = next(iter(block.pred[var][op])), self.table[op_type].outputs
        if not isinstance(port, int):
            return slot_of(port) not in _METADATA_SLOTS
        return not any(s.is_list or s.name in _METADATA_SLOTS for s in slots[port : port + 1])

    def condition(self, block: Block, op: Node, name: str) -> tuple[Node, bool] | None:
        port = _CONDITIONS.get(block.nodes[op]["op"])
        var = None if port is None else block.inputs(op).get(port)
        return None if var is None else (var, name != "else")

    def block_inputs(
        self, block: Block, op: Node, child: Block, value: Callable[[Node], object]
    ) -> list[object]:
        is_loop = block.nodes[op]["op"] == "pd_op.while"
        return list(map(value, block.operands(op)[1:])) if is_loop else []

    def defining_passes(self, block: Block, op: Node) -> set[str]:
        calls = block.dialect.calls
        return {"inline"} if calls and calls.is_call(block, op) else set()

    def make_runnable(self, program: Graph, twins: Mapping[Node, Hashable]) -> Graph:
        if any(self.defining_passes(b, op) for b in Block(program).walk() for op in b.ops()):
            program = apply(program, "inline").result
        definitions = {"resnet_unit": self._resnet_unit, "fused_gemm_epilogue": self._gemm_epilogue}
        if not any(block.ops(*definitions) for block in Block(program).walk()):
            return program
        for edit in Editor(program).walk():
            for found in edit.find(*definitions):
                changes = definitions[kind(found)](found)
                if changes and not (outcome := edit.replace(changes, drop=[found])):
                    raise GraphlabError(f"{found!r} has no kernel, and {outcome.declined}")
        program.graph.pop("next_id", None)
        return program

    def _resnet_unit(self, unit: Op) -> dict[Value, Term]:
        op, layout = self.op, unit.attr("data_format")
        signature, outputs = unit.block.signature(unit.type), unit.block.outputs(unit.node)
        changes: dict[Value, Term] = {}

        def branch(side: int, stride: int) -> Term:
            first = side * _UNIT_INPUTS
            x, w, scale, bias, mean, variance = map(unit.input, range(first, first + _UNIT_INPUTS))
            window = {
                "strides": [stride] * 2,
                "paddings": [unit.attr("padding")] * 2,
                "dilations": [unit.attr("dilation")] * 2,
            }
            conv = op.conv2d(x, w, groups=unit.attr("group"), data_format=layout, **window)
            modes = ("momentum", "epsilon", "is_test", "use_global_stats")
            norm = op.batch_norm(
                conv,
                **{"scale": scale, "bias": bias, "mean": mean, "variance": variance},
                **{name: unit.attr(name) for name in modes},
                data_format=layout,
            ).outs(6)  # in training the kernel wants all of them
            for result, index in enumerate(_UNIT_STATISTICS[side], 1):
                if signature.output_port(index) in outputs:
                    changes[unit.out(index)] = norm[result]
            return norm[0]

        total = branch(0, unit.attr("stride"))
        if unit.attr("has_shortcut"):
            total = op.add(total, branch(1, unit.attr("stride_z")))
        elif unit.attr("fuse_add"):
            total = op.add(total, unit.input(_UNIT_INPUTS))
        return {unit.out(): self._activated(total, unit.attr("act_type"))} | changes

    def _gemm_epilogue(self, fused: Op) -> dict[Value, Term]:
        if not self.table[fused.type].inputs:
            return {}
        flips = {"transpose_x": fused.attr("trans_x"), "transpose_y": fused.attr("trans_y")}
        total = self.op.add(self.op.matmul(fused.input(0), fused.input(1), **flips), fused.input(2))
        if fused.attr("activation") == "gelu":  # cuBLASLt computes the tanh form
            return {fused.out(): self.op.gelu(total, approximate=True)}
        return {fused.out(): self._activated(total, fused.attr("activation"))}

    def _activated(self, value: Term, name: str) -> Term:
        return value if name in ("", "none", "identity") else getattr(self.op, name)(value)

    def check(self, graph: Graph) -> None:
        with refusing_misfits("Paddle"):
            self.encode(graph)
