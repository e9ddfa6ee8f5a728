"""What a survey finds out about one model."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Miss(NamedTuple):
    """The places of one model at which a rule nearly fired for one reason."""

    rule: str
    reason: str
    places: int
    example: str

    @property
    def kind(self) -> tuple[str, str]:
        """What it has in common with those that differ only in names."""
        return self.rule, re.sub(r"'[^']*'", "", self.example)


@dataclass
class Row:
    """One model. `ok` is as a verdict's, and None also if no verdict was asked for."""

    path: Path
    counts: dict[str, int] = field(default_factory=dict)  # the steps, by rule
    ok: bool | None = None
    error: str | None = None  # why the passes could not run
    verdict: str = ""
    blamed: str | None = None  # the rule of the wrong step
    misses: list[Miss] = field(default_factory=list)
    picture: str = field(default="", repr=False)  # the wrong step, as SVG
    files: dict[str, list[int]] = field(default_factory=dict, repr=False)  # see `stamps`

    @property
    def urgency(self) -> int:
        """A sort key that puts first the models that need a look."""
        concerns = self.ok is False, self.error, self.is_in_doubt, self.counts, self.misses, True
        return next(rank for rank, concern in enumerate(concerns) if concern)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the question that was asked has no answer."""
        return self.status in ("error", "not verified")

    @property
    def status(self) -> str:
        """One or two words for a table."""
        if self.error is not None:
            return "error"
        unknown = "not verified" if self.verdict else ""
        return {True: "verified", False: "wrong", None: unknown}[self.ok]

    def near_places(self) -> Counter[str]:
        """At how many places each rule nearly fired."""
        places: Counter[str] = Counter()
        for miss in self.misses:
            places[miss.rule] += miss.places
        return places


def stamps(files: Iterable[str | Path]) -> dict[str, list[int]]:
    """The size and the time of each file, which tell whether a row still holds."""
    found: dict[str, list[int]] = {file: [] for file in map(os.path.abspath, files)}
    for file in found:
        with suppress(OSError):  # it stays listed, as a row ends when missing weights turn up
            status = os.stat(file)
            found[file] = [status.st_size, status.st_mtime_ns]
    return found
