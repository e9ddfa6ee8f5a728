"""A trace as an animated GIF, one frame a step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageDraw

from graphlab._support.files import write_file
from graphlab._support.progress import working
from graphlab.draw import style
from graphlab.draw.backends.paint import paint, zoom_into
from graphlab.draw.backends.raster import figure_png
from graphlab.draw.figures import checked_figure
from graphlab.draw.figures.comparison import chosen_steps
from graphlab.draw.scene import Figure
from graphlab.errors import GraphlabError
from graphlab.rewrite.trace import Trace

MAX_FRAMES = 60
_LARGEST = 1200, 800  # a bigger picture is shrunk to this, so that it does not dwarf the others
_BAR = 5  # the height of the progress bar
_LONGEST_FRAME = 300  # seconds; the last frame stays twice as long, and a GIF holds 655


def write_gif(
    subject: object,
    path: Path,
    *,
    steps: Iterable[int] | slice | None = None,
    seconds: float = 1.5,
    scale: float = 1,
    **options: object,
) -> None:
    """Write a trace's steps as frames of `seconds` each. Any other subject gives one frame."""
    bounds = ("seconds", seconds, 0.02, _LONGEST_FRAME), ("scale", scale, 0.1, 4)
    for name, value, low, high in bounds:
        if not isinstance(value, int | float) or not low <= value <= high:
            raise GraphlabError(f"{name}= takes a number from {low} to {high}, not {value!r}")
    chosen = chosen_steps(subject, steps, MAX_FRAMES) if isinstance(subject, Trace) else []
    total = len(subject) if isinstance(subject, Trace) else 0
    shown: Sequence[object] = [*chosen] or [subject]
    with working(f"writing {path}"):
        figures = [checked_figure(each, options) for each in shown]
        if 0 < len(chosen) < total:
            for figure in figures:
                figure.notes.append(f"The animation shows {len(chosen):,} of {total:,} steps.")
        pictures = [_picture(figure, scale) for figure in figures]
        size = max(each.width for each in pictures), max(each.height for each in pictures)
        shares = [(step.index + 1) / total for step in chosen] or [0]
        first, *rest = (_frame(each, size, share, scale) for each, share in zip(pictures, shares))
        times = [round(1000 * seconds)] * len(rest) + [round(2000 * seconds)]
        file = BytesIO()
        first.save(file, "GIF", save_all=True, append_images=rest, duration=times, loop=0)
    write_file(path, file.getvalue())


def _picture(figure: Figure, scale: float) -> Image.Image:
    fitting = min(1, zoom_into(paint(figure), _LARGEST))
    return Image.open(BytesIO(figure_png(figure, scale * fitting)))


def _frame(picture: Image.Image, size: tuple[int, int], share: float, scale: float) -> Image.Image:
    """The picture at the top of the common canvas, so that the titles stay put."""
    width, height = size
    frame = Image.new("RGB", (width, height + round(_BAR * scale)), style.PAPER)
    frame.paste(picture, ((width - picture.width) // 2, 0))
    if share:
        pen = ImageDraw.Draw(frame)
        pen.rectangle((0, height, width, frame.height), style.FRAME)
        pen.rectangle((0, height, width * share, frame.height), style.ROLES["added"].stroke)
    return frame.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
