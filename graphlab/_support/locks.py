"""Locks on folders, so that no load or save sees half of another save."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


class _Held(threading.local):
    folders: frozenset[str] = frozenset()


_held = _Held()


@contextmanager
def locked(folders: Iterable[Path], *, shared: bool = False) -> Iterator[None]:
    """Keep other threads and processes out. A folder that cannot be locked is passed over."""
    before = _held.folders
    wanted = {os.path.realpath(folder) for folder in folders} - before
    with ExitStack() as stack:
        for folder in sorted(wanted):  # one order for all, so none waits in a circle
            with suppress(OSError, NotImplementedError):
                stack.enter_context(_lock(folder, shared))
        _held.folders = before | wanted
        try:
            yield
        finally:
            _held.folders = before


@contextmanager
def _lock(folder: str, shared: bool) -> Iterator[None]:
    if sys.platform == "win32":
        from filelock import FileLock

        path = os.path.join(folder, ".graphlab.lock")
        # FileLock would make a missing folder, and wait for ever in one that it cannot write to.
        with suppress(FileExistsError):
            open(path, "x").close()
        try:
            with FileLock(path):
                yield
        finally:
            with suppress(OSError):  # Windows keeps it while another holds it
                os.unlink(path)
    else:
        import fcntl

        # Unlike a lock file, this leaves nothing behind and works in a read-only folder.
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child may share it
            yield
