"""The command line. Exit codes: 0 on success, 1 if a check finds a difference, 2 on bad input."""

import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Annotated

import typer
from typer import Option

import graphlab as gl
from graphlab._support.progress import show_in_logs
from graphlab.cli.checking import verify
from graphlab.cli.editing import edit
from graphlab.cli.measuring import compare, profile
from graphlab.cli.options import BAD_INPUT, INTERRUPTED
from graphlab.cli.reviewing import diff
from graphlab.cli.rewriting import demo, explain, optimize, passes
from graphlab.cli.surveying import survey
from graphlab.cli.terminal import outlet, say
from graphlab.cli.viewing import draw, motifs, show, stats
from graphlab.errors import GraphlabError

app = typer.Typer(
    help="Load a model, rewrite it, and see every step.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts in half the time
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    optimize,
    edit,
    draw,
    show,
    stats,
    motifs,
    explain,
    diff,
    verify,
    compare,
    profile,
    survey,
    passes,
):
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        say(f"graphlab {gl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_version, help="Print it.")] = False,
) -> None:
    show_in_logs()


def main() -> None:
    """Run the command line, with one line and no traceback for what a user can cause."""
    with redirect_stdout(outlet(sys.stdout)), redirect_stderr(outlet(sys.stderr)):
        try:
            try:
                app(prog_name="graphlab")
            finally:
                sys.stdout.flush()
        except (GraphlabError, OSError) as error:
            say(f"graphlab: {' '.join(str(error).splitlines())}", error=True)
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
