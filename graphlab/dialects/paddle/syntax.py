"""What typed text may leave out in either Paddle format, and how pictures abbreviate its ops.

The writers add feeds, fetches, declarations and defaults. What is left is to learn which values
share memory and which ops must keep their order, and the readers know that best: a program that
overwrites anything or has effects is written out and read back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches

from graphlab._support.files import refusing_misfits
from graphlab.dialects.paddle.effects import ENDS
from graphlab.dialects.paddle.files.feed_fetch import Encoded
from graphlab.dialects.paddle.files.schema import DTYPES
from graphlab.dialects.paddle.files.store import decode
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, mark_valid
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program, is_outer, slot_of
from graphlab.ir.hooks.syntax import SyntaxHooks, window_label

_WINDOW = {"ksize": "kernel", "strides": "stride", "dilations": "dilation", "paddings": "pad"}
_UNTOLD = {
    "place",
    "place_type",
    "force_cpu",
    "momentum",
    "str_value",
    "in_dtype",
    "stop_gradient",
    "infer_flags",
}
_SPEAKS_FOR_ITSELF = {"data_format", "data_layout", "pooling_type", "dropout_implementation"}
_USUAL = {
    "data_format": "NCHW",
    "data_layout": "NCHW",
    "padding_algorithm": "EXPLICIT",
    "groups": 1,
    "exclusive": True,
    "bias_after_scale": True,
    "is_test": True,
    "use_global_stats": True,
    # Old exporters wrote these settings of one CPU library on every op.
    **dict.fromkeys(("Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_x", "Scale_y"), 1.0),
    **dict.fromkeys(("scale_x", "scale_y", "scale_out"), 1.0),
    **dict.fromkeys(("fuse_alpha", "fuse_beta"), 0.0),
    "Scale_weights": [1.0],
    "fuse_brelu_threshold": 6.0,
}
_ROLES = {
    **dict.fromkeys(("fc", "mul", "matmul_with_flatten", "linear_v2"), "linear"),
    **dict.fromkeys(("lookup_table", "lookup_table_v2"), "embedding"),
    **dict.fromkeys(("flash_attn", "multihead_matmul", "fused_attention"), "attention"),
    "quantize_linear": "quantize",
    "dequantize_linear": "dequantize",
    "elementwise_pow": "pow",
}


class PaddleSyntax(SyntaxHooks):
    feeds_and_fetches = ENDS
    shape_readers = frozenset({"shape", "pd_op.shape", "pd_op.shape64"})

    def __init__(self, encode: Callable[[Graph], Encoded]) -> None:
        self.encode = encode

    def normalize(self, block: Block, op: Node) -> None:
        """Refuse a near miss of a known name, and a missing input. Custom ops are welcome."""
        data = block.nodes[op]
        op_type = data["op"]
        signature = block.dialect.signature(block, op_type)
        if signature is None:
            is_gradient = op_type.endswith("_grad")
            known = () if is_gradient else block.dialect.op_types(block)
            _refuse_typo("Paddle has no op", op_type, known)
            if op_type.startswith("pd_op.") and not is_gradient:
                raise GraphlabError(f"PIR has no op {op_type!r}; a custom op needs its own prefix")
            return
        for name in data["attrs"]:
            _refuse_typo(f"{op_type} has no attribute", name, signature.attrs)
        inputs = block.inputs(op)
        sides = (
            ("input", inputs, signature.inputs),
            ("result", block.outputs(op), signature.outputs),
        )
        for side, ports, slots in sides if signature.by_slot else ():
            for name in filter(None, map(slot_of, ports)):
                _refuse_typo(f"{op_type} has no {side}", name, [slot.name for slot in slots])
        for port in sorted(signature.required_inputs - inputs.keys()):
            slot = signature.input_slot(port)
            if slot and "blocks" not in data:
                role = "attribute" if slot.attribute else "input"
                raise GraphlabError(f"{op_type} needs its {role} {slot.name!r}")

    def complete(self, graph: Program) -> Program:
        """The program with the storage, state and orderings that a file of it would have."""
        typed = Block(graph)
        if not _has_effects(typed):
            return graph
        with refusing_misfits("Paddle"):
            encoded = self.encode(graph)
        graph = decode(encoded.program, not typed.dialect.by_slot, lambda _: encoded.weights)
        _as_typed(Block(graph), typed, {})
        return graph

    def title(self, op_type: str) -> str:
        """The type without the prefix that nearly all of PIR's ops have."""
        return op_type.removeprefix("pd_op.")

    def module_path(self, block: Block, op: Node) -> tuple[str, ...]:
        attrs = block.nodes[op]["attrs"]
        scopes = attrs.get("struct_name") or attrs.get("op_namescope") or ""
        return tuple(filter(None, str(scopes).split("/")))

    def role(self, block: Block, op: Node) -> str:
        role, attrs = super().role(block, op), block.nodes[op]["attrs"]
        if role in ("pool2d", "pool3d"):
            if attrs.get("global_pooling") or attrs.get("adaptive"):
                return "global_pool"
            return "max_pool" if attrs.get("pooling_type") == "max" else "pool"
        if role == "rnn":
            return str(attrs.get("mode", "rnn")).lower().partition("_")[0]
        return "resize" if "_interp" in role else _ROLES.get(role, role)

    def attribute_label(self, op_type: str, name: str, value: object) -> tuple[str, object] | None:
        if name in _WINDOW and ("conv" in op_type or "pool" in op_type):
            return window_label(_WINDOW[name], value)
        if name == "is_test" and value is False:
            return "training", True
        if name in _UNTOLD or value is False:
            return None
        if isinstance(value, int | str | float | list) and value == _USUAL.get(name):
            return None
        if name.endswith("dtype") and isinstance(value, int):
            return name, DTYPES.get(value, value)
        if name in _SPEAKS_FOR_ITSELF and isinstance(value, str):
            return value, True
        return name, value


