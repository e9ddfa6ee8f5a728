"""How a rule for both Paddle formats is declared, and the words that such rules share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphlab.dialects.paddle.spelling import Spelling, aligned, given, kind
from graphlab.errors import Decline
from graphlab.ir.graph import shape_text
from graphlab.ir.terms import Term
from graphlab.ir.values import Op, Value
from graphlab.rewrite.match.comparisons import SCALAR_TOLERANCE
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, scalar
from graphlab.rewrite.rule import Rule

CPU_FLOATS = ("float32", "float64")  # the types for which the CPU has every fused kernel
RESHAPES = ("reshape", "squeeze", "unsqueeze", "flatten")
# With one of these set, a legacy op does more than its type says.
_FUSED_IN = frozenset(
    """fuse_relu fuse_brelu fuse_with_relu fuse_activation fuse_residual_connection use_addto
    fused_reshape_X fused_reshape_Y fused_reshape_Out fused_reshape2_shape fused_transpose_X
    fused_transpose_Y fused_transpose_Out enable_int8 force_fp32_output""".split()  # noqa: SIM905
)


class Parts(NamedTuple):
    """The arguments of a `Rule` other than its name and description."""

    pattern: Callable[..., Any]
    replace: Callable[..., Any]
    where: Callable[..., Any] = lambda: True
    shared: bool = False


def paddle_rule(write: Callable[[Spelling], Parts]) -> Callable[[Spelling], Rule]:
    """Decorate `def name(op)`, whose docstring describes the rule. Call it with a format's `op`."""

    def spelt(op: Spelling) -> Rule:
        parts = write(op)
        wanted = list(inspect.signature(parts.where).parameters)

        def where(match: Match) -> Any:
            refuse_fused_ops(match)
            known = match.bound | {"match": match}
            return parts.where(*(known[name] for name in wanted))

        description = " ".join((write.__doc__ or "").split())
        pattern, replace, _, shared = parts
        return Rule(
            write.__name__,
            pattern,
            replace,
            where,
            shared=shared,
            description=description,
            guarded=True,
        )

    return spelt


def refuse_fused_ops(match: Match) -> None:
    """Decline a match with an op that an earlier optimiser has packed more work into."""
    for node in match.nodes:
        attrs = match.block.nodes[node]["attrs"]
        for name in sorted(_FUSED_IN.intersection(attrs)):
            if attrs[name]:
                raise Decline(f"{match.block.describe(node)} has {name} set", "attribute", node)


def about(number: float) -> Any:
    """An attribute value that may have been typed with only five digits."""
    return scalar(number, tolerance=SCALAR_TOLERANCE)


def times(op: Spelling, x: Term, factor: float) -> Term:
    """The pattern `x * factor`, in each way that an exporter spells it."""
    scaled = op.scale(x, scale=about(factor), bias=0.0)
    return any_of(scaled, op.multiply(x, factor), op.divide(x, 1 / factor))


def plus(op: Spelling, x: Term, term: float) -> Term:
    """The pattern `x + term`."""
    return any_of(op.scale(x, scale=1.0, bias=term), op.add(x, term))


def stays_float(x: Value, match: Match) -> bool:
    """Whether a formula takes and gives one float type that the fused op has a kernel for."""
    return x.dtype in CPU_FLOATS and match.outputs[0].dtype == x.dtype


def constant(value: Value) -> np.ndarray:
    """A constant's elements, also where it stands behind a reshape. Declines otherwise."""
    source = value
    while not source.is_constant:
        maker = source.producer
        if maker is None or kind(maker) not in RESHAPES or "storage" in _data(source):
            raise Decline(f"{value.name!r} is not a constant", node=value.node)
        source = given(maker)
    array: np.ndarray = source.value
    if source is value:
        return array
    sizes = [int(size) for size in value.shape]
    if np.prod(sizes) != array.size:
        raise Decline(f"{source.name!r} does not fit the shape of {value.name!r}", node=value.node)
    return array.reshape(sizes)


def _data(value: Value) -> dict[str, Any]:
    return value.block.nodes[value.node]


def require_along(user: Op, operand: Value, rank: int, axis: int, size: int) -> None:
    """Decline unless an elementwise op's operand varies only along one axis of its result."""
    shape = aligned(user, tuple(operand.shape), rank)
    is_shifted = operand.rank == rank and user.attr("axis", -1) not in (-1, 0)
    fits = (n == 1 or (index == axis and n == size) for index, n in enumerate(shape))
    if is_shifted or not all(fits):
        found = f"{operand.name!r} is {shape_text(operand.type.shape)}"
        raise Decline(f"{found}, not one number for each index of axis {axis}", node=operand.node)
    if operand.dtype != user.out().dtype or len({value.dtype for value in user.inputs}) > 1:
        raise Decline(f"{user.block.describe(user.node)} mixes element types", node=operand.node)


def along(user: Op, operand: Value, rank: int, axis: int, size: int) -> np.ndarray:
    """The `size` numbers that an elementwise op's constant holds along one axis, in float64."""
    require_along(user, operand, rank, axis, size)
    return np.broadcast_to(constant(operand).astype(np.float64).reshape(-1), size)
