"""Ops that change nothing, alone or in pairs."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphlab.dialects.onnx.dtypes import DTYPE_CODES, DTYPE_NAMES, PLAIN_TYPES
from graphlab.dialects.onnx.rules.predicates import (
    FLOATS,
    is_all,
    keeps_shape,
    needs_opset,
    stretched,
)
from graphlab.dialects.onnx.rules.signed_zeros import sign_of_zero_matters
from graphlab.ir.terms import op
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import is_lossless_step
from graphlab.passes.rules.define import guarded_rule
from graphlab.passes.rules.predicates import has_type, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of

identity = guarded_rule(
    "identity",
    pattern=lambda x: (op.Identity | op.Concat | op.Sum | op.Mean | op.Max | op.Min)(x),
    replace=lambda x: x,
    description="An Identity copies its input, and so does a Concat, Sum, Mean, Max or Min of one "
    "input. The copy stays only where an output needs it for its name.",
)

idle_dropout = guarded_rule(
    "idle_dropout",
    pattern=lambda x, *settings: op.Dropout(x, *settings),
    replace=lambda x: x,
    where=lambda match: require(
        match.block.is_deterministic(match.root.node), "it may run in training mode"
    ),
    description="Outside training, Dropout passes its input through. It stays if its mask is "
    "read, or if the training mode is set or fed.",
)

_NEUTRAL = {"Add": 0, "Sub": 0, "Or": 0, "Xor": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": 1}


def _is_neutral(x: Value, c: Value, match: Match) -> bool:
    kind = match.root.type
    if not (is_all(c, _NEUTRAL[kind]) and keeps_shape(x, c)):
        return False
    is_float = kind in ("Add", "Sub") and "float" in (c.dtype or "")
    if is_float and sign_of_zero_matters(x.block, match.root.out().node):
        keeps_sign = (np.signbit(c.value) == (kind == "Add")).all()
        require(keeps_sign, "it turns -0 into 0, which a later op may tell apart")
    return True


neutral_operand = guarded_rule(
    "neutral_operand",
    pattern=lambda x, c: op["|".join(_NEUTRAL)](x, c),
    replace=lambda x: x,
    where=_is_neutral,
    description="x + 0, x − 0, x × 1, x / 1, x to the power 1, x and true, and x or false are all "
    "x. The op stays if its constant stretches x to a larger shape.",
)

double_negation = guarded_rule(
    "double_negation",
    pattern=lambda x: any_of(op.Neg(op.Neg(x)), op.Not(op.Not(x))),
    replace=lambda x: x,
    shared=True,
    description="Neg undoes Neg, and Not undoes Not. Readers of the second one read the input.",
)

_IDEMPOTENT = ("Relu", "Abs", "Ceil", "Floor", "Round", "Sign")

repeated_op = guarded_rule(
    "repeated_op",
    pattern=lambda x: any_of(*(op[name](op[name](x)) for name in _IDEMPOTENT)),
    replace=lambda match: match[0].out(),
    shared=True,
    description="Relu, Abs, Ceil, Floor, Round and Sign leave their own results as they are. The "
    "second of two in a row goes.",
)


def _chosen(condition: Value, a: Value, b: Value) -> Value:
    require(
        is_all(condition, 1) or is_all(condition, 0), "the condition is not the same everywhere"
    )
    chosen, other = (a, b) if is_all(condition, 1) else (b, a)
    keeps_shape(chosen, condition, other)
    return chosen


constant_where = guarded_rule(
    "constant_where",
    pattern=lambda condition, a, b: op.Where(condition, a, b),
    replace=_chosen,
    description="A Where whose condition is all true or all false is one of its operands. It "
    "stays if the other operands stretch that one to a larger shape.",
)

negated_where = guarded_rule(
    "negated_where",
    pattern=lambda condition, a, b: op.Where(op.Not(condition), a, b),
    replace=lambda condition, a, b: op.Where(condition, b, a),
    description="Negating a Where's condition swaps its two choices. So the Not can go.",
)

idle_cast = guarded_rule(
    "idle_cast",
    pattern=lambda x, to: op.Cast(x, to=to),
    replace=lambda x: x,
    # Saturation makes a cast between equal 8-bit floats change infinities.
    where=lambda x, to: x.dtype == DTYPE_NAMES.get(to) and "float8" not in x.dtype,
    description="A Cast to the type that a value already has changes nothing. Exporters write "
    "many of them.",
)

cast_like = guarded_rule(
    "cast_like",
    pattern=lambda x, like: op.CastLike(x, like),
    replace=lambda x, like, match: op.Cast(x, to=DTYPE_CODES[like.dtype], **match.root.attrs),
    description="A CastLike reads only the element type of its second input. Once that is known "
    "it is a plain Cast, which can fold or go.",
)


def _loses_nothing(x: Value, middle: int, to: int) -> bool:
    types = [x.dtype, DTYPE_NAMES.get(middle, ""), DTYPE_NAMES.get(to, "")]
    holds = (types[0] == types[2] or PLAIN_TYPES.issuperset(types)) and is_lossless_step(*types)
    return require(holds, f"the step from {types[0]} to {types[1]} may change a value")


cast_chain = guarded_rule(
    "cast_chain",
    pattern=lambda x, middle, to: op.Cast(op.Cast(x, to=middle), to=to),
    replace=lambda x, to: x if x.dtype == DTYPE_NAMES[to] else op.Cast(x, to=to),
    where=_loses_nothing,
    shared=True,
    description="Two Casts are one if the type between them holds every value of the first. A "
    "trip through a narrower type rounds, so it stays.",
)


def _limits(clip: Op) -> tuple[Any, Any]:
    """The bounds of a Clip or a Relu."""
    if clip.type == "Relu":
        return 0.0, np.inf
    # A bound that is left out is the largest finite number, which an infinity is clipped to.
    largest = float(np.finfo(clip.inputs[0].dtype).max)
    low, high = (np.ravel(clip.attr(*bound)) for bound in (("min", -largest), ("max", largest)))
    require(low.size == high.size == 1 and low <= high, "its bounds are not in order")
    return low.item(), high.item()


def _one_clip(x: Value, match: Match) -> Any:
    has_type(x, *FLOATS)
    needs_opset(x, 6, "a Clip")
    low, high = np.clip(_limits(match[0]), *_limits(match[1])).tolist()
    return op.Clip(x, min=low, max=high)


clip_chain = guarded_rule(
    "clip_chain",
    pattern=lambda x, a=None, b=None, low=None, high=None: any_of(
        op.Clip((op.Relu | op.Clip)(x, a, b), low, high), op.Relu(op.Clip(x, a, b))
    ),
    replace=_one_clip,
    description="A Clip after a Clip only narrows the bounds, and a Relu is a Clip at zero. Two "
    "in a row with constant bounds become one Clip.",
)

_STRETCHING = op.Add | op.Sub | op.Mul | op.Div | op.And | op.Or | op.Equal | op.Less | op.Greater


def _without_expand(x: Value, match: Match) -> Any:
    reader, wide = match.root, match["Expand"].out()
    operands = [x if operand == wide else operand for operand in reader.inputs]
    require(stretched(*operands) == sizes(reader.out()), "only the Expand gives the result's shape")
    return reader.like(dict(enumerate(operands)))


implied_expand = guarded_rule(
    "implied_expand",
    pattern=lambda x, shape, y, z: any_of(
        _STRETCHING(op.Expand(x, shape), y),
        (op.Sub | op.Div | op.Less | op.Greater)(y, op.Expand(x, shape)),
        op.Where(op.Expand(x, shape), y, z),
    ),
    replace=_without_expand,
    description="An elementwise op stretches its operands by itself. An Expand before it goes if "
    "the other operands already give the result that shape.",
)

RULES = [
    identity,
    idle_dropout,
    neutral_operand,
    double_negation,
    repeated_op,
    constant_where,
    negated_where,
    idle_cast,
    cast_like,
    cast_chain,
    clip_chain,
    implied_expand,
]
