"""The result types of Paddle's ops, for both formats and without Paddle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphlab.dialects.broadcasting import broadcast, stretch_plain
from graphlab.dialects.paddle import movement_shapes, window_shapes
from graphlab.dialects.paddle.movement_shapes import (
    Sizes,
    input_sizes,
    item_types,
    size_product,
    sizes_of,
    stated_sizes,
)
from graphlab.dialects.paddle.spelling import (
    REDUCTIONS,
    aligned,
    attr,
    given,
    is_legacy,
    kind,
    listed,
    named_axes,
    reduced_axes,
)
from graphlab.dialects.paddle.traits import FIXED_DTYPES
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import Type
from graphlab.ir.handles import Op
from graphlab.ops.facts import Fact, Site
from graphlab.ops.inference import Scope, ShapeInference

Formula = Callable[[Op], Sequence[Any]]

_LIKE_INPUT = """abs acos acosh asin asinh assign atan atanh bitwise_not brelu cast ceil celu clip
    cos cosh cumprod dropout elu erf erfinv exp expm1 fetch flip floor full_like gelu hard_shrink
    hardshrink hardsigmoid hardswish hardtanh increment isfinite isinf isnan leaky_relu log log10
    log1p log2 log_softmax logical_not logit logsigmoid mish pow prelu print reciprocal relu relu6
    round rsqrt scale selu set_value share_data sigmoid sign silu sin sinh softmax softplus
    softshrink softsign sqrt square stanh swish tan tanh tanh_shrink thresholded_relu tril triu
    tril_triu trunc batch_norm layer_norm group_norm instance_norm sgd"""
_ARITHMETIC = """add subtract multiply divide maximum minimum remainder floor_divide elementwise_pow
    fmax fmin atan2 bitwise_and bitwise_or bitwise_xor where"""
_COMPARISONS = """equal not_equal less_than less_equal greater_than greater_equal logical_and
    logical_or logical_xor"""


def infer(block: Block, node: Node) -> dict[Port, Type]:
    """The types of an op's results by port. What cannot be told is left out, or is None."""
    op = Op(block, node)
    try:
        types = _result_types(op)
    except (Decline, ArithmeticError, LookupError, TypeError, ValueError):
        # Operands or attributes that do not suit the op: the runtime has the last word on those.
        return {}
    signature, ports = block.signature(op.type), block.outputs(node)
    if signature.by_slot and not any(slot.variadic for slot in signature.outputs):
        types = types[: len(signature.outputs)]
    found = {signature.output_port(index): result for index, result in enumerate(types)}
    return {port: result for port, result in found.items() if port in ports}


def _result_types(op: Op) -> list[Type]:
    name = kind(op)
    if name == "builtin.split":
        maker = given(op).producer
        return [] if maker is None else item_types(maker)
    if name == "split" and is_legacy(op):
        return item_types(op)
    if name == "select_input":
        options = [value.type for value in listed(op)]
        return options[:1] if len(set(options)) == 1 else []
    if name not in _FORMULAS:
        return []
    try:
        shape = _plain(_FORMULAS[name](op))
    except Decline:
        return [Type(_dtype(op, name), None)]
    main = Type(_dtype(op, name), shape)
    return [main, *_side_results(op, name, main)]


