"""Which Paddle ops can run in another layout, for the pass `layout`. It serves both formats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphlab.dialects.paddle.pir.ops import COMBINE, SPLIT
from graphlab.dialects.paddle.spelling import (
    LEGACY,
    PIR,
    REDUCTIONS,
    attr,
    given,
    is_legacy,
    kind,
    reduced_axes,
)
from graphlab.dialects.paddle.traits import LAYOUT_PERMS, keeps_statistics
from graphlab.errors import Decline
from graphlab.ir.adjacency import NodeData
from graphlab.ir.block import Block
from graphlab.ir.terms import Call
from graphlab.ir.values import Op, Value
from graphlab.ops.layout import (
    Changes,
    Movable,
    RankOf,
    ignoring_unit_axes,
    moved_axes,
    pins,
    reducing,
    remaining,
    result_pins,
)
from graphlab.ops.perms import Perm, as_perm, inverse, permuted

_FORMATS: dict[int, tuple[str, ...]] = {4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}

_UNARY = """abs acos acosh asin asinh assign atan atanh bitwise_not brelu ceil celu clip cos cosh
    dropout elu erf exp expm1 floor gelu hard_shrink hardshrink hardsigmoid hardswish hardtanh
    isfinite isinf isnan leaky_relu log log10 log1p log2 logical_not logsigmoid mish pow reciprocal
    relu relu6 round rsqrt scale selu sigmoid sign silu sin sinh softplus softshrink softsign sqrt
    square stanh swish tan tanh tanh_shrink thresholded_relu"""
_BROADCASTING = """add bitwise_and bitwise_or bitwise_xor divide elementwise_pow equal floor_divide
    greater_equal greater_than less_equal less_than logical_and logical_or logical_xor maximum
    minimum multiply not_equal remainder subtract where"""
# The element types that the CPU runtime transposes.
_PLAIN_TYPES = {"bool", "float32", "float64", "int32", "int64"}


def permutation(op: Op) -> Perm:
    """What a transpose does, or a transfer_layout between NCHW and NHWC."""
    if op.type != "transfer_layout":
        return as_perm(attr(op, "perm"))
    pair = op.attr("src_layout"), op.attr("dst_layout")
    if pair not in LAYOUT_PERMS or given(op).rank != 4:
        raise Decline("it is no transfer between NCHW and NHWC at rank 4")
    return LAYOUT_PERMS[pair]


def transfer(value: Value, perm: Perm, like: NodeData | None = None) -> Call:
    """A transfer_layout where the program had one for this; else a transpose, which always runs."""
    if like is not None and like["op"] == "transfer_layout":
        return Call(like["op"], (value,), like["attrs"])
    return (LEGACY if is_legacy(value) else PIR).transpose(value, perm=list(perm))


def unsqueeze(block: Block, value: Any, axes: list[int]) -> Call:
    """An op that adds axes of size 1."""
    return (LEGACY if block.dialect.by_slot else PIR).unsqueeze(value, axis=axes)


def reshape(value: Value, sizes: list[int]) -> Call:
    """A reshape."""
    return (LEGACY if is_legacy(value) else PIR).reshape(value, shape=sizes)


def movable(op: Op, rank_of: RankOf) -> Movable | None:
    """How the op runs in another layout, if it can. One that packs a list answers for its user."""
    op = list_user(op) or op
    describe = _MOVABLE.get(kind(op))
    if describe is None:
        return None
    if describe is _broadcasting:
        return describe(op, max(map(rank_of, op.inputs), default=0))
    packer = given(op).producer
    first = given(packer) if packer and packer.type == COMBINE else given(op)
    return describe(op, rank_of(first))


def list_user(op: Op) -> Op | None:
    """The op whose list this one packs or unpacks, if it serves only one."""
    if op.type not in (COMBINE, SPLIT):
        return None
    block = op.block
    packed = (block.results if op.type == COMBINE else block.operands)(op.node)
    if len(packed) != 1 or len(block.succ[packed[0]]) != 1 or packed[0] in block.protected:
        return None
    ends = (block.succ if op.type == COMBINE else block.pred)[packed[0]]
    return next((Op(block, node) for node in ends), None)


def _setting(op: Op, name: str, value: Any) -> Changes:
    """A change to an attribute that goes by its shared name."""
    if value == attr(op, name):
        return {}
    if not is_legacy(op):
        return {name: value}
    if name != "data_format" and len({slot for slot, _ in op.block.inputs(op.node)}) > 1:
        raise Decline(f"an input may override {name}")
    return dict(getattr(LEGACY, kind(op))(**{name: value}).keywords)


def _first(op: Op, rank: int, changes: Callable[[Perm], Changes], **more: Any) -> Movable:
    """The usual case: the first input and the first result follow the layout."""
    return Movable(op.node, rank, pins(op, 0), result_pins(op, 0), changes, **more)


def _has_one_result(op: Op) -> bool:
    """Whether the side results, which describe the input's layout, are unused."""
    return not any(side.is_output or op.block.succ[side.node] for side in op.outputs[1:])


def _unary(op: Op, rank: int) -> Movable | None:
    return _first(op, rank, lambda _: {}) if _has_one_result(op) else None


def _cast(op: Op, rank: int) -> Movable | None:
    return _unary(op, rank) if {given(op).type.dtype, op.out().type.dtype} <= _PLAIN_TYPES else None


