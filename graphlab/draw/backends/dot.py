"""Writes pictures as DOT, for other tools to lay out or edit."""

from __future__ import annotations

import graphviz

from graphlab._support.formatting import visible
from graphlab.draw import style
from graphlab.draw.scene import Box, Figure, Panel
from graphlab.draw.text import FONTS

_SHAPES = {"weight": "note", "fold": "box3d", "gap": "plaintext"}
_LINES = {"after": "dashed", "gap": "dotted"}


def figure_dot(figure: Figure) -> str:
    """A whole figure as one graph, with a cluster for each panel."""
    font = {"fontname": FONTS[0]}
    root = graphviz.Digraph(
        graph_attr=font | {"labelloc": "t", "ranksep": "0.3"},
        node_attr=font | {"height": "0.3", "margin": "0.15,0.06"},
        edge_attr=font | {"arrowsize": "0.7", "fontsize": "11"},
    )
    _add_figure(root, figure, "")
    return str(root.source)


def _label(*lines: str) -> str:
    """Lines as one label. Graphviz would act on a name's backslashes and entities."""
    literal = (graphviz.escape(visible(line).replace("&", "&amp;")) for line in lines if line)
    label: str = graphviz.nohtml("\\n".join(literal))
    return label


def _add_figure(graph: graphviz.Digraph, figure: Figure, prefix: str) -> None:
    graph.attr(label=_label(figure.title, figure.subtitle, *figure.notes))
    for index, (color, text) in enumerate(figure.legend):
        look = {"shape": "none", "style": "filled", "fillcolor": color or style.PAPER}
        graph.node(f"{prefix}legend{index}", _label(text), **look)
    for index, panel in enumerate(figure.panels):
        graph.subgraph(_panel(panel, f"{prefix}p{index}_"))
    for index, inner in enumerate(figure.parts):
        frame = graphviz.Digraph(f"cluster_{prefix}f{index}", graph_attr={"color": style.PAPER})
        _add_figure(frame, inner, f"{prefix}f{index}_")
        graph.subgraph(frame)


def _panel(panel: Panel, prefix: str) -> graphviz.Digraph:
    label = _label(panel.title, *panel.notes)
    graph = graphviz.Digraph(f"cluster_{prefix}")
    graph.attr(label=label, style="rounded", color=style.FRAME)
    frames: dict[str | None, graphviz.Digraph] = {None: graph}
    for cluster in panel.clusters:
        frames[cluster.key] = frame = graphviz.Digraph(f"cluster_{prefix}{cluster.key}")
        color = cluster.color or style.CLUSTERS[cluster.kind].stroke
        frame.attr(label=_label(cluster.title), color=color, labeljust="l")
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
            _label(arrow.label) or None,
            color=color,
            fontcolor=color,
            style="dashed" if arrow.role == "ghost" else _LINES.get(arrow.kind),
        )
    return graph


def _box(box: Box) -> dict[str, str]:
    fill, stroke, ink = style.box_colors(box)
    look = "filled" + ",rounded" * (box.kind not in _SHAPES) + ",dashed" * box.is_dashed
    return {
        "label": _label(*box.text),
        "fontsize": f"{style.box_fonts(box.kind)[0].size:g}",
        "shape": _SHAPES.get(box.kind, "box"),
        "style": "" if box.kind == "gap" else look,
        "fillcolor": fill,
        "color": stroke,
        "fontcolor": ink,
    }
