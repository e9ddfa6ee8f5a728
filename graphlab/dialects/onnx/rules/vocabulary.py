"""The fusions that all formats share, and how ONNX spells their parts."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.onnx.rules.advice import needs_op
from graphlab.dialects.onnx.rules.predicates import FLOATS, needs_opset
from graphlab.dialects.onnx.schemas import opset
from graphlab.ir.terms import Call, Term, op
from graphlab.ir.values import Op, Value
from graphlab.passes.rules import formulas, layers
from graphlab.passes.rules.define import RuleSpec
from graphlab.passes.rules.predicates import Sizes, constant, has_type, rank, require
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional, scalar

LAYER = op.Conv | op.ConvTranspose | op.Gemm


class OnnxLayer(layers.Layer):
    """A Conv, ConvTranspose, Gemm or MatMul."""

    def __init__(self, layer: Op) -> None:
        self.op, self.weights = layer, layer.inputs[1]
        self.rank = rank(self.weights)
        self.weight_axis = 0 if layer.type == "Conv" or layer.attr("transB") else 1
        if layer.type == "ConvTranspose":
            self.groups = layer.attr("group")

    def bias(self) -> np.ndarray | None:
        bias, beta = self.op.input(2), self.op.attr("beta", 1.0)
        return None if bias is None else np.multiply(constant(bias), beta, dtype=np.float64)

    def rebuilt(self, weights: np.ndarray | None, bias: np.ndarray | None) -> Term:
        inputs = {1: self.weights if weights is None else weights}
        if bias is None:
            return self.op.like(inputs)
        if self.op.type != "Gemm":
            return self.op.like({**inputs, 2: bias})
        needs_opset(self.weights, 7, "a Gemm that stretches its bias")
        return self.op.like({**inputs, 2: bias}, beta=None)


class OnnxVocabulary(layers.Vocabulary):
    # The stock runtime has the fused ops in float32 and no wider, and their attributes are float32.
    formula_types = ("float16", "float32")
    weight_types = FLOATS

    def __init__(self) -> None:
        self.add, self.subtract, self.multiply, self.divide = op.Add, op.Sub, op.Mul, op.Div
        self.erf, self.tanh, self.sigmoid, self.sqrt = op.Erf, op.Tanh, op.Sigmoid, op.Sqrt
        self.rsqrt = lambda x: any_of(op.Reciprocal(op.Sqrt(x)), op.Div(1.0, op.Sqrt(x)))
        self.relu6 = lambda x: op.Clip(x, 0.0, 6.0)
        sixth = scalar(1 / 6, tolerance=1e-5)
        self.hard_sigmoid = lambda x: op.HardSigmoid(x, alpha=sixth, beta=0.5)
        self.power = lambda x, exponent: op.Pow(x, scalar(exponent, tolerance=0))
        self.mean = lambda x, axes: op.ReduceMean(x, axes, keepdims=1)

    def layer(self, match: Match) -> OnnxLayer:
        return OnnxLayer(match[0])

    def batch_norm(self, x: Term, scale: Term, bias: Term, mean: Term, var: Term) -> Call:
        return op.BatchNormalization(x, scale, bias, mean, var)

    def norm_settings(self, norm: Op, rank: int) -> tuple[int, float]:
        trains = len(norm.outputs) > 1 or norm.attr("training_mode")
        trains = trains or (opset(norm.block) < 7 and not norm.attr("is_test"))
        require(not trains, "the batch norm is in training mode")
        return 1, norm.attr("epsilon")

    def aligned(self, user: Op, operand: Value, rank: int) -> Sizes:
        require(operand.is_constant, f"{operand.name!r} is not a constant")
        needs_opset(operand, 7, "today's broadcasting")
        return super().aligned(user, operand, rank)


def _linear(x: Term, w: Term, b: Term) -> Term:
    return LAYER(x, w, optional(b))


def _can_rescale(x: Value, w: Value, c: Value, match: Match) -> bool:
    is_private = len(w.block.succ[w.node]) == 1 and "outer" not in w.block.nodes[w.node]
    require(is_private, f"other ops read {w.name!r} too, so it would be stored twice")
    if match[0].type == "MatMul" and c.is_constant:
        require(rank(w) == 2, "the weights are not one matrix")
        require(rank(c) < 2 or rank(x) >= 2, f"{c.name!r} adds an axis to the product")
    return True


def _norm(op_type: str) -> formulas.Norm:
    def fused(x: Value, axis: int, epsilon: float, *parameters: object) -> Term:
        parameters = parameters or (np.ones(formulas.fixed_span(x, axis), x.dtype),)
        return op[op_type](x, *parameters, axis=axis, epsilon=epsilon)

    return fused


# The op that each formula makes, where older opsets lack it.
MAKES = {
    **dict.fromkeys(("gelu", "gelu_tanh"), "Gelu"),
    "hard_swish": "HardSwish",
    **dict.fromkeys(("layer_norm", "bare_layer_norm"), "LayerNormalization"),
    **dict.fromkeys(("rms_norm", "bare_rms_norm"), "RMSNormalization"),
}


def _newer(formula: RuleSpec) -> RuleSpec:
    """One of the formulas in `MAKES`, which holds back at an older opset."""
    op_type, is_part = MAKES[formula.name], formula.name.startswith("bare_")
    return formula.when(
        lambda x, match: ONNX.can_fuse(x, match) and needs_op(match, op_type, is_part)
    )


ONNX = OnnxVocabulary()
_WHOLE = (
    _newer(formulas.gelu(ONNX, op.Gelu)),
    _newer(formulas.gelu_tanh(ONNX, lambda x: op.Gelu(x, approximate="tanh"))),
    _newer(formulas.hard_swish(ONNX, op.HardSwish)).when(lambda x: has_type(x, "float32")),
    formulas.silu(ONNX, op.Swish).named("swish"),
    _newer(formulas.layer_norm(ONNX, _norm("LayerNormalization"))),
    layers.fold_batch_norm(ONNX, _linear),
    layers.fold_bias(ONNX, _linear),
    layers.fold_scale(ONNX, lambda x, w, b: (LAYER | op.MatMul)(x, w, optional(b))).when(
        _can_rescale
    ),
)
# They also match inside a layer norm, so they run after it.
_PARTS = (
    _newer(formulas.bare_layer_norm(ONNX, _norm("LayerNormalization"))),
    _newer(formulas.rms_norm(ONNX, _norm("RMSNormalization"))),
)
# All other norms hold this one. A float16 model has it between two Casts, before the scale.
_CORE = (_newer(formulas.bare_rms_norm(ONNX, _norm("RMSNormalization"))),)
WHOLE, *PARTS = ([spec.rule() for spec in specs] for specs in (_WHOLE, _PARTS, _CORE))
