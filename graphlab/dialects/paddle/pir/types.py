"""The types that a PIR file has to state for every result, lists included."""

from __future__ import annotations

from graphlab.dialects.paddle.effects import FIXED_DTYPES
from graphlab.dialects.paddle.files.feed_fetch import declared_type, weight_of
from graphlab.dialects.paddle.files.schema import DTYPE_CODES
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.codec import Json, decode_type, encode_type
from graphlab.dialects.paddle.table import PIR_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import Type, index_of

# Results whose element type is not that of the op's first operand, by the name of the result.
_RESULT_DTYPES = {"indices": "int64", "mask": "uint8", "reserve_space": "uint8", "reserve": "uint8"}


class TypeWriter:
    """Spells the types of one block's values. Ask for them in program order."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.spelled: dict[Node, Json] = {}

    def of(self, var: Node) -> Json:
        """A value's type in JSON."""
        if var not in self.spelled:
            self.spelled[var] = self._spell(var)
        return self.spelled[var]

    def _spell(self, var: Node) -> Json:
        block = self.block
        home, outside = block.source(var)
        if home is not block:
            return home.analysis(TypeWriter).of(outside)
        data, op = block.nodes[var], block.producer(var)
        meta = data.get("meta", {})
        if op is not None:
            port = next(iter(block.pred[var][op]))
            if not isinstance(port, int):  # a new version of an older value
                return self.of(block.inputs(op)[port])
            if block.nodes[op]["op"] == ops.COMBINE:
                return {"#": "0.t_vec", "D": [self.of(item) for item in block.operands(op)]}
            if items := self._unpacked(var, op, port):
                return {"#": "0.t_vec", "D": items}
        if "type" in meta and data.get("value") is None:
            return dict(meta["type"])
        if (weight := weight_of(data)) is not None:
            # A folded value may still carry the open sizes that it was declared with.
            rest = {key: value for key, value in meta.items() if key != "dims"}
            return encode_type(declared_type(weight, meta), rest)
        dtype, shape = block.declared_type(var)
        if dtype is None and op is not None:
            dtype = self.likely_dtype(op, index_of(port))
        if dtype is None:
            raise GraphlabError(f"PIR needs the element type of {block.describe(var)}: state it")
        return encode_type(Type(dtype, shape), meta)

    def _unpacked(self, var: Node, op: Node, port: int) -> list[Json]:
        """The items of a list result, as the op that unpacks it has them."""
        block = self.block
        slots = PIR_OPS[block.nodes[op]["op"]].outputs
        if port >= len(slots) or not slots[port].is_list:
            return []
        stated = block.nodes[var].get("meta", {}).get("type", {}).get("D", [])
        items: dict[Port, Json] = dict(enumerate(stated))
        likely = self.likely_dtype(op, port)
        for reader in block.succ[var]:
            if block.nodes[reader]["op"] == ops.SPLIT:
                for index, item in block.outputs(reader).items():
                    dtype, shape = block.declared_type(item)
                    if dtype or index not in items:
                        meta = block.nodes[item].get("meta", {})
                        items[index] = encode_type(Type(dtype or likely, shape), meta)
        count = max(map(index_of, items), default=0) + 1
        return [items.get(index) or encode_type(Type(likely), {}) for index in range(count)]

    def likely_dtype(self, op: Node, port: int) -> str | None:
        """The element type of a result that inference does not know. Paddle picks kernels by it."""
        block = self.block
        data = block.nodes[op]
        slots = PIR_OPS[data["op"]].outputs
        name = slots[port].name if port < len(slots) else ""
        stated = data["attrs"].get("dtype", PIR_OPS[data["op"]].defaults.get("dtype"))
        known = _RESULT_DTYPES.get(name) or FIXED_DTYPES.get(data["op"].removeprefix("pd_op."))
        if known or (isinstance(stated, str) and stated in DTYPE_CODES):
            return str(known or stated)
        for child in block.children(op).values():
            yields = child.info.get("outputs", ())[int(data["op"] == ops.WHILE) :]
            if port < len(yields) and (dtype := child.type(yields[port]).dtype):
                return dtype
        operands = block.operands(op)
        skip = {"pd_op.where": 1, "pd_op.embedding": 1, ops.WHILE: port + 1}.get(data["op"], 0)
        for operand in operands[skip : skip + 1]:
            spelled = self.of(operand)
            if spelled["#"] == "0.t_vec" and spelled["D"]:
                spelled = spelled["D"][min(port, len(spelled["D"]) - 1)]
            return decode_type(spelled)[0].dtype
        return None
