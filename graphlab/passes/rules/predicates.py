"""What rules ask of a value. Each question declines, with the reason, if it has no answer."""

from __future__ import annotations

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.values import Value
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import Size

Sizes = tuple[int | Size | None, ...]


def require(holds: object, otherwise: str) -> bool:
    """True, or decline with this sentence."""
    if not holds:
        raise Decline(otherwise)
    return True


def sizes(x: Value) -> Sizes:
    """A value's shape. A size that varies is a `Size`, which equals only what it always equals."""
    shape = fact_of(x.block, x.node).shape
    if shape is None:
        raise Decline(f"the rank of {x.name!r} is not known", "unknown", x.node)
    return shape


def rank(x: Value) -> int:
    """The number of a value's axes."""
    return len(sizes(x))


def constant(x: Value) -> np.ndarray:
    """A constant's elements."""
    array = x.block.constant(x.node)
    if array is None:
        raise Decline(f"{x.name!r} is not a constant", "unknown", x.node)
    return array


def has_type(x: Value, *dtypes: str) -> bool:
    """True if a value has one of these element types."""
    return require(x.dtype in dtypes, f"{x.name!r} is {x.dtype}, not {' or '.join(dtypes)}")
