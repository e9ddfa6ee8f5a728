"""The pages of the architecture view. Each is the one before it, with one more box open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from graphlab.draw.architecture.units import Unit
from graphlab.draw.figures import architecture_view
from graphlab.draw.figures.fitting import fitted, size_of
from graphlab.draw.scene import Box, Cluster, Panel
from graphlab.draw.viewer.page import Page, picture_page
from graphlab.draw.viewer.programs import OVERVIEW, ProgramPages
from graphlab.draw.viewer.search import node_words
from graphlab.errors import GraphlabError

_LINE = 900  # pixels; about the width of a notebook's cell


class ArchitecturePages(ProgramPages):
    """A page's key lists the boxes that were opened, as in "program/u3/u7"."""

    def __init__(self, subject: object, options: Mapping[str, object]) -> None:
        options = {name: value for name, value in options.items() if name != "view"}
        self.title, fit = options.pop("title", None), options.pop("fit", None)
        size = None if fit is None else size_of(fit)
        self.view = architecture_view(subject, options)
        super().__init__({"": self.view.given.root.graph}, {})
        self.units = {key: unit for unit, key in self.view.model.keys.items()}
        self.first = fitted(self.view.forms(), size) if size else self.view.figure(line=_LINE)

    def page(self, key: str) -> Page:
        first, *clicks = key.split("/")
        if first != OVERVIEW or not all(click in self.units for click in clicks):
            raise GraphlabError(f"the viewer has no page {key!r}")
        figure, path = self.first, [self.units[click] for click in clicks]
        if path:
            figure = self.view.figure(self._open_at_first().union(path), line=_LINE)
            (panel,), keys = figure.panels, {self.view.model.keys[u] for u in path[-1].walk()}
            panel.boxes = [replace(box, is_revealed=box.key in keys) for box in panel.boxes]
        inside = set(path[-1].walk() if path else self.units.values())
        root, homes = self.roots[""], self.view.given.homes

        def opener(_: Panel, item: Box | Cluster) -> dict[str, str]:
            unit = self.units.get(item.key)
            if isinstance(item, Cluster) or unit is None or not unit.children:
                return {}
            # Any other box opens from the first page, or a file would hold every combination.
            page = f"{key if unit in inside else self._page_with(unit, clicks)}/{item.key}"
            words = "\n".join(
                node_words(home, ops) for home, ops in groupby(item.nodes, homes.__getitem__)
            )
            titles = dict.fromkeys(inner.title for inner in unit.walk())
            return {"opens": page, "words": "\n".join((words, *titles))}

        trail = " › ".join(unit.title for unit in path)
        title = trail or str(self.title or figure.title or "Architecture")
        return picture_page(replace(figure, title=title), lambda _: root, None, opener)

    def _open_at_first(self) -> frozenset[Unit]:
        """The units around the boxes of the first page."""
        boxes = {self.units.get(box.key) for box in self.first.panels[0].boxes}
        return frozenset(u for u in self.view.levels[-1] if boxes.intersection([*u.walk()][1:]))

    def _page_with(self, unit: Unit, clicks: list[str]) -> str:
        """The earliest page on the way here that has this unit's box."""
        holders = [click for click in clicks if unit in self.units[click].walk()]
        return "/".join((OVERVIEW, *holders))
