"""Tells what `optimize` would gain from a newer opset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from graphlab.dialects.onnx.kernels import newest_opset
from graphlab.dialects.onnx.rules.predicates import needs_opset
from graphlab.dialects.onnx.schemas import first_versions, opset
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import op_counts
from graphlab.ir.hooks.rules import RuleSet
from graphlab.passes.pipeline import Requests
from graphlab.passes.rules.predicates import require
from graphlab.rewrite.match.result import Match

ADVISED_OPSET = 23


def _held_back(root: Block) -> dict[Match, int]:
    """The fusions that this run has left out, each with the opset that it needs."""
    return {}


def needs_op(match: Match, op_type: str, is_part: bool = False) -> bool:
    """True if the model's opset has the fused op. Otherwise `advise` will tell of the match.

    A formula that `is_part` of a larger one leaves no note of its own.
    """
    if opset(match.block) < (version := first_versions()[op_type]):
        match.block.root.analysis(_held_back)[match] = version
        is_quiet = is_part or match.block.root.analysis(Requests).advice
        require(not is_quiet, f"{op_type} needs opset {version}")
    return needs_opset(match.outputs[0], version, op_type)


def needs_request(match: Match, loss: str) -> None:
    """Hold back a fusion whose op does not take all inputs, unless an opset was asked for."""
    if not match.block.root.analysis(Requests).opset:
        version = match.block.root.analysis(_held_back)[match] = opset(match.block)
        advice = f"ask with --opset {version}, or opset={version}, if the model never gets that"
        raise Decline(f"the fused op cannot take {loss}; {advice}", "opset")


@dataclass(frozen=True)
class AdvisingRuleSet(RuleSet):
    """Rules that know which of them a newer opset would let apply."""

    makes: Mapping[str, str] = field(default_factory=dict)  # the op that a rule needs, by its name

    def out_of_reach(self, edit: Editor) -> Collection[str]:
        newest = max(map(opset, edit.walk()))
        return {name for name, made in self.makes.items() if newest < first_versions()[made]}

    def advise(self, edit: Editor, skipped: Collection[str]) -> None:
        """Note how often each fusion held back for want of its op."""
        if not (held_back := edit.root.analysis(_held_back)):
            return
        limits = (newest_opset(name, opset(edit), ADVISED_OPSET) for name in op_counts(edit.graph))
        advised = max(opset(edit), min(limits, default=0))
        taken: set[Node] = set()
        counts: Counter[str] = Counter()
        present = edit.homes()
        # One formula may match inside another, which is the one that would be fused.
        for match in sorted(held_back, key=lambda match: -len(match.nodes)):
            is_free = all(op in present and op not in taken for op in match.nodes)
            if is_free and held_back[match] <= advised and match.rule.name not in skipped:
                taken.update(match.nodes)
                counts[match.rule.name] += 1
        if gains := [f"{name} × {count}" for name, count in sorted(counts.items())]:
            edit.note(f"--opset {advised} would fuse {', '.join(gains)}")
