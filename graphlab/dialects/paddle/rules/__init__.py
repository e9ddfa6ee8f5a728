"""The built-in rules of both Paddle formats. Each is written once, over `spelling.Spelling`."""

from __future__ import annotations

from graphlab.dialects.paddle.rules import resnet_unit
from graphlab.dialects.paddle.rules.branches import constant_branch
from graphlab.dialects.paddle.rules.fusions import fusions
from graphlab.dialects.paddle.rules.simplifications import simplifications
from graphlab.dialects.paddle.rules.vocabulary import has_plain_ops
from graphlab.dialects.paddle.spelling import LEGACY, PIR
from graphlab.ir.hooks.rules import RuleSet
from graphlab.ir.hooks.semantics import OpSemantics


def rule_set(dialect: OpSemantics) -> RuleSet:
    """The rules in one format's spelling."""
    op = LEGACY if dialect.by_slot else PIR
    simplify = [spec.when(has_plain_ops).rule() for spec in simplifications(op, dialect.ops)]
    fuse = [spec.when(has_plain_ops).rule() for spec in fusions(op)]
    return RuleSet([constant_branch(), *simplify], fuse, resnet_unit.RULES if op.is_legacy else [])
