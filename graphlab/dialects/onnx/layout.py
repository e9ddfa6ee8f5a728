"""Which ONNX ops can run in another layout, for the pass `layout`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphlab.dialects.onnx.dtypes import PLAIN_TYPES
from graphlab.dialects.onnx.schemas import opset
from graphlab.dialects.onnx.shapes.elementwise import (
    BROADCASTING,
    COMPARING,
    FIRST_BROADCASTING_OPSET,
)
from graphlab.dialects.onnx.shapes.layers import REDUCTIONS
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
    result_pins,
)
from graphlab.ops.perms import Perm, as_perm, from_front, permuted

TRANSFERS = ("Transpose",)

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Clip Cos Cosh Elu Erf Exp
    Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""


def permutation(op: Op) -> Perm:
    """What a Transpose does."""
    return as_perm(op.attr("perm"))


def transfer(value: Value, perm: Perm, like: NodeData | None = None) -> Call:
    """A new Transpose."""
    return Call("Transpose", (value,), {"perm": list(perm)})


def unsqueeze(block: Block, value: Any, axes: list[int]) -> Call:
    """An Unsqueeze, whose axes are an attribute or an input as the opset has it."""
    if "axes" in block.signature("Unsqueeze").attrs:
        return Call("Unsqueeze", (value,), {"axes": axes})
    return Call("Unsqueeze", (value, np.array(axes, np.int64)), {})


def reshape(value: Value, sizes: list[int]) -> Call:
    """A Reshape."""
    return Call("Reshape", (value, np.array(sizes, np.int64)), {})


def movable(op: Op, rank_of: RankOf) -> Movable | None:
    """How the op runs in another layout, if it can."""
    describe = _MOVABLE.get(op.type)
    if describe is None or not op.block.signature(op.type).closed or not op.inputs:
        return None
    return describe(
        op, max(map(rank_of, op.inputs if describe is _broadcasting else op.inputs[:1]))
    )


def _first(op: Op, rank: int, changes: Callable[[Perm], Changes]) -> Movable:
    """The usual case: the first input and all results follow the layout."""
    return Movable(op.node, rank, pins(op, 0), result_pins(op), changes)


def _setting(op: Op, name: str, value: Any) -> Changes:
    """A change to what is an attribute in old opsets and an input in new ones."""
    signature = op.block.signature(op.type)
    if name in signature.attrs:
        return {name: value}
    given = op.input(name)
    old = None if given is None else given.value
    new = np.array(value, np.int64 if old is None else old.dtype)
    if old is not None and np.array_equal(old, new):
        return {}
    return {(op.node, signature.input_port(name)): new}


def _unary(op: Op, rank: int) -> Movable:
    return Movable(op.node, rank, pins(op, 0), result_pins(op))


def _cast(op: Op, rank: int) -> Movable | None:
    is_plain = {op.inputs[0].type.dtype, op.out().type.dtype} <= PLAIN_TYPES
    return _unary(op, rank) if is_plain else None


def _broadcasting(op: Op, rank: int) -> Movable | None:
    if opset(op.block) < FIRST_BROADCASTING_OPSET:  # operands were lined up by attributes
        return None
    return Movable(op.node, rank, pins(op), result_pins(op))


def _along_axis(op: Op, rank: int) -> Movable:
    axis = op.attr("axis", 0)
    return _first(op, rank, lambda perm: _setting(op, "axis", moved_axes([axis], perm)[0]))


def _concat(op: Op, rank: int) -> Movable:
    found = _along_axis(op, rank)
    found.operands = pins(op)
    return found if op.attr("axis") is not None else _refuse("it states no axis")


def _gather(op: Op, rank: int) -> Movable | None:
    return _along_axis(op, rank) if op.inputs[-1].rank == 1 else None


def _softmax(op: Op, rank: int) -> Movable | None:
    if opset(op.block) >= 13:
        return _along_axis(op, rank)
    # Before, all axes from `axis` on were flattened into one.
    (axis,) = from_front([op.attr("axis")], rank)

    def changes(perm: Perm) -> Changes:
        return {} if min(perm[axis:]) == axis else _refuse("other axes would be flattened")

    return None if op.type == "Hardmax" else _first(op, rank, changes)


def _quantize(op: Op, rank: int) -> Movable | None:
    if op.attr("block_size") or not _cast(op, rank):
        return None
    return _unary(op, rank) if list(op.inputs[1].shape) in ([], [1]) else _along_axis(op, rank)


def _reduction(op: Op, rank: int) -> Movable:
    axes = op.attr("axes")
    if not axes:
        found = _unary(op, rank)
        return found if op.attr("noop_with_empty_axes") else reducing(found, range(rank), True)
    found = _first(op, rank, lambda perm: _setting(op, "axes", sorted(moved_axes(axes, perm))))
    return reducing(found, axes, op.attr("keepdims"))


def _arg_reduction(op: Op, rank: int) -> Movable:
    return reducing(_along_axis(op, rank), [op.attr("axis")], op.attr("keepdims"))


def _squeeze(op: Op, rank: int) -> Movable | None:
    return _reduction(op, rank) if op.attr("axes") else None


def _slice(op: Op, rank: int) -> Movable:
    axes = op.attr("axes") or range(len(op.attr("starts")))
    index = op.input("starts") if "starts" not in op.block.signature(op.type).attrs else None

    def changes(perm: Perm) -> Changes:
        found = _setting(op, "axes", moved_axes(axes, perm))
        # The axes have the element type of the other indices.
        return {key: new.astype(index.dtype) for key, new in found.items()} if index else found

    return _first(op, rank, changes)


def _pairs(values: Sequence[Any], perm: Perm) -> list[Any]:
    """A list of all the beginnings and then all the ends, permuted."""
    return [*permuted(values[: len(perm)], perm), *permuted(values[len(perm) :], perm)]


def _pad(op: Op, rank: int) -> Movable:
    if axes := op.attr("axes"):
        return _first(op, rank, lambda perm: _setting(op, "axes", moved_axes(axes, perm)))
    pads = op.attr("pads", [])
    return _first(op, rank, lambda perm: _setting(op, "pads", _pairs(pads, perm)))


def _tile(op: Op, rank: int) -> Movable:
    repeats = op.attr("repeats", [])
    return _first(op, rank, lambda p: _setting(op, "repeats", permuted(repeats, p)))


def _resize(op: Op, rank: int) -> Movable | None:
    if op.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    name = "scales" if op.attr("scales") else "sizes"
    amounts, axes = op.attr(name), op.attr("axes")
    listed = from_front(axes or range(rank), rank)
    if not amounts or len(amounts) != len(listed):
        return None
    unchanged = [1] * rank if name == "scales" else op.inputs[0].type.shape or [None] * rank
    stretched = [axis for axis, amount in zip(listed, amounts) if amount != unchanged[axis]]
    if op.attr("keep_aspect_ratio_policy", "stretch") != "stretch":
        stretched = listed

    def changes(perm: Perm) -> Changes:
        if not _can_interpolate(op, set(moved_axes(stretched, perm)), rank):
            _refuse("the CPU runtime cannot interpolate along these axes")
        if axes:
            return {"axes": moved_axes(axes, perm)}
        return _setting(op, name, list(permuted(amounts, perm)))

    return _first(op, rank, changes)


def _can_interpolate(op: Op, stretched: set[int], rank: int) -> bool:
    if op.attr("mode") == "nearest":
        return True
    if op.attr("antialias") or op.inputs[0].dtype != "float32":
        return False  # these have kernels for one layout, or kernels that round differently
    is_bilinear = rank == 4 and op.attr("mode") == "linear"
    return (rank in (4, 5) and not stretched & {0, 1}) or (is_bilinear and not stretched & {0, 3})


def _reshape(op: Op, rank: int) -> Movable | None:
    found = ignoring_unit_axes(op, rank)
    copies_a_size = found and not op.attr("allowzero") and 0 in op.attr("shape", [0])
    return None if copies_a_size else found


def _flatten(op: Op, rank: int) -> Movable | None:
    found, axis = ignoring_unit_axes(op, rank), op.attr("axis")
    if found is None:
        return None
    keeps_order, front = found.changes, set(range(rank)[:axis])
    found.changes = lambda p: keeps_order(p) if set(p[:axis]) == front else _refuse("axes cross")
    return found


def _refuse(why: str) -> Any:
    raise Decline(why)


_MOVABLE: dict[str, Callable[[Op, int], Movable | None]] = {
    **dict.fromkeys(_UNARY.split(), _unary),
    **dict.fromkeys((*BROADCASTING, *COMPARING, "Where"), _broadcasting),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("CumSum", "LpNormalization", "Split", "TopK"), _along_axis),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantize),
    **dict.fromkeys(("ArgMax", "ArgMin"), _arg_reduction),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Concat": _concat,
    "Flatten": _flatten,
    "Gather": _gather,
    "Pad": _pad,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Tile": _tile,
}
