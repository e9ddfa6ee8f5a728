"""Arithmetic on sizes that are known only at run time."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from math import prod
from typing import Self

from graphlab.ir.graph import Dim, SizeName

Monomial = tuple[int, ...]  # the numbers of the symbols that are multiplied, sorted
MAX_TERMS = MAX_DEGREE = 8
MAX_INT = (1 << 63) - 1
MAX_ELEMENTS = 1 << 40  # of one tensor: a terabyte, even of bytes


class Size:
    """A polynomial in symbols, each of which stands for a whole number that is not negative.

    Equal polynomials are equal in every run. One without symbols is a plain `int`.

    >>> batch, length = Size({(0,): 1}), Size({(1,): 1})
    >>> quotient(batch * length * 64, length * 16) == 4 * batch, (batch + 2) - batch
    (True, 2)
    """

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __eq__(self, other: object) -> bool:
        return type(other) is Size and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Extent) -> Extent:
        if other == 0:  # every sum starts with it, and most padding is 0
            return self
        return _collect([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Extent) -> Extent:
        if other == 1:  # every product starts with it
            return self
        theirs = _terms(other).items()
        return _collect(
            (tuple(sorted(a + b)), m * n) for a, m in self.terms.items() for b, n in theirs
        )

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"Size({self.terms})"

    @classmethod
    def symbol(cls, number: int) -> Self:
        """The size that is just one symbol."""
        return cls({(number,): 1})


Extent = int | Size


def _terms(size: Extent) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Size) else {(): size}


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Extent:
    summed: dict[Monomial, int] = {}
    for monomial, factor in terms:
        summed[monomial] = summed.get(monomial, 0) + factor
    summed = {monomial: factor for monomial, factor in summed.items() if factor}
    if not any(summed):
        return summed.get((), 0)
    too_long = len(summed) > MAX_TERMS or max(map(len, summed)) > MAX_DEGREE
    if too_long or max(map(abs, summed.values())) > MAX_INT:
        raise OverflowError("the size is too involved to follow")
    return Size(summed)


def product(sizes: Iterable[Extent]) -> Extent:
    """The number of elements of a shape."""
    return prod(sizes)


def is_natural(size: Extent | None) -> bool:
    """Whether a size is sure not to be negative."""
    return size is not None and min(_terms(size).values()) >= 0


def is_positive(size: Extent | None) -> bool:
    """Whether a size is sure to be above zero."""
    return size is not None and _terms(size).get((), 0) > 0 and is_natural(size)


def quotient(dividend: Extent, divisor: Extent) -> Extent | None:
    """The exact quotient by a single term, or None if there may be a remainder."""
    if divisor == 0 or len(_terms(divisor)) != 1:
        return None
    if dividend == 0:
        return 0
    ((symbols, number),) = _terms(divisor).items()
    terms = []
    for monomial, factor in _terms(dividend).items():
        if factor % number or any(monomial.count(s) < symbols.count(s) for s in symbols):
            return None
        rest = list(monomial)
        for symbol in symbols:
            rest.remove(symbol)
        terms.append((tuple(rest), factor // number))
    return _collect(terms)


def symbols_in(sizes: Iterable[Extent]) -> list[int]:
    """The numbers of the symbols that these sizes depend on."""
    return sorted({s for size in sizes for monomial in _terms(size) for s in monomial})


def vanishes(size: Extent, zeros: set[int]) -> bool:
    """Whether `with_zeros` gives 0."""
    return not any(map(zeros.isdisjoint, size.terms)) if isinstance(size, Size) else size == 0


def with_zeros(size: Extent, zeros: set[int]) -> Extent:
    """A size when these symbols are 0."""
    if not isinstance(size, Size):
        return size
    left = {monomial: n for monomial, n in size.terms.items() if zeros.isdisjoint(monomial)}
    if len(left) == len(size.terms):
        return size
    return Size(left) if any(left) else left.get((), 0)


class Symbols:
    """The unknown sizes of one program. Equal keys get the same symbol.

    If `trusting`, formulas may pass over what only rare inputs bring about, such as an empty
    batch or an overflow. That suits a picture, and never a rewrite.

    The keys in `nonempty` are of sizes that are taken not to be 0. Whoever adds to them has the
    analysis forget its facts.
    """

    def __init__(self, trusting: bool = False, nonempty: Collection[Hashable] = ()) -> None:
        self.trusting, self.nonempty = trusting, frozenset(nonempty)
        self._keys: list[tuple[Hashable, ...]] = []
        self._positive: set[int] = set()
        self._by_key: dict[Hashable, Size] = {}
        self._names: dict[int, str | None] = {}  # of the inputs' sizes
        self._holders: dict[str | None, set[int]] = {}
        self._texts: dict[Size, Dim] = {}
        self._cut_from: dict[Extent, Size] = {}
        self._joined: dict[Extent, frozenset[Extent]] = {}
        self._measured: dict[int, set[frozenset[int]]] = {}

    def of(self, *key: Hashable, positive: bool = False) -> Size:
        """The symbol for whatever `key` describes."""
        if key not in self._by_key:
            self._by_key[key] = Size.symbol(len(self._keys))
            self._keys.append(key)
        if positive or key in self.nonempty:
            self._positive.update(symbols_in([self._by_key[key]]))
        return self._by_key[key]

    def is_positive(self, size: Extent | None) -> bool:
        """Whether a size is above zero, given those that are taken to be."""
        if size is None or not self.nonempty:
            return is_positive(size)
        terms = _terms(size).items()
        return is_natural(size) and any(n and self._positive.issuperset(m) for m, n in terms)

    def factors(self, sizes: Iterable[Extent | None], surely: bool = False) -> frozenset[Hashable]:
        """The keys of the inputs' sizes that these are made of, other than by a sum.

        With `surely`, only of those that make one of these 0 by being 0.
        """
        found, waiting, seen = set[Hashable](), list[object](sizes), set[int]()
        while waiting:
            size = waiting.pop()
            if isinstance(size, Size) and len(size.terms) == 1:
                for symbol in set(symbols_in([size])) - seen:
                    seen.add(symbol)
                    key = self._keys[symbol]
                    if key[0] == "input":
                        found.add(key)
                    elif key[0] == "broadcast":
                        waiting += self.parts(Size.symbol(symbol))
                    elif key[0] == "min" or (key[0] == "or" and not surely):
                        waiting.append(key[1])
        return frozenset(found)

    def of_input(self, key: Hashable, name: str | None) -> Size:
        """The symbol for a size that the caller of the program chooses."""
        size = self.of("input", key)
        number = symbols_in([size])[0]
        self._names[number] = name
        self._texts.clear()
        self._holders.setdefault(name, set()).add(number)
        return size

    def is_chosen(self, size: Extent | None) -> bool:
        """Whether a size is a formula in sizes that the caller chooses, so that it does vary."""
        return type(size) is Size and all(symbol in self._names for symbol in symbols_in([size]))

    def at_most(self, size: Size, limit: int) -> Size:
        """The smaller of a size and a number."""
        found = self.of("min", size, limit, positive=limit > 0 and self.is_positive(size))
        if limit > 1:
            self._cut_from[found] = size
        return found

    def broadcast(self, first: Extent | None, second: Extent | None) -> Extent | None:
        """The size that two sizes stretch to, in a run that succeeds."""
        if first == second or second == 1:
            return first
        if first == 1 or type(second) is int:
            return second
        if type(first) is int:
            return first
        if first is None or second is None:
            return None
        # A table cut to the length of a sequence either has that length or cannot be added to it.
        for whole, part in ((first, second), (second, first)):
            if self._cut_from.get(part) == whole:
                return whole
        parts = self.parts(first) | self.parts(second)
        if len(parts) > MAX_TERMS:
            return None
        found = self.of("broadcast", parts, positive=all(map(self.is_positive, parts)))
        self._joined[found] = parts
        return found

    def parts(self, size: Extent) -> frozenset[Extent]:
        """The sizes that were stretched to give this one. It is 0 just when one of them is."""
        return self._joined.get(size) or frozenset({size})

    def measure(self, shape: Iterable[Extent]) -> None:
        """Note that one tensor has these sizes, which bounds their product."""
        together = frozenset(symbols_in(shape))
        for symbol in together:
            self._measured.setdefault(symbol, set()).add(together)

    def fits(self, size: Extent, bits: int) -> bool:
        """Whether a signed integer of so many bits holds this number in every run."""
        limit = 1 << bits - 1
        if not isinstance(size, Size):
            return -limit <= size < limit
        if self.trusting:
            return True
        for monomial in size.terms:
            if len(monomial) > 1:
                tensors = self._measured.get(monomial[0], ())
                if not any(len(sizes.intersection(monomial)) == len(monomial) for sizes in tensors):
                    return False
        return sum(abs(n) * (MAX_ELEMENTS if m else 1) for m, n in size.terms.items()) < limit

    def text(self, size: Extent | None) -> Dim:
        """A size as a shape holds it: a number, a formula in the inputs' names, or None."""
        if not isinstance(size, Size):
            return size
        if size not in self._texts:
            self._texts[size] = self._spelled(size)
        return self._texts[size]

    def _spelled(self, size: Size) -> Dim:
        if not all(map(self._names.get, symbols_in([size]))):
            return None
        terms = []
        for monomial, factor in sorted(size.terms.items(), key=lambda term: not term[0]):
            names = sorted(str(self._names[symbol]) for symbol in monomial)
            terms.append("*".join(names if factor == 1 and names else [str(factor), *names]))
        text = " + ".join(terms).replace("+ -", "- ")
        return text if self.trusting else SizeName(text, size)

    def unique_text(self, size: Extent | None) -> Dim:
        """`text` as plain data, if each name in it stands for just one size."""
        text = self.text(size)
        if isinstance(size, Size) and text is not None:
            shared = any(len(self._holders[self._names[s]]) > 1 for s in symbols_in([size]))
            return None if shared else str(text)
        return text
