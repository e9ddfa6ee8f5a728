"""Colours ops by a measure or a category, and says in a legend what the colours mean."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from numbers import Real
from typing import Any

from graphlab.analysis.profile import Profile, profile, time_text
from graphlab.analysis.stats import measure
from graphlab.draw.panels.selection import Finder
from graphlab.draw.style import CATEGORIES, SCALE, blend
from graphlab.draw.text import rounded, shorten
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData

ColorBy = str | Profile | Mapping[Any, object] | Callable[[NodeData], object]

_OTHER = "#d9dde3"


class Coloring:
    """One value for each op that has one. Numbers add up where a box stands for many ops."""

    def __init__(self, finder: Finder, color_by: ColorBy | None) -> None:
        named = color_by if isinstance(color_by, str) else ""
        self.name = "time" if isinstance(color_by, Profile) else named
        self.text = time_text if self.name == "time" else rounded
        values = {} if color_by is None else _values(finder, color_by)
        self.values = {op: value for op, value in values.items() if value is not None}
        kinds = set(map(type, self.values.values()))
        self.is_numeric = all(issubclass(kind, Real) and kind is not bool for kind in kinds)
        if self.is_numeric:
            self.values = {op: float(v) for op, v in self.values.items() if isfinite(v)}
            self.colors: dict[str, str] = {}
        else:
            self.values = {op: str(value) for op, value in self.values.items()}
            commonest = [name for name, _ in Counter(self.values.values()).most_common()]
            self.colors = dict(zip(commonest, CATEGORIES))
        self.low = self.high = 0.0

    def mark(self, op: Node) -> object:
        """What copies of a block must agree in. Measured times never do, so one copy's stand."""
        return None if self.name == "time" else self.values.get(op)

    def of(self, ops: Iterable[Node]) -> Any:
        """The value of a box of these ops, or None."""
        values = [self.values[op] for op in ops if op in self.values]
        if self.is_numeric:
            return (max if self.name == "memory" else sum)(values) if values else None
        return values[0] if len(set(values)) == 1 else None

    def lines(self, ops: Iterable[Node]) -> tuple[str, ...]:
        """The value as a line of the box, so that it reads without colour."""
        value = self.values and self.of(ops)
        if not value or self.name == "op":
            return ()
        return (f"{self.name} {self.text(value)}".strip() if self.is_numeric else shorten(value),)

    def fit(self, boxes: Iterable[Iterable[Node]]) -> None:
        """Stretch the scale over the boxes that are drawn."""
        if self.is_numeric and self.values:
            values = [value for ops in boxes if (value := self.of(ops)) is not None]
            self.low, self.high = min([0, *values]), max([0, *values])

    def fill(self, ops: Iterable[Node]) -> str | None:
        value = self.of(ops)
        if value is None or not self.is_numeric:
            return value and self.colors.get(value, _OTHER)
        if not value and not self.low:
            return None
        place = (value - self.low) / (self.high - self.low) * (len(SCALE) - 1)
        index = min(int(place), len(SCALE) - 2)
        return blend(SCALE[index], SCALE[index + 1], place - index)

    def legend(self) -> list[tuple[str, str]]:
        if not self.values:
            return [("", f"no op has any {self.name}")] if self.name else []
        heading = [("", f"{self.name}:")] if self.name else []
        if not self.is_numeric:
            has_others = len(set(self.values.values())) > len(self.colors)
            named = [(color, name) for name, color in self.colors.items()]
            return heading + named + [(_OTHER, "other")] * has_others
        step = (self.high - self.low) / (len(SCALE) - 1)
        scale = SCALE if step else SCALE[:1]
        return heading + [(hue, self.text(self.low + n * step)) for n, hue in enumerate(scale)]


def _values(finder: Finder, color_by: ColorBy) -> Mapping[Node, Any]:
    if isinstance(color_by, Mapping):
        return {finder.node(node): value for node, value in color_by.items()}
    if isinstance(color_by, Profile):
        return color_by.seconds
    if color_by == "time":
        return profile(finder.root.graph).seconds
    if callable(color_by):
        return {op: color_by(data) for op, data in finder.ops.items()}
    if color_by == "op":
        return {op: data["op"] for op, data in finder.ops.items()}
    if not isinstance(color_by, str):
        raise GraphlabError(f"color_by takes a name, a mapping or a function, not {color_by!r}")
    return measure(finder.root.graph, color_by)
