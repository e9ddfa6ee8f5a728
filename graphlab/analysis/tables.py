"""A few sentences, a table and notes, for a terminal or a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from graphlab._support.formatting import visible

Cells = Sequence[tuple[str, ...]]  # the heading, then the rows


def table_text(lead: Sequence[str], cells: Cells, aligns: str, notes: Sequence[str]) -> str:
    """As plain text. `aligns` has a `<` or a `>` for each column."""
    cells = [tuple(map(visible, row)) for row in cells]
    widths = [max(map(len, column)) for column in zip(*cells)]
    rows = ["  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths)) for row in cells]
    parts = map(visible, lead), map(str.rstrip, rows), (f"note: {visible(n)}" for n in notes)
    return "\n\n".join(filter(None, map("\n".join, parts)))


def table_html(lead: Sequence[str], cells: Cells, aligns: str, notes: Sequence[str]) -> str:
    """As HTML, in which a model's names stay text."""
    sides = [{"<": "left", ">": "right"}[align] for align in aligns]

    def row(texts: tuple[str, ...], tag: str) -> str:
        styled = (f'style="text-align:{s}">{escape(visible(t))}' for s, t in zip(sides, texts))
        return f"<tr>{''.join(f'<{tag} {cell}</{tag}>' for cell in styled)}</tr>"

    rows = "".join(row(texts, "td" if number else "th") for number, texts in enumerate(cells))
    before = "".join(f"<p>{escape(visible(line))}</p>" for line in lead)
    after = "".join(f"<p>Note: {escape(visible(note))}</p>" for note in notes)
    return f'<div class="tex2jax_ignore">{before}<table>{rows}</table>{after}</div>'
