"""The viewer's scripts and style sheet. The scripts share one scope, so they are simply joined."""

from __future__ import annotations

from importlib.resources import files

_SHARED = ("dom", "picture", "camera", "motion", "stage", "panels", "list", "viewer")


def script(entry: str) -> str:
    """All the code for one way to run the viewer: "report" or "widget"."""
    return "\n".join(_read(f"{name}.js") for name in (*_SHARED, entry))


def style_sheet() -> str:
    """The CSS of the viewer."""
    return _read("viewer.css")


def _read(name: str) -> str:
    return (files("graphlab.draw.viewer") / "static" / name).read_text(encoding="utf-8")
