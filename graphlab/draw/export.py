"""Finds the figure of any subject, and writes it in the format that a file name asks for."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import singledispatch
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import networkx as nx

from graphlab._support.files import head_of, real, replacing, reporting, write_file
from graphlab._support.progress import working
from graphlab.analysis.diff import Diff
from graphlab.draw.backends.svg import figure_svg
from graphlab.draw.figures.changes import step_figure
from graphlab.draw.figures.comparison import diff_figure, trace_figure
from graphlab.draw.figures.parts import parts_figure
from graphlab.draw.figures.patterns import miss_figure, rule_figure
from graphlab.draw.figures.program import program_figure
from graphlab.draw.panels.fragments import as_program
from graphlab.draw.scene import Figure
from graphlab.errors import GraphlabError, nearest_or_all
from graphlab.io import is_model
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.calls import Parts
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Step, Trace

# Each of these is imported on first use: (module, function).
_RENDERERS = {
    "svg": ("backends.svg", "figure_svg"),
    "png": ("backends.raster", "figure_png"),
    "pdf": ("backends.raster", "figure_pdf"),
    "dot": ("backends.dot", "figure_dot"),
    "gv": ("backends.dot", "figure_dot"),
}
_WRITERS = {
    "html": ("viewer", "write_html"),
    "md": ("backends.mermaid", "write_markdown"),
    "mmd": ("backends.mermaid", "write_markdown"),
    "gif": ("backends.animation", "write_gif"),
}
_PICTURE_STARTS = (b"<!DOCTYPE html", b"<svg", b"<?xml", b"\x89PNG", b"%PDF", b"GIF8", b"digraph")
_FILES_AT_ONCE = 100  # each save looks through the folder first
_STEP_FILE = re.compile(r"step-\d{3,}-[\w-]*\.(svg|png|pdf|dot|gv)", re.ASCII)


@singledispatch
def figure_of(subject: Any, **options: Any) -> Figure:
    """The figure of a subject. `figure_of.register(cls, function)` adds a kind of subject."""
    kinds = "a program, rule, step, trace, near miss or diff"
    raise GraphlabError(f"cannot draw a {type(subject).__name__}: give {kinds}")


@figure_of.register
def _itself(figure: Figure) -> Figure:
    return figure


figure_of.register(Step, step_figure)
figure_of.register(Graph, program_figure)
figure_of.register(Rule, rule_figure)
figure_of.register(Trace, trace_figure)
figure_of.register(NearMiss, miss_figure)
figure_of.register(Diff, diff_figure)
figure_of.register(Parts, parts_figure)


def render(figure: Figure, format: str = "svg", **options: Any) -> bytes:
    """A figure as the bytes of an SVG, PNG, PDF or DOT file. A PNG takes `scale=`."""
    if format not in _RENDERERS:
        raise GraphlabError(f"a figure can be {', '.join(_RENDERERS)}, but not {format!r}")
    data: bytes | str = _load(*_RENDERERS[format])(figure, **options)
    return data.encode() if isinstance(data, str) else data


def to_svg(subject: Any, **options: Any) -> str:
    """The picture of a subject as one `<svg>` element."""
    return figure_svg(checked_figure(subject, options))


def check_picture_path(path: Path) -> None:
    """Raise GraphlabError if a picture or a report here could take the place of a model."""
    if is_model(path):
        raise GraphlabError(f"cannot write a picture or a report to {path}: it names a model")
    # Weights go by any name and have no mark, so only what is known to be a picture is replaced.
    is_picture = real(path).suffix.lower().removeprefix(".") in (*_RENDERERS, *_WRITERS)
    if not is_picture and (head := head_of(path)) and not head.startswith(_PICTURE_STARTS):
        raise GraphlabError(f"cannot write {path}: it exists, and is not a picture or a report")


def write_picture(
    subject: Any, path: str | PathLike[str], format: str | None = None, **options: Any
) -> Path:
    """Write the picture of a subject. The path's suffix chooses the format, unless one is given."""
    path = Path(path)
    format = (format or path.suffix).lower().removeprefix(".")
    if format in _WRITERS or format in _RENDERERS:
        check_picture_path(path)
    is_graph = isinstance(subject, nx.MultiDiGraph)
    if format == "html" and is_graph and not subject.graph.get("pattern"):
        subject = as_program(subject)  # the viewer infers types, which needs whole ops
    if format in _WRITERS:
        _load(*_WRITERS[format])(subject, path, **options)
    elif format in _RENDERERS:
        sizing = {"scale": options.pop("scale")} if format == "png" and "scale" in options else {}
        with working("drawing"):
            write_file(path, render(checked_figure(subject, options), format, **sizing))
    else:
        known = ", ".join(f".{name}" for name in (*_RENDERERS, *_WRITERS))
        raise GraphlabError(f"cannot write {path}: the name of a picture ends in one of {known}")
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


def _load(module: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(import_module(f"graphlab.draw.{module}"), name)
    return function


def checked_figure(subject: Any, options: dict[str, Any]) -> Figure:
    """`figure_of`, with `title=` for every subject and a plain error for a misspelt option."""
    options = dict(options)
    title = options.pop("title", None)
    _, *parameters = inspect.signature(figure_of.dispatch(type(subject))).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        known = ["title", *(parameter.name for parameter in parameters)]
        for name in options:
            if name not in known:
                hint = nearest_or_all(name, known)
                raise GraphlabError(f"this picture has no option {name!r}{hint}")
    figure = figure_of(subject, **options)
    return figure if title is None else Figure(**vars(figure) | {"title": title})
