"""`fit=`: chooses among the forms of a figure the one that is legible in a given space."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf, isfinite, prod

from graphlab.draw.backends.paint import paint, zoom_into
from graphlab.draw.layout import box_size, lay_out
from graphlab.draw.scene import Figure, Flow
from graphlab.draw.style import ARROW_FONT
from graphlab.errors import GraphlabError

Fit = str | tuple[float, float]
Size = tuple[float, float]

MIN_TEXT = 12  # pixels
_SIZES = {"slide": (1920, 1080), "page": (794, 1123)}  # A4 at 96 pixels an inch
_LEAST_ZOOM = (MIN_TEXT + 0.05) / ARROW_FONT.size
_MARGINS = 76
_A_TURN = 0.9  # what is left of how well a figure reads, with each line that wraps
_AS_IT_IS = 9.0  # how well the usual layout of a picture reads: no other need be tried


def size_of(fit: object) -> Size:
    """The width and height that `fit` names.

    >>> size_of("slide"), size_of("800x600")
    ((1920, 1080), (800.0, 600.0))
    """
    if isinstance(fit, str) and fit in _SIZES:
        return _SIZES[fit]
    sides = fit.replace("×", "x").split("x") if isinstance(fit, str) else fit
    try:
        width, height = map(float, sides if isinstance(sides, list | tuple) else ())
    except (TypeError, ValueError):
        width = height = 0
    if not (isfinite(width + height) and min(width, height) >= 100):
        raise GraphlabError(
            f"fit is 'slide', 'page', or a width and a height of 100 pixels or more, not {fit!r}"
        )
    return width, height


def fitted(forms: Iterable[Figure], size: Size) -> Figure:
    """The first form that is legible in some arrangement; if none is, the nearest, with a note.

    Forms in a row that leave out the same are rivals: the one that reads best is taken.
    """
    nearest: tuple[float, Figure] | None = None
    legible: list[tuple[float, Figure]] = []
    for form in _promising(forms, size):
        if legible and form.notes != legible[0][1].notes:
            break
        handicap = 0.85 if legible else 1
        for liking, figure in _arrangements(form, size):
            zoom = zoom_into(paint(figure, natural=True), size)
            if zoom >= _LEAST_ZOOM and liking == _AS_IT_IS:
                return figure
            if zoom >= _LEAST_ZOOM:
                turns = sum(lay_out(panel).turns for panel in figure.panels)
                legible.append((zoom * liking * handicap * _A_TURN**turns, figure))
            if nearest is None or zoom > nearest[0]:
                nearest = zoom, figure
        if legible and not all(panel.flow for panel in form.all_panels()):
            break
    if legible:
        return max(legible, key=lambda entry: entry[0])[1]
    assert nearest, "the last form is always tried"
    note = f"too large for {size[0]:g}×{size[1]:g}: some text is under {MIN_TEXT} px"
    return replace(nearest[1], notes=[*nearest[1].notes, note])


def is_hopeless(figure: Figure, size: Size) -> bool:
    """Whether it has too many boxes to try a layout, or has already closed its ops blindly."""
    boxes = [box for panel in figure.all_panels() for box in panel.boxes]
    has_sections = any(box.kind == "fold" and not box.copies for box in boxes)
    return has_sections or len(boxes) > size[0] * size[1] / 9000


def _promising(forms: Iterable[Figure], size: Size) -> Iterator[Figure]:
    """The forms whose boxes leave room for arrows, and in any case the last."""
    skipped = None
    for form in forms:
        area = sum(prod(box_size(box)) for panel in form.all_panels() for box in panel.boxes)
        skipped = form if area * _LEAST_ZOOM**2 > 0.3 * prod(size) else None
        if skipped is None:
            yield form
    if skipped:
        yield skipped


def _arrangements(figure: Figure, size: Size) -> Iterator[tuple[float, Figure]]:
    """A figure in each direction and with several lengths of line, and how well each reads."""
    figure = replace(figure, size=size)
    if not all(panel.flow for panel in figure.all_panels()):
        yield _AS_IT_IS, figure
    is_tall = size[1] > size[0]
    for down in (False, True):
        liking = 1 if down == is_tall else 0.6
        # One long line reads better than a wrapped one with larger text.
        yield liking * 1.5, _flowing(figure, down, inf)
        for zoom in (_LEAST_ZOOM, 1.25, 1.45):
            yield liking, _flowing(figure, down, (size[1] - 130 if down else size[0]) / zoom)


def _flowing(figure: Figure, down: bool, room: float) -> Figure:
    flow = Flow(down, room / (1 if down else len(figure.panels) or 1) - _MARGINS)
    panels = [replace(panel, flow=flow) for panel in figure.panels]
    parts = [_flowing(part, down, room) for part in figure.parts]
    return replace(figure, panels=panels, parts=parts)
