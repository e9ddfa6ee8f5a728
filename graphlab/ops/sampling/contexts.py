"""Whole programs, written as text, for rules whose conditions a pattern does not hint at."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from graphlab.ops.sampling.choices import Choices

T = TypeVar("T")


class Script:
    """The lines of one program. A `Context` adds to them, and gives its result's expression."""

    def __init__(self, choices: Choices) -> None:
        self.choices, self.lines = choices, list[str]()

    def pick(self, name: str, options: Sequence[T]) -> T:
        """Any of the options, which come simplest first."""
        return self.choices.pick(("script", name), options)

    def vary(self, name: str, options: Sequence[T]) -> T:
        """Usually the first option."""
        return self.choices.vary(("script", name), options)

    @property
    def dtype(self) -> str:
        """The element type of the data."""
        return self.vary("dtype", ["float32", "float32", "float16", "float64"])

    def input(self, name: str, dtype: str, shape: Sequence[int | str]) -> str:
        """Declare an input, unless there is one of this name."""
        if not any(line.startswith(f"input {name}:") for line in self.lines):
            self.lines.append(f"input {name}: {dtype}[{', '.join(map(str, shape))}]")
        return name

    def constant(self, elements: object, dtype: str) -> str:
        """Add a constant, and give its name."""
        array = np.asarray(elements).astype(dtype)
        return self.value(f"const {dtype}{list(array.shape)} {array.tolist()}")

    def value(self, expression: str) -> str:
        """Give an expression a name, so that several ops can read it."""
        self.lines.append(f"v{len(self.lines)} = {expression}")
        return f"v{len(self.lines) - 1}"


Context = Callable[[Script], str]
