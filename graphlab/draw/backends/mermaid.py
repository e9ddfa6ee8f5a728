"""Pictures as Mermaid diagrams, bare or in Markdown that a code host shows in a pull request."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, pairwise
from pathlib import Path

import networkx as nx

from graphlab._support.files import write_file
from graphlab._support.formatting import counted, visible
from graphlab.analysis.diff import Diff
from graphlab.draw import style
from graphlab.draw.figures import checked_figure
from graphlab.draw.figures.comparison import chosen_steps
from graphlab.draw.scene import Box, Figure, Panel
from graphlab.draw.viewer.inspector import text_diff, trace_summary
from graphlab.errors import GraphlabError
from graphlab.rewrite.trace import Step, Trace

MAX_STEPS = 20
# Mermaid's own defaults. A diagram cannot raise them, and one that is larger is not shown.
MAX_EDGES, MAX_CHARACTERS = 500, 50_000
_MAX_DIFF_LINES = 100  # a comment on a pull request has limited room
_MAX_OPS, _MAX_OPS_WITH_VARS = 200, 100  # of a program, which then stays within those

_SHAPES = {"op": "()", "fold": "[[]]", "weight": "[]", "remark": "[]", "gap": "[]"}
_LINKS = {"data": "-->", "operand": "-->", "after": "-.->", "gap": "-.->"}
_MERMAID_SYNTAX = re.compile(r"[!-+:-@\[-`{-~]|^[-\s]|(?<=\d)\.(?=\s)|(?<=\s)\s")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>&|~#$!@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=\S)")


def write_markdown(
    subject: object, path: Path, *, steps: Iterable[int] | slice | None = None, **options: object
) -> None:
    """Write Markdown with Mermaid in it, or a bare diagram if the name ends in `.mmd`."""
    is_architecture = options.get("view") == "architecture"
    if isinstance(subject, nx.MultiDiGraph) and not is_architecture:
        options.setdefault("limit", _MAX_OPS_WITH_VARS if options.get("vars") else _MAX_OPS)
    if path.suffix.lower() == ".mmd":
        if steps is not None and isinstance(subject, Trace):
            chosen = chosen_steps(subject, steps, MAX_STEPS)
            subject = Figure(parts=[checked_figure(step, {}) for step in chosen])
        text = figure_mermaid(checked_figure(subject, options), titled=True)
    elif isinstance(subject, Trace) and not is_architecture:
        text = "\n\n".join(_trace_blocks(subject, steps, options))
    else:
        text = "\n\n".join(_blocks(subject, checked_figure(subject, options), level=2))
    write_file(path, f"{text}\n")


def _trace_blocks(
    trace: Trace, wanted: Iterable[int] | slice | None, options: dict[str, object]
) -> Iterator[str]:
    steps = chosen_steps(trace, wanted, MAX_STEPS)
    title = str(options.pop("title", "Rewrites"))
    yield f"## {_markdown(title)}"
    yield trace_summary(trace)
    if trace.verdict is not None:
        yield from (_markdown(line.strip()) for line in str(trace.verdict).splitlines())
    if len(trace):
        rows = (f"| {_markdown(rule)} | {times:,} |" for rule, times in trace.counts().items())
        yield "\n".join(("| Rule | Steps |", "| --- | ---: |", *rows))
    else:
        yield "No rewrite applied, so the program is unchanged."
    if trace.notes:
        yield "\n".join(f"- {_markdown(note)}" for note in trace.notes)
    if len(steps) < len(trace):
        yield f"Shown below: {len(steps):,} of the {counted(len(trace), 'step')}."
    for step in steps:
        yield from _blocks(step, checked_figure(step, options), level=3)


def _blocks(subject: object, figure: Figure, level: int) -> Iterator[str]:
    """The paragraphs of one figure. Each figure in it is a diagram of its own."""
    if figure.title:
        yield f"{'#' * level} {_markdown(figure.title)}"
    if figure.subtitle:
        yield _markdown(figure.subtitle)
    if figure.panels:
        yield _fenced("mermaid", figure_mermaid(Figure(panels=figure.panels, legend=figure.legend)))
    if isinstance(subject, Step) and (lines := text_diff(subject)):
        yield _fenced("diff", "\n".join(lines))
    for inner in figure.parts:
        yield from _blocks(None, inner, level + 1)
    if isinstance(subject, Diff) and subject:
        lines = str(subject).splitlines()
        if len(lines) > _MAX_DIFF_LINES:
            lines[_MAX_DIFF_LINES:] = [f"and {counted(len(lines) - _MAX_DIFF_LINES, 'more line')}"]
        yield _fenced("diff", "\n".join(lines))
    yield from map(_markdown, figure.notes)


def _fenced(language: str, text: str) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _markdown(text: str) -> str:
    r"""Text that Markdown shows as it is.

    >>> print(_markdown("fold_bn <b>*x*</b>"))
    fold_bn \<b\>\*x\*\</b\>
    """
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", visible(text))


def _label(*lines: str) -> str:
    """Text that Mermaid shows as it is: all that it could read as markup becomes an entity code.

    Lines end in real line breaks, since a `<br>` makes Mermaid decode the entities too early.

    >>> print(_label('+ a "b"', "<i>"))
    "#43; a #34;b#34;
    #60;i#62;"
    """

    def code(found: re.Match[str]) -> str:
        return f"#{160 if found[0].isspace() else ord(found[0])};"

    text = "\n".join(_MERMAID_SYNTAX.sub(code, visible(line)) for line in lines if line)
    return f'"{text or " "}"'


def figure_mermaid(figure: Figure, titled: bool = False) -> str:
    """A figure as one flowchart. Raises GraphlabError if it is more than Mermaid will show."""
    chart = _Chart()
    row = chart.figure(figure, titled)
    direction = "LR" if len(row) > 1 and figure.panels else "TB"
    lines = [f"flowchart {direction}", *(f"  {line}" for line in (*chart.lines, *chart.styles()))]
    text = "\n".join(lines)
    if chart.edges > MAX_EDGES or len(text) > MAX_CHARACTERS:
        raise GraphlabError(
            f"this diagram has {chart.edges:,} edges and {len(text):,} characters, but Mermaid "
            f"shows at most {MAX_EDGES} and {MAX_CHARACTERS:,}: draw a part, with around=, "
            "between= or a lower limit="
        )
    return text


class _Chart:
    """Collects the statements. Ids are generated, so a name is only ever a label."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges = 0
        self._ids = (f"n{number}" for number in count())
        self._looks: dict[str, list[str]] = defaultdict(list)

    def styles(self) -> Iterator[str]:
        yield f"linkStyle default stroke:{style.FAINT}"  # a dark theme's own would vanish on white
        for number, (look, members) in enumerate(self._looks.items()):
            yield f"classDef look{number} {look}"
            yield f"class {','.join(members)} look{number}"

    def figure(self, figure: Figure, titled: bool) -> list[str]:
        """Add a figure, and return the ids of the frames at its top level."""
        heading = " · ".join(filter(None, (figure.title, figure.subtitle)))
        if titled and heading:
            frame = self._open(heading, style.PAPER, style.PAPER, style.INK)
            self.lines.append(f"direction {'LR' if figure.panels else 'TB'}")
            self.figure(figure, titled=False)
            self.lines.append("end")
            return [frame]
        row = [self._panel(panel) for panel in figure.panels]
        row += (frame for inner in figure.parts for frame in self.figure(inner, titled=True))
        if figure.legend or figure.notes:
            keys = [Box(text, "remark", text, fill=fill or None) for fill, text in figure.legend]
            row.append(self._panel(Panel(boxes=keys, notes=figure.notes), direction="LR"))
        # Links that cannot be seen keep the frames in order.
        self.lines += (f"{first} ~~~ {second}" for first, second in pairwise(row))
        self.edges += len(row[1:])
        return row or [self._box(Box("", "gap", "nothing to show"))]

    def _open(self, title: str, fill: str, stroke: str, ink: str) -> str:
        frame = next(self._ids)
        self.lines.append(f"subgraph {frame}[{_label(title)}]")
        self._looks[f"fill:{fill},stroke:{stroke},color:{ink}"].append(frame)
        return frame

    def _panel(self, panel: Panel, direction: str = "TB") -> str:
        frame = self._open(panel.title, style.PAPER, style.FRAME, style.MUTED)
        self.lines.append(f"direction {direction}")
        ids: dict[str, str] = {}
        self._members(panel, None, ids)
        for arrow in panel.arrows:
            link = _LINKS[arrow.kind] + (f"|{_label(arrow.label)}|" if arrow.label else "")
            self.lines.append(f"{ids[arrow.source]} {link} {ids[arrow.target]}")
        self.edges += len(panel.arrows)
        for note in panel.notes:
            self._box(Box("", "gap", note))
        self.lines.append("end")
        return frame

    def _members(self, panel: Panel, inside: str | None, ids: dict[str, str]) -> None:
        ids |= {box.key: self._box(box) for box in panel.boxes if box.cluster == inside}
        for cluster in panel.clusters:
            if cluster.parent == inside:
                self._open(cluster.title, *style.CLUSTERS[cluster.kind])
                self._members(panel, cluster.key, ids)
                self.lines.append("end")

    def _box(self, box: Box) -> str:
        name, shape = next(self._ids), _SHAPES.get(box.kind, "([])")
        half = len(shape) // 2
        self.lines.append(f"{name}{shape[:half]}{_label(*box.text)}{shape[half:]}")
        fill, stroke, ink = style.box_colors(box)
        look = f"fill:{fill},stroke:{stroke},color:{ink}"
        if box.kind == "gap":
            look = f"fill:{style.PAPER},stroke:none,color:{style.FAINT}"
        self._looks[look + ",stroke-dasharray:4 3" * box.is_dashed].append(name)
        return name
