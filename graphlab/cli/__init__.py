"""The command line. Exit codes: 0 on success, 1 if a check finds a difference, 2 on bad input."""

import atexit
import gc
import sys
from contextlib import redirect_stderr, redirect_stdout

import click

import graphlab as gl
from graphlab._support.progress import show_in_logs
from graphlab.cli.checking import verify
from graphlab.cli.editing import edit
from graphlab.cli.measuring import compare, profile
from graphlab.cli.options import BAD_INPUT, INTERRUPTED, Command
from graphlab.cli.reviewing import diff
from graphlab.cli.rewriting import demo, explain, optimize, passes
from graphlab.cli.surveying import survey
from graphlab.cli.terminal import first_sentence, outlet, say
from graphlab.cli.viewing import draw, motifs, show, stats
from graphlab.errors import GraphlabError


class _Commands(click.Group):
    command_class = Command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # Click would cut each sentence at the edge of the terminal.
        rows = [(name, first_sentence(each.help or "")) for name, each in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which means a difference
            sys.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    gl.__version__, message="graphlab %(version)s", help="Show the version and exit."
)
def app() -> None:
    """Load a model, rewrite it, and see every step."""
    show_in_logs()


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


def main() -> None:
    """Run the command line, with one line and no traceback for what a user can cause."""
    # A command makes many objects that last and few cycles, and need not search them as it ends.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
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
