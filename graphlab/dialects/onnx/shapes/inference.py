"""Works out the facts of an ONNX op's results: by its trait, or else by ONNX's own code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from onnx import TypeProto

from graphlab.dialects.onnx.ops import ELEMENTWISE, SAME_SHAPE, lines_up_by_attributes
from graphlab.dialects.onnx.schemas import is_known
from graphlab.dialects.onnx.shapes import control
from graphlab.dialects.onnx.shapes.standard import infer_by_schema, without_sizes
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ops.facts import CANNOT_TELL, Fact, Site
from graphlab.ops.inference import Scope, ShapeInference, by_port

# These ops of onnxruntime's own have no schema. Their first result is like their first input.
_CONTRIB = ("Gelu", "FastGelu", "QuickGelu", "BiasGelu", "RotaryEmbedding")
_NORMS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
_LIKE_INPUT = {"SimplifiedLayerNormalization", *(f"com.microsoft::{n}" for n in _CONTRIB + _NORMS)}


class OnnxInference(ShapeInference):
    """The facts of ONNX's ops."""

    by_types = frozenset({*ELEMENTWISE, *SAME_SHAPE, "MatMul", "Gemm"})

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        block, op_type = site.block, site.op.type
        with suppress(*CANNOT_TELL, GraphlabError):
            if op_type in block.root.info.get("functions", ()):
                return by_port(site, control.call(site, scope))
            if op_type in _LIKE_INPUT:
                return {0: Fact(*site[0][:2])}
            if op_type in control.RULES and is_known(block, op_type):
                return by_port(site, control.RULES[op_type](site, scope))
            if not lines_up_by_attributes(site.op) and (found := super().results(site, scope)):
                return found
        return infer_by_schema(block, site.op.node, site.facts)

    def block_inputs(self, scope: Scope, op: Node, block: Block) -> Sequence[Fact]:
        site = scope.site(op)
        return control.loop(site, scope)[0] if site.op.type == "Loop" else ()

    def unknown(self, data: NodeData) -> Fact:
        if data.get("dtype") is None and (stored := data.get("meta", {}).get("declared")):
            proto = TypeProto.FromString(stored)
            if proto.WhichOneof("value") not in ("tensor_type", None):
                return Fact(container=without_sizes(proto))
        return super().unknown(data)
