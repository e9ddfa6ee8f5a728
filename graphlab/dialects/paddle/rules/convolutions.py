"""Folds into a convolution what stands around it.

Paddle's convolutions take no bias, so a layer is `conv(x, w) + b`. For one number a channel,
`(conv(x, w) + b) * factor + offset = conv(x, w * factor) + (b * factor + offset)`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphlab.dialects.paddle.rules.define import CPU_FLOATS, Parts, along, constant, paddle_rule
from graphlab.dialects.paddle.shapes.movement import squeezed_axes, unsqueezed_axes
from graphlab.dialects.paddle.shapes.site import PaddleSite
from graphlab.dialects.paddle.spelling import (
    CONVOLUTIONS,
    TRANSPOSED_CONVOLUTIONS,
    Spelling,
    attr,
    channel_axis,
    given,
    kind,
    window_paddings,
)
from graphlab.dialects.paddle.traits import keeps_statistics
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import batch_norm_as_affine, narrowed, scaled_along
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional


def _convolution(op: Spelling, x: Term, w: Term) -> Call:
    return op.either(*CONVOLUTIONS, *TRANSPOSED_CONVOLUTIONS)(x, w).named("conv")


def _layer(op: Spelling, x: Term, w: Term, b: Term) -> Term:
    return optional(op.add(_convolution(op, x, w), b).named("biased"))


def _axes(op: Op) -> list[int]:
    """The axes that a squeeze removes, or that an unsqueeze adds."""
    try:
        return (squeezed_axes if kind(op) == "squeeze" else unsqueezed_axes)(PaddleSite.of(op))
    except ValueError:
        message = f"the axes of {op.block.describe(op.node)} depend on the run"
        raise Decline(message, "unknown", op.node) from None


class _Layer:
    """A matched convolution with its bias, if it has one."""

    def __init__(self, op: Spelling, match: Match) -> None:
        self.op, self.match, self.conv = op, match, match["conv"]
        self.filter = given(self.conv, 1)
        if self.filter.dtype not in CPU_FLOATS:
            raise Decline(f"a scaled filter would lose too much in {self.filter.dtype}")
        self.rank = self.filter.rank
        self.axis = channel_axis(self.conv, self.rank)
        self.is_transposed = kind(self.conv) in TRANSPOSED_CONVOLUTIONS
        self.groups = self.conv.attr("groups")
        sizes = self.filter.shape
        self.channels = int(sizes[1] * self.groups if self.is_transposed else sizes[0])

    def per_channel(self, user: Op, operand: Value) -> np.ndarray:
        return along(user, operand, self.rank, self.axis, self.channels)

    def bias(self) -> np.ndarray:
        biased = self.match.get("biased")
        return self.per_channel(biased, self.match["b"]) if biased else np.zeros(self.channels)

    def with_bias(self, result: Any, bias: np.ndarray) -> Any:
        if not bias.any():
            return result
        array = narrowed(bias, self.filter.dtype)
        if self.axis < self.rank - 1:
            return self.op.add(result, array.reshape([1, -1] + [1] * (self.rank - 2)))
        # With the channels last, Paddle's oneDNN kernels take a bias in this spelling alone.
        return self.op.add(result, array, **({"axis": self.axis} if self.op.is_legacy else {}))

    def transformed(self, factor: np.ndarray, offset: Any) -> Any:
        """The layer that gives `result * factor + offset`."""
        bias, weight = self.bias(), constant(self.filter)
        if self.is_transposed:  # [in, out / groups, ...], and each group has its own outputs
            groups = zip(np.split(weight, self.groups), np.split(factor, self.groups))
            scaled = np.concatenate([scaled_along(part, own, 1) for part, own in groups])
        else:
            scaled = scaled_along(weight, factor, 0)
        return self.with_bias(self.conv.like({1: scaled}), bias * factor + offset)


def batch_norm(op: Spelling, x: Term, mean: Term, variance: Term, gain: Term, shift: Term) -> Call:
    """The pattern of a batch norm, labelled "norm". Its gain and shift may be absent."""
    keywords = {
        "mean": mean,
        "variance": variance,
        "scale": optional(gain),
        "bias": optional(shift),
    }
    return op.either("batch_norm")(x, **keywords).named("norm")


def norm_as_affine(match: Match, axis: int, rank: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The factor and offset of a matched batch norm, which must normalise along `axis`."""
    norm = match["norm"]
    if not keeps_statistics(norm.attrs):
        raise Decline("the batch norm is in training mode", node=norm.node)
    if attr(norm, "data_format") not in ("NCHW", "NHWC") or channel_axis(norm, rank) != axis:
        raise Decline(f"the batch norm's channels are not axis {axis}", node=norm.node)
    defaults = {"gain": 1.0, "shift": 0.0, "mean": 0.0, "variance": 1.0}
    arrays = [
        np.full(size, default) if match[name] is None else constant(match[name])
        for name, default in defaults.items()
    ]
    if any(array.shape != (size,) for array in arrays):
        raise Decline(f"the batch norm's weights do not have {size} channels", node=norm.node)
    gain, shift, mean, variance = arrays
    return batch_norm_as_affine(gain, shift, mean, variance, norm.attr("epsilon"))


