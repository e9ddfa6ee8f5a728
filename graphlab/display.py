"""Gives objects `.draw` and a notebook display, without importing the drawing code up front."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Unpack

from graphlab.draw import DrawOptions, draw, mimebundle, show_trace, trace_view

__all__ = ["DrawOptions", "Drawable", "show_trace", "trace_view"]


class Drawable:
    """Mixin for everything that has a picture."""

    __slots__ = ()

    def draw(self, path: str | PathLike[str], **options: Unpack[DrawOptions]) -> Path:
        """Write the picture to `path`, whose suffix chooses the format."""
        return draw(self, path, **options)

    def _repr_mimebundle_(self, **_: object) -> object:
        return mimebundle(self)
