"""What the explorer's front end is sent: a frame after each change, and pages when it asks."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from graphlab._support.formatting import counted, visible
from graphlab.draw.figures import figure_of
from graphlab.draw.scene import Figure
from graphlab.draw.text import rounded, shorten
from graphlab.draw.viewer.inspector import text_diff
from graphlab.draw.viewer.page import Page, by_side, picture_page
from graphlab.errors import GraphlabError
from graphlab.explorer.session import Session
from graphlab.explorer.state import State
from graphlab.explorer.window import Colors, Window
from graphlab.ir.adjacency import Node
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.trace import Step

_LONGEST_NAME = 200


class Pages:
    """One session as plain data. It keeps which part of the program is on show."""

    def __init__(self, session: Session) -> None:
        self.session, self.colors = session, Colors()
        self.start = self._depth = 0
        self._window: Window | None = None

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

    def frame(self, settled: bool) -> dict[str, object]:
        """All that is on show. Until it is `settled`, it lacks new matches and the FLOPs."""
        session, notes = self.session, list(self.session.notes)
        state, first, flops = session.state, session.first, None
        if settled:
            try:
                _ = state.matches
                flops = _change(rounded(first.flops), rounded(state.flops), "FLOPs")
            except GraphlabError as error:
                notes.append(str(error))
        window = self.window
        page = picture_page(window.figure(self.colors), lambda _: state.root)
        return {
            "settled": settled,
            "choices": len(session.choices),
            "redo": session.can_redo,
            "ops": _change(f"{first.ops:,}", f"{state.ops:,}", "ops"),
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


def _change(before: str, after: str, unit: str) -> str:
    return f"{before} {unit}" if before == after else f"{before} → {after} {unit}"


def step_page(step: Step, title: str, others: int = 0) -> Page:
    """A step, before and after."""
    figure = figure_of(step, count_up_to=20)
    more = f" · and {counted(others, 'more step')}" * bool(others)
    figure = replace(figure, title=title, subtitle=figure.subtitle + more)
    return picture_page(figure, by_side(*step.views())) | {"text": text_diff(step), "moves": False}


def miss_page(miss: NearMiss) -> Page:
    """The pattern, laid over the place where it does not fit."""
    return picture_page(figure_of(miss), lambda p: miss.block if p.title == "model" else None)
