"""The figure for a design document: a model as a few boxes that mean something."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath

from graphlab._support.formatting import counted, first_few
from graphlab.analysis.diff import Diff
from graphlab.analysis.profile import Profile
from graphlab.draw.architecture.calls import Inlined
from graphlab.draw.architecture.changes import Changes, changes_of
from graphlab.draw.architecture.model import Architecture, Opened
from graphlab.draw.architecture.panel import Cut
from graphlab.draw.figures.program import is_program
from graphlab.draw.panels.coloring import ColorBy, Coloring
from graphlab.draw.panels.fragments import as_program
from graphlab.draw.panels.selection import Finder, NodeRef, check_count, ops_at
from graphlab.draw.scene import Box, Figure, Flow
from graphlab.draw.style import ROLES
from graphlab.draw.text import rounded
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, collector_paused, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.rewrite.api import find
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Trace

Idioms = Rule | Iterable[Rule] | Mapping[str, Rule]

_MANY_OPS = 150
_MAX_LOST_FRAMES = 3


def is_large(graph: Graph) -> bool:
    """Whether a program has too many ops to take in one by one."""
    return sum("op" in data for data in tables(graph)[0].values()) > _MANY_OPS


class ArchitectureView:
    """The figures of one program, or of what a run or a diff changes in it, at any detail."""

    def __init__(
        self,
        subject: object,
        *,
        depth: int | None = None,
        idioms: Idioms = (),
        color_by: ColorBy | None = None,
        highlight: NodeRef | Iterable[NodeRef] | None = None,
    ) -> None:
        if depth is not None:
            check_count("depth", depth, 0)
        self.changes: Changes | None = None
        if isinstance(subject, Trace | Diff):
            self.changes = changes_of(subject)
            graph = self.changes.program
        elif is_program(subject):
            graph = as_program(subject)
        else:
            raise GraphlabError("view='architecture' is for a program, a trace or a diff")
        name = PurePath(getattr(graph, "file_name", None) or "").stem
        self.title = "" if name in ("model", "inference") else name
        with collector_paused():
            # A number that is given for a call cannot be shared out among its ops.
            program = Inlined(Finder(Block(graph)), not isinstance(color_by, Mapping | Profile))
            self.model = model = Architecture(program, _matches(program.finder.root.graph, idioms))
        self.given, self.homes = program.given, program.homes(model.ops)
        self.levels = model.by_interest() if depth is None else model.to_depth(depth)
        self.coloring = None if color_by is None else Coloring(model.finder, color_by)
        nodes = () if highlight is None else self.given.nodes(highlight)
        self.marked = set(nodes).union(*(ops_at(self.given.homes[n], n) for n in nodes))

    def forms(self) -> Iterator[Figure]:
        """The figure, and then ever coarser ones that say what they closed."""
        for opened in reversed(self.levels):
            figure, lost = self.figure(opened), self.levels[-1] - opened
            titles = [unit.title for unit, *_ in self.model.closed(opened) if unit in lost]
            if titles:
                figure.notes.append(f"closed to fit: {first_few([*dict.fromkeys(titles)], 4)}")
            for form in (figure, *_without_outer_frames(figure)):
                yield form
                yield _shapes_in_boxes(form)

    def figure(self, opened: Opened | None = None, line: float | None = None) -> Figure:
        """The figure with these units open; by default those that `depth` asks for.

        `line` is the length in pixels at which it wraps.
        """
        model = self.model
        with collector_paused():
            cut = Cut(model, self.levels[-1] if opened is None else opened)
        panel, unknown = cut.panel, list(cut.run_time_sizes.values())
        panel.flow = Flow() if line is None else Flow(length=line, is_strict=True)
        count = sum(box.kind not in ("input", "output") for box in panel.boxes)
        texts = [arrow.label for arrow in panel.arrows]
        texts += (b.lines[0] for b in panel.boxes if b.kind in ("input", "output") and b.lines)
        parameters = model.parameters(model.ops)
        phrases = (
            f"{counted(len(self.given.ops), 'op')} in {counted(count, 'box', 'boxes')}",
            f"{rounded(parameters)} parameters" * bool(parameters),
            model.flow.sizes.key(" ".join(texts)),
            f"{'–'.join(unknown[:1] + unknown[1:][-1:])}: known at run time" * bool(unknown),
        )
        outside = {box.key for box in panel.boxes if box.fill and not box.cluster}
        figure = Figure(self.title, " · ".join(filter(None, phrases)), [panel])
        if self.coloring:
            self.coloring.fit(box.nodes for box in panel.boxes)
            panel.boxes = [_colored(box, self.coloring) for box in panel.boxes]
            figure.legend = self.coloring.legend()
            if self.coloring.name in ("flops", "memory") and model.sizes.letters:
                figure.legend.append(("", f"for {' = '.join(model.sizes.letters.values())} = 1"))
        panel.boxes = [self._as_given(self._highlighted(box)) for box in panel.boxes]
        panel.arrows = [replace(a, nodes=self._values(a.nodes)) for a in panel.arrows]
        if self.changes:
            panel.boxes = [self._changed(box, self.changes) for box in panel.boxes]
            figure.title, figure.subtitle = self.changes.title, self.changes.summary
            figure.legend += [(ROLES["changed"].fill, "ops: − removed, + added")]
        joins = Counter(a.target for a in panel.arrows if {a.source, a.target} <= outside)
        # Skips are far easier to follow on one line, for which shapes on edges leave no room.
        return _shapes_in_boxes(figure) if sum(n > 1 for n in joins.values()) > 1 else figure

    def _as_given(self, box: Box) -> Box:
        """A box that lists the program's own ops, and not inlined copies."""
        return replace(box, nodes=tuple(n for op in box.nodes for n in self.homes.get(op, [op])))

    def _values(self, values: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(var for value in values for var in self.model.program.sources(value)[-1:])

    def _highlighted(self, box: Box) -> Box:
        sources = (source for node in box.nodes for source in self.model.program.sources(node))
        if self.marked and not self.marked.isdisjoint(sources):
            return replace(box, role="highlight", fill=box.fill if self.coloring else None)
        return replace(box, fill=None) if self.marked and not self.coloring else box

    def _changed(self, box: Box, changes: Changes) -> Box:
        counts = sum((changes.at[node] for node in box.nodes if node in changes.at), Counter[str]())
        box = box if self.coloring else replace(box, fill=None)
        if not counts:
            return box
        phrases = [" ".join(f"{sign}{counts[sign]:,}" for sign in "−+" if counts[sign])]
        phrases += [f"{counts['~']:,} altered"] * bool(counts["~"])  # a small ~ reads as a −
        return replace(box, role="highlight", lines=(*box.lines, ", ".join(filter(None, phrases))))


def _colored(box: Box, coloring: Coloring) -> Box:
    lines = () if box.kind == "join" else coloring.lines(box.nodes)
    return replace(box, fill=coloring.fill(box.nodes), lines=box.lines + lines)


def _matches(graph: Graph, idioms: Idioms) -> Iterator[tuple[str, Iterable[Node]]]:
    listed = idioms if isinstance(idioms, Iterable) and not isinstance(idioms, str) else [idioms]
    named = idioms.items() if isinstance(idioms, Mapping) else ((None, rule) for rule in listed)
    for title, rule in named:
        if not isinstance(rule, Rule):
            expected = "rules, or a mapping from titles to rules"
            raise GraphlabError(f"idioms takes {expected}, not {rule!r}")
        yield from ((str(title or rule.name), match.nodes) for match in find(graph, rule))


def _without_outer_frames(figure: Figure) -> Iterator[Figure]:
    """A line cannot wrap inside a frame. So these forms do without ever more modules' frames."""
    (panel,) = figure.panels
    lost: list[str] = []
    while outer := [c for c in panel.clusters if c.kind == "block" and c.parent is None]:
        parents = {cluster.parent for cluster in panel.clusters}
        sizes = Counter(box.cluster for box in panel.boxes)
        gone = max(outer, key=lambda cluster: (cluster.key in parents, sizes[cluster.key]))
        if (gone.key not in parents and sizes[gone.key] < 8) or len(lost) == _MAX_LOST_FRAMES:
            return
        lost.append(gone.title.partition(" · ")[0])
        boxes = [replace(b, cluster=None) if b.cluster == gone.key else b for b in panel.boxes]
        kept = (cluster for cluster in panel.clusters if cluster is not gone)
        clusters = [replace(c, parent=None) if c.parent == gone.key else c for c in kept]
        panel = replace(panel, boxes=boxes, clusters=clusters)
        note = f"left out to fit: the frame around {first_few(lost, 4)}"
        yield replace(figure, panels=[panel], notes=[*figure.notes, note])


def _shapes_in_boxes(figure: Figure) -> Figure:
    """A narrower figure, in which a box states the shape that leaves it."""
    (panel,) = figure.panels
    shapes = {arrow.source: arrow.label for arrow in panel.arrows if arrow.label}
    boxes = [
        replace(box, lines=(*box.lines, f"→ {shapes[box.key]}")) if box.key in shapes else box
        for box in panel.boxes
    ]
    arrows = [replace(arrow, label="") for arrow in panel.arrows]
    return replace(figure, panels=[replace(panel, boxes=boxes, arrows=arrows)])
