"""The colours and type sizes of every picture."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from graphlab.draw.scene import Box, BoxKind, Cluster

INK = "#111827"
MUTED = "#4b5563"
FAINT = "#6b7280"
FRAME = "#e2e5ea"
PAPER = "#ffffff"


class Colors(NamedTuple):
    fill: str
    stroke: str
    text: str = INK


class Font(NamedTuple):
    size: float
    bold: bool = False

    @property
    def leading(self) -> float:
        return self.size + 3


ROLES: dict[str, Colors] = {
    "plain": Colors("#eef2f7", "#64748b"),
    "context": Colors("#f3f4f6", "#a8afba", FAINT),
    "removed": Colors("#fde3d0", "#d96a06"),
    "added": Colors("#dbeafe", "#1d64d8"),
    "changed": Colors("#fef6c3", "#b58a04"),
    "highlight": Colors("#fef6c3", "#b58a04"),
    "matched": Colors("#d9f5e5", "#178a52"),
    "ghost": Colors("#f5f1ff", "#8b6fd6", "#6d4fc2"),
    "fault": Colors("#fee2e2", "#d11f2f"),
}
_KINDS = {
    "input": Colors(PAPER, "#334155"),
    "output": Colors(PAPER, "#334155"),
    "join": Colors(PAPER, "#64748b"),
    "var": Colors(PAPER, "#a8afba"),
    "far": Colors(PAPER, "#a8afba", MUTED),
    "fold": Colors("#f1edfd", "#7457c9"),
}
CLUSTERS = {
    "block": Colors("#fbfcfe", "#94a3b8", "#334155"),
    "repeat": Colors("#faf8ff", "#7457c9", "#5b3fb0"),
    "group": Colors("#f7f9fc", "#94a3b8", INK),
}
# Light enough for dark text. Neighbours differ for colour-blind readers too.
CATEGORIES = (
    "#a9d3f5",
    "#fbd08a",
    "#a5e3c8",
    "#f2bcd9",
    "#d3c6f5",
    "#f4ee9c",
    "#f7b7a0",
    "#b9e6ea",
)
LAYERS = {  # by the kind of an architecture's unit
    "embedding": "#fce4f1",
    "attention": "#ffe8cc",
    "feed_forward": "#d9e9fe",
    "norm": "#fdf6c3",
    "conv": "#d3f0e6",
    "linear": "#e0e3fc",
    "recurrent": "#fde0dc",
    "excite": "#ffe8cc",
    "pool": "#e0f3fa",
    "custom": "#e6f5c9",
}
WEIGHTED = "#cfece6"  # the layers of a network stand out from the ops between them
SCALE = ("#fff8e1", "#fee8a8", "#fdcf7a", "#fbab60", "#f5825a")

ARROW_FONT = Font(11)
CLUSTER_FONT = Font(13, bold=True)
NOTE_FONT = Font(11.5)


def box_colors(box: Box) -> Colors:
    """The role's colours; a plain box takes those of its kind."""
    colors = _KINDS.get(box.kind, ROLES["plain"]) if box.role == "plain" else ROLES[box.role]
    return colors._replace(fill=box.fill) if box.fill else colors


def cluster_colors(cluster: Cluster) -> Colors:
    """The colours of a frame's kind, or a pale form of its own colour."""
    if cluster.color:
        return Colors(blend(cluster.color, PAPER, 0.75), blend(cluster.color, INK, 0.3))
    return CLUSTERS[cluster.kind]


@cache
def box_fonts(kind: BoxKind) -> tuple[Font, Font]:
    """The fonts of a box's title and of its other lines."""
    if kind in ("op", "fold"):
        return Font(14, bold=True), Font(11)
    if kind == "join":
        return Font(17), Font(11)
    if kind in ("input", "output"):
        return Font(12.5, bold=True), Font(11)
    return (Font(12), Font(12)) if kind == "remark" else (Font(11.5), Font(11.5))


def blend(color: str, other: str, share: float) -> str:
    """A colour with `share` of another mixed in.

    >>> blend("#000000", "#ffffff", 0.5)
    '#808080'
    """
    pairs = zip(bytes.fromhex(color[1:]), bytes.fromhex(other[1:]))
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()
