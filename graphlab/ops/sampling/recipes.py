"""How to give an op of each trait valid operands and attributes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from math import prod

import numpy as np

from graphlab.ops import traits
from graphlab.ops.sampling.choices import Unfit
from graphlab.ops.sampling.draft import RANKS, Dims, Draft, Hole

SOME_AXIS = RANKS[1:]
IMAGES = (3, 4, 4, 4, 5)


def broadcasting(draft: Draft, holes: Sequence[Hole]) -> Dims:
    """Operands that broadcast against each other."""
    if not any(hole.shape is not None for hole in holes):
        main = next((hole for hole in holes if not hole.is_literal), holes[0])
        draft.make(main, draft.fresh_shape(), is_weight=False)
    shape = np.broadcast_shapes(*(hole.shape for hole in holes if hole.shape is not None))
    draft.theme.shapes.append(shape)
    for index, hole in enumerate(holes):
        if hole.shape is None:
            made = draft.make(hole, draft.broadcast(str(index), shape))
            shape = np.broadcast_shapes(shape, made)
    return shape


def where(draft: Draft) -> None:
    """A condition and two choices."""
    condition, *choices = draft.inputs.values()
    if condition.shape is not None:
        broadcasting(draft, [condition, *choices])
        return
    shape = broadcasting(draft, choices)
    is_full = draft.pick("full condition", [True, False])
    draft.make(condition, shape if is_full else draft.broadcast("if", shape), "bool", False)


def logical(draft: Draft) -> None:
    """Boolean operands that broadcast against each other."""
    holes = list(draft.inputs.values())
    shape = next((hole.shape for hole in holes if hole.shape is not None), None)
    shape = draft.fresh_shape() if shape is None else shape
    for index, hole in enumerate(holes):
        draft.make(hole, draft.broadcast(str(index), shape) if index else shape, "bool", index > 0)


def elementwise(draft: Draft, trait: traits.Elementwise) -> None:
    if trait.role == "where":
        where(draft)
    elif isinstance(trait, traits.Unary):
        draft.first()
        for hole in draft.inputs.values():  # bounds and the like
            draft.make(hole, ())
    else:
        broadcasting(draft, list(draft.inputs.values()))


def cast(draft: Draft, trait: traits.Cast, dtypes: Sequence[str]) -> None:
    draft.first()
    name = draft.theme.choices.pick((draft.label, "to", len(draft.theme.shapes)), dtypes)
    draft.set(trait.to, next((code for code, known in trait.codes.items() if known == name), name))


def along_axis(draft: Draft, name: str = "axis") -> int:
    """An operand with an axis to work along."""
    return draft.axis(name, len(draft.first(SOME_AXIS)))


def reduction(draft: Draft, trait: traits.Reduction) -> None:
    draft.flag(trait.keepdims)
    if isinstance(trait, traits.IndexReduction):
        along_axis(draft, trait.axes)
        return
    axes = draft.axes(len(draft.first()))
    axes = draft.vary("no axes", [axes] * 5 + [[]])
    draft.set(trait.axes, axes, draft.vary("all", [False, True]))


def permute(draft: Draft, trait: traits.Permute, optional: bool = False) -> None:
    stated = draft.stated(trait.perm)
    rank = len(draft.first(SOME_AXIS if stated is None else [len(stated)]))
    orders = list(permutations(range(rank)))
    perm = draft.pick("perm", orders) if draft.pick("any perm", [0, 1, 1]) else orders[:2][-1]
    perm_list = np.argsort(perm).tolist() if draft.pick(_own(draft, "inverse"), [0, 1]) else perm
    draft.set(trait.perm, list(perm_list), optional and draft.vary("no perm", [False, True]))


def _own(draft: Draft, name: str) -> str:
    """The name of a choice that no other op shares."""
    return f"{name} {len(draft.theme.shapes)}"


def _regrouped(draft: Draft, shape: Dims) -> Dims:
    """Another shape with as many elements: often one that the program had before, or nearly."""
    rank = len(shape)
    spliced = [
        (*old[:cut], *shape[start:])
        for old in draft.theme.shapes[:-1]
        for cut in range(len(old), 0, -1)
        for start in range(rank, 0, -1)
    ]
    ways = {
        "merge": [
            (*shape[:start], prod(shape[start:stop]), *shape[stop:])
            for start in range(rank)
            for stop in range(start + 2, rank + 1)
        ],
        "restore": [new for new in dict.fromkeys(spliced) if prod(new) == prod(shape)],
        "same": [shape],
        "split": [
            (*shape[:axis], part, size // part, *shape[axis + 1 :])
            for axis, size in enumerate(shape)
            for part in range(1, min(size, 8) + 1)
            if size % part == 0
        ],
        "shuffle": [shape[::-1], (*shape[1:], *shape[:1]), tuple(n for n in shape if n != 1)],
    }
    names = [name for name in ("merge", "restore", "restore", *ways) if ways[name]]
    return draft.pick(_own(draft, "target"), ways[draft.pick(_own(draft, "regroup"), names)])


def reshape(draft: Draft, trait: traits.Reshape, zero_copies: bool = True) -> None:
    stated, operand = draft.stated(trait.target), draft.hole(0)
    if stated is not None and operand:
        whole = tuple(n if n > 0 else draft.size(str(axis)) for axis, n in enumerate(stated))
        draft.make(operand, _regrouped(draft, whole), is_weight=False)
    shape = draft.first()
    target = list(_regrouped(draft, shape))
    if not draft.flag(trait.allowzero) and zero_copies and draft.vary(_own(draft, "0"), [0, 1]):
        target = [0 if shape[axis : axis + 1] == (n,) else n for axis, n in enumerate(target)]
    if open_axis := draft.vary(_own(draft, "-1"), range(len(target) + 1)):
        target[-open_axis] = -1
    draft.set(trait.target, target)


def squeeze(draft: Draft, trait: traits.Squeeze) -> None:
    operand = draft.hole(0)
    if operand and operand.shape is None:
        sizes = list(draft.fresh_shape(SOME_AXIS))
        for axis in draft.stated(trait.axes) or draft.axes(len(sizes)):
            sizes[axis] = 1
        draft.make(operand, tuple(sizes), is_weight=False)
    shape = draft.first()
    units = [axis for axis, size in enumerate(shape) if size == 1]
    if not units:
        raise Unfit
    axes = draft.axes(len(shape))
    if any(shape[axis] != 1 for axis in axes):
        axes = [units[n] - len(shape) * (n < 0) for n in draft.axes(len(units))]
    draft.set(trait.axes, axes, draft.vary("all", [False, True]))


def unsqueeze(draft: Draft, trait: traits.Unsqueeze) -> None:
    count = draft.count()
    draft.set(trait.axes, draft.axes(len(draft.first()) + count, count))


def flatten(draft: Draft, trait: traits.Flatten) -> None:
    rank = len(draft.first(SOME_AXIS))
    first = draft.pick("first", range(rank))
    draft.set(trait.first, first)
    draft.set(trait.last, draft.pick("last", [-1, *range(first, rank)]))


def expand(draft: Draft, trait: traits.Expand, is_two_way: bool = False) -> None:
    shape = draft.first()
    target = [draft.pick(f"wide {at}", [2, 1, 3]) if n == 1 else n for at, n in enumerate(shape)]
    target = [*draft.vary("lead", [[], [2], [1]]), *target]
    if is_two_way:
        target = draft.vary("partial", [target, target[1:], [1] * len(target)])
    draft.set(trait.target, target)


def tile(draft: Draft, trait: traits.Tile) -> None:
    rank = len(draft.first(SOME_AXIS))
    draft.set(trait.repeats, [draft.pick(f"times {n}", [1, 1, 2, 3]) for n in range(rank)])


def concat(draft: Draft, trait: traits.Concat) -> None:
    parts = draft.listed()
    made = [part.shape for part in parts if part.shape is not None]
    shape = made[0] if made else draft.make(parts[0], draft.fresh_shape(SOME_AXIS), is_weight=False)
    axis = draft.axis(trait.axis, len(shape), optional=False)
    sizes = [shape[axis], 1, 2, *[0] * draft.theme.has_empty_tensors]
    for index, part in enumerate(parts):
        size = draft.pick(f"part {index}", sizes)
        draft.make(part, (*shape[:axis], size, *shape[axis + 1 :]), is_weight=False)


def stack(draft: Draft, axis: str = "axis") -> None:
    """Operands of one shape, and a new axis."""
    parts = draft.listed()
    shape = next((part.shape for part in parts if part.shape is not None), draft.fresh_shape())
    for part in parts:
        draft.make(part, shape, is_weight=False)
    draft.axis(axis, len(shape) + 1)


def matmul(draft: Draft, trait: traits.MatMul) -> None:
    """With a bias it takes two matrices."""
    ranks = (1, 2, 2, 2, 3, 3, 4) if trait.bias is None else (2,)
    flips = draft.flag(trait.transpose_left), draft.flag(trait.transpose_right)
    operand, other = draft.hole(0), draft.hole(1)
    if operand and other and other.shape:
        depth = other.shape[-1 if flips[1] or len(other.shape) == 1 else -2]
        sizes = (*draft.fresh_shape(ranks)[:-1], depth)
        draft.make(operand, _flipped(sizes, flips[0]), is_weight=False)
    left = _flipped(draft.first(ranks), flips[0])
    right: Dims = (left[-1], draft.pick("columns", [1, 2, 3, 4, left[-1]]))
    if trait.bias is None:
        batched = [right, (*left[:-2], *right), right[:1], (1, *right), (2, *right)]
        right = draft.vary("batch", batched)
    right = _flipped(draft.tensor(1, _flipped(right, flips[1])), flips[1])
    if trait.bias is not None:
        shapes = [right[-1:], (), (1,), (1, right[-1]), (left[0], 1), (left[0], right[-1])]
        draft.tensor(trait.bias, draft.vary("bias", shapes))


def _flipped(shape: Dims, flips: bool) -> Dims:
    return (*shape[:-2], *shape[:-3:-1]) if flips else shape


def steps(draft: Draft, name: str, count: int, options: Sequence[int]) -> list[int]:
    """A number for each of some axes: usually the first option, and often all alike."""
    usual = draft.vary(name, options)
    if not draft.vary(f"uneven {name}", [False, True]):
        return [usual] * count
    return [draft.pick(f"{name} {n}", options) for n in range(count)]


def kernel(draft: Draft, spatial: Dims) -> list[int]:
    """The sizes of a window that fits these axes."""
    usual = draft.pick("kernel", [1, 2, 2, 3, 3])
    sizes = [draft.vary(f"kernel {n}", [usual, 1, 2, 3, size]) for n, size in enumerate(spatial)]
    return [max(min(wanted, size), 1) for wanted, size in zip(sizes, spatial)]


def window(draft: Draft, trait: traits.Window, count: int, is_short: bool = False) -> None:
    """Strides, dilations and padding. A short list of pads has one number for each axis."""
    for name, options in ((trait.strides, [1, 2, 2, 3]), (trait.dilations, [1, 1, 2])):
        numbers = steps(draft, name, count, options)
        draft.set(name, numbers, optional=set(numbers) == {1})
    draft.flag(trait.ceil_mode)
    draft.settled.add(trait.pads)
    if not draft.stated(trait.auto_pad) or draft.stated(trait.auto_pad) == "NOTSET":
        pads = steps(draft, "pads", count * (2 - is_short), [0, 1, 1, 2])
        draft.set(trait.pads, pads, optional=not any(pads))


def filters(draft: Draft, trait: traits.Conv, channels: int, spatial: Dims, group: str) -> None:
    """The weights and the bias of a convolution."""
    groups = draft.choose(group, [n for n in (1, 2, 3, channels) if n and channels % n == 0])
    each = draft.size("filters")
    ends = (channels, each) if trait.transposed else (each * groups, channels // groups)
    draft.tensor(trait.kernel, (*ends, *kernel(draft, spatial)))
    if trait.bias is not None:
        draft.tensor(trait.bias, (each * groups,))


def image(draft: Draft, ranks: Sequence[int] = IMAGES, *stated: str) -> Dims:
    """The operand of a windowed op, in the rank that one of these attributes may imply."""
    lists = [found for name in stated if isinstance(found := draft.stated(name), list)]
    return draft.first([len(lists[0]) + 2] if lists else ranks)


def conv(draft: Draft, trait: traits.Conv, group: str = "groups") -> None:
    shape = image(draft, IMAGES, trait.strides, trait.dilations)
    window(draft, trait, len(shape) - 2)
    filters(draft, trait, shape[1], shape[2:], group)


def pool(draft: Draft, trait: traits.Pool) -> None:
    shape = image(draft, IMAGES, trait.kernel, trait.strides)
    draft.set(trait.kernel, kernel(draft, shape[2:]))
    window(draft, trait, len(shape) - 2)


def statistics(draft: Draft, channels: int, variance: str | int) -> None:
    """One number for each channel in every further operand, of which the variance is positive."""
    scale = draft.vary("variance", [1.0, 1e-3, 1e-5, 50.0])
    if hole := draft.hole(variance):
        draft.fill(hole, (scale * (0.5 + np.arange(channels) % 3)).tolist())
    for hole in draft.inputs.values():
        draft.make(hole, (channels,))


def indices(draft: Draft, size: int, shape: Dims, may_wrap: bool = True) -> np.ndarray:
    """Positions along an axis of this size."""
    if not size:
        raise Unfit
    start, step = draft.pick("index", range(size)), draft.pick("index step", [1, 0, -1, 2])
    found = (start + step * np.arange(prod(shape), dtype=np.int64)).reshape(shape) % size
    return np.asarray(found - size * (may_wrap and draft.vary("negative index", [False, True])))


def bounds(draft: Draft, sizes: Sequence[int], backwards: Sequence[bool]) -> list[list[int]]:
    """The starts and the ends of a slice of axes with these sizes."""
    told = [int(n) for n in draft.theme.numbers if n == int(n)]
    starts, ends = [], []
    for n, (size, is_back) in enumerate(zip(sizes, backwards)):
        low = [0, 0, 0, 1, 1, 2, -1, -2, -size, -size - 2]
        high = [size, size, 2**63 - 1, 2**31 - 1, size + 2, size - 1, -1, 1, 2, 3, *told]
        if is_back:
            low, high = [-1, -1, size - 1, size, 1], [-size - 1, 1 - 2**63, 0, -size, 2**63 - 1]
        starts.append(draft.pick(_own(draft, f"start {n}"), low))
        ends.append(draft.pick(_own(draft, f"end {n}"), high))
    return [starts, ends]


def paddings(draft: Draft, axes: Sequence[int], options: Sequence[int]) -> list[list[int]]:
    """What a pad adds before and after these axes. Often it spares the batch and the channels."""
    spared = draft.pick("spared", [(0, 1), (0, 1), (), (0, len(axes) - 1), axes])
    spared = () if len(axes) < 3 and spared is not axes else spared
    return [
        [0 if n in spared else draft.pick(_own(draft, f"{side} {n}"), options) for n in axes]
        for side in ("before", "after")
    ]


def sections(draft: Draft, name: str = "axis") -> list[int]:
    """The sizes into which a split cuts its axis, one for each of its results."""
    count, operand = max(draft.results, 1), draft.hole(0)
    if operand and operand.shape is None:
        shape = draft.fresh_shape(SOME_AXIS)
        axis = draft.axis(name, len(shape))
        size = shape[axis] * count + draft.pick("remainder", [0, 0, 1])
        draft.make(operand, (*shape[:axis], size, *shape[axis + 1 :]), "", False)
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis(name, len(shape))]
    each = draft.vary("section", [size // count, 1])
    return [*[each] * (count - 1), size - each * (count - 1)]
