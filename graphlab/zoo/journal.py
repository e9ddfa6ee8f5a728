"""A survey's rows as JSON lines. They stay in their file, so memory does not grow with them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from graphlab._support.files import replacing
from graphlab.errors import reporting
from graphlab.zoo.rows import Miss, Row, stamps


class Journal:
    """The rows of these models. It starts with those of an earlier run of `job` that still hold.

    `job` is a digest of the passes and the options. Rows that were in doubt get a new try.
    """

    def __init__(self, path: Path, job: str, models: Sequence[Path]) -> None:
        self.path, self._job, self._models = path, job, models
        self._entries: dict[Path, tuple[int, int] | None] = dict.fromkeys(models)  # urgency, offset
        with replacing(path) as (self._file,):
            for row in self._earlier_rows():
                self.add(row)
        with reporting("write", path):
            self._file = path.open("r+b")

    def close(self) -> None:
        self._file.close()

    def add(self, row: Row) -> None:
        """Write a row at once, so that it outlasts a run that is killed."""
        line = json.dumps({**asdict(row), "path": str(row.path), "job": self._job})
        with reporting("write", self.path):
            self._entries[row.path] = row.urgency, self._file.seek(0, os.SEEK_END)
            self._file.write(f"{line}\n".encode())
            self._file.flush()

    def missing(self) -> list[Path]:
        """The models that have no row yet."""
        return [model for model in self._models if not self._entries[model]]

    def rows(self) -> Iterator[Row]:
        """The rows, in the order of the models."""
        return self._read(filter(None, self._entries.values()))

    def ranked(self) -> Iterator[Row]:
        """The rows, first those that need a look."""
        return self._read(sorted(filter(None, self._entries.values()), key=lambda entry: entry[0]))

    def _read(self, entries: Iterable[tuple[int, int]]) -> Iterator[Row]:
        for _, offset in entries:
            self._file.seek(offset)
            yield _parsed(self._file.readline(), self._job)

    def _earlier_rows(self) -> Iterator[Row]:
        with reporting("read", self.path), suppress(FileNotFoundError), self.path.open("rb") as old:
            for line in old:
                # A line may have been cut short or edited. Its model is then examined again.
                with suppress(ValueError, TypeError, LookupError, RecursionError):
                    row = _parsed(line, self._job)
                    if not self._entries[row.path] and _still_holds(row):
                        yield row


def _still_holds(row: Row) -> bool:
    # From another working folder, a relative path names another model.
    is_same_model = os.path.abspath(row.path) in row.files and stamps(row.files) == row.files
    return is_same_model and not row.is_in_doubt


def _parsed(line: bytes, job: str) -> Row:
    match json.loads(line):
        case {
            "job": str(own_job),
            "path": str(path),
            "counts": dict(counts),
            "ok": (bool() | None) as ok,
            "error": (str() | None) as error,
            "verdict": str(verdict),
            "blamed": (str() | None) as blamed,
            "misses": list(misses),
            "picture": str(picture),
            "files": dict(files),
        } if own_job == job:
            counts = {rule: int(count) for rule, count in counts.items()}
            misses = [Miss(str(a), str(b), int(places), str(c)) for a, b, places, c in misses]
            return Row(Path(path), counts, ok, error, verdict, blamed, misses, picture, files)
    raise ValueError("not a row of this job")
