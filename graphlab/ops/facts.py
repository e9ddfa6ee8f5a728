"""What is known of a value in every run, and an op as a shape formula sees it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from graphlab.ir.adjacency import Port
from graphlab.ir.values import Op
from graphlab.ir.weights import MissingWeight, Weight, dtype_name
from graphlab.ops.sizes import Extent, Symbols

MAX_ITEMS = 64
FOLLOWED = {"int64": 64, "int32": 32, "bool": 2}  # the types of shape arithmetic, with their bits
Sizes = Sequence[Extent | None]


class Fact(NamedTuple):
    """A value's element type and shape, and the elements of a small tensor of sizes.

    Sizes and items are an `int` or a `Size`. None stands for unknown: inference gives each such
    size a symbol of its own, so the facts that a formula reads have none in their shapes.
    """

    dtype: str | None = None
    shape: tuple[Extent | None, ...] | None = None
    items: np.ndarray | None = None  # of objects
    weight: np.ndarray | Weight | None = None  # a constant's tensor
    container: object = None  # what the dialect knows of a value that is no tensor

    @property
    def dims(self) -> tuple[Extent, ...]:
        """The shape. Raises ValueError if the rank is not known."""
        if self.shape is None:
            raise ValueError("the rank is not known")
        return cast("tuple[Extent, ...]", self.shape)

    def listed(self) -> list[Extent | None]:
        """The items as a flat list, with None for each one that is not known."""
        if self.items is not None:
            return list(self.items.flat)
        if not is_small(self.shape):
            raise ValueError("the number of items is not known")
        return [None] * prod(fixed(self.dims))

    def array(self) -> np.ndarray:
        """`listed`, in the value's own shape."""
        return objects(self.listed(), self.dims)


UNKNOWN = Fact()


def constant_fact(weight: np.ndarray | Weight) -> Fact:
    """The fact of a value that holds this tensor."""
    dtype, shape = dtype_name(weight.dtype), tuple(weight.shape)
    if isinstance(weight, MissingWeight):
        return Fact(dtype, shape)
    if dtype in FOLLOWED and is_small(shape):
        return Fact(dtype, shape, np.asarray(weight, np.int64).astype(object), weight)
    return Fact(dtype, shape, None, weight)


def short_key(value: object) -> Hashable:
    """What equal arrays of a few numbers have in common. None for any other value."""
    if type(value) is not np.ndarray or value.nbytes > 64 or value.dtype.kind not in "ifb":
        return None
    return "constant", value.dtype, value.shape, value.tobytes()


class FactPool:
    """Keeps one object for equal facts, so that an id can stand for a fact."""

    def __init__(self) -> None:
        self._facts: dict[Hashable, Fact] = {}

    def one(self, fact: Fact) -> Fact:
        """The pool's equal of a fact that is no constant's."""
        if fact.container is not None:
            return fact
        items = None if fact.items is None else tuple(fact.items.flat)
        return self._facts.setdefault((fact.dtype, fact.shape, items), fact)

    def constant(self, weight: np.ndarray | Weight) -> Fact:
        """`constant_fact`. Only scalars and short lists repeat."""
        if (key := short_key(weight)) is None:
            return constant_fact(weight)
        if (fact := self._facts.get(key)) is None:
            fact = self._facts[key] = constant_fact(weight)
        return fact


def common(first: Fact, second: Fact) -> Fact:
    """What holds for a value that is one or the other."""
    dtype, container = first.dtype or second.dtype, first.container
    if first.shape is None or second.shape is None or len(first.shape) != len(second.shape):
        return Fact(dtype, container=container)
    return Fact(dtype, tuple(a if a == b else None for a, b in zip(first.shape, second.shape)))


def is_small(shape: Sequence[object] | None) -> bool:
    """Whether a tensor of this shape has few enough elements to follow each one."""
    if shape is None or len(shape) > 8:
        return False
    short = [n for n in shape if type(n) is int and 0 <= n <= MAX_ITEMS]
    return len(short) == len(shape) and prod(short) <= MAX_ITEMS


def fixed(sizes: Sequence[object]) -> list[int]:
    """Sizes as numbers. Raises ValueError if one is known only at run time."""
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) < len(sizes):
        raise ValueError("a size is not fixed")
    return numbers


def known(sizes: Sizes) -> list[Extent]:
    """The sizes. Raises ValueError if one is not known."""
    found = [size for size in sizes if size is not None]
    if len(found) < len(sizes):
        raise ValueError("a size is not known")
    return found


def objects(items: object, shape: Sizes) -> np.ndarray:
    """An array of Python objects."""
    return np.array(items, dtype=object).reshape(fixed(shape))


class Site:
    """One op with the facts of its inputs. `site[1]` is the second input."""

    __slots__ = ("block", "facts", "op", "symbols")

    def __init__(self, op: Op, facts: dict[Port, Fact], symbols: Symbols) -> None:
        self.block, self.op, self.facts, self.symbols = op.block, op, facts, symbols

    def __getitem__(self, key: Port) -> Fact:
        return self.facts.get(key) or self.facts[self.port(key)]

    def port(self, key: Port) -> Port:
        """The port of an input given by name or position."""
        return self.block.signature(self.op.type).input_port(key)

    def inputs(self, key: Port = 0) -> list[Fact]:
        """The items of a list input. By default, all operands are one list."""
        return [self[position] for position in range(len(self.facts))]

    def attr(self, name: str, otherwise: object = None) -> Any:
        """An attribute, or the items of the input that stands for it."""
        data = self.block.nodes[self.op.node]
        if name in data["attrs"]:
            return self.op.attr(name)
        signature = self.block.signature(data["op"])
        if name in signature.input_index and (port := signature.input_port(name)) in self.facts:
            return self.facts[port].listed()
        default = signature.attrs.get(name)
        return otherwise if default is None else default

    def sizes(self, name: str) -> list[Extent | None]:
        """An attribute as a list of whole numbers, however it is stated."""
        stated = self.attr(name)
        return [stated] if isinstance(stated, int) else list(stated or ())

    def axis(self, name: str = "axis") -> int:
        """The one axis that the op works along."""
        (axis,) = fixed(self.sizes(name))
        return axis


# A formula gives None, or raises one of these, where it cannot tell or the op is malformed.
Formula = Callable[[Site], Fact | list[Fact] | None]
CANNOT_TELL = (TypeError, ValueError, LookupError, ArithmeticError)
