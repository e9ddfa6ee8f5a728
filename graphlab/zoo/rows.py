"""What a survey finds out about one model."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Miss(NamedTuple):
    """The places of one model at which a rule nearly fired for one reason."""

    rule: str
    reason: str
    places: int
    example: str


@dataclass
class Row:
    """One model. `ok` is as a verdict's, and None also if no verdict was asked for."""

    path: Path
    counts: dict[str, int] = field(default_factory=dict)  # the steps, by rule
    ok: bool | None = None
    error: str | None = None  # why the passes could not run
    verdict: str = ""
    misses: list[Miss] = field(default_factory=list)
    picture: str = ""  # the wrong step, as SVG
    files: dict[str, list[int]] = field(default_factory=dict)  # see `stamps`

    @property
    def status(self) -> str:
        """One or two words for a table."""
        if self.error is not None:
            return "error"
        unknown = "not verified" if self.verdict else ""
        return {True: "verified", False: "wrong", None: unknown}[self.ok]


def stamps(files: Iterable[str | Path]) -> dict[str, list[int]]:
    """The size and the time of each file, which tell whether a row still holds."""
    found = ((file, os.stat(file)) for file in map(os.path.abspath, files) if os.path.exists(file))
    return {file: [status.st_size, status.st_mtime_ns] for file, status in found}
