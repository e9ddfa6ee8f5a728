"""Runs the generic passes and a dialect's rules together, to a fixed point."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, groupby, islice

from graphlab.ir.edit.editor import Editor
from graphlab.passes.cse import cse
from graphlab.passes.dce import dce
from graphlab.passes.fold import fold
from graphlab.passes.layout import layout
from graphlab.rewrite.registry import Pass, graph_pass, rule_pass
from graphlab.rewrite.rule import Rule

MAX_ROUNDS = 32


@graph_pass(each_block=False, trusted=True, keeps_loadable=True)
def simplify(edit: Editor) -> None:
    """Remove the ops that change nothing, and shorten chains of casts, reshapes and shape
    arithmetic. It runs the format's simplifying rules until none applies.
    """
    run_to_fixed_point(edit, _grouped("simplify", edit.dialect.rules.simplify))


@graph_pass(each_block=False, trusted=True, keeps_loadable=True)
def fuse(edit: Editor) -> None:
    """Replace groups of ops by one standard op, such as a convolution and its batch norm. It
    runs the format's fusion rules until none applies.
    """
    run_to_fixed_point(edit, _grouped("fuse", edit.dialect.rules.fuse))


@graph_pass(each_block=False, trusted=True, keeps_loadable=True)
def optimize(edit: Editor) -> None:
    """Run dce, fold, simplify, cse, fuse and layout in turn, until none of them changes anything.
    The inputs, outputs, opset and dynamic sizes stay as they are.
    """
    rules = edit.dialect.rules
    simplifying, fusing = _grouped("simplify", rules.simplify), _grouped("fuse", rules.fuse)
    run_to_fixed_point(edit, [dce(), fold(), *simplifying, *fusing, cse(), layout(report=False)])


def _grouped(name: str, listed: Sequence[Rule | Pass]) -> list[Pass]:
    """One of the dialect's lists as passes. Rules that stand together run together."""
    passes: list[Pass] = []
    for _, group in groupby(listed, lambda item: isinstance(item, Rule)):
        items = list(group)
        rules = [item for item in items if isinstance(item, Rule)]
        passes += [rule_pass(name, rules)] if rules else [p for p in items if isinstance(p, Pass)]
    return passes


def run_to_fixed_point(edit: Editor, passes: Sequence[Pass]) -> None:
    """Run passes in turn until each has had a turn with nothing to do."""
    edit.dialect.folding.refresh(edit)  # a user's rule may have outdated what was inferred
    idle = 0
    for current in islice(cycle(passes), MAX_ROUNDS * len(passes)):
        idle = 0 if current.run(edit) else idle + 1
        if idle == len(passes):
            return
    if passes:
        edit.journal.converged = False
        edit.note(f"not converged: stopped after {MAX_ROUNDS} rounds")
