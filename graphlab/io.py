"""Opens and saves programs, whatever their format."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphlab._support.files import PathLike, real, recover, refusing_misfits, reporting, suffixed
from graphlab._support.locks import locked
from graphlab._support.plugins import BUILT_IN, plugin_names
from graphlab._support.progress import working
from graphlab._support.shared_files import in_use, other_user
from graphlab.dialects.onnx.files import locate as onnx_files
from graphlab.dialects.paddle.files import locate as paddle_files
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import collector_paused
from graphlab.ir.dialect import dialect_named, dialect_of
from graphlab.ir.graph import Graph, Program
from graphlab.ir.snapshot import is_edited, mark_unedited

TEXT_SUFFIX = ".gl"
_FORMATS = {".onnx": "onnx", ".pdmodel": "paddle", ".json": "pir"}


def load(path: Any) -> Program:
    """Open a model, given as its file, its prefix, its folder or an `onnx.ModelProto`.

    Weights beside the model are found. Raises GraphlabError for anything that is not a model.
    """
    with collector_paused():
        if type(path).__name__ == "ModelProto":
            from graphlab.dialects.onnx.files.read import from_proto

            return mark_unedited(from_proto(path))
        given = _as_path(path)
        recover(given)
        with reporting("read", given):
            folders = [given] if given.is_dir() else [given.parent, real(given).parent]
        with working("loading"), locked(folders, shared=True):
            with reporting("read", given):
                file = _model_file(given)
                read = _reader(file)
            return mark_unedited(read(file))


def _reader(path: Path) -> Callable[[Path], Program]:
    suffix = path.suffix.lower()
    if suffix == TEXT_SUFFIX:
        from graphlab.text.stored import load_text

        return load_text
    for name in plugin_names("dialects") if suffix not in _FORMATS else ():
        if name not in BUILT_IN["dialects"] and dialect_named(name).suffix == suffix:
            return dialect_named(name).load
    if suffix != ".onnx" and not onnx_files.sniff(path):
        if paddle_files.sniff(path) or not path.is_file():
            return paddle_files.load_paddle
    return dialect_named("onnx").load  # as onnx.load, it tries a file of any name


def is_model(path: Path) -> bool:
    """Whether a file is part of a model, going by its name, its start or who has opened it."""
    suffixes = (*_FORMATS, TEXT_SUFFIX, *onnx_files.SUFFIXES, paddle_files.WEIGHTS_SUFFIX, ".data")
    if {path.suffix.lower(), real(path).suffix.lower()}.intersection(suffixes):
        return True
    return _holds_program(path) or other_user(path, path, _weight_files, nearby=False) is not None


def _holds_program(path: Path) -> bool:
    return onnx_files.sniff(path) or paddle_files.holds_program(path)


def _weight_files(model: Path) -> list[Path]:
    return [*onnx_files.weight_files(model), *paddle_files.weight_files(model)]


def save(graph: Graph, path: PathLike) -> None:
    """Write a program and its weights in the format it came from, or as `.gl` text.

    Existing files change only once everything is written. Raises GraphlabError if the graph is
    not valid, or the suffix is that of another format.
    """
    dialect, file = dialect_of(graph), _as_path(path)
    suffix = file.suffix.lower()
    if _FORMATS.get(suffix, dialect.name) != dialect.name:
        raise GraphlabError(
            f"cannot save {file}: graphlab does not convert between formats, so this "
            f"{dialect.name} program is saved as {dialect.suffix} or {TEXT_SUFFIX}"
        )
    with collector_paused(), working("saving"):
        if is_edited(graph):
            from graphlab.analysis.verify.hand_edits import validate

            validate(graph, as_text=suffix == TEXT_SUFFIX)
        recover(file)  # or finishing an older save would later undo this one
        is_other_kind = suffix != TEXT_SUFFIX and not _holds_program(file)
        if user := other_user(file, file, _weight_files, nearby=is_other_kind):
            raise in_use(file, file, user)
        if suffix == TEXT_SUFFIX:
            from graphlab.text.stored import save_text

            save_text(dialect.for_saving(graph), file)
        else:
            with refusing_misfits(f"a {dialect.suffix} file"):
                dialect.save(graph, file)


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GraphlabError(f"expected the path of a model, got {type(path).__name__}")
    if "\0" in str(path) or "\n" in str(path):
        raise GraphlabError(f"{str(path)[:40]!r} is not a path; graphlab.parse reads program text")
    return Path(os.path.expanduser(path))


def _model_file(path: Path) -> Path:
    """The ONNX or text file that a folder or a prefix stands for, or else the path itself."""
    if path.is_file():
        return path
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file())
    else:
        suffixes = dict.fromkeys((*_FORMATS, TEXT_SUFFIX, *onnx_files.SUFFIXES))
        named = (suffixed(path, suffix) for suffix in suffixes)
        files = [file for file in named if file.is_file()]

    def is_paddle(file: Path) -> bool:
        suffix = file.suffix.lower()
        has_weights = suffix == ".json" and paddle_files.weights_beside(file).is_file()
        return has_weights or suffix == ".pdmodel" or file.name == "__model__"

    found = [file for file in files if file.suffix.lower() == ".onnx"]
    if not found and any(map(is_paddle, files)):
        return path
    found = found or [file for file in files if file.suffix.lower() == TEXT_SUFFIX]
    found = found or [file for file in files if onnx_files.sniff(file)]
    if not found:
        return path
    found += filter(is_paddle, files)
    if len(found) > 1:
        listed = ", ".join(file.name for file in found[:4]) + ", ..." * (len(found) > 4)
        raise GraphlabError(f"{path} stands for {len(found)} models ({listed}): name one")
    return found[0]
