"""One picture as a page of the viewer: its SVG, and what each of its boxes and edges stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from graphlab._support.formatting import visible
from graphlab.draw.backends.svg import figure_svg
from graphlab.draw.scene import Box, Cluster, Figure, Panel
from graphlab.draw.viewer.inspector import Lineage, home_of, node_facts
from graphlab.draw.viewer.search import node_words
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block

Page = dict[str, Any]

_MAX_NODES = 8  # told in full for one box


def picture_page(
    figure: Figure,
    block_of: Callable[[Panel], Block | None] = lambda _: None,
    lineage: Lineage | None = None,
    opener: Callable[[Panel, Box | Cluster], dict[str, str]] = lambda *_: {},
    svg: str = "",
) -> Page:
    """The page of a figure. Its boxes and edges are listed in the order in which the SVG has them.

    `block_of` gives the block with a panel's nodes, if they are a program's. `opener` gives the
    page that a click on a box or frame opens, if there is one. `svg` is `page_svg`, if at hand.
    """
    places: dict[Block, dict[Node, int]] = defaultdict(dict)  # in `facts`
    facts: list[dict[str, object]] = []

    def told(outer: Block | None, nodes: Sequence[Node]) -> dict[str, object]:
        if outer is None:
            return {}
        listed, known = [], places[outer]
        for node in nodes[:_MAX_NODES]:
            if node not in known:
                if (block := home_of(outer, node)) is None:
                    continue
                known[node] = len(facts)
                facts.append(node_facts(block, node, lineage))
            listed.append(known[node])
        if rest := nodes[_MAX_NODES:]:
            return {"nodes": listed, "more": len(rest), "words": node_words(outer, rest)}
        return {"nodes": listed} if listed else {}

    panels = []
    for panel in figure.all_panels():
        block = block_of(panel)
        order = {box.key: number for number, box in enumerate(panel.boxes)}
        boxes = [opener(panel, box) or told(block, box.nodes) for box in panel.boxes]
        arrows = [told(block, arrow.nodes) for arrow in panel.arrows]
        for arrow, entry in zip(panel.arrows, arrows):
            entry["ends"] = order[arrow.source], order[arrow.target]
        clusters = {cluster.key: opener(panel, cluster) for cluster in panel.clusters}
        panels.append({"boxes": boxes, "arrows": arrows, "clusters": clusters})
    return {
        "title": visible(figure.title),
        "subtitle": visible(figure.subtitle),
        "svg": svg or page_svg(figure),
        "notes": [visible(note) for note in figure.notes],
        "panels": panels,
        "nodes": facts,
        "moves": [panel.title for panel in figure.all_panels()] == ["before", "after"],
    }


def page_svg(figure: Figure) -> str:
    """A figure's picture without the headings, which the viewer writes itself."""
    return figure_svg(replace(figure, title="", subtitle=""))


def by_side(before: Block, after: Block) -> Callable[[Panel], Block]:
    """`block_of` for a figure of what changed."""
    return lambda panel: after if panel.title == "after" else before
