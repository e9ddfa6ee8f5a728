"""Asks ONNX's checker and onnxruntime whether a model loads.

They see the model with zeros for its large weights, so none is read.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, checker, load, shape_inference

from graphlab.dialects.onnx.dtypes import type_of as stated_type
from graphlab.dialects.onnx.files.tensors import declare_tensor, embed_tensor, stored_size
from graphlab.dialects.onnx.ops import ELEMENTWISE, SAME_SHAPE
from graphlab.dialects.onnx.rules.ort_workarounds import lost_axes
from graphlab.dialects.onnx.runtime import why_invalid, why_unloadable
from graphlab.dialects.onnx.schemas import opset
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError, reporting
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.history import rewound
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import Program, child_graphs, copy_program
from graphlab.ir.hooks.folding import LoadCheck, Refusal
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name
from graphlab.ops.traits import Elementwise
from graphlab.rewrite.registry import built_in_rules

# A loader sees all there is to see of these ops, whatever is folded around them.
_TRANSPARENT = {op for op, t in ELEMENTWISE.items() if isinstance(t, Elementwise) and not t.dtype}
_TRANSPARENT -= {"Where"}
_TRANSPARENT |= {*SAME_SHAPE, "BatchNormalization", "Cast", "Concat", "Constant"}
_TRANSPARENT |= {"Conv", "Flatten", "Gemm", "GlobalAveragePool", "Identity", "MatMul", "Transpose"}
# For some settings of these, ONNX's inference gives other sizes than onnxruntime's kernels.
_MISINFERRED = {"AveragePool", "LpPool", "MaxPool", "Conv", "ConvTranspose", "Einsum", "Range"}
_MISINFERRED |= {"Resize", "Slice", "Upsample"}
_INTEGER_KERNELS = ("QLinear", "QGemm", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulNBits")
# What onnxruntime runs instead, where it does not fuse an op with the dequantisation before it.
_FLOAT_KERNELS = {"Add", "AveragePool", "Concat", "Conv", "FusedConv", "FusedGemm", "FusedMatMul"}
_FLOAT_KERNELS |= {"Gemm", "GlobalAveragePool", "LeakyRelu", "MatMul", "Mul", "Sigmoid", "Softmax"}
_FAILURES = (checker.ValidationError, shape_inference.InferenceError, ValueError, RuntimeError)
_SMALL, _SMALL_SIZES = 1024, 1 << 19  # bytes of a tensor that inference may read
_MARK = re.compile(r"<op (\d+)>")
_QUICKLY_LOADED = 4000  # ops

Judge = Callable[[Path], str | None]


def needs_check(root: Block, asked: bool, rules: Sequence[object]) -> bool:
    """Whether a pass asks or has only built-in rules, and could let a loader see more."""
    built_in = built_in_rules(root.dialect).values()
    if not (all(rule in built_in for rule in rules) if rules else asked):
        return False
    ops = (data["op"] for data in root.nodes.values() if "op" in data)
    return opset(root) < 9 or any(op not in _TRANSPARENT for op in ops)


class OnnxLoadCheck(LoadCheck):
    """Asks each loader about the model, and about the one before only if it objects."""

    def __init__(self, root: Recorder) -> None:
        self.root, self.mark = root, len(root.journal.entries)

    @cached_property
    def before(self) -> _Loading:
        return _Loading(rewound(self.root.graph, self.root.journal.entries[self.mark :]))

    def refusal(self) -> Refusal | None:
        for block in self.root.walk():
            for user, _, _ in lost_axes(block):  # any step may have removed what restored them
                why = f"onnxruntime's fusions would lose axes of {block.describe(user.node)}"
                return Refusal(f"{why}; run 'widening_scalar' first", [user.node])
        return self.loaders_refusal()

    def loaders_refusal(self) -> Refusal | None:
        """`refusal`, for a pass that neither adds nor removes a change of shape."""
        after = _Loading(copy_program(self.root.graph), self.root)
        for judge in (why_invalid, why_unloadable):
            if judge is why_unloadable and after.checker_suffices():
                continue
            if (why := after.objection(judge)) and not self.before.objection(judge):
                return after.refusal("the result would not load", why)
        if new := [var for var in after.misinferred if var not in self.before.misinferred]:
            why = f"ONNX may misjudge the size of {after.misinferred[new[0]]}"
            return Refusal(f"the result would not load: {why}", new)
        return self._refusal_when_fused(after)

    def _refusal_when_fused(self, after: _Loading) -> Refusal | None:
        if not (after.fused or after.fusion_error) or not (old := self.before.fused):
            return None
        if not (new := after.fused):
            return after.refusal("the result would not load with fusions", after.fusion_error or "")
        # An integer kernel may go as dead or repeated, but not turn into a float one.
        if new.integers < old.integers and len(new.floats) > len(old.floats):
            earlier = set(self.before.named_in("".join(old.floats)))
            ops = [op for op in after.named_in("".join(new.floats)) if op not in earlier]
            return Refusal("onnxruntime would run fewer integer kernels", ops)
        # It moves a quantiser up across a Transpose or a Reshape, even past an output.
        root, rounded = self.root, new.dequantized - old.dequantized
        for var in root.info.get("outputs", ()):
            if root.succ[var] and root.nodes[var]["name"] in rounded:
                why = f"onnxruntime would quantise the output {root.describe(var)}"
                return Refusal(why, list(root.succ[var]))
        return None

    def hides_sizes(self, block: Block, op: Node) -> bool:
        """Whether an op makes or reads a computed value that could be a size or a scale."""
        values = (*block.inputs(op).values(), *block.outputs(op).values())
        types = (block.type(var) for var in values if block.weight(var) is None)
        return any("float" not in (dtype or "") or len(shape or ()) < 2 for dtype, shape in types)


class _Fused(NamedTuple):
    """A quantised model as onnxruntime runs it."""

    integers: int  # kernels
    floats: list[str]  # the names of the float kernels
    dequantized: set[str]  # the values that a DequantizeLinear makes


class _Loading:
    """What the loaders make of a model as it was at one time. Each is asked when first needed."""

    def __init__(self, program: Program, view: Block | None = None) -> None:
        self.program = program
        self._view = view  # of an equal program, with shapes that are inferred already
        self.ops: list[Node] = []
        self.fusion_error: str | None = None  # why `fused` is None for a quantised model
        self.zeros = 0  # the bytes of the largest weight
        self._objections: dict[Judge, str | None] = {}

    def named_in(self, text: str) -> list[Node]:
        return [self.ops[int(n)] for n in _MARK.findall(text) if int(n) < len(self.ops)]

    def refusal(self, outcome: str, message: str) -> Refusal:
        """A loader's message in the user's terms, with the ops that it names."""
        plain = re.sub(r"(, node name: )?<op \d+>", "", message)[:300]
        return Refusal(f"{outcome}: {plain}", self.named_in(message))

    def checker_suffices(self) -> bool:
        """Whether to spare a large model onnxruntime's start-up, which is not linear. It sees
        more than the checker only inside blocks and functions, and behind its own ops.
        """
        if len(self.ops) <= _QUICKLY_LOADED or self.objection(why_invalid):
            return False
        return not child_graphs(self.program) and not any(n.domain for n in self.model.graph.node)

    @cached_property
    def model(self) -> ModelProto:
        """The model, with a name for each op by which to know it in a message."""
        for block in Block(self.program).walk():
            for node, data in block.nodes.items():
                if "op" in data:
                    data["name"] = f"<op {len(self.ops)}>"
                    self.ops.append(node)
        return to_proto(self.program, self._put)

    def _put(self, tensor: TensorProto, value: Tensor) -> None:
        declare_tensor(tensor, value)
        dtype = dtype_name(value.dtype)
        is_small = value.nbytes <= (_SMALL_SIZES if dtype == "int64" else _SMALL)
        if (is_small or dtype == "string") and not isinstance(value, MissingWeight):
            return embed_tensor(tensor, value)
        size = stored_size(dtype, value.shape)
        self.zeros = max(self.zeros, size)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="zeros")
        tensor.external_data.add(key="length", value=str(size))

    def objection(self, judge: Judge) -> str | None:
        """Why a judge refuses the model, if it does."""
        if judge not in self._objections:
            try:
                serialized = self.model.SerializeToString()
            except GraphlabError as error:
                return str(error)
            with self._on_disk(serialized) as path:
                self._objections[judge] = judge(path)
        return self._objections[judge]

    @contextmanager
    def _on_disk(self, serialized: bytes) -> Iterator[Path]:
        with TemporaryDirectory() as folder, reporting("write", folder):
            path = Path(folder, "model.onnx")
            path.write_bytes(serialized)
            with open(Path(folder, "zeros"), "wb") as file:
                file.truncate(self.zeros)
            yield path

    @cached_property
    def fused(self) -> _Fused | None:
        """None unless it is quantised. onnxruntime picks its fusions by the sizes that it sees."""
        ops = [data["op"] for data in self.program.nodes.values() if "op" in data]
        is_quantized = "DequantizeLinear" in ops or "QuantizeLinear" in ops
        is_wanted = is_quantized and len(ops) <= _QUICKLY_LOADED
        if not is_wanted or self.objection(why_unloadable):
            return None
        with self._on_disk(self.model.SerializeToString()) as path:
            self.fusion_error = why_unloadable(path, fused := path.with_name("fused.onnx"))
            if self.fusion_error:
                return None
            nodes = load(fused, load_external_data=False).graph.node
        integers = sum(node.op_type.startswith(_INTEGER_KERNELS) for node in nodes)
        floats = [node.name for node in nodes if node.op_type in _FLOAT_KERNELS]
        dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        return _Fused(integers, floats, dequantized)

    @cached_property
    def misinferred(self) -> dict[Node, str]:
        """The values for which ONNX's inference is the first to fix a size that is not proved.

        Such a model may load, but onnxruntime plans memory and folds `Shape` ops by that size.
        """
        blocks = list((self._view or Block(self.program)).walk())
        suspects = [(block, op) for block in blocks for op in block.ops(*_MISINFERRED)]
        if not suspects:
            return {}
        try:
            inferred = _types_in(shape_inference.infer_shapes(self.model).graph)
        except (*_FAILURES, GraphlabError):
            return {}

        def is_unproved(block: Block, var: Node) -> bool:
            found, proved = inferred.get(block.nodes[var]["name"]), block.type(var).shape
            shape = None if found is None else stated_type(found.type)[1]
            if shape is None or block.weight(var) is not None:
                return False
            pairs = zip(shape, proved or [None] * len(shape))
            return any(type(size) is int and size != sure for size, sure in pairs)

        return {
            var: block.describe(var)
            for block, op in suspects
            for var in block.results(op)[:1]
            if is_unproved(block, var)
            and not any(is_unproved(block, read) for read in block.operands(op))
        }


def _types_in(graph: GraphProto) -> dict[str, ValueInfoProto]:
    infos = {info.name: info for info in (*graph.value_info, *graph.output)}
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                infos |= _types_in(attribute.g)
    return infos
