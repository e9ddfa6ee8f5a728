"""The result types of Paddle's ops, for both formats and without Paddle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

from graphlab.dialects.broadcasting import broadcast, stretch_plain
from graphlab.dialects.paddle import window_shapes
from graphlab.dialects.paddle.spelling import (
    REDUCTIONS,
    aligned,
    attr,
    entries,
    given,
    is_legacy,
    kind,
    listed,
    named_axes,
    reduced_axes,
)
from graphlab.dialects.paddle.traits import FIXED_DTYPES, LAYOUT_PERMS
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import Type
from graphlab.ir.handles import Op, Value

Sizes = list[Any]  # each an int, or else unknown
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
        return [] if maker is None else _items(maker)
    if name == "split" and is_legacy(op):
        return _items(op)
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


def sizes_of(value: Value) -> Sizes:
    """A value's shape as a plain list. Declines if even its rank is unknown."""
    return list((value.type.shape or ())[: value.rank])


def _shape(op: Op, key: Any = 0) -> Sizes:
    return sizes_of(given(op, key))


def _product(sizes: Sizes) -> int | None:
    return prod(sizes) if all(isinstance(size, int) for size in sizes) else None


def _total(sizes: Sizes) -> int | None:
    return sum(sizes) if all(isinstance(size, int) for size in sizes) else None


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
        return [Type(wide, (_product(shape[:2]),))] * 2
    if name == "dropout":
        return [Type("uint8", main.shape)]
    if name == "topk":
        return [Type("int64", main.shape)]
    if name == "resnet_unit":
        branch = [main, *[given(op, 4).type] * 4]
        return [Type("int32", window_shapes.bit_mask(shape)), *branch, *branch]
    if is_legacy(op) and name in ("reshape", "transpose", "squeeze", "unsqueeze", "flatten"):
        return [Type(main.dtype, (0, *_shape(op)))]
    return []


def _elementwise(op: Op) -> Sizes:
    shapes = [tuple(sizes_of(value)) for value in op.inputs]
    rank = max(map(len, shapes))
    return list(broadcast(stretch_plain, [aligned(op, shape, rank) for shape in shapes]))


def _matmul(op: Op) -> Sizes:
    left, right = _shape(op), _shape(op, 1)
    rows = left[-1:] if attr(op, "transpose_x") else left[-2:-1]
    columns = right[-2:-1] if attr(op, "transpose_y") else right[-1:]
    batch = list(broadcast(stretch_plain, [left[:-2], right[:-2]]))
    return batch + rows * (len(left) > 1) + columns * (len(right) > 1)


def _fc(op: Op) -> Sizes:
    padding = 4 if op.attr("padding_weights") else 0
    return [*_shape(op)[: op.attr("in_num_col_dims")], given(op, 1).shape[1] - padding]


def _sizes_or_unknown(op: Op, name: str) -> Sizes:
    return [None if isinstance(entry, Value) else entry for entry in entries(op, name)]


def _reshape(op: Op) -> Sizes:
    wanted, source = _sizes_or_unknown(op, "shape"), given(op).type.shape
    if source is None:
        return [size or None for size in wanted]
    result = [source[i] if size == 0 and i < len(source) else size for i, size in enumerate(wanted)]
    if -1 in wanted:
        # A size that is copied stands on both sides, so it need not be known.
        total = _product([size for i, size in enumerate(source) if wanted[i : i + 1] != [0]])
        others = _product([size for size in wanted if size not in (0, -1)])
        result[wanted.index(-1)] = None if total is None or not others else total // others
    return result


def squeezed_axes(op: Op) -> list[int]:
    """The axes that a squeeze removes: of those it names, only the ones of size 1."""
    shape = given(op).shape
    named = {axis % len(shape) for axis in named_axes(op) if shape} or range(len(shape))
    return [axis for axis in sorted(named) if shape[axis] == 1]


def _squeeze(op: Op) -> Sizes:
    gone = squeezed_axes(op)
    return [size for axis, size in enumerate(_shape(op)) if axis not in gone]


def unsqueezed_axes(op: Op) -> list[int]:
    """The axes of an unsqueeze's result that are new. Paddle inserts them one after another."""
    is_new = [False] * given(op).rank
    for axis in named_axes(op):
        is_new.insert(axis % (len(is_new) + 1), True)
    return [axis for axis, new in enumerate(is_new) if new]


def _unsqueeze(op: Op) -> Sizes:
    shape = _shape(op)
    for axis in unsqueezed_axes(op):
        shape.insert(axis, 1)
    return shape


def _flatten(op: Op) -> Sizes:
    shape = _shape(op) or [1]
    start, stop = (op.attr(name) % len(shape) for name in ("start_axis", "stop_axis"))
    return [*shape[:start], _product(shape[start : stop + 1]), *shape[stop + 1 :]]


def _transfer_layout(op: Op) -> Sizes:
    shape, layouts = _shape(op), (op.attr("src_layout"), op.attr("dst_layout"))
    if layouts[0] == layouts[1]:
        return shape
    return [shape[axis] for axis in LAYOUT_PERMS[layouts]]


