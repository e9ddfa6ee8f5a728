"""Keeps an opened file readable, for weights that are read late, even after it is saved over."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from graphlab.errors import GraphlabError
from graphlab.files import PathLike, reporting

_CHUNK = 16 << 20
_SMALL_FILE = 256 << 10


class Source:
    """A file's bytes as they were when it was opened, even after a save replaces the file."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._lock = threading.Lock()
        self._whole: bytes | None = None
        with reporting("read", path):
            if self.path.exists() and not self.path.is_file():
                raise GraphlabError(f"cannot read {path}: it is a folder or a device")
            self._file = open(path, "rb")  # noqa: SIM115 - lives as long as the weights do
            close = weakref.finalize(self, self._file.close)
            self._state = self._present_state()
            self.size = self._state[0]
            # A model with a file for each weight would otherwise use up the descriptors.
            if self.size <= _SMALL_FILE:
                self._whole = self._file.read()
                close()
            else:
                _leave_room_after(self._file.fileno())

    def _present_state(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def read(self, offset: int, length: int) -> bytes:
        """Exactly these bytes. Raises GraphlabError if the file does not hold them."""
        if offset < 0 or length < 0 or offset + length > self.size:
            raise GraphlabError(
                f"{self.path} is truncated: it has {self.size} bytes, not {offset + length}"
            )
        if self._whole is not None:
            return self._whole[offset : offset + length]
        with reporting("read", self.path), self._lock:
            self._file.seek(offset)
            data = self._file.read(length)
            if self._present_state() != self._state:
                raise GraphlabError(f"{self.path} was changed since it was opened: load it again")
        return data

    def copy_to(self, file: BinaryIO, offset: int, length: int) -> None:
        """Write a range to another file, a piece at a time."""
        for start in range(offset, offset + length, _CHUNK):
            file.write(self.read(start, min(_CHUNK, offset + length - start)))


def _leave_room_after(descriptor: int) -> None:
    """Raise the limit on open files, often 1,024, before a model's weight files reach it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 2 * descriptor:
            with suppress(ValueError, OSError):
                wanted = min(4 * soft, hard) if hard > 0 else 4 * soft
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
