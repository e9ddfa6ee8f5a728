"""Paddle's fusions: the shared ones, and those around `fc`, padding and `layer_norm`."""

from __future__ import annotations

from functools import partial

import numpy as np

from graphlab.dialects.paddle.rules.vocabulary import PaddleVocabulary, changed_axes, constant
from graphlab.dialects.paddle.spelling import (
    CONVOLUTIONS,
    Spelling,
    aligned,
    attr,
    channel_axis,
    kind,
    window_paddings,
)
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.passes.rules import formulas, layers
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.padding import Padding, fold_pad
from graphlab.passes.rules.predicates import require
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional

MAX_EPSILON = 0.001  # Paddle's layer_norm refuses more


def _rows(sides: list[int]) -> np.ndarray:
    require(len(sides) % 2 == 0, "an axis has padding on only one side")
    return np.reshape(sides, (-1, 2))


class PaddlePadding(Padding):
    def added(self, match: Match, rank: int) -> np.ndarray:
        pad = match["padding"]
        if attr(pad, "pad_value") != 0 or pad.attr("mode", "constant") != "constant":
            raise Decline("the padding is not zeros", node=pad.node)
        sides: list[int] = attr(pad, "paddings")
        if kind(pad) == "pad":
            return _rows(sides)
        pairs = [[0, 0], sides[4:6], sides[2:4], sides[0:2]]
        pairs.insert(channel_axis(pad, 5), [0, 0])
        if squeeze := match.get("squeezed"):
            added = changed_axes(match["unsqueezed"])
            if len(added) != 1 or changed_axes(squeeze) != added or any(pairs.pop(added[0])):
                raise Decline("the squeeze does not undo the unsqueeze", node=squeeze.node)
        return _rows([side for pair in pairs for side in pair])

    def own(self, window: Op, rank: int) -> np.ndarray:
        if (sides := window_paddings(window, rank - 2)) is None:
            raise Decline('the convolution pads as "SAME", by the size of its input')
        return _rows(sides)

    def padded(self, window: Op, x: Value, sides: np.ndarray) -> Term:
        paddings = sides[:, 0] if (sides[:, 0] == sides[:, 1]).all() else sides.ravel()
        return window.like({0: x}, paddings=paddings.tolist(), padding_algorithm="EXPLICIT")

    def channel_axis(self, window: Op, rank: int) -> int:
        return channel_axis(window, rank)


def _padded_convolution(op: Spelling, x: Term, w: Term) -> Term:
    # Padding an image is exported as padding a volume of depth 1.
    volume = op.pad3d(op.unsqueeze(x).named("unsqueezed")).named("padding")
    padded = any_of(
        op.either("pad", "pad3d")(x).named("padding"), op.squeeze(volume).named("squeezed")
    )
    return op.either(*CONVOLUTIONS)(padded, w)


def _leading_axes(product: Op, x: Value) -> int:
    """How many axes of `x` count the rows of a product that `fc` can express."""
    if kind(product) == "matmul_with_flatten":
        leading: int = product.attr("x_num_col_dims")
        return leading
    if attr(product, "transpose_x") or product.attr("alpha", 1.0) != 1:
        raise Decline("fc neither transposes its input nor scales the product", node=product.node)
    if product.attr("head_number", 1) != 1:
        raise Decline("the product is split into heads", node=product.node)
    return x.rank - 1


def _upright(product: Op, w: Value) -> Value | np.ndarray:
    if not attr(product, "transpose_y"):
        return w
    if len(w.block.succ[w.node]) > 1 or w.block.source(w.node)[0] is not w.block:
        raise Decline(f"{w.name!r} is shared, and fc would need a transposed copy", node=w.node)
    return np.ascontiguousarray(constant(w).T)


def _fc(v: PaddleVocabulary, x: Value, w: Value, b: Value, match: Match) -> Call:
    product = match[0]
    if w.dtype != x.dtype:
        raise Decline(f"{w.name!r} is quantised, and fc would lose its scale", node=w.node)
    leading = _leading_axes(product, x)
    columns = int(w.shape[0 if attr(product, "transpose_y") else 1])
    v.is_per_channel(match.root, b, leading + 1, leading, columns)
    bias = b if b.shape == (columns,) else np.resize(constant(b), columns)
    return v.op.fc(x, _upright(product, w), bias, in_num_col_dims=leading)


