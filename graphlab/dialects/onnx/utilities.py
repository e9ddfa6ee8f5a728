"""ONNX's share of the program utilities."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import groupby

import numpy as np
from onnx import ModelProto, TensorAnnotation, TensorProto, TypeProto
from onnx.helper import np_dtype_to_tensor_dtype

from graphlab._support.plugins import load_plugin
from graphlab.dialects.onnx.schemas import opset
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Graph, Program
from graphlab.ir.hooks.utilities import SizeOf, Target, UtilityHooks, with_copied_sizes
from graphlab.ir.terms import op as ops
from graphlab.ir.values import Op, Value
from graphlab.rewrite.api import apply

_SIZE_PORTS = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}


class OnnxUtilities(UtilityHooks):
    """A model is a `ModelProto`."""

    range_ops = frozenset({"Range"})

    def as_message(self, graph: Graph) -> ModelProto:
        return to_proto(graph)

    def mergeable(self, programs: list[Graph]) -> list[Graph]:
        versions = [opset(Block(program)) for program in programs]
        raising = load_plugin("passes", "opset")(version=max(versions))
        try:
            return [
                program if version == max(versions) else apply(program, raising).result
                for program, version in zip(programs, versions)
            ]
        except GraphlabError as error:
            raise GraphlabError(f"cannot merge: {error}") from error

    def merge(self, programs: list[Graph], main: int, join: Callable[[], Program]) -> Program:
        """Join models that agree on each opset and each function."""
        opsets: dict[str, int] = {}
        functions: dict[str, object] = {}
        for program in programs:
            for domain, version in program.graph.get("opsets", {}).items():
                if opsets.setdefault(domain, version) != version:
                    raise GraphlabError(
                        f"cannot merge: one program has opset {opsets[domain]} of "
                        f"{domain or 'ai.onnx'} and another has {version}"
                    )
            if "functions" not in program.graph:
                continue
            for function in to_proto(program, lambda *_: None).functions:
                name = f"{function.domain}::{function.name}:{function.overload}"
                if functions.setdefault(name, function) != function:
                    raise GraphlabError(f"cannot merge: two functions are called {function.name!r}")
        merged = join()
        if opsets:
            merged.graph["opsets"] = opsets
        stated = [p.graph.get("meta", {}).get("model", {}).get("ir_version", 0) for p in programs]
        if 0 < stated[main] < max(stated):  # the others may hold what an older file cannot
            meta = merged.graph["meta"]
            merged.graph["meta"] = meta | {"model": meta["model"] | {"ir_version": max(stated)}}
        return merged

    def is_tensor(self, block: Block, var: Node) -> bool:
        declared = block.nodes[var].get("meta", {}).get("declared", b"")
        return TypeProto.FromString(declared).WhichOneof("value") in (None, "tensor_type")

    def renamed(self, root: Block, names: Mapping[str, str]) -> None:
        _drop_spare_declarations(root)
        meta = root.info.get("meta", {})
        if "input_order" in meta:
            meta["input_order"] = [names.get(name, name) for name in meta["input_order"]]
        for index, stored in enumerate(meta.get("quantization_annotation", ())):
            note = TensorAnnotation.FromString(stored)
            note.tensor_name = names.get(note.tensor_name, note.tensor_name)
            for entry in note.quant_parameter_tensor_names:
                entry.value = names.get(entry.value, entry.value)
            meta["quantization_annotation"][index] = note.SerializeToString()

    def reshaped(self, root: Block) -> None:
        _drop_spare_declarations(root)

    def takes_sizes(self, op: Op) -> bool:
        if op.type == "Resize":
            return _SIZE_PORTS["Resize"] in op.block.inputs(op.node) and "axes" not in op.attrs
        return op.type in _SIZE_PORTS

    def set_sizes(self, edit: Editor, op: Op, target: Target) -> None:
        if op.type == "Range":
            limit = ops.Reshape(_size_list(target), np.array([], np.int64))
            code = np_dtype_to_tensor_dtype(np.dtype(edit.declared_type(op.out().node).dtype))
            edit.set_input(op, 1, limit if code == TensorProto.INT64 else ops.Cast(limit, to=code))
            return
        if op.type == "Reshape":
            target = with_copied_sizes(op, target)
            if op.attr("allowzero"):
                edit.set_attrs(op, allowzero=None)
        if op.type == "Reshape" and "shape" in op.attrs and len(op.inputs) == 1:  # before opset 5
            super().set_sizes(edit, op, target)
        else:
            edit.set_input(op, _SIZE_PORTS[op.type], _size_list(target))

    def expanded(self, edit: Editor, x: Value | np.ndarray, target: Target) -> object:
        return ops.Expand(x, _size_list(target))


def _drop_spare_declarations(root: Block) -> None:
    """Forget what a graph declares of values that are not its own."""
    for block in root.walk():
        block.info.get("meta", {}).pop("other_infos", None)


def _size_list(target: Target) -> object:
    parts: list[object] = []
    for is_read, sizes in groupby(target, lambda size: isinstance(size, SizeOf)):
        if is_read:
            parts += [_read(size) for size in sizes if isinstance(size, SizeOf)]
        else:
            parts.append(np.array(list(sizes), np.int64))
    return parts[0] if len(parts) == 1 else ops.Concat(*parts, axis=0)


def _read(size: SizeOf) -> object:
    shape = ops.Shape(size.value)
    axes = (ops.Gather(shape, np.array([axis], np.int64)) for axis in (size.axis, *size.others))
    term = reduce(ops.Mul, axes)
    if size.times != 1:
        term = ops.Mul(term, np.array(size.times, np.int64))
    return term if size.over == 1 else ops.Div(term, np.array(size.over, np.int64))
