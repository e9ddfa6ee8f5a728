"""Gives a panel positions.

Graphviz sees sizes only, never text. So no name can upset it, the result does not depend on the
machine's fonts, and panels of equal shape share one layout.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

from graphlab.draw.layout import engine
from graphlab.draw.layout.geometry import Layout, Point, Rect, Route
from graphlab.draw.layout.lanes import lay_out_lanes
from graphlab.draw.layout.worker import run_here
from graphlab.draw.scene import Box, BoxKind, Panel
from graphlab.draw.style import ARROW_FONT, CLUSTER_FONT, box_fonts
from graphlab.draw.text import text_width
from graphlab.errors import GraphlabError

__all__ = ["Layout", "Point", "Rect", "Route", "box_size", "lay_out"]

_MAX_IN_PROCESS = 160  # boxes and arrows; Graphviz needs milliseconds for so few
_GRID = 8  # widths are rounded up to it, so that more panels are equal in shape


class _Outline(NamedTuple):
    """All that a layout depends on. Boxes and clusters are named by their index."""

    boxes: tuple[tuple[int, int, int | None], ...]  # width, height, cluster
    arrows: tuple[tuple[int, int, int, str], ...]  # source, target, label width, kind
    clusters: tuple[tuple[int, int | None], ...]  # title width, parent


def lay_out(panel: Panel) -> Layout:
    """Where everything goes. Raises GraphlabError if Graphviz cannot do it in time."""
    if panel.flow and panel.boxes:
        return lay_out_lanes(panel, panel.flow, list(map(box_size, panel.boxes)))
    boxes = {box.key: index for index, box in enumerate(panel.boxes)}
    clusters: dict[str | None, int] = {c.key: index for index, c in enumerate(panel.clusters)}
    outline = _Outline(
        tuple((*box_size(box), clusters.get(box.cluster)) for box in panel.boxes),
        tuple((boxes[a.source], boxes[a.target], _room(a.label), a.kind) for a in panel.arrows),
        tuple(
            (_snap(text_width(c.title, *CLUSTER_FONT)), clusters.get(c.parent))
            for c in panel.clusters
        ),
    )
    return _solve(outline) if panel.boxes else Layout(0, 0, (), (), (None,) * len(panel.clusters))


def box_size(box: Box) -> tuple[int, int]:
    """The width and height that a box needs for its text."""
    return _size(box.kind, box.text)


@lru_cache(maxsize=4096)
def _size(kind: BoxKind, text: tuple[str, ...]) -> tuple[int, int]:
    first, other = box_fonts(kind)
    title, *lines = text
    width = max([text_width(title, *first), *(text_width(line, *other) for line in lines)])
    height = first.leading + other.leading * len(lines)
    if kind == "gap":
        return _snap(width + 4), ceil(height + 4)
    if kind == "join":
        return (28, 28) if not lines and width < 20 else (_snap(width + 16), ceil(height + 10))
    if kind in ("op", "fold"):
        return max(64, _snap(width + 22)), ceil(height + 13)
    return max(32, _snap(width + 20)), ceil(height + 10)


@lru_cache(maxsize=4096)
def _room(label: str) -> int:
    return _snap(text_width(label, *ARROW_FONT))


def _snap(width: float) -> int:
    return ceil(width / _GRID) * _GRID


@lru_cache(maxsize=1024)
def _solve(outline: _Outline) -> Layout:
    if not engine.is_available():
        raise GraphlabError("pictures need Graphviz: install it, and put its `dot` on the PATH")
    source = _source(outline)
    is_small = len(outline.boxes) + len(outline.arrows) <= _MAX_IN_PROCESS
    if is_small and not outline.clusters and engine.is_bundled():
        return _read(json.loads(run_here(source)), outline)
    answer = engine.run_apart(source)
    if answer is None:
        raise GraphlabError(
            f"Graphviz could not lay out {len(outline.boxes):,} boxes within "
            f"{engine.TIME_LIMIT:g} s: draw a part, with around=, between= or a lower limit="
        )
    return _read(json.loads(answer), outline)


def _blank(width: int, height: int) -> str:
    size = f'FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}"'
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0" {size}><TR><TD></TD></TR></TABLE>>'


def _source(outline: _Outline) -> str:
    has_labels = any(width for _, _, width, _ in outline.arrows)
    bodies: dict[int | None, list[str]] = defaultdict(list)
    for index, (width, height, cluster) in enumerate(outline.boxes):
        bodies[cluster].append(f"b{index} [height={height / 72:.4f} width={width / 72:.4f}]")
    for index, (width, parent) in reversed(list(enumerate(outline.clusters))):
        style = f"graph [label={_blank(width + 12, 16)} labeljust=l margin=14]"
        bodies[parent] += f"subgraph cluster{index} {{", style, *bodies[index], "}"
    lines = [
        f"graph [nodesep=0.25 ranksep={0.25 if has_labels else 0.38}]",
        'node [fixedsize=true label="" shape=box]',
        "edge [arrowsize=0.7]",
        *bodies[None],
    ]
    weights = _weights(outline)
    for index, (source, target, width, _) in enumerate(outline.arrows):
        # Graphviz halves the space between rows once any edge has a label.
        label = f"label={_blank(width + 6, 14) if width else _blank(1, 6)} " * has_labels
        lines.append(f"b{source} -> b{target} [{label}id={index} weight={weights[index]}]")
    return "\n".join(("digraph {", *lines, "}"))


def _weights(outline: _Outline) -> list[int]:
    """Graphviz keeps heavy edges straight: here the chains, and not what joins from the side."""
    main = [arrow for arrow in outline.arrows if arrow[3] in ("data", "gap")]
    leaving = Counter(arrow[0] for arrow in main)
    entering = Counter(arrow[1] for arrow in main)
    fixed = {"operand": 1, "after": 1, "gap": 12}  # an op stays next to the blocks that it holds
    return [
        fixed.get(kind) or 2 + 8 * (leaving[source] == 1) + 8 * (entering[target] == 1)
        for source, target, _, kind in outline.arrows
    ]


def _read(answer: dict[str, Any], outline: _Outline) -> Layout:
    left, bottom, right, top = map(float, answer["bb"].split(","))

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) - left, top - float(y)

    placed = defaultdict(dict, {item["name"]: item for item in answer["objects"]})
    boxes = []
    for index, (width, height, _) in enumerate(outline.boxes):
        x, y = point(placed[f"b{index}"]["pos"])
        boxes.append(Rect(x - width / 2, y - height / 2, width, height))
    clusters: list[Rect | None] = []
    for index in range(len(outline.clusters)):
        x0, y0, x1, y1 = map(float, placed[f"cluster{index}"].get("bb", "0,0,0,0").split(","))
        clusters.append(Rect(x0 - left, top - y1, x1 - x0, y1 - y0) if x1 > x0 else None)
    edges = {int(edge["id"]): edge for edge in answer.get("edges", ())}
    routes = []
    for index, (source, target, width, _) in enumerate(outline.arrows):
        edge = edges[index]
        if "pos" in edge:
            tip, *points = map(point, edge["pos"].split())
        else:  # Graphviz found no way around the clusters
            start, tip = boxes[source].center, (boxes[target].center[0], boxes[target].y)
            end = tip[0], tip[1] - 7
            points = [start, start, end, end]
        middle = point(edge["lp"]) if width and "lp" in edge else None
        routes.append(Route(tuple(points), tip, middle and (middle[0] - width / 2 + 2, middle[1])))
    return Layout(right - left, top - bottom, tuple(boxes), tuple(routes), tuple(clusters))
