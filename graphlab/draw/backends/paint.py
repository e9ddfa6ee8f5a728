"""Turns a figure into outlines and lines of text, which the SVG, PNG and PDF writers all draw."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from math import hypot, inf
from typing import NamedTuple

from graphlab._support.formatting import visible
from graphlab.draw import style
from graphlab.draw.layout import Point, Rect, Route, lay_out
from graphlab.draw.scene import Arrow, ArrowKind, Box, BoxKind, Cluster, Figure, Panel, Role
from graphlab.draw.style import FAINT, FRAME, INK, MUTED, NOTE_FONT, PAPER, Font
from graphlab.draw.text import shorten, text_width, wrap

_MARGIN = 20
_PADDING = 16
_GAP = 14
_MAX_ZOOM = 1.7  # of a small figure that is given much room
_PAGE_WIDTH = 1500  # the figures inside one fill rows of about this width
_DASHES = {"after": (6.0, 3.0), "gap": (1.5, 4.0)}


class Pen(NamedTuple):
    fill: str | None
    stroke: str | None
    width: float = 1.2
    dashes: tuple[float, ...] = ()


class Tile(NamedTuple):
    """A rectangle with round corners."""

    rect: Rect
    radius: float
    pen: Pen


class Line(NamedTuple):
    """A closed polygon, or with `curved` an open chain of cubic curves."""

    points: tuple[Point, ...]
    pen: Pen
    curved: bool = False


class Text(NamedTuple):
    """One line of text. `y` is its baseline."""

    x: float
    y: float
    text: str
    font: Font
    color: str
    centered: bool = True
    classes: str = ""


@dataclass(slots=True, eq=False)
class Group:
    """Marks that belong together, with their own origin."""

    marks: list[Tile | Line | Text | Group] = field(default_factory=list)
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    tags: dict[str, str] = field(default_factory=dict)  # SVG attributes
    tooltip: str = ""

    def add(self, inner: Group, x: float, y: float) -> None:
        inner.x, inner.y = x, y
        self.marks.append(inner)

    def write(self, text: str, font: Font, color: str, classes: str) -> None:
        """Add centred lines at the bottom, and grow by their height."""
        for line in wrap(text, self.width - 8, font.size * (1.08 if font.bold else 1)):
            self.height += font.leading + 2
            mark = Text(self.width / 2, self.height - 5, visible(line), font, color, True, classes)
            self.marks.append(mark)


class Stamp(Group):
    """The marks that all equal boxes, or arrows, share. The steps of a trace look much alike."""


def paint(figure: Figure, natural: bool = False) -> Group:
    """The whole page, with its margin and white ground. If `natural`, it is never scaled."""
    body = _figure(figure, "", Font(19, bold=True), figure.wrap)
    page = Group(width=round(body.width + 2 * _MARGIN), height=round(body.height + 2 * _MARGIN))
    page.marks.append(Tile(Rect(0, 0, page.width, page.height), 0, Pen(PAPER, None)))
    page.add(body, _MARGIN, _MARGIN)
    if figure.size and not natural:
        page = _zoomed(page, zoom_into(page, figure.size))
        page.width, page.height = int(page.width + 1e-6), int(page.height + 1e-6)
    return page


def zoom_into(page: Group, size: tuple[float, float]) -> float:
    """The scale at which a page fits into this width and height."""
    return min(size[0] / page.width, size[1] / page.height, _MAX_ZOOM)


def _zoomed(group: Group, zoom: float) -> Group:
    """Every number is scaled, so that a file states the sizes that a reader sees."""
    marks: list[Tile | Line | Text | Group] = []
    for mark in group.marks:
        if isinstance(mark, Group):
            marks.append(_zoomed(mark, zoom))
        elif isinstance(mark, Text):
            font = mark.font._replace(size=int(mark.font.size * zoom * 10) / 10)
            marks.append(mark._replace(x=mark.x * zoom, y=mark.y * zoom, font=font))
        else:
            pen = mark.pen._replace(width=round(mark.pen.width * zoom, 2))
            if isinstance(mark, Tile):
                rect = Rect(*(number * zoom for number in mark.rect))
                marks.append(Tile(rect, round(mark.radius * zoom, 1), pen))
            else:
                points = tuple((x * zoom, y * zoom) for x, y in mark.points)
                marks.append(Line(points, pen, mark.curved))
    width, height, x, y = (n * zoom for n in (group.width, group.height, group.x, group.y))
    return type(group)(marks, width, height, x, y, group.tags, group.tooltip)


def paint_panel(panel: Panel, prefix: str = "") -> Group:
    """One panel's graph, with no frame, title or notes. Element ids start with `prefix`."""
    layout = lay_out(panel)
    group = Group(width=layout.width, height=layout.height, tags={"class": "graph"})
    frames = [(cluster, rect) for cluster, rect in zip(panel.clusters, layout.clusters) if rect]
    group.marks += (_cluster(*frame, prefix) for frame in frames)
    seen: dict[str, int] = {}
    for arrow, route in zip(panel.arrows, layout.arrows):
        name = f"{prefix}{arrow.source}-{arrow.target}"
        number = seen[name] = seen.get(name, -1) + 1
        group.marks.append(_arrow(arrow, route, f"{name}-{number}"))
    group.marks += (_cluster_title(*frame) for frame in frames)  # over the edges that cross them
    group.marks += (_box(box, rect, prefix) for box, rect in zip(panel.boxes, layout.boxes))
    return group


