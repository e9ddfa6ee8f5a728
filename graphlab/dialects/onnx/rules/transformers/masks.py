"""What can be told of an attention mask's numbers, and what keeps its wholly masked rows.

A Softmax spreads a row of the lowest float evenly, and makes NaN of a row of −∞. onnxruntime's
Attention gives zeros for both.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, isnan

import numpy as np

from graphlab.dialects.onnx.rules.transformers.operands import Extents, made_by, number
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.sizes import Extent

MAX_DEPTH = 8  # of the ops behind a mask that are looked at
HIDES = -1e9  # in float32, no score makes up for this
HALF_EXACT = -32.0  # in float16, a score that is added to less loses its digits
_MOVES = ("Expand", "Gather", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze")
_ELEMENTWISE: dict[str, Callable[..., object]] = {"Add": np.add, "Sub": np.subtract}
_ELEMENTWISE |= {"Mul": np.multiply, "Where": np.where, "Equal": np.equal, "And": np.logical_and}
_ELEMENTWISE |= {"Not": np.logical_not}


def lowest(dtype: str, steps_up: int = 0) -> np.ndarray:
    """The lowest finite number of a type, or the one above it."""
    least = np.array(np.finfo(dtype).min)
    return np.array(np.nextafter(least, np.zeros_like(least))) if steps_up else least


def bounds(x: Value, depth: int = MAX_DEPTH) -> tuple[float, float]:
    """The least and the greatest number that a value may hold."""
    if x.is_constant and x.value.size and not isnan(low := float(x.value.min())):
        return low, float(x.value.max())
    if x.dtype == "bool":
        return 0, 1
    if "int" in x.dtype:
        return -(2.0**64), 2.0**64
    source = made_by(x, *_MOVES, "Cast", "ConstantOfShape", "Where", "Add", "Sub", "Mul")
    if source is None or not depth:
        return -inf, inf
    if source.type == "ConstantOfShape":
        ends = [float(np.asarray(source.attr("value", 0)).item())]
    elif source.type == "Where":
        ends = [end for branch in source.inputs[1:] for end in bounds(branch, depth - 1)]
    elif source.type in _ELEMENTWISE:
        left, right = (np.array(bounds(operand, depth - 1)) for operand in source.inputs)
        with np.errstate(all="ignore"):
            ends = list(np.ravel(np.asarray(_ELEMENTWISE[source.type](left[:, None], right))))
    else:
        ends = list(bounds(source.inputs[0], depth - 1))
    with np.errstate(all="ignore"):
        held = np.array(ends, float).astype(x.dtype)
    return (-inf, inf) if np.isnan(held).any() else (float(held.min()), float(held.max()))


def keeping_rows(mask: Term, low: float, dtype: str, zeroes_nan: bool) -> Term:
    """A mask of no less than `low`, for which Attention gives what the Softmax gave.

    `zeroes_nan` says that the model itself turns a row of NaN into zeros.
    """
    is_half = dtype == "float16"
    if low >= (HALF_EXACT if is_half else lowest(dtype, 1)):
        return mask
    if isinstance(mask, Value) and mask.is_constant and mask.value.ndim:
        if mask.value.max(axis=-1).min() >= HALF_EXACT:
            return mask
    if isinstance(mask, Value) and (choice := made_by(mask, "Where")):
        fills = [number(branch) for branch in choice.inputs[1:]]
        if zeroes_nan and set(fills) == {0, -inf}:
            return mask
        if not is_half and set(fills) == {0, float(lowest(dtype))}:
            port = 2 if fills[1] else 1
            return choice.like({port: np.full_like(choice.inputs[port].value, lowest(dtype, 1))})
    # Lift each row until its top is on the floor. A row of −∞ is lifted by ∞, which makes NaN.
    # onnxruntime adds float16 scores in float32, so there even the lowest mask leaves them whole.
    floor = np.zeros((), dtype) if is_half else lowest(dtype, 1)
    top = op.ReduceMax(mask, axes=[-1])
    top = op.Max(top, lowest(dtype)) if zeroes_nan else top
    return op.Add(mask, op.Sub(op.Max(top, floor), top))


def is_causal(mask: Value, length: Extent, extents: Extents) -> bool:
    """Whether a mask adds 0 up to the diagonal of a square, and hides all that is above it."""
    with np.errstate(all="ignore"):
        found = triangle(mask, length, extents)
    hidden = max(HIDES, float(lowest(mask.dtype, 1)))
    return found is not None and found[0] == 0 and float(found[1]) <= hidden


def triangle(
    x: Value, length: Extent, extents: Extents, depth: int = MAX_DEPTH
) -> np.ndarray | None:
    """The one number up to the diagonal and the one above it, once `x` is stretched to a square."""
    if x.is_constant:
        array = x.value
        if array.size and (array == array.flat[0]).all():
            return np.full(2, array.flat[0])
        if array.shape[-2:] != (length, length) or not array.size:
            return None
        pair = array.reshape(-1, array.shape[-1])[0, [0, -1]]
        is_triangle = (array == np.where(np.tri(array.shape[-1], dtype=bool), *pair)).all()
        return pair if is_triangle else None
    if comparison := made_by(x, "LessOrEqual", "Less", "GreaterOrEqual", "Greater"):
        axes = [_counting_axis(operand, length, extents) for operand in comparison.inputs]
        axes = axes if comparison.type.startswith("Less") else axes[::-1]
        holds_below = comparison.type.endswith("Equal")
        is_triangle = axes == ([-1, -2] if holds_below else [-2, -1])
        return np.array([holds_below, not holds_below]) if is_triangle else None
    views = ("Expand", "Reshape", "Unsqueeze")
    source = made_by(x, *views, *_ELEMENTWISE, "Cast", "ConstantOfShape", "Trilu")
    if source is None or not depth:
        return None
    if source.type == "ConstantOfShape":
        return np.full(2, np.asarray(source.attr("value", 0)).item())
    operands = source.inputs if source.type in _ELEMENTWISE else source.inputs[:1]
    pairs = [triangle(operand, length, extents, depth - 1) for operand in operands]
    first = pairs[0]
    if first is None or any(pair is None for pair in pairs):
        return None
    if source.type in _ELEMENTWISE:
        return np.asarray(_ELEMENTWISE[source.type](*pairs))
    if source.type == "Trilu":
        return _cut(source, first) if extents(x)[-2:] == (length, length) else None
    if source.type in ("Reshape", "Unsqueeze") and extents(x)[-2:] != extents(operands[0])[-2:]:
        return first if first[0] == first[1] else None
    return first.astype(x.dtype)


def _cut(trilu: Op, pair: np.ndarray) -> np.ndarray | None:
    upper, offset = bool(trilu.attr("upper")), trilu.input(1)
    if (0 if offset is None else number(offset)) != upper:
        return None
    return np.where([not upper, upper], pair, np.zeros_like(pair))


def _counting_axis(x: Value, length: Extent, extents: Extents) -> int | None:
    """The axis, from the end, along which a value counts from 0 to the length."""
    shape = extents(x)
    while view := made_by(x, "Unsqueeze", "Reshape"):
        x = view.inputs[0]
    count = made_by(x, "Range")
    if count is None or [number(count.inputs[0]), number(count.inputs[2])] != [0, 1]:
        return None
    is_list = [size for size in shape if size != 1] == [length]
    return shape.index(length) - len(shape) if is_list else None
