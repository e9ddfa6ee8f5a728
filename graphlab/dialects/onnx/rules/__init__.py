"""The built-in rules for ONNX, and the lists that `simplify`, `fuse` and `optimize` run."""

from __future__ import annotations

from graphlab.dialects.onnx.rules import activations, identities, layers, reshapes
from graphlab.rewrite.registry import rule_pass

_SIMPLIFYING = [*identities.RULES, *reshapes.RULES]
_FUSING = [*activations.WHOLE, *layers.RULES]

RULES = [*_SIMPLIFYING, *_FUSING, *activations.PARTS]
SIMPLIFY = [*_SIMPLIFYING]
FUSE = [*_FUSING, rule_pass("fuse", activations.PARTS)]
