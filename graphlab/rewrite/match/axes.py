"""An axis has two spellings: `axis=-1` in a pattern matches `axis=3` where the rank is 4."""

from __future__ import annotations

import numpy as np

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ops import traits


def same_axes(block: Block, op: Node, name: str, wanted: object, found: object) -> bool:
    """Whether two values of an op's attribute name the same axes, at the rank that is proved."""
    ours, theirs = _whole_numbers(wanted), _whole_numbers(found)
    if not ours or not theirs or len(ours) != len(theirs):
        return False
    if any(a != b and (a < 0) == (b < 0) for a, b in zip(ours, theirs)):
        return False  # no rank could make them equal, so none is inferred
    for var in _counted_in(block, op, name, len(ours)):
        if (shape := block.type(var).shape) is not None:
            rank = len(shape)
            pairs = [(a, b) for a, b in zip(ours, theirs) if a != b]
            return all(abs(a - b) == rank and 0 <= max(a, b) < rank for a, b in pairs)
    return False


def _whole_numbers(value: object) -> list[int]:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    items = list(value) if isinstance(value, list | tuple) else [value]
    numbers = [item for item in items if type(item) is int]
    return numbers if len(numbers) == len(items) else []


def _counted_in(block: Block, op: Node, name: str, count: int) -> list[Node]:
    """The values whose axes an attribute counts, all of one rank; none if it is no axis."""
    op_type = block.nodes[op]["op"]
    operand, result = block.operands(op)[:1], block.results(op)[:1]
    match block.dialect.trait(block, op_type):
        case traits.Unsqueeze(axes=axes, shape=own_formula) if name == axes:
            # With a formula of its own, a format may add several axes one after another.
            return result if count == 1 or own_formula is None else []
        case traits.Concat(axis=axis) if name == axis:
            return result + operand
        case traits.AlongAxis(axis=axes) | traits.Reduction(axes=axes) | traits.Squeeze(axes=axes):
            names = [axes]
        case traits.Permute(perm=perm):
            names = [perm]
        case traits.Flatten(first=first, last=last):
            names = [first, last]
        case _:
            names = []
    others = (
        attrs
        for listed, attrs in block.dialect.axis_attrs.items()
        if block.dialect.canonical(listed) == op_type
    )
    return operand if name in names or name in next(others, ()) else []
