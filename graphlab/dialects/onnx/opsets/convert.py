"""Has ONNX's converter respell one op for a newer opset, and tidies what it gives.

The converter sees the op alone, with its proved types. So it needs no weights, and works in
blocks and functions too.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper, version_converter

from graphlab.dialects.onnx.dtypes import type_proto
from graphlab.dialects.onnx.files.attributes import is_reference, read_attribute
from graphlab.dialects.onnx.files.tensors import TensorReader
from graphlab.dialects.onnx.schemas import opset, schema, schema_at
from graphlab.dialects.onnx.write import node_proto
from graphlab.errors import Decline
from graphlab.ir.adjacency import Attrs, Port
from graphlab.ir.graph import index_of
from graphlab.ir.terms import Call
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.predicates import require

_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")  # before opset 13 they flatten from the axis on
# With the opset at which the values of their attributes change meaning.
_RESPELLED = {**dict.fromkeys(_SOFTMAXES, 13), "Resize": 13, "GridSample": 20}


class SetByCaller(Decline):
    """An op's new spelling depends on an attribute that the caller of its function sets."""


class _Converted(NamedTuple):
    """Ops on the values `in0`, `in1`, ... that make `out0`, `out1`, ..."""

    nodes: tuple[NodeProto, ...]
    constants: Mapping[str, np.ndarray]


def respelled(found: Op, version: int) -> dict[Value, object]:
    """What makes each result of an op at a newer opset; nothing if the op can stay as it is.

    Raises Decline where the converter fails, or is known to change the meaning.
    """
    block, data = found.block, found.block.nodes[found.node]
    old, new = schema(block, found.type), schema_at(found.type, version)
    if old is None or new is None or old.domain or old.since_version == new.since_version:
        return {}
    if "blocks" in data or found.type == "Constant":  # these only came to take more
        require(found.type != "Scan" or old.since_version > 8, "Scan lost its batch axis")
        return {}
    is_per_channel = found.type == "GroupNormalization" and version >= 21
    require(not is_per_channel, "the converter would leave its scale one for each group")
    has_references = any(map(is_reference, data["attrs"].values()))
    if has_references and opset(block) < _RESPELLED.get(found.type, 0) <= version:
        raise SetByCaller("its caller sets an attribute")
    if found.type in _SOFTMAXES and version >= 13 and (axis := _only_axis(found)) is not None:
        return {} if data["attrs"].get("axis") == axis else {found.out(): found.like(axis=axis)}
    alone = _alone(found)
    converted = _convert(alone.SerializeToString(), version)
    if _is_same(alone.graph.node[0], converted, has_references):
        return {}
    if has_references:
        raise SetByCaller("its caller sets an attribute")
    return _terms(found, converted, version)


def _only_axis(softmax: Op) -> int | None:
    """The one axis that an old softmax works along, if it needs no Flatten and Reshape."""
    axis, shape = softmax.attr("axis"), softmax.inputs[0].type.shape
    if axis == -1:
        return -1
    if shape is None or not -len(shape) <= axis < len(shape):
        return None
    long = [n for n in range(axis % len(shape), len(shape)) if shape[n] != 1]
    if len(long) > 1:
        return None
    return long[0] if long else axis


def _alone(found: Op) -> ModelProto:
    """A model of just this op. Equal ops give equal models."""
    block = found.block
    node = node_proto(block, found.node)
    for field in ("name", "doc_string", "metadata_props", "domain", "input", "output"):
        node.ClearField(field)
    model = ModelProto(ir_version=7, opset_import=[helper.make_opsetid("", opset(block))])
    sides = (
        ("in", block.inputs(found.node), node.input, model.graph.input),
        ("out", block.outputs(found.node), node.output, model.graph.output),
    )
    for prefix, values, names, declared in sides:
        for port in range(max(map(index_of, values), default=-1) + 1):
            names.append(f"{prefix}{port}" if port in values else "")
            if port in values:
                dtype, shape = block.type(values[port])
                sizes = shape and tuple(n if type(n) is int else None for n in shape)
                declared.add(name=names[-1], type=type_proto(dtype or "float32", sizes))
    model.graph.node.append(node)
    return model


def at_opset(model: ModelProto, version: int) -> ModelProto:
    """What ONNX's converter makes of a model. Raises Decline with the cause if it fails."""
    try:
        return version_converter.convert_version(model, version)
    except Exception as error:  # its errors share no narrower base class
        raise Decline(" ".join(str(error).split()).rpartition("failed: ")[2]) from error


@lru_cache(maxsize=256)
def _convert(model: bytes, version: int) -> _Converted:
    graph = at_opset(ModelProto.FromString(model), version).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    nodes = tuple(node for node in graph.node if node.op_type != "Constant")
    return _Converted(nodes, {name: numpy_helper.to_array(t) for name, t in tensors.items()})


def _is_same(old: NodeProto, converted: _Converted, by_names: bool) -> bool:
    def spelling(node: NodeProto) -> tuple[object, ...]:
        attrs = {a.name: by_names or a.SerializeToString() for a in node.attribute}
        return node.op_type, list(node.input), list(node.output), attrs

    return list(map(spelling, converted.nodes)) == [spelling(old)]


def _terms(found: Op, converted: _Converted, version: int) -> dict[Value, object]:
    block = found.block
    values: dict[str, object] = dict(converted.constants)
    values |= {f"in{port}": Value(block, var) for port, var in block.inputs(found.node).items()}
    for node in converted.nodes:
        ports: dict[Port, object] = {n: values[name] for n, name in enumerate(node.input) if name}
        attrs = {a.name: read_attribute(a, TensorReader()) for a in node.attribute}
        if node.op_type == "Resize":
            _mend_resize(found, ports, attrs, version)
        elif node.op_type == "Reshape" and found.type in _SOFTMAXES and version >= 14:
            attrs["allowzero"] = 1  # its target is the input's shape, which may be empty
        results = tuple(n for n, name in enumerate(node.output) if name)
        call = Call(node.op_type, (), attrs, ports, results)
        values |= {node.output[n]: call.out(n) for n in results}
    outputs = block.outputs(found.node)
    return {Value(block, var): values[f"out{port}"] for port, var in outputs.items()}


def _mend_resize(old: Op, ports: dict[Port, object], attrs: Attrs, version: int) -> None:
    if version >= 13 and attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        ports.pop(1, None)  # the region, which no other mode reads
    if old.type == "Resize" and opset(old.block) == 10 and old.attr("mode") == "nearest":
        # onnxruntime rounds up along an axis that shrinks, and the converter always down.
        scales = old.inputs[1].value
        is_alike = scales is not None and (scales.min() >= 1 or scales.max() <= 1)
        require(is_alike, "it may shrink one axis and stretch another, which it rounds differently")
        attrs["nearest_mode"] = "floor" if scales.min() >= 1 else "ceil"
    elif old.type == "Upsample" and version >= 11 and old.attr("mode") == "nearest":
        attrs["nearest_mode"] = "floor"
