"""Elementwise arithmetic on the items of small tensors of sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from graphlab.ops.facts import FOLLOWED, Fact, Sizes, fixed, is_small, objects
from graphlab.ops.sizes import Extent, Symbols, is_natural, is_positive, quotient

Item = Extent | None


def _at_least(first: Extent, second: Extent) -> int | None:
    return 1 if is_natural(first - second) else 0 if is_positive(second - first) else None


def _equal(first: Extent, second: Extent) -> int | None:
    differ = is_positive(first - second) or is_positive(second - first)
    return 1 if first == second else 0 if differ else None


def _larger(first: Extent, second: Extent) -> Item:
    return first if _at_least(first, second) else second if _at_least(second, first) else None


def _smaller(first: Extent, second: Extent) -> Item:
    return second if _at_least(first, second) else first if _at_least(second, first) else None


def _remainder(dividend: Extent, divisor: Extent) -> Item:
    if type(dividend) is int and type(divisor) is int and dividend >= 0 and divisor > 0:
        return dividend % divisor
    return None if quotient(dividend, divisor) is None else 0


def _divided(symbols: Symbols, dividend: Extent, divisor: Extent) -> Item:
    if (exact := quotient(dividend, divisor)) is not None:
        return exact
    if divisor == 0 or not (is_natural(dividend) and is_natural(divisor)):
        return None
    if type(dividend) is int and type(divisor) is int:
        return dividend // divisor
    return symbols.of("div", dividend, divisor)


_OPERATIONS: dict[str, Callable[..., Item]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mod": _remainder,
    "max": _larger,
    "min": _smaller,
    "neg": operator.neg,
    "abs": lambda a: _larger(a, -a),
    "not": lambda a: 1 - a,
    "and": operator.and_,
    "or": operator.or_,
    "eq": _equal,
    "ge": _at_least,
    "le": lambda a, b: _at_least(b, a),
    "gt": lambda a, b: _at_least(a, b + 1),
    "lt": lambda a, b: _at_least(b, a + 1),
}
ITEM_ROLES = frozenset({*_OPERATIONS, "div", "where"})  # the ops whose items are followed


def computed_items(
    symbols: Symbols, operation: str, operands: Sequence[Fact], shape: Sizes | None
) -> np.ndarray | None:
    """The items of an elementwise op, given as one of `ITEM_ROLES`."""
    if operands[0].items is None or shape is None or not is_small(shape):
        return None
    if any(x.dtype not in FOLLOWED for x in operands):
        return None
    if operation in ("max", "min") and len(operands) != 2:
        return None

    def one(*items: Extent) -> Item:
        if operation == "where":
            return None if items[0] is None else items[1 if items[0] else 2]
        if None in items:
            return None
        return _divided(symbols, *items) if operation == "div" else _OPERATIONS[operation](*items)

    columns = (np.broadcast_to(x.array(), fixed(shape)).flat for x in operands)
    return held(symbols, list(map(one, *columns)), operands[-1].dtype, shape)


def held(symbols: Symbols, items: Sizes, dtype: str | None, shape: Sizes) -> np.ndarray:
    """Items in an element type, less those that might wrap around in it."""
    bits = FOLLOWED[dtype or ""]
    return objects([n if n is not None and symbols.fits(n, bits) else None for n in items], shape)
