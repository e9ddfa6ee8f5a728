"""The shapes of the Paddle ops that no trait gives."""

from __future__ import annotations

from collections.abc import Sequence

from graphlab.dialects.paddle.effects import LAYOUT_PERMS
from graphlab.dialects.paddle.spelling import (
    aligned,
    channel_axis,
    is_legacy,
    kind,
    window_paddings,
)
from graphlab.ops import formulas
from graphlab.ops.facts import Fact, Site, Sizes, fixed, known
from graphlab.ops.items import Item, computed_items
from graphlab.ops.sizes import Extent, is_natural, is_positive, product, quotient
from graphlab.ops.traits import MatMul

MAX_PARTS = 1 << 12
_ON_ITEMS = {"add": "add", "subtract": "sub", "multiply": "mul"}


def binary(site: Site) -> Fact:
    operands = site[0], site[1]
    rank = max(len(x.dims) for x in operands)
    shapes = [aligned(site.op, x.dims, rank) for x in operands]
    shape, items = formulas.broadcast(site.symbols, *shapes), None
    is_sizes = rank <= 1 and site[0].dtype == site[1].dtype in ("int32", "int64")
    if is_sizes and kind(site.op) in _ON_ITEMS:
        items = computed_items(site.symbols, _ON_ITEMS[kind(site.op)], operands, shape)
    return Fact(None, shape, items)


def matmul(site: Site) -> Fact | list[Fact] | None:
    rank = min(len(site[0].dims), len(site[1].dims))
    is_flipped = site.attr("transpose_x") or site.attr("transpose_y")
    if site.op.type == "matmul" and is_flipped and rank < 2:
        raise ValueError("the first legacy matmul makes a transposed vector a matrix")
    if site.op.attr("head_number", 1) != 1:
        raise ValueError("the product is split into heads")
    return MatMul(transpose_left="transpose_x", transpose_right="transpose_y").infer(site)


def dense(site: Site) -> Fact:
    x, w = site[0].dims, site[1].dims
    if kind(site.op) == "linear_v2":
        return Fact(None, (*x[:-1], w[not site.attr("transpose_weight")]))
    if kind(site.op) == "fc":
        padding = 4 if site.attr("padding_weights") else 0
        return Fact(None, (*x[: site.attr("in_num_col_dims")], w[1] - padding))
    return Fact(None, (*x[: site.attr("x_num_col_dims")], *w[site.attr("y_num_col_dims") :]))


def reduce(site: Site) -> Fact:
    x, keeps = site[0], site.attr("keepdim") or site.attr("keepdims")
    is_whole = site.attr("reduce_all") or site.attr("flatten") or kind(site.op) == "mean_all"
    if not x.dims and kind(site.op).startswith("arg"):
        raise ValueError("the rank of a scalar's index differs between versions")
    if is_legacy(site.op) and len(site.facts) > 1:
        raise ValueError("only some kernels heed an axis that comes as an input")
    axes = [] if is_whole or not x.dims else site.sizes("axis")
    return Fact(None, formulas.reduce(x, axes, keeps).shape)


def topk(site: Site) -> list[Fact]:
    x = site[0]
    shape = list(x.shape or ())
    (shape[site.axis()],) = site.sizes("k")
    return [Fact(x.dtype, tuple(shape)), Fact("int64", tuple(shape))]


def cumsum(site: Site) -> Fact:
    return Fact(None, (product(site[0].dims),) if site.attr("flatten") else site[0].shape)


def rnn(site: Site) -> Fact:
    steps, batch, _ = site[0].shape or (None,) * 3
    return Fact(None, (steps, batch, site.attr("hidden_size") * (1 + site.attr("is_bidirec"))))


def where(site: Site) -> Fact:
    return Fact(None, formulas.broadcast(site.symbols, *(site[n].shape for n in range(3))))


def zero_copies(shape: Sequence[Item] | None, axis: int) -> bool:
    """Whether a reshape's 0 always gives the input's size. For an empty input it means 0."""
    if shape is None or axis >= len(shape):
        return False
    return all(size == shape[axis] or is_positive(size) for size in shape)


def reshape(site: Site) -> Fact:
    x, target = site[0], site.sizes("shape")
    for axis, size in enumerate(target):
        old = x.shape[axis] if x.shape and axis < len(x.shape) else None
        if size == 0:
            target[axis] = old if site.symbols.trusting or zero_copies(x.shape, axis) else None
        elif size is not None and size not in (-1, old) and not is_positive(size):
            # A computed 0 copies too, unless it leaves the input empty.
            is_factor = x.shape is not None and quotient(product(x.dims), size) is not None
            target[axis] = size if is_factor or site.symbols.trusting else None
    return formulas.reshape(site.symbols, x, target, allowzero=not site.symbols.trusting)


