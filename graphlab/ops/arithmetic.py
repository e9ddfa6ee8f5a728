"""Arithmetic on weights that the formats' fusions share. It is done in float64."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from graphlab.errors import Decline

ROUNDING = 2e-3  # twice what float16 loses on a number of normal size


def batch_norm_as_affine(
    scale: np.ndarray, bias: np.ndarray, mean: np.ndarray, variance: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The factor and offset for which an inference batch norm is `x * factor + offset`."""
    scale, bias, mean, variance = (np.asarray(a, np.float64) for a in (scale, bias, mean, variance))
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + epsilon)
        return factor, bias - mean * factor


def scaled_channels(
    weights: np.ndarray, factor: np.ndarray, axis: int, groups: int, may_round: bool
) -> np.ndarray:
    """The weights with each slice along `axis`, group by group along axis 0, times its factor."""
    if not weights.size or len(weights) % groups:
        raise Decline("the weights are empty, or the groups do not divide the channels")
    grouped = weights.reshape(groups, -1, *weights.shape[1:]).astype(np.float64)
    within = tuple(n for n in range(1, grouped.ndim) if n != axis % weights.ndim + 1)
    with np.errstate(all="ignore"):
        exact = grouped * np.expand_dims(factor.reshape(groups, -1), within)
    if weights.dtype == np.float16:
        error = np.abs(narrowed(exact, np.float16, may_round=True) - exact)
        if (error.max(within) > ROUNDING * np.abs(exact).max(within)).any():
            raise Decline("the fused weights are too small for float16")
    return narrowed(exact, weights.dtype, may_round).reshape(weights.shape)


def narrowed(array: np.ndarray, dtype: DTypeLike, may_round: bool = False) -> np.ndarray:
    """New weights in their own type. Declines if they do not fit it.

    Runtimes compute unfused float16 ops in float32, so only with `may_round` may float16 round.
    """
    with np.errstate(all="ignore"):
        result = np.asarray(array).astype(dtype)
    if not np.isfinite(result.astype(np.float64)).all():
        raise Decline(f"the fused weights are not finite in {result.dtype.name}")
    if result.dtype == np.float16 and not may_round and not np.array_equal(result, array):
        raise Decline("float16 would round the fused weights")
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
    is_plain = all(t in (*floats, "bool") or t.startswith(("int", "uint")) for t in (wide, narrow))
    if wide == narrow or not is_plain or "bool" in (wide, narrow):
        return wide == narrow or (is_plain and narrow == "bool")
    if narrow in floats:
        return wide in floats[2:] and np.dtype(wide).itemsize > np.dtype(narrow).itemsize
    low, high = int(ml_dtypes.iinfo(narrow).min), int(ml_dtypes.iinfo(narrow).max)
    if wide in floats:
        return high <= 2 ** (int(ml_dtypes.finfo(wide).nmant) + 1)
    return int(ml_dtypes.iinfo(wide).min) <= low and high <= int(ml_dtypes.iinfo(wide).max)
