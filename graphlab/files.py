"""Writes files all or none, and keeps an opened file readable after it is saved over.

New contents go to hidden files first. When one save replaces several files, a marker that lists
them is written before the first is moved into place, so `recover` can finish a save that was cut.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from graphlab.errors import GraphlabError

PathLike = str | os.PathLike[str]

_ABANDONED = 24 * 3600  # seconds after which the draft of a killed save is deleted
_CHUNK = 16 << 20
_SMALL_FILE = 256 << 10
_LFS_POINTER = b"version https://git-lfs."


@contextmanager
def reporting(action: str, path: PathLike) -> Iterator[None]:
    """Turn an OSError into a GraphlabError such as "cannot read x.onnx: Permission denied"."""
    try:
        yield
    except OSError as error:
        raise GraphlabError(f"cannot {action} {path}: {error.strerror or error}") from error


@contextmanager
def refusing_misfits(format_name: str, *also: type[Exception]) -> Iterator[None]:
    """For writers: graphs are edited by hand and typed as text, so any value may be anything."""
    usual = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError)
    faults: tuple[type[Exception], ...] = usual + also
    try:
        yield
    except faults as error:
        message = f"the program has a value that {format_name} cannot hold: {error}"
        raise GraphlabError(message) from error


@contextmanager
def replacing(*paths: PathLike) -> Iterator[list[BinaryIO]]:
    """One open binary file for each path. The targets change only once all are written."""
    targets = [Path(path).parent.resolve() / Path(path).name for path in paths]
    folder = Path(os.path.commonpath([target.parent for target in targets]))
    marker = folder / f".graphlab-{uuid4().hex}.saving"
    drafts = _drafts(marker, targets)
    listing = marker.with_suffix(".part")
    with reporting("write", paths[0]):
        for target in targets:
            if target.exists() and not target.is_file():
                raise GraphlabError(f"cannot write {target}: it is a folder or a device")
            target.parent.mkdir(parents=True, exist_ok=True)
        if len(targets) > 1:
            recover(folder)
        try:
            with ExitStack() as stack:
                files: list[BinaryIO] = [stack.enter_context(open(d, "xb")) for d in drafts]
                yield files
                for file, draft, target in zip(files, drafts, targets):
                    file.flush()
                    os.fsync(file.fileno())
                    if target.exists():
                        shutil.copymode(target, draft)
            if len(targets) == 1:
                os.replace(drafts[0], targets[0])
            else:
                with open(listing, "x", encoding="ascii") as names:
                    json.dump([str(target.relative_to(folder)) for target in targets], names)
                    names.flush()
                    os.fsync(names.fileno())
                os.replace(listing, marker)
        finally:
            # Once the marker stands, the save counts, even if Ctrl-C arrives right then.
            if marker.exists():
                _finish(marker, targets)
            for draft in (*drafts, listing):
                draft.unlink(missing_ok=True)


def write_file(path: PathLike, data: bytes | str) -> None:
    """Replace one file. Text is written as UTF-8."""
    with replacing(path) as (file,):
        file.write(data.encode() if isinstance(data, str) else data)


def recover(path: PathLike) -> None:
    """Finish any save that was cut short in this folder, or in the folder of this file."""
    with reporting("finish the interrupted save of", path):
        folder = Path(path) if Path(path).is_dir() else Path(path).parent
        leftovers = sorted(folder.glob(".graphlab-*"))
        for marker in (file for file in leftovers if file.suffix == ".saving"):
            with suppress(FileNotFoundError):  # its own process has just finished it
                # In a folder such as /tmp, one user must not make another replace files.
                if not folder.stat().st_mode & stat.S_ISVTX or marker.lstat().st_uid == os.getuid():
                    _finish(marker, _listed(marker))
        for draft in (file for file in leftovers if file.suffix == ".part"):
            with suppress(OSError):
                is_awaited = any(folder.glob(f".{draft.name.split('.')[1]}.saving"))
                if time.time() - draft.stat().st_mtime > _ABANDONED and not is_awaited:
                    draft.unlink()


def _listed(marker: Path) -> list[Path]:
    try:
        targets = [marker.parent / name for name in json.loads(marker.read_bytes())]
        if all(is_inside(target.parent, marker.parent) for target in targets):
            return targets
    except (ValueError, TypeError, RecursionError):
        pass
    raise GraphlabError(f"{marker} is not the marker of a save in its folder: delete it")


def _drafts(marker: Path, targets: Sequence[Path]) -> list[Path]:
    return [target.parent / f"{marker.stem}.{n}.part" for n, target in enumerate(targets)]


def _finish(marker: Path, targets: Sequence[Path]) -> None:
    for draft, target in zip(_drafts(marker, targets), targets):
        with suppress(FileNotFoundError):  # it is in place already
            os.replace(draft, target)
    marker.unlink(missing_ok=True)


def is_inside(path: Path, folder: Path) -> bool:
    """Whether a path stays in a folder once links and `..` are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def refuse_placeholder(path: PathLike, start: bytes) -> None:
    """Raise GraphlabError if a file that begins with these bytes only points at the real one."""
    if start.startswith(_LFS_POINTER):
        raise GraphlabError(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")


def _leave_room_after(descriptor: int) -> None:
    """Raise the limit on open files, often 1,024, before a model's weight files reach it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 2 * descriptor:
            with suppress(ValueError, OSError):
                wanted = min(4 * soft, hard) if hard > 0 else 4 * soft
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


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
