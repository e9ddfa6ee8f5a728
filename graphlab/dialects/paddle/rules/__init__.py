"""The built-in rules of both Paddle formats. Each is written once, over `spelling.Spelling`."""

from __future__ import annotations

from graphlab.dialects.paddle.rules import identities, reshapes
from graphlab.dialects.paddle.rules.branches import constant_branch
from graphlab.dialects.paddle.rules.fusions import fusions
from graphlab.dialects.paddle.rules.resnet_unit import unit_rules
from graphlab.dialects.paddle.rules.vocabulary import has_plain_ops
from graphlab.dialects.paddle.spelling import Spelling
from graphlab.ir.hooks.rules import RuleSet

_SIMPLIFY = (
    identities.no_op_scale,
    identities.no_op_assign,
    identities.no_op_arithmetic,
    identities.inference_dropout,
    identities.relu_relu,
    identities.no_op_cast,
    identities.cast_cast,
    identities.single_concat,
    reshapes.no_op_reshape,
    reshapes.reshape_constant,
    reshapes.expand_full,
    reshapes.reshape_reshape,
    reshapes.static_reshape,
)


def rule_set(op: Spelling) -> RuleSet:
    """The rules in one format's spelling."""
    simplify, fuse = (
        [spec.when(has_plain_ops).rule() for spec in specs]
        for specs in ([s(op) for s in _SIMPLIFY], fusions(op))
    )
    return RuleSet([constant_branch(), *simplify], fuse, unit_rules(op))
