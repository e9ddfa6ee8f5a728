"""The command that looks for what is worth a rule."""

from __future__ import annotations

from textwrap import indent
from typing import Annotated

from typer import Option

import graphlab as gl
from graphlab.cli.options import Model
from graphlab.cli.terminal import say


def motifs(
    model: Model,
    limit: Annotated[int, Option(min=1, help="The most motifs to list.")] = 20,
    source: Annotated[bool, Option("--source", help="Print them as a file of rules.")] = False,
) -> None:
    """List the subgraphs that recur, by the ops that fusing them would save."""
    found = gl.motifs(gl.load(model), limit=limit)
    if source:
        listed = indent("".join(f"{motif.source()},\n" for motif in found), "    ")
        say(f"import graphlab as gl\nfrom graphlab import op\n\nRULES = [\n{listed}]")
    else:
        say(repr(found))
