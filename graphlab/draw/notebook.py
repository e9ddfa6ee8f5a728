"""What a notebook shows: a picture that needs neither a kernel nor trust, and a widget over it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING
from urllib.parse import quote

from graphlab.draw.backends.svg import figure_svg
from graphlab.draw.figures import checked_figure
from graphlab.draw.figures.architecture import ArchitectureView, is_large
from graphlab.draw.figures.fitting import fitted
from graphlab.draw.figures.program import is_program
from graphlab.errors import GraphlabError
from graphlab.ir.graph import Program
from graphlab.rewrite.trace import Trace

if TYPE_CHECKING:
    from anywidget import AnyWidget

_CELL = 900, 1400  # pixels
_WIDEST = 1050  # a picture shrinks to fit its cell, so a wider row could not be read
_LONG_TRACE = 2000  # the picture of a whole trace reads every step, so past this one step stands in

# Of a widget's output and the picture after it, Jupyter shows the widget only if it is alive.
STAND_IN = """<style class="graphlab-stand-in">
.jp-OutputArea-child:has(+ * .graphlab-stand-in):not(:has(.graphlab-viewer)),
.jp-OutputArea-child:has(.graphlab-viewer) + :has(.graphlab-stand-in) { display: none; }
</style>"""


def display_data(subject: object) -> object:
    """The mime bundle: a picture and a line of text, and for a trace the viewer too."""
    if isinstance(subject, Trace):
        try:
            return subject.view()._repr_mimebundle_()
        except GraphlabError as error:
            return _without_picture(subject, error)
    return static_data(subject)


def static_data(subject: object, view: ArchitectureView | None = None) -> dict[str, str]:
    """The part of the bundle that needs no kernel. `view` is the subject's, if one is at hand."""
    shown = subject[0] if isinstance(subject, Trace) and len(subject) > _LONG_TRACE else subject
    try:
        if view is None and is_program(shown) and is_large(shown):
            with suppress(GraphlabError):  # only the view of ops shows a faulty program
                view = ArchitectureView(shown)
        if view is None:
            figure = replace(checked_figure(shown, {}), wrap=_WIDEST)
        else:
            figure = fitted(view.forms(), _CELL)
        return picture_data(figure_svg(figure), repr(subject))
    except GraphlabError as error:
        return _without_picture(subject, error)


def picture_data(svg: str, text: str) -> dict[str, str]:
    """The bundle of an SVG picture.

    JupyterLab hides SVG output in an untrusted notebook, and lets a wide one run out of its cell.
    An image in HTML has neither fault.
    """
    address = "data:image/svg+xml," + quote(svg, safe=' "=:/,;()')
    image = f"<img src='{address}' alt='{escape(text[:200])}' style='max-width: 100%'>"
    return {"text/html": image, "image/svg+xml": svg, "text/plain": text}


def display_widget(widget: AnyWidget, picture: dict[str, str]) -> None:
    """Show a widget, and then the picture that stands in when the widget is gone.

    They are two outputs: given both in one, Jupyter picks the widget even if its model is lost.
    """
    from IPython.display import publish_display_data as publish

    if "text/html" in picture:
        picture = picture | {"text/html": picture["text/html"] + STAND_IN}
    link = {"version_major": 2, "version_minor": 1, "model_id": widget.model_id}
    publish({"application/vnd.jupyter.widget-view+json": link, "text/plain": ""})
    publish(picture)


def display_viewer(subject: Trace | Program) -> None:
    """Show the viewer of a trace or of a large program, or else what picture there is."""
    from IPython.display import publish_display_data as publish

    if not isinstance(subject, Trace):
        with suppress(GraphlabError):
            if is_large(subject):
                return subject.view()._ipython_display_()
        raise NotImplementedError  # on which IPython asks for the mime bundle
    try:
        subject.view()._ipython_display_()
    except GraphlabError as error:
        publish(_without_picture(subject, error))


def _without_picture(subject: object, error: GraphlabError) -> dict[str, str]:
    return {"text/plain": f"{subject!r}\nNo picture: {error}"}
