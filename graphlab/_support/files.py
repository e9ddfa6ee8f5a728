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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from graphlab._support.locks import locked
from graphlab._support.open_files import release
from graphlab.errors import GraphlabError, reporting

PathLike = str | os.PathLike[str]

_ABANDONED = 24 * 3600  # seconds after which the draft of a killed save is deleted
_LFS_POINTER = b"version https://git-lfs."
_KINDS = {
    b"PK\x03\x04": "a zip archive",
    b"\x1f\x8b": "a gzip archive (unpack it first)",
    b"\x89HDF": "an HDF5 file",
    b"\x80": "a pickle",
}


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
def replacing(
    *paths: PathLike, twins: Mapping[Path, str] | None = None
) -> Iterator[list[BinaryIO]]:
    """One open binary file for each path. The targets change only once all are written.

    Links are written through. If the first path is one, each path in `twins` gets a copy of that
    name beside the file that the link leads to, so that a model finds its weights from either.
    """
    given = [real(Path(path).parent) / Path(path).name for path in paths]
    folder = Path(os.path.commonpath([path.parent for path in given]))
    names = [[str(path.relative_to(folder))] for path in given]
    copied = []
    for index, path in enumerate(paths) if twins and given[0].is_symlink() else ():
        twin = (twins or {}).get(Path(path))
        if twin and not given[index].is_symlink():
            if _target(folder, [*names[0], twin]) != given[index]:
                names.append([*names[0], twin])
                copied.append(index)
    targets = [_target(folder, name) for name in names]
    marker = folder / f".graphlab-{uuid4().hex}.saving"
    drafts, listing = _drafts(marker, targets), marker.with_suffix(".part")
    if len(set(targets)) < len(targets):
        raise GraphlabError(f"cannot write {paths[0]}: two of its files would be the same file")
    with reporting("write", paths[0]):
        for path in (*paths, *targets[len(paths) :]):
            check_writable(path)
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with ExitStack() as stack:
                files: list[BinaryIO] = [stack.enter_context(open(d, "x+b")) for d in drafts]
                yield files[: len(paths)]
                for index, copy in zip(copied, files[len(paths) :]):
                    files[index].seek(0)
                    shutil.copyfileobj(files[index], copy)
                for file in files:
                    file.flush()
                    os.fsync(file.fileno())
            with locked([folder, *(target.parent for target in targets)]):
                for draft, target in zip(drafts, targets):
                    with suppress(FileNotFoundError):
                        shutil.copymode(target, draft)
                if len(targets) == 1:
                    _move(os.replace, drafts[0], targets[0])
                    return
                recover(folder)
                with open(listing, "x", encoding="ascii") as text:
                    json.dump(names, text)
                    text.flush()
                    os.fsync(text.fileno())
                _commit(listing, marker, targets)
        finally:
            for draft in () if marker.exists() else (*drafts, listing):
                draft.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Raise GraphlabError unless a file may be put here. A rename alone would not ask."""
    with reporting("write", path):
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise GraphlabError(f"cannot write {path}: it is a folder or a device")
            if _is_read_only(path):
                raise GraphlabError(f"cannot write {path}: it is read-only")
        with suppress(FileNotFoundError):
            # Windows marks folders as read-only for other purposes.
            if os.name != "nt" and _is_read_only(real(path).parent):
                raise GraphlabError(f"cannot write {path}: its folder is read-only")


def _is_read_only(path: PathLike) -> bool:
    may_write = os.access(path, os.W_OK)  # always so for root, hence the mode
    return not os.stat(path).st_mode & 0o222 or not may_write


def _commit(listing: Path, marker: Path, targets: Sequence[Path]) -> None:
    """Move all drafts into place, or none if one target cannot be replaced.

    The first target leaves first and comes back last, so no tool finds it with the wrong weights.
    """
    pairs = list(zip(_drafts(marker, targets), targets))
    moves: list[tuple[Path, Path]] = []
    try:
        os.replace(listing, marker)
        for draft, target in pairs:
            if target.exists():
                _move(os.rename, target, _set_aside(draft))
                moves.append((target, _set_aside(draft)))
        for draft, target in reversed(pairs):
            _move(os.replace, draft, target)
            moves.append((draft, target))
    except OSError:
        for origin, place in reversed(moves):
            os.rename(place, origin)
        marker.unlink(missing_ok=True)
        raise
    finally:
        # Once the marker stands, the save counts, even if Ctrl-C arrives right then.
        if marker.exists():
            _finish(marker, targets)


def _move(rename: Callable[[Path, Path], None], origin: Path, place: Path) -> None:
    try:
        rename(origin, place)
    except PermissionError:  # Windows neither moves nor replaces an open file
        release(origin)
        release(place)
        rename(origin, place)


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
            with locked([folder]), suppress(FileNotFoundError):  # its own process has finished it
                # In a folder such as /tmp, one user must not make another replace files.
                if not folder.stat().st_mode & stat.S_ISVTX or _is_ours(marker):
                    _finish(marker, _listed(marker))
        for draft in (file for file in leftovers if file.suffix == ".part"):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED and not _is_awaited(draft):
                    draft.unlink()


def _is_awaited(draft: Path) -> bool:
    """Whether the draft's save was cut between renames. Through a link, its marker is elsewhere."""
    token = draft.name.split(".")[1]
    names = [file.name for file in draft.parent.glob(f".{token}.*")]
    set_aside = sum(name.endswith(".old.part") for name in names)
    return f".{token}.saving" in names or 0 < set_aside < len(names)


