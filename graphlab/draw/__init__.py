"""Pictures. This file stays light: `import graphlab` loads it, and the rest on first use."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any


def draw(subject: Any, path: str | PathLike[str], **options: Any) -> Path:
    """Write a picture of a program, rule, step, trace, near miss or diff, and return its path."""
    from graphlab.draw.export import write_picture
    from graphlab.ir.check import checked
    from graphlab.ir.graph import Graph

    is_program = isinstance(subject, Graph) and not subject.graph.get("pattern")
    with checked(*[subject] * is_program, whole=False, tangled=True):
        return write_picture(subject, Path(path), **options)


def mimebundle(subject: Any) -> Any:
    """What a notebook shows for `subject`."""
    from graphlab.draw.notebook import display_data

    return display_data(subject)
