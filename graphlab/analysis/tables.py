"""A few sentences, a table and notes, for a terminal or a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from itertools import starmap
from typing import NamedTuple

from graphlab._support.formatting import visible

Cells = Sequence[tuple[str, ...]]


def _html(cells: Cells, aligns: str, has_heading: bool = True) -> str:
    sides = [{"<": "left", ">": "right"}[align] for align in aligns]

    def row(number: int, texts: tuple[str, ...]) -> str:
        tag = "th" if has_heading and not number else "td"
        styled = (f'style="text-align:{s}">{escape(visible(t))}' for s, t in zip(sides, texts))
        return f"<tr>{''.join(f'<{tag} {cell}</{tag}>' for cell in styled)}</tr>"

    return f"<table>{''.join(starmap(row, enumerate(cells)))}</table>"


class Table(NamedTuple):
    """A model's names stay text in either form."""

    lead: Sequence[str]
    cells: Cells  # the heading, then the rows
    aligns: str  # a `<` or a `>` for each column
    notes: Sequence[str]
    figures: Cells = ()  # above the table: a name, a number and a remark in each row

    def text(self) -> str:
        """As plain text."""
        cells = [tuple(map(visible, row)) for row in self.cells]
        formats = [f"{a}{max(map(len, column))}" for a, column in zip(self.aligns, zip(*cells))]
        rows = ("  ".join(map(format, row, formats)).rstrip() for row in cells)
        width = max((len(number) for _, number, _ in self.figures), default=0)
        figures = (f"{name:<14}{n:>{width}}  {remark}".rstrip() for name, n, remark in self.figures)
        notes = (f"note: {visible(note)}" for note in self.notes)
        parts = map(visible, [*self.lead, *figures]), rows, notes
        return "\n\n".join(filter(None, map("\n".join, parts)))

    def bundle(self) -> dict[str, str]:
        """What a notebook shows."""
        parts = [f"<p>{escape(visible(line))}</p>" for line in self.lead]
        parts += [_html(self.figures, "<><", has_heading=False)] if self.figures else []
        parts.append(_html(self.cells, self.aligns))
        parts += (f"<p>Note: {escape(visible(note))}</p>" for note in self.notes)
        page = f'<div class="tex2jax_ignore">{"".join(parts)}</div>'
        return {"text/html": page, "text/plain": self.text()}


class Tabulated(ABC):
    """Mixin for a result that prints, and shows in a notebook, as its table."""

    @abstractmethod
    def table(self) -> Table:
        """What to show."""

    def __str__(self) -> str:
        return self.table().text()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self.table().bundle()
