"""Works out which axes of a reshape's result hold a size that has become free."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple


class Regrouping(NamedTuple):
    """For each varying axis of the operand, the axis of the result that grows with it."""

    homes: dict[int, int]
    is_guess: bool  # whether the numbers would fit another axis too


def regroup(
    old: Sequence[int], new: Sequence[int], varying: Collection[int], flexible: Collection[int]
) -> Regrouping:
    """Follow the `varying` axes through a reshape. Its `flexible` axes adapt by themselves.

    >>> regroup((2, 8, 16), (2, 8, 4, 4), [0, 1], [])
    Regrouping(homes={0: 0, 1: 1}, is_guess=False)
    >>> regroup((8, 1, 16), (8, 16), [1], []).homes, regroup((8, 1, 16), (8, 4, 4), [1], []).homes
    ({1: 0}, {1: 1})
    """
    homes: dict[int, int] = {}
    is_guess = False
    # An axis spans the range from the product of the sizes before it to that with its own.
    spans = [(prod(new[:axis]), prod(new[: axis + 1])) for axis in range(len(new))]
    for axis in sorted(varying):
        start, end = span = prod(old[:axis]), prod(old[: axis + 1])
        if start == end:
            units = [n for n, other in enumerate(spans) if other == span]
            peers = [n for n, size in enumerate(old) if size == 1 and prod(old[:n]) == start]
            touching = [n for n, (low, high) in enumerate(spans) if low <= start <= high]
            if len(units) == len(peers):
                fitting = [units[peers.index(axis)]]
            elif units:
                # A kept axis has as many axes before it, or as many after it.
                kept = [n for n in (axis, axis + len(new) - len(old)) if n in units]
                fitting = list(dict.fromkeys([*kept, *units]))
            else:  # it joins the axis that follows, unless that is the last, which holds features
                fitting = touching if touching[-1:] == [len(new) - 1] else touching[::-1]
        else:
            fitting = [n for n, (low, high) in enumerate(spans) if low < end and start < high]
            fitting.sort(key=lambda n: new[n] != old[axis])
        if fitting:
            homes[axis] = next((n for n in fitting if n in flexible), fitting[0])
            is_guess |= len(fitting) > 1 and homes[axis] not in flexible
    return Regrouping(homes, is_guess)
