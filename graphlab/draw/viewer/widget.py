"""The viewer as a notebook widget. The browser asks for each page when it needs it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import anywidget
import traitlets

from graphlab.draw.notebook import display_widget, static_data
from graphlab.draw.viewer import VIEWER, asset, script
from graphlab.draw.viewer.pages import open_book, page_of_step
from graphlab.errors import GraphlabError
from graphlab.rewrite.trace import Step, Trace


class TraceView(anywidget.AnyWidget):
    """Steps through a trace, or opens the boxes of a program.

    `step` is the index of the step on show, or None on any other page. Set it, or `observe` it.
    """

    _esm = script(*VIEWER, "notebook", "widget")
    _style = traitlets.Unicode(asset("viewer.css")).tag(sync=True)
    _index = traitlets.Dict().tag(sync=True)
    _opening = traitlets.Dict().tag(sync=True)  # the first pages, which then need no kernel
    _page = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int(720).tag(sync=True)
    step = traitlets.Any()

    def __init__(self, trace: Trace, *, height: int = 720, **options: Any) -> None:
        self.trace, self._book = trace, open_book(trace, **options)
        index, first = self._book.index, self._book.index["first"]
        super().__init__(_index=index, _opening=self._pages_at(first), _page=first, height=height)
        self.on_msg(self._send_page)
        view = self._book.architecture  # drawn now, as the program may be edited later
        self._stand_in = view and static_data(trace, view)

    def refresh(self) -> None:
        """Show the trace's present verdict, and stay on the same page."""
        self._book.take_verdict()
        with suppress(GraphlabError), self.hold_sync():  # a page says why it cannot be drawn
            self._opening = self._pages_at(self._page)
            self._index = self._book.index

    def _pages_at(self, key: str) -> dict[str, object]:
        page = self._book.page(key)
        rule = page.get("rule")
        return {key: page} | ({rule: self._book.page(rule)} if rule else {})

    @property
    def selected(self) -> Step | None:
        """The step on show."""
        return None if self.step is None else self.trace[self.step]

    @traitlets.validate("step")
    def _checked_step(self, proposal: dict[str, object]) -> int | None:
        return _step_of(page_of_step(self.trace, proposal["value"]))

    @traitlets.observe("step")
    def _show_step(self, _: object) -> None:
        if self.step != _step_of(self._page):
            self._page = page_of_step(self.trace, self.step)

    @traitlets.observe("_page")
    def _follow_page(self, _: object) -> None:
        self.step = _step_of(self._page)

    def _send_page(self, _: object, request: dict[str, str], buffers: object) -> None:
        key = request["key"]
        try:
            self.send({"key": key, "page": self._book.page(key)})
        except Exception as error:  # the browser would otherwise wait for ever
            self.send({"key": key, "error": str(error)})
            if not isinstance(error, GraphlabError):
                raise

    def _picture(self) -> dict[str, str]:
        return self._stand_in or static_data(self.trace)

    def _ipython_display_(self) -> None:
        display_widget(self, self._picture())

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, object], dict[str, object]]:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | self._picture(), metadata

    def __repr__(self) -> str:
        if not self._book.index.get("trace"):
            return "<view of an architecture>"
        return f"<view of {len(self.trace):,} steps, at step={self.step}>"


def _step_of(key: str) -> int | None:
    return int(key.removeprefix("step-")) - 1 if key.startswith("step-") else None
