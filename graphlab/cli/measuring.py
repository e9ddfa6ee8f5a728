"""The commands that run models to measure them."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import graphlab as gl
from graphlab.cli.options import Dims, Inputs, Model, Picture, Seed, sizes
from graphlab.cli.terminal import say
from graphlab.errors import GraphlabError

ChartFile = Annotated[Path | None, Option(metavar="FILE", help="A chart: .svg, .png or .pdf.")]


def compare(
    a: Model,
    b: Model,
    inputs: Inputs = None,
    seed: Seed = 0,
    every: Annotated[bool, Option("--all", help="List every value.")] = False,
    output: Picture = None,
    chart: ChartFile = None,
) -> None:
    """Show where a model, such as an int8 one, leaves its original."""
    found = gl.compare(gl.load(a), gl.load(b), inputs=inputs, seed=seed)
    say(found.table(None).text() if every else found)
    if output:
        say(f"Wrote {found.draw(output)}")
    if chart:
        say(f"Wrote {gl.charts.errors(found).draw(chart)}")


def profile(
    a: Model,
    b: Annotated[Path | None, Argument(help="A second model, to run in turns with it.")] = None,
    inputs: Inputs = None,
    dim: Dims = None,
    runs: Annotated[int | None, Option(help="How many runs, instead of a second's worth.")] = None,
    threads: Annotated[int, Option(help="How many threads an op may use.")] = 1,
    optimized: Annotated[
        bool, Option("--optimized/--unoptimized", help="The runtime's own optimisations.")
    ] = True,
    output: Picture = None,
    chart: ChartFile = None,
) -> None:
    """Time a model and its ops, or say which of two models is faster."""
    dims = sizes(dim)
    if b and output:
        raise GraphlabError("-o draws one model; for two, give --chart")
    first, second = gl.load(a), gl.load(b) if b else None
    found = gl.profile(
        first, second, inputs=inputs, dims=dims, runs=runs, threads=threads, optimized=optimized
    )
    say(found)
    if output:
        say(f"Wrote {gl.draw(found, output)}")
    if chart:
        say(f"Wrote {gl.charts.time(found).draw(chart)}")