def _broadcasting(op: Op, rank: int) -> Movable | None:
    # Comparisons have an `axis` too, but only some versions of Paddle heed it.
    align = "axis" if op.type.startswith("elementwise_") else None
    if not align and op.attr("axis", -1) != -1:
        return None
    return Movable(op.node, rank, pins(op), result_pins(op), align=align)


def _along_axes(op: Op, rank: int, name: str = "axis") -> Movable:
    axes = attr(op, name)
    if axes is None or op.attr("flatten"):
        raise Decline("it works along no axis")
    if isinstance(axes, list):
        return _first(op, rank, lambda perm: _setting(op, name, moved_axes(axes, perm)))
    return _first(op, rank, lambda perm: _setting(op, name, moved_axes([axes], perm)[0]))


def _of_list(op: Op, rank: int) -> Movable | None:
    """A concat or an add_n: its operands share a slot, or another op packs them."""
    found = _along_axes(op, rank) if kind(op) == "concat" else _first(op, rank, lambda _: {})
    if is_legacy(op):
        found.operands = [pin for pin in pins(op) if pin[1][0] == "X"]
        return found
    packer = given(op).producer
    if packer is None or list_user(packer) != op:
        return None
    found.operands, found.inner = pins(packer), [given(op).node]
    return found


def _split(op: Op, rank: int) -> Movable | None:
    found = _along_axes(op, rank)
    if is_legacy(op):
        found.results = result_pins(op)
        return found
    unpacker = next(iter(op.out().readers), None)
    if unpacker is None or list_user(unpacker) != op:
        return None
    found.results, found.inner = result_pins(unpacker), [op.out().node]
    return found


def _reduction(op: Op, rank: int) -> Movable:
    axes = reduced_axes(op, rank)

    def changes(perm: Perm) -> Changes:
        return {} if len(axes) == rank else _setting(op, "axis", sorted(moved_axes(axes, perm)))

    return reducing(_first(op, rank, changes), axes, attr(op, "keepdim"))


def _arg_reduction(op: Op, rank: int) -> Movable:
    return reducing(_along_axes(op, rank), [attr(op, "axis")], op.attr("keepdims"))


def _slice(op: Op, rank: int) -> Movable:
    axes, dropped = op.attr("axes"), op.attr("decrease_axis", [])
    if min(axes, default=0) < 0:
        raise Decline("the kernel does not count axes from the end")

    def changes(perm: Perm) -> Changes:
        return {"axes": moved_axes(axes, perm), "decrease_axis": moved_axes(dropped, perm)}

    return _first(op, rank, changes, kept=remaining(dropped, rank) if dropped else None)


def _pad(op: Op, rank: int) -> Movable:
    paddings = attr(op, "paddings")
    pairs = list(zip(paddings[::2], paddings[1::2]))
    return _first(
        op, rank, lambda p: {"paddings": [n for pair in permuted(pairs, p) for n in pair]}
    )


def _tile(op: Op, rank: int) -> Movable:
    repeats = attr(op, "repeat_times")
    return _first(op, rank, lambda p: _setting(op, "repeat_times", list(permuted(repeats, p))))


def _formatted(op: Op, rank: int) -> Movable | None:
    """An op with a data format: its channels come first or last, and it takes nothing else."""
    formats, stated = _FORMATS.get(rank, ()), attr(op, "data_format")
    if stated not in formats:
        return None
    to_last = (0, *range(2, rank), 1)
    flip, other = (to_last, formats[1]) if stated == formats[0] else (inverse(to_last), formats[0])

    def changes(perm: Perm) -> Changes:
        if perm != flip:
            raise Decline(f"{stated} can only become {other}")
        return _setting(op, "data_format", other)

    return _first(op, rank, changes)


def _pool(op: Op, rank: int) -> Movable | None:
    return _formatted(op, rank) if len(op.attr("paddings", ())) <= 2 * (rank - 2) else None


def _norm(op: Op, rank: int) -> Movable | None:
    trains = kind(op) == "batch_norm" and not keeps_statistics(op.attrs)
    return _formatted(op, rank) if rank == 4 and not trains else None


def _prelu(op: Op, rank: int) -> Movable | None:
    describe = {"all": _unary, "channel": _norm}.get(op.attr("mode"))
    return describe(op, rank) if describe and op.inputs[-1].rank == 1 else None


def _reshape(op: Op, rank: int) -> Movable | None:
    found = ignoring_unit_axes(op, rank)
    return found if found and 0 not in attr(op, "shape") and _has_one_result(op) else None


_MOVABLE: dict[str, Callable[[Op, int], Movable | None]] = {
    **dict.fromkeys(_UNARY.split(), _unary),
    **dict.fromkeys(_BROADCASTING.split(), _broadcasting),
    **dict.fromkeys((*REDUCTIONS, "logsumexp"), _reduction),
    **dict.fromkeys(("cumsum", "flip", "log_softmax", "softmax"), _along_axes),
    **dict.fromkeys(("argmax", "argmin"), _arg_reduction),
    **dict.fromkeys(("add_n", "concat"), _of_list),
    **dict.fromkeys(("split", "split_with_num"), _split),
    **dict.fromkeys(("pool2d", "pool3d"), _pool),
    **dict.fromkeys(("batch_norm", "group_norm"), _norm),
    **dict.fromkeys(("bilinear_interp", "nearest_interp", "pad3d"), _formatted),
    "cast": _cast,
    "pad": _pad,
    "prelu": _prelu,
    "reshape": _reshape,
    "slice": _slice,
    "tile": _tile,
}
