"""The costs of the ONNX ops that no trait gives."""

from __future__ import annotations

from math import prod

import numpy as np

from graphlab.ir.hooks.costs import Cost, CostModel, Sizes
from graphlab.ir.values import Op


class OnnxCosts(CostModel):
    """ONNX's loops and statistics, and the sizes that exporters write as floats."""

    loops = ("Loop", "Scan", "SequenceMap")
    statistics = {"BatchNormalization": (3, 4)}  # noqa: RUF012

    def evaluate(self, op: Op, sizes: Sizes) -> np.ndarray | None:
        # The bounds of a Range are often float constants, cast to sizes.
        if op.type not in ("Cast", "CastLike") or not op.inputs[0].is_constant:
            return None
        is_size = op.out().dtype in ("int32", "int64") and op.inputs[0].rank == 0
        return op.inputs[0].value.astype(op.out().dtype) if is_size else None


def einsum(op: Op, sizes: Sizes) -> Cost | None:
    terms = op.attr("equation").replace(" ", "").partition("->")[0].split(",")
    if len(terms) > 2:
        return None  # the work depends on the order in which the runtime contracts
    extents: dict[object, int] = {}
    for term, value in zip(terms, op.inputs):
        shape, (head, _, tail) = sizes.shape(value), term.partition("...")
        spread = range(len(head) + len(tail) - len(shape), 0)
        for letter, size in zip([*head, *spread, *tail], shape):
            extents[letter] = max(size, extents.get(letter, 0))
    work = prod(extents.values())
    return Cost(2 * work) if len(terms) == 2 else Cost(0, work)


def recurrent(op: Op, sizes: Sizes) -> Cost:
    steps = prod(sizes.shape(op.input(0))[:2])
    weights = sizes.elements(op.input(1)) + sizes.elements(op.input(2))
    return Cost(2 * steps * weights, 3 * steps * prod(sizes.shape(op.input(1))[:2]))


def attention(op: Op, sizes: Sizes) -> Cost:
    query, keys = sizes.shape(op.input(0)), sizes.shape(op.input(1))[-2]
    if past := op.input(4):
        keys += sizes.shape(past)[-2]
    rows = prod(query[:-1]) * (op.attr("q_num_heads") if len(query) == 3 else 1)
    return Cost(2 * keys * (prod(query) + sizes.elements(op.out())), 4 * rows * keys)
