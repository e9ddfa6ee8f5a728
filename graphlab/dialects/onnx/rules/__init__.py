"""The built-in rules for ONNX, and the lists that `simplify`, `fuse` and `optimize` run."""

from __future__ import annotations

from graphlab.dialects.onnx.rules import identities, layers, reshapes, slices, vocabulary
from graphlab.dialects.onnx.rules import ort_workarounds as disputed
from graphlab.dialects.onnx.rules.control import (
    constant_branch,
    sequence_item,
    split_sequence,
    unused_branch_results,
    zero_state,
)
from graphlab.dialects.onnx.rules.shape_chains import shared_sizes, stale_shapes
from graphlab.ir.hooks.rules import RuleSet
from graphlab.rewrite.registry import rule_pass

_SIMPLIFYING = [*identities.RULES, *reshapes.RULES, *slices.RULES, sequence_item, *disputed.RULES]
_FUSING = [*vocabulary.WHOLE, *layers.RULES]

RULES = [*_SIMPLIFYING, *_FUSING, *vocabulary.PARTS]
_PASSES = [
    stale_shapes(),
    constant_branch(),
    unused_branch_results(),
    split_sequence(),
    zero_state(),
    shared_sizes(),
]
# Rules first take away most shape chains whole; `shared_sizes` shortens those that are left.
SIMPLIFY = [*_PASSES[:-1], *_SIMPLIFYING, _PASSES[-1]]
FUSE = [*_FUSING, rule_pass("fuse", vocabulary.PARTS)]
RULE_SET = RuleSet(SIMPLIFY, FUSE)
