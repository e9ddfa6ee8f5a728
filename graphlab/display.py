"""Gives objects `.draw` and a notebook display, without importing the drawing code up front."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from graphlab.draw import draw, mimebundle


class Drawable:
    """Mixin for everything that has a picture."""

    __slots__ = ()

    def draw(self, path: str | PathLike[str], **options: Any) -> Path:
        """Write the picture to `path`, whose suffix chooses the format."""
        return draw(self, path, **options)

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return mimebundle(self)


def viewer(trace: Any, **options: Any) -> Any:
    """A new notebook viewer of a trace."""
    from graphlab.draw.viewer.widget import TraceView

    return TraceView(trace, **options)
