"""The command line. Exit codes: 0 on success, 1 if a check finds a difference, 2 on bad input."""

from __future__ import annotations

import ast
import errno
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer
from typer import Argument, Option

import graphlab as gl
from graphlab._support.files import check_writable, real
from graphlab._support.progress import show_in_logs, working
from graphlab.cli.terminal import first_sentence, say, summary, table
from graphlab.errors import GraphlabError, nearest_or_all

DIFFERS, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Load an ONNX or Paddle model, rewrite it, and see every step.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts in half the time
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[Path, Argument(help="An ONNX, Paddle or .gl file, or a model's folder.")]
RuleFiles = Annotated[
    list[Path] | None,
    Option("--rules", metavar="FILE", help="A Python file of rules, or a Paddle PassDesc (.pb)."),
]
Inputs = Annotated[
    Path | None, Option(metavar="FILE.npz", help="Inputs to verify with, instead of seeded ones.")
]
Picture = Annotated[
    Path | None, Option("-o", "--output", help="A picture: .svg, .png, .pdf, .dot, .md or .html.")
]


def _version(wanted: bool) -> None:
    if wanted:
        say(f"graphlab {gl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_version, help="Print it.")] = False,
) -> None:
    show_in_logs()


@app.command()
def demo(
    folder: Annotated[Path, Option("-o", "--output", help="Where to write.")] = Path(
        "graphlab-demo"
    ),
) -> None:
    """Optimise a built-in ResNet, and write a picture of each step."""
    from graphlab.ir.graph import op_counts

    say("Optimising a built-in ResNet.")
    graph = gl.examples.resnet()
    trace = gl.apply(graph, "optimize")
    say(summary(trace, op_counts(graph)))
    verdict = gl.verify(trace)
    say(verdict)
    gl.save(graph, folder / "resnet.onnx")
    gl.save(trace.result, folder / "resnet.optimized.onnx")
    say(f"Models, before and after: {folder / 'resnet.onnx'}, {folder / 'resnet.optimized.onnx'}")
    _write_views(trace, folder / "steps", folder / "report.html")
    raise typer.Exit(DIFFERS if verdict.ok is False else 0)


@app.command()
def optimize(
    model: Model,
    output: Annotated[Path, Option("-o", "--output", help="Where to save the result.")],
    passes: Annotated[
        list[str] | None,
        Option(
            "-p",
            "--pass",
            metavar="PASS",
            help="A pass or rule to run instead of 'optimize'; repeat it for more. Options go as "
            "in Python: -p \"layout(method='greedy')\".",
        ),
    ] = None,
    rules: RuleFiles = None,
    verify: Annotated[
        bool, Option("--verify", help="Check each step in the real runtime; save only if right.")
    ] = False,
    inputs: Inputs = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that steps through it.")
    ] = None,
    steps: Annotated[Path | None, Option(metavar="DIR", help="Write one SVG a step.")] = None,
) -> None:
    """Run passes on a model and save the result.

    The rules of each --rules file run first, unless -p names them to set the order.
    """
    from graphlab.ir.graph import op_counts

    _check_outputs(output, report)
    pipeline = _pipeline(passes or [], [gl.load_rules(path) for path in rules or []])
    graph = gl.load(model)
    before = op_counts(graph)
    trace = gl.apply(graph, *pipeline, inplace=True)
    say(summary(trace, before))
    _explain_idle_rules(trace, pipeline)
    is_wrong = False
    if verify or inputs:
        verdict = gl.verify(trace, inputs=inputs)
        say(verdict)
        is_wrong = verdict.ok is False
    if not is_wrong:
        gl.save(trace.result, output)  # first, so that a picture that fails does not cost it
    _write_views(trace, steps, report)
    if is_wrong:
        say(f"{output} was not written.", error=True)
        raise typer.Exit(DIFFERS)
    say(f"Saved {output}")


def _check_outputs(output: Path, report: Path | None) -> None:
    """Refuse before the work, which may take minutes."""
    check_writable(output.expanduser())
    if report:
        from graphlab.draw.export import check_picture_path

        if real(report) == real(output):
            raise GraphlabError(f"{report} cannot hold both the model and the report")
        check_picture_path(report)
        check_writable(report)


