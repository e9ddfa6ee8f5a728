"""Hands out the picture of any subject: as a file of the format asked for, or to a notebook."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import Any

from graphlab._support.files import head_of, real, replacing, write_file
from graphlab._support.progress import working
from graphlab.draw.backends.dot import figure_dot
from graphlab.draw.backends.svg import figure_svg
from graphlab.draw.figures import checked_figure
from graphlab.draw.figures import figure_of as figure_of
from graphlab.draw.figures.changes import step_figure
from graphlab.draw.figures.program import is_program
from graphlab.draw.layout.engine import one_child
from graphlab.draw.panels.fragments import as_program
from graphlab.draw.scene import Figure
from graphlab.errors import GraphlabError, reporting
from graphlab.io import is_model
from graphlab.ir.check import checked
from graphlab.rewrite.trace import Trace

_FIGURE_FORMATS = ("svg", "png", "pdf", "dot", "gv")
_FORMATS = (*_FIGURE_FORMATS, "html", "md", "mmd", "gif")
_PICTURE_STARTS = (b"<!DOCTYPE html", b"<svg", b"<?xml", b"\x89PNG", b"%PDF", b"GIF8", b"digraph")
_FILES_AT_ONCE = 100  # each save looks through the folder first
_STEP_FILE = re.compile(r"step-\d{3,}-[\w-]*\.(svg|png|pdf|dot|gv)", re.ASCII)


def render(figure: Figure, format: str = "svg", scale: float = 2) -> bytes:
    """A figure as the bytes of an SVG, PNG, PDF or DOT file. `scale` is for a PNG."""
    if format not in _FIGURE_FORMATS:
        raise GraphlabError(f"a figure can be {', '.join(_FIGURE_FORMATS)}, but not {format!r}")
    if format in ("png", "pdf"):
        from graphlab.draw.backends.raster import figure_pdf, figure_png  # loads Matplotlib

        return figure_png(figure, scale) if format == "png" else figure_pdf(figure)
    return (figure_svg(figure) if format == "svg" else figure_dot(figure)).encode()


def to_svg(subject: object, **options: object) -> str:
    """The picture of a subject as one `<svg>` element."""
    return figure_svg(checked_figure(subject, options))


def check_picture_path(path: Path) -> None:
    """Raise GraphlabError if a picture or a report here could take the place of a model."""
    if is_model(path):
        raise GraphlabError(f"cannot write a picture or a report to {path}: it names a model")
    # Weights go by any name and have no mark, so only what is known to be a picture is replaced.
    is_picture = real(path).suffix.lower().removeprefix(".") in _FORMATS
    if not is_picture and (head := head_of(path)) and not head.startswith(_PICTURE_STARTS):
        raise GraphlabError(f"cannot write {path}: it exists, and is not a picture or a report")


def picture_format(path: Path, format: str | None = None) -> str:
    """The format that is given, or that the suffix names. Raises GraphlabError for a bad path."""
    format = (format or path.suffix).lower().removeprefix(".")
    if format not in _FORMATS:
        known = ", ".join(f".{name}" for name in _FORMATS)
        raise GraphlabError(f"cannot write {path}: the name of a picture ends in one of {known}")
    check_picture_path(path)
    return format


def write_picture(
    subject: object, path: str | PathLike[str], format: str | None = None, **options: Any
) -> Path:
    """Write the picture of a subject. The path's suffix chooses the format, unless one is given."""
    path = Path(path)
    format = picture_format(path, format)
    with checked(*[subject] if is_program(subject) else [], whole=False, tangled=True), one_child():
        if format == "html":
            from graphlab.draw.viewer.report import write_html

            # The viewer infers types, which needs whole ops.
            write_html(as_program(subject) if is_program(subject) else subject, path, **options)
        elif format == "gif":
            from graphlab.draw.backends.animation import write_gif

            write_gif(subject, path, **options)
        elif format in ("md", "mmd"):
            from graphlab.draw.backends.mermaid import write_markdown

            write_markdown(subject, path, **options)
        else:
            if format == "png" and options.get("fit") is not None:
                options.setdefault("scale", 1)  # the size that was asked for
            sizing = [options.pop("scale")] if format == "png" and "scale" in options else []
            with working("drawing"):
                write_file(path, render(checked_figure(subject, options), format, *sizing))
    return path


def write_steps(trace: Trace, folder: str | PathLike[str], format: str = "svg") -> list[Path]:
    """Write one picture a step, such as `step-003-gemm.svg`, and delete those of earlier runs."""
    folder = Path(folder)
    digits = max(3, len(str(len(trace))))
    with reporting("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path for path in folder.iterdir() if _STEP_FILE.fullmatch(path.name)}
    names = (re.sub(r"[^\w-]+", "_", step.rule, flags=re.ASCII)[:60] for step in trace)
    paths = [folder / f"step-{n:0{digits}}-{name}.{format}" for n, name in enumerate(names, 1)]
    for path in paths:
        check_picture_path(path)
    for start in range(0, len(paths), _FILES_AT_ONCE):
        with replacing(*paths[start : start + _FILES_AT_ONCE]) as files:
            for index, file in enumerate(files, start):
                file.write(render(step_figure(trace[index]), format))
    for path in earlier.difference(paths):
        with reporting("delete", path):
            if path.suffix == f".{format}" and path.is_file():
                path.unlink()
    return paths