@rule_spec
def fc_relu(op: Spelling) -> RuleSpec:
    """The `fc` op can apply a relu to its result.
    That saves a pass over the data."""
    return RuleSpec(
        # The kernel applies its activation only together with a bias.
        lambda x, w, b: op.relu(op.fc(x, w, b, activation_type="")),
        lambda match: match["fc"].like(activation_type="relu"),
    )


def _layer_norm(op: Spelling, x: Value, axis: int, epsilon: float) -> Call:
    fits = 0 <= np.float32(epsilon) <= np.float32(MAX_EPSILON)
    require(fits, f"layer_norm takes an epsilon from 0 to {MAX_EPSILON}, not {epsilon:g}")
    require(x.rank + axis, "layer_norm works on trailing axes after the first, not on all")
    return op.layer_norm(x, epsilon=epsilon, begin_norm_axis=x.rank + axis)


def _into_norm(port: int, x: Value, operand: Value, match: Match) -> Call:
    """The matched layer norm, with one more input: a number for each normalised element, flat."""
    norm: Op = match["layer_norm"]
    start = norm.attr("begin_norm_axis")
    wanted = (1,) * start + tuple(int(size) for size in x.shape[start:])
    if aligned(match.root, tuple(operand.shape), x.rank) != wanted or operand.dtype != x.dtype:
        raise Decline(f"{operand.name!r} does not span the normalised axes", node=operand.node)
    return norm.like({port: operand if operand.rank == 1 else constant(operand).reshape(-1)})


@rule_spec
def layer_norm_scale(op: Spelling) -> RuleSpec:
    """A layer norm can multiply its result by a gain, one number for each normalised element.
    A product after a bare one becomes that input."""
    return RuleSpec(
        lambda x, gain: op.multiply(op.layer_norm(x), gain),
        lambda x, gain, match: _into_norm(1, x, gain, match),
    )


@rule_spec
def layer_norm_bias(op: Spelling) -> RuleSpec:
    """A layer norm can add a bias, one number for each normalised element.
    A sum after one that has none becomes that input."""
    return RuleSpec(
        lambda x, gain, shift: op.add(op.layer_norm(x, optional(gain)), shift),
        lambda x, shift, match: _into_norm(2, x, shift, match),
    )


def _clips_at_six(match: Match) -> bool:
    limit = match.get("limit")
    return limit is None or bool(limit.attr("threshold", 6.0) == 6)


def fusions(op: Spelling) -> list[RuleSpec]:
    """What `fuse` runs, in one format's spelling."""
    v = PaddleVocabulary(op)
    dense = layers.gemm(v, op.either("matmul", "matmul_with_flatten"), partial(_fc, v))
    return [
        layers.fold_batch_norm(v, v.squeezed_convolution).named("conv_batch_norm"),
        layers.fold_scale(v, v.convolution).named("conv_scale"),
        layers.fold_bias(v, v.biased_convolution).named("conv_bias"),
        fold_pad(PaddlePadding(), lambda x, w: _padded_convolution(op, x, w)).named("pad_conv"),
        dense.named("matmul_add").when(lambda x, match: x.rank >= 2 and v.can_fuse(x, match)),
        layers.fold_batch_norm(v, v.fully_connected).named("fc_batch_norm"),
        fc_relu(op),
        formulas.gelu(v, partial(op.gelu, approximate=False)),
        formulas.gelu_tanh(v, partial(op.gelu, approximate=True)),
        formulas.silu(v, op.silu),
        formulas.hard_swish(v, op.hardswish).when(_clips_at_six),
        formulas.bare_layer_norm(v, partial(_layer_norm, op)).named("layer_norm"),
        layer_norm_scale(op).when(v.can_fuse),
        layer_norm_bias(op).when(v.can_fuse),
    ]
