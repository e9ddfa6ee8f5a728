"""One vocabulary for both Paddle formats, so that a rule or a shape formula is written once.

Ops and attributes go by their PIR names. The tables say what the legacy format calls them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from graphlab.dialects.paddle.effects import bare
from graphlab.dialects.paddle.files.schema import DTYPE_CODES, DTYPES
from graphlab.errors import Decline
from graphlab.ir.adjacency import Port
from graphlab.ir.graph import slot_of
from graphlab.ir.terms import Call
from graphlab.ir.values import Op, Value

T = TypeVar("T")
REDUCTIONS = ("mean", "sum", "max", "min", "prod", "all", "any")
CONVOLUTIONS = ("conv2d", "depthwise_conv2d", "conv3d")
TRANSPOSED_CONVOLUTIONS = ("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose")

# The first spelling is the one that new ops get.
_LEGACY_TYPES = {
    "add": "elementwise_add",
    "subtract": "elementwise_sub",
    "multiply": "elementwise_mul",
    "divide": "elementwise_div",
    "maximum": "elementwise_max",
    "minimum": "elementwise_min",
    "remainder": "elementwise_mod",
    "floor_divide": "elementwise_floordiv",
    "add_n": "sum",
    "matmul": "matmul_v2|matmul",
    "matmul_with_flatten": "mul",
    "reshape": "reshape2|reshape",
    "transpose": "transpose2|transpose",
    "squeeze": "squeeze2",
    "unsqueeze": "unsqueeze2",
    "flatten": "flatten_contiguous_range",
    "expand": "expand_v2",
    "expand_v1": "expand",
    "flatten_v1": "flatten",
    "full": "fill_constant",
    "full_like": "fill_any_like",
    "hardswish": "hard_swish",
    "hardsigmoid": "hard_sigmoid",
    "embedding": "lookup_table_v2",
    "topk": "top_k_v2",
    "argmax": "arg_max",
    "argmin": "arg_min",
    "nearest_interp": "nearest_interp_v2",
    "bilinear_interp": "bilinear_interp_v2",
    "mean_all": "mean",
    "one_hot": "one_hot_v2",
    "one_hot_v1": "one_hot",
    **{kind: f"reduce_{kind}" for kind in REDUCTIONS},
}
LEGACY_KINDS = {name: kind for kind, names in _LEGACY_TYPES.items() for name in names.split("|")}
_PIR_TYPES = {"batch_norm": "batch_norm_|batch_norm", "shape": "shape64|shape"}

_LAYOUT = {"data_format": "data_layout"}
_AFFINE = {"scale": "Scale", "bias": "Bias"}
LEGACY_KEYWORDS = {
    "matmul_v2": {"transpose_x": "trans_x", "transpose_y": "trans_y"},
    "matmul": {"transpose_x": "transpose_X", "transpose_y": "transpose_Y"},
    "batch_norm": {**_LAYOUT, **_AFFINE, "mean": "Mean", "variance": "Variance"},
    "group_norm": _LAYOUT,
    "nearest_interp_v2": _LAYOUT,
    "bilinear_interp_v2": _LAYOUT,
    "dropout": {"p": "dropout_prob", "mode": "dropout_implementation"},
    **{name: {"axis": "axes"} for name in ("squeeze", "squeeze2", "unsqueeze", "unsqueeze2")},
    **{name: {"perm": "axis"} for name in ("transpose", "transpose2")},
    "cast": {"dtype": "out_dtype"},
    "pow": {"y": "factor"},
    "pad3d": {"pad_value": "value"},
    "pool2d": {"kernel_size": "ksize"},
    **{
        f"reduce_{kind}": {"axis": "dim", "keepdim": "keep_dim", "dtype": "out_dtype"}
        for kind in REDUCTIONS
    },
}
# Legacy input slots that win over a list of sizes, the strongest first.
_OVERRIDES = {
    "shape": ("ShapeTensor", "Shape", "ShapeTensorList", "expand_shapes_tensor"),
    "starts": ("StartsTensor", "StartsTensorList"),
    "ends": ("EndsTensor", "EndsTensorList"),
    "sections": ("SectionsTensorList",),
    "repeat_times": ("RepeatTimes", "repeat_times_tensor"),
    "k": ("K",),
}


class Spelling:
    """Stands in for `op` in a rule for both formats: `op.add` is `elementwise_add` or `add`.

    >>> LEGACY.mean("x", axis=[1])
    reduce_mean('x', dim=[1])
    """

    def __init__(self, is_legacy: bool) -> None:
        self.is_legacy = is_legacy
        self._types = _LEGACY_TYPES if is_legacy else _PIR_TYPES

    def __getattr__(self, kind: str) -> Callable[..., Call]:
        if kind.startswith("_"):
            raise AttributeError(kind)
        return self._maker(self._types.get(kind, kind).split("|")[0])

    def either(self, *kinds: str) -> Callable[..., Call]:
        """For patterns: any of these ops, in any of its spellings."""
        return self._maker("|".join(self._types.get(kind, kind) for kind in kinds))

    def _maker(self, op_type: str) -> Callable[..., Call]:
        names = LEGACY_KEYWORDS.get(op_type, {}) if self.is_legacy else {}

        def make(*args: object, **keywords: object) -> Call:
            if self.is_legacy and isinstance(dtype := keywords.get("dtype"), str):
                keywords["dtype"] = DTYPE_CODES[dtype]
            return Call(op_type, args, {names.get(k, k): v for k, v in keywords.items()})

        return make


LEGACY = Spelling(is_legacy=True)
PIR = Spelling(is_legacy=False)


def is_legacy(op: Op | Value) -> bool:
    """Whether an op or a value belongs to a legacy program."""
    return op.block.dialect.by_slot


def kind(op: Op) -> str:
    """The op's name in the shared vocabulary. An in-place op has that of its plain twin."""
    return LEGACY_KINDS.get(op.type, op.type) if is_legacy(op) else bare(op.type)