def squeezed_axes(site: Site) -> list[int]:
    """The axes that a squeeze removes: of those it names, only the ones of size 1."""
    shape = site[0].dims
    named = {axis % len(shape) for axis in fixed(site.sizes("axis")) if shape}
    axes = sorted(named or range(len(shape)))
    return [axis for axis, size in zip(axes, fixed([shape[n] for n in axes])) if size == 1]


def unsqueezed_axes(site: Site) -> list[int]:
    """The axes of an unsqueeze's result that are new. Paddle inserts them one after another."""
    is_new = [False] * len(site[0].dims)
    for axis in fixed(site.sizes("axis")):
        is_new.insert(axis % (len(is_new) + 1), True)
    return [axis for axis, new in enumerate(is_new) if new]


def squeeze(site: Site) -> Fact:
    return formulas.squeeze(site[0], squeezed_axes(site))


def unsqueeze(site: Site) -> Fact:
    return formulas.unsqueeze(site[0], unsqueezed_axes(site))


def transpose(site: Site) -> Fact:
    if kind(site.op) == "transpose":
        perm = site.attr("perm")
    else:
        perm = LAYOUT_PERMS[site.attr("src_layout"), site.attr("dst_layout")]
    x = site[0]
    return Fact(x.dtype, (None,) * len(perm)) if x.shape is None else formulas.transpose(x, perm)


def stack(site: Site) -> Fact:
    axis = site.axis()
    return formulas.concat([formulas.unsqueeze(x, [axis]) for x in site.inputs()], axis)


def split(site: Site) -> Fact | list[Fact]:
    x, axis, number = site[0], site.axis(), site.attr("num")
    whole = x.dims[axis]
    if number and number > MAX_PARTS:
        raise ValueError("there are too many parts to list")
    sections = [quotient(whole, number)] * number if number else site.sizes("sections")
    if sections.count(-1) == 1 and all(size == -1 or is_natural(size) for size in sections):
        sections[sections.index(-1)] = whole - sum(known(sections)) - 1
    parts = formulas.split(x, axis, [_natural(size) for size in sections])
    return parts if is_legacy(site.op) else Fact(container=tuple(parts))


def _natural(size: Item) -> Item:
    return size if is_natural(size) else None


def sliced(site: Site) -> Fact:
    x, axes = site[0], site.attr("axes")
    if min(axes, default=0) < 0:
        raise ValueError("the kernel does not count axes from the end")
    bounds = zip(axes, site.sizes("starts"), site.sizes("ends"), strict=True)
    cut = formulas.sliced(site.symbols, x, {axis: (start, end, 1) for axis, start, end in bounds})
    return formulas.squeeze(cut, site.attr("decrease_axis") or [])


def expand(site: Site) -> Fact:
    x, target = site[0], site.sizes("shape")
    source = [None] * len(target) if x.shape is None else formulas.with_rank(x.dims, len(target))
    pairs = zip(source, target, strict=True)
    return Fact(x.dtype, tuple(old if new == -1 else _natural(new) for old, new in pairs))


def gather(site: Site) -> Fact:
    index = site[1]
    if index.dims[1:] not in ((), (1,)):
        raise ValueError("the index is no list and no column")
    return formulas.gather(site[0], formulas.view(index, index.dims[:1]), site.axis())


def full(site: Site) -> Fact:
    return Fact(site.attr("dtype"), tuple(map(_natural, site.sizes("shape"))))


def one_hot(site: Site) -> Fact:
    (classes,) = site.sizes("depth" if is_legacy(site.op) else "num_classes")
    return Fact("float32", (*site[0].dims, classes if is_positive(classes) else None))


def embedding(site: Site) -> Fact:
    return Fact(site[1].dtype, (*site[0].dims, site[1].dims[1]))


def combine(site: Site) -> Fact:
    return Fact(container=tuple(map(site.facts.get, range(len(site.facts)))))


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
    axes = zip(sizes, spans, site.attr("strides"), strict=True)
    for axis, (size, span, stride) in enumerate(axes):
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
    axes = zip(sizes, known(_spans(site)), site.attr("strides"))
    for axis, (size, span, stride) in enumerate(axes):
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
