"""How a built-in rule is declared."""

from __future__ import annotations

from functools import partial

from graphlab.rewrite.rule import Rule

guarded_rule = partial(Rule, guarded=True)  # its steps pass the dialect's guards
