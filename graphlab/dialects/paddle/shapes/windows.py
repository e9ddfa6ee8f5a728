"""The results of the ops that work on images: convolutions, pooling, padding, resizing."""

from __future__ import annotations

from graphlab.dialects.paddle.spelling import (
    channel_axis,
    kind,
    window_paddings,
)
from graphlab.ops import formulas
from graphlab.ops.facts import Fact, Site, Sizes, fixed, known
from graphlab.ops.items import Item
from graphlab.ops.sizes import Extent, product


def _image(site: Site, spatial: int = 2) -> list[Item]:
    """The first operand's shape, channels first."""
    shape = list(site[0].shape or (None,) * (spatial + 2))
    shape.insert(1, shape.pop(channel_axis(site.op, len(shape))))
    return shape


def _laid_out(site: Site, batch: Item, channels: Item, spatial: Sizes) -> Fact:
    shape = [batch, *spatial]
    shape.insert(channel_axis(site.op, len(shape) + 1), channels)
    return Fact(site[0].dtype, tuple(shape))


def _places(site: Site, room: Extent, stride: int, rounds_up: bool = False) -> Item:
    count = formulas.window_count(room, stride, rounds_up)
    return site.symbols.of("window", room, stride, rounds_up) if count is None else count


def _slid(site: Site, sizes: Sizes, spans: Sizes) -> list[Item]:
    """How many places a window of these spans takes along each axis."""
    paddings, rounds_up = window_paddings(site.op, len(sizes)), bool(site.attr("ceil_mode"))
    counts: list[Item] = []
    for axis, (size, span, stride) in enumerate(
        zip(sizes, spans, site.attr("strides"), strict=True)
    ):
        if size is None or span is None or (paddings is None and rounds_up):
            counts.append(None)
            continue
        room = size - 1 if paddings is None else size + sum(paddings[2 * axis :][:2]) - span
        counts.append(_places(site, room, stride, rounds_up))
    return counts


def _spans(site: Site) -> list[Item]:
    kernel = site[1].dims[2:]
    if site.attr("padding_algorithm") == "SAME":  # Paddle then ignores the dilations
        return list(kernel)
    return [(size - 1) * gap + 1 for size, gap in zip(kernel, site.attr("dilations"), strict=True)]


def convolution(site: Site) -> Fact:
    batch, _, *sizes = _image(site, len(site.attr("strides")))
    spans = _spans(site) if site[1].shape else [None] * len(sizes)
    return _laid_out(site, batch, (site[1].shape or [None])[0], _slid(site, sizes, spans))


def transposed_convolution(site: Site) -> Fact:
    batch, _, *sizes = _image(site, len(site.attr("strides")))
    paddings = window_paddings(site.op, len(sizes))
    extra = site.attr("output_padding") or [0] * len(sizes)
    result: list[Item] = []
    for axis, (size, span, stride) in enumerate(
        zip(sizes, known(_spans(site)), site.attr("strides"))
    ):
        if size is None or (paddings is None and not isinstance(size, int)):
            result.append(None)
            continue
        if paddings is None:
            (length, reach) = fixed([size, span])
            padding = max((-(-length // stride) - 1) * stride + reach - length, 0)
        else:
            padding = sum(paddings[2 * axis :][:2])
        result.append((size - 1) * stride + span - padding + extra[axis])
    channels = site[1].dims[1] * site.attr("groups")
    return _laid_out(site, batch, channels, site.sizes("output_size") or result)


def pool(site: Site) -> Fact:
    batch, channels, *sizes = _image(site)
    if site.attr("global_pooling"):  # the kernel becomes as large as the image
        return _laid_out(site, batch, channels, [None if site.attr("adaptive") else 1] * len(sizes))
    kernel = site.sizes("kernel_size")
    result = kernel if site.attr("adaptive") else _slid(site, sizes, kernel)
    return _laid_out(site, batch, channels, result)


def pad(site: Site) -> Fact:
    paddings, axes = site.sizes("paddings"), range(len(site[0].dims))
    if kind(site.op) == "pad3d":
        axes = range(4, 1, -1) if channel_axis(site.op, 5) == 1 else range(3, 0, -1)
    return formulas.pad(site[0], axes, paddings[::2], paddings[1::2])


def resize(site: Site) -> Fact:
    batch, channels, *sizes = _image(site)
    if len(site.facts) > 1:
        return _laid_out(site, batch, channels, [None, None])
    scales, result = site.attr("scale"), [site.attr("out_h"), site.attr("out_w")]
    scales = [scales] * 2 if isinstance(scales, float) else scales
    if scales and max(scales) > 0:
        pairs = zip(sizes, scales, strict=True)
        result = [size and formulas.scaled(site.symbols, size, scale) for size, scale in pairs]
    return _laid_out(site, batch, channels, result)


def resnet_unit(site: Site) -> Fact:
    """The CPU has no kernel for a unit. It gives what the convolution that it stands for gives."""
    batch, _, *sizes = _image(site)
    weight, stride, padding = site[1].dims, site.attr("stride"), site.attr("padding")
    # The op's own filters are laid out like its data; a 1×1 filter may stay as conv2d had it.
    is_last = channel_axis(site.op, 4) == 3 and weight[2:] != (1, 1)
    pairs = zip(sizes, weight[1:3] if is_last else weight[2:], strict=True)
    counts = [size and _places(site, size + 2 * padding - span, stride) for size, span in pairs]
    return _laid_out(site, batch, weight[0], counts)


def bit_mask(shape: Sizes) -> tuple[Item, ...]:
    """The shape of the mask in which a ResNet unit keeps one bit for each NHWC result."""
    rows, channels = None if None in shape else product(known(shape[:-1])), shape[-1]
    return (
        -(-rows // 32) * 32 if isinstance(rows, int) else None,
        -(-channels // 64) * 2 if isinstance(channels, int) else None,
        1,
    )
