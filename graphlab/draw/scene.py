"""What a picture shows, before it has positions or a file format.

All text here is literal. Each writer escapes it for its own format.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphlab.ir.adjacency import Node

Role = Literal[
    "plain", "context", "removed", "added", "changed", "highlight", "matched", "ghost", "fault"
]
# "fold" collapses many ops, "far" repeats a value beside its reader, "gap" says what is left out.
# "join" is a small round box, as for a sum.
BoxKind = Literal["op", "join", "weight", "input", "output", "var", "fold", "far", "gap", "remark"]
# "operand" comes in from the side, as a weight does; "after" only orders two ops.
ArrowKind = Literal["data", "operand", "after", "gap"]

SIGNS = {"removed": "− ", "added": "+ ", "changed": "~ ", "matched": "✓ ", "fault": "✗ "}


class Copies(NamedTuple):
    """The ops of a repeated block, copy by copy, and what one copy is called."""

    ops: tuple[tuple[Node, ...], ...]
    name: str


# Frozen, boxes and arrows would take five times as long to make.
@dataclass(slots=True, unsafe_hash=True)
class Box:
    """One node of a picture. A graph node has the same `key` in every panel that shows it."""

    key: str
    kind: BoxKind
    title: str
    lines: tuple[str, ...] = ()
    role: Role = "plain"
    nodes: tuple[Node, ...] = ()  # the graph nodes that it stands for, the main one first
    cluster: str | None = None
    fill: str | None = None  # "#rrggbb", in place of the role's colour
    tooltip: str = ""
    copies: Copies | None = None  # of the repeat that it stands for
    is_minor: bool = False  # it keeps off the main line, as a mask does
    is_revealed: bool = False  # by the last click in a viewer, which then looks there

    @property
    def is_dashed(self) -> bool:
        """Whether it stands for something that is not there."""
        return self.role == "ghost" or self.kind == "far"

    @property
    def text(self) -> tuple[str, ...]:
        """The title and the lines, with the sign that tells the role without colour."""
        sign = "" if self.kind == "remark" else SIGNS.get(self.role, "")
        is_list = sign and self.kind == "weight"
        rest = [sign + line for line in self.lines] if is_list else self.lines
        return (sign + self.title, *rest)


@dataclass(slots=True, unsafe_hash=True)
class Arrow:
    """An edge between two boxes, given by their keys."""

    source: str
    target: str
    label: str = ""
    kind: ArrowKind = "data"
    role: Role = "plain"
    nodes: tuple[Node, ...] = ()  # the values that flow along it


@dataclass(frozen=True)
class Cluster:
    """A frame around boxes: a nested block, one copy of a repeated block, or a group."""

    key: str
    title: str
    kind: Literal["block", "repeat", "group"] = "block"
    parent: str | None = None
    color: str | None = None
    copies: Copies | None = None  # of the repeat whose first copy it frames


class Flow(NamedTuple):
    """A layout along one main line, which wraps where it would get longer than `length` pixels."""

    down: bool = False  # else from left to right
    length: float = 1750
    is_strict: bool = False  # not even what comes in from the side may lengthen a row


@dataclass
class Panel:
    """One graph, laid out on its own. `notes` say what it leaves out."""

    title: str = ""
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)  # parents before their children
    notes: list[str] = field(default_factory=list)
    flow: Flow | None = None  # None leaves the layout to Graphviz


@dataclass
class Figure:
    """Panels side by side under a title, and below them a grid of smaller figures."""

    title: str = ""
    subtitle: str = ""
    panels: list[Panel] = field(default_factory=list)
    parts: list[Figure] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)  # (colour or "", text)
    notes: list[str] = field(default_factory=list)
    size: tuple[float, float] | None = None  # it is scaled to fit into this width and height
    wrap: float | None = None  # panels and parts that make a row wider than this go below

    def all_panels(self) -> list[Panel]:
        """Its own panels and those of the figures in it, in the order in which they are painted."""
        return [*self.panels, *(panel for inner in self.parts for panel in inner.all_panels())]


def key_of(node: Node) -> str:
    """The key of a graph node's box, safe as an element id.

    >>> key_of(7), key_of("x y")
    ('n7', 'h2778207927')
    """
    return f"n{node}" if type(node) is int else f"h{repr(node).encode().hex()}"
