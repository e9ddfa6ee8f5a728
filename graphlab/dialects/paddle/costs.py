"""The costs of the Paddle ops that no trait gives, in both formats."""

from __future__ import annotations

from math import prod

import numpy as np

from graphlab.dialects.paddle.spelling import attr, entries, is_legacy, kind, listed
from graphlab.ir.adjacency import Port
from graphlab.ir.hooks.costs import Cost, CostModel, Sizes
from graphlab.ir.values import Op
from graphlab.ops.traits import Conv, MatMul

_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
_ON_SIZES = ("slice", "cast", "scale", *_ARITHMETIC)
_STATISTICS: dict[str, tuple[Port, ...]] = {
    **dict.fromkeys(("batch_norm", "sync_batch_norm"), (("Mean", 0), ("Variance", 0))),
    **dict.fromkeys(("pd_op.batch_norm", "pd_op.batch_norm_", "pd_op.sync_batch_norm_"), (1, 2)),
    "resnet_unit": tuple((slot, 0) for slot in ("MeanX", "VarX", "MeanZ", "VarZ")),
    "pd_op.resnet_unit": (4, 5, 10, 11),
}


class PaddleCosts(CostModel):
    """The traits' costs, and those of gradient ops."""

    loops = ("while", "pd_op.while")
    statistics = _STATISTICS

    def cost(self, op: Op, sizes: Sizes) -> Cost | None:
        return _gradient(op, sizes) if kind(op).endswith("_grad") else super().cost(op, sizes)

    def evaluate(self, op: Op, sizes: Sizes) -> np.ndarray | None:
        """The result of an op that reads a shape, or picks from or computes with constant sizes."""
        name = kind(op)
        if name in ("shape", "shape64"):
            return np.array(sizes.shape(op.input(0)), op.out().dtype)
        if name not in _ON_SIZES or "storage" in op.block.nodes[op.out().node]:
            return None
        operands = op.inputs[: 1 + (name in _ARITHMETIC)]
        if not all(x.is_constant and "int" in x.dtype and x.rank <= 1 for x in operands):
            return None
        first = operands[0].value
        if name in _ARITHMETIC:
            result = _ARITHMETIC[name](first, operands[1].value)
        elif name == "scale":
            factor, bias = op.attr("scale"), op.attr("bias")
            result = first * factor + bias * (1 if op.attr("bias_after_scale") else factor)
        elif name == "slice":
            start, end = entries(op, "starts")[0], entries(op, "ends")[0]
            if not isinstance(start, int) or not isinstance(end, int):
                return None
            result = first[start:end].squeeze() if op.attr("decrease_axis") else first[start:end]
        else:
            result = first
        return np.asarray(result).astype(op.out().dtype)


def flat_product(op: Op, sizes: Sizes) -> Cost:
    results = sizes.elements(op.out())
    depth = prod(sizes.shape(op.input(1))[: op.attr("y_num_col_dims", 1)])
    return Cost(2 * results * depth, results * (len(op.inputs) > 2))


def resnet_unit(op: Op, sizes: Sizes) -> Cost:
    results, filters = sizes.elements(op.out()), (1, 7) if op.attr("has_shortcut") else (1,)
    depth = sum(prod(sizes.shape(op.input(index))[1:]) for index in filters)
    return Cost(2 * results * depth, 3 * results * len(filters))


def rnn(op: Op, sizes: Sizes) -> Cost:
    weights = listed(op, "WeightList" if op.block.dialect.by_slot else "weight_list")
    matrices = sum(prod(shape) for shape in map(sizes.shape, weights) if len(shape) == 2)
    return Cost(2 * prod(sizes.shape(op.input(0))[:2]) * matrices)


def pool(op: Op, sizes: Sizes) -> Cost:
    if op.attr("adaptive") or op.attr("global_pooling"):
        return Cost(0, sizes.elements(op.input(0)))
    return Cost(0, sizes.elements(op.out()) * prod(attr(op, "kernel_size")))


def add_n(op: Op, sizes: Sizes) -> Cost:
    return Cost(0, sizes.elements(op.out()) * (len(listed(op)) - 1))


def _gradient(op: Op, sizes: Sizes) -> Cost | None:
    """Each gradient that a product or a convolution gives costs as much as the op itself."""
    trait = op.block.dialect.trait(op.block, kind(op).removesuffix("_grad"))
    results = [value for value in op.outputs if value.readers or value.is_output]
    if trait and isinstance(trait.cost, int):
        return Cost(0, trait.cost * sum(map(sizes.elements, results)))
    if isinstance(trait, MatMul):
        depth = trait.depth(op, sizes.shape(op.input("X" if is_legacy(op) else 0)))
        upstream = "Out@GRAD"
    elif isinstance(trait, Conv) and not trait.transposed:
        depth = prod(sizes.shape(op.input("Filter" if is_legacy(op) else 1))[1:])
        upstream = "Output@GRAD"
    else:
        return None
    places = sizes.elements(op.input(upstream if is_legacy(op) else 2))
    return Cost(2 * places * depth * len(results))
