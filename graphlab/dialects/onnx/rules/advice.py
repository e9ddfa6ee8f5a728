"""Tells what `optimize` would gain from a newer opset."""

from __future__ import annotations

from collections.abc import Collection

from graphlab.dialects.onnx.kernels import newest_opset
from graphlab.dialects.onnx.schemas import opset
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import op_counts
from graphlab.ir.hooks.rules import RuleSet
from graphlab.rewrite.driver import RuleIndex
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.registry import built_in_rules
from graphlab.rewrite.rule import Rule

ADVISED_OPSET = 23
# The opset from which each rule has its op. One that matches inside another comes after it.
_NEEDS = {"attention": 23, "rotary_embedding": 23, "layer_norm": 17, "bare_layer_norm": 17}
_NEEDS |= {"rms_norm": 23, "gelu": 20, "gelu_tanh": 20, "hard_swish": 14}


class AdvisingRuleSet(RuleSet):
    """Rules that know which of them a newer opset would let apply."""

    def advise(self, edit: Editor, skipped: Collection[str]) -> None:
        """Note how often each fusion held back for want of its op."""
        known = built_in_rules(edit.dialect)
        missed = (name for name in _NEEDS if opset(edit) < _NEEDS[name] or name in self.narrowing)
        wanted = [name for name in missed if name not in skipped]
        rules = [rule for name in wanted if isinstance(rule := known[name], Rule)]
        held_back: dict[str, list[Match]] = {name: [] for name in wanted}

        def listener(match: Match, declined: Decline | None) -> None:
            if not declined or (declined.reason == "opset" and "needs opset" in str(declined)):
                held_back[match.rule.name].append(match)

        for block in edit.walk() if rules else ():
            index = RuleIndex(block, rules, listener)
            for anchor in index.anchors():
                for attempt in index[block.nodes[anchor]["op"]]:
                    attempt(anchor)
        taken: set[Node] = set()
        counts = dict.fromkeys(wanted, 0)
        for name, matches in held_back.items():
            for match in matches:
                if taken.isdisjoint(ops := [found.node for found in match.ops]):
                    taken.update(ops)
                    counts[name] += 1
        if not any(counts.values()):
            return
        limits = (newest_opset(name, opset(edit), ADVISED_OPSET) for name in op_counts(edit.graph))
        advised = max(opset(edit), min(limits))
        gains = [f"{name} × {n}" for name, n in counts.items() if n and _NEEDS[name] <= advised]
        if gains:
            edit.note(f"--opset {advised} would fuse {', '.join(gains)}")