def _figure(figure: Figure, prefix: str, title_font: Font, width: float | None) -> Group:
    panels = _panels(figure.panels, prefix, width or inf)
    subfigures = [
        _figure(inner, f"{prefix}f{index}-", Font(15, bold=True), width)
        for index, inner in enumerate(figure.parts)
    ]
    rows = [(row, _GAP) for row in _rows(panels, width or inf, _GAP)]
    room = figure.size[0] / 1.1 - 2 * _MARGIN if figure.size else width or _PAGE_WIDTH
    rows += [(row, 2 * _GAP) for row in _rows(subfigures, room, 2 * _GAP)]
    sentences = [text_width(text, 13) for text in (figure.subtitle, *figure.notes)]
    widths = [_row_width(row, gap) for row, gap in rows]
    widths += [min(text_width(figure.title, *title_font), 900) + 10, min(max(sentences), 620) + 10]
    group = Group(width=max(*widths, 320 if figure.legend else 0), tags={"class": "figure"})
    group.write(figure.title, title_font, INK, "heading")
    group.write(figure.subtitle, Font(13), MUTED, "subtitle")
    for row in _rows([_swatch(*entry) for entry in figure.legend], group.width, _GAP):
        _append_row(group, row, _GAP, 6)
    for index, (row, gap) in enumerate(rows):
        _append_row(group, row, gap, 24 if index else 10 if group.height else 0)
    group.height += 8 * bool(figure.notes)
    for note in figure.notes:
        group.write(note, NOTE_FONT, FAINT, "note")
    return group


def _rows(items: list[Group], width: float, gap: float) -> list[list[Group]]:
    rows: list[list[Group]] = []
    for item in items:
        if rows and _row_width([*rows[-1], item], gap) <= width:
            rows[-1].append(item)
        else:
            rows.append([item])
    return rows


def _row_width(row: list[Group], gap: float) -> float:
    return sum(item.width + gap for item in row) - gap


def _append_row(group: Group, row: list[Group], gap: float, space_above: float) -> None:
    x = (group.width - _row_width(row, gap)) / 2
    for item in row:
        group.add(item, x, group.height + space_above)
        x += item.width + gap
    group.height += space_above + max(item.height for item in row)


def _swatch(color: str, text: str) -> Group:
    indent = 19 if color else 0
    label = Text(indent, 12, visible(shorten(text)), NOTE_FONT, MUTED, False, "legend")
    group = Group([label], indent + text_width(label.text, *NOTE_FONT), 16)
    if color:
        group.marks.append(Tile(Rect(0, 1, 14, 14), 3, Pen(color, style.blend(color, INK, 0.4), 1)))
    return group


def _panels(panels: list[Panel], prefix: str, room: float) -> list[Group]:
    """Each panel under its title and over its notes, in frames of one height."""
    groups = []
    for index, panel in enumerate(panels):
        graph = paint_panel(panel, f"{prefix}p{index}-")
        texts = [min(text_width(text, 14), 260) for text in (panel.title, *panel.notes)]
        width = max(graph.width, 110, *texts)
        inner = Group(width=width)
        inner.write(panel.title, Font(14), MUTED, "panel-title")
        _append_row(inner, [graph], 0, 8 if panel.title else 0)
        inner.height += 8 * bool(panel.notes)
        for note in panel.notes:
            inner.write(note, NOTE_FONT, FAINT, "note")
        group = Group([], width + 2 * _PADDING, inner.height + 10 + _PADDING)
        group.tags["class"] = "panel"
        group.add(inner, _PADDING, 10)
        groups.append(group)
    is_one_row = _row_width(groups, _GAP) <= room
    for panel, group in zip(panels, groups):
        height = max(each.height for each in groups) if is_one_row else group.height
        if panel.title:
            group.marks.insert(0, Tile(Rect(0, 0, group.width, height), 14, Pen(None, FRAME)))
    return groups


