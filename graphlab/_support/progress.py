"""Shows that work goes on, once it has taken two seconds."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 2.0
_showing = threading.Lock()
_in_logs = False


@contextmanager
def working(label: str | Callable[[], str]) -> Iterator[None]:
    """Keep a line with the label and the time on standard error, in a terminal or a notebook.

    Where work is nested, only the outermost shows.
    """
    stream = sys.stderr
    in_notebook = type(stream).__module__.startswith("ipykernel")
    is_live = in_notebook or (stream is not None and stream.isatty())
    if not (is_live or _in_logs) or not _showing.acquire(blocking=False):
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def show() -> None:
        line, pause = "", PATIENCE
        while not done.wait(pause):
            text = f"{label() if callable(label) else label} ... {time.monotonic() - start:.0f} s"
            line = text.ljust(len(line))
            print(f"\r{line}" if is_live else f"{text}\n", end="", file=stream, flush=True)
            pause = 0.5 if is_live else 10
        if line and is_live:
            print(f"\r{' ' * len(line)}\r", end="", file=stream, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    try:
        thread.start()
        yield
    finally:
        done.set()
        _showing.release()
        thread.join()


def show_in_logs() -> None:
    """From now on a file or a pipe gets a line now and then too, as suits the command line."""
    global _in_logs
    _in_logs = True
