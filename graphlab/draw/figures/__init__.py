"""One figure for each kind of subject: a program, a step, a rule, a diff, a partition."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import singledispatch

from graphlab.analysis.diff import Diff
from graphlab.draw.figures.changes import step_figure
from graphlab.draw.figures.comparison import diff_figure, trace_figure
from graphlab.draw.figures.parts import parts_figure
from graphlab.draw.figures.patterns import miss_figure, rule_figure
from graphlab.draw.figures.program import program_figure
from graphlab.draw.scene import Figure
from graphlab.errors import GraphlabError, nearest_or_all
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
figure_of.register(Rule, rule_figure)
figure_of.register(Trace, trace_figure)
figure_of.register(NearMiss, miss_figure)
figure_of.register(Diff, diff_figure)
figure_of.register(Parts, parts_figure)


def checked_figure(subject: object, options: Mapping[str, object]) -> Figure:
    """`figure_of`, with `title=` for every subject and a plain error for a misspelt option."""
    options = dict(options)
    title = options.pop("title", None)
    check_options(figure_of.dispatch(type(subject)), options, "this picture")
    figure = figure_of(subject, **options)
    return figure if title is None else replace(figure, title=str(title))


def check_options(maker: Callable[..., object], names: Iterable[str], owner: str) -> None:
    """Raise GraphlabError for a name that `maker` does not take after its subject."""
    _, *parameters = inspect.signature(maker).parameters.values()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        known = dict.fromkeys(["title", *(parameter.name for parameter in parameters)])
        for name in names:
            if name not in known:
                raise GraphlabError(f"{owner} has no option {name!r}{nearest_or_all(name, known)}")
