"""What the generic code needs to know about ONNX's ops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import ModelProto

from graphlab.dialects.onnx.dtypes import DTYPE_ATTRS, DTYPE_CODES
from graphlab.dialects.onnx.files.attributes import is_reference
from graphlab.dialects.onnx.files.declarations import without_stale_shapes
from graphlab.dialects.onnx.files.locate import OnnxSniffer
from graphlab.dialects.onnx.files.read import from_proto
from graphlab.dialects.onnx.files.store import read_model, write_model
from graphlab.dialects.onnx.opsets import contrib
from graphlab.dialects.onnx.schemas import (
    KERNELS,
    RANDOM,
    first_versions,
    is_known,
    opset,
    opsets,
    schema,
    signature_of,
    split_type,
)
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.dialect import Dialect
from graphlab.ir.graph import Graph, Program, Shape
from graphlab.ir.hooks.calls import CallHooks
from graphlab.ir.hooks.diffing import DiffHooks
from graphlab.ir.hooks.folding import FoldHooks
from graphlab.ir.hooks.guards import Guards
from graphlab.ir.hooks.rules import RuleSet
from graphlab.ir.hooks.runtime import Runtime
from graphlab.ir.hooks.syntax import SyntaxHooks
from graphlab.ir.hooks.utilities import UtilityHooks
from graphlab.ir.schema import Signature
from graphlab.ir.weights import Tensor, Weight, frozen

if TYPE_CHECKING:
    from graphlab.ir.hooks.costs import CostModel
    from graphlab.ir.hooks.layout import LayoutHooks
    from graphlab.ops.inference import ShapeInference
    from graphlab.ops.sampling.sampler import OpSampler
    from graphlab.ops.traits import Trait

__all__ = ["DIALECT", "from_proto", "opset", "to_proto"]

_LITERAL_TYPES = {
    **dict.fromkeys(("value_float", "value_floats"), np.float32),
    **dict.fromkeys(("value_int", "value_ints"), np.int64),
    **dict.fromkeys(("value_string", "value_strings"), object),
}
_WINDOWED = {*KERNELS, "AveragePool", "MaxPool", "LpPool", "MaxUnpool"}
# They count the axes of their first operand, though their traits do not say so.
_WITH_AXES = """Compress DequantizeLinear Flatten Gather GatherElements Hardmax LayerNormalization
    LogSoftmax MeanVarianceNormalization Pad QuantizeLinear RMSNormalization Resize Scatter
    ScatterElements Slice Softmax Split SplitToSequence TopK Unique"""
_WINDOW_DEFAULTS = {"strides": [1], "dilations": [1], "pads": [0, 0], "output_padding": [0]}


class _Diffing(DiffHooks):
    def settings(self, root: Block) -> dict[str, int]:
        return {f"opset {domain}".strip(): version for domain, version in opsets(root).items()}


class OnnxDialect(OnnxSniffer, Dialect):
    """ONNX, at the opsets that each model imports."""

    diffing = _Diffing()
    axis_attrs = MappingProxyType(dict.fromkeys(_WITH_AXES.split(), ("axis", "axes")))

    @cached_property
    def guards(self) -> type[Guards]:
        from graphlab.dialects.onnx.guards import OnnxGuards

        return OnnxGuards

    def load(self, source: Path | ModelProto) -> Program:
        return read_model(source) if isinstance(source, Path) else from_proto(source)

    def save(self, graph: Graph, path: Path) -> None:
        write_model(graph, path)

    def for_saving(self, graph: Graph) -> Graph:
        return without_stale_shapes(graph)

    @cached_property
    def runtime(self) -> Runtime:
        from graphlab.dialects.onnx.runtime import OnnxRuntime

        return OnnxRuntime()

    @cached_property
    def rules(self) -> RuleSet:
        from graphlab.dialects.onnx.rules import RULE_SET

        return RULE_SET

    @cached_property
    def syntax(self) -> SyntaxHooks:
        from graphlab.dialects.onnx.syntax import OnnxSyntax

        return OnnxSyntax()

    @cached_property
    def ops(self) -> Mapping[str, Trait]:
        from graphlab.dialects.onnx.ops import OPS

        return OPS

    @cached_property
    def shapes(self) -> ShapeInference:
        from graphlab.dialects.onnx.shapes.inference import OnnxInference

        return OnnxInference()

    @cached_property
    def costs(self) -> CostModel:
        from graphlab.dialects.onnx.costs import OnnxCosts

        return OnnxCosts()

    @cached_property
    def layout(self) -> LayoutHooks:
        from graphlab.dialects.onnx.ops import OnnxLayout

        return OnnxLayout(self.ops)

    @cached_property
    def sampler(self) -> OpSampler:
        from graphlab.dialects.onnx.shapes.sampling import OnnxSampler

        return OnnxSampler()

    def trait(self, block: Block, op_type: str) -> Trait | None:
        holds = block.signature(op_type).closed and is_known(block, op_type)
        return self.ops.get(op_type) if holds else None

    def canonical(self, op_type: str) -> str:
        return op_type.removeprefix("ai.onnx::")

    def table_key(self, block: Block) -> Hashable:
        functions = block.root.info.get("functions")
        shadowed = functions.keys() & first_versions().keys() if functions else ()
        return frozenset(opsets(block).items()), frozenset(shadowed)

    def signature(self, block: Block, op_type: str) -> Signature | None:
        found = schema(block, op_type)
        return signature_of(found) if found else None

    def op_types(self, block: Block) -> Iterable[str]:
        return [*self.op_versions(block), *block.root.info.get("functions", ())]

    def op_versions(self, block: Block) -> Mapping[str, int]:
        found = {op_type: schema(block, op_type) for op_type in sorted(first_versions())}
        return {name: s.since_version for name, s in found.items() if s and not s.deprecated}

    def why_unavailable(self, block: Block, op_type: str) -> str | None:
        if op_type in block.root.info.get("functions", ()):
            return None
        domain = split_type(op_type)[0]
        version, found = opset(block, domain), schema(block, op_type)
        if found is not None:
            return f"{op_type} is deprecated in opset {version}" if found.deprecated else None
        if domain == contrib.DOMAIN and domain not in opsets(block):
            hint = did_you_mean(split_type(op_type)[1], contrib.runtime_schemas())
            return f"onnxruntime has no op {op_type!r}{hint}"
        if domain not in opsets(block):
            hint = did_you_mean(domain, opsets(block))
            hint = hint or "; add it to g.graph['opsets'] to allow it"
            return f"the model does not import the domain {domain!r} of {op_type}{hint}"
        if op_type in first_versions():
            return f"{op_type} needs opset {first_versions()[op_type]}, and the model has {version}"
        if domain in ("", "ai.onnx.ml"):
            return f"ONNX has no op {op_type!r}{did_you_mean(op_type, first_versions())}"
        return None

    def attribute(self, block: Block, node: Node, name: str) -> Any:
        value = super().attribute(block, node, name)
        if value is None:
            return _computed_default(block, node, name)
        if is_reference(value):
            message = f"{name} of {block.describe(node)} is set by the caller of its function"
            raise Decline(message, "attribute", node)
        if type(value) is str and name in DTYPE_ATTRS:
            return DTYPE_CODES.get(value, value)
        return value

    def commutes(self, block: Block, node: Node) -> bool:
        # Before opset 7, `broadcast` stretched the second operand only.
        return not block.nodes[node]["attrs"].get("broadcast")

    def is_pure(self, block: Block, node: Node) -> bool:
        op_type = block.nodes[node]["op"]
        if op_type in block.root.info.get("functions", ()):
            return _body_holds(block, op_type, Block.is_pure)
        return block.signature(op_type).closed and not op_type.startswith("ai.onnx.preview.train")

    def is_deterministic(self, block: Block, node: Node) -> bool:
        data = block.nodes[node]
        op_type = data["op"]
        if op_type in RANDOM or any(map(is_reference, data["attrs"].values())):
            return False
        if op_type in block.root.info.get("functions", ()):
            return _body_holds(block, op_type, Block.is_deterministic)
        return op_type != "Dropout" or not _may_train(block, node)

    def literal(self, block: Block, node: Node) -> Tensor | None:
        data = block.nodes[node]
        if data["op"] != "Constant" or len(data["attrs"]) != 1:
            return None
        ((name, value),) = data["attrs"].items()
        if isinstance(value, np.ndarray | Weight):
            return value
        if name not in _LITERAL_TYPES or is_reference(value):
            return None
        return frozen(np.array(value, _LITERAL_TYPES[name]))

    @cached_property
    def folding(self) -> FoldHooks:
        from graphlab.dialects.onnx.folding import OnnxFolding

        return OnnxFolding()

    @cached_property
    def calls(self) -> CallHooks:
        from graphlab.dialects.onnx.calls import OnnxCalls

        return OnnxCalls()

    @cached_property
    def utilities(self) -> UtilityHooks:
        from graphlab.dialects.onnx.utilities import OnnxUtilities

        return OnnxUtilities()


def _answers(root: Block) -> dict[tuple[object, str], bool]:
    """What is known of all ops of each function, by question."""
    return {}


def _body_holds(block: Block, op_type: str, question: Callable[[Block, Node], bool]) -> bool:
    """Whether every op of a function is pure, or deterministic, whatever its caller sets."""
    answers, key = block.root.analysis(_answers), (question, op_type)
    if key not in answers:
        answers[key] = False  # for a function that calls itself
        body = block.function(op_type)
        answers[key] = all(question(body, op) for op in body.ops())
    return answers[key]


def _may_train(block: Block, dropout: Node) -> bool:
    if opset(block) < 7:
        return not block.nodes[dropout]["attrs"].get("is_test")
    training_mode = block.inputs(dropout).get(2)
    if training_mode is None:
        return False
    try:
        mode = block.constant(training_mode)
    except GraphlabError:
        return True
    return mode is None or bool(mode.any())


def _computed_default(block: Block, node: Node, name: str) -> object:
    """The defaults that the specification gives in words, as they depend on the operands."""
    op_type = block.nodes[node]["op"]

    def shape(port: int) -> Shape | None:
        var = block.inputs(node).get(port)
        return None if var is None else block.type(var).shape

    def unknown() -> Decline:
        message = f"{name} of {block.describe(node)} depends on a shape that is not known"
        return Decline(message, "unknown", node)

    if (op_type, name) == ("Transpose", "perm"):
        if (dims := shape(0)) is None:
            raise unknown()
        return list(reversed(range(len(dims))))
    if op_type not in _WINDOWED or name not in block.signature(op_type).attrs:
        return None
    kernel = shape(KERNELS[op_type]) if op_type in KERNELS else None
    if name == "kernel_shape":
        if kernel is None or not all(type(size) is int for size in kernel[2:]):
            raise unknown()
        return list(kernel[2:])
    if name not in _WINDOW_DEFAULTS:
        return None
    attrs = block.nodes[node]["attrs"]
    is_padded_for_it = attrs.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID", "")
    if name == "pads" and (is_padded_for_it or "output_shape" in attrs):
        return None
    if "kernel_shape" in attrs:
        return _WINDOW_DEFAULTS[name] * len(block.attribute(node, "kernel_shape"))
    if (dims := kernel or shape(0)) is None:
        raise unknown()
    return _WINDOW_DEFAULTS[name] * (len(dims) - 2)


DIALECT = OnnxDialect()
