"""`graphlab survey`: passes over folders of models."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import click

import graphlab as gl
from graphlab._support.files import write_file
from graphlab.cli import options
from graphlab.cli.options import argument, option
from graphlab.cli.rewriting import pipeline_of
from graphlab.cli.terminal import say, table
from graphlab.errors import GraphlabError, reporting

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from graphlab.zoo.rows import Row

_MAX_LISTED = 40


@argument("paths", nargs=-1, required=True, metavar="FOLDER...", about="Folders, or models.")
@options.passes
@options.rules
@option("--verify", is_flag=True, help="Check each step in the runtime.")
@options.output("folder", default="graphlab-survey", help="The folder for the rows.")
@option("--timeout", type=options.NonNegative(), default=600, help="Seconds for one model.")
@option("--jobs", type=click.IntRange(1), help="Models at once; else one a core.")
@option("--scheduler", metavar="ADDRESS", help="A Dask cluster.")
def survey(
    paths: Sequence[Path],
    passes: Sequence[str],
    rules: Sequence[Path],
    verify: bool,
    folder: Path,
    timeout: float,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Say on which models passes fire, where they nearly do, and whether they break any.

    No model is changed. A second run goes on where the first stopped.
    """
    from graphlab.zoo import output
    from graphlab.zoo.survey import ABANDONED, examined, models_in

    if missing := [path for path in paths if not path.exists()]:
        raise GraphlabError(f"{missing[0]}: there is no such file or folder")
    if not (models := list(dict.fromkeys(models_in(paths)))):
        raise GraphlabError(f"there is no model in {', '.join(map(str, paths))}")
    imported = set(sys.modules)
    pipeline = pipeline_of(passes, [gl.load_rules(path) for path in rules])
    homes = [path.resolve().parent for path in rules]
    sys.path += map(str, homes)  # the workers import a rule file's neighbours too
    files = (getattr(sys.modules[name], "__file__", None) for name in set(sys.modules) - imported)
    own = (Path(file) for file in files if file and os.path.isfile(file))
    neighbours = sorted(file for file in own if not set(homes).isdisjoint(file.parents))
    sources = [path.read_bytes() for path in (*rules, *neighbours)]
    job = sha256(repr((gl.__version__, passes, verify, sources)).encode()).hexdigest()[:16]

    journal = folder / "rows.jsonl"
    with reporting("read", journal):
        known = {row.path: row for row in output.finished_rows(journal, job)}
    found = {path: known[path] for path in models if path in known}
    if found:
        say(f"{len(found):,} of {len(models):,} rows are taken over from {journal}.")
    write_file(journal, "".join(output.json_line(row, job) for row in found.values()))
    todo = [path for path in models if path not in found]
    workers = nullcontext() if scheduler is None else _cluster(scheduler)
    with workers as executor, journal.open("a", encoding="utf-8") as lines:
        for row in examined(todo, pipeline, verify, executor, timeout, jobs):
            found[row.path] = row
            print(output.json_line(row, job), end="", file=lines, flush=True)
    rows = [found[path] for path in models]
    write_file(folder / "rows.csv", output.csv_text(rows))
    write_file(folder / "survey.html", output.page(rows))
    say(_table(rows))
    say(f"{output.headline(rows)}. See {folder / 'survey.html'}")
    if any(row.ok is False for row in rows):
        sys.exit(options.DIFFERS)
    # Neither a misspelt pass nor a missing runtime nor a lost cluster must pass as a success.
    if all(row.is_in_doubt for row in rows) or any(row.error == ABANDONED for row in rows):
        sys.exit(options.BAD_INPUT)


def _table(rows: Sequence[Row]) -> str:
    """The models that need a look come first, since a long list is cut."""
    ranked = sorted(rows, key=lambda row: row.urgency)
    lines: list[tuple[str, ...]] = []
    for row in ranked[:_MAX_LISTED]:
        steps = ", ".join(f"{rule} × {count}" for rule, count in row.counts.items())
        if places := sum(miss.places for miss in row.misses):
            steps = ", ".join(filter(None, [steps, f"{places:,} nearly"]))
        fault = row.error or (row.verdict if row.ok is not True else "")
        detail = fault.removeprefix(row.status).lstrip(": ") or steps or "unchanged"
        lines.append((str(row.path), row.status, detail.partition("\n")[0]))
    more = f"\n  and {len(rows) - _MAX_LISTED:,} more" if len(rows) > _MAX_LISTED else ""
    return table(lines) + more


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    try:
        from distributed import Client

        client = Client(scheduler)
    except ImportError as error:
        raise GraphlabError("--scheduler needs Dask: install the extra `dask`") from error
    except (OSError, ValueError) as error:
        raise GraphlabError(f"cannot reach the scheduler {scheduler}: {error}") from error
    with client:
        yield client.get_executor(pure=False)
