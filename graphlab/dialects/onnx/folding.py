"""What `fold` needs to know about ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto

from graphlab.dialects.onnx.dtypes import DTYPE_ATTRS
from graphlab.dialects.onnx.files.tensors import SparseWeight
from graphlab.dialects.onnx.loading import OnnxLoadCheck, needs_check
from graphlab.dialects.onnx.ops import MOVING, ON_SIZES
from graphlab.dialects.onnx.rules import ort_workarounds, signed_zeros
from graphlab.dialects.onnx.rules.control import constant_branch
from graphlab.dialects.onnx.rules.reshapes import scalar_range
from graphlab.dialects.onnx.rules.transformers import operands
from graphlab.dialects.onnx.schemas import opsets
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Program
from graphlab.ir.hooks.folding import FoldHooks, LoadCheck
from graphlab.ir.weights import Tensor
from graphlab.ops.inference import fact_of, forget
from graphlab.rewrite.driver import run_rules

_ON_SHAPES = frozenset({*ON_SIZES, *MOVING, "ReduceProd"})


class OnnxFolding(FoldHooks):
    """Folds only what onnxruntime computes safely, and as it would in the whole model."""

    lifts_literals = True

    def may_fold(self, block: Block, op: Node) -> bool:
        op_type = block.nodes[op]["op"]
        values = (*block.inputs(op).values(), *block.outputs(op).values())
        if any(isinstance(block.weight(var), SparseWeight) for var in values):
            return False  # it would be stored dense
        if op_type == "Constant":
            return True
        if op_type == "DequantizeLinear":  # it would undo the quantisation
            return False
        if op_type in block.root.info.get("functions", ()):
            return False  # it may hold anything, even a long loop
        if any(opsets(block.root).get(d) != version for d, version in opsets(block).items()):
            return False
        if any(fact_of(block, var).container is not None for var in block.outputs(op).values()):
            return False
        data = None if op_type in _ON_SHAPES else block.inputs(op).get(0)
        if data is not None and 0 in (fact_of(block, data).shape or ()):
            return False  # onnxruntime aborts the process on some empty layers
        return op_type not in ("Div", "Mod") or _divides_safely(block, op)

    def static_value(self, block: Block, var: Node) -> np.ndarray | None:
        """The elements of a value that follows from fixed sizes, even of a tensor that varies."""
        op = block.producer(var)
        if op is None or block.nodes[op]["op"] not in _ON_SHAPES or not block.analysis(_has_sizes):
            return None
        fact = fact_of(block, var)
        if fact.items is None or not all(type(item) is int for item in fact.items.flat):
            return None
        return fact.items.astype(fact.dtype)

    def may_round(self, block: Block, op: Node) -> bool:
        """Whether an op makes float16 numbers, and does more than move them."""
        op_type = block.nodes[op]["op"]
        if op_type in MOVING and op_type not in ("Cast", "CastLike", "Range"):
            return False
        return any(fact_of(block, var).dtype == "float16" for var in block.results(op))

    def is_faithful(
        self, program: Program, inputs: Mapping[str, np.ndarray], outputs: Sequence[np.ndarray]
    ) -> bool:
        """Whether a program gives the same outputs in float32. It is changed to that type.

        onnxruntime on the CPU computes most float16 ops in float32 and hands the result to the
        next op unrounded, so a stored result that was rounded, or overflowed, would differ.
        """
        for data in program.nodes.values():
            if data.get("dtype") == "float16":
                data["dtype"] = "float32"
            if "value" in data:
                data["value"] = _widened(data["value"])
            for name in DTYPE_ATTRS:
                if data.get("attrs", {}).get(name) in ("float16", TensorProto.FLOAT16):
                    data["attrs"][name] = TensorProto.FLOAT
        try:
            exact = Block(program).dialect.run(program, {n: _widened(x) for n, x in inputs.items()})
        except GraphlabError:
            return False
        pairs = zip(exact, outputs)
        return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)

    def refresh(self, block: Block) -> None:
        if isinstance(block, Editor) and block.parent is None:
            block.follow_op_table()  # a pass that raised the opset may have been taken back
        forget(block)
        signed_zeros.forget(block)
        operands.forget(block)
        block.invalidate(_has_sizes)

    def after_folding(self, edit: Editor) -> None:
        """Keep the model loadable: a runtime checks constants even in a branch never taken."""
        mark = len(edit.journal.entries)
        constant_branch().function(edit)
        run_rules(edit, [scalar_range, *ort_workarounds.RULES])
        ort_workarounds.widening_scalar().function(edit)
        if len(edit.journal.entries) > mark:
            self.refresh(edit)

    def load_check(self, root: Editor, asked: bool, rules: Sequence[object]) -> LoadCheck | None:
        return OnnxLoadCheck(root) if needs_check(root, asked, rules) else None


def _has_sizes(block: Block) -> bool:
    """Whether any value of a block can be computed from sizes. If not, none need be inferred."""
    ops = (data.get("op") for data in block.nodes.values())
    return block.parent is not None or any(op in ("Shape", "Size") for op in ops)


def _widened(tensor: Tensor) -> Tensor:
    return np.asarray(tensor, np.float32) if tensor.dtype == np.float16 else tensor


def _divides_safely(block: Block, op: Node) -> bool:
    """Whole numbers divided by 0, or the lowest by -1, end the process of some runtimes."""
    facts = [fact_of(block, var) for var in block.operands(op)]
    if len(facts) != 2 or "float" in (facts[1].dtype or ""):
        return True
    dividend, divisor = (fact.items if fact.weight is None else fact.weight for fact in facts)
    if divisor is None or not all(n is not None and n != 0 for n in np.asarray(divisor).flat):
        return False
    if not np.any(np.asarray(divisor) == -1):
        return True
    return dividend is not None and not np.any(dividend == np.iinfo(facts[1].dtype or "int64").min)
