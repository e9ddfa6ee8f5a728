"""The figure of a whole program, or of some of its ops."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle
from typing import Literal, TypeGuard

import networkx as nx

from graphlab._support.formatting import counted
from graphlab.draw.figures.patterns import pattern_panel
from graphlab.draw.panels.coloring import ColorBy, Coloring
from graphlab.draw.panels.fragments import fragment_of
from graphlab.draw.panels.overview import Overview, Settings
from graphlab.draw.panels.selection import (
    Finder,
    Groups,
    NodeRef,
    check_count,
    ops_around,
    ops_between,
)
from graphlab.draw.scene import Arrow, Figure, key_of
from graphlab.draw.style import CATEGORIES, WEIGHTED
from graphlab.draw.text import rounded, shorten
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, collector_paused
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph

MAX_OPS = 400
_MAX_OPS_WITH_NAMES = 12
_MAX_FUNCTIONS = 12


def is_program(subject: object) -> TypeGuard[Graph]:
    """Whether it is a graph, and not that of a pattern."""
    return isinstance(subject, nx.MultiDiGraph) and not subject.graph.get("pattern")


def program_figure(
    graph: Graph | Block,
    *,
    vars: bool = False,
    names: bool | None = None,
    fold: bool | Literal["closed"] = True,
    around: NodeRef | Iterable[NodeRef] | None = None,
    radius: int = 2,
    between: tuple[NodeRef, NodeRef] | None = None,
    color_by: ColorBy | None = None,
    groups: Groups | None = None,
    highlight: NodeRef | Iterable[NodeRef] | None = None,
    limit: int | None = MAX_OPS,
    columns: int = 1,
) -> Figure:
    """A program's ops, with each repeated block once. docs/pictures.md describes the options.

    A `Block` stands for a program that is known to be valid.
    """
    if not isinstance(graph, Block) and graph.graph.get("pattern"):
        return Figure(panels=[pattern_panel(graph)])
    if fold not in (True, False, "closed"):
        raise GraphlabError(f"fold is True, False or 'closed', not {fold!r}")
    check_count("radius", radius, 0)
    if limit is not None:
        check_count("limit", limit)
    if between is not None and (not isinstance(between, tuple | list) or len(between) != 2):
        raise GraphlabError(f"between takes two ops or values, not {between!r}")
    if around is not None and between is not None:
        raise GraphlabError("give around= or between=, not both")
    check_count("columns", columns)
    root, notes, back_edges = (graph, [], []) if isinstance(graph, Block) else fragment_of(graph)
    finder = Finder(root)
    op_count = len(finder.ops)
    settings = Settings(
        vars=vars,
        names=op_count <= _MAX_OPS_WITH_NAMES if names is None else names,
        fold=fold,
        room=op_count if limit is None else limit,
        coloring=Coloring(finder, color_by),
        groups={n: str(name) for name, ops in (groups or {}).items() for n in finder.nodes(ops)},
        group_colors=dict(zip(map(str, groups or ()), cycle(CATEGORIES))),
        highlight=set() if highlight is None else set(finder.nodes(highlight)),
    )
    settings.highlight.update(op for ends in back_edges for op in ends)
    block, only, subtitle = _selection(finder, settings, around, radius, between)
    with collector_paused():
        figure = Figure(panels=Overview(block, settings, only).panels(columns))
        if only is None:
            _add_functions(figure, root, settings)
    figure.subtitle = subtitle or _totals(finder)
    if only is not None:
        figure.subtitle += f" · {len(only):,} of {counted(op_count, 'op')}"
    figure.notes += (*settings.remarks(), *notes)
    for panel in figure.panels:
        keys = {box.key for box in panel.boxes}
        closing = (Arrow(key_of(a), key_of(b), role="fault") for a, b in back_edges)
        panel.arrows += (arrow for arrow in closing if {arrow.source, arrow.target} <= keys)
    _tint(figure, settings.coloring)
    return figure


def _selection(
    finder: Finder, settings: Settings, around: object, radius: int, between: object
) -> tuple[Block, set[Node] | None, str]:
    """The block to draw, those of its ops if not all, and a phrase that says which."""
    if around is None and between is None:
        return finder.root, None, ""
    nodes = finder.nodes(between if around is None else around)
    block = finder.block_of(nodes)
    named = [shorten(block.describe(node), 60) for node in nodes[:3]]
    if around is None:
        return block, ops_between(block, *nodes), f"between {' and '.join(named)}"
    settings.highlight.update(nodes)
    settings.fold = False
    only = set(ops_around(block, nodes, radius, min(settings.room, 60 * max(radius, 1))))
    return block, only, f"around {', '.join(named)}{', …' * (len(nodes) > 3)}"


def _add_functions(figure: Figure, root: Block, settings: Settings) -> None:
    functions = list(root.functions().items())
    for name, body in functions[:_MAX_FUNCTIONS]:
        if settings.room <= 0:
            break
        (panel,) = Overview(body, settings).panels()
        figure.parts.append(Figure(panels=[replace(panel, title=f"function {shorten(name, 60)}")]))
    if left_out := len(functions) - len(figure.parts):
        figure.notes.append(f"not shown: the bodies of {counted(left_out, 'function')}")


def _totals(finder: Finder) -> str:
    data = (block.nodes[node] for node, block in finder.homes.items())
    tensors = [t for d in data for t in (d.get("value"), d.get("initial")) if t is not None]
    phrases = [f"{finder.root.dialect.name} program", counted(len(finder.ops), "op")]
    if tensors:
        numbers = rounded(sum(tensor.size for tensor in tensors))
        noun = "element" if numbers == "1" else "elements"
        phrases.append(f"{counted(len(tensors), 'weight')} with {numbers} {noun}")
    return " · ".join(phrases)


def _tint(figure: Figure, coloring: Coloring) -> None:
    panels = figure.all_panels()
    coloring.fit(box.nodes for panel in panels for box in panel.boxes if box.kind != "far")
    for panel in panels:
        for box in panel.boxes if coloring.values else ():
            if box.kind != "far" and (fill := coloring.fill(box.nodes)):
                box.fill = fill
    has_layers = any(box.fill == WEIGHTED for panel in panels for box in panel.boxes)
    figure.legend = coloring.legend() + [(WEIGHTED, "has a weight matrix or kernel")] * has_layers
