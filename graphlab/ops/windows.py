"""How pictures of every format spell the window of a convolution or a pooling."""

from __future__ import annotations

from typing import Any

_NEUTRAL = {"stride": 1, "dilation": 1, "pad": 0}


def window_attribute(name: str, sizes: Any) -> tuple[str, Any] | None:
    """A "kernel", "stride", "dilation" or "pad" in short; None if it has no effect.

    >>> window_attribute("kernel", [3, 3]), window_attribute("pad", [1, 1, 1, 1])
    (('kernel', '3×3'), ('pad', 1))
    >>> window_attribute("stride", [1, 1])
    """
    if not isinstance(sizes, list) or not all(isinstance(size, int) for size in sizes):
        return name, sizes
    if name != "kernel" and len(set(sizes)) == 1:
        return None if sizes[0] == _NEUTRAL[name] else (name, sizes[0])
    return name, sizes if name == "pad" else "×".join(map(str, sizes))
