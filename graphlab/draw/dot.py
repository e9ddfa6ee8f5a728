"""Writes pictures as DOT, for other tools to lay out or edit."""

from __future__ import annotations

from html import escape

import graphviz

from graphlab.draw import style
from graphlab.draw.scene import Box, Figure, Panel
from graphlab.draw.style import Font
from graphlab.draw.text import FONTS, visible

_SHAPES = {"weight": "note", "fold": "box3d", "gap": "plaintext"}
_LINES = {"after": "dashed", "gap": "dotted"}


def figure_dot(figure: Figure) -> str:
    """A whole figure as one graph, with a cluster for each panel."""
    font = {"fontname": FONTS[0]}
    root = graphviz.Digraph(
        graph_attr=font | {"labelloc": "t", "ranksep": "0.3"},
        node_attr=font | {"height": "0.3", "margin": "0.15,0.06"},
        edge_attr=font | {"arrowsize": "0.7"},
    )
    _add_figure(root, figure, "")
    return str(root.source)


def _label(*lines: tuple[str, Font]) -> str:
    """An HTML-like label. Graphviz expands `\\N` and its like even there."""
    parts = []
    for text, font in lines:
        literal = escape(visible(text), quote=False).replace("\\", "\\\\").replace("]", "&#93;")
        if text.strip():
            literal = f"<B>{literal}</B>" if font.bold else literal
            parts.append(f'<FONT POINT-SIZE="{font.size:g}">{literal}</FONT>')
    return f"<{'<BR/>'.join(parts)}>" if parts else ""


def _add_figure(graph: graphviz.Digraph, figure: Figure, prefix: str) -> None:
    notes = [(note, style.NOTE_FONT) for note in figure.notes]
    graph.attr(label=_label((figure.title, Font(19, True)), (figure.subtitle, Font(13)), *notes))
    for index, (color, text) in enumerate(figure.legend):
        label = _label((text, style.NOTE_FONT))
        fill = color or style.PAPER
        graph.node(f"{prefix}legend{index}", label, shape="none", style="filled", fillcolor=fill)
    for index, panel in enumerate(figure.panels):
        graph.subgraph(_panel(panel, f"{prefix}p{index}_"))
    for index, part in enumerate(figure.parts):
        frame = graphviz.Digraph(f"cluster_{prefix}f{index}", graph_attr={"color": style.PAPER})
        _add_figure(frame, part, f"{prefix}f{index}_")
        graph.subgraph(frame)


def _panel(panel: Panel, prefix: str) -> graphviz.Digraph:
    label = _label((panel.title, Font(14)), *((note, style.NOTE_FONT) for note in panel.notes))
    graph = graphviz.Digraph(f"cluster_{prefix}")
    graph.attr(label=label, style="rounded", color=style.FRAME)
    frames: dict[str | None, graphviz.Digraph] = {None: graph}
    for cluster in panel.clusters:
        frames[cluster.key] = frame = graphviz.Digraph(f"cluster_{prefix}{cluster.key}")
        color = cluster.color or style.CLUSTERS[cluster.kind].stroke
        frame.attr(label=_label((cluster.title, style.CLUSTER_FONT)), color=color, labeljust="l")
    for box in panel.boxes:
        frames[box.cluster].node(prefix + box.key, **_box(box))
    if not panel.boxes:  # Graphviz drops an empty cluster, and its label with it
        graph.node(f"{prefix}empty", "", shape="none")
    for cluster in reversed(panel.clusters):
        frames[cluster.parent].subgraph(frames[cluster.key])
    for arrow in panel.arrows:
        color = style.FAINT if arrow.role == "plain" else style.ROLES[arrow.role].stroke
        graph.edge(
            prefix + arrow.source,
            prefix + arrow.target,
            _label((arrow.label, style.ARROW_FONT)) or None,
            color=color,
            fontcolor=color,
            style="dashed" if arrow.role == "ghost" else _LINES.get(arrow.kind),
        )
    return graph


def _box(box: Box) -> dict[str, str]:
    first, other = style.box_fonts(box)
    title, *lines = box.text
    fill, stroke, ink = style.box_colors(box)
    dashed = ",dashed" * (box.role == "ghost" or box.kind == "far")
    return {
        "label": _label((title, first), *((line, other) for line in lines)),
        "shape": _SHAPES.get(box.kind, "box"),
        "style": ""
        if box.kind == "gap"
        else "filled" + ",rounded" * (box.kind not in _SHAPES) + dashed,
        "fillcolor": fill,
        "color": stroke,
        "fontcolor": ink,
    }
