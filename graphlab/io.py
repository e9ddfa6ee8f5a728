"""Opens and saves programs, whatever their format."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphlab.errors import GraphlabError
from graphlab.files import PathLike, recover, refusing_misfits, reporting
from graphlab.ir.adjacency import collector_paused
from graphlab.ir.check import check_if_edited
from graphlab.ir.dialect import dialect_named, dialect_of
from graphlab.ir.graph import Graph, Program
from graphlab.plugins import BUILT_IN, plugin_names
from graphlab.progress import working

TEXT_SUFFIX = ".gl"
_FORMATS = {".onnx": "onnx", ".pdmodel": "paddle", ".json": "pir"}


def load(path: Any) -> Program:
    """Open a model, given as its file, its prefix, its folder or an `onnx.ModelProto`.

    Weights beside the model are found. Raises GraphlabError for anything that is not a model.
    """
    with collector_paused():
        if type(path).__name__ == "ModelProto":
            from graphlab.dialects.onnx.read import from_proto

            return from_proto(path)
        given = _as_path(path)
        recover(given)
        with reporting("read", given):
            file = _model_file(given)
        read = _reader(file.suffix.lower())
        with working("loading"):
            return read(file)


def _reader(suffix: str) -> Callable[[Path], Program]:
    if suffix == TEXT_SUFFIX:
        from graphlab.text.stored import load_text

        return load_text
    if suffix == ".onnx":
        return dialect_named("onnx").load
    for name in plugin_names("dialects") if suffix not in _FORMATS else ():
        if name not in BUILT_IN["dialects"] and dialect_named(name).suffix == suffix:
            return dialect_named(name).load
    from graphlab.dialects.paddle.locate import load_paddle

    return load_paddle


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
        check_if_edited(graph)
        recover(file)  # or finishing an older save would later undo this one
        if suffix == TEXT_SUFFIX:
            from graphlab.text.stored import save_text

            save_text(graph, file)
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
        named = (Path(f"{path}{suffix}") for suffix in (*_FORMATS, TEXT_SUFFIX))
        files = [file for file in named if file.is_file()]
    names = {file.name for file in files}

    def is_paddle(file: Path) -> bool:
        has_weights = file.suffix == ".json" and f"{file.stem}.pdiparams" in names
        return has_weights or file.suffix == ".pdmodel" or file.name == "__model__"

    found = [file for file in files if file.suffix.lower() == ".onnx"]
    if not found and any(map(is_paddle, files)):
        return path
    found = found or [file for file in files if file.suffix.lower() == TEXT_SUFFIX]
    if not found:
        return path
    found += filter(is_paddle, files)
    if len(found) > 1:
        listed = ", ".join(file.name for file in found[:4]) + ", ..." * (len(found) > 4)
        raise GraphlabError(f"{path} stands for {len(found)} models ({listed}): name one")
    return found[0]
