"""The child process of a survey, which examines one model for each request."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from graphlab.errors import GraphlabError, cause_of
from graphlab.formats import owner_of
from graphlab.io import load
from graphlab.ir.graph import Graph
from graphlab.rewrite.api import apply
from graphlab.rewrite.explain import explain
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.registry import PassLike
from graphlab.zoo.rows import Miss, Row, stamps


def examine(row: Row, passes: Sequence[PassLike], verifying: bool) -> None:
    """Fill in a row."""
    owner = owner_of(row.path) if row.path.is_file() else None
    row.files = stamps([row.path, *(owner.weight_files(row.path) if owner else ())])
    trace = apply(load(row.path), *passes, inplace=True)
    row.counts = dict(trace.counts())
    if verifying:
        from graphlab.analysis.verify import verify

        verdict = verify(trace)
        row.ok, row.verdict, row.blamed = verdict.ok, str(verdict), verdict.rule
        if verdict.step is not None:
            from graphlab.draw.export import to_svg

            with suppress(GraphlabError):  # the verdict counts without its picture
                row.picture = to_svg(trace[verdict.step])
    row.misses = _near_misses(trace.result, passes)


def _near_misses(graph: Graph, passes: Sequence[PassLike]) -> list[Miss]:
    found: dict[tuple[str, str], Miss] = {}
    for given in passes:
        for near in _explained(graph, given):
            if near.matched:  # or it only says that this format has no such op
                miss = Miss(near.rule.name, near.reason, 0, near.message)
                first = found.get(miss.kind, miss)
                found[miss.kind] = first._replace(places=first.places + near.count)
    return list(found.values())


def _explained(graph: Graph, given: PassLike) -> Iterator[NearMiss]:
    if isinstance(given, list | tuple):
        for item in given:
            yield from _explained(graph, item)
    else:
        with suppress(GraphlabError):  # a pass that is written by hand has no pattern
            yield from explain(graph, given)


def _follow_parent(parent: int) -> None:
    """A parent that is killed cannot stop an endless loop."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main() -> None:
    """Answer until the parent leaves."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a rule or a runtime prints must not mix with the answers
    threading.Thread(target=_follow_parent, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError):
        while True:
            path, folders, passes, verifying = pickle.load(sys.stdin.buffer)
            sys.path += [folder for folder in folders if folder not in sys.path]
            row = Row(Path(path))
            try:
                examine(row, pickle.loads(passes), verifying)
            except Exception as error:
                row.error = cause_of(error)
            pickle.dump(row, answers)
            answers.flush()


if __name__ == "__main__":
    main()
