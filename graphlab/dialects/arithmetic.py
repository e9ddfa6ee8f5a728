"""Arithmetic on weights that the formats' fusions share. It is done in float64."""

from __future__ import annotations

from typing import Any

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
