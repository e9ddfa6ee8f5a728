"""A program coloured by what was measured on it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from math import isfinite

from graphlab.analysis.compare import Comparison
from graphlab.analysis.profile import Profile
from graphlab.draw.figures.program import MAX_OPS, program_figure
from graphlab.draw.panels.selection import NodeRef
from graphlab.draw.scene import Figure
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Node
from graphlab.ir.graph import op_counts

_WHOLE = 40  # of a program with more ops, the picture shows those around the culprit


def error_figure(
    comparison: Comparison,
    *,
    around: NodeRef | Iterable[NodeRef] | None = None,
    radius: int = 3,
    full: bool | None = None,
    limit: int | None = MAX_OPS,
) -> Figure:
    """The first program, with each op in the colour of its result's error."""
    culprit, graph = comparison.culprit, comparison.graph
    worst = max((row.error for row in comparison if isfinite(row.error)), default=0.0)
    errors: dict[Node, float] = {}
    for row in comparison:
        errors[row.node] = max(min(row.error, worst), errors.get(row.node, 0.0))
    is_whole = op_counts(graph).total() <= _WHOLE if full is None else full
    if around is None and culprit and not is_whole:
        around = culprit.node
    marked = culprit.node if culprit else None
    figure = program_figure(
        graph, around=around, radius=radius, color_by=errors, highlight=marked, limit=limit
    )
    title = "No difference"
    if culprit:
        title = f"Most new error enters at {culprit.op} {shorten(culprit.name, 60)}"
    legend = [("", "relative error:"), *figure.legend] if culprit else []
    return replace(figure, title=title, subtitle=comparison.summary()[0], legend=legend)


def time_figure(
    profile: Profile,
    *,
    around: NodeRef | Iterable[NodeRef] | None = None,
    radius: int = 3,
    limit: int | None = MAX_OPS,
) -> Figure:
    """The program, with each op in the colour of its time."""
    figure = program_figure(
        profile.graph, around=around, radius=radius, color_by=profile, limit=limit
    )
    return replace(figure, title="Time of each op", subtitle=profile.summary())
