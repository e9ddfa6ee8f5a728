"""Breaks a tall panel into columns, so that it fits a slide or a page."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from graphlab.draw.panels.long_edges import repeat_values, rows_of
from graphlab.draw.scene import Arrow, Panel


def in_columns(panel: Panel, count: int, name_of: Callable[[Arrow], str]) -> list[Panel]:
    """Up to `count` panels of about equal height, cut where the fewest edges cross."""
    rows = rows_of(panel)
    if count == 1 or not rows:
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
    whole = repeat_values(panel, cut, name_of)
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
