"""Pictures. This file stays light: `import graphlab` loads it, and the rest on first use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

if TYPE_CHECKING:
    from graphlab.draw.figures.architecture import Idioms
    from graphlab.draw.figures.fitting import Fit
    from graphlab.draw.panels.coloring import ColorBy
    from graphlab.draw.panels.selection import Groups, NodeRef
    from graphlab.draw.viewer.widget import TraceView
    from graphlab.ir.graph import Program
    from graphlab.rewrite.rule import Rule
    from graphlab.rewrite.trace import Trace


class DrawOptions(TypedDict, total=False):
    """The keywords of `draw`. Each subject and file format takes only its own."""

    title: str | None
    format: str  # in place of the path's suffix
    limit: int | None  # the most ops, or groups of steps, to draw
    fit: Fit | None  # "slide", "page", or a width and a height
    view: Literal["ops", "architecture"] | None
    # The architecture view
    depth: int | None
    idioms: Idioms
    # A program
    vars: bool
    names: bool | None
    fold: bool | Literal["closed"]
    around: NodeRef | Iterable[NodeRef] | None
    radius: int
    between: tuple[NodeRef, NodeRef] | None
    color_by: ColorBy | None
    groups: Groups | None
    highlight: NodeRef | Iterable[NodeRef] | None
    columns: int
    # A step, a trace, a partition
    count_up_to: int
    pass_name: str | None
    full: bool | None
    # PNG, GIF and Markdown
    scale: float
    seconds: float
    steps: Iterable[int] | slice | None
    # HTML
    explain: bool | str | Rule | Sequence[str | Rule]
    verify: bool
    step: int | None
    theme: Literal["light", "dark"] | None
    unfold: int | None


def draw(subject: object, path: str | PathLike[str], **options: Unpack[DrawOptions]) -> Path:
    """Write a picture of a program, rule, step, trace, near miss or diff, and return its path.

    The suffix chooses the format: .svg, .png, .pdf, .dot, .html, .md, .mmd or .gif. A program
    shows each repeated block once; `around=` or `between=` picks some of its ops, and `color_by=`
    shades them. `view="architecture"` draws layers and modules, and `fit="slide"` makes any
    picture fit one. The manual's page on pictures has all options.

    >>> import tempfile, graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Relu(Neg(x))")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     "Relu" in gl.draw(g, f"{folder}/model.svg", around="y", radius=1).read_text("utf-8")
    True

    Raises GraphlabError for an option that the subject lacks, or a path that holds a model.
    """
    from graphlab.draw.export import write_picture

    return write_picture(subject, path, **options)


def mimebundle(subject: object) -> object:
    """What a notebook shows for `subject`."""
    from graphlab.draw.notebook import display_data

    return display_data(subject)


def show_trace(subject: Trace | Program) -> None:
    """Put the viewer of a trace, or of a large program, in the running cell's output."""
    from graphlab.draw.notebook import display_viewer

    display_viewer(subject)


def trace_view(trace: Trace, **options: Any) -> TraceView:
    """A new notebook viewer of a trace."""
    from graphlab.draw.viewer.widget import TraceView

    return TraceView(trace, **options)
