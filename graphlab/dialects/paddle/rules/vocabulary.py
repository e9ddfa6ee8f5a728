"""How both Paddle formats spell the parts of the fusions that all formats share."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.paddle.effects import keeps_statistics
from graphlab.dialects.paddle.shapes.formulas import squeezed_axes, unsqueezed_axes
from graphlab.dialects.paddle.shapes.inference import PaddleSite
from graphlab.dialects.paddle.spelling import (
    CONVOLUTIONS,
    TRANSPOSED_CONVOLUTIONS,
    Spelling,
    aligned,
    attr,
    channel_axis,
    given,
    kind,
)
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.layers import Layer, Vocabulary
from graphlab.passes.rules.predicates import Sizes, require, sizes
from graphlab.rewrite.match.comparisons import SCALAR_TOLERANCE
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional, scalar

RESHAPES = ("reshape", "squeeze", "unsqueeze", "flatten")
# With one of these set, a legacy op does more than its type says.
_FUSED_IN = frozenset(
    """fuse_relu fuse_brelu fuse_with_relu fuse_activation fuse_residual_connection use_addto
    fused_reshape_X fused_reshape_Y fused_reshape_Out fused_reshape2_shape fused_transpose_X
    fused_transpose_Y fused_transpose_Out enable_int8 force_fp32_output""".split()  # noqa: SIM905
)


def has_plain_ops(match: Match) -> bool:
    """Decline a match with an op that an earlier optimiser has packed more work into."""
    for node in match.nodes:
        attrs = match.block.nodes[node]["attrs"]
        for name in sorted(_FUSED_IN.intersection(attrs)):
            if attrs[name]:
                raise Decline(f"{match.block.describe(node)} has {name} set", "attribute", node)
    return True


def constant(x: Value) -> np.ndarray:
    """A constant's elements, also where it stands behind a reshape. Declines otherwise."""
    source = x
    while not source.is_constant:
        maker, is_overwritten = source.producer, "storage" in source.block.nodes[source.node]
        if maker is None or kind(maker) not in RESHAPES or is_overwritten:
            raise Decline(f"{x.name!r} is not a constant", node=x.node)
        source = given(maker)
    array: np.ndarray = source.value
    if source is x:
        return array
    sizes = [int(size) for size in x.shape]
    if np.prod(sizes) != array.size:
        raise Decline(f"{source.name!r} does not fit the shape of {x.name!r}", node=x.node)
    return array.reshape(sizes)


def changed_axes(op: Op) -> list[int]:
    """The axes that a squeeze removes, or that an unsqueeze adds."""
    try:
        return (squeezed_axes if kind(op) == "squeeze" else unsqueezed_axes)(PaddleSite.of(op))
    except ValueError:
        message = f"the axes of {op.block.describe(op.node)} depend on the run"
        raise Decline(message, "unknown", op.node) from None


class Convolution(Layer):
    """Paddle's convolutions take no bias, so a layer is `conv(x, w) + b`.

    A 1-D convolution is exported as a 2-D one and a squeeze.
    """

    def __init__(self, v: PaddleVocabulary, match: Match) -> None:
        self.v, self.match, self.conv = v, match, match["conv"]
        self.weights, self.weight_axis = given(self.conv, 1), 0
        if kind(self.conv) in TRANSPOSED_CONVOLUTIONS:
            self.weight_axis, self.groups = 1, self.conv.attr("groups")
        self.conv_axis = channel_axis(self.conv, self.weights.rank)
        self.squeeze: Op | None = match.get("squeezed")
        gone = changed_axes(self.squeeze) if self.squeeze else []
        require(self.conv_axis not in gone, "the squeeze removes the channels")
        self.rank = self.weights.rank - len(gone)
        self.axis = self.conv_axis - sum(other < self.conv_axis for other in gone)

    def bias(self) -> np.ndarray | None:
        add, where = self.match.get("biased"), (self.weights.rank, self.conv_axis, self.channels)
        return self.v.per_channel(add, self.match["b"], *where) if add else None

    def rebuilt(self, weights: np.ndarray | None, bias: np.ndarray | None) -> Term:
        op, axis, rank = self.v.op, self.conv_axis, self.weights.rank
        y: Term = self.conv.out() if weights is None else self.conv.like({1: weights})
        if bias is not None and bias.any():
            if axis < rank - 1:
                y = op.add(y, bias.reshape([1, -1] + [1] * (rank - 2)))
            else:  # with the channels last, Paddle's oneDNN kernels take only this spelling
                y = op.add(y, bias, **({"axis": axis} if op.is_legacy else {}))
        return self.squeeze.like({0: y}) if self.squeeze else y


