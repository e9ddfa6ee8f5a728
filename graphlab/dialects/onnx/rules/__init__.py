"""The built-in rules for ONNX, and the lists that `simplify`, `fuse` and `optimize` run."""

from __future__ import annotations

from graphlab.dialects.onnx.rules import (
    advice,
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
from graphlab.dialects.onnx.rules.transformers import attention, heads, rotary
from graphlab.rewrite.registry import rule_pass

_PARTS = [rule_pass("fuse", rules) for rules in vocabulary.PARTS]
# An Attention tells which sizes are equal, so the rotation before it comes second.
_TRANSFORMERS = [
    rule_pass("fuse", [attention.attention, *heads.RULES]),
    rule_pass("fuse", [rotary.rotary_embedding]),
    heads.packed_heads(),
]
# Rules first take away most shape chains whole; `shared_sizes` shortens those that are left.
RULE_SET = advice.AdvisingRuleSet(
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
        ort_workarounds.widening_scalar(),
        shared_sizes(),
    ],
    fuse=[*vocabulary.WHOLE, *layers.RULES, *_PARTS, *_TRANSFORMERS],
    last=_TRANSFORMERS,
    on_request=[heads.stacked_queries],
    makes=vocabulary.MAKES,
)
