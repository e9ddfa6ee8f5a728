"""`gl.survey`: on which models do some passes fire, where do they nearly, and do they break any?

Whatever the executor, each task hands its model to a child process. So a crash of the runtime or
an endless loop costs one row, and never a worker.
"""

from __future__ import annotations

import mimetypes
import os
import platform
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple
from uuid import uuid4

import cloudpickle

from graphlab._support.child import Child
from graphlab._support.files import PathLike
from graphlab._support.progress import working
from graphlab.errors import GraphlabError, cause_of
from graphlab.formats import all_formats
from graphlab.io import TEXT_SUFFIX
from graphlab.rewrite.registry import PassLike
from graphlab.zoo.rows import Row

_Thread = tuple[str, int, int]  # with its host and its process
_Task = Future[tuple[Row, _Thread]]

TIME_LIMIT = 600.0  # seconds for one model
ABANDONED = "the executor gave up on it"
_FIRST_TASKS = 32  # for an executor whose size is not known yet
_TASKS_A_THREAD = 4
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_SILENCE = 10.0  # seconds with no answer after which the executor is tested
_PATIENCE = 5.0  # seconds that a child waits for more, since a cluster is not told of a run's end
# By run, as a child keeps the modules that rules imported, which may have changed since.
_idle: dict[str, list[Child]] = {}
_busy: dict[Child, str] = {}
_last_used: dict[str, float] = {}


class _Job(NamedTuple):
    """All that a task needs, apart from its model."""

    run: str
    folders: list[str]  # to import from
    passes: bytes
    verify: bool
    timeout: float


def survey(
    paths: PathLike | Iterable[PathLike],
    *passes: PassLike,
    verify: bool = False,
    executor: Executor | None = None,
    timeout: float = TIME_LIMIT,
) -> list[Row]:
    """Run passes, by default `optimize`, on many models, and give a row for each, in order.

    A folder stands for all the models in it. A row has the `.path`, the `.counts` of steps by
    rule, near `.misses`, `.ok` as a verdict's, and the `.error` if the model could not be loaded,
    crashed the runtime or took more than `timeout` seconds. No model is changed. `executor` is any
    `concurrent.futures.Executor` that can see the files; by default all cores are used.

    >>> import graphlab as gl, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gl.save(gl.examples.mlp(), f"{folder}/mlp.onnx")
    ...     [(row.path.name, row.counts) for row in survey(folder, "gemm")]
    [('mlp.onnx', {'gemm': 3})]
    """
    models = models_in(paths)
    rows = examined(list(dict.fromkeys(models)), passes, verify, executor, timeout)
    found = {row.path: row for row in rows}
    return [found[path] for path in models]


def models_in(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The paths, with the models of each folder and its subfolders in the folder's place."""
    formats = list(all_formats())

    def is_model(file: Path) -> bool:
        suffix = file.suffix.lower()
        # A damaged model gets its row, unless its suffix is one that other files have too.
        is_telling = not mimetypes.guess_type(file)[0]
        if suffix == TEXT_SUFFIX or (is_telling and any(each.suffix == suffix for each in formats)):
            return True
        return any(each.sniff(file) for each in formats)

    models = []
    for given in paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]:
        if not isinstance(given, str | os.PathLike):
            raise GraphlabError(f"survey takes the paths of models or folders, not {paths!r:.80}")
        if not os.path.isdir(path := Path(given).expanduser()):
            models.append(path)
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            models += filter(is_model, files)
    return models


