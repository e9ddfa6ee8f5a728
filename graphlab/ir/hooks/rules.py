"""The rules that a dialect brings along."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphlab.ir.edit.editor import Editor
    from graphlab.rewrite.registry import Pass
    from graphlab.rewrite.rule import Rule


@dataclass(frozen=True)
class RuleSet:
    """What `simplify` and `fuse` run, in order. Each rule and pass also runs alone by its name.

    Rules that stand next to each other run together. `optimize` runs both lists, and leaves out
    the rules in `on_request`. Those of `fuse` that are also in `last` wait until nothing else
    applies.
    """

    simplify: Sequence[Rule | Pass] = ()
    fuse: Sequence[Rule | Pass] = ()
    on_request: Sequence[Rule] = ()
    last: Sequence[Pass] = ()

    def run_by(self, name: str) -> Sequence[Rule | Pass]:
        """What the built-in pass of this name runs of these; nothing for another name."""
        if name == "optimize":
            return [*self.simplify, *self.fuse]
        return self.simplify if name == "simplify" else self.fuse if name == "fuse" else ()

    def out_of_reach(self, edit: Editor) -> Collection[str]:
        """The names of the rules that need a newer opset, and so can only lead to advice."""
        return ()

    def advise(self, edit: Editor, skipped: Collection[str]) -> None:
        """Note what a newer opset would gain, after `optimize` without the rules of these names."""
