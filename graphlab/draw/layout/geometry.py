"""What a layout gives: places for boxes and frames, and routes for arrows."""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

Point = tuple[float, float]

_RADIUS = 10
_HEAD = 7


class Rect(NamedTuple):
    """In pixels from the panel's top left corner."""

    x: float
    y: float
    width: float
    height: float

    @property
    def center(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2


class Route(NamedTuple):
    """An arrow's way: a start and three points for each cubic curve, then the tip of its head."""

    points: tuple[Point, ...]
    tip: Point
    label: Point | None  # the middle of the label's left side


class Layout(NamedTuple):
    """Positions, in the order of the panel's own lists. An empty cluster has none."""

    width: float
    height: float
    boxes: tuple[Rect, ...]
    arrows: tuple[Route, ...]
    clusters: tuple[Rect | None, ...]
    turns: int = 0  # how many lines run from the end of one row to the start of the next


def _towards(start: Point, end: Point, distance: float, most: float = 0.5) -> Point:
    share = min(most, distance / (hypot(end[0] - start[0], end[1] - start[1]) or 1))
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def route_through(points: Sequence[Point], label: Point | None) -> Route:
    """A route with round corners. It swings across where two points are not in line."""
    *way, tip = [p for p, before in zip(points, [None, *points]) if p != before]
    way.append(_towards(tip, way[-1], _HEAD, 1))
    curve = [way[0]]
    for before, here, after in zip(way, way[1:], [*way[2:], None]):
        start = curve[-1]
        if abs(before[0] - here[0]) > 0.1 and abs(before[1] - here[1]) > 0.1:
            middle = (start[0] + here[0]) / 2
            curve += (middle, start[1]), (middle, here[1]), here
        elif after and min(abs(before[0] - here[0]), abs(after[0] - here[0])) < 0.1:
            near = _towards(here, before, _RADIUS)
            curve += start, near, near, here, here, _towards(here, after, _RADIUS)
        else:
            curve += start, here, here
    return Route(tuple(curve), tip, label)
