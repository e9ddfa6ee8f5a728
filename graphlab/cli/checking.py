"""`graphlab verify`, for two models or for a file of rules."""

from __future__ import annotations

import sys
from pathlib import Path

import graphlab as gl
from graphlab.cli import options
from graphlab.cli.options import argument, option
from graphlab.cli.terminal import say


@argument("a", about="A model, or a file of rules.")
@argument("b", required=False, about="The model to compare it with.")
@options.inputs
@options.seed
@options.tolerance
@option("--dialect", help="The format to try rules in.")
@options.picture()
def verify(
    a: Path,
    b: Path | None,
    inputs: Path | None,
    seed: int,
    tolerance: float | None,
    dialect: str | None,
    output: Path | None,
) -> None:
    """Compare two models in the real runtime, or try a file's rules with no model."""
    if b is None:
        if inputs:
            raise gl.GraphlabError("--inputs needs two models; a rule's inputs are made up")
        sys.exit(options.EXIT_CODES[_verify_rules(a, dialect, seed, tolerance, output)])
    if dialect:
        raise gl.GraphlabError("--dialect is for a file of rules; a model has its own")
    verdict = gl.verify(gl.load(a), gl.load(b), inputs=inputs, seed=seed, tolerance=tolerance)
    say(verdict)
    if output:
        say(f"Wrote {verdict.draw(output)}")
    sys.exit(options.EXIT_CODES[verdict.ok])


def _verify_rules(
    file: Path, dialect: str | None, seed: int, tolerance: float | None, output: Path | None
) -> bool | None:
    """Print a verdict on each rule of a file, and give the worst. `output` gets the first fault."""
    from graphlab.analysis.rules import verify_rule
    from graphlab.formats import owner_of
    from graphlab.rewrite.registry import Pass, PassFactory

    if file.suffix.lower() != ".py" and (file.suffix == ".gl" or file.is_dir() or owner_of(file)):
        raise gl.GraphlabError(f"{file}: verify takes two models, or one file of rules")
    answers: list[bool | None] = []
    waiting = gl.load_rules(file)[::-1]
    while waiting:
        item = waiting.pop()
        item = item.template if isinstance(item, PassFactory) else item
        if isinstance(item, list | tuple):
            waiting += reversed(item)
        elif isinstance(item, Pass) and item.rules:
            waiting += reversed(item.rules)
        elif not isinstance(item, gl.Rule) or item.replace is None:
            name = getattr(item, "name", item)
            say(f"skipped: {name!r} has no pattern and replacement to verify without a model")
        else:
            verdict = verify_rule(item, dialect=dialect, seed=seed, tolerance=tolerance)
            say(verdict)
            if output and verdict.ok is False and False not in answers:
                say(f"Wrote {verdict.draw(output)}")
            answers.append(verdict.ok)
    if len(answers) > 1:
        counts = (answers.count(answer) for answer in (True, False, None))
        say("{} verified, {} wrong, {} not verified".format(*counts))
    return False if False in answers else None if None in answers or not answers else True