def own_name(op: Op, name: str) -> str:
    """What the op's own format calls an attribute."""
    return LEGACY_KEYWORDS.get(op.type, {}).get(name, name)


def attr(op: Op, name: str) -> Any:
    """An attribute by its shared name, or None. Declines if it is known only at run time."""
    if not is_legacy(op):
        return op.attr(name)
    value = op.attr(own_name(op, name))
    return DTYPES.get(value) if name == "dtype" and isinstance(value, int) else value


def overriding_slot(op: Op, name: str) -> str | None:
    """The input that gives a list of sizes in the place of the attribute, if the op has one."""
    ports = op.block.inputs(op.node)
    if is_legacy(op):
        return next((slot for slot in _OVERRIDES.get(name, ()) if (slot, 0) in ports), None)
    return name if op.block.signature(op.type).operand_attrs.get(name) in ports else None


def listed(op: Op, key: Port = 0) -> list[Value]:
    """The values of a list input, whether they share a slot or a `combine` packs them."""
    first = op.input(key)
    if first is None:
        return []
    if not is_legacy(op):
        maker = first.producer
        return maker.inputs if maker and kind(maker) == "builtin.combine" else [first]
    slot = slot_of(op.block.signature(op.type).input_port(key))
    edges = sorted(edge for edge in op.block.inputs(op.node).items() if slot_of(edge[0]) == slot)
    return [Value(op.block, var) for _, var in edges]


def entries(op: Op, name: str) -> list[int | Value]:
    """A list of sizes, with the value that holds each one that is computed at run time."""
    slot = overriding_slot(op, name)
    if slot is None:
        return list(attr(op, name))
    parts = listed(op, slot)
    if len(parts) == 1 and (maker := parts[0].producer) and kind(maker) in ("stack", "concat"):
        parts = listed(maker)
    found: list[int | Value] = []
    for part in parts:
        if part.is_constant:
            found += part.value.reshape(-1).tolist()
        else:
            found += [part] * (int(part.shape[0]) if part.rank else 1)
    return found


def given(op: Op, key: Port = 0) -> Value:
    """An input that the op cannot do without."""
    value = op.input(key)
    if value is None:
        raise Decline(f"{op.block.describe(op.node)} lacks its input {key!r}", "inputs", op.node)
    return value


def channel_axis(op: Op, rank: int) -> int:
    """The axis that an op with a data format takes for the channels."""
    return rank - 1 if attr(op, "data_format") in ("NHWC", "NDHWC", "NLC") else 1


def window_paddings(op: Op, spatial: int = 2) -> list[int] | None:
    """A window's padding as [before, after] for each axis in turn; None if it is "SAME"."""
    algorithm, paddings = attr(op, "padding_algorithm"), attr(op, "paddings")
    if algorithm == "SAME":
        return None
    if algorithm == "VALID":
        return [0] * 2 * spatial
    return [side for side in paddings for _ in range(2 if len(paddings) == spatial else 1)]


def aligned(op: Op, shape: tuple[T, ...], rank: int) -> tuple[T | int, ...]:
    """An operand's shape as an elementwise op lines it up with a result of this rank."""
    spare = rank - len(shape)
    axis = op.attr("axis", -1) if spare else -1
    before = spare if axis == -1 else axis
    # Comparisons have an `axis` too, but only some versions of Paddle heed it.
    if not 0 <= before <= spare or (before != spare and not op.type.startswith("elementwise_")):
        raise Decline(f"the operands of {op.block.describe(op.node)} do not line up")
    return (1,) * before + tuple(shape) + (1,) * (spare - before)
