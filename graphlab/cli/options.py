"""The arguments, options and exit codes that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DIFFERS, BAD_INPUT, INTERRUPTED = 1, 2, 130

Model = Annotated[Path, Argument(help="A model's file or folder, or a .gl file.")]
RuleFiles = Annotated[
    list[Path] | None,
    Option("--rules", metavar="FILE", help="A Python file of rules, or a PassDesc (.pb)."),
]
Inputs = Annotated[
    Path | None, Option(metavar="FILE.npz", help="Inputs to verify with, instead of seeded ones.")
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