def _explain_idle_rules(trace: Any, pipeline: list[Any]) -> None:
    """A user's rule that never applied would otherwise look like a success."""
    fired = trace.counts()
    for given in pipeline:
        for rule in given if isinstance(given, list) else [given]:
            if isinstance(rule, gl.Rule) and rule.name not in fired:
                misses = gl.explain(trace.result, rule)
                say(f"note: {rule.name} never applied" + "".join(f": {m}" for m in misses[:1]))


def _pipeline(written: list[str], files: list[list[Any]]) -> list[Any]:
    own = {getattr(item, "name", None): item for items in files for item in items}
    chosen = [own.get(text) or _configured(text, own) for text in written]
    named = {text.partition("(")[0].strip() for text in written}
    unnamed = [
        items for items in files if not any(getattr(i, "name", None) in named for i in items)
    ]
    return [*unnamed, *chosen] or ["optimize"]


def _configured(text: str, own: dict[Any, Any]) -> Any:
    """A pass from `name` or `name(option=literal, ...)`."""
    if "(" not in text:
        return text
    try:
        call: Any = ast.parse(text.strip(), mode="eval").body
        options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        name = call.func.id
        if call.args:
            raise ValueError(text)
    except (SyntaxError, ValueError, AttributeError) as error:
        example = "partition(supported={'Conv', 'Relu'}, min_size=1)"
        raise GraphlabError(f"cannot read the pass {text!r}: write it like {example}") from error
    factory = own.get(name) or getattr(gl.passes, name)
    if not callable(factory):
        raise GraphlabError(f"{name} takes no options")
    return factory(**options)


def _write_views(trace: Any, steps: Path | None, report: Path | None) -> None:
    if steps:
        from graphlab.draw.export import write_steps

        with working("drawing the steps"):
            say(f"Pictures, one a step: {len(write_steps(trace, steps))} in {steps}{os.sep}")
    if report:
        say(f"A page that steps through them: {trace.report(report)}")


@app.command()
def draw(
    model: Model,
    output: Annotated[Path, Option("-o", "--output", help=".svg, .png, .pdf, .dot, .md or .html.")],
    around: Annotated[
        str | None, Option(metavar="NAME", help="Only near this op or value.")
    ] = None,
    radius: Annotated[int | None, Option(help="How many ops far --around reaches.")] = None,
    between: Annotated[
        tuple[str, str] | None, Option(metavar="FROM TO", help="Only between two values.")
    ] = None,
    color_by: Annotated[
        str | None, Option(metavar="MEASURE", help="flops, parameters or memory.")
    ] = None,
    with_vars: Annotated[bool, Option("--vars", help="Draw values as nodes too.")] = False,
    unfold: Annotated[bool, Option("--unfold", help="Draw every repeat of a block.")] = False,
) -> None:
    """Draw a model."""
    options = {"around": around, "radius": radius, "between": between, "color_by": color_by}
    options |= {"vars": with_vars or None, "fold": False if unfold else None}
    chosen = {name: value for name, value in options.items() if value is not None}
    say(f"Wrote {gl.draw(gl.load(model), output, **chosen)}")


@app.command()
def show(
    model: Model,
    full: Annotated[bool, Option("--full", help="With all weights and metadata.")] = False,
) -> None:
    """Print a model as text, one op a line."""
    say(gl.to_text(gl.load(model), brief=not full).rstrip("\n"))


@app.command()
def stats(
    model: Model,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    dim: Annotated[
        list[str] | None, Option(metavar="NAME=SIZE", help="The size of a dynamic dimension.")
    ] = None,
) -> None:
    """Count a model's ops, parameters, FLOPs and memory."""
    pairs = [text.rpartition("=") for text in dim or []]
    for name, _, size in pairs:
        if not name or not size.isdecimal():
            raise GraphlabError(f"--dim takes NAME=SIZE, such as batch=8, not {name + size!r}")
    result = gl.stats(gl.load(model), dims={name: int(size) for name, _, size in pairs})
    say(json.dumps(result.to_dict(), indent=2) if as_json else result)