def _is_ours(path: Path) -> bool:
    return os.name == "nt" or path.lstat().st_uid == os.getuid()


def _listed(marker: Path) -> list[Path]:
    try:
        names = [[name] if type(name) is str else name for name in json.loads(marker.read_bytes())]
        parts = [Path(part) for name in names for part in name]
        targets = [_target(marker.parent, name) for name in names]
        beyond_links = [d for d in _drafts(marker, targets) if not is_inside(d, marker.parent)]
        if not any(part.anchor or ".." in part.parts for part in parts):
            if all(_is_ours(draft) for draft in beyond_links if draft.exists()):
                return targets
    except (ValueError, TypeError, RecursionError):
        pass
    raise GraphlabError(f"{marker} is not the marker of a save in its folder: delete it")


def _target(folder: Path, name: Sequence[str]) -> Path:
    """The file of a name in a folder. A second name lies beside the file of the first."""
    first, *twin = name
    target = real(folder / first)
    return real(target.with_name(*twin)) if twin else target


def _drafts(marker: Path, targets: Sequence[Path]) -> list[Path]:
    return [target.parent / f"{marker.stem}.{n}.part" for n, target in enumerate(targets)]


def _set_aside(draft: Path) -> Path:
    return draft.with_suffix(".old.part")


def _finish(marker: Path, targets: Sequence[Path]) -> None:
    for draft, target in reversed(list(zip(_drafts(marker, targets), targets))):
        with suppress(FileNotFoundError):  # it is in place already
            _move(os.replace, draft, target)
        with suppress(OSError):  # if it is still in use, `recover` deletes it later
            _set_aside(draft).unlink()
    marker.unlink(missing_ok=True)


def real(path: PathLike) -> Path:
    """A path with its links and `..` followed, whether or not it exists."""
    return Path(os.path.realpath(path))


def is_inside(path: Path, folder: Path) -> bool:
    """Whether a path stays in a folder once links and `..` are followed."""
    return real(path).is_relative_to(real(folder))


def head_of(path: Path, size: int = 256) -> bytes:
    """The first bytes of a file, or none if it is not a file that can be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""


def suffixed(prefix: PathLike, suffix: str) -> Path:
    """The prefix with this suffix, which is in upper case if only that file exists."""
    lower, upper = Path(f"{prefix}{suffix}"), Path(f"{prefix}{suffix.upper()}")
    return upper if os.path.isfile(upper) and not os.path.isfile(lower) else lower


def files_at(path: Path, suffixes: Iterable[str]) -> list[Path]:
    """All files of a folder, or those that a prefix names with one of the suffixes."""
    files = path.iterdir() if path.is_dir() else {suffixed(path, suffix) for suffix in suffixes}
    return sorted(filter(Path.is_file, files))


def kind_of(start: bytes) -> str | None:
    """What a file that begins with these bytes is, if it is often taken for a model."""
    if start[257:262] == b"ustar":
        return "a tar archive (unpack it first)"
    return next((kind for mark, kind in _KINDS.items() if start.startswith(mark)), None)


def refuse_placeholder(path: PathLike, start: bytes) -> None:
    """Raise GraphlabError if a file that begins with these bytes only points at the real one."""
    if start.startswith(_LFS_POINTER):
        raise GraphlabError(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
