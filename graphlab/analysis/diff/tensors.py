"""Compares tensors exactly, a piece at a time, so that no weight is kept in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from graphlab.ir.weights import MissingWeight, Tensor, Weight, differing, dtype_name

_PIECE = 1024 << 10  # bytes, so that two pieces stay in the processor's cache
_SMALL, _START = 4096, 256  # bytes
_MOST_COMPARED = 2  # tensors that start alike. The rest are hashed, which keeps the time linear.


class Change(NamedTuple):
    """How many elements differ, and by how much at most. Neither counts a sign of zero."""

    elements: int
    gap: float


class Contents:
    """Tells tensors apart. Comparing is ten times as fast as hashing, and most differ early.

    It knows tensors by their ids, so the caller must keep them.
    """

    def __init__(self) -> None:
        self._alike: dict[Hashable, list[Tensor]] = defaultdict(list)
        self._changes: dict[tuple[int, int], Change | None] = {}
        # Once glibc has freed a block of this size, it reuses smaller ones (see mallopt(3)).
        # Otherwise each piece gets new pages from the system, at five times the cost.
        bytes(8 * _PIECE)

    def key(self, value: Tensor) -> Hashable:
        """Equal just for tensors of one type with the same bytes."""
        kind = dtype_name(value.dtype), tuple(value.shape)
        if isinstance(value, MissingWeight):
            return kind
        if kind[0] == "string":
            return kind, tuple(np.asarray(value).flat)
        if (size := value.nbytes) <= _SMALL:
            return kind, np.asarray(value).tobytes()
        start = kind, next(_pieces(value, size, _START))
        known = self._alike[start]
        for index, other in enumerate(known):
            if self.change(other, value) is None:
                return start, index
        if len(known) < _MOST_COMPARED:
            known.append(value)
            return start, len(known) - 1
        whole = sha256()
        for piece in _pieces(value, size):
            whole.update(piece)
        return start, whole.digest()

    def change(self, old: Tensor, new: Tensor) -> Change | None:
        """How two tensors of one type differ, or None if they have the same bytes."""
        pair = id(old), id(new)
        if pair not in self._changes:
            self._changes[pair] = _change(old, new)
        return self._changes[pair]


def _change(old: Tensor, new: Tensor) -> Change | None:
    dtype, size = old.dtype, old.nbytes
    if dtype_name(dtype) == "string":
        count = int(np.count_nonzero(np.asarray(old) != np.asarray(new)))
        return Change(count, 0.0) if count else None
    changes = [
        _change_of_numbers(np.frombuffer(x, dtype), np.frombuffer(y, dtype))
        for x, y in zip(_pieces(old, size), _pieces(new, size))
        if x != y
    ]
    if not changes:
        return None
    counts, gaps = zip(*changes)
    return Change(sum(counts), float(np.max(gaps)))


def _change_of_numbers(old: np.ndarray, new: np.ndarray) -> Change:
    with np.errstate(all="ignore"):
        if old.dtype in (np.float32, np.float64):  # the usual weights need no wider copy
            gaps = old - new
            if np.isfinite(gap := np.abs(gaps, out=gaps).max()):
                return Change(int(np.count_nonzero(old != new)), float(gap))
        differs, wide = differing(old, new), complex if old.dtype.kind == "c" else float
        gaps = np.abs(old[differs].astype(wide) - new[differs].astype(wide))
        return Change(len(gaps), float(gaps.max(initial=0)))


def _pieces(value: Tensor, size: int, step: int = _PIECE) -> Iterator[bytes]:
    elements = None
    for at in range(0, size, step):
        piece = value.raw(at, min(step, size - at)) if isinstance(value, Weight) else None
        if piece is None:
            if elements is None:
                elements = np.ascontiguousarray(value).reshape(-1).view("u1")
            piece = elements[at : at + step].tobytes()
        yield piece
