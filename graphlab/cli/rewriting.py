"""The commands that run passes and rules, or tell of them."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import graphlab as gl
from graphlab._support.files import check_writable, real
from graphlab._support.progress import working
from graphlab.cli import options
from graphlab.cli.options import argument, option
from graphlab.cli.terminal import first_sentence, say, summary, table
from graphlab.errors import GraphlabError, nearest_or_all

if TYPE_CHECKING:
    from graphlab.rewrite.registry import PassLike

_RULE_FILES = (".py", ".pb")


@options.output("folder", default="graphlab-demo", help="Where to write.")
def demo(folder: Path) -> None:
    """Optimise a built-in ResNet, and write a picture of each step."""
    from graphlab.ir.dialect import dialect_of
    from graphlab.ir.graph import op_counts

    say("Optimising a built-in ResNet.")
    graph = gl.examples.resnet()
    trace = gl.apply(graph, "optimize")
    say(summary(trace, op_counts(graph)))
    say(verdict := gl.verify(trace))
    suffix = dialect_of(graph).suffix
    gl.save(graph, before := folder / f"resnet{suffix}")
    gl.save(trace.result, after := folder / f"resnet.optimized{suffix}")
    say(f"Models, before and after: {before}, {after}")
    _write_views(trace, folder / "steps", folder / "report.html")
    sys.exit(options.EXIT_CODES[verdict.ok])


@options.model("model")
@options.result
@options.passes
@options.rules
@option("--opset", type=int, help="Raise an ONNX model to this opset first.")
@option(
    "--skip",
    multiple=True,
    metavar="RULE",
    help="A rule or pass for 'optimize' to leave out; repeat it for more.",
)
@option(
    "--verify", is_flag=True, help="Check each step in the real runtime; save only if verified."
)
@options.inputs
@options.seed
@options.tolerance
@option("--report", type=Path, metavar="FILE.html", help="Write a page that steps through it.")
@option("--steps", type=Path, metavar="DIR", help="Write one SVG a step.")
def optimize(
    model: Path,
    output: Path,
    passes: Sequence[str],
    rules: Sequence[Path],
    opset: int | None,
    skip: Sequence[str],
    verify: bool,
    inputs: Path | None,
    seed: int,
    tolerance: float | None,
    report: Path | None,
    steps: Path | None,
) -> None:
    """Run passes on a model and save the result.

    With --rules or -p, only those run; add -p optimize for the built-in passes too. The rules of
    each --rules file run first, unless -p names them to set the order.
    """
    from graphlab.io import refuse_conversion
    from graphlab.ir.graph import op_counts

    _check_outputs(output, report)
    pipeline = pipeline_of(passes, [gl.load_rules(path) for path in rules])
    if skip and "optimize" not in pipeline:
        raise GraphlabError("--skip leaves a rule out of 'optimize', which is not among the passes")
    whole = gl.passes.optimize(skip=skip)
    pipeline = [whole if given == "optimize" else given for given in pipeline]
    if opset is not None:
        pipeline.insert(0, gl.passes.opset(opset))  # first, so that the user's rules see it too
    graph = gl.load(model)
    refuse_conversion(graph, output)
    before = op_counts(graph)
    trace = gl.apply(graph, *pipeline, inplace=True)
    say(summary(trace, before))
    _explain_idle_rules(trace, flattened(pipeline))
    code = 0
    if verify or inputs or seed or tolerance is not None:
        say(verdict := gl.verify(trace, inputs=inputs, seed=seed, tolerance=tolerance))
        code = options.EXIT_CODES[verdict.ok]
    if not code:
        gl.save(trace.result, output)  # first, so that a picture that fails does not cost it
    _write_views(trace, steps, report)
    if code:
        say(f"{output} was not written.", error=True)
        sys.exit(code)
    say(f"Saved {output}")


def _check_outputs(output: Path, report: Path | None) -> None:
    """Refuse before the work, which may take minutes."""
    check_writable(output.expanduser())
    if report:
        from graphlab.draw.export import check_picture_path

        if real(report) == real(output):
            raise GraphlabError(f"{report} cannot hold both the model and the report")
        check_picture_path(report)
        if report.suffix.lower() not in ("", ".htm", ".html"):
            raise GraphlabError(f"cannot write {report}: a report is a web page, so name it .html")
        check_writable(report)


def _explain_idle_rules(trace: gl.Trace, items: list[PassLike]) -> None:
    """A user's rule that never applied would otherwise look like a success."""
    fired = trace.counts()
    for rule in items:
        if isinstance(rule, gl.Rule) and rule.name not in fired:
            is_noted = any(f"skipped {rule.name}, " in note for note in trace.notes)
            misses = [] if is_noted else gl.explain(trace.result, rule)[:1]
            say(f"note: {rule.name} never applied" + "".join(f": {m}" for m in misses))


