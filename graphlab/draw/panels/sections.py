"""Cuts a block that is too long to draw into a few sections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from graphlab.draw.panels.repeats import Item, Repeat, Sources, crossings, shown_size
from graphlab.draw.scene import key_of
from graphlab.ir.adjacency import Node

_MAX_SECTIONS = 12


@dataclass(frozen=True)
class Section:
    """A stretch of a block that is too long to draw."""

    ops: tuple[Node, ...]
    first: int  # the number of ops before it

    @property
    def key(self) -> str:
        return f"section_{key_of(self.ops[0])}_{len(self.ops)}"


def _load(items: Sequence[Item], sources: Sources) -> int:
    """The ops to draw, or half the edges if that is more: Graphviz slows down with both."""
    shown = (
        op for item in items for op in (item.copies[0] if isinstance(item, Repeat) else (item,))
    )
    edges = sum(len(set(sources[op])) for op in shown)
    return max(shown_size(items), edges // 2)


def in_sections(items: Sequence[Item], sources: Sources, limit: int) -> list[Item | Section]:
    """The items as they are if they fit the limit, and otherwise cut where the least crosses."""
    load = _load(items, sources)
    if load <= limit or len(items) == 1:
        return list(items)
    sizes = [len(item.ops) if isinstance(item, Repeat) else 1 for item in items]
    starts = np.cumsum([0, *sizes])
    ops = [op for item in items for op in (item.ops if isinstance(item, Repeat) else (item,))]
    widths = crossings(ops, sources)[starts]
    count = min(_MAX_SECTIONS, len(items), max(2, ceil(3 * load / limit)))
    step = len(items) / count
    cuts = [0]
    for number in range(1, count):
        aim, reach = round(number * step), int(step / 4)
        near = range(aim - reach, aim + reach + 1)
        cuts.append(min(near, key=lambda at: (widths[at], abs(at - aim))))
    return [
        Section(tuple(ops[starts[start] : starts[end]]), int(starts[start]))
        if end > start + 1
        else items[start]
        for start, end in zip(cuts, [*cuts[1:], len(items)])
        if end > start
    ]
