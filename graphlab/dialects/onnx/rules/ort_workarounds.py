"""Respells what onnxruntime reads in two ways, so that it has only one reading.

Its load-time check and its kernels disagree on the sizes of two ops. While a computed shape hides
those from the check, such a model loads; once that shape is a constant it would not. And its
fusions lose some axes, which shows once no Reshape puts them back.
"""

from __future__ import annotations

from collections.abc import Iterator

from graphlab.dialects.onnx.rules.predicates import is_all
from graphlab.dialects.onnx.schemas import opset
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import fact_of
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import require
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.registry import graph_pass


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


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def widening_scalar(edit: Editor) -> None:
    """onnxruntime's fusions take a norm's exponent or epsilon, or the 1 of a reciprocal, for a
    scalar, and lose any axes that it adds. An Unsqueeze of the other operand adds them instead.
    """
    for user, port, count in lost_axes(edit):
        with edit.step("widening_scalar"):  # `fold` runs it too
            edit.set_input(user, port, op.Unsqueeze(user.inputs[port], axes=list(range(count))))


def lost_axes(block: Block) -> Iterator[tuple[Op, int, int]]:
    """The ops from which a fusion would take axes, each with its data's port and their number."""
    for user, data in _beside_scalars(block):
        if (count := _axes_beyond(user.out(), data)) > 0:
            yield user, user.inputs.index(data), count


def _axes_beyond(wide: Value, narrow: Value) -> int:
    first, second = (fact_of(x.block, x.node).shape for x in (wide, narrow))
    return 0 if first is None or second is None else len(first) - len(second)


def _beside_scalars(block: Block) -> Iterator[tuple[Op, Value]]:
    """The ops whose other operand a fusion takes for a scalar, each with its data."""
    for power in (Op(block, node) for node in block.ops("Pow")):
        for mean in _readers(power, "ReduceMean"):
            keeps_axes = block.nodes[mean.node]["attrs"].get("keepdims", 1)
            for add in _readers(mean, "Add") if keeps_axes else ():
                if _readers(add, "Sqrt"):
                    yield from ((power, x) for x in power.inputs[:1])
                    yield add, mean.out()
    for division in (Op(block, node) for node in block.ops("Div")):
        if len(operands := division.inputs) == 2 and is_all(operands[0], 1):
            # 1 / x * y becomes y / x, which has the axes if y does.
            factors = (y for product in _readers(division, "Mul") for y in product.inputs)
            if any(_axes_beyond(division.out(), y) > 0 for y in factors):
                yield division, operands[1]


def _readers(maker: Op, op_type: str) -> list[Op]:
    return [found for result in maker.outputs for found in result.readers if found.type == op_type]
