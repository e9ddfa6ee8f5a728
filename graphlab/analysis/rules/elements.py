"""The numbers in a generated program's constants and inputs."""

from __future__ import annotations

from collections.abc import Iterable
from zlib import crc32

import numpy as np

from graphlab.ops.sampling.draft import NUMBERS, Hole, Theme

# The first gives the plainest counterexample. "edge" sits on the program's own numbers.
_INPUTS = ("whole", "real", "real", "real", "edge", "edge", "positive", "positive", "negative",
           "small", "large", "large", "not finite")  # fmt: skip
_WEIGHTS = ("whole", "real", "real", "positive", "alike", "alike", "first alike")
_ODD = (np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0)


class Elements:
    """Makes up the elements of each hole that has none."""

    def __init__(self, theme: Theme) -> None:
        self.theme, self.choices = theme, theme.choices
        self.edges = {0.0, 1.0, -1.0}

    def notice(self, values: Iterable[object]) -> None:
        """Have inputs fall on these numbers and on both sides of them."""
        self.edges |= {x for x in values if isinstance(x, float) and abs(x) < 1e4}

    def constant(self, hole: Hole) -> np.ndarray:
        array = hole.value
        if array is None:
            shape = hole.shape or ()
            kinds = _WEIGHTS if np.prod(shape) > 1 else ("alike", "alike", "alike", "real")
            kind = self.choices.pick((hole.name, "elements"), kinds)
            array = self._drawn(hole, kind)
            if "alike" in kind:
                told = self.theme.numbers
                is_told = self.choices.pick((hole.name, "told"), [False, False, bool(told)])
                number = self.choices.pick((hole.name, "number"), told if is_told else NUMBERS)
                sizes = self.theme.sizes()
                odds = [False, False, True] if sizes else [False]
                if self.choices.vary((hole.name, "is a size"), odds):
                    number = self.choices.pick((hole.name, "size"), sizes)
                array.flat[: None if kind == "alike" else 1] = _typed(np.array(number), hole.dtype)
        if array.dtype.kind in "fiu":
            self.notice(map(float, array.flat[:4]))
        return np.asarray(array)

    def fed(self, hole: Hole, run: int) -> np.ndarray:
        """An input's elements. Each run of a program gets another kind."""
        if hole.value is not None:
            return np.asarray(hole.value)
        first = self.choices.pick(("inputs",), range(len(_INPUTS)))
        usual = _INPUTS[(first + 3 * run) % len(_INPUTS)]
        kind = self.choices.vary((hole.name, "kind"), [usual, usual, "real", "positive"])
        return self._drawn(hole, kind, run)

    def _drawn(self, hole: Hole, kind: str, run: int = 0) -> np.ndarray:
        seed, shape = self.choices.pick(("seed",), range(8)), hole.shape or ()
        random = np.random.default_rng([seed, run, crc32(hole.name.encode())])
        if hole.dtype == "bool":
            return np.array(random.random(shape) < 0.5)
        is_float = "float" in hole.dtype
        numbers = random.uniform(-4, 4, shape) * (1 if is_float else 2)
        if kind == "whole":
            numbers = random.choice([-3, -2, -1, 1, 2, 3], shape)
        elif kind == "edge":
            edges = random.choice(sorted(self.edges), shape)
            numbers = edges + random.choice([0, 0, 0.5, -0.5, 1, -1], shape)
        elif kind in ("positive", "negative"):
            sizes = np.abs(numbers) + (0.1 if is_float else 1)
            numbers = sizes if kind == "positive" else -sizes
        elif kind == "small":
            numbers = numbers * (0.01 if is_float else 0.2)
        elif kind == "large":
            numbers = numbers * random.choice([3, 10, 60], shape)
        elif kind == "not finite":  # for integers: more digits than a float32 has
            numbers = random.choice(_ODD, shape) if is_float else np.rint(numbers * 2**22) * 2 + 1
        return _typed(np.asarray(numbers), hole.dtype)


def _typed(numbers: np.ndarray, dtype: str) -> np.ndarray:
    if "int" in dtype:
        limits = np.iinfo(dtype)
        whole = np.rint(numbers if limits.min else np.abs(numbers))
        numbers = np.clip(whole, limits.min, limits.max)
    return np.array(numbers, dtype)
