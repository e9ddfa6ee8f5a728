"""The built-in rules of both Paddle formats. Each is written once, over `spelling.Spelling`."""

from __future__ import annotations

from graphlab.dialects.paddle.rules import convolutions, dense, formulas, identities, reshapes
from graphlab.dialects.paddle.rules.branches import constant_branch
from graphlab.dialects.paddle.rules.resnet_unit import unit_rules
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


def rule_set(op: Spelling) -> RuleSet:
    """The rules in one format's spelling."""
    simplify, fuse = ([rule(op) for rule in rules] for rules in (_SIMPLIFY, _FUSE))
    return RuleSet([constant_branch(), *simplify], fuse, unit_rules(op))
