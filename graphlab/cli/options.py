"""The arguments, options and exit codes that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphlab.errors import GraphlabError

DIFFERS, BAD_INPUT, INTERRUPTED = 1, 2, 130
EXIT_CODES = {True: 0, False: DIFFERS, None: BAD_INPUT}  # by a verdict's `ok`
DIM_FORM = "NAME=SIZE, such as batch=8"

Model = Annotated[Path, Argument(help="A model's file or folder, or a .gl file.")]
Output = Annotated[Path, Option("-o", "--output", help="Where to save the result.")]
RuleFiles = Annotated[
    list[Path] | None,
    Option("--rules", metavar="FILE", help="A Python file of rules, or a PassDesc (.pb)."),
]
Inputs = Annotated[
    Path | None, Option(metavar="FILE.npz", help="Inputs to run on, instead of seeded ones.")
]
Seed = Annotated[int, Option(min=0, help="The seed of the inputs that are made up.")]
Tolerance = Annotated[
    float | None, Option(min=0, help="The relative difference that a float may show at a step.")
]
Dims = Annotated[
    list[str] | None, Option(metavar="NAME=SIZE", help="The size of a dynamic dimension.")
]
Picture = Annotated[
    Path | None, Option("-o", "--output", help="A picture: .svg, .png, .pdf, .dot, .md or .html.")
]
Passes = Annotated[
    list[str] | None,
    Option(
        "-p",
        "--pass",
        metavar="PASS",
        help="A pass or rule to run instead of 'optimize'; repeat it for more. Options go as "
        "in Python: -p \"layout(method='greedy')\".",
    ),
]


def pairs(option: str, texts: list[str] | None, form: str) -> dict[str, str]:
    """The values of an option that takes `NAME=TEXT`."""
    found = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name:
            raise GraphlabError(f"{option} takes {form}, not {text!r}")
        found[name] = value
    return found


def sizes(texts: list[str] | None) -> dict[str, int]:
    """The values of `Dims`."""
    dims = pairs("--dim", texts, DIM_FORM)
    for name, size in dims.items():
        if not size.isdecimal():
            raise GraphlabError(f"the size of {name!r} must be a whole number, not {size!r}")
    return {name: int(size) for name, size in dims.items()}
