"""Runs Graphviz in a child process, where a crash or a hang costs only one picture."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from subprocess import CalledProcessError, TimeoutExpired, run

from graphlab._support.child import Child
from graphlab.draw.layout import worker
from graphlab.errors import GraphlabError

TIME_LIMIT = 120.0
_CHILD: ContextVar[Child] = ContextVar("child")


def is_bundled() -> bool:
    """Whether pygraphviz is there. Without it, only `run_apart` works."""
    return find_spec("pygraphviz") is not None


def is_available() -> bool:
    """Whether there is any Graphviz."""
    return is_bundled() or shutil.which("dot") is not None


@contextmanager
def one_child() -> Iterator[Child]:
    """Have all layouts in this block share a process, which takes longer to start than most do."""
    if (child := _CHILD.get(None)) is not None:
        yield child
        return
    child = Child("Graphviz", [worker.__file__], {})
    token = _CHILD.set(child)
    try:
        yield child
    finally:
        _CHILD.reset(token)
        child.stop()


def run_apart(source: str) -> bytes | None:
    """The layout of a DOT graph as Graphviz's JSON. None if that fails or takes too long."""
    try:
        if is_bundled():
            with one_child() as child:
                return bytes(child.ask(source, TIME_LIMIT))
        command, data = ["dot", "-Tjson0"], source.encode()
        return run(command, input=data, capture_output=True, timeout=TIME_LIMIT, check=True).stdout
    except (GraphlabError, CalledProcessError, TimeoutExpired):
        return None
