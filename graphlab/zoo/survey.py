"""`gl.survey`: on which models do some passes fire, where do they nearly, and do they break any?

Whatever the executor, each task hands its model to a child process. So a crash of the runtime or
an endless loop costs one row, and never a worker.
"""

from __future__ import annotations

import mimetypes
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import cloudpickle

from graphlab._support.child import Child
from graphlab._support.files import PathLike
from graphlab._support.progress import working
from graphlab.errors import GraphlabError, cause_of
from graphlab.formats import all_formats
from graphlab.io import TEXT_SUFFIX
from graphlab.rewrite.registry import PassLike
from graphlab.zoo.rows import Row

TIME_LIMIT = 600.0  # seconds for one model
MAX_WAITING = 1024  # tasks that an executor holds at once, so that memory does not grow
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_idle: list[Child] = []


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
    found = {row.path: row for row in examined(models, passes, verify, executor, timeout)}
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
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not (path := path.expanduser()).is_dir():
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
    """A row for each model, as it comes. With no executor, `jobs` run at once, or one a core."""
    try:
        pickled = cloudpickle.dumps(list(passes) or ["optimize"])
    except Exception as error:
        raise GraphlabError(f"the passes cannot be sent to a worker: {cause_of(error)}") from error
    task = partial(_examine, [*map(os.path.abspath, sys.path)], pickled, verify, timeout)
    todo, done = iter(dict.fromkeys(models)), 0
    waiting: dict[Future[Row], Path] = {}
    with ExitStack() as stack, working(lambda: f"surveying: {done:,} of {len(models):,} models"):
        stack.callback(_stop_idle)
        executor = executor or stack.enter_context(ThreadPoolExecutor(jobs or os.cpu_count()))
        stack.callback(lambda: [future.cancel() for future in waiting])
        while True:
            for path in islice(todo, MAX_WAITING - len(waiting)):
                waiting[_submitted(executor, task, path)] = path
            if not waiting:
                return
            for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                path, done = waiting.pop(future), done + 1
                if failure := future.exception():
                    yield Row(path, error=cause_of(failure))
                else:
                    yield replace(future.result(), path=path)


def _submitted(executor: Executor, task: partial[Row], path: Path) -> Future[Row]:
    try:
        return executor.submit(task, path.absolute())
    except RuntimeError as error:  # the executor broke, and the rows so far still count
        failed: Future[Row] = Future()
        failed.set_exception(error)
        return failed


def _examine(folders: list[str], passes: bytes, verify: bool, timeout: float, path: Path) -> Row:
    try:
        child = _idle.pop()
    except IndexError:
        home = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        child = Child("the work on it", ["-m", "graphlab.zoo.worker"], _ONE_THREAD | home)
    try:
        row: Row = child.ask((path, folders, passes, verify), timeout)
        return row
    finally:
        _idle.append(child)


def _stop_idle() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):  # a forked worker must not talk to its parent's children
    os.register_at_fork(after_in_child=_idle.clear)
