"""The named choices that a generated program is made from. To mutate or shrink it, change them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")
Key = tuple[object, ...]


class Unfit(Exception):
    """These choices give no valid program."""


class Choices:
    """Answers as `given`, else at random, or with no `random` by the first option.

    Options come simplest first.

    >>> choices = Choices({("rank",): 2})
    >>> choices.pick(("rank",), [0, 1, 2]), choices.vary(("dtype",), ["float32", "int64"])
    (2, 'float32')
    """

    def __init__(
        self, given: Mapping[Key, int], random: Random | None = None, daring: float = 0.0
    ) -> None:
        self.given, self.random, self.daring = given, random, daring
        self.made: dict[Key, int] = {}
        self.counts: dict[Key, int] = {}  # how many options each choice had

    def pick(self, key: Key, options: Sequence[T]) -> T:
        """Any of the options."""
        return self._choose(key, options, 1.0)

    def vary(self, key: Key, options: Sequence[T]) -> T:
        """Usually the first option."""
        return self._choose(key, options, self.daring)

    def _choose(self, key: Key, options: Sequence[T], chance: float) -> T:
        if not options:
            raise Unfit
        if len(options) == 1:
            return options[0]
        index = self.made.get(key, self.given.get(key))
        if index is None:
            random = self.random
            index = random.randrange(len(options)) if random and random.random() < chance else 0
        index %= len(options)
        self.made.setdefault(key, index)
        self.counts.setdefault(key, len(options))
        return options[index]
