"""Ops that do nothing, or that do in two steps what one can."""

from __future__ import annotations

from typing import Any

from graphlab.dialects.paddle.files.schema import DTYPE_CODES
from graphlab.dialects.paddle.legacy.output_scales import is_output_scale
from graphlab.dialects.paddle.spelling import Spelling, attr
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.ops.arithmetic import is_lossless_step
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, scalar


@rule_spec
def no_op_scale(op: Spelling) -> RuleSpec:
    """`x * 1 + 0` is `x`.
    The one that Paddle 2 exports before each output stays, since `paddle.jit.load` needs it."""

    def where(match: Match) -> bool:
        if is_output_scale(match.block, match.root.node):
            raise Decline("paddle.jit.load finds an output by this op", "output", match.root.node)
        return True

    return RuleSpec(lambda x: op.scale(x, scale=1.0, bias=0.0), lambda x: x, where)


@rule_spec
def no_op_assign(op: Spelling) -> RuleSpec:
    """An `assign` copies its input, so its readers can read the input itself.
    It stays where either of the two is overwritten while the other is in use."""
    return RuleSpec(lambda x: op.assign(x), lambda x: x)


@rule_spec
def no_op_arithmetic(op: Spelling) -> RuleSpec:
    """Adding or subtracting 0, and multiplying or dividing by 1, change nothing.
    The constant must be one number, so that it broadcasts nothing."""
    zero, one = scalar(0, tolerance=0), scalar(1, tolerance=0)
    return RuleSpec(
        lambda x: any_of(
            op.add(x, zero), op.subtract(x, zero), op.multiply(x, one), op.divide(x, one)
        ),
        lambda x: x,
        where=lambda x, match: all(
            value.dtype == x.dtype for value in (*match.root.inputs, *match.outputs)
        ),
    )


@rule_spec
def inference_dropout(op: Spelling) -> RuleSpec:
    """At inference a dropout drops nothing.
    It is the identity if it scaled up in training, and otherwise multiplies by `1 - p`."""

    def replace(x: Value, match: Match) -> Any:
        if attr(match.root, "mode") == "upscale_in_train":
            return x
        return op.scale(x, scale=1.0 - attr(match.root, "p"))

    return RuleSpec(lambda x: op.dropout(x, is_test=True), replace)


@rule_spec
def relu_relu(op: Spelling) -> RuleSpec:
    """A relu's result has no negative elements.
    So a second relu changes nothing."""
    return RuleSpec(lambda x: op.relu(op.relu(x)), lambda match: match.ops[0].out(), shared=True)


def _source_dtype(cast: Op, x: Value) -> str:
    """What a cast reads. Old programs have declarations that the op itself contradicts."""
    if cast.attr("in_dtype") not in (None, -1, x.dtype, DTYPE_CODES.get(x.dtype)):
        raise Decline(f"the cast and the declaration disagree on the type of {x.name!r}")
    return str(x.dtype)


@rule_spec
def no_op_cast(op: Spelling) -> RuleSpec:
    """A cast to the type that a value already has changes nothing.
    Its readers read the value itself."""
    return RuleSpec(
        lambda x: op.cast(x),
        lambda x: x,
        where=lambda x, match: _source_dtype(match.root, x) == attr(match.root, "dtype"),
    )


@rule_spec
def cast_cast(op: Spelling) -> RuleSpec:
    """Two casts are one cast if the first loses nothing.
    Float to integer and back rounds, so that pair stays."""

    def pattern(x: Term) -> Term:
        return op.cast(op.cast(x))

    def where(x: Value, match: Match) -> bool:
        first, second = match.ops
        return is_lossless_step(
            _source_dtype(first, x), attr(first, "dtype"), attr(second, "dtype")
        )

    def replace(x: Value, match: Match) -> Call:
        source = {"in_dtype": DTYPE_CODES[x.dtype]} if op.is_legacy else {}
        return op.cast(x, dtype=attr(match.root, "dtype"), **source)

    return RuleSpec(pattern, replace, where, shared=True)


@rule_spec
def single_concat(op: Spelling) -> RuleSpec:
    """Joining a list of one tensor gives that tensor.
    The axis does not matter."""
    return RuleSpec(lambda x: op.concat([x]), lambda x: x)
