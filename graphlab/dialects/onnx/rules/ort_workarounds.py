"""Respells the two ops whose sizes onnxruntime's load-time check and its kernels disagree on.

While a computed shape hides the sizes from the check, such a model loads. Once that shape is a
constant it would not, so these rules say the same in a way that has only one reading.
"""

from __future__ import annotations

from graphlab.dialects.onnx.schemas import opset
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Value
from graphlab.ops.inference import fact_of
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import require
from graphlab.rewrite.match.result import Match


@replaces(lambda x: (op.MaxPool | op.AveragePool)(x, ceil_mode=1))
def floor_pool(x: Value, match: Match) -> Term:
    """A pool that rounds up drops a last window that would start in the padding. Rounding down says
    so too, and in a way that shape inference before opset 22 agrees with."""
    pool, sizes = match.root, (fact_of(x.block, x.node).shape or ())[2:]
    require(opset(x.block) < 22, "from opset 22 on, the check drops such a window too")
    require(pool.attr("auto_pad") in ("NOTSET", "VALID"), "it works out its own padding")
    kernel, strides, pads = pool.attr("kernel_shape"), pool.attr("strides"), list(pool.attr("pads"))
    require(len(sizes) == len(kernel) == len(strides) == len(pads) // 2, "its rank is not known")
    dilations = pool.attr("dilations", [1] * len(sizes))
    is_disputed = False
    for axis, size in enumerate(sizes):
        require(type(size) is int or strides[axis] == 1, "a size is not fixed")
        if type(size) is not int:
            continue
        before, after = pads[axis :: len(sizes)]
        room = size + before + after - (kernel[axis] - 1) * dilations[axis] - 1
        overhang = -room % strides[axis]
        require(room >= 0, "the kernel is larger than the input")
        if overhang and room + overhang >= size + before:
            is_disputed = True
        elif overhang:
            fits = after + overhang < kernel[axis] and not pool.attr("count_include_pad")
            require(fits, "more padding cannot stand in for rounding up")
            pads[axis + len(sizes)] += overhang
    require(is_disputed, "no window starts in the padding")
    return pool.like(ceil_mode=None, pads=pads, auto_pad=None)


@replaces(lambda x, starts, ends, steps, axes=None: op.Slice(x, starts, ends, axes, steps))
def backward_slice(ends: Value, steps: Value, match: Match) -> Term:
    """onnxruntime runs a backward Slice that ends at the largest integer to the front. The smallest
    integer says so too, and in a way that shape inference agrees with."""
    require(steps.is_constant and min(steps.value.flat, default=0) < 0, "it goes forwards")
    require(ends.is_constant and ends.value.shape == steps.value.shape, "its ends are computed")
    is_disputed = (steps.value < 0) & ((ends.value == 2**31 - 1) | (ends.value == 2**63 - 1))
    require(is_disputed.any(), "no backward axis ends at the largest integer")
    respelled = ends.value.copy()
    respelled[is_disputed] *= -1
    return match.root.like({2: respelled})


RULES = [floor_pool, backward_slice]
