"""The pages of whole programs, and of what their folded blocks hold."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from graphlab._support.formatting import counted
from graphlab.draw.export import checked_figure
from graphlab.draw.scene import Box, Cluster, Figure, Panel, Role
from graphlab.draw.viewer.contents import Fold, fold_of
from graphlab.draw.viewer.inspector import Lineage, home_of
from graphlab.draw.viewer.page import Page, panels_of, picture_page
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph

OVERVIEW = "program"

_Folds = dict[tuple[str, str], Fold]  # by side, and by the key of the box or frame


class ProgramPages:
    """One program under the side "", or two under "before" and "after"."""

    def __init__(
        self,
        programs: dict[str, Graph],
        options: dict[str, Any],
        lineage: Lineage | None = None,
        subtitle: str = "",
    ) -> None:
        self.roots = {side: Block(program) for side, program in programs.items()}
        self.options, self.lineage, self.subtitle = options, lineage, subtitle
        self.folds: dict[str, tuple[str, Fold]] = {}  # by page, with its side

    def pages(self, most_boxes: int | None) -> Iterator[tuple[str, Page]]:
        """The overview, then its folds, outermost first, until those have drawn so many boxes."""
        yield OVERVIEW, self._page_or_reason(OVERVIEW) if self.lineage else self.page(OVERVIEW)
        waiting, drawn = deque(self.folds), 0
        while waiting and (most_boxes is None or drawn < most_boxes):
            key = waiting.popleft()
            page = self._page_or_reason(key)
            boxes = [box for panel in page["panels"] for box in panel["boxes"]]
            waiting += (box["opens"] for box in boxes if "opens" in box)
            drawn += len(boxes)
            yield key, page

    def _page_or_reason(self, key: str) -> Page:
        """A picture that Graphviz gives up on must not cost the reader all the other pages."""
        try:
            return self.page(key)
        except GraphlabError as error:
            return {"title": "This page cannot be shown", "subtitle": str(error), "panels": []}

    def page(self, key: str) -> Page:
        if key != OVERVIEW and key not in self.folds:
            raise GraphlabError(f"the viewer has no page {key!r}")
        own_side, opened = self.folds.get(key, ("", None))
        figure, folds = self._overview() if opened is None else self._inside(own_side, opened)
        keys = {place: f"{key}/{number}" for number, place in enumerate(folds, 1)}
        self.folds |= {keys[place]: (place[0], fold) for place, fold in folds.items()}

        def side_of(panel: Panel) -> str:
            return own_side if opened or "" in self.roots else panel.title.partition(":")[0]

        def opener(panel: Panel, part: Box | Cluster) -> dict[str, str]:
            place = side_of(panel), part.key
            return {"opens": keys[place], "words": folds[place].words()} if place in folds else {}

        return picture_page(figure, lambda panel: self.roots[side_of(panel)], self.lineage, opener)

    def _overview(self) -> tuple[Figure, _Folds]:
        figures = {side: checked_figure(r.graph, self.options) for side, r in self.roots.items()}
        folds: _Folds = {}
        for side, figure in figures.items():
            panels = list(panels_of(figure))
            frames = {c.key for panel in panels for c in panel.clusters if c.kind == "repeat"}
            shown = frames | {box.key for panel in panels for box in panel.boxes}
            if frames:  # only a closed fold says which ops it stands for
                closed = self.options | {"fold": "closed", "folds": {}}
                figure = checked_figure(self.roots[side].graph, closed)
            found = self._folds_in(figure, side, (side,) if side else ())
            folds |= {place: fold for place, fold in found.items() if place[1] in shown}
            for panel in panels if side else ():
                panel.title = f"{side}: {panel.title}".removesuffix(": ")
                self._mark_changes(panel, side)
        whole, *others = figures.values()
        for other in others:
            whole.panels, whole.parts = whole.panels + other.panels, whole.parts + other.parts
            whole.notes = [f"{side}: {note}" for side, f in figures.items() for note in f.notes]
        title, subtitle = whole.title or "The whole program", self.subtitle or whole.subtitle
        return replace(whole, title=title, subtitle=subtitle), folds

    def _inside(self, side: str, fold: Fold) -> tuple[Figure, _Folds]:
        # Other options, and a measure of the user's own, may name ops outside the fold.
        options = {
            name: value
            for name, value in self.options.items()
            if name in ("vars", "names", "color_by") and isinstance(value, bool | str)
        }
        figure = fold.figure(**options)
        (panel,) = figure.panels
        if all(box.key in fold.runs for box in panel.boxes):
            folds = {(side, key): run for key, run in fold.runs.items()}
        else:
            folds = self._folds_in(figure, side, fold.path)
        if side:
            self._mark_changes(panel, side)
        return figure, folds

    def _folds_in(self, figure: Figure, side: str, path: tuple[str, ...]) -> _Folds:
        boxes = (box for panel in panels_of(figure) for box in panel.boxes if box.kind == "fold")
        homes = ((box, home_of(self.roots[side], box.nodes[0])) for box in boxes)
        return {(side, box.key): fold_of(box, block, path) for box, block in homes if block}

    def _mark_changes(self, panel: Panel, side: str) -> None:
        """Colour the ops that the other side lacks, and count them on the folds."""
        other = self.roots["after" if side == "before" else "before"]
        role: Role = "removed" if side == "before" else "added"
        for number, box in enumerate(panel.boxes):
            own = [node for node in box.nodes if home_of(other, node) is None]
            if own and box.kind == "op" and own[0] == box.nodes[0]:
                panel.boxes[number] = replace(box, role=role, fill=None)
            elif own and box.kind in ("op", "fold"):
                line = f"{counted(len(own), 'op')} {role}"
                panel.boxes[number] = replace(box, lines=(*box.lines, line))
