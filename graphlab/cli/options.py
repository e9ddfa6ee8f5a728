"""The arguments, options and exit codes that commands share."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import isnan
from pathlib import Path
from typing import Any

import click

from graphlab._support.files import check_writable
from graphlab.errors import GraphlabError

DIFFERS, BAD_INPUT, INTERRUPTED = 1, 2, 130
EXIT_CODES = {True: 0, False: DIFFERS, None: BAD_INPUT}  # by a verdict's `ok`
DIM_FORM = "NAME=SIZE, such as batch=8"


class Argument(click.Argument):
    """An argument with a line of help, which click itself has only from 8.5 on."""

    def __init__(self, names: Sequence[str], about: str = "", **settings: Any) -> None:
        super().__init__(names, **settings)
        self.about = about


class Command(click.Command):
    """A command whose help lists its arguments."""

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        told = (each for each in self.params if isinstance(each, Argument) and each.about)
        if rows := [(each.human_readable_name, each.about) for each in told]:
            with formatter.section("Arguments"):
                formatter.write_dl(rows)


class NonNegative(click.FloatRange):
    """A float from 0 up. Click's own range lets NaN through."""

    def __init__(self) -> None:
        super().__init__(min=0)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def picture_path(text: str) -> Path:
    """Where to draw. A bad name is refused before the work, which may take minutes."""
    from graphlab.draw.export import picture_format

    picture_format(path := Path(text))
    check_writable(path)
    return path


def chart_path(text: str) -> Path:
    """As `picture_path`, for a chart."""
    from graphlab.draw.charts import chart_format

    chart_format(path := Path(text))
    check_writable(path)
    return path


argument = partial(click.argument, cls=Argument, type=Path)
option = partial(click.option, show_default=True)
model = partial(argument, about="A model's file or folder, or a .gl file.")
output = partial(option, "-o", "--output", type=Path)

result = output(required=True, help="Where to save the result.")
picture = partial(
    output,
    type=picture_path,
    metavar="FILE",
    help="A picture: .svg, .png, .pdf, .dot, .md or .html.",
)
rules = option(
    "--rules",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="A Python file of rules, or a PassDesc (.pb).",
)
inputs = option(
    "--inputs", type=Path, metavar="FILE.npz", help="Inputs to run on, instead of seeded ones."
)
seed = option(
    "--seed", type=click.IntRange(0), default=0, help="The seed of the inputs that are made up."
)
tolerance = option(
    "--tolerance",
    type=NonNegative(),
    help="The relative difference that a float may show at a step.",
)
dim = option("--dim", multiple=True, metavar="NAME=SIZE", help="The size of a dynamic dimension.")
passes = option(
    "-p",
    "--pass",
    "passes",
    multiple=True,
    metavar="PASS",
    help="A pass or rule to run instead of 'optimize'; repeat it for more. Options go as "
    "in Python: -p \"layout(method='greedy')\".",
)


def pairs(flag: str, texts: Iterable[str], form: str) -> dict[str, str]:
    """The values of an option that takes `NAME=TEXT`."""
    found = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name:
            raise GraphlabError(f"{flag} takes {form}, not {text!r}")
        found[name] = value
    return found


def sizes(texts: Iterable[str]) -> dict[str, int]:
    """The values of `--dim`."""
    dims = pairs("--dim", texts, DIM_FORM)
    for name, size in dims.items():
        if not size.isdecimal():
            raise GraphlabError(f"the size of {name!r} must be a whole number, not {size!r}")
    return {name: int(size) for name, size in dims.items()}
