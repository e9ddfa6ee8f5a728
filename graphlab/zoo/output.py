"""Writes a survey's rows: as JSON lines while they come, and then as CSV and as one page."""

from __future__ import annotations

import csv
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from html import escape
from io import StringIO
from pathlib import Path

from graphlab._support.formatting import counted, visible
from graphlab.zoo.rows import Miss, Row, stamps

MAX_REASONS = 20
_STYLE = """
:root { color-scheme: light dark; font: 14px/1.45 system-ui, sans-serif }
body { margin: 2rem auto; max-width: 75rem; padding: 0 1rem }
h1 { font-size: 1.6rem }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #8884; padding: .3rem .6rem; text-align: left }
thead th { position: sticky; top: 0; background: Canvas }
.wrong, .error { color: light-dark(#b91c1c, #fca5a5); font-weight: 600 }
.verified { color: light-dark(#15803d, #86efac) }
.not.verified, small { color: light-dark(#6b7280, #9ca3af); white-space: nowrap }
img { max-width: 100%; background: white }
"""


def json_line(row: Row, job: str) -> str:
    """A row, with the digest of the passes that it is about."""
    return json.dumps({**asdict(row), "path": str(row.path), "job": job}) + "\n"


def finished_rows(file: Path, job: str) -> Iterator[Row]:
    """The rows of an earlier run of these passes that hold. Those in doubt get a new try."""
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(ValueError, TypeError, KeyError):  # a line that was cut short
            stored = json.loads(line)
            is_same_job = stored.pop("job") == job
            row = Row(**stored)
            row.path, row.misses = Path(row.path), [Miss(*miss) for miss in row.misses]
            if is_same_job and not row.is_in_doubt and stamps(row.files) == row.files:
                yield row


def rules_of(rows: Iterable[Row]) -> list[str]:
    """The rules that fired or nearly did, first those that fired on the most models."""
    fired: Counter[str] = Counter()
    for row in rows:
        fired.update({miss.rule: 0 for miss in row.misses} | dict.fromkeys(row.counts, 1))
    return [rule for rule, _ in fired.most_common()]


def headline(rows: Sequence[Row]) -> str:
    """The survey in one line."""
    statuses = Counter(row.status for row in rows)
    changed = sum(bool(row.counts) for row in rows)
    parts = [f"{changed:,} changed"]
    parts += (f"{statuses[s]:,} {s}" for s in ("wrong", "verified", "not verified") if statuses[s])
    parts += [counted(statuses["error"], "error")] * bool(statuses["error"])
    return f"{counted(len(rows), 'model')}: {', '.join(parts)}"


def csv_text(rows: Sequence[Row]) -> str:
    """A line for each model, and a column for each rule."""

    def text(cell: object) -> str:  # a spreadsheet would run it as a formula
        safe = visible(str(cell))
        return f"'{safe}" if safe.lstrip().startswith(("=", "+", "-", "@")) else safe

    rules, file = rules_of(rows), StringIO()
    writer = csv.writer(file)
    writer.writerow(["path", "status", "detail", "near misses", *map(text, rules)])
    for row in rows:
        cells = map(text, (row.path, row.status, row.error or row.verdict))
        places = sum(miss.places for miss in row.misses)
        writer.writerow([*cells, places, *(row.counts.get(rule, 0) for rule in rules)])
    return file.getvalue()


def page(rows: Sequence[Row]) -> str:
    """Rules by models, the commonest reasons for near misses, and each wrong step drawn."""
    rules, wrong = rules_of(rows), [row for row in rows if row.ok is False]
    parts = [f"<h1>{_text(headline(rows))}</h1>"]
    totals = ("Rule", "Fires on", "Steps", "Nearly fires on", "Places", "Breaks")
    parts += _table("Rules", totals, (_totals(rule, rows) for rule in rules))
    reasons = ("Rule", "Models", "Places", "For example")
    parts += _table("The commonest near misses", reasons, _reasons(rows)[:MAX_REASONS])
    ranked = sorted(rows, key=lambda row: row.urgency)  # so the wrong ones come first
    lines = (_line(row, number, rules) for number, row in enumerate(ranked))
    parts += _table("Steps, by model and rule", ("Model", "Result", *map(_text, rules)), lines)
    faults = ((_text(r.path), _text(r.error or r.verdict)) for r in rows if r.is_in_doubt)
    parts += _table("Not checked", ("Model", "Cause"), faults)
    for number, row in enumerate(ranked[: len(wrong)]):
        shown = f"<p>{_text(row.verdict)}</p>"
        if row.picture:  # as an image, in which no script runs and no id clashes
            source = f"data:image/svg+xml;base64,{b64encode(row.picture.encode()).decode()}"
            shown = f'<img alt="{_text(row.verdict)}" src="{source}">'
        parts.append(f'<h2 class="wrong" id="wrong-{number}">{_text(row.path)}</h2>{shown}')
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>graphlab survey</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>\n'
    ) + "\n".join(parts)


def _places(row: Row, rule: str) -> int:
    return sum(miss.places for miss in row.misses if miss.rule == rule)


def _totals(rule: str, rows: Sequence[Row]) -> Iterator[str]:
    yield _text(rule)
    for counts in ([r.counts.get(rule, 0) for r in rows], [_places(r, rule) for r in rows]):
        yield from (counted(sum(map(bool, counts)), "model"), f"{sum(counts):,}")
    broken = sum(row.blamed == rule for row in rows)
    yield f'<a class="wrong">{counted(broken, "model")}</a>' if broken else ""


def _line(row: Row, number: int, rules: Iterable[str]) -> Iterator[str]:
    link = f' href="#wrong-{number}"' * (row.ok is False)
    yield from (_text(row.path), f'<a class="{row.status}"{link}>{row.status}</a>')
    for rule in rules:
        near = f" <small>{places:,} nearly</small>" if (places := _places(row, rule)) else ""
        yield f"{row.counts.get(rule, '')}{near}"


def _reasons(rows: Iterable[Row]) -> list[tuple[str, int, int, str]]:
    alike: dict[tuple[str, str], list[Miss]] = {}
    for miss in (miss for row in rows for miss in row.misses):
        alike.setdefault(miss.kind, []).append(miss)
    totals = (
        (_text(rule), len(misses), sum(miss.places for miss in misses), _text(misses[0].example))
        for (rule, _), misses in alike.items()
    )
    return sorted(totals, key=lambda total: -total[2])


def _table(title: str, header: Iterable[str], lines: Iterable[Iterable[object]]) -> Iterator[str]:
    """All cells are HTML already."""
    if body := [
        "".join(["<tr>", *(f"<td>{cell}</td>" for cell in line), "</tr>"]) for line in lines
    ]:
        heads = "".join(f"<th>{name}</th>" for name in header)
        yield from (f"<h2>{title}</h2><table><thead><tr>{heads}</tr></thead>", *body, "</table>")


def _text(value: object) -> str:
    return escape(visible(" ".join(str(value).splitlines())))