def _plain(sizes: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(None if isinstance(size, int) and size < 0 else size for size in sizes)


def _dtype(op: Op, name: str) -> str | None:
    if name in FIXED_DTYPES:
        return FIXED_DTYPES[name]
    stated = attr(op, "dtype")
    if stated and isinstance(stated, str) and not stated.startswith("Undefined"):
        return stated
    dtype = listed(op, 1 if name in ("where", "embedding") else 0)[0].type.dtype
    return "int64" if name == "sum" and dtype in ("bool", "int32") else dtype


def _side_results(op: Op, name: str, main: Type) -> list[Type]:
    shape: Sizes = list(main.shape or ())
    wide = "float32" if main.dtype in ("float16", "bfloat16") else main.dtype
    if name == "batch_norm":
        statistics = given(op, "Mean" if is_legacy(op) else "mean").type
        return [statistics] * 4 + [Type("uint8", (None,))]
    if name == "layer_norm":
        return [Type(wide, tuple(shape[: op.attr("begin_norm_axis")]))] * 2
    if name == "group_norm":
        return [Type(wide, (shape[0], op.attr("groups")))] * 2
    if name == "instance_norm":
        return [Type(wide, (size_product(shape[:2]),))] * 2
    if name == "dropout":
        return [Type("uint8", main.shape)]
    if name == "topk":
        return [Type("int64", main.shape)]
    if name == "resnet_unit":
        branch = [main, *[given(op, 4).type] * 4]
        return [Type("int32", window_shapes.bit_mask(shape)), *branch, *branch]
    if is_legacy(op) and name in ("reshape", "transpose", "squeeze", "unsqueeze", "flatten"):
        return [Type(main.dtype, (0, *input_sizes(op)))]
    return []


def _elementwise(op: Op) -> Sizes:
    shapes = [tuple(sizes_of(value)) for value in op.inputs]
    rank = max(map(len, shapes))
    return list(broadcast(stretch_plain, [aligned(op, shape, rank) for shape in shapes]))


def _matmul(op: Op) -> Sizes:
    left, right = input_sizes(op), input_sizes(op, 1)
    rows = left[-1:] if attr(op, "transpose_x") else left[-2:-1]
    columns = right[-2:-1] if attr(op, "transpose_y") else right[-1:]
    batch = list(broadcast(stretch_plain, [left[:-2], right[:-2]]))
    return batch + rows * (len(left) > 1) + columns * (len(right) > 1)


def _linear(op: Op) -> Sizes:
    return [*input_sizes(op)[:-1], input_sizes(op, 1)[not op.attr("transpose_weight")]]


def _fc(op: Op) -> Sizes:
    padding = 4 if op.attr("padding_weights") else 0
    return [*input_sizes(op)[: op.attr("in_num_col_dims")], given(op, 1).shape[1] - padding]


def _reduce(op: Op) -> Sizes:
    shape = input_sizes(op)
    axes, keeps = reduced_axes(op, len(shape)), attr(op, "keepdim")
    return [1 if i in axes else size for i, size in enumerate(shape) if keeps or i not in axes]


def _arg_extreme(op: Op) -> Sizes:
    shape, keeps = input_sizes(op), op.attr("keepdims")
    is_flat = op.attr("flatten") or not shape
    axes = range(len(shape)) if is_flat else [named_axes(op)[0] % len(shape)]
    return [1 if i in axes else size for i, size in enumerate(shape) if keeps or i not in axes]


def _topk(op: Op) -> Sizes:
    shape = input_sizes(op)
    shape[op.attr("axis")] = stated_sizes(op, "k")[0] if op.input(1) else op.attr("k")
    return shape


def _stated(op: Op) -> Sizes:
    has_operand = is_legacy(op) or kind(op) == "full_with_tensor"
    return stated_sizes(op, "shape") if has_operand else list(op.attr("shape"))


_FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(_LIKE_INPUT.split(), input_sizes),
    **dict.fromkeys(f"{_ARITHMETIC} {_COMPARISONS}".split(), _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(("full", "full_with_tensor", "assign_value", "data"), _stated),
    **dict.fromkeys(("shape", "shape64"), lambda op: [given(op).rank]),
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    **dict.fromkeys(("argmax", "argmin"), _arg_extreme),
    **movement_shapes.FORMULAS,
    **window_shapes.FORMULAS,
    "full_int_array": lambda op: [len(op.attr("value"))],
    "matmul_with_flatten": lambda op: [
        *input_sizes(op)[: op.attr("x_num_col_dims")],
        *input_sizes(op, 1)[op.attr("y_num_col_dims") :],
    ],
    "linear_v2": _linear,
    "fc": _fc,
    "add_n": lambda op: sizes_of(listed(op)[0]),
    "mean_all": lambda op: [],
    "cumsum": lambda op: [size_product(input_sizes(op))] if op.attr("flatten") else input_sizes(op),
    "embedding": lambda op: [*input_sizes(op), input_sizes(op, 1)[1]],
    "topk": _topk,
}


class PaddleInference(ShapeInference):
    """The facts of Paddle's ops."""

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        found = infer(site.block, site.op)
        for port, var in site.block.outputs(site.op).items():
            data = site.block.nodes[var]
            dtype, shape = found.get(port, Type())
            stated = data.get("shape")
            found[port] = Type(data.get("dtype") or dtype, shape if stated is None else stated)
        return {
            port: Fact(dtype, shape and _numbers(shape)) for port, (dtype, shape) in found.items()
        }

    def source(self, scope: Scope, var: Node) -> Fact:
        return scope.chosen(var)


def _numbers(shape: Any) -> Any:
    return tuple(size if isinstance(size, int) else None for size in shape)


INFERENCE = PaddleInference()
