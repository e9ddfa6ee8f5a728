"""What is known of a value in every run, and an op as an inference rule sees it."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from graphlab.dialects.broadcasting import broadcast
from graphlab.dialects.onnx.schemas import opset
from graphlab.dialects.onnx.shapes.sizes import Symbols
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block

MAX_ITEMS = 64
FOLLOWED = ("int64", "int32", "bool")  # the element types of shape arithmetic
FAR = (1 << 31) - 1  # no axis is this long; exporters write it, or more, for "to the end"


class Fact(NamedTuple):
    """A value's element type and shape, and the elements of a small tensor of sizes.

    Sizes and items are an `int` or a `Size`. None stands for unknown.
    """

    dtype: str | None = None
    shape: Any = None
    items: Any = None  # an array of objects
    weight: Any = None  # a constant's tensor
    container: Any = None  # the TypeProto of a sequence, a map or an optional

    def listed(self) -> list[Any]:
        """The items as a flat list, with None for each one that is not known."""
        if self.items is not None:
            return self.items.ravel().tolist()
        if not is_small(self.shape):
            raise ValueError("the number of items is not known")
        return [None] * prod(self.shape)

    def array(self) -> np.ndarray:
        """`listed`, in the value's own shape."""
        return objects(self.listed(), self.shape)


UNKNOWN = Fact()


def is_small(shape: Any) -> bool:
    """Whether a tensor of this shape has few enough elements to follow each one."""
    if shape is None or len(shape) > 8:
        return False
    return all(type(n) is int and 0 <= n <= MAX_ITEMS for n in shape) and prod(shape) <= MAX_ITEMS


def objects(items: Any, shape: Any) -> np.ndarray:
    """An array of Python objects."""
    return np.array(items, dtype=object).reshape(shape)


class Site:
    """One op with the facts of its inputs. `site[1]` is the input at port 1."""

    __slots__ = ("block", "facts", "op", "symbols")

    def __init__(self, block: Block, op: Node, facts: dict[Any, Fact], symbols: Symbols) -> None:
        self.block, self.op, self.facts, self.symbols = block, op, facts, symbols

    def __getitem__(self, port: int) -> Fact:
        return self.facts[port]

    @property
    def type(self) -> str:
        return self.block.nodes[self.op]["op"]

    @property
    def opset(self) -> int:
        return opset(self.block)

    @property
    def operands(self) -> list[Fact]:
        return [self.facts[port] for port in range(len(self.facts))]

    def attr(self, name: str, otherwise: Any = None) -> Any:
        """An attribute, or the items of the input that took its place in a later opset."""
        data = self.block.nodes[self.op]
        if name in data["attrs"]:
            return self.block.attribute(self.op, name)
        signature = self.block.signature(data["op"])
        if (port := signature.input_index.get(name)) in self.facts:
            return self.facts[port].listed()
        default = signature.attrs.get(name)
        return otherwise if default is None else default

    def broadcast(self, *shapes: Any) -> Any:
        """The shape that these stretch to."""
        return broadcast(self.symbols.broadcast, shapes)


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the front. Raises IndexError if there is none such."""
    return range(rank)[axis]


# A rule gives None, or raises one of these, where it cannot tell or the op is malformed.
Inference = Callable[[Site], Fact | list[Fact] | None]
CANNOT_TELL = (TypeError, ValueError, LookupError, ArithmeticError)
