"""When two results of a computation count as the same."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from math import inf
from typing import Any, NamedTuple, TypeVar

import ml_dtypes
import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.graph import shape_text
from graphlab.ir.weights import differing, dtype_name

# An element may be off by this share of its own size plus the tensor's typical size.
TOLERANCES = {
    "float64": 1e-7,
    "float32": 3e-5,
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "complex128": 1e-7,
    "complex64": 3e-5,
}
DRIFT = 4  # rounding adds up through a whole program, so its outputs get this many tolerances
_ROUNDED = {dtype for dtype in TOLERANCES if "float" in dtype}
_NOISE_FACTOR = 4  # how far a difference may exceed what rounding the inputs alone causes
_NOISE_SPREAD = 30  # at most this many tolerances of one element's noise excuse another element
_NEIGHBOURLY = 16  # how many times its own largest size a row or column may borrow
_MEDIAN_OF = 1 << 14  # elements, evenly spaced
T = TypeVar("T")
Tolerance = float | Mapping[Any, float]  # for all float types, or by anything that names a dtype


class Gap(NamedTuple):
    """How one result differs from the expected one."""

    difference: float  # the largest absolute difference; infinite if there is no such number
    fault: str | None = None  # None if they count as the same
    is_numeric: bool = True  # whether rounding or chance could be the cause
    is_telling: bool = True  # False if there was nothing to compare, or nothing but NaN


def tolerances_from(given: Tolerance | None) -> dict[str, float]:
    """The defaults with the user's changes."""
    changes = given if isinstance(given, Mapping) else dict.fromkeys(TOLERANCES, given)
    found = dict(TOLERANCES)
    for dtype, tolerance in changes.items() if given is not None else ():
        if not isinstance(tolerance, int | float | np.floating) or not tolerance >= 0:
            raise GraphlabError(f"a tolerance must be a number from 0 up, not {tolerance!r}")
        try:
            found[np.dtype(dtype).name] = float(tolerance)
        except TypeError as error:
            message = f"a tolerance was given for {dtype!r}, which is no dtype"
            raise GraphlabError(message) from error
    return found


def gap(
    expected: object, found: object, tolerances: Mapping[str, float], noisy: Sequence[object] = ()
) -> Gap:
    """Compare two results. `noisy` holds what `expected` becomes when inputs are rounded otherwise.

    >>> gap(np.float32([1, 2]), np.float32([1, 2.5]), TOLERANCES).fault
    'differs by 0.5 at [1]: 2 became 2.5'
    """
    if not isinstance(expected, np.ndarray) or not isinstance(found, np.ndarray):
        return _container_gap(expected, found, tolerances)
    dtype = dtype_name(expected.dtype)
    if dtype != dtype_name(found.dtype):
        return Gap(inf, f"was {dtype} and is now {dtype_name(found.dtype)}", False)
    if expected.shape != found.shape:
        shapes = shape_text(expected.shape), shape_text(found.shape)
        return Gap(inf, "had the shape {} and now has {}".format(*shapes), False)
    unequal = differing(expected, found)
    if not unequal.any():
        return Gap(0.0, is_telling=bool(np.any(expected == expected)))
    if dtype == "string":
        return Gap(inf, f"differs in {np.count_nonzero(unequal)} of its strings", False)
    wide = complex if "complex" in dtype else float
    with np.errstate(all="ignore"):
        old = expected.astype(wide)
        distance = np.where(unequal, _distance(old, found.astype(wide)), 0)
        tolerance = tolerances.get(dtype, 0.0)
        if not tolerance:  # integers above 2**53 can differ and still round to one float
            distance = np.where(unequal & (distance == 0), 1, distance)
        sizes = np.where(np.isfinite(old), np.abs(old), 0)
        sizes = sizes + _borrowed(sizes)
        allowed = tolerance * sizes
        for other in noisy:
            if isinstance(other, np.ndarray) and other.shape == old.shape:
                moved = differing(other, expected)
                noise = _NOISE_FACTOR * np.where(moved, _distance(old, other.astype(wide)), 0)
                share = min(np.nan_to_num(noise / sizes).max(), _NOISE_SPREAD * tolerance)
                allowed = np.maximum(allowed, np.maximum(noise, share * sizes))
        is_wrong = distance > allowed
    if not is_wrong.any():
        return Gap(float(distance[np.isfinite(distance)].max(initial=0)))
    worst = np.unravel_index(np.where(is_wrong, distance, -1).argmax(), distance.shape)
    place = f" at {[int(index) for index in worst]}" if worst else ""
    amount = f" by {distance[worst]:.3g}" if np.isfinite(distance[worst]) else ""
    change = f"{_number(expected[worst])} became {_number(found[worst])}"
    return Gap(float(distance[worst]), f"differs{amount}{place}: {change}")


def _number(element: np.generic) -> str:
    value = element.item()
    return f"{value:.7g}" if isinstance(value, float | complex) else str(value)


def _distance(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(old - new), nan=inf, posinf=inf)


def _borrowed(sizes: np.ndarray) -> np.ndarray | float:
    """The size that each element is granted for its neighbours, whose rounding it may share.

    A row or column that is small throughout, like scores beside coordinates, gets no more than 1.
    """
    typical = _typical(sizes)
    if typical <= 1 or not sizes.ndim:
        return typical
    axes = range(sizes.ndim)
    peaks = (sizes.max(tuple(n for n in axes if n != axis), keepdims=True) for axis in axes)
    return np.clip(_NEIGHBOURLY * reduce(np.minimum, peaks), 1, typical)


def _typical(sizes: np.ndarray) -> float:
    """The median size, leaving out zeros and the huge numbers with which masks are filled."""
    sizes = sizes[sizes > 0]
    sizes = sizes[:: sizes.size // _MEDIAN_OF | 1]
    ordinary = sizes[sizes < 1e4]
    return float(np.median(ordinary if ordinary.size else sizes)) if sizes.size else 0.0


def _container_gap(expected: object, found: object, tolerances: Mapping[str, float]) -> Gap:
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        expected, found = list(expected.values()), [found[key] for key in expected]
    if isinstance(expected, list) and isinstance(found, list):
        if len(expected) != len(found):
            return Gap(inf, f"had {len(expected)} items and now has {len(found)}", False)
        gaps = [gap(old, new, tolerances) for old, new in zip(expected, found)]
        return max(gaps, key=lambda one: (bool(one.fault), one.difference), default=Gap(0.0))
    if type(expected) is type(found) is float:
        return gap(np.asarray(expected, np.float32), np.asarray(found, np.float32), tolerances)
    if type(expected) is type(found) and not isinstance(found, dict) and expected == found:
        return Gap(0.0)
    return Gap(inf, f"was a {type(expected).__name__} and is now another value", False)


def jittered(value: T, random: np.random.Generator, roundings: int = 1) -> T | np.ndarray:
    """A float tensor as other rounding might have left it. Whole numbers are taken as exact.

    With the same `random`, a negative number of `roundings` moves each element the other way.
    """
    if not isinstance(value, np.ndarray) or value.dtype.name not in _ROUNDED:
        return value
    wide = value.astype(float)
    step = roundings * float(ml_dtypes.finfo(value.dtype).eps) * random.choice([-1, 1], value.shape)
    # So are halves and quarters, where the type has too many digits to hit them by chance.
    parts = wide * (4 if value.dtype.itemsize > 2 else 1)
    with np.errstate(all="ignore"):
        return np.where(parts == np.rint(parts), wide, wide * (1 + step)).astype(value.dtype)
