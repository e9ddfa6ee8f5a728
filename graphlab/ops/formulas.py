"""The shapes of the ops that all formats have, and the items of the sizes that they move.

Each formula takes facts and plain attributes, and raises one of `CANNOT_TELL` where it cannot tell.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from graphlab.ops.facts import FOLLOWED, Fact, Sizes, fixed, is_small, known, objects
from graphlab.ops.items import Item, held
from graphlab.ops.sizes import (
    Extent,
    Size,
    Symbols,
    is_natural,
    is_positive,
    product,
    quotient,
    symbols_in,
    vanishes,
    with_zeros,
)

MAX_EMPTY_SYMBOLS = 6  # each set of them is tried
Bounds = tuple[Item, Item, Item]  # the start, end and step of a slice


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the front. Raises IndexError if there is none such."""
    return range(rank)[axis]


def broadcast(symbols: Symbols, *shapes: Sizes | None) -> tuple[Item, ...] | None:
    """The shape that these stretch to, aligned at their last axes.

    >>> broadcast(Symbols(), (None, 1, 3), (4, 1))
    (None, 4, 3)
    """
    result: tuple[Item, ...] = ()
    for shape in shapes:
        if shape is None:
            return None
        if shape and shape != result:
            longer, shorter = (result, shape) if len(result) >= len(shape) else (shape, result)
            lead = len(longer) - len(shorter)
            result = (*longer[:lead], *map(symbols.broadcast, longer[lead:], shorter))
    return result


def matmul(symbols: Symbols, left: Sizes | None, right: Sizes | None) -> tuple[Item, ...] | None:
    """The shape of a matrix product, as NumPy has it."""
    if not left or not right:
        return None
    if len(right) <= 2:
        return (*left[:-1], *right[1:])
    return (*(broadcast(symbols, left[:-2], right[:-2]) or ()), *left[-2:-1], right[-1])


def reduce(x: Fact, axes: Sizes, keepdims: bool) -> Fact:
    """A reduction over these axes, or over all if there are none."""
    rank = len(x.dims)
    if None in axes:
        return Fact(x.dtype, (None,) * rank if keepdims else None)
    gone = {axis_of(axis, rank) for axis in fixed(axes) or range(rank)}
    kept = (n for n in range(rank) if keepdims or n not in gone)
    return Fact(x.dtype, tuple(1 if n in gone else x.dims[n] for n in kept))


def with_product(symbols: Symbols, x: Fact, result: Fact) -> Fact:
    """The result of a reduction by product, with its item if `x` is a list of known sizes."""
    if len(x.dims) != 1 or x.items is None or None in x.listed() or result.shape not in ((), (1,)):
        return result
    return result._replace(items=held(symbols, [product(known(x.listed()))], x.dtype, result.dims))


def shape_of(symbols: Symbols, x: Fact, dtype: str = "int64") -> Fact:
    """The tensor of a value's sizes."""
    symbols.measure(x.dims)
    shape = (len(x.dims),)
    items = objects(x.dims, shape) if dtype == "int64" else held(symbols, x.dims, dtype, shape)
    return Fact(dtype, shape, items)


def cast(symbols: Symbols, x: Fact, dtype: str | None) -> Fact:
    """A change of element type."""
    if x.items is None or dtype not in FOLLOWED:
        return Fact(dtype, x.shape)
    if dtype == x.dtype:
        return Fact(dtype, x.shape, x.items)
    items = x.listed()
    if dtype == "bool":
        items = [int(n != 0) if type(n) is int or is_positive(n) else None for n in items]
    return Fact(dtype, x.shape, held(symbols, items, dtype, x.dims))


def view(x: Fact, shape: Sizes) -> Fact:
    """The same elements, in the same order, in another shape."""
    items = x.items.reshape(fixed(shape)) if x.items is not None and is_small(shape) else None
    return Fact(x.dtype, tuple(shape), items)


def reshape(symbols: Symbols, x: Fact, target: Sizes, allowzero: bool = False) -> Fact:
    """A reshape whose -1 takes what is left, and whose 0 copies a size unless `allowzero`."""
    sizes = [size if size == -1 or is_natural(size) else None for size in target]
    doubtful = {}
    for axis, size in enumerate(sizes):
        old = x.shape[axis] if x.shape is not None and axis < len(x.shape) else None
        if size == 0 and not allowzero:
            sizes[axis] = old
        elif type(size) is Size and not (allowzero or size == old or symbols.is_positive(size)):
            doubtful[axis] = old  # when it is 0, it copies that size
    if -1 in sizes:
        axis = sizes.index(-1)
        others = sizes[:axis] + sizes[axis + 1 :]
        is_known = x.shape is not None and None not in others
        is_filled = is_known and all(map(symbols.is_positive, (*x.dims, *others)))
        varying = Counter(n for n in others if type(n) is Size) if allowzero else None
        if is_known and varying and not is_filled:
            # Beside a 0, onnxruntime works out a -1 from the sizes that are not 0.
            is_known = varying == Counter(n for n in x.dims if type(n) is Size)
        sizes[axis] = quotient(product(x.dims), product(known(others))) if is_known else None
        if sizes[axis] is None and is_filled:
            sizes[axis] = symbols.of("rest", product(x.dims), product(known(others)), positive=True)
    if doubtful and not symbols.trusting:
        if copying := _copying_axes(symbols, x.shape, target, doubtful):
            for axis in copying:
                old = doubtful[axis]
                sizes[axis] = None if old is None else symbols.of("or", sizes[axis], old)
            sizes = [None if size == -1 else found for size, found in zip(target, sizes)]
    return view(x, sizes)