def flattened(pipeline: list[PassLike]) -> list[PassLike]:
    """A pipeline with the contents of each rule file in the file's place."""
    return [item for given in pipeline for item in (given if isinstance(given, list) else [given])]


def pipeline_of(written: Sequence[str], files: list[list[PassLike]]) -> list[PassLike]:
    """What to run, given each `-p` and the contents of each `--rules` file."""
    own = {getattr(item, "name", ""): item for items in files for item in items}
    chosen = [own.get(text) or _configured(text, own) for text in written]
    named = {text.partition("(")[0].strip() for text in written}
    unnamed = [file for file in files if named.isdisjoint(getattr(i, "name", None) for i in file)]
    return [*unnamed, *chosen] or ["optimize"]


def _configured(text: str, own: dict[str, PassLike]) -> PassLike:
    """A pass from `name` or `name(option=literal, ...)`."""
    if text.lower().endswith(_RULE_FILES):
        raise GraphlabError(f"-p takes a name; give a file of rules as --rules {text}")
    if "(" not in text:
        if "," in text:
            apart = " ".join(f"-p {name}" for name in text.replace(",", " ").split())
            raise GraphlabError(f"-p takes one name; write {apart}")
        return text
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise ValueError(text)
        name, options = call.func.id, {str(k.arg): ast.literal_eval(k.value) for k in call.keywords}
    except (SyntaxError, ValueError) as error:
        example = "partition(supported={'Conv', 'Relu'}, min_size=1)"
        raise GraphlabError(f"cannot read the pass {text!r}: write it like {example}") from error
    factory = own.get(name) or getattr(gl.passes, name)
    if not callable(factory):
        raise GraphlabError(f"{name} takes no options")
    return cast("PassLike", factory(**options))


def _write_views(trace: gl.Trace, steps: Path | None, report: Path | None) -> None:
    if steps:
        from graphlab.draw.export import write_steps

        with working("drawing the steps"):
            say(f"Pictures, one a step: {len(write_steps(trace, steps))} in {steps}{os.sep}")
    if report:
        say(f"A page that steps through them: {trace.report(report)}")


@options.model("model")
@argument("rule", type=str, about="A built-in rule's name, a file of rules, or FILE:NAME.")
@options.rules
@options.picture()
@option("--miss", default=0, help="Which near miss -o draws.")
def explain(model: Path, rule: str, rules: Sequence[Path], output: Path | None, miss: int) -> None:
    """Say where a rule nearly matched, and why it did not."""
    graph = gl.load(model)
    explanations = [gl.explain(graph, found) for found in _rules_named(rule, list(rules))]
    say("\n".join(map(str, explanations)))
    if output:
        misses = [found for explanation in explanations for found in explanation]
        if misses and not 0 <= miss < len(misses):
            raise GraphlabError(f"there is no near miss {miss}: there are {len(misses)}")
        say(f"Wrote {misses[miss].draw(output)}" if misses else "There is no near miss to draw.")


def _rules_named(text: str, files: list[Path]) -> list[PassLike]:
    if text.lower().endswith(_RULE_FILES):
        return gl.load_rules(text)
    path, _, name = text.rpartition(":")
    items = [item for file in files + [Path(path)] * bool(path) for item in gl.load_rules(file)]
    items += [rule for item in items for rule in getattr(item, "rules", ())]
    own = {getattr(item, "name", ""): item for item in items}
    if path and name not in own:
        hint = nearest_or_all(name, own)
        raise GraphlabError(f"{path}: it has no rule named {name!r}{hint}")
    return [own.get(name, name)]


def passes() -> None:
    """List the passes with their options, and the built-in rules."""
    from graphlab._support.plugins import load_plugin, plugin_names
    from graphlab.ir.dialect import dialect_named
    from graphlab.rewrite.registry import built_in_rules

    rows: list[tuple[str, ...]] = []
    for name in plugin_names("passes"):
        found = load_plugin("passes", name)
        description = getattr(found, "description", None) or found.__doc__ or ""
        rows.append((name, first_sentence(description)))
        if options := getattr(found, "parameters", {}).values():
            texts = (p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in options)
            rows.append(("", f"Options: {', '.join(texts)}"))
    say(f"Passes\n{table(rows)}")
    formats: dict[str, list[str]] = {}  # formats with the same rules share a list
    for name in plugin_names("dialects"):
        rules = built_in_rules(dialect_named(name)).values()
        listed = table([(rule.name, first_sentence(rule.description)) for rule in rules])
        formats.setdefault(listed, []).append(name)
    for listed, names in formats.items():
        say(f"\nRules for {' and '.join(names)}\n{listed or '  none'}")
