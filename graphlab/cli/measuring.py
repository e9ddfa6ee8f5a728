"""The commands that run models to measure them."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

import graphlab as gl
from graphlab.cli.options import Model, Picture
from graphlab.cli.terminal import say

Inputs = Annotated[
    Path | None, Option(metavar="FILE.npz", help="Inputs to run on, instead of seeded ones.")
]
ChartFile = Annotated[Path | None, Option(metavar="FILE", help="A chart: .svg, .png or .pdf.")]


def compare(
    a: Model,
    b: Model,
    inputs: Inputs = None,
    seed: Annotated[int, Option(help="The seed of the inputs.")] = 0,
    every: Annotated[bool, Option("--all", help="List every value.")] = False,
    output: Picture = None,
    chart: ChartFile = None,
) -> None:
    """Show where a model, such as an int8 one, leaves its original."""
    found = gl.compare(gl.load(a), gl.load(b), inputs=inputs, seed=seed)
    say(found.text(None) if every else found)
    if output:
        say(f"Wrote {found.draw(output)}")
    if chart:
        say(f"Wrote {gl.charts.errors(found).draw(chart)}")
