"""The traits of Paddle's ops, in the vocabulary that both formats share."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

from graphlab.dialects.paddle import costs, layout
from graphlab.dialects.paddle.effects import bare
from graphlab.dialects.paddle.files.schema import DTYPES
from graphlab.dialects.paddle.shapes import formulas as shapes
from graphlab.dialects.paddle.shapes.control import either
from graphlab.dialects.paddle.spelling import LEGACY_KEYWORDS, LEGACY_KINDS, REDUCTIONS
from graphlab.ir.hooks.costs import Cost
from graphlab.ops import formulas
from graphlab.ops import traits as t
from graphlab.ops.traits import Trait, each, unknown

_binary = partial(t.Elementwise, shape=shapes.binary, layout=layout.broadcasting)
_reduction = partial(
    t.Reduction, shape=shapes.reduce, axes="axis", keepdims="keepdim", over_all="reduce_all"
)
_matmul = partial(t.MatMul, transpose_left="transpose_x", transpose_right="transpose_y")


def _update(operations: int) -> t.Costing:
    """An optimiser's step, which takes this many operations for each element of a parameter."""
    return lambda op, sizes: Cost(0, operations * sizes.elements(op.input(0)))


_SYMMETRIC = """maximum minimum equal not_equal bitwise_and bitwise_or bitwise_xor logical_and
    logical_or logical_xor"""
BINARY = {
    "add": _binary("add", neutral=0, commutative=True),
    "subtract": _binary("sub", neutral=0),
    "multiply": _binary("mul", neutral=1, commutative=True),
    "divide": _binary("div", neutral=1),
    **each(_SYMMETRIC, _binary(commutative=True)),
    **each("less_than less_equal greater_than greater_equal", _binary()),
    **each("elementwise_pow remainder floor_divide", _binary()),
    **each("atan2 fmax fmin", _binary(layout=unknown)),
}
_PLAIN = """acos acosh asin asinh atan atanh brelu ceil cos cosh erf erfinv exp expm1 floor
    hard_shrink hardshrink hardtanh log log10 log1p log2 logit reciprocal relu6 round rsqrt sigmoid
    sin sinh sqrt tan tanh thresholded_relu trunc"""
FLOAT_UNARY = {
    **each(_PLAIN, t.Unary()),
    **each("leaky_relu logsigmoid silu softplus softshrink softsign swish", t.Unary(cost=2)),
    **each("celu elu hardsigmoid selu stanh tanh_shrink", t.Unary(cost=3)),
    **each("hardswish mish", t.Unary(cost=4)),
    "gelu": t.Unary(cost=5),
    **each("softmax log_softmax", t.AlongAxis(cost=3)),
}
MAY_GIVE_FLOATS = frozenset({*FLOAT_UNARY, "atan2", "divide"})  # although they are given integers
_FREE = """arange assign_out assign_value builtin.slice data expand_as expand_as_v2 expand_v1 feed
    flatten_v1 full_int_array fill_constant_batch_size_like gather_nd index_select lookup_table
    memcpy one_hot_v1 pixel_shuffle range scatter set_value_with_tensor strided_slice unbind
    unstack"""
