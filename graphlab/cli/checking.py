"""The commands that compare two models."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Option

import graphlab as gl
from graphlab.cli.options import BAD_INPUT, DIFFERS, Inputs, Model, Picture
from graphlab.cli.terminal import say

EXIT_CODES = {True: 0, False: DIFFERS, None: BAD_INPUT}  # by a verdict's `ok`
Seed = Annotated[int, Option(min=0, help="The seed of the inputs that are made up.")]
Tolerance = Annotated[
    float | None, Option(min=0, help="The relative difference that a float may show at a step.")
]


def diff(a: Model, b: Model, output: Picture = None) -> None:
    """Show what differs between two models of one format."""
    difference = gl.diff(gl.load(a), gl.load(b))
    say(difference)
    if output:
        say(f"Wrote {difference.draw(output)}")
    raise typer.Exit(DIFFERS if difference else 0)


def verify(
    a: Model,
    b: Model,
    inputs: Inputs = None,
    seed: Seed = 0,
    tolerance: Tolerance = None,
) -> None:
    """Run two models in the real runtime and compare their outputs."""
    verdict = gl.verify(gl.load(a), gl.load(b), inputs=inputs, seed=seed, tolerance=tolerance)
    say(verdict)
    raise typer.Exit(EXIT_CODES[verdict.ok])
