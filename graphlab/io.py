"""Opens and saves programs, whatever their format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from graphlab._support.files import (
    PathLike,
    files_at,
    head_of,
    kind_of,
    real,
    recover,
    refuse_placeholder,
    refusing_misfits,
)
from graphlab._support.formatting import first_few
from graphlab._support.locks import locked
from graphlab._support.plugins import plugin_names
from graphlab._support.progress import working
from graphlab.errors import GraphlabError, cause_of, reporting
from graphlab.formats import all_formats, owner_of, prepare_save, user_of
from graphlab.ir.adjacency import collector_paused
from graphlab.ir.dialect import dialect_named, dialect_of
from graphlab.ir.graph import Graph, Program
from graphlab.ir.hooks.files import Sniffer
from graphlab.ir.snapshot import is_edited, mark_unedited

TEXT_SUFFIX = ".gl"


def load(path: PathLike | object) -> Program:
    """Open a model, given as its file, its prefix, its folder, or an object of its format.

    Each dialect is asked whether the model is its own. Weights beside the model are found.

    >>> import graphlab as gl, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gl.save(gl.parse("input x: float32[N]\\ny = Neg(Relu(x))"), f"{folder}/net.gl")
    ...     len(gl.schedule(gl.load(folder)))
    2

    Raises GraphlabError for anything that is not a model.
    """
    with collector_paused():
        if not isinstance(path, str | os.PathLike):
            for owner in (each for each in all_formats() if each.sniff(path)):
                return mark_unedited(dialect_named(owner.name).load(path))
        given = _as_path(path)
        recover(given)
        with reporting("read", given):
            folders = [given] if given.is_dir() else [given.parent, real(given).parent]
        with working("loading"), locked(folders, shared=True), reporting("read", given):
            return mark_unedited(_read(given))


def save(graph: Graph, path: PathLike) -> None:
    """Write a program and its weights in the format it came from, or as `.gl` text.

    Existing files change only once everything is written.

    >>> import graphlab as gl, os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gl.save(gl.parse("input x: float32[N]\\ny = Relu(x)"), f"{folder}/new/net.gl")
    ...     os.listdir(f"{folder}/new")
    ['net.gl']

    Raises GraphlabError if the graph is not valid, the suffix is that of another format, or
    another model has its weights in the file.
    """
    dialect, file = dialect_of(graph), _as_path(path)
    refuse_conversion(graph, file)
    as_text = file.suffix.lower() == TEXT_SUFFIX
    with collector_paused(), working("saving"):
        if is_edited(graph):
            from graphlab.analysis.verify.hand_edits import validate

            validate(graph, as_text=as_text)
        prepare_save(file, as_text)
        if as_text:
            from graphlab.text.printer import save_text

            save_text(dialect.for_saving(graph), file)
        else:
            with refusing_misfits(f"a {dialect.suffix} file"), reporting("write", file):
                dialect.save(graph, file)


def refuse_conversion(graph: Graph, file: Path) -> None:
    """Raise GraphlabError if the file's suffix is another format's, or none that its own has."""
    dialect, suffix = dialect_of(graph), file.suffix.lower()
    is_own = suffix in (TEXT_SUFFIX, dialect.suffix, *dialect.other_suffixes)
    if not is_own and any(each.suffix == suffix for each in all_formats()):
        raise GraphlabError(
            f"cannot save {file}: graphlab does not convert between formats, so this "
            f"{dialect.name} program is saved as {dialect.suffix} or {TEXT_SUFFIX}"
        )
    if suffix != TEXT_SUFFIX:
        dialect.check_suffix(file)


def is_model(path: Path) -> bool:
    """Whether a file is part of a model, going by its name, its start or who has opened it."""
    suffixes = {suffix for each in all_formats() for suffix in (each.suffix, *each.other_suffixes)}
    if {path.suffix.lower(), real(path).suffix.lower()} & {TEXT_SUFFIX, *suffixes}:
        return True
    return os.path.isfile(path) and bool(owner_of(path) or user_of(path, nearby=False))


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GraphlabError(f"expected the path of a model, got {type(path).__name__}")
    if "\0" in str(path) or "\n" in str(path):
        raise GraphlabError(f"{str(path)[:40]!r} is not a path; graphlab.parse reads program text")
    return Path(os.path.expanduser(path))


def _named(program: Program, file: Path) -> Program:
    program.file_name = file.name
    return program


def _read(path: Path) -> Program:
    found: Mapping[Path, Sniffer | None] = {path: None} if path.is_file() else _models(path)
    if len(found) > 1:
        listed = first_few([file.name for file in found], 4)
        raise GraphlabError(f"{path} stands for {len(found)} models ({listed}): name one")
    file, owner = next(iter(found.items()), (path, None))
    if not owner and file.suffix.lower() == TEXT_SUFFIX:
        from graphlab.text.parser import load_text

        return _named(load_text(file), file)
    if found:
        owner = owner or owner_of(file)
    owner = owner or next((each for each in all_formats() if each.resembles(file)), None)
    if not owner:
        _refuse(file)
    try:
        return _named(dialect_named(owner.name).load(file), file)
    except (GraphlabError, OSError, MemoryError):
        raise
    except Exception as error:  # a plug-in's reader may raise anything on a damaged file
        cause = cause_of(error)
        raise GraphlabError(f"cannot read {file} as a {owner.name} model: {cause}") from error


def _models(path: Path) -> dict[Path, Sniffer | None]:
    """What a folder or a prefix stands for: models by name, or else text, or else by content."""
    formats, found = list(all_formats()), dict[Path, Sniffer | None]()
    for each in formats:
        with suppress(OSError):  # its `sniff` may expect only files
            for file in each.models(path) or ([path] if each.sniff(path) else []):
                found.setdefault(file, each)
    if found:
        return found
    suffixes = [suffix for each in formats for suffix in (each.suffix, *each.other_suffixes)]
    files = files_at(path, [TEXT_SUFFIX, *suffixes])
    texts = [file for file in files if file.suffix.lower() == TEXT_SUFFIX]
    return dict.fromkeys(texts or (f for f in files if any(each.sniff(f) for each in formats)))


def _refuse(path: Path) -> NoReturn:
    if not path.exists():
        raise GraphlabError(f"{path}: no such file, folder or model prefix")
    fault = "holds no model"
    if not path.is_dir():
        if path.is_file():
            path.open("rb").close()  # it may only be that we cannot read it
        refuse_placeholder(path, head := head_of(path, 512))
        kind = kind_of(head) if head or not path.is_file() else "empty"
        fault = f"is {kind}, not a model" if kind else "is not a model"
    formats = {each.name: each for each in all_formats()}
    known = ", ".join(f"{name} ({each.suffix})" for name, each in formats.items())
    message = f"{path} {fault} that graphlab reads: {known} or text ({TEXT_SUFFIX})"
    for name in sorted({*plugin_names("dialects")} - formats.keys()):
        try:
            dialect_named(name)
        except GraphlabError as error:
            message += f"; {error}"
    raise GraphlabError(message)
