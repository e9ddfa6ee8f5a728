"""Opens and saves the files of a Paddle model together: its program and its weights."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, cast

from graphlab._support.files import real, replacing
from graphlab._support.locks import locked
from graphlab._support.shared_files import in_use, note_use, other_user
from graphlab.dialects.paddle.files.locate import (
    BARE_PROGRAMS,
    find_program,
    is_file_in,
    refuse_other_kinds,
    weight_files,
    weights_beside,
    weights_file,
    weights_to_save,
)
from graphlab.dialects.paddle.files.params import (
    FindWeights,
    missing_weight,
    read_weights,
    write_record,
)
from graphlab.dialects.paddle.legacy.parameter_info import attach_info
from graphlab.errors import GraphlabError, reporting
from graphlab.ir.graph import Program, Type
from graphlab.ir.weights import MissingWeight, Tensor, Weight


def read_model(path: Path) -> Program:
    """Open a program given its file, its weights file, the prefix of the two, or its folder."""
    model = find_program(path)
    try:
        refuse_other_kinds(model, "the file")
        data = model.read_bytes()
        if not data:
            raise GraphlabError("the file is empty")
        is_pir = model.suffix.lower() == ".json" or data.startswith(b"{")
        graph = decode(data, is_pir, partial(_find_weights, model))
        return graph if is_pir else attach_info(graph, model)
    except GraphlabError as error:
        raise GraphlabError(f"{model}: {error}") from error
    except OSError as error:
        raise GraphlabError(f"{error.filename or model}: {error.strerror}") from error


def decode(data: bytes, is_pir: bool, find_weights: FindWeights) -> Program:
    """The program that a file holds. Raises GraphlabError."""
    if is_pir:
        from graphlab.dialects.paddle.pir.read import read_program
    else:
        from graphlab.dialects.paddle.legacy.read import read_program
    return read_program(data, find_weights)


def _find_weights(model: Path, declared: Mapping[str, Type]) -> Mapping[str, Weight]:
    folder, beside = model.parent, weights_file(model)
    if beside.is_file():
        refuse_other_kinds(beside, beside.name)
        note_use(model, beside)
        return read_weights(beside, declared)
    # One file for each parameter. A name from the model must not lead out of its folder.
    own = {name: folder / name for name in declared if is_file_in(folder, name)}
    if own and len(own) == len(declared):
        weights: dict[str, Weight] = {}
        for name, path in own.items():
            refuse_other_kinds(path, path.name)
            weights |= read_weights(path, {name: declared[name]})
        return weights
    if own and model.stem in BARE_PROGRAMS:
        absent = min(declared.keys() - own.keys())
        raise GraphlabError(f"each weight has a file of its own here, but {absent!r} has none")
    why = f"the weights file {beside.name} is missing"
    return {name: missing_weight(type, why) for name, type in declared.items()}


def save_model(
    path: Path,
    program: bytes,
    weights: Mapping[str, Tensor],
    more: Mapping[Path, bytes] | None = None,
) -> None:
    """Write a program, its `.pdiparams` and any `more` files, all or none."""
    missing = [name for name, weight in weights.items() if isinstance(weight, MissingWeight)]
    if missing and len(missing) < len(weights):
        raise GraphlabError(f"{path}: some weights are there, but not {missing[0]!r}")
    with reporting("write", path):
        beside = weights_to_save(path, weights)
        if missing and beside.exists():
            raise GraphlabError(
                f"{path}: the program has no weights, so those in {beside.name} would pass for "
                "its own; remove that file or save under another name"
            )
        contents = {path: program, **(more or {})}
        if missing or _is_shared(beside, path, weights):
            _write(contents, None, {})
        elif weights:
            _write(contents, beside, weights)
        else:
            # An older file is emptied together with the program. Paddle refuses an empty one.
            with locked([path.parent]):
                _write(contents, beside if beside.exists() else None, {})
                beside.unlink(missing_ok=True)


def _is_shared(file: Path, model: Path, weights: Mapping[str, Tensor]) -> bool:
    """Whether another program has these very weights in the file. Raises if it has others."""
    for place in (weights_beside(real(model)), file) if model.is_symlink() else (file,):
        if user := other_user(place, model, weight_files):
            if real(place) != real(file) or not _holds(file, weights):
                raise in_use(model, place, user)
            return True
    return False


def _holds(file: Path, weights: Mapping[str, Tensor]) -> bool:
    digest = hashlib.sha256()
    _write_records(cast(BinaryIO, SimpleNamespace(write=digest.update)), weights)
    with file.open("rb") as stored:
        return hashlib.file_digest(stored, "sha256").digest() == digest.digest()


def _write(
    contents: Mapping[Path, bytes], beside: Path | None, weights: Mapping[str, Tensor]
) -> None:
    model, *others = [*contents, beside] if beside else contents
    twins = {
        other: real(model).stem + other.name.removeprefix(model.stem)
        for other in others
        if other.name.startswith(f"{model.stem}.")
    }
    with replacing(model, *others, twins=twins) as files:
        for file, data in zip(files, contents.values()):
            file.write(data)
        _write_records(files[-1], weights)


def _write_records(file: BinaryIO, weights: Mapping[str, Tensor]) -> None:
    for name in sorted(weights):
        write_record(file, weights[name])
