"""The built-in rules, as this format spells them."""

from graphlab.dialects.paddle.rules import rule_sets
from graphlab.dialects.paddle.spelling import LEGACY

RULES, SIMPLIFY, FUSE = rule_sets(LEGACY)
