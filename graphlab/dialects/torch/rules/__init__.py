"""The built-in rules for PyTorch. They have the names of their ONNX twins."""

from graphlab.dialects.torch.rules import fusions, identities
from graphlab.ir.hooks.rules import RuleSet
from graphlab.rewrite.registry import rule_pass

RULE_SET = RuleSet(
    simplify=identities.RULES,
    fuse=[*fusions.WHOLE, rule_pass("fuse", fusions.PARTS), fusions.BARE_RMS_NORM],
)
