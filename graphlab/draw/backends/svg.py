"""Writes pictures as SVG. The same figure gives the same bytes.

Each box is a `<g class="box KIND ROLE" data-key data-node>`, each edge a `<g class="arrow KIND
ROLE">` and each frame a `<g class="cluster KIND" data-key>`. Colours are plain attributes, so a
page's CSS overrides them.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from html import escape

from graphlab._support.formatting import visible
from graphlab.draw.backends.paint import Group, Line, Pen, Text, Tile, paint, paint_panel
from graphlab.draw.scene import Figure, Panel
from graphlab.draw.text import FONTS

_FAMILY = ", ".join((*FONTS, "sans-serif"))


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
    return "\n".join((start, *_elements(page), "</svg>\n"))


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


@cache
def _pen(pen: Pen) -> str:
    text = f'fill="{pen.fill or "none"}"'
    if pen.stroke:
        text += f' stroke="{pen.stroke}" stroke-width="{pen.width:g}"'
    if pen.dashes:
        text += f' stroke-dasharray="{" ".join(map(_number, pen.dashes))}"'
    return text


def _elements(group: Group) -> Iterator[str]:
    for mark in group.marks:
        if isinstance(mark, Text):
            yield _text(mark)
        elif isinstance(mark, Tile):
            x, y, width, height = map(_number, mark.rect)
            place = f'x="{x}" y="{y}" width="{width}" height="{height}"'
            yield f'<rect {place} rx="{mark.radius:g}" {_pen(mark.pen)}/>'
        elif isinstance(mark, Line):
            first, *rest = (f"{_number(x)},{_number(y)}" for x, y in mark.points)
            if mark.curved:
                yield f'<path d="M{first}C{" ".join(rest)}" {_pen(mark.pen)}/>'
            else:
                yield f'<polygon points="{first} {" ".join(rest)}" {_pen(mark.pen)}/>'
        else:
            tags = "".join(f' {name}="{escape(visible(v))}"' for name, v in mark.tags.items())
            if mark.x or mark.y:
                tags += f' transform="translate({_number(mark.x)} {_number(mark.y)})"'
            yield f"<g{tags}>"
            if mark.tooltip:
                tooltip = "\n".join(map(visible, mark.tooltip.split("\n")))
                yield f"<title>{escape(tooltip, quote=False)}</title>"
            yield from _elements(mark)
            yield "</g>"


def _text(mark: Text) -> str:
    tags = f'x="{_number(mark.x)}" y="{_number(mark.y)}" font-size="{mark.font.size:g}"'
    tags += ' font-weight="bold"' * mark.font.bold + ' text-anchor="middle"' * mark.centered
    tags += f' class="{mark.classes}"' * bool(mark.classes)
    tags += ' xml:space="preserve"' * ("  " in mark.text)
    return f'<text {tags} fill="{mark.color}">{escape(mark.text, quote=False)}</text>'
