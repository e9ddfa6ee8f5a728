"""The pages of whole programs, and of what their collapsed boxes hold."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse
from math import ceil

from graphlab._support.formatting import counted
from graphlab.draw.figures import checked_figure, figure_of
from graphlab.draw.panels.builder import PanelBuilder
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.scene import Box, Cluster, Copies, Figure, Panel, Role
from graphlab.draw.viewer.inspector import Lineage, home_of
from graphlab.draw.viewer.page import Page, picture_page
from graphlab.draw.viewer.search import node_words
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program
from graphlab.ir.subgraph import copy_nodes

OVERVIEW = "program"
_MAX_OPENED = 150  # ops in one figure
_MAX_RUNS = 12


@dataclass(frozen=True)
class Collapsed:
    """What a click opens: copies of a repeated block, or as one copy any stretch of ops.

    If those are too many to read, its figure has a box for each run of copies, which opens in turn.
    """

    block: Block
    path: tuple[str, ...]  # the titles that lead to it, and its own
    copies: Sequence[Sequence[Node]]
    name: str = ""
    first: int = 1  # the number of the first copy
    total: int = 1  # how many copies the whole repeat has

    @cached_property
    def ops(self) -> tuple[Node, ...]:
        return tuple(chain.from_iterable(self.copies))

    @cached_property
    def runs(self) -> dict[str, Collapsed]:
        """A few runs of whole copies, under the keys of their boxes."""
        length, runs = ceil(len(self.copies) / _MAX_RUNS), {}
        for start in range(0, len(self.copies), length):
            copies, first = self.copies[start : start + length], self.first + start
            last = f" to {first + len(copies) - 1:,}" * (len(copies) > 1)
            path = (*self.path, f"{self.name}: {first:,}{last} of {self.total:,}")
            runs[f"run{start}"] = replace(self, path=path, copies=copies, first=first)
        return runs

    def figure(self, **options: object) -> Figure:
        is_small = len(self.ops) <= _MAX_OPENED
        if len(self.copies) > 1 and not is_small:
            figure = Figure(panels=[_panel_of_runs(self.block, self.runs)])
        else:
            program = _program_of(self.block, self.ops)
            figure = figure_of(Block(program), fold=False if is_small else "closed", **options)
            if 1 < len(self.copies) <= _MAX_RUNS:
                _frame_copies(figure.panels[0], self.runs)
        phrases = " › ".join(self.path[:-1]), counted(len(self.ops), "op")
        return replace(figure, title=self.path[-1], subtitle=" · ".join(filter(None, phrases)))


def _program_of(block: Block, ops: Sequence[Node]) -> Program:
    """A program of these ops under their own ids, so that drawing costs only their number."""
    values = dict.fromkeys(
        var for op in ops for var in (*block.inputs(op).values(), *block.outputs(op).values())
    )
    program, _ = copy_nodes(block, [*values, *ops])
    nodes, pred, succ = tables(program)
    for var in values:  # each keeps all that the rest of the program tells of it
        nodes[var].pop("outer", None)
        nodes[var]["dtype"], nodes[var]["shape"] = known_type(block, var)
        if not pred[var] and (weight := block.weight(var)) is not None:
            nodes[var]["value"] = weight
    leaving = (v for v in values if v in block.protected or len(succ[v]) < len(block.succ[v]))
    program.graph.update(
        {key: value for key, value in block.root.info.items() if key not in ("functions", "state")},
        inputs=tuple(var for var in values if not pred[var] and block.stored(var) is None),
        outputs=tuple(var for var in leaving if pred[var]),
    )
    return program


def _frame_copies(panel: Panel, copies: dict[str, Collapsed]) -> None:
    if panel.clusters:
        return
    frames = {op: key for key, copy in copies.items() for op in copy.ops}
    panel.clusters = [Cluster(key, copy.path[-1]) for key, copy in copies.items()]
    for box in panel.boxes:
        if box.kind == "op":
            box.cluster = frames.get(box.nodes[0])


def _panel_of_runs(block: Block, runs: dict[str, Collapsed]) -> Panel:
    built = PanelBuilder()
    for key, run in runs.items():
        built.add_collapsed(block, key, run.path[-1], run.ops, counted(len(run.ops), "op"))
    built.bare.update(built.homes)
    for op in built.homes:
        if op not in built.inner:
            built.join_inputs(block, op)
    built.add_arrows()
    note = "not shown: the edges to and from the rest of the program"
    return replace(built.panel(), notes=[note])


def _links(page: Page) -> list[str]:
    return [box["opens"] for panel in page["panels"] for box in panel["boxes"] if "opens" in box]


class ProgramPages:
    """One program under the side "", or two under "before" and "after"."""

    def __init__(
        self,
        programs: Mapping[str, Graph],
        options: Mapping[str, object],
        lineage: Lineage | None = None,
        subtitle: str = "",
    ) -> None:
        self.roots = {side: Block(program) for side, program in programs.items()}
        self.options, self.lineage, self.subtitle = options, lineage, subtitle
        self.collapsed: dict[str, tuple[str, Collapsed]] = {}  # by page, with its side

    def pages(self, most_boxes: int | None) -> Iterator[tuple[str, Page]]:
        """The overview, then what opens from it, outermost first, up to about so many boxes."""
        page = self._page_or_reason(OVERVIEW) if self.lineage else self.page(OVERVIEW)
        yield OVERVIEW, page
        waiting, drawn = deque(self.collapsed or _links(page)), 0
        seen = set(waiting)
        while waiting and (most_boxes is None or drawn < most_boxes):
            key = waiting.popleft()
            page = self._page_or_reason(key)
            waiting += (link for link in _links(page) if link not in seen)
            seen.update(_links(page))
            drawn += sum(len(panel["boxes"]) for panel in page["panels"])
            yield key, page

    def _page_or_reason(self, key: str) -> Page:
        """A picture that Graphviz gives up on must not cost the reader all the other pages."""
        try:
            return self.page(key)
        except GraphlabError as error:
            return {"title": "This page cannot be shown", "subtitle": str(error), "panels": []}

    def page(self, key: str) -> Page:
        if key != OVERVIEW and key not in self.collapsed:
            raise GraphlabError(f"the viewer has no page {key!r}")
        own_side, opened = self.collapsed.get(key, ("", None))
        # Other options, and a measure of the user's own, may name ops that are not inside.
        options = {
            name: value
            for name, value in self.options.items()
            if name in ("vars", "names", "color_by") and isinstance(value, bool | str)
        }
        figure = self._overview() if opened is None else opened.figure(**options)
        keys: dict[tuple[str, str], str] = {}

        def side_of(panel: Panel) -> str:
            return own_side if opened or "" in self.roots else panel.title.partition(":")[0]

        def opener(panel: Panel, item: Box | Cluster) -> dict[str, str]:
            side = side_of(panel)
            if (inner := self._behind(item, side, opened)) is None:
                return {}
            page = keys.setdefault((side, item.key), f"{key}/{len(keys) + 1}")
            self.collapsed[page] = side, inner
            return {"opens": page, "words": node_words(inner.block, inner.ops)}

        for panel in filter(side_of, figure.all_panels()):
            self._mark_changes(panel, side_of(panel))
        return picture_page(figure, lambda panel: self.roots[side_of(panel)], self.lineage, opener)

    def _overview(self) -> Figure:
        figures = {  # the two sides of a trace are valid, and need no check
            side: checked_figure(root if side else root.graph, self.options)
            for side, root in self.roots.items()
        }
        for side, figure in figures.items():
            for panel in figure.all_panels() if side else ():
                panel.title = f"{side}: {panel.title}".removesuffix(": ")
        whole, *others = figures.values()
        for other in others:
            whole.panels, whole.parts = whole.panels + other.panels, whole.parts + other.parts
            whole.notes = [f"{side}: {note}" for side, f in figures.items() for note in f.notes]
        title, subtitle = whole.title or "The whole program", self.subtitle or whole.subtitle
        return replace(whole, title=title, subtitle=subtitle)

    def _behind(self, item: Box | Cluster, side: str, outer: Collapsed | None) -> Collapsed | None:
        """What a click on a box or a frame opens, if anything."""
        copies = item.copies
        if isinstance(item, Box) and item.kind == "fold":
            if outer and item.key in outer.runs:
                return outer.runs[item.key]
            copies = copies or Copies((item.nodes,), "")
        if not copies or not (block := home_of(self.roots[side], copies.ops[0][0])):
            return None
        path = outer.path if outer else (side,) * bool(side)
        return Collapsed(block, (*path, item.title), copies.ops, copies.name, total=len(copies.ops))

    def _mark_changes(self, panel: Panel, side: str) -> None:
        """Colour the ops that the other side lacks, and count them on collapsed boxes."""
        other = self.roots["after" if side == "before" else "before"]
        role: Role = "removed" if side == "before" else "added"
        for box in panel.boxes:
            own = list(filterfalse(other.analysis(Block.homes).__contains__, box.nodes))
            if own and box.kind == "op" and own[0] == box.nodes[0]:
                box.role, box.fill = role, None
            elif own and box.kind in ("op", "fold"):
                box.lines += (f"{counted(len(own), 'op')} {role}",)
