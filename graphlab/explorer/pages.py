"""What the explorer's front end is sent: a frame after each change, and pages when it asks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import cycle
from weakref import WeakKeyDictionary

from graphlab._support.formatting import counted, visible
from graphlab.draw.figures import figure_of
from graphlab.draw.scene import Box, Cluster, Figure, Panel
from graphlab.draw.style import CATEGORIES
from graphlab.draw.text import rounded, shorten
from graphlab.draw.viewer.inspector import text_diff
from graphlab.draw.viewer.page import Page, picture_page
from graphlab.errors import GraphlabError
from graphlab.explorer.session import Session
from graphlab.explorer.state import State
from graphlab.explorer.window import Window
from graphlab.ir.adjacency import Node
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Step

_LONGEST_NAME = 200


class Pages:
    """One session as plain data. It keeps which part of the program is on show."""

    def __init__(self, session: Session) -> None:
        self.session = session
        # Each rule gets its colour when it first has a match, and keeps it.
        self.colors: dict[Rule, str] = defaultdict(cycle(CATEGORIES).__next__)
        self.start = self._depth = 0
        self._window: Window | None = None
        self._faults: WeakKeyDictionary[State, str] = WeakKeyDictionary()

    @property
    def window(self) -> Window:
        """After a change, it is on the ops that one step made or brought back. Else it stays."""
        state = self.session.state
        if self._window is not None and self._window.state is state:
            return self._window
        if len(self.session.choices) < self._depth and self._window:
            steps = [step.removed for step in self._window.state.trace]
        else:
            steps = [step.added or step.changed for step in state.trace]
        return self.move(self.start, steps[0] if len(steps) == 1 else ())

    def move(self, start: int, focus: Collection[Node] = ()) -> Window:
        """Show the ops from `start` on, or else as near to them as still shows `focus`."""
        self._window = Window(self.session.state, start, focus)
        self.start, self._depth = self._window.start, len(self.session.choices)
        return self._window

    def key(self, match: Match) -> str:
        """It stays the same for as long as the match does."""
        return "-".join(map(str, (self.session.rules.index(match.rule), *match.nodes)))

    def match(self, key: str) -> Match:
        found = next((m for m in self.session.state.known if self.key(m) == key), None)
        if found is None:
            raise GraphlabError("That match is gone.")
        return found

    def _due(self) -> list[str]:
        """The slow things that a click did not wait for."""
        state = self.session.state
        due = ["matches", "flops"] if state not in self._faults else []
        return [name for name in due if name not in vars(state)]

    @property
    def is_settled(self) -> bool:
        return not self._due() and self.session.unchecked is None

    def settle(self) -> None:
        """Do one of the slow things, so that a click can come in between."""
        state = self.session.state
        if not (due := self._due()):
            return self.session.confirm()
        try:
            getattr(state, due[0])
        except GraphlabError as error:  # a rule raised
            self._faults[state] = str(error)

    def frame(self) -> dict[str, object]:
        """All that is on show. Until it is settled, it may lack new matches and the FLOPs."""
        session, window = self.session, self.window
        state, first = session.state, session.first
        notes = [*session.notes, *filter(None, [self._faults.get(state)])]
        flops = _flops(first.flops, state.flops) if "flops" in vars(state) else None
        page = picture_page(window.figure(self.colors), opener=_op_of)
        return {
            "settled": self.is_settled,
            "choices": len(session.choices),
            "redo": session.can_redo,
            "ops": f"{first.ops:,} → " * (first.ops != state.ops) + counted(state.ops, "op"),
            "flops": flops,
            "notes": [visible(note) for note in notes],
            "rules": self._rules(state, window),
            "passes": [visible(found.name) for found in session.passes],
            "window": {"start": window.start, "end": window.end, "total": len(window.order)},
            "page": page | {"focus": list(map(str, window.focus))},
        }

    def _rules(self, state: State, window: Window) -> list[dict[str, object]]:
        listed: dict[int, list[object]] = {id(rule): [] for rule in self.session.rules}
        for match in state.known:
            name = match.outputs[0].name
            listed[id(match.rule)].append(
                {
                    "key": self.key(match),
                    "name": visible(shorten(name, _LONGEST_NAME)),
                    "ops": list(map(str, match.nodes)),
                    "at": max(window.order.get(op, 0) for op in match.nodes),
                }
            )
        return [
            {
                "name": visible(rule.name),
                "description": visible(" ".join(rule.description.split())),
                "color": self.colors[rule] if listed[id(rule)] else None,
                "applies": rule.builder is not None,
                "matches": listed[id(rule)],
            }
            for rule in self.session.rules
        ]

    def figure(self) -> Figure:
        """The picture that stands in where no kernel runs, with the list as its legend."""
        rules = [match.rule for match in self.session.matches]
        legend = [(self.colors[r], f"{r.name} × {rules.count(r):,}") for r in dict.fromkeys(rules)]
        return replace(self.window.figure(self.colors), legend=legend)


def _flops(before: int, after: int) -> str:
    change = f" ({'+' if after > before else '−'}{rounded(abs(after - before))})"
    return f"{rounded(after)} FLOPs{change * (before != after)}"


def _op_of(_: Panel, box: Box | Cluster) -> dict[str, str]:
    return {"op": str(box.nodes[0])} if isinstance(box, Box) and box.kind == "op" else {}


def step_page(step: Step, title: str, others: int = 0) -> Page:
    """A step, before and after."""
    figure = figure_of(step, count_up_to=20)
    more = f" · and {counted(others, 'more step')}" * bool(others)
    figure = replace(figure, title=title, subtitle=figure.subtitle + more)
    return picture_page(figure) | {"text": text_diff(step), "moves": False}
