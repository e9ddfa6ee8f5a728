"""The built-in rules of both Paddle formats. Each is written once, over `spelling.Spelling`."""

from __future__ import annotations

from typing import Any, NamedTuple

from graphlab.dialects.paddle.rules import convolutions, dense, formulas, identities, reshapes
from graphlab.dialects.paddle.rules.branches import constant_branch
from graphlab.dialects.paddle.spelling import Spelling
from graphlab.rewrite.rule import Rule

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
_FUSE = (
    convolutions.conv_batch_norm,
    convolutions.conv_scale,
    convolutions.conv_bias,
    convolutions.pad_conv,
    dense.matmul_add,
    dense.fc_batch_norm,
    dense.fc_relu,
    formulas.gelu,
    formulas.gelu_tanh,
    formulas.silu,
    formulas.hard_swish,
    formulas.layer_norm,
    formulas.layer_norm_scale,
    formulas.layer_norm_bias,
)


class RuleSets(NamedTuple):
    """Every rule of a format, and what `simplify` and `fuse` run."""

    rules: list[Rule]
    simplify: list[Any]
    fuse: list[Any]


def rule_sets(op: Spelling) -> RuleSets:
    """The rules in one format's spelling."""
    from graphlab.dialects.paddle.rules.resnet_unit import unit_rules  # it imports this package

    simplify, fuse = ([rule(op) for rule in rules] for rules in (_SIMPLIFY, _FUSE))
    return RuleSets([*simplify, *fuse, *unit_rules(op)], [constant_branch(), *simplify], fuse)
