"""The commands that compare two models."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import graphlab as gl
from graphlab.cli.options import BAD_INPUT, DIFFERS, Inputs, Picture
from graphlab.cli.rule_checking import verify_rules
from graphlab.cli.terminal import say

EXIT_CODES = {True: 0, False: DIFFERS, None: BAD_INPUT}  # by a verdict's `ok`
Seed = Annotated[int, Option(min=0, help="The seed of the inputs that are made up.")]
Tolerance = Annotated[
    float | None, Option(min=0, help="The relative difference that a float may show at a step.")
]


def verify(
    a: Annotated[Path, Argument(help="A model, or a file of rules.")],
    b: Annotated[Path | None, Argument(help="The model to compare it with.")] = None,
    inputs: Inputs = None,
    seed: Seed = 0,
    tolerance: Tolerance = None,
    dialect: Annotated[str | None, Option(help="The format to try rules in.")] = None,
    output: Picture = None,
) -> None:
    """Compare two models in the real runtime, or try a file's rules with no model."""
    if b is None:
        if inputs:
            raise gl.GraphlabError("--inputs needs two models; a rule's inputs are made up")
        raise typer.Exit(EXIT_CODES[verify_rules(a, dialect, seed, tolerance, output)])
    if dialect:
        raise gl.GraphlabError("--dialect is for a file of rules; a model has its own")
    verdict = gl.verify(gl.load(a), gl.load(b), inputs=inputs, seed=seed, tolerance=tolerance)
    say(verdict)
    if output:
        say(f"Wrote {verdict.draw(output)}")
    raise typer.Exit(EXIT_CODES[verdict.ok])
