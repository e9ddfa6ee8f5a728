"""Moves a Pad with zeros into the op after it, which can pad by itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphlab.dialects.onnx.rules.predicates import is_all, needs_opset, rank, require
from graphlab.ir.terms import op
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import fact_of
from graphlab.passes.rules.define import guarded_rule
from graphlab.rewrite.match.result import Match


def _joint_pads(pad: Op, window: Op, number_of_axes: int) -> list[int]:
    """The padding of a windowed op once it does the work of the Pad before it too."""
    fill = pad.input(2)
    is_zero = is_all(fill, 0) if fill is not None else not pad.attr("value")
    require(pad.attr("mode") == "constant" and is_zero, "it pads with something else than zeros")
    padding = window.attr("auto_pad")
    require(padding in ("NOTSET", "VALID"), f"the {window.type} works out its own padding")
    every_axis = range(number_of_axes)
    axes, amounts = pad.attr("axes", every_axis), pad.attr("pads", ())
    is_named = all(-len(every_axis) <= axis < len(every_axis) for axis in axes)
    require(is_named and len(amounts) == 2 * len(axes), "the amounts do not fit the axes")
    sides = np.zeros((2, number_of_axes), np.int64)
    sides[:, list(axes)] = np.reshape(amounts, (2, len(axes)))
    require(not sides[:, :2].any(), "it pads the batch or the channels")
    require((sides >= 0).all(), "it crops")
    added = sides[:, 2:].ravel().tolist()
    own = window.attr("pads") if padding == "NOTSET" else [0] * len(added)
    require(len(own) == len(added), f"the padding of the {window.type} does not fit its rank")
    return [ours + theirs for ours, theirs in zip(added, own)]


fold_pad = guarded_rule(
    "fold_pad",
    pattern=lambda x, w, amounts=None, fill=None, axes=None, b=None: op.Conv(
        op.Pad(x, amounts, fill, axes), w, b
    ),
    replace=lambda x, w, match: match.root.like(
        {0: x}, pads=_joint_pads(match["Pad"], match.root, rank(w)), auto_pad=None
    ),
    shared=True,
    description="A Conv pads with zeros by itself. A Pad before it joins its own padding if that "
    "adds only zeros, and only along the spatial axes.",
)


def _may_overhang(x: Value, pool: Op, pads: list[int]) -> bool:
    """Whether a window may be longer than a padded axis. onnxruntime then still makes one."""
    kernel = pool.attr("kernel_shape", ())
    count = len(kernel)
    sizes = (fact_of(x.block, x.node).shape or ())[2:] or (None,) * count
    strides, dilations = (pool.attr(name) or [1] * count for name in ("strides", "dilations"))
    axes = zip(sizes, kernel, strides, dilations, pads, pads[count:])
    for size, length, stride, dilation, before, after in axes:
        spare = (size if type(size) is int else 1) + before + after - (length - 1) * dilation - 1
        if spare < 0 and (type(size) is int or stride > 1):
            return True
    return False


def _padded_average(x: Value, match: Match) -> Any:
    needs_opset(x, 7, "an AveragePool that counts its padding")
    pool, kernel = match.root, match.root.attr("kernel_shape", ())
    pads = _joint_pads(match["Pad"], pool, len(kernel) + 2)
    counts_all = pool.attr("count_include_pad") or not any(pool.attr("pads", ()))
    require(counts_all, "the average leaves out its own padding, but not that of the Pad")
    is_short = _may_overhang(x, pool, pads)
    require(not pool.attr("ceil_mode") and not is_short, "a window may reach past the padding")
    require(all(n < size for n, size in zip(pads, kernel * 2)), "a window could hold only padding")
    return pool.like({0: x}, pads=pads, count_include_pad=1, auto_pad=None)


pad_average_pool = guarded_rule(
    "pad_average_pool",
    pattern=lambda x, amounts=None, fill=None, axes=None: op.AveragePool(
        op.Pad(x, amounts, fill, axes)
    ),
    replace=_padded_average,
    shared=True,
    description="An AveragePool that counts its padding averages over zeros there, just as after "
    "a Pad. A MaxPool does not pad with zeros, so its Pad stays.",
)

RULES = [fold_pad, pad_average_pool]
