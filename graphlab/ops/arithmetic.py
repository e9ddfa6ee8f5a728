"""Arithmetic on weights that the formats' fusions share. It is done in float64."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from graphlab.errors import Decline


def batch_norm_as_affine(
    scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The factor and offset for which an inference batch norm is `x * factor + offset`."""
    scale, bias, mean, variance = (np.asarray(a, np.float64) for a in (scale, bias, mean, variance))
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + epsilon)
        return factor, bias - mean * factor


def scaled_along(weight: np.ndarray, factor: np.ndarray, axis: int) -> np.ndarray:
    """The weight with each slice along `axis` multiplied by its factor."""
    shape = [1] * weight.ndim
    shape[axis] = -1
    with np.errstate(all="ignore"):
        return narrowed(weight.astype(np.float64) * factor.reshape(shape), weight.dtype)


def narrowed(array: np.ndarray, dtype: Any) -> np.ndarray:
    """The array in a weight's own type. Declines if it does not fit, as in float16."""
    with np.errstate(all="ignore"):
        result = np.asarray(array).astype(dtype)
    if not np.isfinite(result.astype(np.float64)).all():
        raise Decline(f"the fused weights are not finite in {np.dtype(dtype).name}")
    return result


def is_lossless_step(source: str, middle: str, target: str) -> bool:
    """Whether casting from `source` through `middle` to `target` equals casting directly.

    >>> is_lossless_step("float32", "float64", "float32")
    True
    >>> is_lossless_step("float32", "int32", "float32")
    False
    """
    # An integer that does not fit wraps around, but the same number as a float does not.
    wraps = "int" in source and "float" in middle and "int" in target
    return _holds(middle, source) and (not wraps or _holds(target, source))


def _holds(wide: str, narrow: str) -> bool:
    """Whether each value of one element type is a value of another."""
    floats = ("float16", "bfloat16", "float32", "float64")
    is_plain = all(
        t in floats or t == "bool" or t.startswith(("int", "uint")) for t in (wide, narrow)
    )
    if wide == narrow or not is_plain or "bool" in (wide, narrow):
        return wide == narrow or (is_plain and narrow == "bool")
    if narrow in floats:
        return wide in floats[2:] and np.dtype(wide).itemsize > np.dtype(narrow).itemsize
    low, high = int(ml_dtypes.iinfo(narrow).min), int(ml_dtypes.iinfo(narrow).max)
    if wide in floats:
        return high <= 2 ** (int(ml_dtypes.finfo(wide).nmant) + 1)
    return int(ml_dtypes.iinfo(wide).min) <= low and high <= int(ml_dtypes.iinfo(wide).max)
