"""The figure of a partition: each part as a cluster, and the ops that keep the parts apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from graphlab._support.formatting import counted
from graphlab.draw.figures.program import program_figure
from graphlab.draw.panels import labels
from graphlab.draw.panels.builder import PanelBuilder
from graphlab.draw.scene import Arrow, Box, Cluster, Figure, Panel
from graphlab.draw.style import CATEGORIES, ROLES
from graphlab.draw.text import tally
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.hooks.calls import Parts
from graphlab.ir.schedule import ops_before

_MAX_OPS_IN_FULL = 60
_MAX_PARTS = 16
_MAX_OPS_BETWEEN = 4
Homes = Mapping[Node, Block]


def parts_figure(parts: Parts, *, full: bool | None = None, **options: Any) -> Figure:
    """What `gl.parts` found. A large program gets one box a part, unless `full`.

    The full picture takes the options of a program's picture.
    """
    homes = {n: block for n, block in Block(parts.graph).homes().items() if "op" in block.nodes[n]}
    if full is None:
        full = bool(options) or not parts or len(homes) <= _MAX_OPS_IN_FULL
    between = [op for part in parts for op in part.kept_apart_by]
    if full:
        groups = {_title(number, part.ops): part.ops for number, part in enumerate(parts, 1)}
        options.update(groups=groups, highlight=between)
        figure = program_figure(parts.graph, **options)
    else:
        figure = Figure(panels=[_outline(parts, homes, between)])
    for panel in figure.panels:
        panel.boxes = [
            replace(b, role="fault") if b.role == "highlight" else b for b in panel.boxes
        ]
    held = sum(len(part.ops) for part in parts)
    figure.title = counted(len(parts), "part")
    figure.subtitle = f"{held:,} of {counted(len(homes), 'op')} go to the engine"
    if between:
        figure.legend.append((ROLES["fault"].fill, f"keeps parts apart: {_types(homes, between)}"))
    return figure


def _title(number: int, ops: tuple[Node, ...]) -> str:
    return f"part {number} · {counted(len(ops), 'op')}"


def _types(homes: Homes, ops: Iterable[Node]) -> str:
    return tally(labels.op_title(homes[op], op) for op in ops)


def _outline(parts: Parts, homes: Homes, between: list[Node]) -> Panel:
    """One box for each part, and the ops between them."""
    built = PanelBuilder(dict.fromkeys(between, "highlight"))
    for index, part in enumerate(parts[:_MAX_PARTS]):
        if len(ops := part.kept_apart_by) > _MAX_OPS_BETWEEN:
            title = counted(len(ops), "unsupported op")
            built.add_collapsed(homes[ops[0]], f"between_{index}", title, ops)
        else:
            for op in ops:
                built.add_op(homes[op], op)
        key, color = f"part_{index}", CATEGORIES[index % len(CATEGORIES)]
        frame = Cluster(f"frame_{index}", _title(index + 1, part.ops), "group", color=color)
        ends = f"{counted(len(part.inputs), 'input')}, {counted(len(part.outputs), 'output')}"
        title = _types(homes, part.ops)
        built.clusters.append(frame)
        built.boxes[key] = Box(key, "fold", title, (ends,), "plain", part.ops, frame.key, color)
    panel = built.panel()
    shown = {op: box.key for box in panel.boxes for op in box.nodes}
    joined = (
        (shown.get(b), key) for op, key in shown.items() for b in ops_before(homes[op].pred, op)
    )
    for source, target in dict.fromkeys(joined):
        if source is not None and source != target:
            panel.arrows.append(Arrow(source, target))
    if more := len(parts[_MAX_PARTS:]):
        panel.boxes.append(Box("more", "gap", f"… {counted(more, 'more part')}", role="context"))
        panel.arrows.append(Arrow(f"part_{_MAX_PARTS - 1}", "more", kind="gap"))
    placed = {*between, *(op for part in parts for op in part.ops)}
    if others := [op for op in homes if op not in placed]:
        amount = counted(len(others), "other op")
        panel.notes.append(f"not shown: {amount} ({_types(homes, others)})")
    panel.notes.append("Each part is one box. full=True draws its ops.")
    return panel
