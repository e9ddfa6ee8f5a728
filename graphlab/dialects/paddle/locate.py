"""Finds a Paddle program and its weights from whatever path the user gave."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from graphlab.dialects.paddle.params import missing_weights, read_weights
from graphlab.errors import GraphlabError
from graphlab.files import recover, refuse_placeholder
from graphlab.ir.adjacency import collector_paused
from graphlab.ir.graph import Program, Type
from graphlab.ir.weights import Weight

_PROGRAMS = (".json", ".pdmodel")
_BARE_PROGRAMS = ("__model__", "model")  # the names that Paddle 1 gave them
_BARE_WEIGHTS = ("__params__", "params")
_CHECKPOINTS = (".pdparams", ".pdopt", ".pdstates", ".pdema", ".pkl", ".pickle", ".info")
_PICKLED = (
    "is a pickled checkpoint, which holds no program and is never opened; "
    "export the model with paddle.jit.save or paddle.static.save_inference_model"
)


def load_paddle(path: Path | str) -> Program:
    """Open a program given its file, its weights file, the prefix of the two, or its folder."""
    model = find_program(Path(path))
    try:
        recover(model)
        _refuse_other_kinds(model, "the file")
        data = model.read_bytes()
        if not data:
            raise GraphlabError("the file is empty")
        with collector_paused():
            if model.suffix.lower() == ".json":
                from graphlab.dialects.paddle.pir.read import read_program
            else:
                from graphlab.dialects.paddle.legacy.read import read_program
            return read_program(data, partial(_find_weights, model))
    except GraphlabError as error:
        raise GraphlabError(f"{model}: {error}") from error
    except OSError as error:
        raise GraphlabError(f"{error.filename or model}: {error.strerror}") from error


def find_program(path: Path) -> Path:
    """The file that holds the program."""
    if path.suffix in _CHECKPOINTS and path.is_file():
        raise GraphlabError(f"{path} {_PICKLED}")
    if path.name in _BARE_WEIGHTS and path.is_file():
        return _in_folder(path.parent)
    if path.is_file() and path.suffix != ".pdiparams":
        return path
    prefix = str(path).removesuffix(".pdiparams")
    found = [Path(prefix + suffix) for suffix in _PROGRAMS if Path(prefix + suffix).is_file()]
    if found:
        return found[0]  # PIR, where an export holds both, as in Paddle 3
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        raise GraphlabError(f"{path} holds only weights, and no .pdmodel or .json is beside it")
    if Path(f"{prefix}.pdparams").is_file():
        raise GraphlabError(f"{prefix}.pdparams {_PICKLED}")
    raise GraphlabError(f"{path}: no such file, folder or model prefix")


def _in_folder(folder: Path) -> Path:
    files = sorted(path for path in folder.iterdir() if path.is_file())
    programs = [path for path in files if path.suffix == ".json" and _is_pir(path)]
    stems = {path.stem for path in programs}
    programs += [path for path in files if path.suffix == ".pdmodel" and path.stem not in stems]
    programs += [path for path in files if path.name in _BARE_PROGRAMS]
    if len(programs) == 1:
        return programs[0]
    if programs:
        names = ", ".join(path.name for path in programs[:4]) + ", ..." * (len(programs) > 4)
        raise GraphlabError(f"{folder} holds {len(programs)} models ({names}): name one of them")
    for path in files:
        if path.suffix in _CHECKPOINTS:
            raise GraphlabError(f"{path} {_PICKLED}")
    raise GraphlabError(f"{folder} holds no Paddle model (.pdmodel, .json or __model__)")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


def _is_pir(path: Path) -> bool:
    """Tells a program from the configuration files that model folders hold too."""
    return b'"base_code"' in _head(path) or path.with_suffix(".pdiparams").is_file()


def _refuse_other_kinds(path: Path, subject: str) -> None:
    head = _head(path)
    refuse_placeholder(subject, head)
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise GraphlabError(f"{subject} {_PICKLED}")
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) or path.suffix == ".tar":
        raise GraphlabError(f"{subject} is an archive, not a Paddle model: unpack it first")


def _find_weights(model: Path, declared: Mapping[str, Type]) -> Mapping[str, Weight]:
    folder, beside = model.parent, model.with_suffix(".pdiparams")
    is_bare = model.stem in _BARE_PROGRAMS
    for path in [beside, *(folder / name for name in _BARE_WEIGHTS if is_bare)]:
        if path.is_file():
            _refuse_other_kinds(path, path.name)
            return read_weights(path, declared)
    # One file for each parameter. A name from the model must not lead out of its folder.
    own = {name: folder / name for name in declared if _is_file_in(folder, name)}
    if own and len(own) == len(declared):
        weights: dict[str, Weight] = {}
        for name, path in own.items():
            _refuse_other_kinds(path, path.name)
            weights |= read_weights(path, {name: declared[name]})
        return weights
    if own and is_bare:
        absent = min(declared.keys() - own.keys())
        raise GraphlabError(f"each weight has a file of its own here, but {absent!r} has none")
    return missing_weights(declared, f"the weights file {beside.name} is missing")


def _is_file_in(folder: Path, name: str) -> bool:
    relative = Path(name)
    if relative.anchor or ".." in relative.parts:
        return False
    try:
        return (folder / relative).is_file()
    except OSError:  # too long for a file name
        return False
