"""The results of the ops that only move elements: reshapes, joins, slices and the like."""

from __future__ import annotations

from collections.abc import Sequence

from graphlab.dialects.paddle.effects import LAYOUT_PERMS
from graphlab.dialects.paddle.spelling import is_legacy, kind
from graphlab.ops import formulas
from graphlab.ops.facts import Fact, Site, fixed, known
from graphlab.ops.items import Item
from graphlab.ops.sizes import is_natural, is_positive, product, quotient

MAX_PARTS = 1 << 12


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
    return formulas.concat(
        [formulas.unsqueeze(x, [site.axis()]) for x in site.inputs()], site.axis()
    )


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
