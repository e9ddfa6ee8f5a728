"""Keeps an opened file readable, for weights that are read late, even after it is saved over."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from graphlab.errors import GraphlabError, reporting

_CHUNK = 256 << 10  # a larger one would be fresh memory each time, which is several times slower
_SMALL_FILE = 256 << 10

_open: set[weakref.ref[Source]] = set()  # unlike a WeakSet, it can be copied while threads add


class Source:
    """A file's bytes as they were when it was opened, even after a save replaces the file.

    Threads and forked processes may read at the same time.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lock = threading.RLock()
        self._whole: bytes | None = None
        with reporting("read", self.path):
            if self.path.exists() and not self.path.is_file():
                raise GraphlabError(f"cannot read {path}: it is a folder or a device")
            self._hold(open(path, "rb", buffering=0))  # noqa: SIM115 - lives as long as the weights
            self.size = self._status.st_size
            # A model with a file for each weight would otherwise use up the descriptors.
            if self.size <= _SMALL_FILE:
                self._whole = self.read(0, self.size)
                self._close()
            else:
                _leave_room_after(self._file.fileno())
                _open.add(weakref.ref(self, _open.discard))

    def _hold(self, file: IO[bytes]) -> None:
        self._file, self._status = file, os.fstat(file.fileno())
        self._close = weakref.finalize(self, file.close)

    def read(self, offset: int, length: int) -> bytes:
        """Exactly these bytes. Raises GraphlabError if the file does not hold them."""
        if offset < 0 or length < 0 or offset + length > self.size:
            raise GraphlabError(
                f"{self.path} is truncated: it has {self.size} bytes, not {offset + length}"
            )
        if self._whole is not None:
            return self._whole[offset : offset + length]
        pieces, end = [], offset + length
        with reporting("read", self.path), self._lock:
            while offset < end and (piece := _read_at(self._file, offset, end - offset)):
                pieces.append(piece)
                offset += len(piece)
            now = os.fstat(self._file.fileno())
            if (now.st_size, now.st_mtime_ns) != (self._status.st_size, self._status.st_mtime_ns):
                raise GraphlabError(f"{self.path} was changed since it was opened: load it again")
        if offset < end:
            raise GraphlabError(f"{self.path} is truncated: it ends at byte {offset}, not {end}")
        return b"".join(pieces)

    def copy_to(self, file: IO[bytes], offset: int, length: int) -> None:
        """Write a range to another file, a piece at a time."""
        for start in range(offset, offset + length, _CHUNK):
            file.write(self.read(start, min(_CHUNK, offset + length - start)))

    def _move_to_copy(self) -> None:
        with self._lock:
            copy = TemporaryFile()  # noqa: SIM115 - lives as long as the weights
            self.copy_to(copy, 0, self.size)
            copy.flush()
            self._close()
            self._hold(copy)


def release(path: Path) -> None:
    """Close a file, so that Windows can replace it. Its weights are read from a temporary copy."""
    with suppress(FileNotFoundError):
        status = path.stat()
        for source in _open_sources():
            if os.path.samestat(source._status, status):
                source._move_to_copy()


def _open_sources() -> list[Source]:
    return [source for reference in _open.copy() if (source := reference())]


def _read_at(file: IO[bytes], offset: int, length: int) -> bytes:
    length = min(length, (1 << 31) - 4096)  # the most that every system reads at once
    if hasattr(os, "pread"):  # forked processes share the file's position
        return os.pread(file.fileno(), length, offset)
    file.seek(offset)
    return file.read(length)


def _renew_locks() -> None:
    for source in _open_sources():
        source._lock = threading.RLock()  # the thread that held it is not in this process


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)


def _leave_room_after(descriptor: int) -> None:
    """Raise the limit on open files, often 1,024, before a model's weight files reach it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 2 * descriptor:
            with suppress(ValueError, OSError):
                wanted = min(4 * soft, hard) if hard > 0 else 4 * soft
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
