"""Calls Graphviz. As a script, it is the child process that lays out big graphs."""

from __future__ import annotations

import pickle
import sys
from contextlib import suppress


def run_here(source: str) -> bytes:
    """The layout of a DOT graph as Graphviz's JSON. It cannot be interrupted."""
    import pygraphviz

    graph = pygraphviz.AGraph(string=source)
    try:
        return bytes(graph.draw(format="json0", prog="dot"))
    finally:
        graph.close()


if __name__ == "__main__":
    with suppress(EOFError):
        while True:
            pickle.dump(run_here(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
