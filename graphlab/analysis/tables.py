"""A few sentences, a table and notes, for a terminal or a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from graphlab._support.formatting import visible


class Table(NamedTuple):
    """A model's names stay text in either form."""

    lead: Sequence[str]
    cells: Sequence[tuple[str, ...]]  # the heading, then the rows
    aligns: str  # a `<` or a `>` for each column
    notes: Sequence[str]

    def text(self) -> str:
        """As plain text."""
        cells = [tuple(map(visible, row)) for row in self.cells]
        formats = [f"{a}{max(map(len, column))}" for a, column in zip(self.aligns, zip(*cells))]
        rows = ("  ".join(map(format, row, formats)).rstrip() for row in cells)
        parts = map(visible, self.lead), rows, (f"note: {visible(note)}" for note in self.notes)
        return "\n\n".join(filter(None, map("\n".join, parts)))

    def bundle(self) -> dict[str, str]:
        """What a notebook shows."""
        sides = [{"<": "left", ">": "right"}[align] for align in self.aligns]

        def row(texts: tuple[str, ...], tag: str) -> str:
            styled = (f'style="text-align:{s}">{escape(visible(t))}' for s, t in zip(sides, texts))
            return f"<tr>{''.join(f'<{tag} {cell}</{tag}>' for cell in styled)}</tr>"

        rows = "".join(row(texts, "td" if n else "th") for n, texts in enumerate(self.cells))
        before = "".join(f"<p>{escape(visible(line))}</p>" for line in self.lead)
        after = "".join(f"<p>Note: {escape(visible(note))}</p>" for note in self.notes)
        page = f'<div class="tex2jax_ignore">{before}<table>{rows}</table>{after}</div>'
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
