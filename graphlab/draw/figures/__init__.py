"""One figure for each kind of subject: a program, a step, a rule, a diff, a partition."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import singledispatch
from typing import Any

from graphlab.analysis.compare import Comparison
from graphlab.analysis.diff import Diff
from graphlab.analysis.profile import Profile
from graphlab.draw.figures.architecture import ArchitectureView
from graphlab.draw.figures.changes import step_figure
from graphlab.draw.figures.comparison import diff_figure, trace_figure
from graphlab.draw.figures.fitting import Size, fitted, is_hopeless, size_of
from graphlab.draw.figures.measured import error_figure, time_figure
from graphlab.draw.figures.parts import parts_figure
from graphlab.draw.figures.patterns import miss_figure, rule_figure
from graphlab.draw.figures.program import is_program, program_figure
from graphlab.draw.scene import Figure
from graphlab.errors import GraphlabError, nearest_or_all
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.calls import Parts
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Step, Trace


@singledispatch
def figure_of(subject: object, **options: object) -> Figure:
    """The figure of a subject. `figure_of.register(cls, function)` adds a kind of subject."""
    kinds = "a program, rule, step, trace, near miss or diff"
    raise GraphlabError(f"cannot draw a {type(subject).__name__}: give {kinds}")


figure_of.register(Figure, lambda figure: figure)
figure_of.register(Step, step_figure)
figure_of.register(Graph, program_figure)
figure_of.register(Block, program_figure)
figure_of.register(Rule, rule_figure)
figure_of.register(Trace, trace_figure)
figure_of.register(NearMiss, miss_figure)
figure_of.register(Profile, time_figure)
figure_of.register(Comparison, error_figure)
figure_of.register(Diff, diff_figure)
figure_of.register(Parts, parts_figure)


def checked_figure(subject: object, options: Mapping[str, object]) -> Figure:
    """`figure_of`, with `title=`, `view=` and `fit=`, and a plain error for a misspelt option."""
    options = dict(options)
    title, view, fit = (options.pop(name, None) for name in ("title", "view", "fit"))
    size = None if fit is None else size_of(fit)
    if view == "architecture":
        forms = architecture_view(subject, options).forms()
    elif view in (None, "ops"):
        if "depth" in options and is_program(subject):
            raise GraphlabError("depth= goes with view='architecture'")
        check_options(figure_of.dispatch(type(subject)), options, "this picture")
        forms = _forms(subject, options, size)
    else:
        raise GraphlabError(f"view is 'ops' or 'architecture', not {view!r}")
    titled = (form if title is None else replace(form, title=str(title)) for form in forms)
    return next(titled) if size is None else fitted(titled, size)


def architecture_view(subject: object, options: Mapping[str, Any]) -> ArchitectureView:
    """`ArchitectureView`, with a plain error for a misspelt option."""
    check_options(ArchitectureView, options, "the architecture view")
    return ArchitectureView(subject, **options)


def _forms(subject: object, options: Mapping[str, object], size: Size | None) -> Iterator[Figure]:
    """A subject's figure, and then ever smaller ones, each of which says what it leaves out."""
    is_whole = is_program(subject) and all(options.get(k) is None for k in ("around", "between"))
    figure = figure_of(subject, **options)
    if not (is_whole and size and is_hopeless(figure, size)):
        yield figure
    if not is_whole and "limit" in inspect.signature(figure_of.dispatch(type(subject))).parameters:
        limit = options.get("limit")
        for fewer in (8, 6, 4, 3, 2, 1):
            if not isinstance(limit, int) or fewer < limit:
                yield figure_of(subject, **{**options, "limit": fewer})
    if is_whole or isinstance(subject, Trace | Diff):
        kept = {name: options[name] for name in ("color_by", "highlight") if name in options}
        note = "closed to fit: the ops, into the layers and modules of the architecture view"
        for form in architecture_view(subject, kept).forms():
            yield replace(form, notes=[note, *form.notes])


def check_options(maker: Callable[..., object], names: Iterable[str], owner: str) -> None:
    """Raise GraphlabError for a name that `maker` does not take after its subject."""
    _, *parameters = inspect.signature(maker).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        known = dict.fromkeys(["title", "view", "fit", *(each.name for each in parameters)])
        for name in names:
            if name not in known:
                raise GraphlabError(f"{owner} has no option {name!r}{nearest_or_all(name, known)}")
