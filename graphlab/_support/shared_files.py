"""Tells whether a file holds the weights of another model, so that a save leaves it alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from graphlab._support.files import real
from graphlab.errors import GraphlabError

# Given any file, the files in which it has its weights if it is a model of one format.
WeightFiles = Callable[[Path], Iterable[Path]]

# The models that were opened with each file. They may lie in other folders, where none would look.
_opened_with: dict[Path, set[Path]] = {}


def note_use(model: Path, file: Path) -> None:
    """Remember that a model was opened with weights in this file."""
    _opened_with.setdefault(real(file), set()).add(model.absolute())


def other_user(
    file: Path, model: Path, weight_files: WeightFiles, *, nearby: bool = True
) -> Path | None:
    """A model other than `model` that needs `file`: one that was opened, or one `nearby`."""
    if not os.path.isfile(file):
        return None
    target, own = real(file), real(model)
    candidates = set(_opened_with.get(target, ()))
    for folder in {real(file.parent), target.parent} if nearby else ():
        with suppress(OSError):
            candidates.update(folder.iterdir())
    for other in sorted(candidates):
        is_draft = other.name.startswith(".graphlab-")
        if not is_draft and not _is_same(real(other), own) and not _is_same(real(other), target):
            with suppress(OSError, ValueError, GraphlabError):  # it does not open as it is
                if any(_is_same(real(used), target) for used in weight_files(other)):
                    return other
    return None


def in_use(model: Path, file: Path, user: Path) -> GraphlabError:
    """The error for a save that would replace a file that another model needs."""
    return GraphlabError(
        f"cannot save {model}: {user} takes its weights from {file.name}; save under another name"
    )


def _is_same(a: Path, b: Path) -> bool:
    """Hard links count as two files, since a save parts them. A disk may ignore case."""
    if a == b:
        return True
    return str(a).lower() == str(b).lower() and a.exists() and b.exists() and a.samefile(b)
