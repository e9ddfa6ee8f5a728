"""The choices of an exploration, with undo and redo. It knows nothing of pictures or notebooks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from threading import RLock

from graphlab._support.formatting import counted
from graphlab.errors import GraphlabError
from graphlab.explorer.state import Choice, State
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import Graph, Program, copy_program
from graphlab.rewrite.api import apply
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.registry import Pass, PassLike, as_passes, built_in_rules
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Trace

STATES_KEPT = 8  # each is a copy of the program; the others are made again from the choices


def _offered(given: Iterable[PassLike], root: Block) -> Iterator[Rule | Pass]:
    """Rules one by one, also those of `simplify` and `fuse`, and other passes whole."""
    for found in (found for item in given for found in as_passes(item, root)):
        if found.trusted and not found.rules:
            yield from _offered(root.dialect.rules.run_by(found.name), root)
        yield from found.rules or [found]


class Session:
    """A program, the rules on offer, and the rewrites chosen so far."""

    def __init__(self, graph: Graph, *rules: PassLike) -> None:
        built_in = [r for r in built_in_rules(dialect_of(graph)).values() if isinstance(r, Rule)]
        self.source = apply(copy_program(graph)).result
        offered = {id(item): item for item in _offered(rules or built_in, Block(self.source))}
        self.rules = [item for item in offered.values() if isinstance(item, Rule)]
        self.passes = [item for item in offered.values() if isinstance(item, Pass)]
        self.choices: list[Choice] = []
        self.notes: list[str] = []
        self.listeners: list[Callable[[], None]] = []  # called after each change
        self.lock = RLock()  # a kernel may answer clicks in another thread than that of its cells
        self._undone: list[Choice] = []
        self.first = State(apply(self.source), self.rules)
        self._states = {0: self.first}
        self.unchecked: tuple[int, State] | None = None  # from where on the loader was not asked
        self._program: Program | None = None
        self._trace: Trace | None = None

    @property
    def state(self) -> State:
        with self.lock:
            at = len(self.choices)
            if at not in self._states:
                self._states[at] = State(self._replayed(), self.rules)
            return self._states[at]

    @property
    def matches(self) -> list[Match]:
        """Every place where a rule applies now, in program order."""
        return list(self.state.matches)

    @property
    def program(self) -> Program:
        """The program as it is now. Editing it does not change the exploration."""
        with self.lock:
            self.confirm()
            if self._program is None:
                self._program = self.state.graph.copy()
            return self._program

    @property
    def trace(self) -> Trace:
        """The steps from the first program to the present one, as from `gl.apply`."""
        with self.lock:
            self.confirm()
            if self._trace is None:
                self._trace = self._replayed()
            return self._trace

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def _by_name(self) -> dict[str, Rule | Pass]:
        offered: list[Rule | Pass] = [*self.passes, *self.rules]
        return {item.name: item for item in offered}

    def _replayed(self) -> Trace:
        return apply(self.source, *(choice.as_pass() for choice in self.choices))

    def apply(self, chosen: Match | PassLike) -> None:
        """Apply one match, all present matches of a rule, or a pass. One `undo` takes it back.

        Raises GraphlabError if that changes nothing.
        """
        with self.lock:
            self.commit(*self.outcome(chosen), checked=False)

    def outcome(self, chosen: Match | PassLike) -> tuple[Choice, State]:
        """What `apply` would lead to. The format's loader is asked later, by `confirm`."""
        state = self.state
        if isinstance(chosen, Match):
            return state.after(chosen.rule, [chosen], strict=True, checked=False)
        if isinstance(chosen, str):
            chosen = self._by_name().get(chosen, chosen)
        if isinstance(chosen, list | tuple):
            raise GraphlabError("apply takes one match, one rule or one pass at a time")
        (found,) = as_passes(chosen, state.root)
        if isinstance(chosen, Rule | str) and len(found.rules) == 1:
            return state.after(found.rules[0], state.matches_of(found.rules[0]), checked=False)
        return state.after(found)

    def commit(self, choice: Choice, state: State, checked: bool = True) -> None:
        """Go on to an `outcome` of the present state. `confirm` makes up for a check left out."""
        if not checked and self.unchecked is None:
            self.unchecked = len(self.choices), self.state
        self.choices.append(choice)
        at = len(self.choices)
        self._states = {n: kept for n, kept in self._states.items() if n < at} | {at: state}
        self._undone.clear()
        self._changed()

    def confirm(self) -> None:
        """Ask the format's loader about the choices so far, and take back those that it refuses."""
        with self.lock:
            if self.unchecked is None:
                return
            (at, state), self.unchecked = self.unchecked, None
            if not state.still_loads(doubtful := self.choices[at:]):
                del self.choices[at:], self._undone[:]
                self.repeat(doubtful, "after which the program would not load")

    def undo(self) -> bool:
        """Take back the last choice. Returns whether there was one."""
        return self._move(self.choices, self._undone)

    def redo(self) -> bool:
        """Make the choice again that was last taken back. Returns whether there was one."""
        return self._move(self._undone, self.choices)

    def _move(self, source: list[Choice], target: list[Choice]) -> bool:
        with self.lock:
            if not source:
                return False
            before = self.state
            target.append(source.pop())
            if source is self._undone and self.unchecked is None:  # it may never have been checked
                self.unchecked = len(self.choices) - 1, before
            elif self.unchecked and self.unchecked[0] >= len(self.choices):
                self.unchecked = None
            self._changed()
            return True

    def _changed(self, *notes: str) -> None:
        at = len(self.choices)
        near = sorted(self._states, key=lambda n: abs(n - at))[:STATES_KEPT]
        self._states = {0: self.first} | {n: self._states[n] for n in near}
        self._program = self._trace = None
        self.notes = list(notes)
        for listener in self.listeners:
            listener()

    def repeat(self, choices: Iterable[Choice], why: str = "that the rules now refuse") -> None:
        """Make earlier choices where they still apply, with the present rules of their names."""
        own, lost = self._by_name(), 0
        for what, places, _ in choices:
            lost += len(places) or 1
            twin = own.get(what.name, what)
            is_same_kind = isinstance(twin, Rule) == bool(places)
            with suppress(GraphlabError):
                self.commit(*self.state.after(twin if is_same_kind else what, places))
                lost -= len(self.choices[-1].places) or 1
        if lost:
            self._changed(f"Left out {counted(lost, 'earlier rewrite')} {why}.")
