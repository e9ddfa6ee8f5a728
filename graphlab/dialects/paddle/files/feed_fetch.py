"""A program's inputs, outputs and weights, as the readers and writers of both formats see them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from graphlab.dialects.paddle.files.proto import Meta, dims_of, shape_of
from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Type, all_nodes
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name


class Encoded(NamedTuple):
    """A program as Paddle takes it, with the names to feed and to fetch."""

    program: bytes
    weights: dict[str, Tensor]
    inputs: list[str]
    outputs: list[str]


def weight_of(data: NodeData) -> Tensor | None:
    """What the weights file holds for a var node, or None."""
    return data["value"] if data.get("value") is not None else data.get("initial")


def stored_type(weight: Tensor) -> Type:
    """The type of a weight's record. It is what Paddle's kernels see, whatever is declared."""
    return Type(dtype_name(weight.dtype), tuple(weight.shape))


def note_declaration(declared: Type, weight: Tensor) -> Meta:
    """The `meta` that remembers a declaration which differs from its weight's record."""
    stored = stored_type(weight)
    if declared.dtype is None or declared == stored:
        return {}
    return {"stored_as": _spelled(stored), "declared_as": _spelled(declared)}


def declared_type(weight: Tensor, meta: Meta) -> Type:
    """The type to declare for a weight: what its file did, unless the weight has changed type."""
    stored = stored_type(weight)
    if meta.get("stored_as") != _spelled(stored):
        return stored
    dtype, *dims = meta["declared_as"]
    return Type(dtype, shape_of(dims))


def _spelled(type: Type) -> list[object]:
    return [type.dtype, *dims_of(type.shape)]


def is_weightless(graph: Graph) -> bool:
    """Whether the program was opened without its weights file."""
    return any(isinstance(weight_of(data), MissingWeight) for data in all_nodes(graph))


def by_column(ends: list[tuple[int, Node]]) -> list[Node]:
    """The values of (column, value) pairs, in the order of their columns."""
    return [var for _, var in sorted(ends, key=lambda end: end[0])]


def end_ops(
    block: Block, role: Literal["inputs", "outputs"], types: tuple[str, ...], to_run: bool
) -> tuple[dict[Node, int], list[tuple[int, Node]]]:
    """Match the graph's "inputs" or "outputs" with the ops of these types that serve them.

    Gives each such op's column, and the (column, value) pairs that have no op yet.
    An op that serves no listed value gets a later column, or none if the program is to be run.
    """
    listed = list(block.info.get(role, ()))
    ends_of = block.results if role == "inputs" else block.operands
    stated = {op: block.nodes[op]["attrs"].get("col", 0) for op in block.ops(*types)}
    ops = sorted(stated, key=stated.__getitem__)
    serving: dict[Node, list[Node]] = {}
    for op in reversed(ops):
        for var in ends_of(op)[:1]:
            serving.setdefault(var, []).append(op)
    columns: dict[Node, int] = {}
    unserved = []
    for column, var in enumerate(listed):
        if serving.get(var):
            columns[serving[var].pop()] = column
        else:
            unserved.append((column, var))
    if to_run:
        return columns, unserved
    if not unserved and list(columns) == ops and len(set(stated.values())) == len(ops):
        return stated, []  # they stand in the right order, whatever their numbers
    spare = [op for op in ops if op not in columns]
    return columns | {op: len(listed) + number for number, op in enumerate(spare)}, unserved
