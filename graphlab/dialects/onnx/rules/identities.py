"""Ops that change nothing, alone or in pairs."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.onnx.dtypes import DTYPE_CODES, DTYPE_NAMES, PLAIN_TYPES
from graphlab.dialects.onnx.ops import OPS
from graphlab.dialects.onnx.rules.predicates import (
    FLOATS,
    is_all,
    keeps_shape,
    needs_opset,
    stretched,
)
from graphlab.dialects.onnx.rules.signed_zeros import sign_of_zero_matters
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.passes.rules import identities as shared
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import has_type, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of


class OnnxIdentities(shared.Identities):
    """ONNX's answers to the identity rules that all formats share."""

    def is_all(self, c: Value, number: float) -> bool:
        return is_all(c, number)

    def sign_of_zero_matters(self, y: Value) -> bool:
        return sign_of_zero_matters(y.block, y.node)

    def cast_types(self, cast: Op) -> tuple[str, str]:
        return cast.inputs[0].dtype, DTYPE_NAMES.get(cast.attr("to"), "")

    def recast(self, cast: Op, x: Value) -> Term:
        source, (middle, target) = x.dtype, self.cast_types(cast)
        are_plain = PLAIN_TYPES.issuperset([source, middle, target])
        require(source == target or are_plain, f"{source} may not cast to {target} in one step")
        return x if source == target else op.Cast(x, to=cast.attr("to"))


ONNX = OnnxIdentities(OPS)
ONNX.reshapes.append("Tile")


@replaces(lambda condition, a, b: op.Where(condition, a, b))
def constant_where(condition: Value, a: Value, b: Value) -> Value:
    """A Where whose condition is all true or all false is one of its operands. It stays if the
    other operands stretch that one to a larger shape."""
    is_true = is_all(condition, 1)
    require(is_true or is_all(condition, 0), "the condition is not the same everywhere")
    chosen, other = (a, b) if is_true else (b, a)
    keeps_shape(chosen, condition, other)
    return chosen


@replaces(lambda condition, a, b: op.Where(op.Not(condition), a, b))
def negated_where(condition: Value, a: Value, b: Value) -> Term:
    """Negating a Where's condition swaps its two choices. So the Not can go."""
    return op.Where(condition, b, a)


@replaces(lambda x, like: op.CastLike(x, like))
def cast_like(x: Value, like: Value, match: Match) -> Term:
    """A CastLike reads only the element type of its second input. Once that is known it is a plain
    Cast, which can fold or go."""
    return op.Cast(x, to=DTYPE_CODES[like.dtype], **match.root.attrs)


def _limits(clip: Op) -> tuple[float, float]:
    """The bounds of a Clip or a Relu."""
    if clip.type == "Relu":
        return 0.0, np.inf
    # A bound that is left out is the largest finite number, which an infinity is clipped to.
    largest = float(np.finfo(clip.inputs[0].dtype).max)
    low, high = (np.ravel(clip.attr(*bound)) for bound in (("min", -largest), ("max", largest)))
    require(low.size == high.size == 1 and low <= high, "its bounds are not in order")
    return low.item(), high.item()


@replaces(
    lambda x, a=None, b=None, low=None, high=None: any_of(
        op.Clip((op.Relu | op.Clip)(x, a, b), low, high), op.Relu(op.Clip(x, a, b))
    )
)
def clip_chain(x: Value, match: Match) -> Term:
    """A Clip after a Clip only narrows the bounds, and a Relu is a Clip at zero. Two in a row with
    constant bounds become one Clip."""
    has_type(x, *FLOATS)
    needs_opset(x, 6, "a Clip")
    low, high = np.clip(_limits(match[0]), *_limits(match[1])).tolist()
    return op.Clip(x, min=low, max=high)


_STRETCHING = op.Add | op.Sub | op.Mul | op.Div | op.And | op.Or | op.Equal | op.Less | op.Greater


@replaces(
    lambda x, shape, y, z: any_of(
        _STRETCHING(op.Expand(x, shape), y),
        (op.Sub | op.Div | op.Less | op.Greater)(y, op.Expand(x, shape)),
        op.Where(op.Expand(x, shape), y, z),
    )
)
def implied_expand(x: Value, match: Match) -> Term:
    """An elementwise op stretches its operands by itself. An Expand before it goes if the other
    operands already give the result that shape."""
    reader, wide = match.root, match["Expand"].out()
    operands = [x if operand == wide else operand for operand in reader.inputs]
    require(stretched(*operands) == sizes(reader.out()), "only the Expand gives the result's shape")
    return reader.like(dict(enumerate(operands)))


RULES = [
    shared.identity([*ONNX.copies, *ONNX.concats, "Sum", "Mean", "Max", "Min"]).rule(),
    shared.idle_dropout(ONNX).rule(),
    shared.neutral_operand(ONNX).rule(),
    shared.double_negation(ONNX).rule(),
    shared.repeated_op(ONNX).rule(),
    constant_where,
    negated_where,
    shared.idle_cast(ONNX).rule(),
    cast_like,
    shared.cast_chain(ONNX).rule(),
    clip_chain,
    implied_expand,
    shared.idle_reshape(ONNX).rule(),
]