def _refuse_typo(fault: str, word: str, known: Iterable[str]) -> None:
    names = list(known)
    if word not in names:
        by_lower = {name.lower(): name for name in names}
        for nearest in get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=0.75):
            raise GraphlabError(f"{fault} {word!r}; did you mean {by_lower[nearest]!r}?")


def _has_effects(block: Block) -> bool:
    return any(
        "storage" in data
        if data["kind"] == "var"
        else "blocks" in data or not block.is_pure(node) or block.dialect.overwrites(block, node)
        for node, data in block.nodes.items()
    )


def _as_typed(read: Block, typed: Block, originals: dict[str, NodeData]) -> None:
    """Give back what a file does not hold: names, named sizes, and defaults left unsaid."""
    remaining = iter(read.ops())
    pairs = list(zip(read.info["inputs"], typed.info["inputs"]))
    children: list[tuple[Block, Block]] = []
    said = {data.get("op") for data in typed.nodes.values()}
    for op in typed.ops():
        data = typed.nodes[op]
        if data["op"] in ENDS:
            continue
        twin = next((n for n in remaining if read.nodes[n]["op"] == data["op"]), None)
        if twin is None:
            break
        read.nodes[twin]["attrs"] = data["attrs"]
        if "name" in data:
            read.nodes[twin]["name"] = data["name"]
        read.nodes[twin].pop("meta", None)
        results = {port: var for port, var in read.outputs(twin).items() if not is_outer(port)}
        pairs += [(results[port], v) for port, v in typed.outputs(op).items() if port in results]
        children += zip(read.children(twin).values(), typed.children(op).values())
    for var, original in pairs:
        data, stated = read.nodes[var], typed.nodes[original]
        data["dtype"], data["shape"] = stated["dtype"], stated["shape"]
        if not read.dialect.by_slot:
            originals[data["name"]] = stated
    for data in (data for data in read.nodes.values() if data["kind"] == "var"):
        if own := originals.get(data["name"]):
            data.update({"name": own["name"], "dtype": own["dtype"], "shape": own["shape"]})
    for held in (*read.nodes.values(), *(edge for *_, edge in read.graph.edges(data=True))):
        if held.get("storage") in originals:
            held["storage"] = originals[held["storage"]]["name"]
    for child, original_child in children:
        _as_typed(child, original_child, originals)
    added = [op for op in read.ops() if read.nodes[op]["op"] in ENDS]
    read.graph.remove_nodes_from(op for op in added if read.nodes[op]["op"] not in said)
    mark_valid(read.graph)
