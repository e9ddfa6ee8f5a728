"""The result shapes of the ops that work on images: convolutions, pooling, padding, resizing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from graphlab.dialects.paddle.spelling import (
    CONVOLUTIONS,
    TRANSPOSED_CONVOLUTIONS,
    attr,
    channel_axis,
    given,
    window_paddings,
)
from graphlab.ir.handles import Op

Sizes = list[Any]


def _image(op: Op) -> Sizes:
    """The first operand's shape, channels first."""
    x = given(op)
    shape = [size if isinstance(size, int) else None for size in x.shape]
    shape.insert(1, shape.pop(channel_axis(op, x.rank)))
    return shape


def _laid_out(op: Op, batch: Any, channels: Any, spatial: Sizes) -> Sizes:
    shape = [batch, *spatial]
    shape.insert(channel_axis(op, len(shape) + 1), channels)
    return shape


def _slid(op: Op, sizes: Sizes, spans: Sequence[int]) -> Sizes:
    """How many places a window of these spans takes along each axis."""
    paddings = window_paddings(op, len(sizes))
    result: Sizes = []
    for axis, (size, span, stride) in enumerate(zip(sizes, spans, op.attr("strides"), strict=True)):
        if size is None:
            result.append(None)
            continue
        if paddings is None:
            room = max((-(-size // stride) - 1) * stride, size - span)
        else:
            room = size + sum(paddings[2 * axis : 2 * axis + 2]) - span
        result.append((-(-room // stride) if op.attr("ceil_mode") else room // stride) + 1)
    return result


def _spans(op: Op) -> list[int]:
    kernel = given(op, 1).shape[2:]
    if attr(op, "padding_algorithm") == "SAME":  # Paddle then ignores the dilations
        return [int(size) for size in kernel]
    return [(size - 1) * gap + 1 for size, gap in zip(kernel, op.attr("dilations"), strict=True)]


def _convolution(op: Op) -> Sizes:
    batch, _, *sizes = _image(op)
    return _laid_out(op, batch, int(given(op, 1).shape[0]), _slid(op, sizes, _spans(op)))


def _transposed_convolution(op: Op) -> Sizes:
    batch, _, *sizes = _image(op)
    paddings = window_paddings(op, len(sizes))
    result: Sizes = []
    extra = op.attr("output_padding") or [0] * len(sizes)
    for axis, (size, span, stride) in enumerate(zip(sizes, _spans(op), op.attr("strides"))):
        if size is None:
            result.append(None)
            continue
        same = max((-(-size // stride) - 1) * stride + span - size, 0)
        padding = same if paddings is None else sum(paddings[2 * axis : 2 * axis + 2])
        result.append((size - 1) * stride + span - padding + extra[axis])
    channels = given(op, 1).shape[1] * op.attr("groups")
    return _laid_out(op, batch, channels, op.attr("output_size") or result)


def _pool(op: Op) -> Sizes:
    batch, channels, *sizes = _image(op)
    if op.attr("global_pooling"):
        return _laid_out(op, batch, channels, [1] * len(sizes))
    kernel = attr(op, "kernel_size")
    result = kernel if op.attr("adaptive") else _slid(op, sizes, kernel)
    return _laid_out(op, batch, channels, result)


def _padded(sizes: Sequence[Any], paddings: Sequence[int]) -> Sizes:
    sides = zip(sizes, paddings[::2], paddings[1::2], strict=True)
    return [
        size + before + after if isinstance(size, int) else None for size, before, after in sides
    ]


def _pad3d(op: Op) -> Sizes:
    batch, channels, *sizes = _image(op)
    return _laid_out(op, batch, channels, _padded(sizes[::-1], attr(op, "paddings"))[::-1])


def _resize(op: Op) -> Sizes:
    batch, channels, *sizes = _image(op)
    scales, result = op.attr("scale"), [op.attr("out_h"), op.attr("out_w")]
    if len(op.inputs) > 1:
        result = [None, None]
    elif scales and min(scales) > 0:
        result = [size and int(size * scale) for size, scale in zip(sizes, scales, strict=True)]
    return _laid_out(op, batch, channels, result)


def _resnet_unit(op: Op) -> Sizes:
    batch, _, *sizes = _image(op)
    weight, stride, padding = given(op, 1), op.attr("stride"), op.attr("padding")
    # The op's own filters are laid out like its data; a 1×1 filter may stay as conv2d had it.
    is_last = channel_axis(op, 4) == 3 and weight.shape[2:] != (1, 1)
    kernel = weight.shape[1:3] if is_last else weight.shape[2:]
    result = [size and (size + 2 * padding - k) // stride + 1 for size, k in zip(sizes, kernel)]
    return _laid_out(op, batch, int(weight.shape[0]), result)


def bit_mask(shape: Sizes) -> tuple[Any, ...]:
    """The shape of the mask in which a ResNet unit keeps one bit for each NHWC result."""
    *pixels, channels = shape
    rows = None if None in pixels else -(-prod(pixels) // 32) * 32
    return rows, -(-channels // 64) * 2, 1


FORMULAS: dict[str, Callable[[Op], Sizes]] = {
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(TRANSPOSED_CONVOLUTIONS, _transposed_convolution),
    **dict.fromkeys(("nearest_interp", "bilinear_interp"), _resize),
    "pool2d": _pool,
    "pad": lambda op: _padded(given(op).shape, op.attr("paddings")),
    "pad3d": _pad3d,
    "resnet_unit": _resnet_unit,
}
