"""Thins out the edges of a big panel, and cuts those that are long or join its columns.

A long edge is hard to follow, and Graphviz's time grows steeply with the rows that edges cross. So
a value from far away is repeated beside its reader.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

import networkx as nx

from graphlab._support.formatting import counted
from graphlab.draw.panels.repeats import postorder
from graphlab.draw.scene import Arrow, ArrowKind, Box, Panel

_LONGEST = 36  # rows; a residual edge around an attention block is shorter
_ROWS_CROSSED = 700  # by all edges together
_MAX_READERS = 8
_MAX_SIDE_BY_SIDE = 5
_MAX_LINES = 4


def without_repeated_labels(panel: Panel) -> Panel:
    """The panel with a shape only on the edges where it is new."""
    arriving: dict[str, set[str]] = defaultdict(set)
    for arrow in panel.arrows:
        if arrow.kind == "data":
            arriving[arrow.target].add(arrow.label)
    labelled, arrows = set(), []
    for arrow in panel.arrows:
        value = arrow.source, arrow.nodes, arrow.label
        is_known = arriving[arrow.source] == {arrow.label} or value in labelled
        is_known |= arrow.label == "?" and arriving[arrow.source] <= {"", "?"}
        is_shape = arrow.kind == "data" and len(arrow.nodes) == 1 and "(" not in arrow.label
        arrows.append(replace(arrow, label="") if is_known and is_shape and arrow.label else arrow)
        labelled.add(value)
    return replace(panel, arrows=arrows)


def with_gates(panel: Panel) -> Panel:
    """The panel with each value that many ops of a repeated block read entering it just once."""
    repeats = {cluster.key for cluster in panel.clusters if cluster.kind == "repeat"}
    frames = {box.key: box.cluster for box in panel.boxes}
    entering: dict[tuple[str, str | None, object], list[Arrow]] = defaultdict(list)
    for arrow in panel.arrows:
        frame = frames[arrow.target]
        if frame in repeats and frames[arrow.source] != frame and arrow.kind == "data":
            entering[arrow.source, frame, arrow.nodes[:1]].append(arrow)
    boxes, arrows = list(panel.boxes), dict.fromkeys(panel.arrows)
    for index, ((_, frame, _), bundle) in enumerate(entering.items()):
        if len(bundle) > 1:
            gate = Box(f"gate{index}_{frame}", "var", "in", nodes=bundle[0].nodes, cluster=frame)
            boxes.append(gate)
            arrows[replace(bundle[0], target=gate.key)] = None
            for arrow in bundle:
                del arrows[arrow]
                arrows[replace(arrow, source=gate.key, label="")] = None
    return replace(panel, boxes=boxes, arrows=list(arrows))


def without_implied_orderings(panel: Panel) -> Panel:
    """The panel with only those `after` edges that no other path stands for."""
    if not any(arrow.kind == "after" for arrow in panel.arrows):
        return panel
    needed = nx.transitive_reduction(nx.DiGraph([(a.source, a.target) for a in panel.arrows]))
    arrows = [a for a in panel.arrows if a.kind != "after" or needed.has_edge(a.source, a.target)]
    return replace(panel, arrows=arrows)


def _rows_of(panel: Panel) -> dict[str, int]:
    """About the row that each box gets: as high as it can go, but side branches hang low."""
    sources: dict[str, set[str]] = {box.key: set() for box in panel.boxes}
    targets: dict[str, set[str]] = {box.key: set() for box in panel.boxes}
    for arrow in panel.arrows:
        sources[arrow.target].add(arrow.source)
        targets[arrow.source].add(arrow.target)
    rows: dict[str, int] = {}
    for key in postorder(sources, sources.__getitem__):
        rows[key] = 1 + max(map(rows.__getitem__, sources[key]), default=0)
    for key in reversed(rows):
        if len(targets[key]) >= max(1, len(sources[key])):
            rows[key] = min(map(rows.__getitem__, targets[key])) - 1
    return rows


def long_arrows(panel: Panel) -> set[Arrow]:
    """The arrows that are better left out, longest first until the rest is easy to lay out."""
    rows = _rows_of(panel)
    leaving = Counter(arrow.source for arrow in panel.arrows)
    passing: Counter[int] = Counter()
    room, far = _ROWS_CROSSED, set()
    for arrow in sorted(panel.arrows, key=lambda a: rows[a.target] - rows[a.source]):
        if not (crossed := range(rows[arrow.source] + 1, rows[arrow.target])):
            continue
        longest = 3 if leaving[arrow.source] > _MAX_READERS else _LONGEST
        is_crowded = any(passing[row] >= _MAX_SIDE_BY_SIDE for row in crossed[:longest])
        if len(crossed) > min(longest, room) or (is_crowded and len(crossed) > 3):
            far.add(arrow)
        else:
            room -= len(crossed)
            passing.update(crossed)
    return far


def cut_arrows(panel: Panel, far: set[Arrow], name_of: Callable[[Arrow], str]) -> Panel:
    """The panel with these arrows cut. The value's name stands at both ends of each."""
    boxes = {box.key: box for box in panel.boxes}
    arriving: dict[str, list[Arrow]] = defaultdict(list)
    leaving: dict[str, list[Arrow]] = defaultdict(list)
    arrows = [arrow for arrow in panel.arrows if arrow not in far]
    sources = {arrow.source for arrow in arrows}
    for arrow in panel.arrows:
        if arrow in far:
            arriving[arrow.target].append(arrow)
            if boxes[arrow.source].kind in ("op", "fold") or arrow.source not in sources:
                leaving[arrow.source].append(arrow)
    for ends, sign, prefix in ((arriving, "↑", "from"), (leaving, "↓", "to")):
        for key, cut in ends.items():
            names = [f"{sign} {name}" for name in dict.fromkeys(map(name_of, cut))]
            if len(names) > _MAX_LINES:
                names[_MAX_LINES - 1 :] = [f"and {counted(len(names) - _MAX_LINES + 1, 'other')}"]
            values = tuple(dict.fromkeys(var for arrow in cut for var in arrow.nodes))
            name = f"{prefix}_{key}" + "_2" * (f"{prefix}_{key}" in boxes)
            copy = Box(name, "far", names[0], tuple(names[1:]), nodes=values)
            boxes[copy.key] = replace(copy, cluster=boxes[key].cluster)
            source, target = (copy.key, key) if ends is arriving else (key, copy.key)
            only = cut[0] if len(names) == 1 else Arrow(source, target, nodes=values)
            kind: ArrowKind = "after" if only.kind == "after" else "operand"
            arrows.append(replace(only, source=source, target=target, kind=kind))
    return replace(panel, boxes=list(boxes.values()), arrows=arrows)