@paddle_rule
def conv_batch_norm(op: Spelling) -> Parts:
    """An inference batch norm multiplies each channel by one number and adds another.
    Both go into the filter and the bias of the convolution before it."""

    def pattern(
        x: Term, w: Term, b: Term, mean: Term, variance: Term, gain: Term, shift: Term
    ) -> Term:
        # A 1-D convolution is exported as a 2-D one and a squeeze.
        result = optional(op.squeeze(_layer(op, x, w, b)).named("squeezed"))
        return batch_norm(op, result, mean, variance, gain, shift)

    def replace(match: Match) -> Any:
        layer, squeeze = _Layer(op, match), match.get("squeezed")
        gone = _axes(squeeze) if squeeze else []
        if layer.axis in gone:
            raise Decline("the squeeze removes the channels", node=squeeze.node)
        axis = layer.axis - sum(other < layer.axis for other in gone)
        affine = norm_as_affine(match, axis, layer.rank - len(gone), layer.channels)
        result = layer.transformed(*affine)
        return squeeze.like({0: result}) if squeeze else result

    return Parts(pattern, replace)


@paddle_rule
def conv_scale(op: Spelling) -> Parts:
    """A convolution is linear in its filter.
    So a constant factor after it, one number a channel, moves into the filter and the bias."""

    def pattern(x: Term, w: Term, b: Term, factor: Term) -> Term:
        layer = _layer(op, x, w, b)
        return any_of(op.multiply(layer, factor), op.scale(layer))

    def replace(factor: Value | None, match: Match) -> Any:
        layer, root = _Layer(op, match), match.root
        if factor is not None:
            return layer.transformed(layer.per_channel(root, factor), 0.0)
        scale, bias = root.attr("scale"), root.attr("bias")
        offset = bias if root.attr("bias_after_scale") else bias * scale
        if offset and not match.get("biased"):
            raise Decline("the scale would only turn into an add", node=root.node)
        return layer.transformed(np.full(layer.channels, scale, np.float64), offset)

    return Parts(pattern, replace)


@paddle_rule
def conv_bias(op: Spelling) -> Parts:
    """Two constants are added to a convolution's result, each one number a channel.
    Their sum is one bias."""

    def replace(offset: Value, match: Match) -> Any:
        layer = _Layer(op, match)
        bias = layer.bias() + layer.per_channel(match.root, offset)
        return layer.with_bias(layer.conv.out(), bias)

    return Parts(
        lambda x, w, b, offset: op.add(op.add(_convolution(op, x, w), b).named("biased"), offset),
        replace,
    )


def _zeros_added(match: Match) -> list[int]:
    """The [before, after] of each axis that the matched padding adds."""
    pad = match["padding"]
    if attr(pad, "pad_value") != 0 or pad.attr("mode", "constant") != "constant":
        raise Decline("the padding is not zeros", node=pad.node)
    sides: list[int] = attr(pad, "paddings")
    if kind(pad) == "pad":
        return sides
    pairs = [[0, 0], sides[4:6], sides[2:4], sides[0:2]]
    pairs.insert(channel_axis(pad, 5), [0, 0])
    if squeeze := match.get("squeezed"):
        added = _axes(match["unsqueezed"])
        if len(added) != 1 or _axes(squeeze) != added or any(pairs.pop(added[0])):
            raise Decline("the squeeze does not undo the unsqueeze", node=squeeze.node)
    return [side for pair in pairs for side in pair]


@paddle_rule
def pad_conv(op: Spelling) -> Parts:
    """A convolution can put zeros around its input by itself.
    A padding of the spatial axes with zeros is added to its own."""

    def pattern(x: Term, w: Term) -> Term:
        # Padding an image is exported as padding a volume of depth 1.
        volume = op.pad3d(op.unsqueeze(x).named("unsqueezed")).named("padding")
        padded = any_of(
            op.either("pad", "pad3d")(x).named("padding"), op.squeeze(volume).named("squeezed")
        )
        return op.either(*CONVOLUTIONS)(padded, w)

    def replace(x: Value, w: Value, match: Match) -> Call:
        conv, added = match.root, _zeros_added(match)
        own, axis = window_paddings(conv, w.rank - 2), channel_axis(conv, w.rank)
        if own is None:
            raise Decline('the convolution pads as "SAME", by the size of its input')
        spatial = added[2 : 2 * axis] + added[2 * axis + 2 :]
        if len(spatial) != len(own) or min(added) < 0 or sum(spatial) != sum(added):
            raise Decline("the padding crops, or is not only of the spatial axes")
        total = [first + second for first, second in zip(own, spatial)]
        paddings = total[::2] if total[::2] == total[1::2] else total
        return conv.like({0: x}, paddings=paddings, padding_algorithm="EXPLICIT")

    return Parts(pattern, replace)
