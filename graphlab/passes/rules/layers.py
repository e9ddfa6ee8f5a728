"""Folds what follows a convolution or a matrix product into its weights.

Each output channel of such a layer is linear in the weights, so

    layer(x, W, b) * factor + offset = layer(x, W * factor, b * factor + offset)
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import batch_norm_as_affine, narrowed, scaled_channels
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.formulas import Arithmetic, Maker
from graphlab.passes.rules.predicates import Sizes, has_type, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of

MAX_DEVIATIONS = 8  # a mean further from 0 cancels most of the digits that float16 has

LayerPattern = Callable[[Term, Term, Term], Term]  # of the input, the weights and the bias
Dense = Callable[[Value, Value, Value, Match], Term]  # makes one op of the same three


class Layer(ABC):
    """A matched linear layer, with its bias if it has one."""

    weights: Value
    weight_axis: int  # the axis of the weights that counts the output channels
    groups = 1  # if more, that axis counts those of one group, and axis 0 holds the groups
    rank: int  # of the result
    axis = 1  # of the result's channels

    @property
    def channels(self) -> int:
        kernel = sizes(self.weights)
        require(len(kernel) >= 2, "the weights have no axis for the channels")
        count = kernel[self.weight_axis]
        count = count * self.groups if isinstance(count, int) else 0
        require(count > 0, "the number of channels is not fixed")
        return count

    @abstractmethod
    def bias(self) -> np.ndarray | None:
        """What it adds, in float64 and with the channels last."""

    @abstractmethod
    def rebuilt(self, weights: np.ndarray | None, bias: np.ndarray | None) -> Term:
        """The layer with new weights and a new bias. None keeps the old."""


class Vocabulary(Arithmetic, ABC):
    """What a format says of its layers and batch norms, besides its arithmetic."""

    weight_types: tuple[str, ...] = ("float32", "float64")  # those that may be rescaled

    @abstractmethod
    def layer(self, match: Match) -> Layer:
        """The layer in a match."""

    @abstractmethod
    def batch_norm(self, x: Term, scale: Term, bias: Term, mean: Term, var: Term) -> Call:
        """The pattern of a batch norm. Its scale and bias may be optional."""

    @abstractmethod
    def norm_settings(self, norm: Op, rank: int) -> tuple[int, float]:
        """A batch norm's channel axis and epsilon. Declines if it is in training mode."""

    def affine_numbers(self, affine: Op) -> tuple[float, float]:
        """The factor and offset of an `affine` op. Only a format that has one is asked."""
        raise NotImplementedError

    def aligned(self, user: Op, operand: Value, rank: int) -> Sizes:
        """An operand's shape as an elementwise op lines it up with a result of this rank."""
        return (1,) * (rank - len(sizes(operand))) + sizes(operand)

    def is_per_channel(self, user: Op, operand: Value, rank: int, axis: int, size: int) -> bool:
        """True if an elementwise op's operand varies only along one axis of its result."""
        shape = self.aligned(user, operand, rank)
        fits = all(n == 1 or (index, n) == (axis, size) for index, n in enumerate(shape))
        problem = f"{operand.name!r} is not one number for each channel"
        return require(fits and len(shape) == rank, problem)

    def per_channel(self, user: Op, operand: Value, rank: int, axis: int, size: int) -> np.ndarray:
        """The `size` numbers that such an operand holds, in float64."""
        self.is_per_channel(user, operand, rank, axis, size)
        return np.broadcast_to(self.constant(operand).astype(np.float64).ravel(), size)


def _folded(
    v: Vocabulary,
    layer: Layer,
    factor: np.ndarray | None,
    offset: np.ndarray | float | None,
    may_round: bool = False,
) -> Term:
    """The layer, followed by a product and a sum with one number for each channel."""
    has_type(layer.weights, *v.weight_types)
    weights, bias = None, layer.bias()
    if factor is not None:
        old = v.constant(layer.weights)
        weights = scaled_channels(old, factor, layer.weight_axis, layer.groups, may_round)
    if bias is None and offset is None:
        return layer.rebuilt(weights, None)
    bias = np.zeros(layer.channels) if bias is None else bias
    require(bias.shape[-1:] in ((), (1,), (layer.channels,)), "the bias does not fit the layer")
    with np.errstate(all="ignore"):
        bias = bias * (1 if factor is None else factor) + (0 if offset is None else offset)
    return layer.rebuilt(weights, narrowed(bias, layer.weights.dtype, may_round))