def _copying_axes(
    symbols: Symbols, shape: Sizes | None, target: Sizes, doubtful: Iterable[int]
) -> set[int]:
    """The axes at which a computed 0 may copy another size, in a reshape that succeeds."""
    if shape is None or not all(map(is_natural, [*shape, *(n for n in target if n != -1)])):
        return set(doubtful)
    copying: set[int] = set()
    sizes, wanted = known(shape), known(target)
    try:
        for zeros in _empty_together(symbols, [*sizes, *wanted]):
            if not any(vanishes(wanted[axis], zeros) for axis in doubtful):
                continue
            old, new = ([with_zeros(size, zeros) for size in dims] for dims in (sizes, wanted))
            if 0 in new[len(old) :]:
                continue
            axes = {axis for axis in doubtful if new[axis] == 0 and old[axis] != 0}
            made = product(old[axis] if size == 0 else size for axis, size in enumerate(new))
            # Every other symbol is at least 1 here, so a sum of terms of one sign is not 0.
            gap = made - product(old)
            fails = gap != 0 and (is_natural(gap) or is_natural(-gap))
            if not (made == 0 if -1 in new else fails):
                copying |= axes
    except OverflowError:
        return set(doubtful)
    return copying


def _empty_together(symbols: Symbols, sizes: Sequence[Extent]) -> Iterator[set[int]]:
    """Each set of these sizes' symbols that can be 0 while the others are not."""
    parts = {symbol: symbols.parts(Size.symbol(symbol)) for symbol in symbols_in(sizes)}
    free = symbols_in(part for found in parts.values() for part in found)
    free = [symbol for symbol in free if not symbols.is_positive(Size.symbol(symbol))]
    if len(free) > MAX_EMPTY_SYMBOLS or not all(is_natural(p) for f in parts.values() for p in f):
        raise OverflowError("there are too many ways to be empty")
    pairs = [(symbol, part) for symbol, found in parts.items() for part in found]
    for count in range(1, len(free) + 1):
        for zeros in map(set, combinations(free, count)):
            yield {symbol for symbol, part in pairs if vanishes(part, zeros)}


def squeeze(x: Fact, axes: Sizes) -> Fact:
    """A value without these axes."""
    gone = {axis_of(axis, len(x.dims)) for axis in fixed(axes)}
    return view(x, [size for axis, size in enumerate(x.dims) if axis not in gone])


def unsqueeze(x: Fact, axes: Sizes) -> Fact:
    """A value with a size of 1 at each of these axes of the result."""
    sizes = list(x.dims)
    for axis in sorted(axis_of(axis, len(x.dims) + len(axes)) for axis in fixed(axes)):
        sizes.insert(axis, 1)
    return view(x, sizes)


def transpose(x: Fact, perm: Sequence[int]) -> Fact:
    """A value with its axes in another order."""
    items = None if x.items is None else x.items.transpose(perm)
    return Fact(x.dtype, tuple(x.dims[axis] for axis in perm), items)


def concat(parts: Sequence[Fact], axis: int, symbols: Symbols | None = None) -> Fact:
    """Values joined along an axis."""
    axis = axis_of(axis, len(parts[0].dims))
    columns = list(zip(*(part.dims for part in parts), strict=True))
    # Runtimes let a part that is empty have any other sizes, so only a full one speaks for all.
    is_full = symbols.is_positive if symbols else is_positive
    full = [part.dims for part in parts if is_full(part.dims[axis])]
    sizes = [column[0] if len(set(column)) == 1 else None for column in columns]
    for shape in full:
        sizes = [new if old is None or type(new) is int else old for old, new in zip(sizes, shape)]
    sizes[axis] = sum(columns[axis])
    items = None
    if is_small(sizes) and any(part.items is not None for part in parts):
        items = np.concatenate([part.array() for part in parts], axis)
    return Fact(parts[0].dtype, tuple(sizes), items)


def split(x: Fact, axis: int, lengths: Sizes) -> list[Fact]:
    """A value cut along an axis into parts of these lengths."""
    axis = axis_of(axis, len(x.dims))
    shapes = [(*x.dims[:axis], length, *x.dims[axis + 1 :]) for length in lengths]
    if x.items is None or not all(map(is_small, shapes)):
        return [Fact(x.dtype, shape) for shape in shapes]
    pieces = np.split(x.items, np.cumsum(fixed(lengths))[:-1], axis)
    return [Fact(x.dtype, piece.shape, piece) for piece in pieces]


