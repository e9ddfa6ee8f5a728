"""Reshapes in a row, and their computed targets."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphlab.ir.terms import Term
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.predicates import require
from graphlab.rewrite.match.result import Match

Target = Sequence[int | None]  # 0 copies the input's size; None is known only at run time


def stated_target(target: Target) -> list[int]:
    """A target in numbers, with -1 for the one size that the others leave open."""
    stated = [-1 if size is None else size for size in target]
    if None in target:
        require(stated.count(-1) == 1, "more than one size is known only at run time")
        require(0 not in stated, "a -1 would be ambiguous when another size is 0")
    return stated


@rule_spec
def reshape_chain(pair: Callable[..., Term], moved: Callable[[Op, Value], Term]) -> RuleSpec:
    """Reshapes, flattens and squeezes keep the elements in order.
    So of two in a row, only the shape after the second counts."""
    return RuleSpec(pair, lambda x, match: moved(match.root, x))


@rule_spec
def fixed_reshape(
    computed: Callable[..., Term],
    target_of: Callable[[Op, Value], Target],
    reshape: Callable[[Value, list[int]], Term],
) -> RuleSpec:
    """A reshape need not be told a size that it can copy from its input, or work out as the only
    open one. The ops that computed its target at run time then go."""

    def replace(x: Value, match: Match) -> Term:
        return reshape(x, stated_target(target_of(match.root, x)))

    return RuleSpec(computed, replace)
