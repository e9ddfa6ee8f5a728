"""Writes a survey's rows as CSV and as one page, a row at a time."""

from __future__ import annotations

import csv
from base64 import b64encode
from collections.abc import Iterable, Iterator
from html import escape
from io import StringIO
from itertools import takewhile
from pathlib import Path

from graphlab._support.files import replacing
from graphlab._support.formatting import counted, visible
from graphlab.zoo.journal import Journal
from graphlab.zoo.rows import Row
from graphlab.zoo.totals import Totals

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


def write_csv(path: Path, rows: Iterable[Row], totals: Totals) -> None:
    """A line for each model, and a column for each rule."""
    with replacing(path) as (file,):
        file.write(_csv_line(["path", "status", "detail", "near misses", *totals.rules]))
        for row in rows:
            cells = row.path, row.status, row.error or row.verdict, row.near_places().total()
            file.write(_csv_line([*cells, *(row.counts.get(rule, 0) for rule in totals.rules)]))


def _csv_line(cells: Iterable[object]) -> bytes:
    def text(cell: object) -> str:  # a spreadsheet would run it as a formula
        safe = visible(str(cell))
        return f"'{safe}" if safe.lstrip().startswith(("=", "+", "-", "@")) else safe

    csv.writer(line := StringIO()).writerow(map(text, cells))
    return line.getvalue().encode()


def write_page(path: Path, journal: Journal, totals: Totals) -> None:
    """Rules by models, the commonest reasons for near misses, and each wrong step drawn."""
    with replacing(path) as (file,):
        file.writelines(f"{part}\n".encode() for part in _page(journal, totals))


def _page(journal: Journal, totals: Totals) -> Iterator[str]:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    yield '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>graphlab survey</title>'
    yield f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    yield f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
    yield f"<h1>{_text(totals)}</h1>"
    rules = totals.rules
    header = ("Rule", "Fires on", "Steps", "Nearly fires on", "Places", "Breaks")
    yield from _table("Rules", header, (_rule_line(rule, totals) for rule in rules))
    reasons = ("Rule", "Models", "Places", "For example")
    yield from _table("The commonest near misses", reasons, _commonest_reasons(totals))
    lines = (_model_line(row, number, rules) for number, row in enumerate(journal.ranked()))
    yield from _table("Steps, by model and rule", ("Model", "Result", *map(_text, rules)), lines)
    faults = ((_text(r.path), _text(r.error or r.verdict)) for r in journal.rows() if r.is_in_doubt)
    yield from _table("Not checked", ("Model", "Cause"), faults)
    for number, row in enumerate(takewhile(lambda row: row.ok is False, journal.ranked())):
        shown = f"<p>{_text(row.verdict)}</p>"
        if row.picture:  # as an image, in which no script runs and no id clashes
            source = f"data:image/svg+xml;base64,{b64encode(row.picture.encode()).decode()}"
            shown = f'<img alt="{_text(row.verdict)}" src="{source}">'
        yield f'<h2 class="wrong" id="wrong-{number}">{_text(row.path)}</h2>{shown}'


def _rule_line(rule: str, totals: Totals) -> Iterator[str]:
    yield _text(rule)
    for tally in (totals.fired[rule], totals.missed[rule]):
        yield from (counted(tally.models, "model"), f"{tally.places:,}")
    broken = totals.broken[rule]
    yield f'<a class="wrong">{counted(broken, "model")}</a>' if broken else ""


def _model_line(row: Row, number: int, rules: Iterable[str]) -> Iterator[str]:
    link = f' href="#wrong-{number}"' if row.ok is False else ""
    yield from (_text(row.path), f'<a class="{row.status}"{link}>{row.status}</a>')
    places = row.near_places()
    for rule in rules:
        near = f" <small>({places[rule]:,} nearly)</small>" if places[rule] else ""
        yield f"{row.counts.get(rule, '')}{near}"


def _commonest_reasons(totals: Totals) -> Iterator[tuple[str, int, int, str]]:
    for kind, tally in sorted(totals.reasons.items(), key=lambda r: -r[1].places)[:MAX_REASONS]:
        yield _text(kind[0]), tally.models, tally.places, _text(totals.examples[kind])


def _table(title: str, header: Iterable[str], lines: Iterable[Iterable[object]]) -> Iterator[str]:
    """All cells are HTML already. With no lines there is no table."""
    body = ("".join(["<tr>", *(f"<td>{cell}</td>" for cell in line), "</tr>"]) for line in lines)
    if first := next(body, None):
        heads = "".join(f"<th>{name}</th>" for name in header)
        yield from (f"<h2>{title}</h2><table><thead><tr>{heads}</tr></thead>", first)
        yield from body
        yield "</table>"


def _text(value: object) -> str:
    return escape(visible(" ".join(str(value).splitlines())))
