"""Runs the generic passes and a dialect's rules together, to a fixed point."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, islice

from graphlab._support.plugins import load_plugin
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.passes.cse import cse
from graphlab.passes.dce import dce
from graphlab.passes.fold import fold
from graphlab.passes.layout import layout
from graphlab.rewrite.registry import Pass, built_in_rules, graph_pass, rule_pass
from graphlab.rewrite.rule import Rule

MAX_ROUNDS = 32


@dataclass
class Requests:
    """What the user has asked for so far in one run. The outermost block keeps it."""

    root: Block
    opset: bool = False
    advice: bool = False  # whether one note will sum up what a newer opset would gain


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


@graph_pass(each_block=False, trusted=True)
def optimize(edit: Editor, *, opset: int | None = None, skip: Collection[str] = ()) -> None:
    """Run dce, fold, simplify, fuse, cse and layout in turn, until none of them changes anything.
    The inputs, outputs and dynamic sizes stay as they are, and so does the opset unless a newer
    one is given.

    `skip` names rules and passes to leave out.
    """
    rules = edit.dialect.rules
    stages = {
        "dce": [dce()],
        "fold": [fold()],
        "simplify": _grouped("simplify", rules.simplify),
        "fuse": _grouped("fuse", rules.fuse),
        "cse": [cse()],
        "layout": [layout(report=False)],
    }
    skipped = _known_names(skip, [*stages, *built_in_rules(edit.dialect)])
    if opset is not None:
        load_plugin("passes", "opset")(version=opset).run(edit)
    requests = edit.root.analysis(Requests)
    requests.advice = not requests.opset and "fuse" not in skipped
    listed = [p for name in stages if name not in skipped for p in stages[name]]
    listed = [p for p in listed if p.name not in skipped]
    # Rules that can only lead to advice are tried once, on the result, and not in every round.
    advising = {*rules.out_of_reach(edit)} - skipped if requests.advice else set()
    early = [_without(p, skipped | advising) for p in listed if p not in rules.last]
    last = [_without(p, skipped | advising) for p in listed if p in rules.last]

    def rounds(edit: Editor) -> None:
        run_to_fixed_point(edit, early)
        if sum(found.run(edit) for found in last):
            run_to_fixed_point(edit, [*early, *last])

    # A pass of its own, so that a result that does not load is taken back only to the new opset.
    Pass("optimize", rounds, each_block=False, trusted=True, keeps_loadable=True).run(edit)
    if requests.advice:
        rule_pass("fuse", [r for p in listed for r in p.rules if r.name in advising]).run(edit)
        rules.advise(edit, skipped)


def _known_names(given: Collection[str], known: Sequence[str]) -> set[str]:
    names = list(given) if isinstance(given, Collection) and not isinstance(given, str) else [given]
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known)
            raise GraphlabError(f"optimize has no rule or pass named {name!r} to skip{hint}")
    return set(map(str, names))


def _without(found: Pass, skipped: Collection[str]) -> Pass:
    kept = [rule for rule in found.rules if rule.name not in skipped]
    return found if len(kept) == len(found.rules) else rule_pass(found.name, kept)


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
