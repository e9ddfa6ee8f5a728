"""Counts the arithmetic and the live memory of a program, once its dynamic sizes are chosen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from math import prod
from operator import index
from typing import NamedTuple

import numpy as np

from graphlab.analysis.interface import filled
from graphlab.errors import Decline, GraphlabError, nearest_or_all
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Type, all_graphs, copy_program
from graphlab.ir.hooks.costs import Cost
from graphlab.ir.hooks.runtime import runtime_of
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


def dimension_name(input_name: str, axis: int, dim: str | None) -> str:
    """What `dims` calls a dynamic size. Nameless ones are "batch", or "input:axis"."""
    return dim or ("batch" if axis == 0 else f"{input_name}:{axis}")


def chosen_dimensions(block: Block, dims: Mapping[str, int]) -> dict[str, int]:
    """The given size of each dynamic dimension of the inputs, or 1. Raises GraphlabError."""
    known = {
        dimension_name(block.nodes[var]["name"], axis, dim): 1
        for var in block.info.get("inputs", ())
        for axis, dim in enumerate(type_of(block, var).shape or ())
        if not isinstance(dim, int)
    }
    for name, size in dims.items():
        if name not in known:
            hint = nearest_or_all(str(name), known)
            raise GraphlabError(f"the model has no dynamic dimension {name!r}{hint}")
        if not hasattr(size, "__index__") or size < 0:
            raise GraphlabError(f"the size of {name!r} must be a whole number, not {size!r}")
    return known | {name: int(size) for name, size in dims.items()}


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
                dim if isinstance(dim, int) else self.dims[dimension_name(data["name"], axis, dim)]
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
                sizes = [filled(d, self.dims) if isinstance(d, str) else d for d in shape]
                known = tuple(size for size in sizes if isinstance(size, int) and size >= 0)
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


class Totals(NamedTuple):
    """The work and memory of one block."""

    cost: Cost
    order: list[Node]
    live: list[int]  # the bytes in use while each op of `order` runs


class Meter:
    """Measures a program, and notes what it could not."""

    def __init__(self) -> None:
        self.costs: dict[Node, Cost] = {}
        self.live: dict[Node, int] = {}
        self.uncounted: dict[Node, tuple[str, str]] = {}  # op: its type, and why
        self.unsized: set[Node] = set()
        self.loops: Counter[str] = Counter()
        self._calls: dict[Hashable, Totals | None] = {}

    def block(self, block: Block, sizes: Sizes) -> Totals:
        """Measure a block and all that it holds or calls."""
        costs, functions = block.dialect.costs, block.functions()
        order, total, nested = block.ops(), Cost(), {}
        for op in order:
            data, cost = block.nodes[op], Cost()
            parts = [self.block(child, sizes) for child in block.children(op).values()]
            if data["op"] in functions:
                parts = self._call(Op(block, op), functions[data["op"]], sizes)
            elif parts and data["op"] in costs.loops:
                self.loops[data["op"]] += 1
            if parts:
                cost = max(part.cost for part in parts)  # only one branch runs
                nested[op] = max(max(part.live, default=0) for part in parts)
            else:
                try:
                    found = costs.cost(Op(block, op), sizes)
                    if found is None:
                        self.uncounted[op] = data["op"], "no formula"
                    cost = Cost(*(max(0, index(amount)) for amount in found or cost))
                except MALFORMED:
                    self.uncounted[op] = data["op"], "unknown shape"
            self.costs[op], total = cost, total.plus(cost)
        live = [n + nested.get(op, 0) for op, n in zip(order, self._memory(block, order, sizes))]
        self.live.update(zip(order, live))
        return Totals(total, order, live)

    def _call(self, call: Op, body: Block, sizes: Sizes) -> list[Totals]:
        operands = call.block.inputs(call.node)
        ports = range(len(body.info.get("inputs", ())))
        types = tuple(type_of(call.block, operands[p]) if p in operands else Type() for p in ports)
        key = call.type, types
        if key not in self._calls:
            self._calls[key] = None  # the answer for a function that calls itself
            inner = Sizes(body, sizes.dims, types)
            self._calls[key] = self.block(inner.block, inner)
        found = self._calls[key]
        return [] if found is None else [found]

    def _memory(self, block: Block, order: list[Node], sizes: Sizes) -> list[int]:
        """A value lives from the op that writes it to the last that reads it, weights aside."""
        time = {op: place for place, op in enumerate(order)}
        is_real, end = runtime_of(block).can_fetch, len(order) - 1
        inputs = set(block.info.get("inputs", ())) if block.parent is None else set()
        spans: dict[Hashable, tuple[int, int, int]] = {}
        weights = {d.get("storage") for d in block.nodes.values() if "initial" in d or "outer" in d}
        for var, data in block.nodes.items():
            if data["kind"] != "var" or not (block.pred[var] or var in inputs) or "initial" in data:
                continue
            if stored_in(block, var) is not None or data.get("storage", var) in weights:
                continue
            if block.dialect.has_storage and not is_real(block, var):
                continue
            if (size := sizes.nbytes(Value(block, var))) is None:
                if block.succ[var] or var in block.protected:
                    self.unsized.add(var)
                continue
            first = 0 if var in inputs else time[next(iter(block.pred[var]))]
            last = max((time[op] for op in block.succ[var]), default=first)
            last = end if var in block.protected else last
            key = data.get("storage", var)
            known = spans.get(key, (first, last, size))
            spans[key] = min(first, known[0]), max(last, known[1]), max(size, known[2])
        changes = [0] * (len(order) + 2)
        for first, last, size in spans.values():
            changes[first] += size
            changes[last + 1] -= size
        return list(accumulate(changes[: len(order)]))
