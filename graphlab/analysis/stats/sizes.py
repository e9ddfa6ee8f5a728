"""Gives the values of a program plain sizes, once its dynamic dimensions are chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import prod

import numpy as np

from graphlab.errors import Decline, GraphlabError, nearest_or_all
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Type, all_graphs, copy_program
from graphlab.ir.values import Op, Value
from graphlab.ir.weights import Weight, numpy_dtype

# A file may give an op any attributes and operands, so a formula may fail in any of these ways.
MALFORMED = (GraphlabError, TypeError, ValueError, LookupError, ArithmeticError, AttributeError)


def type_of(block: Block, var: Node) -> Type:
    """A value's type, which is unknown behind a malformed op."""
    try:
        return block.declared_type(var)
    except MALFORMED:
        return Type()


def stored_in(block: Block, var: Node) -> np.ndarray | Weight | None:
    """`Block.stored`; None also if a malformed op states the tensor."""
    with suppress(*MALFORMED):
        if isinstance(found := block.stored(var), np.ndarray | Weight):
            return found
    return None


def _dimension_name(input_name: str, axis: int, dim: str | None) -> str:
    return dim or ("batch" if axis == 0 else f"{input_name}:{axis}")


def dynamic_dimensions(block: Block) -> list[str]:
    """The names of the inputs' dynamic sizes. Nameless ones are "batch", or "input:axis"."""
    names = (
        _dimension_name(block.nodes[var]["name"], axis, dim)
        for var in block.info.get("inputs", ())
        for axis, dim in enumerate(type_of(block, var).shape or ())
        if not isinstance(dim, int)
    )
    return list(dict.fromkeys(names))


def chosen_dimensions(block: Block, dims: Mapping[str, int]) -> dict[str, int]:
    """A size for each dynamic dimension: the given one, or 1. Raises GraphlabError."""
    known = dynamic_dimensions(block)
    for name, size in dims.items():
        if name not in known:
            hint = nearest_or_all(str(name), known)
            raise GraphlabError(f"the model has no dynamic dimension {name!r}{hint}")
        if not hasattr(size, "__index__") or size < 0:
            raise GraphlabError(f"the size of {name!r} must be a whole number, not {size!r}")
    return {name: int(dims.get(name, 1)) for name in known}


class Sizes:
    """The shapes in one program, or in one call of a function."""

    def __init__(self, block: Block, dims: Mapping[str, int], inputs: Sequence[Type] = ()) -> None:
        self.dims = dims
        self.declared: dict[Node, Type] = {}
        self.block = Block(self._with_sizes(block, inputs), block.parent)
        self._state_computed_sizes()

    def _state_computed_sizes(self) -> None:
        """Turn what the program computes from shapes into constants, where its dialect needs it."""
        block = self.block
        for op in block.ops():
            with suppress(*MALFORMED):
                value = block.dialect.costs.evaluate(found := Op(block, op), self)
                if value is not None:
                    var = found.out().node
                    block.nodes[var] = block.nodes[var] | {"value": value, "shape": value.shape}

    def _with_sizes(self, block: Block, given: Sequence[Type]) -> Graph:
        program = copy_program(block.graph)
        nodes, inputs = tables(program)[0], program.graph.get("inputs", ())
        for var, (dtype, shape) in zip(inputs, given):
            nodes[var].update({"dtype": dtype, "shape": shape})
        for data in (nodes[var] for var in inputs if not given and nodes[var].get("shape")):
            data["shape"] = tuple(
                dim if isinstance(dim, int) else self.dims[_dimension_name(data["name"], axis, dim)]
                for axis, dim in enumerate(data["shape"] or ())
            )
        # What the file says of other dynamic shapes would keep them from being inferred.
        for graph in all_graphs(program):
            values, pred, _ = tables(graph)
            for var, data in values.items():
                shape = data.get("shape") or ()
                if (pred[var] or "outer" in data) and not all(isinstance(d, int) for d in shape):
                    self.declared[var] = Type(data.get("dtype"), shape)
                    data["shape"] = None
        return program

    def shape(self, value: Value | None) -> tuple[int, ...]:
        """A value's sizes. Raises Decline if any is not known."""
        if value is None:
            raise Decline("an input is missing", "inputs")
        found = type_of(value.block, value.node)
        for shape in (found.shape, self.declared.get(value.node, Type()).shape):
            if shape is not None:
                sizes = [self.dims.get(d, -1) if isinstance(d, str) else d for d in shape]
                known = tuple(size for size in sizes if size is not None and size >= 0)
                if len(known) == len(shape):
                    return known
        raise Decline(f"the shape of {value.name!r} is not known", "unknown")

    def elements(self, value: Value | None) -> int:
        """How many elements a value has. Raises Decline if that is not known."""
        return prod(self.shape(value))

    def nbytes(self, value: Value) -> int | None:
        """How much memory a value takes, if that is known."""
        try:
            return self.elements(value) * numpy_dtype(value.dtype).itemsize
        except MALFORMED:
            return None
