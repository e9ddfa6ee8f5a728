"""`graphlab survey`: passes over folders of models."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

import graphlab as gl
from graphlab._support.files import check_writable
from graphlab.cli import options
from graphlab.cli.options import argument, option
from graphlab.cli.rewriting import flattened, pipeline_of
from graphlab.cli.terminal import say, table
from graphlab.errors import GraphlabError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from graphlab.rewrite.registry import PassLike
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
    from graphlab.zoo.journal import Journal
    from graphlab.zoo.survey import ABANDONED, examined, models_in
    from graphlab.zoo.totals import Totals

    if missing := [path for path in paths if not path.exists()]:
        raise GraphlabError(f"{missing[0]}: there is no such file or folder")
    if not (models := list(dict.fromkeys(models_in(paths)))):
        raise GraphlabError(f"there is no model in {', '.join(map(str, paths))}")
    pipeline, sources = _pipeline_with_sources(passes, rules)
    job = sha256(repr((gl.__version__, passes, verify, sources)).encode()).hexdigest()[:16]
    table_file, page_file = folder / "rows.csv", folder / "survey.html"
    for file in (table_file, page_file):
        check_writable(file)
    workers = nullcontext() if scheduler is None else _cluster(scheduler)
    with workers as executor, closing(Journal(folder / "rows.jsonl", job, models)) as journal:
        todo, is_lost = journal.missing(), False
        if taken := len(models) - len(todo):
            say(f"{taken:,} of {len(models):,} rows are taken over from {journal.path}.")
        for row in examined(todo, pipeline, verify, executor, timeout, jobs):
            journal.add(row)
            is_lost |= (row.error or "").startswith(ABANDONED)
        totals = Totals(journal.rows())
        output.write_csv(table_file, journal.rows(), totals)
        output.write_page(page_file, journal, totals)
        say(table([_line(row) for row in islice(journal.ranked(), _MAX_LISTED)]))
        is_any_checked = any(not row.is_in_doubt for row in journal.rows())
    if len(models) > _MAX_LISTED:
        say(f"  and {len(models) - _MAX_LISTED:,} more")
    items = flattened(pipeline)
    idle = (r for r in items if isinstance(r, gl.Rule) and not totals.fired[r.name].models)
    notes = [note for rule in idle if (note := _misspelling(rule))]
    say("\n".join([*notes, f"{totals}. See {page_file}"]))
    if totals.statuses["wrong"]:
        sys.exit(options.DIFFERS)
    # Neither a misspelt pass nor a missing runtime nor a lost cluster must pass as a success.
    if is_lost or not is_any_checked or len(notes) == len(items):
        sys.exit(options.BAD_INPUT)


def _pipeline_with_sources(
    passes: Sequence[str], rules: Sequence[Path]
) -> tuple[list[PassLike], list[bytes]]:
    """What to run, and the text of the rule files and of the neighbours that they import."""
    imported = set(sys.modules)
    pipeline = pipeline_of(passes, [gl.load_rules(path) for path in rules])
    homes = [path.resolve().parent for path in rules]
    sys.path += map(str, homes)  # the workers import a rule file's neighbours too
    files = (getattr(sys.modules[name], "__file__", None) for name in set(sys.modules) - imported)
    own = (Path(file) for file in files if file and os.path.isfile(file))
    neighbours = sorted(file for file in own if not set(homes).isdisjoint(file.parents))
    return pipeline, [path.read_bytes() for path in (*rules, *neighbours)]


def _misspelling(rule: gl.Rule) -> str | None:
    from graphlab.analysis.rules.words import Words

    words = Words(rule)
    return None if words.dialects() else f"note: {rule.name} never applied{words.misspelling()}"


def _line(row: Row) -> tuple[str, ...]:
    steps = [f"{rule} × {count}" for rule, count in row.counts.items()]
    if places := row.near_places().total():
        steps.append(f"{places:,} nearly")
    fault = row.error or (row.verdict if row.ok is not True else "")
    detail = fault.removeprefix(row.status).lstrip(": ") or ", ".join(steps) or "unchanged"
    return str(row.path), row.status, detail.partition("\n")[0]


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    try:
        import dask.config
        from distributed import Client

        # The client would keep its last thousand messages, with their tasks.
        dask.config.set({"distributed.admin.low-level-log-length": 0})
        client = Client(scheduler)
    except ImportError as error:
        raise GraphlabError("--scheduler needs Dask: install the extra `dask`") from error
    except (OSError, ValueError) as error:
        raise GraphlabError(f"cannot reach the scheduler {scheduler}: {error}") from error
    gc.set_threshold(700)  # Python's own, as Dask leaves cycles behind with each task
    with client:
        yield client.get_executor(pure=False)
