"""When a pattern's literal counts as equal to what a program holds."""

from __future__ import annotations

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.weights import Weight
from graphlab.rewrite.pattern import Scalar

# Wide enough for a constant typed with five digits, such as 1.4142.
SCALAR_TOLERANCE = 2e-5
Constant: TypeAlias = Scalar | float | np.ndarray | list[float]  # as a pattern spells it out


def same_attribute(wanted: Any, found: Any) -> bool:
    """Equality that forgives list against tuple, and the rounding of a 32-bit float.

    >>> same_attribute((1, 1e-5), [1, 9.999999747378752e-06])
    True
    """
    if type(wanted) is type(found) is int:
        return wanted == found
    if isinstance(wanted, Scalar):
        is_number = isinstance(found, int | float)
        return is_number and abs(found - wanted.number) <= wanted.tolerance * abs(wanted.number)
    if isinstance(wanted, np.ndarray | Weight) or isinstance(found, np.ndarray | Weight):
        if isinstance(wanted, list):  # so that its numbers are forgiven their rounding too
            return same_attribute(wanted, np.asarray(found).tolist())
        return np.array_equal(wanted, found)
    if isinstance(wanted, list | tuple):
        is_list = isinstance(found, list | tuple) and len(found) == len(wanted)
        return is_list and all(map(same_attribute, wanted, found))
    if wanted == found:
        return True
    if isinstance(wanted, float) and isinstance(found, float):
        with np.errstate(over="ignore"):
            return float(np.float32(wanted)) == found or float(np.float32(found)) == wanted
    return False


def same_constant(block: Block, var: Node, wanted: Constant) -> bool:
    """Whether a value is a constant with these elements. A number asks for a single element."""
    weight = block.weight(var)
    if weight is None:
        return False
    number = wanted.number if isinstance(wanted, Scalar) else wanted
    if np.size(number) != weight.size or (np.ndim(number) and np.shape(number) != weight.shape):
        return False
    found = np.asarray(weight)
    if "float" not in found.dtype.name:
        return bool(np.all(found == number))
    with np.errstate(over="ignore", invalid="ignore"):
        if np.all(found == np.asarray(number).astype(found.dtype)):
            return True
        tolerance = max(SCALAR_TOLERANCE, float(ml_dtypes.finfo(found.dtype).eps) / 2)
        if isinstance(wanted, Scalar):
            tolerance = wanted.tolerance
        return bool(np.allclose(found.astype(np.float64), number, rtol=tolerance, atol=0))


def acts_as_scalar(block: Block, op: Node, var: Node, rank: int) -> bool:
    """Whether a one-element constant leaves the rank alone, so that a plain number could do."""
    others = [other for other in block.operands(op) if other != var]
    return not others or any(len(block.type(other).shape or ()) >= rank for other in others)
