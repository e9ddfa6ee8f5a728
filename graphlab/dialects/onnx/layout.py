"""How the ONNX ops that no trait covers run in another layout."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from graphlab.dialects.onnx.dtypes import PLAIN_TYPES
from graphlab.dialects.onnx.schemas import opset
from graphlab.errors import Decline
from graphlab.ir.values import Op
from graphlab.ops.layout import (
    Changes,
    Movable,
    along_axes,
    changed,
    following,
    has_types,
    ignoring_unit_axes,
    moved_axes,
    setting,
    unary,
)
from graphlab.ops.perms import Perm, from_front, permuted


def cast_like(op: Op, rank: int) -> Movable | None:
    return unary(op, rank) if has_types(op, PLAIN_TYPES) else None


def gather(op: Op, rank: int) -> Movable | None:
    return along_axes(op, rank) if op.inputs[-1].rank == 1 else None


def softmax(op: Op, rank: int) -> Movable | None:
    if opset(op.block) >= 13:
        return along_axes(op, rank)
    # Before, all axes from `axis` on were flattened into one.
    (axis,) = from_front([op.attr("axis")], rank)

    def changes(perm: Perm) -> Changes:
        if min(perm[axis:]) != axis:
            raise Decline("other axes would be flattened")
        return {}

    return None if op.type == "Hardmax" else following(op, rank, changes)


def quantize(op: Op, rank: int) -> Movable | None:
    if op.attr("block_size") or not has_types(op, PLAIN_TYPES):
        return None
    return unary(op, rank) if list(op.inputs[1].shape) in ([], [1]) else along_axes(op, rank)


def resize(op: Op, rank: int) -> Movable | None:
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
            raise Decline("the CPU runtime cannot interpolate along these axes")
        if axes:
            return {"axes": moved_axes(axes, perm)}
        return changed(op, name, list(permuted(amounts, perm)))

    return following(op, rank, changes)


def _can_interpolate(op: Op, stretched: set[int], rank: int) -> bool:
    if op.attr("mode") == "nearest":
        return True
    if op.attr("antialias") or op.inputs[0].dtype != "float32":
        return False  # these have kernels for one layout, or kernels that round differently
    is_bilinear = rank == 4 and op.attr("mode") == "linear"
    return (rank in (4, 5) and not stretched & {0, 1}) or (is_bilinear and not stretched & {0, 3})


def flatten(op: Op, rank: int) -> Movable | None:
    found, axis = ignoring_unit_axes(op, rank), op.attr("axis")
    if found is None:
        return None

    def changes(perm: Perm) -> Changes:
        if set(perm[:axis]) != set(range(rank)[:axis]):
            raise Decline("axes would cross")
        return found.changes(perm)

    return replace(found, changes=changes)


def sliced(op: Op, rank: int) -> Movable:
    axes = op.attr("axes") or range(len(op.attr("starts")))
    index = op.input("starts") if "starts" not in op.block.signature(op.type).attrs else None

    def changes(perm: Perm) -> Changes:
        found = changed(op, "axes", moved_axes(axes, perm))
        # The axes have the element type of the other indices.
        return {key: np.asarray(new, index.dtype) for key, new in found.items()} if index else found

    return following(op, rank, changes)


def pad(op: Op, rank: int) -> Movable:
    if op.attr("axes"):
        return along_axes(op, rank, "axes")
    pads = op.attr("pads", [])
    before, after = pads[:rank], pads[rank:]
    return setting(op, rank, "pads", lambda perm: [*permuted(before, perm), *permuted(after, perm)])
