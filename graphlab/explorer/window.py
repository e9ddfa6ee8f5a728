"""The explorer's picture: a stretch of the program, with each match in its rule's colour."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

from graphlab._support.formatting import counted
from graphlab.draw.figures import figure_of
from graphlab.draw.panels.labels import is_end, is_literal
from graphlab.draw.scene import Box, Figure
from graphlab.explorer.state import State
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.rewrite.rule import Rule

WINDOW = 48  # ops; laying out more would make a click slow


class Window:
    """The ops from number `start` on, in program order. Nested blocks follow the outermost one."""

    def __init__(self, state: State, start: int = 0, focus: Collection[Node] = ()) -> None:
        self.state, self.homes = state, state.root.analysis(Block.homes)
        self.order = state.root.analysis(_order)
        self.focus = [node for node in focus if node in self.order]
        places = [self.order[node] for node in self.focus]
        if places and not start <= min(places) <= max(places) < start + WINDOW:
            start = max(max(places) - WINDOW + 4, (min(places) + max(places) - WINDOW) // 2)
        self.start = max(0, min(start, len(self.order) - WINDOW))

    @property
    def end(self) -> int:
        return min(self.start + WINDOW, len(self.order))

    @cached_property
    def _plain(self) -> Figure:
        graph, ops = self.state.graph, list(self.order)[self.start : self.end]
        if len(self.order) <= WINDOW:
            return figure_of(graph, fold=False, names=False)
        block = self.homes[(self.focus or ops[len(ops) // 2 :])[0]]
        shown = [op for op in dict.fromkeys([*ops, *self.focus]) if self.homes[op] is block]
        return figure_of(graph, around=shown, radius=0, names=False, limit=2 * len(shown))

    def figure(self, colors: Mapping[Rule, str]) -> Figure:
        matches = self.state.known
        fills: dict[Node, str] = {}
        for match in matches:
            for op in match.nodes:
                fills.setdefault(op, colors[match.rule])

        def colored(box: Box) -> Box:
            if box.kind != "op":
                return box
            fill = fills.get(box.nodes[0])
            return replace(box, role="highlight" if fill else "plain", fill=fill)

        def marked(figure: Figure) -> Figure:
            panels = [replace(p, boxes=list(map(colored, p.boxes))) for p in figure.panels]
            return Figure(panels=panels, parts=list(map(marked, figure.parts)))

        title = "The program"
        if len(self.order) > WINDOW:
            title = f"Part of the program, {self.start / len(self.order):.0%} in"
        subtitle = f"{counted(self.state.ops, 'op')} · {counted(len(matches), 'match', 'matches')}"
        return replace(marked(self._plain), title=title, subtitle=subtitle)


def _order(root: Block) -> dict[Node, int]:
    """The ops that get a box, with their numbers."""
    ops = (
        op
        for block in root.walk()
        for op in block.ops()
        if not is_literal(block, op) and not is_end(block, op)
    )
    return {op: number for number, op in enumerate(ops)}
