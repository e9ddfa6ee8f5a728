"""The sizes of the operands of a fused op, which unlike a MatMul or a Mul stretches none of them.

Where two sizes are not proved equal, an Expand at run time makes them so.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.block import Block
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import Analysis
from graphlab.ops.sizes import Extent, Size, Symbols, symbols_in
from graphlab.passes.rules.predicates import rank, require, sizes

Axis = tuple[Value, int]
_KEEP_SIZES = ("Cast", "Expand", "Reshape", "Tile", "Transpose", "Unsqueeze")
_KEEP_EMPTY = (*_KEEP_SIZES, "Add", "Div", "Mul", "RotaryEmbedding")  # what is empty stays so


def made_by(x: Value, *types: str) -> Op | None:
    """The op that makes a value, if it is of one of these types and means what we know."""
    found = x.producer
    is_wanted = found and found.type in types and x.block.dialect.trait(x.block, found.type)
    return found if is_wanted else None


def only_reader(x: Value, *types: str) -> Op | None:
    """The one op that needs a value, if it is of one of these types."""
    readers = [] if x.is_output or len(x.block.succ[x.node]) != 1 else x.readers
    return readers[0] if readers and readers[0].type in types else None


def number(x: Value) -> float | None:
    """The element of a constant that has just one."""
    weight = x.block.weight(x.node)
    return float(x.value.item()) if weight is not None and weight.size == 1 else None


def _analyses(root: Block) -> dict[frozenset[Hashable], Analysis]:
    return {}


def forget(block: Block) -> None:
    """Start afresh, since new constants may tell more."""
    block.root.invalidate(_analyses)


class Extents:
    """The sizes around one op, and which of them are equal in every run that succeeds.

    The sizes in `nonempty` are taken not to be 0, as those of an Attention never are.
    """

    def __init__(self, block: Block, nonempty: Iterable[Extent | None] = ()) -> None:
        self.block, self.facts = block, block.proved
        proved = block.proved.symbols
        if (keys := proved.factors(nonempty) | proved.nonempty) != proved.nonempty:
            analyses = block.root.analysis(_analyses)
            if keys not in analyses:
                analyses[keys] = block.dialect.shapes.analysis(trusting=False)
                analyses[keys].symbols = Symbols(nonempty=keys)
            self.facts = analyses[keys]
        self.symbols = self.facts.symbols
        self._equal: list[tuple[Extent, Extent]] = []

    def __call__(self, x: Value) -> tuple[Extent, ...]:
        """A value's shape. Sizes that were found equal are spelled alike."""
        fact = self.facts.scope(self.block).fact(x.node)
        if fact.shape is None:
            raise Decline(f"the rank of {x.name!r} is not known", "unknown", x.node)
        return tuple(map(self._settled, fact.dims))

    def joint(self, *parts: Extent) -> Extent:
        """The size that these stretch to."""
        size: Extent | None = 1
        for part in parts:
            size = self.symbols.broadcast(size, part)
        if size is None:
            raise Decline("the sizes are too involved to follow", "unknown")
        return self._settled(size)

    def equate(self, first: Extent, second: Extent) -> None:
        """Note that an op forces two sizes to be equal, of which one is the other stretched."""
        for plain, stretched in ((first, second), (second, first)):
            if self.symbols.parts(plain) < self.symbols.parts(stretched):
                self._equal.append((plain, stretched))

    def _settled(self, size: Extent) -> Extent:
        parts = self.symbols.parts
        for plain, stretched in self._equal:
            for symbol in map(Size.symbol, symbols_in([size])):
                if parts(plain) < parts(symbol) <= parts(stretched) and isinstance(size, Size):
                    size += (plain - symbol) * size.terms.get(next(iter(symbol.terms)), 0)
        return size

    def fitted(self, x: Term, shape: Sequence[Extent], wanted: Mapping[int, list[Axis]]) -> Term:
        """`x`, stretched along each axis (counted from the end) against those of other values."""
        shape = [1] * (max(-axis for axis in (0, *wanted)) - len(shape)) + list(shape)
        while True:
            target: dict[int, object] = {}
            for axis, others in wanted.items():
                # After a fixed size no other one can stretch it.
                for other, place in sorted(others, key=lambda a: type(self(a[0])[a[1]]) is Size):
                    size = self(other)[place]
                    fixed = {n for n in (shape[axis], size) if type(n) is int} - {1}
                    require(len(fixed) < 2, "the operands do not broadcast")
                    if axis not in target and self.joint(shape[axis], size) != shape[axis]:
                        shape[axis] = self.joint(shape[axis], size)
                        target[axis] = self.measured(other, place)
            if not target:
                return x
            x = op.Expand(x, listed([target.get(n, 1) for n in range(min(target), 0)]))

    def measured(self, x: Value, axis: int) -> object:
        """One size, as a number or a list of one. It is read before any op that may be fused."""
        size = self(x)[axis]
        if isinstance(size, int):
            return size
        while (source := made_by(x, *_KEEP_SIZES)) and size in self._dims(source.inputs[0]):
            x = source.inputs[0]
        axis = self(x).index(size)
        return op.Shape(x, start=axis, end=axis + 1)

    def _dims(self, x: Value) -> tuple[Extent, ...]:
        return () if self.facts.sizes(self.block, x.node) is None else self(x)


def listed(items: Sequence[object]) -> object:
    """A tensor of sizes, from numbers and lists of one."""
    if not any(isinstance(item, Term) for item in items):
        return np.array(items, np.int64)
    return op.Concat(
        *(n if isinstance(n, Term) else np.array([n], np.int64) for n in items), axis=0
    )


def attending(q: Value, k: Value) -> Extents:
    """The sizes around an attention of these queries on these keys or values."""
    require(min(len(sizes(q)), len(sizes(k))) >= 3, "an operand has no batch axis")
    nonempty = [*sizes(q), sizes(k)[-2]]
    while source := made_by(q, *_KEEP_EMPTY):
        q = source.inputs[0]
        nonempty += q.block.proved.sizes(q.block, q.node) or ()
    return Extents(q.block, nonempty)


def forced_by(attention: Op, extents: Extents | None = None) -> Extents:
    """The sizes around an Attention op, with what it demands of them."""
    q, k, v = attention.inputs[:3]
    require({rank(q), rank(k), rank(v)} in ({3}, {4}), "its operands differ in rank")
    extents = extents or attending(q, v)
    if (mask := attention.input(3)) is not None and extents(mask)[-2:-1] not in ((), (1,)):
        extents.equate(extents(q)[-2], extents(mask)[-2])
    for first, second, axis in ((q, v, 0), (k, v, 0), (k, v, -2)):
        extents.equate(extents(first)[axis], extents(second)[axis])
    return extents
