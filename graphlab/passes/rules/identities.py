"""Ops that change nothing, alone or in pairs. These rules follow from a table of op traits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import signature

import numpy as np

from graphlab.ir.hooks.rules import RuleSet
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import is_lossless_step
from graphlab.ops.traits import Cast, Concat, Copy, Dropout, Elementwise, Expand, Trait, View
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.predicates import constant, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of


def having(ops: Mapping[str, Trait], *kinds: type[Trait]) -> list[str]:
    """The op types in a table that have one of these traits."""
    return [name for name, trait in ops.items() if isinstance(trait, kinds)]


class Identities:
    """A format's op types by what they do, and the answers that a trait cannot give."""

    def __init__(self, ops: Mapping[str, Trait]) -> None:
        self.copies, self.concats, self.casts = (having(ops, t) for t in (Copy, Concat, Cast))
        self.dropouts, self.reshapes = having(ops, Dropout), having(ops, View, Expand)
        elementwise = {name: t for name, t in ops.items() if isinstance(t, Elementwise)}
        self.idempotent = [name for name, t in elementwise.items() if t.idempotent]
        self.involutions = [name for name, t in elementwise.items() if t.involution]
        self.neutral = {name: t.neutral for name, t in elementwise.items() if t.neutral is not None}

    def with_settings(self, op_types: list[str]) -> Callable[..., Term]:
        """The pattern of one of these ops on `x`, whatever else it is told."""
        return lambda x, *settings: op["|".join(op_types)](x, *settings)

    def with_constant(self) -> Callable[..., Term]:
        """The pattern of an op on `x` and on that op's neutral element: `c`, or a number."""
        return lambda x, c: op["|".join(self.neutral)](x, c)

    def is_all(self, c: Value, number: float) -> bool:
        """Whether a value is a constant whose every element is exactly this number."""
        return c.is_constant and bool(constant(c).size and (constant(c) == number).all())

    def sign_of_zero_matters(self, y: Value) -> bool:
        """Whether a later op may tell a -0 in this value from a 0, as in 1 / y."""
        return True

    def at_inference(self, dropout: Op, x: Value) -> Term:
        """What a dropout gives outside training. Declines if it may train."""
        require(dropout.block.is_deterministic(dropout.node), "it may run in training mode")
        return x

    def cast_types(self, cast: Op) -> tuple[str, str]:
        """The element types that a cast reads and gives."""
        return cast.inputs[0].dtype, cast.out().dtype

    def recast(self, cast: Op, x: Value) -> Term:
        """The same cast, of another value."""
        return x if x.dtype == cast.out().dtype else cast.like({0: x})


@rule_spec
def identity(op_types: list[str]) -> RuleSpec:
    """An op that only copies its one input can go, and its readers read that input.
    It stays where an output needs its name, or where either of the two is overwritten."""
    return RuleSpec(lambda x: op["|".join(op_types)](x), lambda x: x)


@rule_spec
def single_concat(v: Identities) -> RuleSpec:
    """Joining a list of one tensor gives that tensor.
    The axis does not matter."""
    return RuleSpec(lambda x: op["|".join(v.concats)]([x]), lambda x: x)


@rule_spec
def idle_dropout(v: Identities) -> RuleSpec:
    """Outside training a dropout drops nothing, and at most scales its input.
    It stays if its mask is read, or if it may train."""
    return RuleSpec(v.with_settings(v.dropouts), lambda x, match: v.at_inference(match.root, x))


@rule_spec
def neutral_operand(v: Identities) -> RuleSpec:
    """x + 0, x − 0, x × 1, x / 1 and the like are all x.
    The op stays if its constant gives x a larger shape or another type."""

    def where(x: Value, c: Value, match: Match) -> bool:
        if not c.is_constant or not v.is_all(c, v.neutral[kind := match.root.type]):
            return False
        y = match.outputs[0]
        fits = not rank(c) or sizes(y) == sizes(x)
        require(fits, f"broadcasting may make the result larger than {x.name!r}")
        require(y.type.dtype == x.type.dtype, f"the result may have another type than {x.name!r}")
        if not v.neutral[kind] and "float" in c.dtype and v.sign_of_zero_matters(y):
            is_sum = x.block.dialect.commutative_ports(kind) is not None
            keeps_sign = (np.signbit(constant(c)) == is_sum).all()
            require(keeps_sign, "it turns -0 into 0, which a later op may tell apart")
        return True

    def beside_number(x: Value, match: Match) -> bool:
        first, second = match.root.inputs
        return where(x, second if first == x else first, match)

    binds_constant = "c" in signature(pattern := v.with_constant()).parameters
    return RuleSpec(pattern, lambda x: x, where if binds_constant else beside_number)


def _twice(op_types: list[str]) -> Callable[..., Term]:
    return lambda x: any_of(*(op[name](op[name](x)) for name in op_types))


@rule_spec
def double_negation(v: Identities) -> RuleSpec:
    """A negation undoes itself.
    Readers of the second one read the input."""
    return RuleSpec(_twice(v.involutions), lambda x: x, shared=True)


@rule_spec
def repeated_op(v: Identities) -> RuleSpec:
    """An idempotent op, such as a relu, leaves its own results as they are.
    The second of two in a row goes."""
    return RuleSpec(_twice(v.idempotent), lambda match: match[0].out(), shared=True)


@rule_spec
def idle_cast(v: Identities) -> RuleSpec:
    """A cast to the type that a value already has changes nothing.
    Exporters write many of them."""

    def where(match: Match) -> bool:
        source, target = v.cast_types(match.root)
        # Saturation makes a cast between equal 8-bit floats change infinities.
        return source == target and "float8" not in source

    return RuleSpec(lambda x: op["|".join(v.casts)](x), lambda x: x, where)


@rule_spec
def cast_chain(v: Identities) -> RuleSpec:
    """Two casts are one if the type between them holds every value of the first.
    A trip through a narrower type rounds, so it stays."""
    cast = op["|".join(v.casts)]

    def where(match: Match) -> bool:
        (source, middle), (_, target) = map(v.cast_types, match.ops)
        holds = is_lossless_step(source, middle, target)
        return require(holds, f"the step from {source} to {middle} may change a value")

    return RuleSpec(
        lambda x: cast(cast(x)), lambda x, match: v.recast(match.root, x), where, shared=True
    )


@rule_spec
def idle_reshape(v: Identities) -> RuleSpec:
    """Reshaping or expanding a value to the shape that it already has changes nothing.
    Sizes that vary count if they are sure to be equal."""
    return RuleSpec(
        v.with_settings(v.reshapes),
        lambda x: x,
        where=lambda x, match: sizes(match.outputs[0]) == sizes(x),
    )


def identity_rules(ops: Mapping[str, Trait]) -> RuleSet:
    """The rules of a dialect that lists none: each one above for which its table has an op."""
    v = Identities(ops)
    specs = [
        (identity(v.copies), v.copies),
        (single_concat(v), v.concats),
        (idle_dropout(v), v.dropouts),
        (neutral_operand(v), v.neutral),
        (double_negation(v), v.involutions),
        (repeated_op(v), v.idempotent),
        (idle_cast(v), v.casts),
        (cast_chain(v), v.casts),
        (idle_reshape(v), v.reshapes),
    ]
    return RuleSet(simplify=[spec.rule() for spec, op_types in specs if op_types])