def gather(x: Fact, indices: Fact, axis: int) -> Fact:
    """The slices of a value along an axis, in the shape of the indices."""
    axis = axis_of(axis, len(x.dims))
    shape = (*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :])
    if x.items is None or indices.items is None or not is_small(shape):
        return Fact(x.dtype, shape)
    if not all(type(index) is int for index in indices.items.flat):
        return Fact(x.dtype, shape)
    return Fact(x.dtype, shape, objects(x.items.take(indices.items.astype(int), axis), shape))


def is_open_end(end: Item) -> bool:
    """Whether a slice's end is what exporters write, and runtimes read, for "to the end"."""
    return type(end) is int and (end == (1 << 31) - 1 or end >= 1 << 62)


def picked(size: Item, start: Item, end: Item, step: Item) -> range | None:
    """The indices that a slice takes from one axis, if they are fixed."""
    if not all(type(number) is int for number in (size, start, end, step)):
        return None
    size, start, end, step = fixed((size, start, end, step))
    if is_open_end(end) and (step < 0 or end < size):  # runtimes and specifications disagree
        return None
    start, end = (bound + size if bound < 0 else bound for bound in (start, end))
    if step > 0 or not size:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


def _sliced_size(symbols: Symbols, size: Extent, start: Item, end: Item, step: Item) -> Item:
    if (indices := picked(size, start, end, step)) is not None:
        return len(indices)
    if start is None or end is None or step is None:
        return None
    if start == 0 and step == 1:
        if is_natural(end - size) or is_open_end(end):
            return size
        if isinstance(end, Size) and is_natural(end) and type(size) is int:
            return symbols.at_most(end, size)
    return symbols.of("slice", size, start, end, step)


def sliced(symbols: Symbols, x: Fact, bounds: Mapping[int, Bounds]) -> Fact:
    """A slice with these bounds, by axis."""
    sizes: list[Item] = list(x.dims)
    items = x.items
    for axis, (start, end, step) in bounds.items():
        if items is not None:
            indices = picked(sizes[axis], start, end, step)
            items = None if indices is None else items.take(np.array(indices, int), axis)
        sizes[axis] = _sliced_size(symbols, x.dims[axis], start, end, step)
    return Fact(x.dtype, tuple(sizes), items)


def expand(symbols: Symbols, x: Fact, target: Sizes) -> Fact:
    """A value stretched against a shape."""
    shape = broadcast(symbols, x.shape, tuple(target))
    if x.items is None or shape is None or not is_small(shape):
        return Fact(x.dtype, shape)
    return Fact(x.dtype, shape, np.broadcast_to(x.items, fixed(shape)))


def with_rank(shape: Sizes, rank: int) -> tuple[Item, ...]:
    """A shape with as many leading sizes of 1 as it needs to have this rank."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def tile(x: Fact, repeats: Sizes) -> Fact:
    """A value repeated along each axis. Shape and repeats are aligned at their last axes."""
    pairs = zip(known(with_rank(x.dims, len(repeats))), with_rank(repeats, len(x.dims)))
    sizes = (size * n if n is not None and is_natural(n) else None for size, n in pairs)
    return Fact(x.dtype, tuple(sizes))


def pad(x: Fact, axes: Iterable[int], before: Sizes, after: Sizes) -> Fact:
    """A value made longer at both ends of these axes."""
    sizes: list[Item] = list(x.dims)
    for axis, first, last in zip(axes, before, after, strict=True):
        sizes[axis] = None if first is None or last is None else x.dims[axis] + first + last
    return Fact(x.dtype, tuple(sizes))


def filled(dtype: str | None, shape: Sizes, number: float) -> Fact:
    """A tensor that holds one number everywhere."""
    if dtype in FOLLOWED and is_small(shape):
        return Fact(dtype, tuple(shape), np.full(fixed(shape), int(number), object))
    return Fact(dtype, tuple(shape))


def count_up(symbols: Symbols, dtype: str | None, start: Item, end: Item, step: Item) -> Fact:
    """A range of whole numbers."""
    if start is None or end is None or step is None:
        return Fact(dtype, (None,))
    if type(start) is int and type(end) is int and type(step) is int:
        numbers = range(start, end, step)
        shape = (len(numbers),)
        return Fact(dtype, shape, objects(list(numbers), shape) if is_small(shape) else None)
    if step == 1 and is_natural(end - start):
        return Fact(dtype, (end - start,))
    return Fact(dtype, (symbols.of("range", end - start, step),))


def window_count(room: Extent, stride: int, rounds_up: bool = False) -> Item:
    """How many places a window takes, given the room that is left beside its first place."""
    if isinstance(room, int):
        return None if room < 0 else (-(-room // stride) if rounds_up else room // stride) + 1
    count = None if rounds_up else quotient(room, stride)
    return None if count is None else count + 1


def scaled(symbols: Symbols, size: Extent, factor: float | None) -> Item:
    """A size times a factor, unless the precision of the product could matter."""
    if factor is None or not (factor * 256).is_integer():
        return None
    if isinstance(size, int):
        return int(size * factor) if size * factor < 1 << 16 else None
    if symbols.trusting:
        return quotient(size * int(factor * 256), 256)
    return symbols.of("scaled", size, factor)  # in float32, which rounds a long axis
