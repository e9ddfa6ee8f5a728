"""How much arithmetic each Paddle op does, in both formats."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from graphlab.dialects.paddle.spelling import LEGACY_KINDS, REDUCTIONS, attr, entries, kind, listed
from graphlab.ir.hooks.costs import Cost, Sizes
from graphlab.ir.values import Op

LOOPS = {"while", "pd_op.while"}
STATISTICS = {
    **dict.fromkeys(("batch_norm", "sync_batch_norm"), (("Mean", 0), ("Variance", 0))),
    **dict.fromkeys(("pd_op.batch_norm", "pd_op.batch_norm_", "pd_op.sync_batch_norm_"), (1, 2)),
    "resnet_unit": tuple((slot, 0) for slot in ("MeanX", "VarX", "MeanZ", "VarZ")),
    "pd_op.resnet_unit": (4, 5, 10, 11),
}

# These only move, select, convert or describe data.
_FREE = """arange assign assign_out assign_value builtin.combine builtin.slice builtin.split cast
    concat data dropout embedding expand expand_as expand_as_v2 expand_v1 feed fetch flatten
    flatten_v1 flip full full_int_array full_like full_with_tensor fill_constant_batch_size_like
    gather gather_nd index_select lookup_table memcpy nearest_interp one_hot one_hot_v1 pad pad3d
    pixel_shuffle range reshape roll scatter select_input set_value set_value_with_tensor shape
    shape64 slice split split_with_num squeeze stack strided_slice tile transfer_layout transpose
    tril tril_triu triu unbind unsqueeze unstack where"""
# Operations for each element of the result.
_PER_RESULT = {
    0: _FREE,
    1: """abs add ceil clip cos cumsum divide elementwise_pow equal erf exp floor floor_divide
        greater_equal greater_than increment less_equal less_than log logical_and logical_not
        logical_or maximum minimum multiply not_equal pow reciprocal relu relu6 remainder round
        rsqrt sigmoid sin sqrt square subtract tanh""",
    2: "batch_norm leaky_relu prelu scale silu softplus swish",
    3: "elu hardsigmoid log_softmax softmax",
    4: "hardswish mish",
    5: "gelu",
    7: "bilinear_interp group_norm instance_norm layer_norm",
}
_OPERATIONS = {name: count for count, names in _PER_RESULT.items() for name in names.split()}
_UPDATES = {"sgd": 2, "momentum": 4, "adam": 12, "adamw": 14}  # for each element of a parameter
_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
_REDUCING = {*REDUCTIONS, "mean_all", "argmax", "argmin"}


def _matmul(op: Op, sizes: Sizes) -> Cost:
    left = sizes.shape(op.input(0))
    is_flipped = len(left) > 1 and (attr(op, "transpose_x") or op.attr("trans_x"))
    return Cost(2 * sizes.elements(op.out()) * left[-2 if is_flipped else -1])


def _flat_product(op: Op, sizes: Sizes) -> Cost:
    results = sizes.elements(op.out())
    depth = prod(sizes.shape(op.input(1))[: op.attr("y_num_col_dims", 1)])
    return Cost(2 * results * depth, results * (len(op.inputs) > 2))


def _conv(op: Op, sizes: Sizes) -> Cost:
    places = sizes.elements(op.input(0) if "transpose" in op.type else op.out())
    return Cost(2 * places * prod(sizes.shape(op.input(1))[1:]))


def _resnet_unit(op: Op, sizes: Sizes) -> Cost:
    results, filters = sizes.elements(op.out()), (1, 7) if op.attr("has_shortcut") else (1,)
    depth = sum(prod(sizes.shape(op.input(index))[1:]) for index in filters)
    return Cost(2 * results * depth, 3 * results * len(filters))


def _rnn(op: Op, sizes: Sizes) -> Cost:
    weights = listed(op, "WeightList" if op.block.dialect.by_slot else "weight_list")
    matrices = sum(prod(shape) for shape in map(sizes.shape, weights) if len(shape) == 2)
    return Cost(2 * prod(sizes.shape(op.input(0))[:2]) * matrices)


def _pool(op: Op, sizes: Sizes) -> Cost:
    if op.attr("adaptive") or op.attr("global_pooling"):
        return Cost(0, sizes.elements(op.input(0)))
    return Cost(0, sizes.elements(op.out()) * prod(attr(op, "kernel_size")))


_CONVOLUTIONS = [
    f"{depthwise}conv{rank}d{transposed}"
    for depthwise in ("", "depthwise_")
    for rank in (2, 3)
    for transposed in ("", "_transpose")
]
_FORMULAS: dict[str, Callable[[Op, Sizes], Cost]] = {
    **dict.fromkeys(("matmul", "bmm", "fused_gemm_epilogue"), _matmul),
    **dict.fromkeys(("matmul_with_flatten", "fc"), _flat_product),
    **dict.fromkeys(_CONVOLUTIONS, _conv),
    "add_n": lambda op, sizes: Cost(0, sizes.elements(op.out()) * (len(listed(op)) - 1)),
    "pool2d": _pool,
    "resnet_unit": _resnet_unit,
    "rnn": _rnn,
}


def cost(op: Op, sizes: Sizes) -> Cost | None:
    """None for an op with no formula. Raises Decline if a shape is not known."""
    name = kind(op)
    if name in _OPERATIONS:
        count = _OPERATIONS[name]
        return Cost(0, count and count * sizes.elements(op.out()))
    if name in _REDUCING:
        return Cost(0, sizes.elements(op.input(0)))
    if name in _UPDATES:
        return Cost(0, _UPDATES[name] * sizes.elements(op.input(0)))
    if name.endswith("_grad"):
        return _gradient(op, sizes)
    return _FORMULAS[name](op, sizes) if name in _FORMULAS else None


def _gradient(op: Op, sizes: Sizes) -> Cost | None:
    """Each gradient that a product or a convolution gives costs as much as the op itself."""
    block, name = op.block, kind(op).removesuffix("_grad")
    if block.dialect.by_slot:
        name = LEGACY_KINDS.get(name, name)
    results = [value for value in op.outputs if value.readers or value.is_output]
    if name in _OPERATIONS or name in _REDUCING:
        return Cost(0, _OPERATIONS.get(name, 1) * sum(map(sizes.elements, results)))
    if name != "matmul" and (name not in _CONVOLUTIONS or "transpose" in name):
        return None
    slots = ("X", "Out@GRAD") if name == "matmul" else ("Filter", "Output@GRAD")
    keys = slots if block.dialect.by_slot else (int(name != "matmul"), 2)
    operand, upstream = (sizes.shape(op.input(key)) for key in keys)
    is_flipped = len(operand) > 1 and any(map(op.attr, ("transpose_x", "trans_x", "transpose_X")))
    depth = operand[-2 if is_flipped else -1] if name == "matmul" else prod(operand[1:])
    return Cost(2 * prod(upstream) * depth * len(results))


def evaluate(op: Op, sizes: Sizes) -> np.ndarray | None:
    """The result of an op that reads a shape, or picks from or computes with constant sizes."""
    name = kind(op)
    if name in ("shape", "shape64"):
        return np.array(sizes.shape(op.input(0)), op.out().dtype)
    if (
        name not in ("slice", "cast", "scale", *_ARITHMETIC)
        or "storage" in op.block.nodes[op.out().node]
    ):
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
