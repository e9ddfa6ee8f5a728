"""Finds a Paddle program and its weights from whatever path the user gave."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from graphlab._support.files import files_at, head_of, refuse_placeholder, suffixed
from graphlab._support.formatting import first_few
from graphlab.errors import GraphlabError
from graphlab.ir.hooks.files import Sniffer

WEIGHTS_SUFFIX = ".pdiparams"
_PIR_START = re.compile(rb'\s*\{\s*"(base_code|program)"')
# A block, its idx 0, its parent_idx.
_LEGACY_START = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10")
_PROGRAMS = (".json", ".pdmodel")
BARE_PROGRAMS = ("__model__", "model")  # the names that Paddle 1 gave them
_BARE_WEIGHTS = ("__params__", "params")
_CHECKPOINTS = (".pdparams", ".pdopt", ".pdstates", ".pdema", ".info")
_PICKLED = (
    "is a pickled checkpoint, which holds no program and is never opened; "
    "export the model with paddle.jit.save or paddle.static.save_inference_model"
)


class PaddleSniffer(Sniffer):
    """Either format's `load` opens both, so only `sniff` and `models` tell them apart."""

    other_suffixes = (WEIGHTS_SUFFIX,)
    start: re.Pattern[bytes]

    def sniff(self, source: object) -> bool:
        if isinstance(source, Path) and source.is_file():
            return self.start.match(head_of(source)) is not None
        return super().sniff(source)

    def models(self, path: Path) -> list[Path]:
        files = files_at(path, _PROGRAMS)
        if not any(map(_is_surely_named, files)):
            return []
        found = _at_prefix(path) or _programs(files)
        return [f for f in found if (f.suffix.lower() == ".json") == (self.suffix == ".json")]

    def resembles(self, path: Path) -> bool:
        if path.suffix.lower() in (*_PROGRAMS, WEIGHTS_SUFFIX):
            return True
        if not path.is_file() and _at_prefix(path):
            return True
        files = [path] if path.is_file() else files_at(path, [".pdparams"])
        bare = (*BARE_PROGRAMS, *_BARE_WEIGHTS)
        return any(file.suffix.lower() in _CHECKPOINTS or file.name in bare for file in files)

    def weight_files(self, model: Path) -> list[Path]:
        return weight_files(model)


class LegacySniffer(PaddleSniffer):
    name, suffix, start = "paddle", ".pdmodel", _LEGACY_START


class PirSniffer(PaddleSniffer):
    name, suffix, start = "pir", ".json", _PIR_START


def holds_program(path: Path) -> bool:
    """Whether a file begins as a program of either format does."""
    return bool(_PIR_START.match(head := head_of(path)) or _LEGACY_START.match(head))


def weights_beside(model: Path) -> Path:
    """The `.pdiparams` of a program."""
    return suffixed(model.with_suffix(""), WEIGHTS_SUFFIX)


def weight_files(model: Path) -> list[Path]:
    """The file in which a program has all its weights. Nothing for a file of another kind."""
    return [weights_file(model)] if holds_program(model) else []


def weights_file(model: Path) -> Path:
    bare = [model.with_name(name) for name in _BARE_WEIGHTS if model.stem in BARE_PROGRAMS]
    beside = weights_beside(model)
    return next((path for path in (beside, *bare) if path.is_file()), beside)


def weights_to_save(model: Path, names: Iterable[str]) -> Path:
    """Where a program that is saved as `model` has its weights, so that Paddle finds them too."""
    beside = weights_beside(model)
    if beside.exists() or model.stem not in BARE_PROGRAMS:
        return beside
    if model.suffix:
        if holds_program(bare := model.with_suffix("")):
            raise GraphlabError(
                f"cannot save {model}: {bare} would take {beside.name} for its weights; "
                "save under another name"
            )
        return beside
    if any(is_file_in(model.parent, name) for name in names):
        raise GraphlabError(
            f"cannot save {model}: each weight has a file of its own here, and graphlab writes "
            "one for all; save as NAME.pdmodel"
        )
    return weights_file(model)


def find_program(path: Path) -> Path:
    """The file that holds the program."""
    if path.suffix.lower() in _CHECKPOINTS and path.is_file():
        raise GraphlabError(f"{path} {_PICKLED}")
    if path.name in _BARE_WEIGHTS and path.is_file():
        return _in_folder(path.parent)
    if path.is_file() and path.suffix.lower() != WEIGHTS_SUFFIX:
        return path
    prefix = path.with_suffix("") if path.suffix.lower() == WEIGHTS_SUFFIX else path
    if found := _at_prefix(prefix):
        return found[0]
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        raise GraphlabError(f"{path} holds only weights, and no .pdmodel or .json is beside it")
    if (checkpoint := suffixed(prefix, ".pdparams")).is_file():
        raise GraphlabError(f"{checkpoint} {_PICKLED}")
    raise GraphlabError(f"{path}: no such file, folder or model prefix")


def _at_prefix(prefix: Path) -> list[Path]:
    """At most one program: PIR where an export holds both, as in Paddle 3."""
    return [file for suffix in _PROGRAMS if (file := suffixed(prefix, suffix)).is_file()][:1]


def _programs(files: list[Path]) -> list[Path]:
    programs = [path for path in files if path.suffix.lower() == ".json" and _is_pir(path)]
    stems = {path.stem for path in programs}
    legacy = [f for f in files if f.suffix.lower() == ".pdmodel" and f.stem not in stems]
    return programs + legacy + [path for path in files if path.name in BARE_PROGRAMS]


def _is_surely_named(file: Path) -> bool:
    """Whether the names alone say that this is Paddle's. `model` and `.json` can be anyone's."""
    has_weights = file.suffix.lower() == ".json" and weights_beside(file).is_file()
    return has_weights or file.suffix.lower() == ".pdmodel" or file.name == "__model__"


def _in_folder(folder: Path) -> Path:
    programs = _programs(files := files_at(folder, ()))
    if len(programs) == 1:
        return programs[0]
    if programs:
        names = first_few([path.name for path in programs], 4)
        raise GraphlabError(f"{folder} holds {len(programs)} models ({names}): name one of them")
    for path in files:
        if path.suffix.lower() in _CHECKPOINTS:
            raise GraphlabError(f"{path} {_PICKLED}")
    raise GraphlabError(f"{folder} holds no Paddle model (.pdmodel, .json or __model__)")


def _is_pir(path: Path) -> bool:
    """Tells a program from the configuration files that model folders hold too."""
    return b'"base_code"' in head_of(path) or weights_beside(path).is_file()


def refuse_other_kinds(path: Path, subject: str) -> None:
    head = head_of(path)
    refuse_placeholder(subject, head)
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise GraphlabError(f"{subject} {_PICKLED}")
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise GraphlabError(f"{subject} is an archive, not a Paddle model: unpack it first")


def is_file_in(folder: Path, name: str) -> bool:
    relative = Path(name)
    if relative.anchor or ".." in relative.parts:
        return False
    try:
        return (folder / relative).is_file()
    except OSError:  # too long for a file name
        return False
