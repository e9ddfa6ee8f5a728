"""Works out the facts of an ONNX op's results: by its trait, or else by ONNX's own code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from onnx import TypeProto

from graphlab.dialects.onnx.ops import ELEMENTWISE, SAME_SHAPE, lines_up_by_attributes
from graphlab.dialects.onnx.schemas import is_known
from graphlab.dialects.onnx.shapes.standard import infer_by_schema, without_sizes
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ops.facts import CANNOT_TELL, UNKNOWN, Fact, Site, common
from graphlab.ops.inference import Scope, ShapeInference, by_port


def _call(site: Site, scope: Scope) -> list[Fact]:
    """The results of a local function."""
    body = site.block.function(site.op.type)
    ports = range(len(body.info.get("inputs", ())))
    # A missing argument changes what the ops inside mean.
    if any(port not in site.facts for port in ports):
        return []
    return scope.outputs(body, [site[port] for port in ports])


def _branches(site: Site, scope: Scope) -> list[Fact]:
    first, second = map(scope.outputs, site.block.children(site.op.node).values())
    return list(map(common, first, second))


def _counter(data: NodeData) -> Fact:
    """The runtime makes a loop's count and condition in the rank that its body declares."""
    shape = data.get("shape")
    return Fact(data.get("dtype"), None if shape is None else (None,) * len(shape))


def _loop(site: Site, scope: Scope) -> tuple[list[Fact], list[Fact]]:
    """What holds for a Loop's body inputs in every turn, and for its results."""
    body = site.block.children(site.op.node).get("body")
    if body is None:
        return [], []
    inputs = body.info.get("inputs", ())
    counters = [_counter(body.nodes[var]) for var in inputs[:2]]
    carried = [site.facts.get(port, UNKNOWN) for port in range(2, len(inputs))]
    carried = list(map(common, carried, carried))
    while True:  # each turn knows less, so this ends
        outputs = scope.outputs(body, counters + carried)[1:]
        kept = list(map(common, carried, outputs))
        if kept == carried:
            break
        carried = kept
    # With no turn at all, a runtime has to make up the shape of what is stacked.
    stacked = [Fact(fact.dtype) for fact in outputs[len(carried) :]]
    return counters + carried, carried + stacked


def _scan(site: Site, scope: Scope) -> list[Fact]:
    return [Fact(fact.dtype) for fact in scope.outputs(site.block.children(site.op.node)["body"])]


_CONTROL_FLOW: dict[str, Callable[[Site, Scope], list[Fact]]] = {
    "If": _branches,
    "Loop": lambda site, scope: _loop(site, scope)[1],
    "Scan": _scan,
}


# These ops of onnxruntime's own have no schema. Their first result is like their first input.
_CONTRIB = ("Gelu", "FastGelu", "QuickGelu", "BiasGelu", "RotaryEmbedding")
_NORMS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
_LIKE_INPUT = {"SimplifiedLayerNormalization", *(f"com.microsoft::{n}" for n in _CONTRIB + _NORMS)}


class OnnxInference(ShapeInference):
    """The facts of ONNX's ops."""

    by_types = frozenset({*ELEMENTWISE, *SAME_SHAPE, "MatMul", "Gemm", "Conv"})

    def is_local(self, block: Block, data: NodeData) -> bool:
        if "blocks" in data or data["op"] in block.root.info.get("functions", ()):
            return False
        # Results that are left out still count, as the parts of a Split do.
        return "meta" not in data or data["meta"].get("arity", (0, 1))[1] == 1

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        block, op_type = site.block, site.op.type
        with suppress(*CANNOT_TELL, GraphlabError):
            if op_type in block.root.info.get("functions", ()):
                return by_port(site, _call(site, scope))
            if op_type in _LIKE_INPUT:
                return {0: Fact(*site[0][:2])}
            if op_type in _CONTROL_FLOW and is_known(block, op_type):
                return by_port(site, _CONTROL_FLOW[op_type](site, scope))
            if not lines_up_by_attributes(site.op) and (found := super().results(site, scope)):
                return found
        return infer_by_schema(block, site.op.node, site.facts)

    def block_inputs(self, scope: Scope, op: Node, block: Block) -> Sequence[Fact]:
        site = scope.site(op)
        return _loop(site, scope)[0] if site.op.type == "Loop" else ()

    def unknown(self, data: NodeData) -> Fact:
        if data.get("dtype") is None and (stored := data.get("meta", {}).get("declared")):
            proto = TypeProto.FromString(stored)
            if proto.WhichOneof("value") not in ("tensor_type", None):
                return Fact(container=without_sizes(proto))
        return super().unknown(data)