class FullyConnected(Layer):
    """The `fc` op, `x @ w + b`."""

    weight_axis = 1

    def __init__(self, fc: Op) -> None:
        self.fc, self.weights, self.axis = fc, given(fc, 1), fc.attr("in_num_col_dims")
        self.rank = self.axis + 1

    def bias(self) -> np.ndarray | None:
        bias = self.fc.input(2)
        return None if bias is None else constant(bias).astype(np.float64).ravel()

    def rebuilt(self, weights: np.ndarray | None, bias: np.ndarray | None) -> Term:
        return self.fc.like({n: new for n, new in ((1, weights), (2, bias)) if new is not None})


class PaddleVocabulary(Vocabulary):
    formula_types = weight_types = ("float32", "float64")  # the CPU has every fused kernel in them
    constant = staticmethod(constant)

    def __init__(self, op: Spelling) -> None:
        self.op = op
        self.add, self.subtract = op.add, op.subtract
        self.multiply, self.divide = op.multiply, op.divide
        self.erf, self.tanh, self.sigmoid = op.erf, op.tanh, op.sigmoid
        self.sqrt, self.rsqrt = op.sqrt, op.rsqrt
        self.affine = lambda x, *numbers: op.scale(x, **dict(zip(("scale", "bias"), numbers)))
        self.relu6 = lambda x: any_of(op.clip(x, min=0.0, max=6.0), op.relu6(x).named("limit"))
        sixth = scalar(1 / 6, tolerance=SCALAR_TOLERANCE)
        self.hard_sigmoid = lambda x: op.hardsigmoid(x, slope=sixth, offset=0.5)
        self.power = lambda x, y: any_of(op.pow(x, y=y), op.elementwise_pow(x, y))
        self.mean = lambda x, axes: op.mean(x, axis=axes, keepdim=True)

    def square(self, x: Term) -> Term:
        return any_of(super().square(x), self.op.square(x))

    def reduced_axes(self, mean: Op, rank: int) -> list[int]:
        axes = attr(mean, "axis")  # none at all means every one
        axes = [axes] if isinstance(axes, int) else axes
        if not axes or not rank or mean.attr("reduce_all"):
            return list(range(rank))
        return sorted({axis % rank for axis in axes})

    def biased_convolution(self, x: Term, w: Term, b: Term) -> Term:
        conv = self.op.either(*CONVOLUTIONS, *TRANSPOSED_CONVOLUTIONS)(x, w)
        return self.add(conv.named("conv"), b).named("biased")

    def convolution(self, x: Term, w: Term, b: Term) -> Term:
        return optional(self.biased_convolution(x, w, b))

    def squeezed_convolution(self, x: Term, w: Term, b: Term) -> Term:
        return optional(self.op.squeeze(self.convolution(x, w, b)).named("squeezed"))

    def fully_connected(self, x: Term, w: Term, b: Term) -> Term:
        return self.op.fc(x, w, optional(b), activation_type="", padding_weights=False)

    def layer(self, match: Match) -> Layer:
        return Convolution(self, match) if match.get("conv") else FullyConnected(match["fc"])

    def batch_norm(self, x: Term, scale: Term, bias: Term, mean: Term, var: Term) -> Call:
        norm = self.op.either("batch_norm")
        return norm(x, mean=mean, variance=var, scale=optional(scale), bias=optional(bias))

    def norm_settings(self, norm: Op, rank: int) -> tuple[int, float]:
        require(keeps_statistics(norm.attrs), "the batch norm is in training mode")
        require(attr(norm, "data_format") in ("NCHW", "NHWC"), "the batch norm has another layout")
        return channel_axis(norm, rank), norm.attr("epsilon")

    def affine_numbers(self, affine: Op) -> tuple[float, float]:
        scale, bias = affine.attr("scale"), affine.attr("bias")
        return scale, bias if affine.attr("bias_after_scale") else bias * scale

    def aligned(self, user: Op, operand: Value, rank: int) -> Sizes:
        name, dtypes = user.block.describe(user.node), {x.dtype for x in (*user.inputs, user.out())}
        require(len(dtypes) == 1, f"{name} mixes element types")
        is_shifted = operand.rank == rank and user.attr("axis", -1) not in (-1, 0)
        require(not is_shifted, f"the operands of {name} do not line up")
        return aligned(user, sizes(operand), rank)
