"""Runs Graphviz. As a script, it is the child process that lays out a big graph."""

from __future__ import annotations

import shutil
import sys
from importlib.util import find_spec
from subprocess import TimeoutExpired, run

TIME_LIMIT = 120.0


def is_bundled() -> bool:
    """Whether pygraphviz is there. Without it, only `run_apart` works."""
    return find_spec("pygraphviz") is not None


def is_available() -> bool:
    """Whether there is any Graphviz."""
    return is_bundled() or shutil.which("dot") is not None


def run_here(source: str) -> bytes:
    """The layout of a DOT graph as Graphviz's JSON. It cannot be interrupted."""
    import pygraphviz

    graph = pygraphviz.AGraph(string=source)
    try:
        return bytes(graph.draw(format="json0", prog="dot"))
    finally:
        graph.close()


def run_apart(source: str) -> bytes | None:
    """`run_here` in a child process. None if that fails or takes too long."""
    # -P keeps this folder's modules from hiding those of the standard library.
    command = [sys.executable, "-P", __file__] if is_bundled() else ["dot", "-Tjson0"]
    try:
        done = run(command, input=source.encode(), capture_output=True, timeout=TIME_LIMIT)
    except TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


if __name__ == "__main__":
    sys.stdout.buffer.write(run_here(sys.stdin.read()))
