"""Runs Graphviz. As a script, it is the child process that lays out a big graph."""

from __future__ import annotations

import subprocess
import sys

TIME_LIMIT = 120.0


def run_here(source: str) -> bytes:
    """The layout of a DOT graph as Graphviz's JSON. It cannot be interrupted."""
    import pygraphviz

    graph = pygraphviz.AGraph(string=source)
    try:
        return bytes(graph.draw(format="json0", prog="dot"))
    finally:
        graph.close()


def run_apart(source: str, seconds: float) -> bytes | None:
    """`run_here` in a child process. None if that fails or takes too long."""
    # -P keeps this folder's modules from hiding those of the standard library.
    command = [sys.executable, "-P", __file__]
    try:
        done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


if __name__ == "__main__":
    sys.stdout.buffer.write(run_here(sys.stdin.read()))
