"""x × cos + (−x₂, x₁) × sin, where x₁ and x₂ are the halves of each head, as one op."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.onnx.rules.advice import needs_op
from graphlab.dialects.onnx.rules.slices import bounds_of
from graphlab.dialects.onnx.rules.transformers.operands import Extents, forced_by, made_by, number
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Value
from graphlab.ops.formulas import picked
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import has_type, rank, require, sizes
from graphlab.rewrite.match.result import Match

MAX_DEPTH = 12  # of the ops behind a table that are looked at


def _taken(part: Value, x: Value) -> range | None:
    """The indices of the last axis of `x` that a Slice or a Split takes."""
    found, last = made_by(part, "Slice", "Split"), rank(x) - 1
    if found is None or found.inputs[0] != x:
        return None
    if found.type == "Split":
        width, halves = sizes(part)[-1], found.outputs
        if found.attr("axis") not in (-1, last) or type(width) is not int:
            return None
        is_halved = len(halves) == 2 and sizes(x)[-1] == 2 * width
        start = width * halves.index(part)
        return range(start, start + width) if is_halved else None
    bounds = bounds_of(found)
    return picked(sizes(x)[-1], *bounds[last]) if bounds.keys() == {last} else None


def _has_equal_halves(table: Value) -> bool:
    """Whether the two halves of the last axis are always equal."""
    width = sizes(table)[-1:]
    for _ in range(MAX_DEPTH):
        if sizes(table)[-1:] != width:
            return False
        if table.is_constant:
            first, second = np.split(table.value, 2, axis=-1)
            return np.array_equal(first, second)
        views = ("Expand", "Reshape", "Squeeze", "Unsqueeze")
        found = made_by(table, *views, "Cast", "Concat", "Cos", "Gather", "Mul", "Sin", "Slice")
        if found is None:
            return False
        table, last = found.inputs[0], rank(found.inputs[0]) - 1
        if found.type == "Concat":
            return found.inputs == [table, table] and found.attr("axis") in (-1, last)
        if found.type == "Gather" and found.attr("axis") in (-1, last):
            return False
        if found.type == "Slice" and last in bounds_of(found):
            return False
        if found.type == "Mul":
            varying = [x for x in found.inputs if number(x) is None]
            if len(varying) != 1:
                return False
            table = varying[0]
    return False


def _half_table(table: Value, x: Value, other: Value, shape: Extents, half: int) -> Term:
    """A table as the op takes it: [batch, length, half]."""
    own = (1,) * (4 - rank(table)) + shape(table)
    require(own[1] == 1 and own[3] == 2 * half, f"{table.name!r} is not one row for each position")
    require(_has_equal_halves(table), f"the two halves of {table.name!r} may differ")
    cut: Term = op.Slice(table, [0], [half], [-1])
    if rank(table) == 4:
        cut = op.Squeeze(cut, axes=[1])
    elif rank(table) < 3:
        cut = op.Unsqueeze(cut, axes=list(range(3 - rank(table))))
    others = [x, other]
    wanted = {
        -3: [(v, -4) for v in others if rank(v) > 3],
        -2: [(v, -2) for v in others if rank(v) > 1],
    }
    return shape.fitted(cut, (own[0], own[2], half), wanted)


@replaces(
    lambda x, low, high, cos, sin: op.Add(op.Mul(x, cos), op.Mul(op.Concat(op.Neg(high), low), sin))
)
def rotary_embedding(
    x: Value, low: Value, high: Value, cos: Value, sin: Value, match: Match
) -> Term:
    """x × cos + (−x₂, x₁) × sin turns each pair of a head's two halves by an angle. That is
    RotaryEmbedding, if both halves of each table are equal."""
    result = match.root.out()
    require(rank(x) == rank(result) == 4, "it is not of shape [batch, heads, length, width]")
    width = sizes(x)[-1]
    half = width // 2 if type(width) is int and width % 2 == 0 else 0
    is_turned = (_taken(low, x), _taken(high, x)) == (range(half), range(half, 2 * half))
    require(half and is_turned and match["Concat"].attr("axis") in (-1, 3), "it swaps no halves")
    has_type(x, "float32", "float16")
    shape = Extents(x.block)
    for reader in result.readers:
        if reader.type == "Attention":
            forced_by(reader, shape)
    tables = [_half_table(a, x, b, shape, half) for a, b in ((cos, sin), (sin, cos))]
    needs_op(match, "RotaryEmbedding")
    wanted = {axis: [(t, axis) for t in (cos, sin) if rank(t) >= -axis] for axis in (-4, -2)}
    return op.RotaryEmbedding(shape.fitted(x, shape(x), wanted), *tables)
