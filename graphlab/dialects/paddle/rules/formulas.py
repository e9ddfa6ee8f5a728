"""Activations and layer norms that a model spells out, as the ops that Paddle has for them."""

from __future__ import annotations

from functools import partial
from math import pi, sqrt
from typing import Any

import numpy as np

from graphlab.dialects.paddle.rules.define import (
    Parts,
    about,
    constant,
    paddle_rule,
    plus,
    stays_float,
    times,
)
from graphlab.dialects.paddle.spelling import Spelling, aligned, attr, reduced_axes
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional

MAX_EPSILON = 0.001  # Paddle's layer_norm refuses more


def _halved_product(op: Spelling, x: Term, gate: Term, times: Any) -> Term:
    """The pattern `x * gate / 2`, with the products in any order."""
    return any_of(
        times(op.multiply(x, gate), 0.5),
        op.multiply(times(x, 0.5), gate),
        op.multiply(x, times(gate, 0.5)),
    )


@paddle_rule
def gelu(op: Spelling) -> Parts:
    """`x * (1 + erf(x / √2)) / 2` is the GELU activation.
    The factors may come in any order."""

    def pattern(x: Term) -> Term:
        gate = plus(op, op.erf(times(op, x, sqrt(0.5))), 1.0)
        return _halved_product(op, x, gate, partial(times, op))

    return Parts(pattern, lambda x: op.gelu(x, approximate=False), where=stays_float)


@paddle_rule
def gelu_tanh(op: Spelling) -> Parts:
    """`x * (1 + tanh(√(2/π) * (x + 0.044715 * x³))) / 2` approximates GELU.
    The `gelu` op computes that very formula when it is told to approximate."""

    def spelt(x: Term, times: Any, plus: Any) -> Term:
        square = any_of(op.multiply(x, x), op.square(x))
        cube = any_of(op.pow(x, y=3.0), op.elementwise_pow(x, 3.0), op.multiply(square, x))
        gate = plus(op.tanh(times(op.add(x, times(cube, 0.044715)), sqrt(2 / pi))), 1.0)
        return _halved_product(op, x, gate, times)

    def pattern(x: Term) -> Term:
        # One exporter spells all its numbers alike; every mixture would be 600 patterns.
        return any_of(
            spelt(
                x,
                times=lambda y, factor: op.scale(y, scale=about(factor), bias=0.0),
                plus=lambda y, term: op.scale(y, scale=1.0, bias=term),
            ),
            spelt(x, times=op.multiply, plus=op.add),
        )

    return Parts(pattern, lambda x: op.gelu(x, approximate=True), where=stays_float)


@paddle_rule
def silu(op: Spelling) -> Parts:
    """`x * sigmoid(x)` is the SiLU activation, also called swish.
    Paddle has one op for it."""
    return Parts(lambda x: op.multiply(x, op.sigmoid(x)), lambda x: op.silu(x), where=stays_float)


@paddle_rule
def hard_swish(op: Spelling) -> Parts:
    """`x * clip(x + 3, 0, 6) / 6` is the hard swish of MobileNetV3.
    Paddle has one op for it."""

    def pattern(x: Term) -> Term:
        shifted = plus(op, x, 3.0)
        gate = any_of(op.clip(shifted, min=0.0, max=6.0), op.relu6(shifted).named("limit"))
        return any_of(
            times(op, op.multiply(x, gate), 1 / 6),
            op.multiply(x, times(op, gate, 1 / 6)),
            op.multiply(x, op.hardsigmoid(x, slope=about(1 / 6), offset=0.5)),
        )

    def where(x: Value, match: Match) -> bool:
        limit = match.get("limit")
        return stays_float(x, match) and (limit is None or limit.attr("threshold", 6.0) == 6)

    return Parts(pattern, lambda x: op.hardswish(x), where)


def _normalised_from(match: Match, rank: int) -> int:
    """The first of the trailing axes over which both means are taken."""
    means = match["centre"], match["spread"]
    axes = reduced_axes(means[0], rank)
    if any(reduced_axes(mean, rank) != axes or not attr(mean, "keepdim") for mean in means):
        raise Decline("the two means are not over the same axes, with those axes kept")
    if not axes or not axes[0] or axes != list(range(axes[0], rank)):
        raise Decline(f"layer_norm works on trailing axes after the first, not on {axes}")
    return axes[0]


@paddle_rule
def layer_norm(op: Spelling) -> Parts:
    """`(x - mean) / sqrt(variance + epsilon)` over the last axes is a layer norm.
    One op takes the place of the seven."""

    def pattern(x: Term, epsilon: Term, tiny: Term) -> Term:
        mean = op.mean(x).named("centre")
        centred = op.subtract(x, mean)
        squared = any_of(
            op.pow(centred, y=2.0),
            op.square(centred),
            op.multiply(centred, centred),
            op.elementwise_pow(centred, 2.0),
        )
        variance = op.mean(squared).named("spread")
        padded = any_of(op.scale(variance, scale=1.0, bias=epsilon), op.add(variance, tiny))
        return any_of(op.divide(centred, op.sqrt(padded)), op.multiply(centred, op.rsqrt(padded)))

    def replace(x: Value, epsilon: Any, tiny: Value | None, match: Match) -> Call:
        if tiny is not None:
            if tiny.rank > x.rank or any(size != 1 for size in tiny.shape):
                raise Decline(f"{tiny.name!r} is not a single number", node=tiny.node)
            epsilon = constant(tiny).item()
        if not 0 <= np.float32(epsilon) <= np.float32(MAX_EPSILON):
            raise Decline(f"layer_norm takes an epsilon from 0 to {MAX_EPSILON}, not {epsilon:g}")
        return op.layer_norm(x, epsilon=epsilon, begin_norm_axis=_normalised_from(match, x.rank))

    return Parts(pattern, replace, where=stays_float)


def _one_for_each(user: Op, operand: Value, x: Value, norm: Op) -> Any:
    """An operand with one number for each normalised element, flat as the op takes it."""
    start = norm.attr("begin_norm_axis")
    wanted = (1,) * start + tuple(int(size) for size in x.shape[start:])
    if aligned(user, tuple(operand.shape), x.rank) != wanted or operand.dtype != x.dtype:
        raise Decline(f"{operand.name!r} does not span the normalised axes", node=operand.node)
    return operand if operand.rank == 1 else constant(operand).reshape(-1)


@paddle_rule
def layer_norm_scale(op: Spelling) -> Parts:
    """A layer norm can multiply its result by a gain, one number for each normalised element.
    A product after a bare one becomes that input."""

    def replace(x: Value, gain: Value, match: Match) -> Call:
        norm: Op = match["layer_norm"]
        return norm.like({1: _one_for_each(match.root, gain, x, norm)})

    return Parts(lambda x, gain: op.multiply(op.layer_norm(x), gain), replace, where=stays_float)


@paddle_rule
def layer_norm_bias(op: Spelling) -> Parts:
    """A layer norm can add a bias, one number for each normalised element.
    A sum after one that has none becomes that input."""

    def replace(x: Value, shift: Value, match: Match) -> Call:
        norm: Op = match["layer_norm"]
        return norm.like({2: _one_for_each(match.root, shift, x, norm)})

    return Parts(
        lambda x, gain, shift: op.add(op.layer_norm(x, optional(gain)), shift),
        replace,
        where=stays_float,
    )
