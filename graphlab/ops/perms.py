"""Permutations of axes, in NumPy's convention: axis `i` of the result is axis `perm[i]`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from graphlab.errors import Decline

Perm = tuple[int, ...]
T = TypeVar("T")


def identity(rank: int) -> Perm:
    """The permutation that moves nothing."""
    return tuple(range(rank))


def is_identity(perm: Perm) -> bool:
    """Whether it moves nothing."""
    return perm == identity(len(perm))


def permuted(items: Sequence[T], perm: Perm) -> tuple[T, ...]:
    """One item for each axis, in the new order. Of two permutations: `items`, then `perm`.

    >>> permuted("NCHW", (0, 2, 3, 1))
    ('N', 'H', 'W', 'C')
    """
    if len(items) != len(perm):
        raise Decline(f"{list(items)} has not one entry for each of {len(perm)} axes")
    return tuple([items[axis] for axis in perm])


@lru_cache(maxsize=4096)
def inverse(perm: Perm) -> Perm:
    """The permutation that undoes it. It also says where each axis went.

    >>> inverse((0, 2, 3, 1))
    (0, 3, 1, 2)
    """
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def from_front(axes: Iterable[int], rank: int) -> list[int]:
    """Axes counted from the front. Declines those that the rank lacks."""
    listed = list(axes)
    if not all(type(axis) is int and -rank <= axis < rank for axis in listed):
        raise Decline(f"the axes {listed} do not fit rank {rank}")
    return [axis % rank for axis in listed]


def as_perm(axes: object) -> Perm:
    """An attribute as a permutation. Declines if it is none."""
    if not isinstance(axes, list | tuple):
        raise Decline(f"{axes!r} is not a permutation")
    perm = tuple(from_front(axes, len(axes)))
    if len(set(perm)) < len(perm):
        raise Decline(f"{axes!r} is not a permutation")
    return perm


def restricted(perm: Perm, kept: Sequence[int]) -> Perm:
    """What a permutation does to a tensor that has only the axes `kept`.

    >>> restricted((0, 3, 1, 2), (0, 1, 3))
    (0, 2, 1)
    """
    return tuple([kept.index(axis) for axis in perm if axis in kept])
