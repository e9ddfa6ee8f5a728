"""The built-in rules for ONNX, and the lists that `simplify`, `fuse` and `optimize` run."""

from __future__ import annotations

from graphlab.dialects.onnx.rules import (
    identities,
    layers,
    ort_workarounds,
    reshapes,
    slices,
    vocabulary,
)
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

# Rules first take away most shape chains whole; `shared_sizes` shortens those that are left.
RULE_SET = RuleSet(
    simplify=[
        stale_shapes(),
        constant_branch(),
        unused_branch_results(),
        split_sequence(),
        zero_state(),
        *identities.RULES,
        *reshapes.RULES,
        *slices.RULES,
        sequence_item,
        *ort_workarounds.RULES,
        shared_sizes(),
    ],
    fuse=[*vocabulary.WHOLE, *layers.RULES, rule_pass("fuse", vocabulary.PARTS)],
)
