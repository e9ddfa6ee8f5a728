"""Writes files all or none, and words the errors of files.

New contents go to hidden files first. When one save replaces several files, a marker that lists
them is written before the first is moved into place, so `recover` can finish a save that was cut.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from graphlab.errors import GraphlabError

PathLike = str | os.PathLike[str]

_ABANDONED = 24 * 3600  # seconds after which the draft of a killed save is deleted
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
