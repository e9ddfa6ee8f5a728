"""Writes the figures into docs/performance.md, between its markers, and draws the chart."""

from __future__ import annotations

import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import Comparison, Table, amount

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "performance.md"


def compared(rows: list[Comparison]) -> Table:
    table: Table = [("Work", "graphlab", "Peer", "Its figure", "Ratio")]
    for row in rows:
        ours, theirs = amount(row.ours, row.unit), amount(row.theirs, row.unit)
        table.append((row.work, ours, row.peer, theirs, f"{row.ratio:.3g}×"))
    return table


def markdown(table: Table) -> str:
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def write_section(name: str, text: str) -> None:
    section = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, count = section.subn(
        lambda found: f"{found[1]}{text}\n{found[2]}", PAGE.read_text("utf-8")
    )
    if count != 1:
        raise SystemExit(f"{PAGE} needs one section marked <!-- {name} -->")
    PAGE.write_text(page, "utf-8")


def draw_chart(rows: list[Comparison]) -> None:
    """Time for each op, for the rewrites in place: equal bars across sizes mean linear time."""
    shown = [row for row in rows if row.work.endswith("in place")][::-1]
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    thousands = [int(re.findall(r"(\d+)k ops", row.work)[0]) for row in shown]
    for offset, side, label, colour in (
        (0.2, "ours", "graphlab, with history", "#2563eb"),
        (-0.2, "theirs", "the faster of inductor and onnxscript", "#9ca3af"),
    ):
        widths = [getattr(row, side) * 1000 / size for row, size in zip(shown, thousands)]
        bars = axes.barh(
            [i + offset for i in range(len(shown))], widths, 0.38, label=label, color=colour
        )
        if side == "ours":
            axes.bar_label(
                bars, [f"{row.ratio:.1f}× as fast" for row in shown], padding=4, fontsize=8
            )
    labels = [row.work.replace("`", "").removesuffix(", in place") for row in shown]
    axes.set_yticks(range(len(shown)), labels)
    axes.set_xlabel("CPU time for each op of the graph (µs); shorter is better")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    (DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(DOCS / "images" / "rewriting.png", dpi=130)