def _concat(op: Op) -> Sizes:
    columns = [list(sizes) for sizes in zip(*map(sizes_of, listed(op)), strict=True)]
    result = [next((size for size in sizes if isinstance(size, int)), None) for sizes in columns]
    axis = named_axes(op)[0]
    result[axis] = _total(columns[axis])
    return result


def _stack(op: Op) -> Sizes:
    parts = listed(op)
    shape = sizes_of(parts[0])
    shape.insert(op.attr("axis") % (len(shape) + 1), len(parts))
    return shape


def _items(op: Op) -> list[Type]:
    """The types in the list that an op gives."""
    if kind(op) == "builtin.combine":
        return [value.type for value in op.inputs]
    if kind(op) not in ("split", "split_with_num"):
        return []
    shape, axis = _shape(op), named_axes(op)[0] % given(op).rank
    whole, number = shape[axis], op.attr("num")
    if number:
        sections = [whole // number if isinstance(whole, int) else None] * number
    else:
        sections = _sizes_or_unknown(op, "sections")
        if -1 in sections:
            rest = _total([whole, *(size and -size for size in sections if size != -1)])
            sections[sections.index(-1)] = rest
    dtype = given(op).type.dtype
    return [Type(dtype, (*shape[:axis], size, *shape[axis + 1 :])) for size in sections]


def _slice(op: Op) -> Sizes:
    shape = _shape(op)
    bounds = (_sizes_or_unknown(op, name) for name in ("starts", "ends"))
    for axis, start, end in zip(op.attr("axes"), *bounds, strict=True):
        is_known = all(isinstance(number, int) for number in (shape[axis], start, end))
        shape[axis] = len(range(shape[axis])[start:end]) if is_known else None
    dropped = {axis % len(shape) for axis in op.attr("decrease_axis", [])}
    return [size for axis, size in enumerate(shape) if axis not in dropped]


def _reduce(op: Op) -> Sizes:
    shape = _shape(op)
    axes, keeps = reduced_axes(op, len(shape)), attr(op, "keepdim")
    return [1 if i in axes else size for i, size in enumerate(shape) if keeps or i not in axes]


def _arg_extreme(op: Op) -> Sizes:
    shape, keeps = _shape(op), op.attr("keepdims")
    axes = (
        range(len(shape)) if op.attr("flatten") or not shape else [named_axes(op)[0] % len(shape)]
    )
    return [1 if i in axes else size for i, size in enumerate(shape) if keeps or i not in axes]


def _expand(op: Op) -> Sizes:
    wanted, source = _sizes_or_unknown(op, "shape"), _shape(op)
    source = [1] * (len(wanted) - len(source)) + source
    return [old if new == -1 else new for old, new in zip(source, wanted, strict=True)]


def _tile(op: Op) -> Sizes:
    shape, times = _shape(op), _sizes_or_unknown(op, "repeat_times")
    rank = max(len(shape), len(times))
    pairs = zip([1] * (rank - len(shape)) + shape, [1] * (rank - len(times)) + times)
    return [_product(list(pair)) for pair in pairs]


def _gather(op: Op) -> Sizes:
    shape = _shape(op)
    axis = named_axes(op)[0] % len(shape)
    return [*shape[:axis], *_shape(op, 1)[:1], *shape[axis + 1 :]]


def _topk(op: Op) -> Sizes:
    shape = _shape(op)
    shape[op.attr("axis")] = _sizes_or_unknown(op, "k")[0] if op.input(1) else op.attr("k")
    return shape


def _stated(op: Op) -> Sizes:
    has_operand = is_legacy(op) or kind(op) == "full_with_tensor"
    return _sizes_or_unknown(op, "shape") if has_operand else list(op.attr("shape"))


_FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(_LIKE_INPUT.split(), _shape),
    **dict.fromkeys(f"{_ARITHMETIC} {_COMPARISONS}".split(), _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(("full", "full_with_tensor", "assign_value", "data"), _stated),
    **dict.fromkeys(("shape", "shape64"), lambda op: [given(op).rank]),
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    **dict.fromkeys(("argmax", "argmin"), _arg_extreme),
    **window_shapes.FORMULAS,
    "full_int_array": lambda op: [len(op.attr("value"))],
    "matmul_with_flatten": lambda op: [
        *_shape(op)[: op.attr("x_num_col_dims")],
        *_shape(op, 1)[op.attr("y_num_col_dims") :],
    ],
    "linear_v2": lambda op: [*_shape(op)[:-1], _shape(op, 1)[not op.attr("transpose_weight")]],
    "fc": _fc,
    "add_n": lambda op: sizes_of(listed(op)[0]),
    "mean_all": lambda op: [],
    "cumsum": lambda op: [_product(_shape(op))] if op.attr("flatten") else _shape(op),
    "embedding": lambda op: [*_shape(op), _shape(op, 1)[1]],
    "transpose": lambda op: [_shape(op)[axis] for axis in attr(op, "perm")],
    "transfer_layout": _transfer_layout,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "flatten": _flatten,
    "concat": _concat,
    "stack": _stack,
    "slice": _slice,
    "expand": _expand,
    "tile": _tile,
    "gather": _gather,
    "topk": _topk,
}