@app.command()
def explain(
    model: Model,
    rule: Annotated[str, Argument(help="A built-in rule's name, a file of rules, or FILE:NAME.")],
    rules: RuleFiles = None,
    output: Picture = None,
    miss: Annotated[int, Option(help="Which near miss -o draws.")] = 0,
) -> None:
    """Say where a rule nearly matched, and why it did not."""
    graph = gl.load(model)
    explanations = [gl.explain(graph, found) for found in _rules_named(rule, rules or [])]
    say("\n".join(map(str, explanations)))
    if output:
        misses = [found for explanation in explanations for found in explanation]
        if misses and not 0 <= miss < len(misses):
            raise GraphlabError(f"there is no near miss {miss}: there are {len(misses)}")
        say(f"Wrote {misses[miss].draw(output)}" if misses else "There is no near miss to draw.")


def _rules_named(text: str, files: list[Path]) -> list[Any]:
    if text.lower().endswith((".py", ".pb")):
        return gl.load_rules(text)
    path, _, name = text.rpartition(":")
    items = [item for file in [*files, *filter(None, [path])] for item in gl.load_rules(file)]
    items += [rule for item in items for rule in getattr(item, "rules", ())]
    own = {getattr(item, "name", ""): item for item in items}
    if path and name not in own:
        hint = nearest_or_all(name, own)
        raise GraphlabError(f"{path}: it has no rule named {name!r}{hint}")
    return [own.get(name, name)]


@app.command()
def diff(a: Model, b: Model, output: Picture = None) -> None:
    """Show what differs between two models of one format."""
    difference = gl.diff(gl.load(a), gl.load(b))
    say(difference)
    if output:
        say(f"Wrote {difference.draw(output)}")
    raise typer.Exit(DIFFERS if difference else 0)


@app.command()
def verify(
    a: Model,
    b: Model,
    inputs: Inputs = None,
    seed: Annotated[int, Option(help="The seed of the inputs.")] = 0,
) -> None:
    """Run two models in the real runtime and compare their outputs."""
    verdict = gl.verify(gl.load(a), gl.load(b), inputs=inputs, seed=seed)
    say(verdict)
    raise typer.Exit({True: 0, False: DIFFERS, None: BAD_INPUT}[verdict.ok])


@app.command()
def passes() -> None:
    """List the passes with their options, and the built-in rules."""
    from graphlab._support.plugins import load_plugin, plugin_names
    from graphlab.ir.dialect import dialect_named
    from graphlab.rewrite.registry import built_in_rules

    rows: list[tuple[str, ...]] = []
    for name in plugin_names("passes"):
        found = load_plugin("passes", name)
        rows.append(
            (name, first_sentence(getattr(found, "description", None) or found.__doc__ or ""))
        )
        options = getattr(found, "parameters", {}).values()
        if spelled := [
            p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in options
        ]:
            rows.append(("", f"Options: {', '.join(spelled)}"))
    say(f"Passes\n{table(rows)}")
    formats: dict[str, list[str]] = {}  # Paddle's two formats have the same rules
    for name in plugin_names("dialects"):
        rules = built_in_rules(dialect_named(name)).values()
        listed = table([(rule.name, first_sentence(rule.description)) for rule in rules])
        formats.setdefault(listed, []).append(name)
    for listed, names in formats.items():
        say(f"\nRules for {' and '.join(names)}\n{listed or '  none'}")


class _Outlet:
    """A standard stream that goes quiet when its reader leaves, as `head` does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._unless_closed():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._unless_closed():
            self._stream.flush()

    @contextmanager
    def _unless_closed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' word
                raise
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def _outlet(stream: TextIO | None) -> TextIO:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return cast(TextIO, _Outlet(stream or io.StringIO()))


def main() -> None:
    """Run the command line, with one line and no traceback for what a user can cause."""
    with redirect_stdout(_outlet(sys.stdout)), redirect_stderr(_outlet(sys.stderr)):
        _run()


def _run() -> None:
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
