"""Builds a program graph from nothing, for loaders and parsers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from typing import cast

from graphlab.ir.adjacency import (
    Attrs,
    Node,
    NodeData,
    Port,
    add_row,
    mark_as_read,
    mark_valid,
    set_edge,
    tables,
)
from graphlab.ir.graph import AFTER, Program, Shape, check_nesting


class Builder:
    """One block under construction. Ops are added in program order.

    >>> build = Builder("onnx")
    >>> x, y = build.var("x", "float32", (2,)), build.var("y")
    >>> _ = build.op("Relu", {}, [(0, x)], [(0, y)])
    >>> build.finish([x], [y])
    <onnx program of 1 ops>
    """

    def __init__(self, dialect: str, parent: Builder | None = None) -> None:
        self.graph = Program(dialect=dialect)
        self.nodes, self.pred, self.succ = tables(self.graph)
        self.graph.shares_edges = True
        self.ids: Iterator[int] = parent.ids if parent else count()
        self.last_effect: Node | None = None
        self.depth: int = parent.depth + 1 if parent else 0
        check_nesting(self.depth)

    def var(
        self, name: str, dtype: str | None = None, shape: Shape | None = None, **more: object
    ) -> Node:
        """Add a value."""
        node = next(self.ids)
        data = {"kind": "var", "name": name, "dtype": dtype, "shape": shape, **more}
        self.nodes[node], self.pred[node], self.succ[node] = cast("NodeData", data), {}, {}
        return node

    def op(
        self,
        op_type: str,
        attrs: Attrs,
        inputs: Iterable[tuple[Port, Node]],
        outputs: Iterable[tuple[Port, Node]],
        **more: object,
    ) -> Node:
        """Add an op with its edges, each given as (port, var)."""
        node = next(self.ids)
        data = {"kind": "op", "op": op_type, "attrs": attrs, "order": node, **more}
        self.nodes[node] = cast("NodeData", data)
        add_row(self.graph, node, inputs, self.pred, self.succ)
        add_row(self.graph, node, outputs, self.succ, self.pred)
        return node

    def after(self, first: Node, second: Node) -> None:
        """Order two ops that have effects."""
        set_edge(self.pred, self.succ, first, second, AFTER, {})

    def effect(self, op: Node) -> None:
        """Have an op with effects run after the last one that had any."""
        if self.last_effect is not None:
            self.after(self.last_effect, op)
        self.last_effect = op

    def finish(self, inputs: Iterable[Node], outputs: Iterable[Node], **more: object) -> Program:
        """The graph. The caller vouches that it is valid: saving does not check it again."""
        self.graph.graph.update(inputs=tuple(inputs), outputs=tuple(outputs), **more)
        if not self.depth:
            self.graph.graph["next_id"] = next(self.ids)
        mark_valid(self.graph)
        mark_as_read(self.graph)
        return self.graph
