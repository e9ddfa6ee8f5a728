"""Activations and norms that exporters spell out, as one op. `fused` makes that op."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, prod, sqrt

import numpy as np

from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.predicates import constant, has_type, rank, require, sizes
from graphlab.rewrite.match.comparisons import SCALAR_TOLERANCE
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, scalar

MAX_SPAN = 1 << 16  # elements of a scale or a bias that a rule makes up

Maker = Callable[..., Call]
Activation = Callable[[Value], Term]
# It is given x, the first normalised axis counted from the end, epsilon, and any scale and bias.
Norm = Callable[..., Term]


class Arithmetic:
    """How a format spells arithmetic in a pattern."""

    formula_types: tuple[str, ...] = ("float32",)  # those in which it has the fused ops
    add: Maker
    subtract: Maker
    multiply: Maker
    divide: Maker
    erf: Maker
    tanh: Maker
    sigmoid: Maker
    sqrt: Maker
    rsqrt: Callable[[Term], Term]
    relu6: Callable[[Term], Term]
    hard_sigmoid: Callable[[Term], Term]  # relu6(x + 3) / 6
    power: Callable[[Term, float], Term]  # to exactly this exponent: any other of -1 is NaN
    mean: Callable[[Term, Term], Call]  # over some axes, which it keeps
    mean_axes = "axes"  # the attribute that names them
    affine: Maker | None = None  # x * factor + offset with both as attributes, if it has that op
    constant = staticmethod(constant)

    def reduced_axes(self, mean: Op, rank: int) -> list[int]:
        """The axes of a mean, ascending from 0."""
        require(axes := mean.attr(self.mean_axes), "the mean names no axes")
        return sorted(axis + rank if axis < 0 else axis for axis in axes)

    def times(self, x: Term, factor: float) -> Term:
        """`x * factor`, in each way that an exporter spells it."""
        stated = [self.stated_times(x, factor)] if self.affine else []
        return any_of(*stated, self.multiply(x, factor), self.divide(x, 1 / factor))

    def plus(self, x: Term, offset: float | Term) -> Term:
        """`x + offset`, in each way."""
        stated = [self.affine(x, 1.0, offset)] if self.affine else []
        return any_of(*stated, self.add(x, offset))

    def stated_times(self, x: Term, factor: float) -> Term:
        """`x * factor` as the `affine` op, whose factor may have been typed with five digits."""
        assert self.affine
        return self.affine(x, scalar(factor, tolerance=SCALAR_TOLERANCE), 0.0)

    def square(self, x: Term) -> Term:
        return any_of(self.power(x, 2.0), self.multiply(x, x))

    def can_fuse(self, x: Value, match: Match) -> bool:
        """Whether a formula takes and gives one type, in which the format has the fused op."""
        return has_type(x, *self.formula_types) and has_type(match.outputs[0], x.dtype)


def _halved_product(v: Arithmetic, x: Term, gate: Term, times: Callable[..., Term]) -> Term:
    """`x * gate / 2`, with the products in any order."""
    return any_of(
        times(v.multiply(x, gate), 0.5),
        v.multiply(times(x, 0.5), gate),
        v.multiply(x, times(gate, 0.5)),
    )


@rule_spec
def gelu(v: Arithmetic, fused: Activation) -> RuleSpec:
    """x × (1 + erf(x / √2)) / 2 is the definition of GELU.
    The factors may come in any order."""

    def pattern(x: Term) -> Term:
        return _halved_product(v, x, v.plus(v.erf(v.times(x, sqrt(0.5))), 1.0), v.times)

    return RuleSpec(pattern, lambda x: fused(x), v.can_fuse)


@rule_spec
def gelu_tanh(v: Arithmetic, fused: Activation) -> RuleSpec:
    """x × (1 + tanh(√(2/π) × (x + 0.044715 x³))) / 2 is the usual approximation of GELU.
    The GELU op computes that very formula when it is told to approximate."""

    def spelt(x: Term, times: Callable[..., Term]) -> Term:
        cube = any_of(v.power(x, 3.0), v.multiply(v.square(x), x))
        curve = v.tanh(times(v.add(x, times(cube, 0.044715)), sqrt(2 / pi)))
        return _halved_product(v, x, v.plus(curve, 1.0), times)

    # One exporter spells all its factors alike; every mixture would be 600 patterns.
    styles = [v.stated_times, v.multiply] if v.affine else [v.multiply]
    return RuleSpec(
        lambda x: any_of(*(spelt(x, times) for times in styles)), lambda x: fused(x), v.can_fuse
    )


@rule_spec
def silu(v: Arithmetic, fused: Activation) -> RuleSpec:
    """x × sigmoid(x) is the definition of SiLU, also called swish.
    One op computes it."""
    return RuleSpec(lambda x: v.multiply(x, v.sigmoid(x)), lambda x: fused(x), v.can_fuse)


@rule_spec
def hard_swish(v: Arithmetic, fused: Activation) -> RuleSpec:
    """x × clip(x + 3, 0, 6) / 6 is the hard swish of MobileNetV3.
    One op computes it."""

    def pattern(x: Term) -> Term:
        gate = v.relu6(v.plus(x, 3.0))
        return any_of(
            v.multiply(x, v.hard_sigmoid(x)),
            v.times(v.multiply(x, gate), 1 / 6),
            v.multiply(x, v.times(gate, 1 / 6)),
        )

    return RuleSpec(pattern, lambda x: fused(x), v.can_fuse)


def _over_root_mean_square(v: Arithmetic, x: Term, axes: Term, epsilon: Term) -> Term:
    spread = v.plus(v.mean(v.square(x), axes).named("spread"), epsilon)
    return any_of(v.divide(x, v.sqrt(spread)), v.multiply(x, v.rsqrt(spread)))


def _standardized(v: Arithmetic, x: Term, axes: Term, same_axes: Term, epsilon: Term) -> Term:
    centred = v.subtract(x, v.mean(x, axes).named("centre"))
    return _over_root_mean_square(v, centred, same_axes, epsilon)


def fixed_span(x: Value, axis: int) -> list[int]:
    """The sizes of the normalised axes, for a scale or a bias that a rule makes up."""
    span = [size for size in sizes(x)[axis:] if isinstance(size, int)]
    require(len(span) == -axis, "the normalised sizes are not fixed")
    require(prod(span) <= MAX_SPAN, "the parameters would be too large")
    return span


def _spanning(v: Arithmetic, x: Value, axis: int, parameter: Value) -> Value | np.ndarray:
    """A scale or a bias in the shape of the normalised axes."""
    if sizes(parameter) == sizes(x)[axis:]:
        return parameter
    span, array = fixed_span(x, axis), v.constant(parameter)
    fits = array.ndim <= rank(x) and all(n in (1, m) for n, m in zip(array.shape[::-1], span[::-1]))
    require(fits, f"broadcasting may make the result larger than {x.name!r}")
    require(set(array.shape[:axis]) <= {1}, f"{parameter.name!r} varies along another axis")
    return np.broadcast_to(array.reshape(array.shape[axis:]), span).copy()


def _norm(v: Arithmetic, fused: Norm, pattern: Callable[..., Term]) -> RuleSpec:
    def replace(x: Value, epsilon: Value | float, match: Match) -> Term:
        axes = v.reduced_axes(match["spread"], rank(x))
        if centre := match.get("centre"):
            agree = v.reduced_axes(centre, rank(x)) == axes
            require(agree, "the two means are over different axes")
        axis = -len(axes)
        require(axes and axes == [*range(rank(x))][axis:], "the mean is not over the last axes")
        require(0 not in sizes(x)[axis:], "the normalised axes are empty")
        if isinstance(epsilon, Value):
            number = v.constant(epsilon)
            require(number.size == 1 and number.ndim <= rank(x), "epsilon is not one number")
            epsilon = number.item()
        given = [match.bound[name] for name in ("scale", "bias") if name in match.bound]
        return fused(x, axis, epsilon, *(_spanning(v, x, axis, value) for value in given))

    return RuleSpec(pattern, replace, v.can_fuse)


@rule_spec
def layer_norm(v: Arithmetic, fused: Norm) -> RuleSpec:
    """(x − mean) / √(variance + ε) × scale + bias over the last axes is the definition of layer
    norm. One op takes the place of the nine."""
    return _norm(
        v,
        fused,
        lambda x, epsilon, scale, bias, axes=None, same_axes=None: v.add(
            v.multiply(_standardized(v, x, axes, same_axes, epsilon), scale), bias
        ),
    )


@rule_spec
def bare_layer_norm(v: Arithmetic, fused: Norm) -> RuleSpec:
    """(x − mean) / √(variance + ε) over the last axes is a layer norm with no scale or bias.
    One op takes the place of the seven."""
    return _norm(
        v,
        fused,
        lambda x, epsilon, axes=None, same_axes=None: _standardized(v, x, axes, same_axes, epsilon),
    )


@rule_spec
def rms_norm(v: Arithmetic, fused: Norm) -> RuleSpec:
    """x / √(mean(x²) + ε) × scale over the last axes is the definition of RMS norm.
    One op computes it."""
    return _norm(
        v,
        fused,
        lambda x, epsilon, scale, axes=None: v.multiply(
            _over_root_mean_square(v, x, axes, epsilon), scale
        ),
    )


@rule_spec
def bare_rms_norm(v: Arithmetic, fused: Norm) -> RuleSpec:
    """x / √(mean(x²) + ε) over the last axes is an RMS norm.
    It has no scale."""
    return _norm(v, fused, lambda x, epsilon, axes: _over_root_mean_square(v, x, axes, epsilon))
