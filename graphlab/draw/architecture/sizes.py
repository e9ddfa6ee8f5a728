"""Spells shapes as formulas of short names, such as B×64×H/4×W/4."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from string import ascii_uppercase

from graphlab.draw.panels.labels import MADE_UP_SIZE
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ops.facts import Fact
from graphlab.ops.inference import Scope
from graphlab.ops.sizes import Extent, Size, Symbols

_PRIMES = (7, 11, 13, 17, 19, 23, 29, 31)
_UNITS = (256, 2)  # large enough for any stride, and small enough for any table of positions
_BY_AXIS = {3: "BSL", 4: "BCHW", 5: "BCDHW"}


class Sizes:
    """The shapes of a program's values, with a letter for each size that the caller chooses."""

    def __init__(self, block: Block, homes: Mapping[Node, Block]) -> None:
        self.block, self.homes = block, homes
        self.letters: dict[str, str] = {}  # by the name that the file gives a size
        self.open: dict[Extent | None, int] = {}  # numbers for the sizes that have no formula
        self._samples: dict[int, tuple[dict[str, int], Scope]] = {}
        self.inputs: dict[Node, list[int | str]] = {}
        for var in block.info.get("inputs", ()):
            if (shape := block.nodes[var].get("shape")) is not None:
                self.inputs[var] = [
                    size if isinstance(size, int) else self._letter(size, axis, len(shape))
                    for axis, size in enumerate(shape)
                ]
        self.scope = self._scope(lambda symbols, letter: symbols.of_input(letter, letter))

    def _letter(self, name: str | None, axis: int, rank: int) -> str:
        wanted = _BY_AXIS.get(rank, "BS")[axis : axis + 1]
        if not name or not name.isidentifier() or MADE_UP_SIZE.fullmatch(name):
            name = f" {axis}" if axis == 0 else f" {axis} of {rank}"
        elif not re.fullmatch(r"s\d+", name):  # as PyTorch numbers its sizes
            wanted = "".join(word[:1].upper() for word in name.split("_"))
        if name not in self.letters:
            free = (c for c in wanted + ascii_uppercase[::-1] if c not in self.letters.values())
            self.letters[name] = next(free, f"N{len(self.letters)}")
        return self.letters[name]

    def _scope(self, size_of: Callable[[Symbols, str], Extent]) -> Scope:
        analysis, nodes = self.block.dialect.shapes.analysis(trusting=True), self.block.nodes
        given = {
            var: Fact(
                nodes[var].get("dtype"),
                tuple(size_of(analysis.symbols, n) if isinstance(n, str) else n for n in shape),
            )
            for var, shape in self.inputs.items()
        }
        scope = Scope(analysis, self.block, None, given)
        scope.known |= {var: (nodes[var], fact) for var, fact in given.items()}  # even if fed
        analysis.scopes[self.block] = scope
        return scope

    def _shape(self, scope: Scope, var: Node) -> tuple[Extent | None, ...]:
        return scope.analysis.scope(self.homes[var]).fact(var).shape or ()

    def _sampled(self, unit: int) -> tuple[dict[str, int], Scope]:
        """Strides round, so inference has no formula for them. Round sizes show the ratio."""
        if unit not in self._samples:
            sizes = {letter: unit * prime for letter, prime in zip(self.letters.values(), _PRIMES)}
            self._samples[unit] = sizes, self._scope(lambda _, letter: sizes.get(letter, 1))
        return self._samples[unit]

    def fixed(self, var: Node) -> list[int | None]:
        """The sizes that are plain numbers; empty if not even the rank is known."""
        shape = self._shape(self.scope, var)
        return [size if isinstance(size, int) else None for size in shape]

    def text(self, var: Node) -> str:
        """A value's shape; empty if little is known. A size with no formula reads like "?3"."""
        shape = self._shape(self.scope, var)
        sizes = [self._formula(size) or self._ratio(var, axis) for axis, size in enumerate(shape)]
        unknown = [size for size, text in zip(shape, sizes) if not text]
        if 2 * len(unknown) > len(sizes):
            return ""
        return "×".join(text or self._open(size) for size, text in zip(shape, sizes))

    def _open(self, size: Extent | None) -> str:
        """A size that depends on the data, as a multiple of one such size if it is that."""
        factor = 1
        if isinstance(size, Size) and len(size.terms) == 1:
            ((symbols, factor),) = size.terms.items()
            size = Size({symbols: 1})
        return f"{factor if factor != 1 else ''}?{self.open.setdefault(size, len(self.open))}"

    def _formula(self, size: Extent | None) -> str:
        text = self.scope.symbols.text(size)
        if not isinstance(text, str):
            return "" if text is None else str(text)
        text = re.sub(r"\w+", lambda word: self.letters.get(word[0], word[0]), text)
        if not set(re.findall(r"[^\W\d]\w*", text)) <= set(self.letters.values()):
            return ""
        text = re.sub(r"(?<=\d)\*", "", text).replace("*", "·").replace(" ", "")
        return f"({text})" if "+" in text or "-" in text else text

    def _ratio(self, var: Node, axis: int) -> str:
        for unit in _UNITS if self.letters else ():
            samples, scope = self._sampled(unit)
            shape = self._shape(scope, var)
            if axis < len(shape) and isinstance(size := shape[axis], int) and size:
                for letter, sample in samples.items():
                    top, bottom = Fraction(size, sample).as_integer_ratio()
                    if unit % bottom == 0 and 1 in (top, bottom):
                        return f"{top if top > 1 else ''}{letter}{f'/{bottom}' * (bottom > 1)}"
        declared = self.homes[var].nodes[var].get("shape") or ()
        name = declared[axis] if axis < len(declared) else None
        is_told = isinstance(name, str) and not MADE_UP_SIZE.fullmatch(name)
        return str(name) if is_told else ""

    def key(self, texts: str) -> str:
        """What the letters in these texts stand for, where the file names them."""
        used = set(re.findall(r"[A-Z]\d*", texts))
        named = ((name, c) for name, c in self.letters.items() if name[0] != " " and name != c)
        return ", ".join(f"{letter} = {name}" for name, letter in named if letter in used)
