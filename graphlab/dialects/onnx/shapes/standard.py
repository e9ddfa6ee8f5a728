"""Inference by ONNX's own code, for the ops that have no rule here."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from onnx import TypeProto, checker, defs, helper, numpy_helper, shape_inference

from graphlab.dialects.onnx.dtypes import type_of, type_proto
from graphlab.dialects.onnx.files.attributes import is_reference
from graphlab.dialects.onnx.schemas import opset, opsets, schema
from graphlab.dialects.onnx.write import node_proto
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import index_of
from graphlab.ops.facts import MAX_ITEMS, Fact
from graphlab.ops.sizes import Size

_FAILURES = (shape_inference.InferenceError, checker.ValidationError, GraphlabError)
_FAILURES_IN_C = (ValueError, IndexError, RuntimeError)


def infer_by_schema(block: Block, op: Node, facts: Mapping[Port, Fact]) -> dict[Port, Fact]:
    """The facts of an op's results by port, as far as ONNX can tell."""
    data = block.nodes[op]
    found = schema(block, data["op"])
    if found is None or "blocks" in data or any(map(is_reference, data["attrs"].values())):
        return {}
    if not block.signature(data["op"]).closed:  # onnxruntime does not hand out its inference
        return {}
    if opset(block) > defs.onnx_opset_version():  # the op may have changed since this schema
        return {}
    if any(fact.dtype is None and fact.container is None for fact in facts.values()):
        return {}
    # ONNX carries names through, so each size that is no number goes in under a name.
    names: dict[Size, str] = {}

    def proto_of(fact: Fact) -> TypeProto:
        if isinstance(fact.container, TypeProto):
            return fact.container
        if fact.shape is None:
            return type_proto(fact.dtype, None)
        sizes = (
            names.setdefault(n, f"s{len(names)}") if isinstance(n, Size) else n for n in fact.shape
        )
        return type_proto(fact.dtype, tuple(sizes))

    imports = [helper.make_opsetid(*entry) for entry in opsets(block).items()]
    try:
        node = node_proto(block, op)
        # Some of ONNX's formulas assume another default than their schema states.
        stated = {attribute.name for attribute in node.attribute}
        defaults = (a.default_value for name, a in found.attributes.items() if name not in stated)
        node.attribute.extend(default for default in defaults if default.type)
        types = {node.input[index_of(port)]: proto_of(fact) for port, fact in facts.items()}
        arrays = {node.input[index_of(port)]: _elements(fact) for port, fact in facts.items()}
        tensors = {name: numpy_helper.from_array(a) for name, a in arrays.items() if a is not None}
        results = shape_inference.infer_node_outputs(found, node, types, tensors, None, imports)
    except (*_FAILURES, *_FAILURES_IN_C):
        return {}
    sizes = {name: size for size, name in names.items()}
    made = ((port, results[name]) for port, name in enumerate(node.output) if name in results)
    return {port: _fact_of(proto, sizes) for port, proto in made}


def _elements(fact: Fact) -> np.ndarray | None:
    if fact.weight is not None and fact.weight.size <= MAX_ITEMS and fact.dtype != "string":
        return np.asarray(fact.weight)
    if fact.items is not None and all(type(item) is int for item in fact.items.flat):
        return np.asarray(fact.items.astype(fact.dtype))
    return None


def _fact_of(proto: TypeProto, sizes: dict[str, Size]) -> Fact:
    if proto.WhichOneof("value") not in ("tensor_type", None):
        return Fact(container=without_sizes(proto))
    dtype, shape = type_of(proto)
    if shape is None:
        return Fact(dtype)
    return Fact(dtype, tuple(sizes.get(n) if isinstance(n, str) else n for n in shape))


def without_sizes(proto: TypeProto) -> TypeProto:
    """A container's type with no shape for its elements, which need not all have one shape."""
    result = inner = TypeProto()
    result.CopyFrom(proto)
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    if kind == "tensor_type":
        inner.tensor_type.ClearField("shape")
    return result
