"""Shape inference for ONNX: our formulas, and ONNX's own code for the other ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from onnx import TypeProto

from graphlab.dialects.onnx.schemas import is_known
from graphlab.dialects.onnx.shapes import contrib, control, elementwise, layers, movement
from graphlab.dialects.onnx.shapes.standard import infer_by_schema, without_sizes
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ops.facts import CANNOT_TELL, Fact, Site
from graphlab.ops.inference import Scope, ShapeInference

RULES = elementwise.RULES | layers.RULES | movement.RULES


class OnnxInference(ShapeInference):
    """The facts of ONNX's ops."""

    by_types = frozenset({*elementwise.RULES, "MatMul", "Gemm"})

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        block, op_type = site.block, site.type
        found: Fact | list[Fact] | None = None
        with suppress(*CANNOT_TELL, GraphlabError):
            if op_type in block.root.info.get("functions", ()):
                found = control.call(site, scope)
            elif op_type in contrib.RULES:
                found = contrib.RULES[op_type](site)
            elif not (block.signature(op_type).closed and is_known(block, op_type)):
                pass
            elif op_type in RULES:
                found = RULES[op_type](site)
            elif op_type in control.RULES:
                found = control.RULES[op_type](site, scope)
        if found is None:
            return infer_by_schema(block, site.op, site.facts)
        return {0: found} if isinstance(found, Fact) else dict(enumerate(found))

    def block_inputs(self, scope: Scope, op: Node, block: Block) -> Sequence[Fact]:
        site = scope.site(op)
        return control.loop(site, scope)[0] if site.type == "Loop" else ()

    def unknown(self, data: NodeData) -> Fact:
        if data.get("dtype") is None and (stored := data.get("meta", {}).get("declared")):
            proto = TypeProto.FromString(stored)
            if proto.WhichOneof("value") not in ("tensor_type", None):
                return Fact(container=without_sizes(proto))
        return super().unknown(data)


INFERENCE = OnnxInference()
