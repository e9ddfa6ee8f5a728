"""The explorer as a notebook widget. Each request from the browser calls one method."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from graphlab._support.formatting import visible
from graphlab.analysis.verify import verify
from graphlab.draw.figures import figure_of
from graphlab.draw.viewer import asset, script
from graphlab.draw.viewer.page import Page, picture_page
from graphlab.errors import GraphlabError, cause_of
from graphlab.explorer.pages import Pages, step_page
from graphlab.explorer.state import Choice, State
from graphlab.rewrite.cutting import cut_pattern

MAX_MISSES = 50  # of one rule
_SCRIPTS = ("kernel", "matches", "program", "aside", "explorer")


class Requests:
    """What the browser may ask for. Rules, passes and near misses go by their numbers."""

    def __init__(self, pages: Pages, write_script: Callable[[], str], send: Callable[[], None]):
        self._pages, self._session, self._send_frame = pages, pages.session, send
        self.script, self.undo, self.redo = write_script, pages.session.undo, pages.session.redo
        self._tried: tuple[State, str, tuple[Choice, State]] | None = None

    def _outcome(self, key: str) -> tuple[Choice, State]:
        """A click mostly follows a preview, which has made the rewrite already."""
        state = self._session.state
        if self._tried is None or self._tried[:2] != (state, key):
            self._tried = state, key, self._session.outcome(self._pages.match(key))
        return self._tried[2]

    def settle(self) -> None:
        self._pages.settle()
        self._send_frame()

    def go(self, start: int) -> None:
        self._pages.move(start)
        self._send_frame()

    def reveal(self, key: str) -> None:
        self._pages.move(self._pages.start, self._pages.match(key).nodes)
        self._send_frame()

    def preview(self, key: str) -> Page:
        rule = self._pages.match(key).rule
        if rule.builder is None:
            warning = "This rule has no `replace` yet, so it can only be searched for."
            return picture_page(figure_of(rule)) | {"warning": warning}
        return step_page(self._outcome(key)[1].trace[0], f"Preview: {rule.name}")

    def apply(self, key: str) -> None:
        self._session.commit(*self._outcome(key), checked=False)

    def apply_all(self, rule: int) -> None:
        self._session.apply(self._session.rules[rule])

    def run_pass(self, number: int) -> None:
        self._session.apply(self._session.passes[number])

    def last_step(self) -> Page | None:
        trace, choices = self._session.state.trace, self._session.choices
        if not choices:
            return None
        others = len(choices[-1].places or trace) - 1
        return step_page(trace[-1], f"Applied: {trace[-1].rule}", others)

    def misses(self, rule: int) -> list[str]:
        found = self._session.state.misses(self._session.rules[rule])
        more = [f"… and {len(found) - MAX_MISSES:,} more, which gl.explain lists"]
        return [*map(str, found[:MAX_MISSES]), *more * (len(found) > MAX_MISSES)]

    def miss(self, rule: int, number: int) -> Page:
        found = self._session.state.misses(self._session.rules[rule])
        if number >= len(found):
            raise GraphlabError("That near miss is gone.")
        return picture_page(figure_of(found[number]))

    def cut(self, ops: list[str]) -> str:
        nodes = {str(node): node for node in self._pages.window.homes}
        return cut_pattern(self._session.state.graph, [nodes.get(op, op) for op in ops]).source()

    def verify(self) -> dict[str, object]:
        verdict = verify(trace := self._session.trace)
        text = visible(" ".join(str(verdict).split()))
        found: dict[str, object] = {"ok": verdict.ok, "text": text}
        if verdict.step is not None:
            title = f"Wrong: step {verdict.step + 1:,}, {verdict.rule}"
            found["page"] = step_page(trace[verdict.step], title) | {"wrong": True}
        return found


class ExplorerView(anywidget.AnyWidget):
    """Shows a session, and follows its changes whether clicks or Python make them."""

    _esm = script("notebook", *(f"explorer/{name}" for name in _SCRIPTS))
    _style = traitlets.Unicode(asset("viewer.css") + asset("explorer/explorer.css")).tag(sync=True)
    _frame = traitlets.Dict().tag(sync=True)
    height = traitlets.Int(720).tag(sync=True)

    def __init__(self, pages: Pages, write_script: Callable[[], str]) -> None:
        super().__init__()
        self._pages, self._requests = pages, Requests(pages, write_script, self._send_frame)
        self._version = 0  # counts the changes to the program
        while not pages.is_settled:
            pages.settle()
        self._send_frame()
        pages.session.listeners.append(self._follow)
        self.on_msg(self._answer)

    def _follow(self) -> None:
        self._version += 1
        self._send_frame()

    def _send_frame(self) -> None:
        self._frame = self._pages.frame() | {"version": self._version}

    def _answer(self, _: object, request: dict[str, Any], buffers: object) -> None:
        try:
            with self._pages.session.lock:
                result = getattr(self._requests, request["do"].lstrip("_"))(*request["with"])
        except Exception as error:  # the browser would otherwise wait for ever
            self.send({"id": request["id"], "error": visible(cause_of(error))})
            if not isinstance(error, GraphlabError):
                raise
        else:
            self.send({"id": request["id"], "result": result})
