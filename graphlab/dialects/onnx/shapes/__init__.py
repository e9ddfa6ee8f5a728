"""Infers the types of ONNX values, with arithmetic on the sizes that are known only at run time."""

from __future__ import annotations

from typing import Any

from graphlab.dialects.broadcasting import broadcast, stretch_plain
from graphlab.dialects.onnx.schemas import opset
from graphlab.dialects.onnx.shapes.analysis import analysis_of, fact_of, forget
from graphlab.dialects.onnx.shapes.elementwise import (
    BROADCASTING,
    FIRST_BROADCASTING_OPSET,
    LIKE_INPUT,
)
from graphlab.dialects.onnx.shapes.facts import Fact
from graphlab.dialects.onnx.shapes.layers import product_shape
from graphlab.dialects.onnx.shapes.standard import infer_by_schema
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import Type

__all__ = ["Fact", "fact_of", "forget", "infer", "type_of"]


def type_of(block: Block, var: Node) -> Type:
    """A value's type as it follows from the program's inputs, whatever the file states for it."""
    analysis = analysis_of(block)
    dtype, shape = analysis.scope(block).fact(var)[:2]
    return Type(dtype, shape and tuple(map(analysis.symbols.text, shape)))


def infer(block: Block, node: Node) -> dict[Port, Type]:
    """The types of an op's results, by port."""
    quick = _from_input_types(block, node)
    if quick is not None and quick.shape is not None and None not in quick.shape:
        return {0: quick}
    found = {port: type_of(block, var) for port, var in block.outputs(node).items()}
    if all(t.dtype and t.shape is not None and None not in t.shape for t in found.values()):
        return found
    # The file may state more than follows from the inputs, as it does after an unknown op.
    inputs = block.inputs(node)
    if all(block.type(var) == type_of(block, var) for var in inputs.values()):
        return found
    facts = {p: Fact(*block.type(var), weight=block.weight(var)) for p, var in inputs.items()}
    stated = {0: quick} if quick else infer_by_schema(block, node, facts)
    return {port: _merged(known, stated.get(port, known)) for port, known in found.items()}


def _from_input_types(block: Block, node: Node) -> Type | None:
    """The commonest ops need no analysis, which makes rules on large graphs much faster."""
    op_type = block.nodes[node]["op"]
    if op_type not in LIKE_INPUT and op_type not in BROADCASTING and op_type != "MatMul":
        return None
    types = {port: block.type(var) for port, var in block.inputs(node).items()}
    if 0 not in types or op_type in block.root.info.get("functions", ()):
        return None
    if op_type in LIKE_INPUT:
        return types[0]
    if op_type == "MatMul":
        right = types.get(1, Type()).shape
        return Type(types[0].dtype, product_shape(stretch_plain, types[0].shape, right))
    if opset(block) < FIRST_BROADCASTING_OPSET:
        return None
    return Type(types[0].dtype, broadcast(stretch_plain, [known.shape for known in types.values()]))


def _merged(first: Type, second: Any) -> Type:
    shape = second.shape if first.shape is None else first.shape
    if shape and second.shape and len(shape) == len(second.shape):
        shape = tuple(b if a is None else a for a, b in zip(shape, second.shape))
    return Type(first.dtype or second.dtype, shape)
