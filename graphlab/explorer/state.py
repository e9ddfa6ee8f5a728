"""A program at one point of an exploration, and the choices that lead from one to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from graphlab.analysis.stats import stats
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.journal import REMOVE, SET
from graphlab.ir.graph import Program, op_counts
from graphlab.rewrite.api import apply, editing, find, matches_in
from graphlab.rewrite.explain import explain
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.places import Place, pass_at
from graphlab.rewrite.registry import Pass, built_in_rules
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Trace


class Choice(NamedTuple):
    """What one click did, and one undo takes back: a rule at some places, or a whole pass."""

    what: Rule | Pass
    places: tuple[Place, ...] = ()
    needs_check: bool = False  # whether the format's loader may have had a say in the result

    def as_pass(self) -> Pass:
        """The pass that makes it again."""
        if not isinstance(self.what, Rule):
            return self.what
        found = pass_at(self.what, self.places)
        return found if self.needs_check else _unchecked(found)


def _unchecked(found: Pass) -> Pass:
    """A pass of built-in rules asks the format's loader, unless it does not say what it holds."""
    return replace(found, rules=())


class State:
    """The result of a trace. It never changes, so all that is worked out of it is kept."""

    def __init__(self, trace: Trace, rules: Sequence[Rule], earlier: State | None = None) -> None:
        self.trace, self.rules = trace, rules
        self.graph: Program = trace.result
        # One run through all choices would not use these names again, so no later state may.
        entries = (entry for entry in trace.history.entries if entry[0] in (REMOVE, SET))
        self.old_names: set[str] = {entry[3].get("name", "") for entry in entries}
        self.old_names |= earlier.old_names if earlier else set()
        touched = {node for step in trace for node in (*step.removed, *step.changed)}
        matches = earlier.known if earlier else []
        self.known: list[Match] = [match for match in matches if touched.isdisjoint(match.nodes)]
        self._misses: dict[Rule, list[NearMiss]] = {}

    @cached_property
    def root(self) -> Block:
        return Block(self.graph)

    @cached_property
    def matches(self) -> list[Match]:
        """As from `gl.find`. Until this is asked for, `known` has those that the step left."""
        with editing(self.graph) as edit:
            self.known = matches_in(edit, list(self.rules)) if self.rules else []
        return self.known

    def matches_of(self, rule: Rule) -> list[Match]:
        """The matches of one rule, which need not be among the `rules`."""
        if "matches" in vars(self) and rule in self.rules:
            return [match for match in self.matches if match.rule is rule]
        return find(self.graph, rule)

    @cached_property
    def ops(self) -> int:
        return op_counts(self.graph).total()

    @cached_property
    def flops(self) -> int:
        """All that `gl.stats` counts, with dynamic sizes taken as 1."""
        figures = stats(self.graph)
        return figures.flops + figures.other_flops

    def misses(self, rule: Rule) -> list[NearMiss]:
        if rule not in self._misses:
            self._misses[rule] = explain(self.graph, rule)
        return self._misses[rule]

    def after(
        self,
        what: Rule | Pass,
        chosen: Sequence[Match | Place] = (),
        strict: bool = False,
        checked: bool = True,
    ) -> tuple[Choice, State]:
        """The state after a pass, or after a rule at those of the places where it applies.

        Unless `checked`, the format's loader is not asked, which takes most of the time.
        Raises GraphlabError if that changes nothing, or if `strict` and a place is left out.
        """
        made: list[Place] = []
        found = pass_at(what, chosen, made, strict) if isinstance(what, Rule) else what
        trace = self._run(found if checked or found is what else _unchecked(found))
        if not len(trace):
            raise GraphlabError("; ".join([f"{what.name!r} changes nothing here", *trace.notes]))
        choice = Choice(what, tuple(made), needs_check=checked and bool(trace.notes))
        return choice, State(trace, self.rules, self)

    def still_loads(self, choices: Sequence[Choice]) -> bool:
        """Whether the format's loader lets these choices stand, which were made unchecked."""

        def run(edit: Editor) -> None:
            for choice in choices:
                choice.as_pass().run(edit)

        built_in = built_in_rules(self.root.dialect).values()
        rules = tuple(c.what for c in choices if isinstance(c.what, Rule) and c.what in built_in)
        try:
            whole = Pass("", run, each_block=False, rules=rules, trusted=True)
            return not rules or not self._run(whole).notes  # a loader that objects leaves one
        except GraphlabError:
            return False

    def _run(self, found: Pass) -> Trace:
        def reserve(edit: Editor) -> None:
            edit.journal.reserve_names(self.old_names)

        return apply(self.graph, Pass("", reserve, each_block=False, trusted=True), found)
