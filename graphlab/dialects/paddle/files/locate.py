"""Finds a Paddle program and its weights from whatever path the user gave."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from graphlab._support.files import head_of, refuse_placeholder, suffixed
from graphlab._support.shared_files import note_use
from graphlab.dialects.paddle.legacy.parameter_info import attach_info
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import collector_paused
from graphlab.ir.graph import Program, Type
from graphlab.ir.weights import Weight

WEIGHTS_SUFFIX = ".pdiparams"
_PROGRAM_START = re.compile(
    rb'\s*\{\s*"(base_code|program)"'
    rb"|\n[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10"  # a block, its idx 0, its parent_idx
)
_PROGRAMS = (".json", ".pdmodel")
_BARE_PROGRAMS = ("__model__", "model")  # the names that Paddle 1 gave them
_BARE_WEIGHTS = ("__params__", "params")
_CHECKPOINTS = (".pdparams", ".pdopt", ".pdstates", ".pdema", ".pkl", ".pickle", ".info")
_ARCHIVES = (".tar", ".gz", ".tgz")  # as its model zoos hand them out
_PICKLED = (
    "is a pickled checkpoint, which holds no program and is never opened; "
    "export the model with paddle.jit.save or paddle.static.save_inference_model"
)


def sniff(path: Path) -> bool:
    """Whether a file is one of Paddle's: a program, its weights, a checkpoint or an archive."""
    suffixes = (*_PROGRAMS, WEIGHTS_SUFFIX, *_CHECKPOINTS, *_ARCHIVES)
    is_named = path.suffix.lower() in suffixes or path.name in (*_BARE_PROGRAMS, *_BARE_WEIGHTS)
    return is_named or holds_program(path)


def holds_program(path: Path) -> bool:
    """Whether a file begins as a program of either format does."""
    return _PROGRAM_START.match(head_of(path)) is not None


def weights_beside(model: Path) -> Path:
    """The `.pdiparams` of a program."""
    return suffixed(model.with_suffix(""), WEIGHTS_SUFFIX)


def weight_files(model: Path) -> Iterator[Path]:
    """The file in which a program has all its weights. Nothing for a file of another kind."""
    if holds_program(model):
        yield _weights_file(model)


def _weights_file(model: Path) -> Path:
    bare = [model.with_name(name) for name in _BARE_WEIGHTS if model.stem in _BARE_PROGRAMS]
    beside = weights_beside(model)
    return next((path for path in (beside, *bare) if path.is_file()), beside)


def weights_to_save(model: Path, names: Iterable[str]) -> Path:
    """Where a program that is saved as `model` has its weights, so that Paddle finds them too."""
    beside = weights_beside(model)
    if beside.exists() or model.stem not in _BARE_PROGRAMS:
        return beside
    if model.suffix:
        if holds_program(bare := model.with_suffix("")):
            raise GraphlabError(
                f"cannot save {model}: {bare} would take {beside.name} for its weights; "
                "save under another name"
            )
        return beside
    if any(_is_file_in(model.parent, name) for name in names):
        raise GraphlabError(
            f"cannot save {model}: each weight has a file of its own here, and graphlab writes "
            "one for all; save as NAME.pdmodel"
        )
    return _weights_file(model)


def load_paddle(path: Path | str) -> Program:
    """Open a program given its file, its weights file, the prefix of the two, or its folder."""
    model = find_program(Path(path))
    try:
        _refuse_other_kinds(model, "the file")
        data = model.read_bytes()
        if not data:
            raise GraphlabError("the file is empty")
        is_pir = model.suffix.lower() == ".json" or data.startswith(b"{")
        with collector_paused():
            if is_pir:
                from graphlab.dialects.paddle.pir.read import read_program
            else:
                from graphlab.dialects.paddle.legacy.read import read_program
            graph = read_program(data, partial(_find_weights, model))
        return graph if is_pir else attach_info(graph, model)
    except GraphlabError as error:
        raise GraphlabError(f"{model}: {error}") from error
    except OSError as error:
        raise GraphlabError(f"{error.filename or model}: {error.strerror}") from error


def find_program(path: Path) -> Path:
    """The file that holds the program."""
    if path.suffix.lower() in _CHECKPOINTS and path.is_file():
        raise GraphlabError(f"{path} {_PICKLED}")
    if path.name in _BARE_WEIGHTS and path.is_file():
        return _in_folder(path.parent)
    if path.is_file() and path.suffix.lower() != WEIGHTS_SUFFIX:
        return path
    prefix = path.with_suffix("") if path.suffix.lower() == WEIGHTS_SUFFIX else path
    found = [file for suffix in _PROGRAMS if (file := suffixed(prefix, suffix)).is_file()]
    if found:
        return found[0]  # PIR, where an export holds both, as in Paddle 3
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        raise GraphlabError(f"{path} holds only weights, and no .pdmodel or .json is beside it")
    if (checkpoint := suffixed(prefix, ".pdparams")).is_file():
        raise GraphlabError(f"{checkpoint} {_PICKLED}")
    raise GraphlabError(f"{path}: no such file, folder or model prefix")


def _in_folder(folder: Path) -> Path:
    files = sorted(path for path in folder.iterdir() if path.is_file())
    programs = [path for path in files if path.suffix.lower() == ".json" and _is_pir(path)]
    stems = {path.stem for path in programs}
    programs += [
        path for path in files if path.suffix.lower() == ".pdmodel" and path.stem not in stems
    ]
    programs += [path for path in files if path.name in _BARE_PROGRAMS]
    if len(programs) == 1:
        return programs[0]
    if programs:
        names = ", ".join(path.name for path in programs[:4]) + ", ..." * (len(programs) > 4)
        raise GraphlabError(f"{folder} holds {len(programs)} models ({names}): name one of them")
    for path in files:
        if path.suffix.lower() in _CHECKPOINTS:
            raise GraphlabError(f"{path} {_PICKLED}")
    raise GraphlabError(f"{folder} holds no Paddle model (.pdmodel, .json or __model__)")


def _is_pir(path: Path) -> bool:
    """Tells a program from the configuration files that model folders hold too."""
    return b'"base_code"' in head_of(path) or weights_beside(path).is_file()


def _refuse_other_kinds(path: Path, subject: str) -> None:
    head = head_of(path)
    refuse_placeholder(subject, head)
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise GraphlabError(f"{subject} {_PICKLED}")
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")) or path.suffix.lower() == ".tar":
        raise GraphlabError(f"{subject} is an archive, not a Paddle model: unpack it first")


def _find_weights(model: Path, declared: Mapping[str, Type]) -> Mapping[str, Weight]:
    # Imported here, so that a look at a file of another format does not load Paddle's schema.
    from graphlab.dialects.paddle.files.params import missing_weights, read_weights

    folder, beside = model.parent, _weights_file(model)
    is_bare = model.stem in _BARE_PROGRAMS
    if beside.is_file():
        _refuse_other_kinds(beside, beside.name)
        note_use(model, beside)
        return read_weights(beside, declared)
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
