"""One viewer, as an offline HTML file (`report.py`) and as a notebook widget (`widget.py`).

`pages.py` makes what it shows. The scripts in `static/` share one scope, so they are simply joined.
"""

from importlib.resources import files

_SHARED = ("dom", "picture", "geometry", "camera", "viewport", "sides", "motion", "stage", "panels")
VIEWER = ("list", "transport", "search", "keys", "viewer")


def asset(name: str) -> str:
    """The text of a file in `static/`."""
    return (files(__name__) / "static" / name).read_text(encoding="utf-8")


def script(*names: str) -> str:
    """The code that shows a picture and its panels, followed by these scripts."""
    return "\n".join(asset(f"{name}.js") for name in (*_SHARED, *names))
