"""The fusions that all formats share as torch spells them, and those for its own layers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphlab.dialects.torch.ops import permutation
from graphlab.dialects.torch.rules.attention import attention
from graphlab.dialects.torch.rules.identities import TRANSPOSE
from graphlab.dialects.torch.schemas import is_number, packet
from graphlab.ir.terms import Call, Term, op
from graphlab.ir.values import Op, Value
from graphlab.passes.rules import formulas, layers
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import Sizes, constant, has_type, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional, scalar

ADD, MUL, DIV = op["aten.add.Tensor"], op["aten.mul.Tensor"], op["aten.div.Tensor"]
LAYER = op[
    "conv1d|conv2d|conv3d|conv_transpose1d|conv_transpose2d|conv_transpose3d|convolution|linear"
]


class TorchLayer(layers.Layer):
    """A convolution, a `linear`, an `addmm` or an `mm`."""

    def __init__(self, layer: Op) -> None:
        name = packet(layer.type)
        self.op, self.is_product = layer, name in ("addmm", "mm")
        self.weights = layer.inputs[-1 if self.is_product else 1]
        self.own_bias = None if name == "mm" else layer.input("self" if self.is_product else "bias")
        self.rank = rank(layer.out())
        is_transposed = "transpose" in name or bool(layer.attr("transposed"))
        self.weight_axis = int(self.is_product or is_transposed)
        self.groups = layer.attr("groups") if is_transposed else 1
        self.axis = self.rank - rank(self.weights) + 1

    def bias(self) -> np.ndarray | None:
        return None if self.own_bias is None else constant(self.own_bias).astype(np.float64)

    def rebuilt(self, weights: np.ndarray | None, bias: np.ndarray | None) -> Term:
        new = self.weights if weights is None else _laid_out(weights, constant(self.weights))
        added = self.own_bias if bias is None else bias
        if not self.is_product:
            return self.op.like({"weight": new, "bias": added})
        x = self.op.inputs[-2]
        return op.mm(x, new) if added is None else op.addmm(added, x, new)


def _laid_out(array: np.ndarray, like: np.ndarray) -> np.ndarray:
    """New weights with the strides of the old, which decide those of a convolution's result."""
    span = sum((size - 1) * step for size, step in zip(like.shape, like.strides)) + like.itemsize
    if span != like.nbytes or min(like.strides) <= 0:
        return array
    result = np.ndarray(like.shape, like.dtype, np.empty(span, np.uint8).data, 0, like.strides)
    result[...] = array
    return result


class TorchVocabulary(layers.Vocabulary):
    mean_axes = "dim"

    def __init__(self) -> None:
        self.add, self.subtract, self.multiply, self.divide = ADD, op["aten.sub.Tensor"], MUL, DIV
        self.erf, self.tanh, self.sigmoid, self.sqrt = op.erf, op.tanh, op.sigmoid, op.sqrt
        self.rsqrt = lambda x: any_of(op.rsqrt(x), op.reciprocal(op.sqrt(x)))
        self.relu6 = lambda x: any_of(op.relu6(x), op.hardtanh(x, 0, 6))
        self.hard_sigmoid = op.hardsigmoid
        self.power = lambda x, n: op["aten.pow.Tensor_Scalar"](x, scalar(n, tolerance=0))
        self.mean = lambda x, axes: op["aten.mean.dim"](x, axes, keepdim=True)

    def layer(self, match: Match) -> TorchLayer:
        return TorchLayer(match[0])

    def batch_norm(self, x: Term, scale: Term, bias: Term, mean: Term, var: Term) -> Call:
        either = op["batch_norm|_native_batch_norm_legit_no_training"]
        return either(x, optional(scale), optional(bias), mean, var)

    def norm_settings(self, norm: Op, rank: int) -> tuple[int, float]:
        require(not norm.attr("training"), "the batch norm is in training mode")
        return 1, norm.attr("eps")

    def aligned(self, user: Op, operand: Value, rank: int) -> Sizes:
        require(operand.is_constant, f"{operand.name!r} is not a constant")
        return super().aligned(user, operand, rank)


def _layer(x: Term, w: Term, b: Term) -> Term:
    return any_of(
        LAYER(x, w, optional(b)), op["aten.addmm.default"](b, x, w), op["aten.mm.default"](x, w)
    )


def _norm(make: Callable[..., Call]) -> formulas.Norm:
    def fused(x: Value, axis: int, epsilon: float, *parameters: Value | np.ndarray) -> Term:
        given = [p if isinstance(p, Value) else p.astype(x.dtype) for p in parameters]
        require(all(has_type(p, x.dtype) for p in given if isinstance(p, Value)), "types differ")
        return make(x, formulas.fixed_span(x, axis), *given, eps=float(epsilon))

    return fused


def _is_bias(b: Value, match: Match) -> bool:
    y, total = match[0].out(), match.root.out()
    require(not is_number(b), f"{b.name!r} is a number")
    require(sizes(total) == sizes(y), f"broadcasting may make the result larger than {y.name!r}")
    return has_type(y, "float32", "float64") and has_type(b, y.dtype)


def _dense(x: Value, w: Value, b: Value, match: Match) -> Term:
    """An `addmm`, or with more axes on the left a `linear`."""
    if rank(x) == 2:
        return op.addmm(b, x, w)
    require(sizes(b) == sizes(w)[1:], f"{b.name!r} is not one number for each column")
    return op.linear(x, op.t(w), b)


@replaces(lambda x, w, b: ADD(op.linear(x, w), b), _is_bias)
def gemm_sum(x: Value, w: Value, b: Value) -> Term:
    """A vector that is added to a `linear` without a bias is its bias.
    It need not be a constant."""
    require(rank(w) == 2 and sizes(b) == sizes(w)[:1], f"{b.name!r} is not a bias")
    return op.linear(x, w, b)


@replaces(lambda x, w: op.matmul(x, TRANSPOSE(w)))
def gemm_transpose(x: Value, w: Value, match: Match) -> Term:
    """x @ w.T is the definition of `linear`.
    The transpose goes."""
    require(rank(w) == 2 and permutation(match[0], 2) == [1, 0], "it is no transposed matrix")
    return op.linear(x, w)


TORCH = TorchVocabulary()
_GEMM = layers.gemm(TORCH, op["aten.mm.default|matmul"], _dense).when(_is_bias).rule()
_WHOLE = (
    formulas.gelu(TORCH, op.gelu),
    formulas.gelu_tanh(TORCH, lambda x: op.gelu(x, approximate="tanh")),
    formulas.silu(TORCH, op.silu).named("swish"),
    formulas.hard_swish(TORCH, op.hardswish),
    formulas.layer_norm(TORCH, _norm(op.layer_norm)),
    layers.fold_batch_norm(TORCH, _layer),
)
WHOLE = [attention, *(spec.rule() for spec in _WHOLE), gemm_transpose, _GEMM, gemm_sum]
# They also match inside a layer norm, so they run after it.
PARTS = [
    formulas.bare_layer_norm(TORCH, _norm(op.layer_norm)).rule(),
    formulas.rms_norm(TORCH, _norm(op.rms_norm)).rule(),
]
# A model in 16 bits casts the result back before it scales it.
BARE_RMS_NORM = formulas.bare_rms_norm(TORCH, _norm(op.rms_norm)).rule()
