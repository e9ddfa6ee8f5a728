"""`gl.explore`: choose rewrites by hand, on the picture of a program or from Python."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from graphlab._support.formatting import counted
from graphlab.display import Drawable
from graphlab.draw.figures import figure_of
from graphlab.draw.notebook import display_widget, static_data
from graphlab.explorer.cells import resume
from graphlab.explorer.pages import Pages
from graphlab.explorer.script import names_in, write_script
from graphlab.explorer.session import Session
from graphlab.ir.graph import Graph
from graphlab.rewrite.registry import PassLike

if TYPE_CHECKING:
    from graphlab.explorer.widget import ExplorerView


class Explorer(Session, Drawable):
    """What `gl.explore` returns. Python and the widget in a notebook share its state."""

    def __init__(self, graph: Graph, *rules: PassLike, scope: Mapping[str, object] = {}) -> None:
        super().__init__(graph, *rules)
        self.pages = Pages(self)
        self._names = names_in(scope, [graph, *self.rules, *self.passes])
        self._program_name = self._names.pop(id(graph), "g")

    def script(self) -> str:
        """Python that repeats the choices on the first program, and leaves them in `trace`."""
        self.confirm()
        dialect = self.first.root.dialect
        return write_script(self.choices, dialect, self._names, self._program_name)

    @cached_property
    def widget(self) -> ExplorerView:
        """What a notebook shows. Its `height` can be set."""
        from graphlab.explorer.widget import ExplorerView

        return ExplorerView(self.pages, self.script)

    def _ipython_display_(self) -> None:
        display_widget(self.widget, static_data(self))

    def __repr__(self) -> str:
        counts = counted(self.state.ops, "op"), counted(len(self.choices), "choice")
        return f"<explorer at {counts[0]}, after {counts[1]}>"


figure_of.register(Explorer, lambda explorer: explorer.pages.figure())


def explore(graph: Graph, *rules: PassLike) -> Explorer:
    """Apply rules by hand, one match at a time. With no rules, it offers the built-in ones.

    A notebook shows it as a widget. A cell that runs again keeps its place, with the rules as
    they are then. `graph` is untouched.

    >>> import graphlab as gl
    >>> explorer = explore(gl.examples.mlp())
    >>> explorer.apply(explorer.matches[1])
    >>> explorer.trace, len(explorer.matches)
    (<trace of 1 step: gemm × 1>, 2)

    Raises GraphlabError for anything that `gl.apply` would not take.
    """
    caller = sys._getframe(1)  # only so that `script` can use the caller's own names
    explorer = Explorer(graph, *rules, scope=caller.f_globals | dict(caller.f_locals))
    if earlier := resume(explorer):
        explorer.pages.move(earlier.pages.start)
    return explorer
