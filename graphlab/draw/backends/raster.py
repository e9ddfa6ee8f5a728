"""Writes pictures as PNG and PDF. Matplotlib brings a font, so this works on a bare machine."""

from __future__ import annotations

from functools import cache
from io import BytesIO
from math import sqrt
from typing import Any

import matplotlib
import numpy as np
from matplotlib import figure as mpl_figure
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from graphlab.draw.backends.paint import Group, Line, Pen, Text, Tile, paint
from graphlab.draw.scene import Figure
from graphlab.draw.text import FONTS, text_width
from graphlab.errors import GraphlabError

_MAX_PIXELS = 40_000_000
_LONGEST_SIDE = 32_000
_SETTINGS: Any = {
    "pdf.fonttype": 42,
    "text.hinting": "no_hinting",
    "savefig.bbox": "standard",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


def figure_png(figure: Figure, scale: float = 2) -> bytes:
    """A PNG with `scale` pixels for each of the SVG's, or fewer if it would be huge."""
    if not isinstance(scale, int | float) or not scale >= 0.1:
        raise GraphlabError(f"scale is a number from 0.1 up, not {scale!r}")
    page = paint(figure)
    by_area = sqrt(_MAX_PIXELS / (page.width * page.height))
    scale = min(scale, by_area, _LONGEST_SIDE / max(page.width, page.height))
    return _save(page, format="png", dpi=72 * scale, pil_kwargs={"compress_level": 3})


def figure_pdf(figure: Figure) -> bytes:
    """A PDF of one page, whose text can be searched."""
    return _save(paint(figure), format="pdf", metadata={"CreationDate": None})


def _save(page: Group, **options: Any) -> bytes:
    file = BytesIO()
    with matplotlib.rc_context(_SETTINGS):
        sheet = mpl_figure.Figure(figsize=(page.width / 72, page.height / 72))
        sheet.add_artist(_Marks(page))
        sheet.savefig(file, **options)
    return file.getvalue()


class _Marks(Artist):
    """All marks as one artist: an artist for each would take many times as long."""

    def __init__(self, page: Group) -> None:
        super().__init__()
        self.page = page

    def draw(self, renderer: RendererBase) -> None:
        scale = _pixels(renderer, 1)
        flipped = Affine2D().translate(0, -self.page.height).scale(scale, -scale)
        _draw_group(renderer, self.page, flipped)


def _draw_group(renderer: RendererBase, group: Group, outer: Affine2D) -> None:
    place = Affine2D(outer.get_matrix() @ Affine2D().translate(group.x, group.y).get_matrix())
    for mark in group.marks:
        if isinstance(mark, Group):
            _draw_group(renderer, mark, place)
        elif isinstance(mark, Text):
            _draw_text(renderer, mark, place)
        else:
            _draw_path(renderer, _path(mark), mark.pen, place)


def _pixels(renderer: RendererBase, points: float) -> float:
    return float(np.asarray(renderer.points_to_pixels(points)))


def _path(mark: Tile | Line) -> Path:
    if isinstance(mark, Tile):
        path: Path = BoxStyle.Round(pad=0, rounding_size=mark.radius)(*mark.rect, 1)
        return path
    if mark.curved:
        return Path(mark.points, [Path.MOVETO] + [Path.CURVE4] * (len(mark.points) - 1))
    return Path([*mark.points, mark.points[0]], closed=True)


def _draw_path(renderer: RendererBase, path: Path, pen: Pen, place: Affine2D) -> None:
    context = renderer.new_gc()
    context.set_foreground(pen.stroke or "none")
    context.set_linewidth(pen.width if pen.stroke else 0)
    context.set_dashes(0, pen.dashes or None)
    context.set_snap(False)
    renderer.draw_path(context, path, place, pen.fill and to_rgba(pen.fill))
    context.restore()


def _draw_text(renderer: RendererBase, mark: Text, place: Affine2D) -> None:
    families = {char: _family_with(char) for char in mark.text if not char.isascii()}
    # A character that no installed font has is spelt out, where it would be an empty box.
    text = "".join(c if families.get(c, c) else ascii(c)[1:-1] for c in mark.text)
    names = list(dict.fromkeys([_families()[0], *filter(None, families.values())]))
    font = FontProperties(
        family=names, weight="bold" if mark.font.bold else "normal", size=mark.font.size
    )
    width = renderer.get_text_width_height_descent(text, font, False)[0]
    room = _pixels(renderer, text_width(mark.text, *mark.font) + 6)
    if width > room:
        font.set_size(mark.font.size * room / width)
        width = room
    x, y = place.transform((mark.x, mark.y))
    if renderer.flipy():
        y = renderer.get_canvas_width_height()[1] - y
    context = renderer.new_gc()
    context.set_foreground(mark.color)
    renderer.draw_text(context, x - width / 2 * mark.centered, y, text, font, 0)
    context.restore()


@cache
def _families() -> list[str]:
    """The installed font families, best first."""
    upright = (f for f in fontManager.ttflist if f.style == "normal" and f.weight == 400)
    installed = {font.name for font in upright if not font.name.startswith("Last Resort")}
    preferred = [name for name in (*FONTS[::-1], "DejaVu Sans") if name in installed]
    return preferred + sorted(installed.difference(preferred))


@cache
def _family_with(char: str) -> str | None:
    fonts = ((name, get_font(findfont(FontProperties(family=[name])))) for name in _families())
    return next((name for name, font in fonts if font.get_char_index(ord(char))), None)