@rule_spec
def fold_batch_norm(v: Vocabulary, linear: LayerPattern) -> RuleSpec:
    """At inference a batch norm multiplies and shifts each channel by constants.
    The layer before it does the same with new weights and a new bias."""

    def replace(
        scale: Value | None, bias: Value | None, mean: Value, var: Value, match: Match
    ) -> Term:
        layer = v.layer(match)
        axis, epsilon = v.norm_settings(match.root, layer.rank)
        require(axis == layer.axis, f"the batch norm's channels are not axis {layer.axis}")
        gain = np.ones(layer.channels) if scale is None else v.constant(scale)
        shift = np.zeros(layer.channels) if bias is None else v.constant(bias)
        centre, spread = v.constant(mean), v.constant(var)
        fits = all(array.shape == (layer.channels,) for array in (gain, shift, centre, spread))
        require(fits, "the statistics are not one number for each channel")
        factor, offset = batch_norm_as_affine(gain, shift, centre, spread, epsilon)
        if layer.weights.dtype == "float16":
            # The statistics tell how large the results are, and so what rounding does to them.
            own = layer.bias()
            largest = np.maximum(np.abs(centre), 0 if own is None else np.abs(own).max(initial=0))
            is_near = largest * np.abs(factor) <= MAX_DEVIATIONS * np.maximum(np.abs(gain), 1.0)
            require(is_near.all(), "the mean is too far from 0 for float16 weights")
        return _folded(v, layer, factor, offset, may_round=True)

    return RuleSpec(
        lambda x, w, b, scale, bias, mean, var: v.batch_norm(
            linear(x, w, b), scale, bias, mean, var
        ),
        replace,
    )


@rule_spec
def fold_bias(v: Vocabulary, linear: LayerPattern) -> RuleSpec:
    """A constant added to each channel of a layer is part of its bias.
    A constant that varies along any other axis stays outside."""

    def pattern(x: Term, w: Term, b: Term, c: Term) -> Term:
        y = linear(x, w, b)
        return any_of(v.add(y, c), v.subtract(y, c).named("inverse"))

    def replace(c: Value, match: Match) -> Term:
        layer = v.layer(match)
        offset = v.per_channel(match.root, c, layer.rank, layer.axis, layer.channels)
        return _folded(v, layer, None, -offset if match.get("inverse") else offset)

    return RuleSpec(pattern, replace)


@rule_spec
def fold_scale(v: Vocabulary, linear: LayerPattern) -> RuleSpec:
    """A layer is linear in its weights.
    So a constant factor after it, one number a channel, moves into the weights and the bias."""

    def pattern(x: Term, w: Term, b: Term, c: Term) -> Term:
        y = linear(x, w, b)
        stated = [v.affine(y)] if v.affine else []
        return any_of(v.multiply(y, c), v.divide(y, c).named("inverse"), *stated)

    def replace(c: Value | None, match: Match) -> Term:
        layer = v.layer(match)
        if c is None:
            number, offset = v.affine_numbers(match.root)
            require(not offset or layer.bias() is not None, "the op would only turn into an add")
            return _folded(v, layer, np.full(layer.channels, float(number)), offset)
        factor = v.per_channel(match.root, c, layer.rank, layer.axis, layer.channels)
        with np.errstate(all="ignore"):
            return _folded(v, layer, 1 / factor if match.get("inverse") else factor, None)

    return RuleSpec(pattern, replace)


@rule_spec
def gemm(v: Vocabulary, product: Maker, dense: Dense) -> RuleSpec:
    """A product with a matrix, plus a bias, is a fully connected layer.
    One op computes both, if the bias is no larger than the product."""

    def replace(x: Value, w: Value, b: Value, match: Match) -> Term:
        require(rank(w) == 2, f"the right operand has rank {rank(w)}, so it is not one matrix")
        return dense(x, w, b, match)

    return RuleSpec(lambda x, w, b: v.add(product(x, w), b), replace)
