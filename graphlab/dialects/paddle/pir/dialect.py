"""The traits of PIR ops, and the lists and operand attributes that rules need not spell out."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from graphlab.dialects.paddle.dialect import PaddleDialect, attribute_value, stated_array
from graphlab.dialects.paddle.effects import shares_element_type
from graphlab.dialects.paddle.files.locate import PirSniffer
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.table import PIR_OPS, UNKNOWN
from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.edit.literals import plain
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.calls import CallHooks
from graphlab.ir.hooks.diffing import DiffHooks
from graphlab.ir.hooks.utilities import UtilityHooks
from graphlab.ir.schema import Signature, Slot, holds_terms
from graphlab.ir.terms import Call, Term
from graphlab.ir.weights import is_array

if TYPE_CHECKING:
    from graphlab.dialects.paddle.files.feed_fetch import Encoded
    from graphlab.ir.block import Block


_CPU = [1, 0, ""]
_MANY = (Slot("values", optional=True, variadic=True),)
_STRUCTURAL = {
    ops.COMBINE: Signature(ops.COMBINE, _MANY, (Slot("out"),)),
    ops.SPLIT: Signature(ops.SPLIT, (Slot("x"),), _MANY),
    "builtin.slice": Signature("builtin.slice", (Slot("x"),), (Slot("out"),), {"index": None}),
    ops.IF: Signature(ops.IF, (Slot("cond"),), _MANY),
    ops.WHILE: Signature(ops.WHILE, (Slot("cond"), *_MANY), _MANY),
}


class PirDialect(PirSniffer, PaddleDialect):
    """Paddle 3's programs: positional operands, regions, and attributes fed by ops."""

    table = PIR_OPS
    diffing = DiffHooks(dict.fromkeys((ops.DATA, ops.FEED, ops.FETCH), frozenset({"name"})))

    def encode(self, graph: Graph, *, to_run: bool = False) -> Encoded:
        from graphlab.dialects.paddle.pir.write import encode_program

        return encode_program(graph, to_run)

    def canonical(self, op_type: str) -> str:
        if "." in op_type:
            return op_type
        return ops.COMBINE if op_type == "combine" else f"pd_op.{op_type}"

    def op_types(self, block: Block) -> list[str]:
        return [*PIR_OPS.names(), *_STRUCTURAL]

    def describe_op(self, op_type: str) -> Signature | None:
        entry = PIR_OPS[op_type]
        if entry is UNKNOWN:
            return _STRUCTURAL.get(op_type)
        group = "T" if shares_element_type(op_type) else None
        inputs = tuple(
            Slot(slot.name, slot.optional, attribute=slot.name in entry.operands, group=group)
            for slot in entry.inputs
        )
        outputs = tuple(Slot(slot.name, slot.optional or slot.scratch) for slot in entry.outputs)
        attrs = {name: default for name, (_, default) in (entry.attrs | entry.operands).items()}
        return Signature(op_type, inputs, () if op_type == ops.FETCH else outputs, attrs)

    def why_unavailable(self, block: Block, op_type: str) -> str | None:
        if not op_type.startswith("pd_op.") or self.signature(block, op_type) or block.ops(op_type):
            return None
        return f"PIR has no op {op_type!r}{did_you_mean(op_type, PIR_OPS.names())}"

    def lower(self, block: Block, call: Call) -> Call:
        entry = PIR_OPS[self.canonical(call.type)]
        if entry is UNKNOWN:
            return call
        if call.results and isinstance(call.results, int) and entry.outputs[:1]:
            if entry.outputs[0].is_list and len(entry.outputs) == 1:
                whole = Call(call.type, call.args, call.keywords, call.ports, 0, call.data)
                whole.label = call.label
                return Call(ops.SPLIT, (whole,), {}, results=call.results)
        names = [slot.name for slot in entry.inputs]
        args, keywords = list(call.args), dict(call.keywords)
        ports = call.ports and dict(call.ports)
        for index, slot in enumerate(entry.inputs):
            holder: Any = ports if ports else args if index < len(args) else keywords
            key: Any = slot.name if holder is keywords else index
            argument = holder[key] if holder is args else holder.get(key)
            if argument is None or isinstance(argument, Term):
                continue
            if slot.name in entry.operands and not holds_terms(argument):
                holder[key], keywords[slot.name] = None, argument
            elif slot.name in entry.operands:  # sizes, of which some are computed
                items = [n if isinstance(n, Term) else _full(n, "int64") for n in argument]
                holder[key] = Call(ops.COMBINE, items, {})
            elif slot.is_list and isinstance(argument, list | tuple):
                holder[key] = Call(ops.COMBINE, argument, {})
        if len(args) > len(names):
            takes = ", ".join(names) or "no operand"
            raise GraphlabError(f"{call.type} takes {takes}; give its attributes by name")
        ports = ports and {port: value for port, value in ports.items() if value is not None}
        return Call(call.type, args, keywords, ports, call.results, call.data)

    def operand(self, signature: Signature, name: str, value: object) -> object:
        if isinstance(value, Term):
            return value
        form = PIR_OPS[signature.type].operands[name][0]
        value = np.asarray(value).tolist() if is_array(value) else plain(value)
        items = np.asarray(value).ravel().tolist()
        if form == "ints":
            attrs = {"value": items, "dtype": "int64", "place": _CPU}
            return Call("pd_op.full_int_array", (), attrs)
        if len(items) != 1 or isinstance(items[0], str):
            raise Decline(f"{name} of {signature.type} is one number, not {value!r}", "attribute")
        if form == "int":
            return _full(items[0], "int32" if abs(items[0]) < 2**31 else "int64")
        exact = stated_array(items[0], "float32", ()).item() == items[0]  # type: ignore[union-attr]
        return _full(items[0], "float32" if exact else "float64")

    def attribute(self, block: Block, node: Node, name: str) -> Any:
        data = block.nodes[node]
        if name in data["attrs"]:
            return data["attrs"][name]
        entry = PIR_OPS[data["op"]]
        if name not in entry.operands:
            return super().attribute(block, node, name)
        form, default = entry.operands[name]
        var = block.inputs(node).get(block.signature(data["op"]).operand_attrs[name])
        if var is None:
            return default
        home, var = block.source(var)
        packer = home.producer(var)
        is_list = packer is not None and home.nodes[packer]["op"] == ops.COMBINE
        items = home.operands(packer) if packer is not None and is_list else [var]
        arrays = [array.ravel() for array in map(home.constant, items) if array is not None]
        if len(arrays) < len(items):
            message = f"{name} of {block.describe(node)} is computed at run time"
            raise Decline(message, "attribute", node)
        return attribute_value(np.concatenate(arrays), form) if arrays else []

    def overwrites(self, block: Block, node: Node) -> Mapping[Port, Port]:
        data = block.nodes[node]
        return dict(ops.overwritten(data["op"], data["attrs"]).items())

    def views(self, block: Block, node: Node) -> Mapping[Port, Port]:
        op_type, inputs = block.nodes[node]["op"], block.inputs(node)
        pairs = ops.viewed(op_type, len(inputs), len(block.outputs(node)))
        # A list has one entry for all its items: one that is overwritten, if there is any.
        pairs.sort(key=lambda pair: "storage" in block.nodes.get(inputs.get(pair[1], -1), ()))
        return dict(pairs)

    def literal(self, block: Block, node: Node) -> np.ndarray | None:
        op_type, attrs = block.nodes[node]["op"], block.nodes[node]["attrs"]
        if op_type not in ("pd_op.full", "pd_op.full_int_array", "pd_op.assign_value"):
            return None
        dtype = attrs.get("dtype", PIR_OPS[op_type].defaults.get("dtype"))
        values: Any = attrs.get("value", attrs.get("values"))
        shape = np.shape(values) if op_type == "pd_op.full_int_array" else attrs.get("shape")
        return stated_array(values, dtype, shape)

    @cached_property
    def calls(self) -> CallHooks:
        from graphlab.dialects.paddle.pir.calls import PirCalls

        return PirCalls()

    @cached_property
    def utilities(self) -> UtilityHooks:
        from graphlab.dialects.paddle.pir.utilities import PirUtilities

        return PirUtilities()


def _full(value: float, dtype: str) -> Call:
    attrs = {"shape": [1], "value": float(cast(float, plain(value))), "dtype": dtype, "place": _CPU}
    return Call("pd_op.full", (), attrs)


DIALECT = PirDialect()
