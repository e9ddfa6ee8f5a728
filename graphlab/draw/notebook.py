"""What a notebook shows for a program, rule, step, trace, near miss or diff."""

from __future__ import annotations

from typing import Any

from graphlab.draw.export import to_svg
from graphlab.errors import GraphlabError
from graphlab.rewrite.trace import Trace

_LONG_TRACE = 2000  # the picture of a whole trace reads every step, so past this one step stands in


def display_data(subject: Any) -> Any:
    """The mime bundle: a picture and a line of text, and for a trace the viewer too."""
    if isinstance(subject, Trace):
        try:
            return subject.view(new=True)._repr_mimebundle_()
        except GraphlabError as error:
            return _without_picture(subject, error)
    return static_data(subject)


def static_data(subject: Any) -> dict[str, str]:
    """The part of the bundle that needs no kernel, which is what a code host shows."""
    is_long = isinstance(subject, Trace) and len(subject) > _LONG_TRACE
    try:
        return {
            "image/svg+xml": to_svg(subject[0] if is_long else subject),
            "text/plain": repr(subject),
        }
    except GraphlabError as error:
        return _without_picture(subject, error)


def _without_picture(subject: Any, error: GraphlabError) -> dict[str, str]:
    return {"text/plain": f"{subject!r}\nNo picture: {error}"}
