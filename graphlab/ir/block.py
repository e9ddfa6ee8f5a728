"""Reads one block of a program: edges by port, attributes, constants and inferred types."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np

from graphlab.ir.adjacency import Adjacency, Neighbours, Node, Nodes, Port, info_of, tables
from graphlab.ir.dialect import Dialect, dialect_of
from graphlab.ir.graph import AFTER, OUTER, Graph, Type, describe, is_outer, slot_of, unshared
from graphlab.ir.hooks.shapes import Facts
from graphlab.ir.schedule import in_program_order, position, scheduled
from graphlab.ir.schema import Signature, Slot
from graphlab.ir.weights import Tensor, frozen

T = TypeVar("T")


class Block:
    """A view of one graph in its place in a program. It never changes the graph.

    What it works out (types, signatures) is kept here, so make a new one after a hand edit.
    """

    nodes: Nodes
    pred: Adjacency
    succ: Adjacency

    def __init__(self, graph: Graph, parent: Self | None = None, owner: Node | None = None) -> None:
        self.dialect: Dialect = parent.dialect if parent else dialect_of(graph)
        self.graph = self.key = graph  # `key` is the same for all views of one block
        self.info = info_of(graph)
        self.nodes, self.pred, self.succ = tables(graph)
        self.parent = parent
        self.owner = owner  # the op of `parent` that holds this block; None for a function
        self.root: Self = parent.root if parent else self
        self.types: dict[Node, Type] = {}  # what `declared_type` had to infer
        self.analyses: dict[object, object] = {}  # see `analysis`
        self.not_constant: Node | None = None  # the last value whose `.value` was None
        self._signatures: dict[str, Signature] = {}
        self._children: dict[int, Self] = {}

    @cached_property
    def protected(self) -> set[Node]:
        """The values that no pass may drop, rename or change."""
        return {*self.info.get("outputs", ()), *self.info.get("state", ())}

    def analysis(self, cls: Callable[[Self], T]) -> T:
        """The one `cls(self)`, which lives as long as this view or until `invalidate`."""
        if cls not in self.analyses:
            self.analyses[cls] = cls(self)
        return cast(T, self.analyses[cls])

    def invalidate(self, cls: Callable[[Self], object]) -> None:
        """Drop an analysis that an edit has outdated."""
        self.analyses.pop(cls, None)

    def describe(self, node: Node) -> str:
        """A node as messages name it. A nameless op is named by its result."""
        data = self.nodes[node]
        if data["kind"] == "op" and not data.get("name") and (made := self.results(node)):
            return f"the {data['op']} that makes {self.describe(made[0])}"
        return describe(data, node)

    def ops(self, *types: str) -> list[Node]:
        """The ops of these types, or all ops, in program order."""
        if not types:
            return list(scheduled(self.nodes, self.pred))
        wanted = {name for written in types for name in self.dialect.overloads(written)}
        found = [node for node, data in self.nodes.items() if data.get("op") in wanted]
        return in_program_order(self.nodes, found)

    def inputs(self, op: Node) -> dict[Port, Node]:
        """What an op reads, by port, with what its blocks read."""
        return _by_port(self.pred[op])

    def outputs(self, op: Node) -> dict[Port, Node]:
        """What an op writes, by port, with what its blocks write."""
        return _by_port(self.succ[op])

    def operands(self, op: Node) -> list[Node]:
        """An op's own inputs in the order of its signature."""
        return self._in_slot_order(op, self.inputs(op), "inputs")

    def results(self, op: Node) -> list[Node]:
        """An op's own outputs in the order of its signature."""
        return self._in_slot_order(op, self.outputs(op), "outputs")

    def _in_slot_order(self, op: Node, edges: dict[Port, Node], side: str) -> list[Node]:
        if tuple not in map(type, edges):
            return list(map(edges.__getitem__, sorted(edges)))
        slots = getattr(self.signature(self.nodes[op]["op"]), side)
        index = {slot.name: number for number, slot in enumerate(slots)}

        def key(port: Port) -> Port | tuple[int, Port]:
            return (index.get(port[0], len(index)), port) if type(port) is tuple else port

        return [edges[port] for port in sorted((p for p in edges if not is_outer(p)), key=key)]

    def producer(self, var: Node) -> Node | None:
        """The op that writes a value."""
        for op in self.pred[var]:
            return op
        return None

    def readers(self, var: Node) -> list[Node]:
        """The ops that read a value, once each, in program order."""
        return sorted(self.succ[var], key=lambda op: position(self.nodes, op))

    def signature(self, op_type: str) -> Signature:
        """The op's entry in the table, or else what this block's ops of that type show."""
        found = self._signatures.get(op_type)
        if found is None:
            name = self.dialect.canonical(op_type)
            found = self.dialect.signature(self, name) or self._observed_signature(name)
            self._signatures[op_type] = found
        return found

    def _observed_signature(self, op_type: str) -> Signature:
        if not self.dialect.by_slot:
            return Signature(op_type)
        ops = self.ops(op_type)

        main = self.dialect.main_slots

        def slots(edges: Callable[[Node], dict[Port, Node]]) -> tuple[Slot, ...]:
            names = {str(slot_of(port)) for op in ops for port in edges(op) if not is_outer(port)}
            main_first = sorted(names, key=lambda name: (name not in main, name))
            return tuple(Slot(name, optional=True) for name in main_first)

        attrs = dict.fromkeys(name for op in ops for name in self.nodes[op]["attrs"])
        inputs, outputs = slots(self.inputs), slots(self.outputs)
        return Signature(op_type, inputs, outputs, attrs, by_slot=True, main_slots=main)

    def attribute(self, op: Node, name: str) -> Any:
        """A copy of `Dialect.attribute`, so that a rule cannot change the program through it."""
        return unshared(self.dialect.attribute(self, op, name))

    def is_pure(self, op: Node) -> bool:
        """Whether an op may go once nothing reads its results."""
        return self.dialect.is_pure(self, op) and self._nested_hold(op, Block.is_pure)

    def is_deterministic(self, op: Node) -> bool:
        """Whether an op is pure and gives equal results for equal inputs."""
        own = self.dialect.is_pure(self, op) and self.dialect.is_deterministic(self, op)
        return own and self._nested_hold(op, Block.is_deterministic)

    def _nested_hold(self, op: Node, question: Callable[[Block, Node], bool]) -> bool:
        return "blocks" not in self.nodes[op] or all(
            question(child, inner) for child in self.children(op).values() for inner in child.ops()
        )

    def source(self, var: Node) -> tuple[Block, Node]:
        """Where a value really lives: a block's stand-in leads to the value outside."""
        index = self.nodes[var].get("outer")
        if index is None or self.parent is None or self.owner is None:
            return self, var
        return self.parent.source(self.parent.inputs(self.owner)[OUTER, index])

    def weight(self, var: Node) -> Tensor | None:
        """A constant's array or unread weight; None if the value is not constant."""
        data = self.nodes[var]
        value = data.get("value")
        if value is not None or "storage" in data:
            return value
        if "outer" in data:
            block, outside = self.source(var)
            return None if block is self else block.weight(outside)
        op = self.producer(var)
        return None if op is None else self.dialect.literal(self, op)

    def stored(self, var: Node) -> Tensor | None:
        """The tensor that a value holds before the program runs, constant or not; else None."""
        weight = self.weight(var)
        return self.nodes[var].get("initial") if weight is None else weight

    def constant(self, var: Node) -> np.ndarray | None:
        """A constant's elements, read-only. Raises Decline if its file is missing."""
        value = self.weight(var)
        return None if value is None else frozen(value)

    @cached_property
    def proved(self) -> Facts[Block]:
        """The shape inference that rewrites may rely on. All blocks of a program share it."""
        return self.parent.proved if self.parent else self.dialect.shapes.analysis(trusting=False)

    @cached_property
    def _trusting(self) -> Facts[Block]:
        return self.parent._trusting if self.parent else self.dialect.shapes.analysis(trusting=True)

    def type(self, var: Node) -> Type:
        """What is proved of a value's type, from the program's inputs and constants alone."""
        return self.proved.type(self, var)

    def declared_type(self, var: Node) -> Type:
        """The type to show or write: as declared, else inferred. No rewrite may rely on it."""
        if var in self.types:
            return self.types[var]
        data = self.nodes[var]
        dtype, shape = data.get("dtype"), data.get("shape")
        if dtype is None or shape is None:
            found = self._trusting.type(self, var)
            dtype, shape = dtype or found.dtype, found.shape if shape is None else shape
            self.types[var] = Type(dtype, shape)
        return Type(dtype, shape)

    def children(self, op: Node) -> dict[str, Self]:
        """The blocks that an op holds, by name."""
        blocks = self.nodes[op].get("blocks", {})
        return {name: self._child(graph, op) for name, graph in blocks.items()}

    def functions(self) -> dict[str, Self]:
        """The functions that the program defines, by the op type that calls them."""
        defined = self.root.info.get("functions", {})
        return {name: self.function(name) for name in defined}

    def function(self, name: str) -> Self:
        """The body of one function that the program defines."""
        return self.root._child(self.root.info["functions"][name], None)

    def _child(self, graph: Graph, owner: Node | None) -> Self:
        child = self._children.get(id(graph))
        if child is None:
            child = self._children[id(graph)] = self._open(graph, owner)
        child.owner = owner
        return child

    def _open(self, graph: Graph, owner: Node | None) -> Self:
        return type(self)(graph, self, owner)

    def opened(self) -> list[Self]:
        """The nested blocks that were looked at so far, even if their op has gone since."""
        return list(self._children.values())

    def owners(self) -> list[Node]:
        """The ops that hold blocks."""
        found = [node for node, data in self.nodes.items() if "blocks" in data]
        return in_program_order(self.nodes, found)

    def homes(self) -> dict[Node, Self]:
        """For each node here or further in, the block that holds it."""
        return {node: block for block in self.walk() for node in block.nodes}

    def walk(self) -> Iterator[Self]:
        """This block, then those nested in it. The caller may edit each one as it comes."""
        yield self
        for op in self.owners():
            if op in self.nodes:
                for child in self.children(op).values():
                    yield from child.walk()
        if self.parent is None:
            for function in self.functions().values():
                yield from function.walk()


def _by_port(row: Neighbours) -> dict[Port, Node]:
    found = {}
    for node, keys in row.items():
        for port in keys:
            found[port] = node
    found.pop(AFTER, None)
    return found
