"""One viewer, as an offline HTML file (`report.py`) and as a notebook widget (`widget.py`).

`pages.py` makes what it shows. The scripts in `static/` share one scope, so they are simply joined.
"""

from importlib.resources import files

_SHARED = ("dom", "picture", "camera", "motion", "stage", "panels", "list", "viewer")


def asset(name: str) -> str:
    """The text of a file in `static/`."""
    return (files(__name__) / "static" / name).read_text(encoding="utf-8")


def script(entry: str) -> str:
    """All the code for one way to run the viewer: "report" or "widget"."""
    return "\n".join(asset(f"{name}.js") for name in (*_SHARED, entry))
