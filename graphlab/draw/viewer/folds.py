"""The pages of whole programs, and of what their folded blocks hold.

A click on a fold opens a page of just its ops. If those are too many to read, the page has a box
for each copy or run of copies, which opens in turn.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from graphlab.draw import labels
from graphlab.draw.export import checked_figure
from graphlab.draw.program import program_figure
from graphlab.draw.scene import Arrow, Box, Cluster, Figure, Panel
from graphlab.draw.text import counted, tally
from graphlab.draw.viewer.facts import Lineage, home_of
from graphlab.draw.viewer.page import Page, picture_page
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, Graph, Program

OVERVIEW = "program"
_MOST_UNFOLDED = 150  # ops on one page
_MOST_RUNS = 12
_FRAME_OPTIONS = ("vars", "names", "color_by")  # these hold inside a fold too


@dataclass(frozen=True)
class _Fold:
    """Some ops of one block: `copies` equal stretches, of which the first has the number `first`."""

    path: tuple[str, ...]  # the titles that lead to it
    side: str  # "before", "after", or "" for a program on its own
    ops: tuple[Node, ...]
    name: str = ""
    copies: int = 1
    first: int = 1

    def split(self, most: int) -> list[_Fold]:
        """Runs of whole copies, no more than `most` of them."""
        size, length = len(self.ops) // self.copies, ceil(self.copies / most)
        runs = []
        for start in range(0, self.copies, length):
            count, first = min(length, self.copies - start), self.first + start
            title = f"{self.name} {first:,}" + f" to {first + count - 1:,}" * (count > 1)
            ops = self.ops[start * size : (start + count) * size]
            runs.append(_Fold((*self.path, title), self.side, ops, self.name, count, first))
        return runs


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
        self.folds: dict[str, _Fold] = {}

    def pages(self, most_ops: int | None) -> Iterator[tuple[str, Page]]:
        """The overview and its folds, outermost first, until they have drawn `most_ops` boxes."""
        waiting, drawn = deque([OVERVIEW]), 0
        while waiting and (most_ops is None or not drawn or drawn < most_ops):
            key, known = waiting.popleft(), len(self.folds)
            page = self.page(key)
            waiting += list(self.folds)[known:]
            drawn += 1 if key == OVERVIEW else sum(len(p["boxes"]) for p in page["panels"])
            yield key, page

    def page(self, key: str) -> Page:
        if key != OVERVIEW and key not in self.folds:
            raise GraphlabError(f"the viewer has no page {key!r}")
        fold = self.folds.get(key)
        figure, folds = self._overview() if fold is None else self._inside(fold)
        keys = {place: f"{key}/{number}" for number, place in enumerate(folds, 1)}
        self.folds |= {keys[place]: inner for place, inner in folds.items()}

        def side_of(panel: Panel) -> str:
            return fold.side if fold else panel.title.partition(":")[0] * (len(self.roots) > 1)

        def opener(panel: Panel, part: Box | Cluster) -> dict[str, str]:
            if (place := (side_of(panel), part.key)) not in folds:
                return {}
            return {"opens": keys[place], "words": self._words(folds[place])}

        return picture_page(figure, lambda panel: self.roots[side_of(panel)], self.lineage, opener)

    def _overview(self) -> tuple[Figure, dict[tuple[str, str], _Fold]]:
        whole, folds = Figure("The whole program", self.subtitle), {}
        for side, root in self.roots.items():
            figure = closed = checked_figure(root.graph, self.options)
            frames = {c.key for p in _panels(figure) for c in p.clusters if c.kind == "repeat"}
            if frames:  # only a closed fold says which ops it stands for
                closed = checked_figure(root.graph, self.options | {"fold": "closed", "folds": {}})
            shown = frames | {box.key for panel in _panels(figure) for box in panel.boxes}
            found = _folds_of(closed, (side,) * bool(side), side)
            folds |= {place: fold for place, fold in found.items() if place[1] in shown}
            if side:
                for panel in _panels(figure):
                    panel.title = f"{side}: {panel.title}".removesuffix(": ")
                    self._mark_changes(panel, side)
            whole.panels += figure.panels
            whole.parts += figure.parts
            whole.notes += (note for note in figure.notes if note not in whole.notes and not side)
            whole.legend = figure.legend
            whole.title, whole.subtitle = (
                figure.title or whole.title,
                self.subtitle or figure.subtitle,
            )
        return whole, folds

    def _inside(self, fold: _Fold) -> tuple[Figure, dict[tuple[str, str], _Fold]]:
        block = self._block(fold)
        is_small = len(fold.ops) <= _MOST_UNFOLDED
        if fold.copies > 1 and not is_small:
            runs = {f"run{n}": run for n, run in enumerate(fold.split(_MOST_RUNS))}
            figure = Figure(panels=[_panel_of_runs(block, runs)])
            folds = {(fold.side, key): run for key, run in runs.items()}
        else:
            options = {name: self.options[name] for name in _FRAME_OPTIONS if name in self.options}
            if not isinstance(options.get("color_by"), str):
                options.pop("color_by", None)  # a measure of the user's may name other ops
            part = _part_of(block, fold.ops)
            figure = program_figure(part, fold=False if is_small else "closed", **options)
            folds = _folds_of(figure, fold.path, fold.side)
            if 1 < fold.copies <= _MOST_RUNS:
                _frame_copies(figure.panels[0], fold.split(_MOST_RUNS))
        self._mark_changes(figure.panels[0], fold.side)
        figure.title = fold.path[-1]
        figure.subtitle = " · ".join(
            filter(None, (" › ".join(fold.path[:-1]), counted(len(fold.ops), "op")))
        )
        return figure, folds

    def _block(self, fold: _Fold) -> Block:
        block = home_of(self.roots[fold.side], fold.ops[0])
        assert block is not None
        return block

    def _words(self, fold: _Fold) -> str:
        """What a search finds a fold by: the types and names of all that is in it."""
        block = self._block(fold)
        data = (block.nodes[node] for op in fold.ops for node in (op, *block.succ[op]))
        return " ".join({each.get(key) or "": None for each in data for key in ("op", "name")})

    def _mark_changes(self, panel: Panel, side: str) -> None:
        """Colour the ops that the other side lacks, and count them on the folds."""
        if not side:
            return
        other = self.roots["after" if side == "before" else "before"]
        role: Any = "removed" if side == "before" else "added"
        for number, box in enumerate(panel.boxes):
            count = sum(home_of(other, node) is None for node in box.nodes)
            if count and box.kind == "op":
                panel.boxes[number] = replace(box, role=role)
            elif count and box.kind == "fold":
                panel.boxes[number] = replace(
                    box, lines=(*box.lines, f"{counted(count, 'op')} {role}")
                )


def _panels(figure: Figure) -> list[Panel]:
    return [*figure.panels, *(panel for part in figure.parts for panel in part.panels)]


def _folds_of(figure: Figure, path: tuple[str, ...], side: str) -> dict[tuple[str, str], _Fold]:
    folds = {}
    for box in (box for panel in _panels(figure) for box in panel.boxes if box.kind == "fold"):
        name, _, times = box.title.rpartition(" × ")
        copies = int(times.replace(",", "")) if name else 1
        folds[side, box.key] = _Fold((*path, box.title), side, box.nodes, name, copies)
    return folds


def _part_of(block: Block, ops: Sequence[Node]) -> Program:
    """A program to draw, made of these ops under their own ids. Drawing it costs only its size."""
    part, inside = Program(), set(ops)
    literals = (
        maker
        for op in ops
        for var in block.inputs(op).values()
        for maker in block.pred[var]
        if maker not in inside and labels.is_literal(block, maker)
    )
    members = dict.fromkeys((*literals, *ops))
    inputs, outputs = [], []
    for op in members:
        part.add_node(op, **block.nodes[op])
        for var in (*block.inputs(op).values(), *block.outputs(op).values()):
            if var not in part:
                data = {key: value for key, value in block.nodes[var].items() if key != "outer"}
                part.add_node(var, **data | labels.known_type(block, var)._asdict())
                if block.producer(var) not in members:
                    inputs += [var] * (labels.stored(block, var) is None)
                    part.nodes[var].update(
                        {"value": block.weight(var)} if block.weight(var) is not None else {}
                    )
                elif op in inside and (
                    var in block.protected or not inside.issuperset(block.succ[var])
                ):
                    outputs.append(var)
    for op in members:
        for source, keys in block.pred[op].items():
            part.add_edges_from((source, op, *edge) for edge in keys.items() if source in part)
        for var, keys in block.succ[op].items():
            part.add_edges_from((op, var, *edge) for edge in keys.items() if AFTER not in keys)
    kept = {
        key: value for key, value in block.root.info.items() if key not in ("functions", "state")
    }
    part.graph.update(kept, inputs=tuple(inputs), outputs=tuple(outputs))
    return part


def _frame_copies(panel: Panel, copies: list[_Fold]) -> None:
    if panel.clusters:
        return
    frames = {op: f"copy{number}" for number, copy in enumerate(copies) for op in copy.ops}
    panel.clusters = [Cluster(frames[copy.ops[0]], copy.path[-1]) for copy in copies]
    panel.boxes = [
        replace(box, cluster=frames.get(box.nodes[0])) if box.kind == "op" else box
        for box in panel.boxes
    ]


def _panel_of_runs(block: Block, runs: dict[str, _Fold]) -> Panel:
    panel = Panel()
    homes = {op: key for key, run in runs.items() for op in run.ops}
    flows: dict[tuple[str, str], dict[Node, None]] = defaultdict(dict)
    for key, run in runs.items():
        lines = counted(len(run.ops), "op"), tally(labels.op_title(block, op) for op in run.ops)
        panel.boxes.append(Box(key, "fold", run.path[-1], lines, nodes=run.ops))
        for var in (var for op in run.ops for var in block.inputs(op).values()):
            if (source := homes.get(block.producer(var), key)) != key:  # type: ignore[arg-type]
                flows[source, key][var] = None
    for (source, target), values in flows.items():
        first, *others = values
        label = counted(len(values), "value") if others else labels.type_text(block, first)
        panel.arrows.append(Arrow(source, target, label, nodes=tuple(values)))
    panel.notes.append("not shown: the edges to and from the rest of the program")
    return panel
