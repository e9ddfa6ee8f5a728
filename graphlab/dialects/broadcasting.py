"""NumPy's broadcasting, on shapes whose sizes need not be known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def broadcast(stretch: Callable[[Any, Any], Any], shapes: Any) -> Any:
    """Shapes aligned at their last axes, with each pair of sizes joined by `stretch`."""
    result = shapes[0]
    for shape in shapes[1:]:
        if result is None or shape is None:
            return None
        if shape and shape != result:
            longer, shorter = (result, shape) if len(result) >= len(shape) else (shape, result)
            lead = len(longer) - len(shorter)
            result = (*longer[:lead], *map(stretch, longer[lead:], shorter))
    return result


def stretch_plain(first: Any, second: Any) -> Any:
    """The size that two stretch to, where each is a number, a name or None.

    >>> broadcast(stretch_plain, [(None, 1, 3), (4, 1)])
    (None, 4, 3)
    """
    if first == second or second == 1 or (type(first) is int and first != 1):
        return first
    return second if first == 1 or type(second) is int else None
