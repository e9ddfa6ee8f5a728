"""What the command line prints. A model's text is printed as text, never as markup."""

from __future__ import annotations

import errno
import io
import os
import re
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO, cast

from graphlab._support.formatting import counted, visible

if TYPE_CHECKING:
    from graphlab.rewrite.trace import Step, Trace

_NARROWEST = 30  # columns that are worth wrapping into


def say(text: object = "", *, error: bool = False) -> None:
    """Print, with control characters spelled out."""
    safe = "\n".join(map(visible, str(text).split("\n")))
    print(safe, file=sys.stderr if error else sys.stdout)


def say_source(text: str) -> None:
    """Print text that is opened again as UTF-8, which a pipe or a file on Windows would not get."""
    if hasattr(sys.stdout, "reconfigure") and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    say(text)


def _wrapped(line: str, start: int) -> str:
    """A line whose text from `start` on stays in that column. Logs and pipes get whole lines."""
    room = shutil.get_terminal_size().columns - start
    if not sys.stdout.isatty() or room < _NARROWEST:
        return line
    parts = textwrap.wrap(line[start:], room, break_long_words=False, break_on_hyphens=False)
    return line[:start] + f"\n{' ' * start}".join(parts)


def table(rows: list[tuple[str, ...]]) -> str:
    """Rows as aligned columns. Cells that are numbers line up on the right; the last wraps."""
    rows = [tuple(map(visible, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]

    def line(row: tuple[str, ...]) -> str:
        cells = (c.rjust(w) if c.isdigit() else c.ljust(w) for c, w in zip(row, widths))
        text = f"  {'  '.join(cells)}".rstrip()
        return text if row[-1].isdigit() else _wrapped(text, 2 * len(row) + sum(widths[:-1]))

    return "\n".join(map(line, rows))


def summary(trace: Trace, before: Counter[str]) -> str:
    """What a run did: each rule with its count, then the op types whose counts changed."""
    from graphlab.ir.graph import op_counts

    after = op_counts(trace.result)
    lines = [f"{counted(len(trace), 'step')}: {counted(before.total(), 'op')} → {after.total():,}"]
    if trace:
        first = {step.rule: step for step in reversed(trace)}
        lines.append(
            table([(str(n), r, _purpose(first[r], trace)) for r, n in trace.counts().items()])
        )
    if changed := [op for op in before | after if before[op] != after[op]]:
        changed.sort(key=lambda op: (after[op] - before[op], op))
        lines += ["ops", table([(op, str(before[op]), "→", str(after[op])) for op in changed])]
    return "\n".join([*lines, *(f"note: {visible(note)}" for note in trace.notes)])


def first_sentence(text: str) -> str:
    """The start of a description, up to its first full stop."""
    return re.split(r"(?<=\.)\s", " ".join(text.split()), maxsplit=1)[0]


def _purpose(step: Step, trace: Trace) -> str:
    from graphlab._support.plugins import BUILT_IN, load_plugin
    from graphlab.ir.dialect import dialect_of
    from graphlab.rewrite.registry import built_in_rules

    is_pass = step.definition is None and step.pass_name in BUILT_IN["passes"]
    rule = load_plugin("passes", step.pass_name) if is_pass else step.definition
    rule = rule or built_in_rules(dialect_of(trace.result)).get(step.pass_name)
    return first_sentence(getattr(rule, "description", ""))


class _Outlet:
    """A standard stream that goes quiet when its reader leaves, as `head` does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._unless_closed(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._unless_closed(self._stream.flush)

    def _unless_closed(self, method: Callable[..., object], *args: str) -> None:
        try:
            method(*args)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' word
                raise
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def outlet(stream: TextIO | None) -> TextIO:
    """A standard stream that no text and no reader can make fail."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return cast(TextIO, _Outlet(stream or io.StringIO()))
