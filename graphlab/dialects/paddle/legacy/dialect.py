"""The traits of legacy Paddle ops."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphlab.dialects.paddle.dialect import PaddleDialect, attribute_value, stated_array
from graphlab.dialects.paddle.effects import keeps_statistics, shares_element_type
from graphlab.dialects.paddle.files.locate import LegacySniffer
from graphlab.dialects.paddle.files.schema import DTYPES
from graphlab.dialects.paddle.legacy.ops import STATISTICS
from graphlab.dialects.paddle.table import LEGACY_OPS, UNKNOWN, TableSlot
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port, collector_paused
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.calls import CallHooks
from graphlab.ir.hooks.utilities import UtilityHooks
from graphlab.ir.schema import Signature, Slot

if TYPE_CHECKING:
    from graphlab.dialects.paddle.files.feed_fetch import Encoded
    from graphlab.ir.block import Block


# Inputs that override an attribute and are not named after it.
_OVERRIDES = {
    "out_d": ("OutSize", "SizeTensor"),
    "out_h": ("OutSize", "SizeTensor"),
    "out_w": ("OutSize", "SizeTensor"),
    "shape": ("expand_shapes_tensor",),
    "str_value": ("ValueTensor",),
    "values": ("ValueTensor",),
}
_VALUE_LISTS = ("values", *(f"{t}_values" for t in ("fp32", "fp64", "int32", "int64", "bool")))


@cache
def _overriding_slots(op_type: str, name: str) -> tuple[str, ...]:
    def plain(text: str) -> str:
        return re.sub(r"_|tensor|list", "", text.lower())

    inputs = LEGACY_OPS[op_type].inputs
    named_alike = (s.name for s in inputs if s.optional and plain(s.name) == plain(name))
    return (name, *named_alike) if name in LEGACY_OPS[op_type].attrs else (name,)


class LegacyDialect(LegacySniffer, PaddleDialect):
    """Programs whose ops name their inputs by slot and may write a name many times."""

    by_slot = True
    table = LEGACY_OPS

    def encode(self, graph: Graph, *, to_run: bool = False) -> Encoded:
        from graphlab.dialects.paddle.legacy.write import encode_program

        return encode_program(graph, to_run)

    def save(self, graph: Graph, path: Path) -> None:
        from graphlab.dialects.paddle.files.store import save_model
        from graphlab.dialects.paddle.legacy.parameter_info import info_to_save

        with collector_paused():
            program, weights, *_ = self.encode(graph)
        path, info = Path(path), graph.graph.get("meta", {}).get("parameter_info")
        save_model(path, program, weights, info_to_save(path, weights, info))

    def describe_op(self, op_type: str) -> Signature | None:
        entry = LEGACY_OPS[op_type]
        if entry is UNKNOWN:
            return None
        group = "T" if shares_element_type(op_type) else None

        def slot(found: TableSlot) -> Slot:
            return Slot(found.name, found.optional or found.scratch, found.is_list, group=group)

        # The holders of feeds and fetches are no values.
        inputs = () if op_type == "feed" else tuple(map(slot, entry.inputs))
        outputs = () if op_type == "fetch" else tuple(map(slot, entry.outputs))
        attrs = entry.extras | {name: default for name, (_, default) in entry.attrs.items()}
        return Signature(op_type, inputs, outputs, attrs, by_slot=True, main_slots=self.main_slots)

    def op_versions(self, block: Block) -> Mapping[str, int]:
        stated: dict[str, int] | None = block.root.info.get("meta", {}).get("op_versions")
        if stated is not None:
            return stated
        return {name: LEGACY_OPS[name].version for name in LEGACY_OPS.names()}

    def attribute(self, block: Block, node: Node, name: str) -> Any:
        data = block.nodes[node]
        op_type = data["op"]
        signature = block.signature(op_type)
        slots, indirect = _overriding_slots(op_type, name), _OVERRIDES.get(name, ())
        inputs = block.inputs(node)
        wanted = (*slots, *indirect)
        ports = sorted(port for port in inputs if isinstance(port, tuple) and port[0] in wanted)
        if not ports:
            return data["attrs"].get(name, signature.attrs.get(name))
        arrays = [block.constant(inputs[port]) for port in ports]
        known = [array for array in arrays if array is not None]
        if len(known) < len(ports) or ports[0][0] != ports[-1][0] or ports[0][0] in indirect:
            message = f"{name} of {block.describe(node)} comes from its input {ports[0][0]}"
            raise Decline(f"{message} at run time", "attribute", node)
        if name not in LEGACY_OPS[op_type].attrs:
            return known[0].tolist()
        kind = LEGACY_OPS[op_type].attrs[name][0]
        form = ("int" if kind.startswith(("INT", "LONG")) else "float") + "s" * kind.endswith("S")
        return attribute_value(np.concatenate([array.ravel() for array in known]), form)

    def commutative_ports(self, op_type: str) -> tuple[Port, Port] | None:
        return (("X", 0), ("Y", 0)) if super().commutative_ports(op_type) else None

    def commutes(self, block: Block, node: Node) -> bool:
        # With an axis, Y is aligned to that axis of X and not to the last one.
        attrs = block.nodes[node]["attrs"]
        if attrs.get("axis", -1) == -1:
            return True
        shapes = [block.type(var).shape for var in block.operands(node)]
        ranks = {-1 if shape is None else len(shape) for shape in shapes}
        return len(ranks) == 1 and -1 not in ranks

    def overwrites(self, block: Block, node: Node) -> Mapping[Port, Port]:
        data = block.nodes[node]
        pairs: Mapping[str, str] = {}
        if data["op"] in ("batch_norm", "sync_batch_norm"):
            pairs = {} if keeps_statistics(data["attrs"]) else STATISTICS[data["op"]]
        elif "ParamOut" in (outputs := {slot.name for slot in LEGACY_OPS[data["op"]].outputs}):
            inputs = LEGACY_OPS[data["op"]].inputs
            pairs = {f"{s.name}Out": s.name for s in inputs if f"{s.name}Out" in outputs}
        return {(result, 0): (operand, 0) for result, operand in pairs.items()}

    def literal(self, block: Block, node: Node) -> np.ndarray | None:
        data = block.nodes[node]
        if data["op"] not in ("fill_constant", "assign_value") or block.inputs(node):
            return None
        attrs = LEGACY_OPS[data["op"]].defaults | data["attrs"]
        dtype: Any = attrs.get("dtype")
        dtype = dtype if isinstance(dtype, str) else DTYPES.get(dtype)
        if data["op"] == "assign_value":
            lists = (attrs.get(key, ()) for key in _VALUE_LISTS)
            return stated_array(next(filter(len, lists), []), dtype, attrs.get("shape"))
        value = attrs["value"]
        if attrs["str_value"]:
            try:
                value = float(attrs["str_value"])  # Paddle reads even integers through a double
            except ValueError:
                return None
        elif "value" not in data.get("meta", {}).get("types", ()):
            value = stated_array(value, "float32", ())
        return stated_array(value, dtype, attrs["shape"])

    @cached_property
    def calls(self) -> CallHooks:
        from graphlab.dialects.paddle.legacy.calls import LegacyCalls

        return LegacyCalls()

    @cached_property
    def utilities(self) -> UtilityHooks:
        from graphlab.dialects.paddle.legacy.utilities import LegacyUtilities

        return LegacyUtilities()


DIALECT = LegacyDialect()