_TRANSPOSABLE = {"bool", "float32", "float64", "int32", "int64"}  # on the CPU
OPS: dict[str, Trait] = {
    **BINARY,
    **FLOAT_UNARY,
    "relu": t.Unary("relu", idempotent=True),
    **each("abs bitwise_not clip isfinite isinf isnan logical_not pow sign square", t.Unary()),
    "scale": t.Unary(cost=2),
    "assign": t.Copy(shape=lambda site: formulas.view(site[0], site[0].dims)),
    "dropout": t.Dropout(),
    "cast": t.Cast(to="dtype", codes=DTYPES, transposable=_TRANSPOSABLE),
    "where": t.Elementwise(shape=shapes.where, cost=0, layout=layout.broadcasting),
    "add_n": Trait(  # it passes over the empty ones
        shape=lambda site: either(site.inputs()), cost=costs.add_n, layout=layout.of_list
    ),
    "prelu": t.SameShape(cost=2, layout=layout.prelu),
    "batch_norm": t.SameShape("batch_norm", cost=2, layout=layout.norm),
    "group_norm": t.SameShape(cost=7, layout=layout.norm),
    **each("instance_norm layer_norm", t.SameShape(cost=7)),
    **each("full_like roll set_value tril tril_triu triu", t.SameShape(cost=0)),
    **each("cumprod quantize_linear dequantize_linear", t.SameShape()),
    "increment": t.SameShape(cost=1),
    "flip": t.AlongAxis(cost=0),
    "cumsum": t.AlongAxis(shape=shapes.cumsum, cost=1),
    **{name: _reduction(name) for name in REDUCTIONS},
    "mean_all": _reduction(layout=unknown),
    "logsumexp": _reduction(shape=unknown),
    **each("argmax argmin", t.IndexReduction(shape=shapes.reduce, over_all="flatten")),
    "topk": Trait(shape=shapes.topk),
    **each("matmul bmm", _matmul(shape=shapes.matmul)),
    "fused_gemm_epilogue": _matmul(shape=unknown, transpose_left="trans_x"),
    **each("fc matmul_with_flatten", Trait(shape=shapes.dense, cost=costs.flat_product)),
    "linear_v2": Trait(shape=shapes.dense),
    "rnn": Trait(shape=shapes.rnn, cost=costs.rnn),
    **each("conv2d depthwise_conv2d conv3d", t.Conv(shape=shapes.convolution)),
    **each(
        "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
        t.Conv(shape=shapes.transposed_convolution, transposed=True),
    ),
    "depthwise_conv3d": t.Conv(shape=unknown),
    "depthwise_conv3d_transpose": t.Conv(transposed=True),
    "resnet_unit": Trait(shape=shapes.resnet_unit, cost=costs.resnet_unit),
    "pool2d": Trait(shape=shapes.pool, cost=costs.pool, layout=layout.pool),
    "pool3d": Trait(layout=layout.pool),
    "nearest_interp": Trait(shape=shapes.resize, cost=0, layout=layout.formatted),
    "bilinear_interp": Trait(shape=shapes.resize, cost=7, layout=layout.formatted),
    "pad": t.Movement(shape=shapes.pad, layout=layout.pad),
    "pad3d": t.Movement(shape=shapes.pad, layout=layout.formatted),
    "transpose": t.Permute(shape=shapes.transpose),
    "transfer_layout": t.Movement(shape=shapes.transpose),
    "reshape": t.Reshape(shape=shapes.reshape),
    "squeeze": t.Squeeze(shape=shapes.squeeze, layout=unknown, axes="axis"),
    "unsqueeze": t.Unsqueeze(shape=shapes.unsqueeze, axes="axis"),
    "flatten": t.Flatten(),
    "expand": t.Expand(shape=shapes.expand),
    "tile": t.Tile(repeats="repeat_times"),
    "concat": t.Concat(layout=layout.of_list),
    "stack": t.Movement(shape=shapes.stack),
    **each("split split_with_num", t.Movement(shape=shapes.split, layout=layout.split)),
    "slice": t.Movement(shape=shapes.sliced, layout=layout.sliced),
    "gather": t.Movement(shape=shapes.gather),
    "embedding": t.Movement(shape=shapes.embedding),
    "one_hot": t.Movement(shape=shapes.one_hot),
    **each("full full_with_tensor", t.Movement(shape=shapes.full)),
    "shape": t.Movement(shape=lambda site: formulas.shape_of(site.symbols, site[0], "int32")),
    "shape64": t.Movement(shape=lambda site: formulas.shape_of(site.symbols, site[0])),
    "builtin.combine": t.Movement(shape=shapes.combine),
    "builtin.split": t.Movement(shape=lambda site: site.inputs() if site[0].container else []),
    "fetch": t.Movement(shape=lambda site: either([site[0]])),
    "select_input": t.Movement(shape=lambda site: either(site.inputs())),
    **each(_FREE, t.Movement()),
    "sgd": t.SameShape(cost=_update(2)),
    "momentum": Trait(cost=_update(4)),
    "adam": Trait(cost=_update(12)),
    "adamw": Trait(cost=_update(14)),
}


@cache
def trait_of(op_type: str, is_legacy: bool) -> Trait | None:
    """An op's trait, with its attributes as its own format names them.

    An in-place op has that of its plain twin.
    """
    trait = OPS.get(LEGACY_KINDS.get(op_type, op_type) if is_legacy else bare(op_type))
    if trait is None or not (names := LEGACY_KEYWORDS.get(op_type)):
        return trait
    fields = {key: name for key, name in vars(trait).items() if type(name) is str and name in names}
    return replace(trait, **{key: names[name] for key, name in fields.items()})  # type: ignore[arg-type]


def traits_of(op_types: Collection[str], is_legacy: bool) -> dict[str, Trait]:
    """The table of one format. It has no in-place ops, lest a rule take one for its plain twin."""
    # The spelling that new ops get comes first.
    ordered = [*(name for name in LEGACY_KINDS if name in op_types), *op_types]
    plain = (name for name in ordered if not name.endswith("_"))
    return {name: trait for name in plain if (trait := trait_of(name, is_legacy))}
