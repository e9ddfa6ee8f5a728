"""Writes pictures as SVG. The same figure gives the same bytes.

Each box is a `<g class="box KIND ROLE" data-key data-node>`, each edge a `<g class="arrow KIND
ROLE">` and each frame a `<g class="cluster KIND" data-key>`. Colours are plain attributes, so a
page's CSS overrides them.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache
from html import escape

from graphlab._support.formatting import visible
from graphlab.draw.backends.paint import Group, Line, Pen, Stamp, Text, Tile, paint, paint_panel
from graphlab.draw.scene import Figure, Panel
from graphlab.draw.text import FONTS

_FAMILY = ", ".join((*FONTS, "sans-serif"))
_is_plain = re.compile("[-a-z0-9_ ]*").fullmatch


def figure_svg(figure: Figure) -> str:
    """A whole figure as one `<svg>` element."""
    return _document(paint(figure))


def panel_svg(panel: Panel) -> str:
    """One panel's graph as an `<svg>` element, without its title and notes."""
    margin = 8
    graph = paint_panel(panel)
    page = Group(width=graph.width + 2 * margin, height=graph.height + 2 * margin)
    page.add(graph, margin, margin)
    return _document(page)


def _document(page: Group) -> str:
    width, height = _number(page.width), _number(page.height)
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="graphlab" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" font-family="{_FAMILY}">'
    )
    lines = [start]
    _add_elements(page, lines)
    return "\n".join((*lines, "</svg>\n"))


@lru_cache(maxsize=4096)
def _number(value: float) -> str:
    return f"{value + 0.0:.1f}".removesuffix(".0")  # the sum makes 0 of -0, as a cache would


@cache
def _pen(pen: Pen) -> str:
    text = f'fill="{pen.fill or "none"}"'
    if pen.stroke:
        text += f' stroke="{pen.stroke}" stroke-width="{pen.width:g}"'
    if pen.dashes:
        text += f' stroke-dasharray="{" ".join(map(_number, pen.dashes))}"'
    return text


def _add_elements(group: Group, lines: list[str]) -> None:
    for mark in group.marks:
        if isinstance(mark, Stamp):
            lines += _stamp(mark)
        elif isinstance(mark, Group):
            lines.append(_opening(mark))
            _add_elements(mark, lines)
            lines.append("</g>")
        else:
            lines.append(_element(mark))


def _opening(group: Group) -> str:
    tags, text = group.tags, "<g"
    if not _is_plain("".join(tags.values())):
        tags = {name: escape(visible(value)) for name, value in tags.items()}
    for name, value in tags.items():
        text += f' {name}="{value}"'
    if group.x or group.y:
        text += f' transform="translate({_number(group.x)} {_number(group.y)})"'
    return f"{text}>\n{_title(group.tooltip)}" if group.tooltip else f"{text}>"


@lru_cache(maxsize=256)
def _title(tooltip: str) -> str:
    text = "\n".join(map(visible, tooltip.split("\n")))
    return f"<title>{escape(text, quote=False)}</title>"


@lru_cache(maxsize=2048)
def _stamp(stamp: Stamp) -> list[str]:
    lines: list[str] = []
    _add_elements(stamp, lines)
    return lines


@lru_cache(maxsize=4096)
def _element(mark: Text | Tile | Line) -> str:
    if isinstance(mark, Text):
        return _text(mark)
    if isinstance(mark, Tile):
        x, y, width, height = map(_number, mark.rect)
        place = f'x="{x}" y="{y}" width="{width}" height="{height}"'
        return f'<rect {place} rx="{mark.radius:g}" {_pen(mark.pen)}/>'
    first, *rest = (f"{_number(x)},{_number(y)}" for x, y in mark.points)
    if mark.curved:
        return f'<path d="M{first}C{" ".join(rest)}" {_pen(mark.pen)}/>'
    return f'<polygon points="{first} {" ".join(rest)}" {_pen(mark.pen)}/>'


def _text(mark: Text) -> str:
    tags = f'x="{_number(mark.x)}" y="{_number(mark.y)}" font-size="{mark.font.size:g}"'
    tags += ' font-weight="bold"' * mark.font.bold + ' text-anchor="middle"' * mark.centered
    tags += f' class="{mark.classes}"' * bool(mark.classes)
    tags += ' xml:space="preserve"' * ("  " in mark.text)
    return f'<text {tags} fill="{mark.color}">{escape(mark.text, quote=False)}</text>'
