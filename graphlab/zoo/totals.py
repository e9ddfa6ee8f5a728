"""What a survey's rows add up to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from graphlab._support.formatting import counted
from graphlab.zoo.rows import Row


@dataclass
class Tally:
    """How many models something occurs in, and at how many places in all."""

    models: int = 0
    places: int = 0

    def add(self, places: int) -> None:
        self.models += 1
        self.places += places


class Totals:
    """Counts by status, by rule and by kind of near miss. No row is kept."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.changed = 0
        self.statuses: Counter[str] = Counter()
        self.broken: Counter[str | None] = Counter()
        self.fired: dict[str, Tally] = defaultdict(Tally)
        self.missed: dict[str, Tally] = defaultdict(Tally)
        self.reasons: dict[tuple[str, str], Tally] = defaultdict(Tally)  # by `Miss.kind`
        self.examples: dict[tuple[str, str], str] = {}
        for row in rows:
            self.changed += bool(row.counts)
            self.statuses[row.status] += 1
            self.broken[row.blamed] += 1
            for rule, steps in row.counts.items():
                self.fired[rule].add(steps)
            for rule, places in row.near_places().items():
                self.missed[rule].add(places)
            for miss in row.misses:
                self.reasons[miss.kind].add(miss.places)
                self.examples.setdefault(miss.kind, miss.example)
        # The rules that fired or nearly did, first those that fired on the most models.
        self.rules = sorted({**self.fired, **self.missed}, key=lambda r: -self.fired[r].models)

    def __str__(self) -> str:
        statuses, answers = self.statuses, ("wrong", "verified", "not verified")
        parts = [f"{self.changed:,} changed"]
        parts += (f"{statuses[status]:,} {status}" for status in answers if statuses[status])
        if statuses["error"]:
            parts.append(counted(statuses["error"], "error"))
        return f"{counted(statuses.total(), 'model')}: {', '.join(parts)}"