def examined(
    models: Sequence[Path],
    passes: Sequence[PassLike],
    verify: bool,
    executor: Executor | None,
    timeout: float,
    jobs: int | None = None,
) -> Iterator[Row]:
    """A row for each model, as it comes. At most `jobs` run at once; here by default one a core.

    Tasks that wait cost memory, so the executor holds only a few for each of its threads.
    """
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise GraphlabError(f"the timeout is a positive number of seconds, not {timeout!r}")
    try:
        pickled = cloudpickle.dumps(list(passes) or ["optimize"])
    except Exception as error:
        raise GraphlabError(f"the passes cannot be sent to a worker: {cause_of(error)}") from error
    folders = [*map(os.path.abspath, sys.path)]
    job = _Job(uuid4().hex, folders, pickled, verify, min(timeout, threading.TIMEOUT_MAX))
    todo, done = iter(models), 0
    waiting: dict[_Task, Path] = {}
    finished: SimpleQueue[_Task] = SimpleQueue()
    threads: set[_Thread] = set()  # no executor tells its size, but its answers do
    with ExitStack() as stack, working(lambda: f"surveying: {done:,} of {len(models):,} models"):
        stack.callback(_stop_idle, job.run)
        if executor is None:  # the pool holds the limit, with its next tasks at hand
            executor, jobs = stack.enter_context(ThreadPoolExecutor(jobs or _cores())), None
        stack.callback(_abandon, job.run, waiting)
        while True:
            most = jobs or max(_FIRST_TASKS, _cores(), _TASKS_A_THREAD * len(threads))
            for path in islice(todo, most - len(waiting)):
                waiting[future := _submitted(executor, job, path)] = path
                future.add_done_callback(finished.put)
            if not waiting:
                return
            if (task := _next_finished(finished, executor)) is None:
                yield from (Row(path, error=ABANDONED) for path in chain(waiting.values(), todo))
                waiting.clear()  # Dask would print a traceback for each that is cancelled
                return
            path, done = waiting.pop(task), done + 1
            try:
                row, thread = task.result()
                threads.add(thread)
            except CancelledError:
                row = Row(path, error=ABANDONED)
            except Exception as error:
                row = Row(path, error=cause_of(error))
            yield replace(row, path=path)


def _next_finished(finished: SimpleQueue[_Task], executor: Executor) -> _Task | None:
    """None if the executor broke: a lost cluster ends no more tasks, and refuses new ones."""
    while True:
        with suppress(Empty):
            return finished.get(timeout=_SILENCE)
        try:
            executor.submit(int)
        except Exception:
            return None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _submitted(executor: Executor, job: _Job, path: Path) -> _Task:
    try:
        return executor.submit(partial(_examine, job), path.absolute())
    except Exception as error:  # the executor broke, and the rows so far still count
        failed: _Task = Future()
        failed.set_exception(GraphlabError(f"{ABANDONED}: {error}"))
        return failed


def _examine(job: _Job, path: Path) -> tuple[Row, _Thread]:
    try:
        child = _idle[job.run].pop()
    except LookupError:
        home = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        child = Child("the work on it", ["-m", "graphlab.zoo.worker"], _ONE_THREAD | home)
    _busy[child] = job.run
    try:
        row: Row = child.ask((path, job.folders, job.passes, job.verify), job.timeout)
        return row, (platform.node(), os.getpid(), threading.get_ident())
    finally:
        _last_used[job.run] = time.monotonic()
        del _busy[child]
        _idle.setdefault(job.run, first := list[Child]()).append(child)
        if _idle.get(job.run) is first:
            threading.Thread(target=_stop_when_over, args=[job.run], daemon=True).start()


def _abandon(run: str, futures: Iterable[_Task]) -> None:
    """After an interrupt, nobody should wait for the models that are under way."""
    for future in futures:
        future.cancel()
    for child, own in _busy.copy().items():
        if own == run and (process := child.process):
            process.kill()


def _stop_when_over(run: str) -> None:
    while run in _busy.copy().values() or _last_used[run] + _PATIENCE > time.monotonic():
        time.sleep(_PATIENCE)
    _stop_idle(run)


def _stop_idle(run: str) -> None:
    children = _idle.pop(run, [])
    with suppress(IndexError):  # one by one, as a task may be taking one too
        while True:
            children.pop().stop()
