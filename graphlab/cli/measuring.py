"""The commands that run models to measure them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import graphlab as gl
from graphlab.cli import options
from graphlab.cli.options import argument, option
from graphlab.cli.terminal import say
from graphlab.errors import GraphlabError

_chart = option(
    "--chart", type=options.chart_path, metavar="FILE", help="A chart: .svg, .png or .pdf."
)


@options.model("a")
@options.model("b")
@options.inputs
@options.seed
@option("--all", "every", is_flag=True, help="List every value.")
@options.picture()
@_chart
def compare(
    a: Path,
    b: Path,
    inputs: Path | None,
    seed: int,
    every: bool,
    output: Path | None,
    chart: Path | None,
) -> None:
    """Show where a model, such as an int8 one, leaves its original."""
    found = gl.compare(gl.load(a), gl.load(b), inputs=inputs, seed=seed)
    say(found.table(None).text() if every else found)
    if output:
        say(f"Wrote {found.draw(output)}")
    if chart:
        say(f"Wrote {gl.charts.errors(found).draw(chart)}")


@options.model("a")
@argument("b", required=False, about="A second model, to run in turns with it.")
@options.inputs
@options.dim
@option("--runs", type=int, help="How many runs, instead of a second's worth.")
@option("--threads", default=1, help="How many threads an op may use.")
@option("--optimized/--unoptimized", default=True, help="The runtime's own optimisations.")
@options.picture()
@_chart
def profile(
    a: Path,
    b: Path | None,
    inputs: Path | None,
    dim: Sequence[str],
    runs: int | None,
    threads: int,
    optimized: bool,
    output: Path | None,
    chart: Path | None,
) -> None:
    """Time a model and its ops, or say which of two models is faster."""
    dims = options.sizes(dim)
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
