"""Makes `fc` ops, `relu(x @ w + b)` in one kernel, and folds into them what follows."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphlab.dialects.paddle.rules.convolutions import batch_norm, norm_as_affine
from graphlab.dialects.paddle.rules.define import (
    CPU_FLOATS,
    Parts,
    constant,
    paddle_rule,
    require_along,
    stays_float,
)
from graphlab.dialects.paddle.spelling import Spelling, attr, kind
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import narrowed, scaled_along
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import optional


def _leading_axes(product: Op, x: Value) -> int:
    """How many axes of `x` count the rows of a product that `fc` can express."""
    if kind(product) == "matmul_with_flatten":
        leading: int = product.attr("x_num_col_dims")
        return leading
    if attr(product, "transpose_x") or product.attr("alpha", 1.0) != 1:
        raise Decline("fc neither transposes its input nor scales the product", node=product.node)
    if product.attr("head_number", 1) != 1:
        raise Decline("the product is split into heads", node=product.node)
    return x.rank - 1


def _upright(product: Op, w: Value) -> Any:
    if not attr(product, "transpose_y"):
        return w
    if len(w.block.succ[w.node]) > 1 or w.block.source(w.node)[0] is not w.block:
        raise Decline(f"{w.name!r} is shared, and fc would need a transposed copy", node=w.node)
    return np.ascontiguousarray(constant(w).T)


@paddle_rule
def matmul_add(op: Spelling) -> Parts:
    """A product with a matrix, plus one number for each column, is a fully connected layer.
    The `fc` op computes both in one kernel."""

    def replace(x: Value, w: Value, b: Value, match: Match) -> Call:
        product = match["product"]
        if w.dtype != x.dtype:
            raise Decline(f"{w.name!r} is quantised, and fc would lose its scale", node=w.node)
        leading = _leading_axes(product, x)
        columns = int(w.shape[0 if attr(product, "transpose_y") else 1])
        require_along(match.root, b, leading + 1, leading, columns)
        bias = b if b.shape == (columns,) else np.resize(constant(b), columns)
        return op.fc(x, _upright(product, w), bias, in_num_col_dims=leading)

    return Parts(
        lambda x, w, b: op.add(
            op.either("matmul", "matmul_with_flatten")(x, w).named("product"), b
        ),
        replace,
        where=lambda x, w, match: x.rank >= 2 and w.rank == 2 and stays_float(x, match),
    )


@paddle_rule
def fc_relu(op: Spelling) -> Parts:
    """The `fc` op can apply a relu to its result.
    That saves a pass over the data."""
    return Parts(
        # The kernel applies its activation only together with a bias.
        lambda x, w, b: op.relu(op.fc(x, w, b, activation_type="")),
        lambda match: match["fc"].like(activation_type="relu"),
    )


@paddle_rule
def fc_batch_norm(op: Spelling) -> Parts:
    """An inference batch norm over the last axis multiplies each column by one number and adds
    another. Both go into the weight and the bias of the `fc` before it."""

    def pattern(
        x: Term, w: Term, b: Term, mean: Term, variance: Term, gain: Term, shift: Term
    ) -> Term:
        layer = op.fc(x, w, optional(b), activation_type="", padding_weights=False)
        return batch_norm(op, layer, mean, variance, gain, shift)

    def replace(w: Value, b: Value | None, match: Match) -> Call:
        layer: Op = match["fc"]
        last, weight = layer.attr("in_num_col_dims"), constant(w)
        if w.dtype not in CPU_FLOATS:
            raise Decline(f"a scaled weight would lose too much in {w.dtype}", node=w.node)
        factor, offset = norm_as_affine(match, last, last + 1, weight.shape[1])
        bias = offset if b is None else constant(b).reshape(-1) * factor + offset
        return layer.like({1: scaled_along(weight, factor, 1), 2: narrowed(bias, weight.dtype)})

    return Parts(pattern, replace)
