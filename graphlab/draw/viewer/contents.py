"""What a folded box holds, and the figure that a click on it opens.

That figure has just the fold's ops. If those are too many to read, it has a box for each copy or
run of copies, which opens in turn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any

from graphlab._support.formatting import counted
from graphlab.draw.figures.program import program_figure
from graphlab.draw.panels import labels
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.scene import Arrow, Box, Cluster, Figure, Panel
from graphlab.draw.text import tally
from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, Program

_MAX_UNFOLDED = 150  # ops in one figure
_MAX_RUNS = 12


@dataclass(frozen=True)
class Fold:
    """Copies of a repeated block, or as one copy any stretch of a block's ops."""

    block: Block
    path: tuple[str, ...]  # the titles that lead to it, and its own
    copies: Sequence[Sequence[Node]]
    name: str = ""
    first: int = 1  # the number of the first copy
    total: int = 1  # how many copies the whole repeat has

    @cached_property
    def ops(self) -> tuple[Node, ...]:
        return tuple(op for copy in self.copies for op in copy)

    @cached_property
    def runs(self) -> dict[str, Fold]:
        """A few runs of whole copies, under the keys of their boxes."""
        length, runs = ceil(len(self.copies) / _MAX_RUNS), {}
        for start in range(0, len(self.copies), length):
            copies, first = self.copies[start : start + length], self.first + start
            last = f" to {first + len(copies) - 1:,}" * (len(copies) > 1)
            path = (*self.path, f"{self.name}: {first:,}{last} of {self.total:,}")
            runs[f"run{start}"] = replace(self, path=path, copies=copies, first=first)
        return runs

    def words(self) -> str:
        """What a search finds it by: the types and names of all that is in it."""
        block = self.block
        data = (block.nodes[node] for op in self.ops for node in (op, *block.succ[op]))
        return " ".join({each.get(key) or "": None for each in data for key in ("op", "name")})

    def figure(self, **options: Any) -> Figure:
        is_small = len(self.ops) <= _MAX_UNFOLDED
        if len(self.copies) > 1 and not is_small:
            figure = Figure(panels=[_panel_of_runs(self.block, self.runs)])
        else:
            part = _part_of(self.block, self.ops)
            figure = program_figure(part, fold=False if is_small else "closed", **options)
            if 1 < len(self.copies) <= _MAX_RUNS:
                _frame_copies(figure.panels[0], self.runs)
        phrases = " › ".join(self.path[:-1]), counted(len(self.ops), "op")
        return replace(figure, title=self.path[-1], subtitle=" · ".join(filter(None, phrases)))


def fold_of(box: Box, block: Block, path: tuple[str, ...]) -> Fold:
    """The fold that a box stands for."""
    copies = box.copies or (box.nodes,)
    return Fold(block, (*path, box.title), copies, box.copy_name, total=len(copies))


def _part_of(block: Block, ops: Sequence[Node]) -> Program:
    """A program of these ops under their own ids, so that drawing costs only their number."""
    part, inside = Program(), set(ops)
    values = dict.fromkeys(
        var for op in ops for var in (*block.inputs(op).values(), *block.outputs(op).values())
    )
    made = {var for var in values if block.producer(var) in inside}
    part.add_nodes_from((var, _value_data(block, var, var in made)) for var in values)
    part.add_nodes_from((op, block.nodes[op]) for op in ops)
    for op in ops:
        for source, keys in block.pred[op].items():
            if source in part:
                part.add_edges_from((source, op, *edge) for edge in keys.items())
        for var, keys in block.succ[op].items():
            if AFTER not in keys:
                part.add_edges_from((op, var, *edge) for edge in keys.items())
    leaving = (v for v in made if v in block.protected or not inside.issuperset(block.succ[v]))
    outputs = set(leaving)
    part.graph.update(
        {key: value for key, value in block.root.info.items() if key not in ("functions", "state")},
        inputs=tuple(v for v in values if v not in made and block.stored(v) is None),
        outputs=tuple(var for var in values if var in outputs),
    )
    return part


def _value_data(block: Block, var: Node, is_made_inside: bool) -> NodeData:
    """A value with all that the rest of the program tells of it."""
    data = {key: value for key, value in block.nodes[var].items() if key != "outer"}
    if not is_made_inside and (weight := block.weight(var)) is not None:
        data["value"] = weight
    return data | known_type(block, var)._asdict()


def _frame_copies(panel: Panel, copies: dict[str, Fold]) -> None:
    if panel.clusters:
        return
    frames = {op: key for key, copy in copies.items() for op in copy.ops}
    panel.clusters = [Cluster(key, copy.path[-1]) for key, copy in copies.items()]
    panel.boxes = [
        replace(box, cluster=frames.get(box.nodes[0])) if box.kind == "op" else box
        for box in panel.boxes
    ]


def _panel_of_runs(block: Block, runs: dict[str, Fold]) -> Panel:
    panel = Panel(notes=["not shown: the edges to and from the rest of the program"])
    homes: dict[Node | None, str] = {op: key for key, run in runs.items() for op in run.ops}
    flows: dict[tuple[str, str], dict[Node, None]] = defaultdict(dict)
    for key, run in runs.items():
        lines = counted(len(run.ops), "op"), tally(labels.op_title(block, op) for op in run.ops)
        panel.boxes.append(Box(key, "fold", run.path[-1], lines, nodes=run.ops))
        for var in (var for op in run.ops for var in block.inputs(op).values()):
            if (source := homes.get(block.producer(var), key)) != key:
                flows[source, key][var] = None
    for (source, target), values in flows.items():
        first, *others = values
        label = counted(len(values), "value") if others else labels.type_text(block, first)
        panel.arrows.append(Arrow(source, target, label, nodes=tuple(values)))
    return panel
