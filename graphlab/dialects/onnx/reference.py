"""What the verifier needs to know about ONNX's ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any
from zlib import crc32

import numpy as np
import onnx

from graphlab.dialects.onnx.schemas import RANDOM, opset
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program, all_graphs, copy_block
from graphlab.ir.hooks.runtime import Reference
from graphlab.ir.weights import MissingWeight, dtype_name

_INDEXING = {"Gather", "GatherElements", "ScatterElements", "Scatter"}
_LOSSES = {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}
_NOT_IN_NUMPY = re.compile(r"bfloat16|float[48].*|u?int[24]")

_BULKY = 1 << 14  # elements


class OnnxReference(Reference):
    def index_limit(self, block: Block, op: Node, var: Node) -> int | None:
        op_type, inputs = block.nodes[op]["op"], block.inputs(op)
        shape = block.declared_type(inputs[0]).shape if 0 in inputs else None
        if inputs.get(1) != var or not shape:
            return None
        if op_type in _INDEXING:
            axis = block.nodes[op]["attrs"].get("axis", 0)
            sizes = shape[axis:][:1] if type(axis) is int else ()
        elif op_type in ("GatherND", "ScatterND"):
            sizes = shape
        elif op_type in _LOSSES:
            sizes = shape[1:2]
        else:
            return None
        return min((size for size in sizes if type(size) is int), default=None)

    def can_fetch(self, block: Block, var: Node) -> bool:
        return not _NOT_IN_NUMPY.fullmatch(block.declared_type(var).dtype or "")

    def condition(self, block: Block, op: Node, name: str) -> tuple[Node, bool] | None:
        return (
            (block.inputs(op)[0], name == "then_branch") if block.nodes[op]["op"] == "If" else None
        )

    def block_inputs(
        self, block: Block, op: Node, child: Block, value: Callable[[Node], Any]
    ) -> list[Any]:
        data, operands = block.nodes[op], block.inputs(op)
        first = {"Loop": 2, "Scan": 0}.get(data["op"])
        if first is None or opset(block) < 9:
            return []
        count = len(child.info["inputs"])
        values = [value(operands[port]) for port in range(first, count) if port in operands]
        if data["op"] == "Loop":
            shapes = [child.declared_type(var).shape or () for var in child.info["inputs"][:2]]
            ranks = [(1,) * len(shape) for shape in shapes]
            return [np.zeros(ranks[0], np.int64), np.ones(ranks[1], bool), *values]
        scanned = data["attrs"]["num_scan_inputs"]
        axes = data["attrs"].get("scan_input_axes", [0] * scanned)
        slices = zip(values[-scanned:], axes)
        firsts = [np.asarray(x.take(0, axis)) if x.size else None for x, axis in slices]
        return [*values[:-scanned], *firsts]

    def make_runnable(self, program: Program, twins: Mapping[Node, Node]) -> Program:
        has_seeded_dropout = opset(Block(program)) >= 12
        for graph in all_graphs(program):
            for node, data in tables(graph)[0].items():
                op_type = data.get("op")
                if op_type in RANDOM or (op_type == "Dropout" and has_seeded_dropout):
                    seed = crc32(repr(twins.get(node, node)).encode()) % (1 << 24)
                    data["attrs"].setdefault("seed", seed if op_type == "Dropout" else float(seed))
        return program

    def check(self, graph: Graph) -> None:
        model = _without_bulk(graph)
        try:
            onnx.checker.check_model(model, full_check=True)
        except Exception as error:  # its errors share no narrower base class
            raise GraphlabError(f"the ONNX checker: {' '.join(str(error).split())}") from error

    def open_in_runtime(self, graph: Graph) -> None:
        import onnxruntime as ort

        model, options = _without_bulk(graph), ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        try:
            ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:
            raise GraphlabError(f"onnxruntime: {' '.join(str(error).split())}") from error

    def lacks_kernel(self, message: str) -> bool:
        return "is not a registered function/op" in message


def _without_bulk(graph: Graph) -> bytes:
    """The model's file, with its large and its missing weights as inputs: their types suffice."""
    light = copy_block(graph)
    inputs = dict.fromkeys(light.graph.get("inputs", ()))
    for var, data in light.nodes.items():
        for key in data.keys() & {"value", "initial"}:
            value = data[key]
            if isinstance(value, MissingWeight) or getattr(value, "size", 0) > _BULKY:
                data.update({key: None}, dtype=dtype_name(value.dtype), shape=value.shape)
                inputs[var] = None
    light.graph["inputs"] = tuple(inputs)
    return bytes(to_proto(light).SerializeToString())


REFERENCE = OnnxReference()
