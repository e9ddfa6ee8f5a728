"""What typed text may leave out in ONNX, and how pictures abbreviate its attributes."""

from __future__ import annotations

from onnx import AttributeProto as A

from graphlab.dialects.onnx.dtypes import DTYPE_ATTRS, DTYPE_CODES, DTYPE_NAMES
from graphlab.dialects.onnx.schemas import (
    attribute_kinds,
    first_versions,
    opsets,
    schema,
    split_type,
)
from graphlab.dialects.onnx.write import node_proto
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import op_counts
from graphlab.ir.hooks.syntax import SyntaxHooks, window_label
from graphlab.ir.weights import frozen
from graphlab.text.literals import array_from

_WINDOW = {"kernel_shape": "kernel", "strides": "stride", "dilations": "dilation", "pads": "pad"}
_ROLES = {
    "Gather": "embedding",  # if it reads a table of weights
    "GatherBlockQuantized": "embedding",
    "EmbedLayerNormalization": "embedding",
    "LayerNormalization": "layer_norm",
    "SkipLayerNormalization": "layer_norm",
    "RMSNormalization": "rms_norm",
    "SimplifiedLayerNormalization": "rms_norm",
    "SkipSimplifiedLayerNormalization": "rms_norm",
    "GroupNormalization": "group_norm",
    "InstanceNormalization": "instance_norm",
    "MultiHeadAttention": "attention",
    "GroupQueryAttention": "attention",
    "RotaryEmbedding": "rotary",
    "MatMulNBits": "linear",
    "FusedMatMul": "matmul",
    "FastGelu": "gelu",
    "BiasGelu": "gelu",
    "PRelu": "prelu",
    "Upsample": "resize",
    "QuantizeLinear": "quantize",
    "DynamicQuantizeLinear": "quantize",
    "DequantizeLinear": "dequantize",
}


class OnnxSyntax(SyntaxHooks):
    shape_readers = frozenset({"Shape", "Size"})

    def setting(self, key: str, value: object) -> tuple[str, object]:
        """`opset` is the default domain's."""
        if key == "opset":
            key, value = "opsets", {"": value}
        if key == "opsets":
            pairs = value.items() if isinstance(value, dict) else [(None, None)]
            if not all(type(domain) is str and type(version) is int for domain, version in pairs):
                raise GraphlabError(
                    'write `set opset = 17` or `set opsets = {"": 17, my.domain: 1}`'
                )
        return key, value

    def prepare(self, root: Block) -> None:
        """Import every domain that the program uses."""
        imports = dict(opsets(root))
        for op_type in [*op_counts(root.graph), *root.functions()]:
            imports.setdefault(split_type(op_type)[0], first_versions().get(op_type, 1))
        root.info["opsets"] = imports
        for function in root.functions().values():
            function.info["opsets"] = imports | function.info.get("opsets", {})

    def normalize(self, block: Block, op: Node) -> None:
        data = block.nodes[op]
        found, attrs = schema(block, data["op"]), data["attrs"]
        given = {*attrs, *data.get("blocks", ())}
        for name, attribute in sorted(found.attributes.items()) if found else ():
            if attribute.required and name not in given:
                role = "block" if attribute_kinds(found)[name] == A.GRAPH else "attribute"
                raise GraphlabError(f"{data['op']} needs its {role} {name!r}")
        for name, kind in attribute_kinds(found).items():
            if name in attrs:
                attrs[name] = _as_kind(attrs[name], kind)
        if attrs and "blocks" not in data:
            node_proto(block, op)

    def module_path(self, block: Block, op: Node) -> tuple[str, ...]:
        """From the metadata of PyTorch's newer exporter, or from a name like "/layer.0/fc/Gemm"."""
        data = block.nodes[op]
        if scopes := data.get("meta", {}).get("metadata_props", {}).get("namespace"):
            # Each scope is "its.whole.name: its class", and the last one is the op.
            names = [scope.partition(":")[0] for scope in scopes.split("/")[:-1]]
            inner = zip(names, ["", *names])
            return tuple(name.removeprefix(f"{outer}.") for name, outer in inner if name)
        return tuple(filter(None, (data.get("name") or "").split("/")[:-1]))

    def role(self, block: Block, op: Node) -> str:
        return _ROLES.get(split_type(block.nodes[op]["op"])[1]) or super().role(block, op)

    def heads(self, block: Block, op: Node) -> int | None:
        attrs = block.nodes[op]["attrs"]
        count = attrs.get("q_num_heads", attrs.get("num_heads"))
        return count if isinstance(count, int) else None

    def attribute_label(self, op_type: str, name: str, value: object) -> tuple[str, object] | None:
        if name in _WINDOW:
            return window_label(_WINDOW[name], value)
        if name in DTYPE_ATTRS and isinstance(value, int):
            return name, DTYPE_NAMES.get(value, value)
        if (op_type, name) == ("BatchNormalization", "momentum"):
            return None
        return name, value


def _as_kind(value: object, kind: int) -> object:
    if kind == A.INT and isinstance(value, str | bool):
        return DTYPE_CODES.get(value, value) if isinstance(value, str) else int(value)
    if kind == A.FLOAT and type(value) is int:
        return float(value)
    if kind == A.FLOATS and type(value) is list:
        return [_as_kind(item, A.FLOAT) for item in value]
    if kind == A.TENSOR and isinstance(value, list | int | float):
        try:
            return frozen(array_from(value, None))
        except (ValueError, TypeError, ArithmeticError) as error:
            raise GraphlabError(f"{str(value)[:40]} is not a tensor") from error
    return value