def _cluster(cluster: Cluster, rect: Rect, prefix: str) -> Group:
    fill, stroke, _ = style.cluster_colors(cluster)
    tags = {"id": prefix + cluster.key, "class": f"cluster {cluster.kind}", "data-key": cluster.key}
    group = Group(x=rect.x, y=rect.y, tags=tags)
    for shift in (6, 3, 0) if cluster.kind == "repeat" else (0,):
        group.marks.append(Tile(Rect(shift, shift, *rect[2:]), 12, Pen(fill, stroke, 1)))
    return group


def _cluster_title(cluster: Cluster, rect: Rect) -> Group:
    fill, _, ink = style.cluster_colors(cluster)
    ground = Rect(8, 5, text_width(cluster.title, *style.CLUSTER_FONT) + 6, 19)
    title = Text(12, 19, visible(cluster.title), style.CLUSTER_FONT, ink, False, "title")
    tags = {"class": f"cluster {cluster.kind} caption", "data-key": cluster.key}
    return Group([Tile(ground, 4, Pen(fill, None)), title], x=rect.x, y=rect.y, tags=tags)


def _arrow(arrow: Arrow, route: Route, name: str) -> Group:
    stamp = _arrow_stamp(arrow.kind, arrow.role, arrow.label, route)
    return Group([stamp], tags={"id": name, "class": f"arrow {arrow.kind} {arrow.role}"})


@lru_cache(maxsize=1024)
def _arrow_stamp(kind: ArrowKind, role: Role, label: str, route: Route) -> Stamp:
    color = FAINT if role in ("plain", "context") else style.ROLES[role].stroke
    dashes = (4.0, 3.0) if role == "ghost" else _DASHES.get(kind, ())
    (x, y), (tip_x, tip_y) = route.points[-1], route.tip
    length = hypot(tip_x - x, tip_y - y) or 1
    side_x, side_y = (tip_y - y) / length * 3.3, (x - tip_x) / length * 3.3
    head = (route.tip, (x + side_x, y + side_y), (x - side_x, y - side_y))
    line = Line(route.points, Pen(None, color, 1.2, dashes), curved=True)
    stamp = Stamp([line, Line(head, Pen(color, None))])
    if route.label:
        x, y = route.label
        stamp.marks.append(Text(x, y + 4, visible(label), style.ARROW_FONT, color, False))
    return stamp


def _box(box: Box, rect: Rect, prefix: str) -> Group:
    tags = {"id": prefix + box.key, "class": f"box {box.kind} {box.role}", "data-key": box.key}
    if box.nodes:
        tags["data-node"] = str(box.nodes[0])
    if box.is_revealed:
        tags["class"] += " revealed"
    if box.fill:
        tags["class"] += " tinted"
    stamp = _box_stamp(box.kind, box.title, box.lines, box.role, box.fill, *rect[2:])
    return Group([stamp], x=rect.x, y=rect.y, tags=tags, tooltip=box.tooltip)


@lru_cache(maxsize=1024)
def _box_stamp(
    kind: BoxKind,
    title: str,
    lines: tuple[str, ...],
    role: Role,
    fill: str | None,
    width: float,
    height: float,
) -> Stamp:
    box = Box("", kind, title, lines, role, fill=fill)
    stamp = Stamp([_outline(kind, role, fill, width, height)])
    first, other = style.box_fonts(kind)
    title, *rest = map(visible, box.text)
    ink = FAINT if kind == "gap" else style.box_colors(box).text
    detail = MUTED if ink == INK and kind not in ("weight", "remark") else ink
    is_list = kind == "weight" or (kind == "remark" and bool(rest))
    x = 9 if is_list else width / 2
    y = (height - first.leading - other.leading * len(rest)) / 2 + first.size - 0.5
    stamp.marks.append(Text(x, y, title, first, ink, not is_list, "title"))
    for line in rest:
        y += other.leading
        stamp.marks.append(Text(x, y, line, other, detail, not is_list, "detail"))
    return stamp


@lru_cache(maxsize=1024)
def _outline(kind: BoxKind, role: Role, fill: str | None, width: float, height: float) -> Stamp:
    box = Box("", kind, "", role=role, fill=fill)
    fill, stroke, _ = style.box_colors(box)
    dashes = (4.0, 3.0) if box.is_dashed else ()
    weight = 2.2 if box.role in ("fault", "highlight") and box.kind != "remark" else 1.2
    pen = Pen(fill, stroke, weight, dashes)
    if box.kind == "gap":
        return Stamp()
    if box.kind == "weight":
        corner = ((width - 7, 0), (width, 7))
        sheet = ((0, 0), *corner, (width, height), (0, height))
        return Stamp([Line(sheet, pen), Line((*corner, (width - 7, 7)), pen._replace(width=0.8))])
    radius = {"op": 8, "fold": 8, "remark": 3}.get(box.kind, min(height / 2, 16))
    shifts = (5, 2.5, 0) if box.kind == "fold" else (0,)
    return Stamp([Tile(Rect(shift, -shift, width, height), radius, pen) for shift in shifts])