def in_columns(panel: Panel, count: int, name_of: Callable[[Arrow], str]) -> list[Panel]:
    """Up to `count` panels of about equal height, cut where the fewest edges cross."""
    if count == 1 or not (rows := _rows_of(panel)):
        return [panel]
    crossing: Counter[int] = Counter()  # by row, the edges that enter or pass it
    for arrow in panel.arrows:
        crossing.update(range(rows[arrow.source] + 1, rows[arrow.target] + 1))
    top, bottom = min(rows.values()), max(rows.values())
    free = sorted(set(range(top + 1, bottom + 1)) - _rows_inside_frames(panel, rows))
    count = min(count, len(free) + 1)
    height = (bottom - top + 1) / count
    cuts = {
        min(free, key=lambda row: 3 * crossing[row] + abs(row - top - number * height))
        for number in range(1, count)
    }
    column = {key: sum(row >= cut for cut in cuts) for key, row in rows.items()}
    cut = {arrow for arrow in panel.arrows if column[arrow.source] != column[arrow.target]}
    whole = cut_arrows(panel, cut, name_of)
    for arrow in whole.arrows:  # a new end of a cut edge goes with its box
        column.setdefault(arrow.source, column.get(arrow.target, 0))
        column.setdefault(arrow.target, column[arrow.source])
    return [
        Panel(
            boxes=[box for box in whole.boxes if column[box.key] == index],
            arrows=[arrow for arrow in whole.arrows if column[arrow.source] == index],
            clusters=whole.clusters,
        )
        for index in sorted(set(column.values()))
    ]


def _rows_inside_frames(panel: Panel, rows: dict[str, int]) -> set[int]:
    """The rows before which a cut would tear a cluster apart."""
    parents = {cluster.key: cluster.parent for cluster in panel.clusters}
    members: dict[str, list[int]] = defaultdict(list)
    for box in panel.boxes:
        frame = box.cluster
        while frame is not None:
            members[frame].append(rows[box.key])
            frame = parents[frame]
    return {row for held in members.values() for row in range(min(held) + 1, max(held) + 1)}
