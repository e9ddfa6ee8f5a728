"""Guesses at how the dynamic sizes of a program's inputs hang together.

Only the runtime judges a guess, so the inputs share no assumption with shape inference.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, cycle, permutations
from typing import NamedTuple

from graphlab.analysis.interface import fixed_sizes
from graphlab.ir.graph import Shape

Sizes = dict[Hashable, int]  # by the name of a size, or by its `Nameless`
Relation = Callable[[Sizes], Sizes]  # makes sizes that were chosen freely fit each other

_MAX_RELATED = 6  # of more sizes than this, only the first are tried in sums
_MANY_ALIKE = 4  # more inputs of one shape than this are taken for the layers of a cache
_MAX_DEMANDED = 4096
_NUMBER = re.compile(r"'[^']*'|\b(\d{1,9})\b")  # but not one in a name
_IMAGES = (32, 64), (64,), (224,), (3, 32, 32), (3, 224, 224)


class Nameless(NamedTuple):
    """A dynamic size with no name."""

    owner: Hashable
    axis: int


class Axes:
    """The dynamic sizes of a program's inputs."""

    def __init__(self, shapes: Mapping[str, Shape | None]) -> None:
        shapes = {name: None if s is None else tuple(s) for name, s in shapes.items()}
        self.shapes = shapes
        alike = Counter(shapes.values())
        self.of: dict[str, list[Hashable]] = {}
        for name, shape in shapes.items():
            owner = (shape,) if alike[shape] > _MANY_ALIKE else name
            dims = enumerate((None, None) if shape is None else shape)
            self.of[name] = [Nameless(owner, axis) if dim is None else dim for axis, dim in dims]
        dims_of = self.of.values()
        self.keys = list(dict.fromkeys(k for dims in dims_of for k in dims if type(k) is not int))
        self.fixed = sorted({k for dims in dims_of for k in dims if type(k) is int})
        leading = (dims[0] for dims in dims_of if dims and type(dims[0]) is not int)
        self.batch = self.tied(next(leading, None))
        self.lengths = [key for key in self.keys if key not in self.batch]

    def without_names(self) -> Axes | None:
        """The same axes, if a name may stand for several sizes, as exporters let it."""
        shapes = self.shapes.items()
        names = [dim for _, shape in shapes for dim in shape or () if isinstance(dim, str)]
        if len(set(names)) == len(names):
            return None
        return Axes({name: shape and fixed_sizes(shape) for name, shape in shapes})

    def tied(self, key: Hashable) -> list[Hashable]:
        """The sizes that start out equal to this one: nameless ones on one axis do."""
        return [other for other in self.keys if _tie(other) == _tie(key)]

    def dealt(self, batch: int, lengths: Sequence[int], bound: Sizes | None = None) -> Sizes:
        """A size for each key: the `bound` one, `batch`, or the next of `lengths`."""
        bound, supply = bound or {}, cycle(lengths)
        by_tie = dict.fromkeys(map(_tie, self.batch), batch) | {_tie(k): bound[k] for k in bound}
        for key in self.lengths:
            if _tie(key) not in by_tie:
                by_tie[_tie(key)] = next(supply)
        return {key: by_tie[_tie(key)] for key in self.keys} | bound

    def relations(self, held: Iterable[int]) -> Iterator[Relation]:
        """What a program may demand, likeliest first. `held` are the sizes of its constants."""
        lengths, few = self.lengths, self.lengths[:_MAX_RELATED]
        likely: list[Relation] = [_as_named, dict]
        likely += [
            partial(_summed, [key], terms, 0)
            for key in few
            for terms in combinations([other for other in few if other != key], 2)
        ]
        likely += [partial(_summed, [key], [other], 0) for other, key in combinations(few, 2)]
        likely += [partial(_summed, keys, keys[:1], 0) for keys in (lengths, self.keys)]
        likely += [partial(_replaced, self._among_lengths(image)) for image in _IMAGES]
        yield from likely
        yield partial(_replaced, dict.fromkeys(self.keys, 8))
        some = self.keys[:_MAX_RELATED]
        for other, key in permutations(some, 2):
            for more in (1, *self.fixed[:4]):
                yield partial(_summed, [key], [other], more)
            yield from (partial(_summed, [key], [other] * times, 0) for times in (2, 4, 8))
        for size in held:
            yield from (partial(_replaced, dict.fromkeys(self.tied(key), size)) for key in some)
        for keys in (self.batch, *([key] for key in few)):
            yield from (
                partial(with_fixed, dict.fromkeys(keys, 1), relation) for relation in likely
            )

    def _among_lengths(self, lengths: Sequence[int]) -> Sizes:
        return {key: size for key, size in self.dealt(0, lengths).items() if size}


def demanded_sizes(
    axes: Axes, start: Sizes, bound: Container[Hashable], refusal: Callable[[Sizes], str | None]
) -> Sizes:
    """The dynamic sizes that the ops take only one way, as Whisper's 80 bands and 3,000 frames.

    A size that moves the numbers in the runtime's `refusal` is set to one of them, or to a multiple
    for strides on the way. It is kept if the run then gets past that op.
    """
    found: Sizes = {}
    places: set[str] = set()
    free = [key for key in (*axes.lengths, *axes.batch) if key not in bound][:_MAX_RELATED]

    def changed(key: Hashable, size: int) -> Sizes:
        return found | dict.fromkeys(axes.tied(key), size)

    def tried(sizes: Sizes) -> tuple[str, list[int]]:
        return _place_and_numbers(refusal(start | sizes) or "")

    while (open_keys := [key for key in free if key not in found]) and (now := tried(found))[0]:
        place, numbers = now
        places.add(place)
        movers = (key for key in open_keys if tried(changed(key, 2 * start[key] + 1)) != now)
        guesses = (
            changed(key, number * stride)
            for key in movers
            for number in sorted(set(numbers), reverse=True)[:3]
            for stride in (1, 2, 4)
            if 1 < number * stride <= _MAX_DEMANDED
        )
        if not (better := next((new for new in guesses if tried(new)[0] not in places), None)):
            break
        found = better
    return found


def _place_and_numbers(message: str) -> tuple[str, list[int]]:
    numbers = [int(found[1]) for found in _NUMBER.finditer(message) if found[1]]
    return _NUMBER.sub(lambda found: "" if found[1] else found[0], message), numbers


def _tie(key: Hashable) -> Hashable:
    return key.axis if isinstance(key, Nameless) else key


def _as_named(sizes: Sizes) -> Sizes:
    """A size called "past + 1" may well be that."""
    found = dict(sizes)
    for key in sizes:
        if isinstance(key, str) and len(terms := re.split(r"\s*\+\s*", key)) > 1:
            found[key] = sum(int(t) if t.isdecimal() else sizes.get(t, 3) for t in terms)
    return found


def _summed(keys: Sequence[Hashable], terms: Sequence[Hashable], more: int, sizes: Sizes) -> Sizes:
    return sizes | dict.fromkeys(keys, sum(sizes[term] for term in terms) + more)


def _replaced(changes: Sizes, sizes: Sizes) -> Sizes:
    return sizes | changes


def with_fixed(fixed: Sizes, relation: Relation, sizes: Sizes) -> Sizes:
    """A relation in which some sizes are given."""
    return relation(sizes | fixed) | fixed
