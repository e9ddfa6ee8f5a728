"""The `.pdiparams.info` of a `paddle.jit.save` export: each weight's flags and name in its layer.

`paddle.jit.load` refuses a program with a weight that this file does not list. Without the file it
differentiates the program to guess the flags, which some ops do not allow.
"""

from __future__ import annotations

import pickle
import pickletools
from collections.abc import Iterable
from pathlib import Path

from graphlab.ir.graph import Program

Info = dict[str, dict[str, str | bool]]
_SUFFIX = ".pdiparams.info"


def attach_info(graph: Program, model: Path) -> Program:
    """Keep the entries that go with a program's file in its `meta`, for the next save."""
    for path in filter(Path.is_file, _info_files(model)):
        graph.graph["meta"].setdefault("parameter_info", _entries(path))
    return graph


def info_to_save(model: Path, weights: Iterable[str], info: Info | None) -> dict[Path, bytes]:
    """The contents of each such file that must list the weights of a program saved as `model`."""
    own, *shared = _info_files(model)
    listed: Info = {name: (info or {}).get(name, {"stop_gradient": True}) for name in weights}
    files = {}
    for path in filter(Path.is_file, shared):
        if listed.keys() - (old := _entries(path)).keys():
            files[path] = listed | old
    if own.is_file():  # other programs may share its entries
        old = _entries(own) if listed else {}
        files[own] = old | listed if info is not None else listed | old
    elif info is not None and listed:
        files[own] = listed
    return {path: pickle.dumps(entries, protocol=2) for path, entries in files.items()}


def _info_files(model: Path) -> list[Path]:
    """Paddle loads `net.NAME.pdmodel` with `net.pdmodel` too, as a method that shares its file."""
    stems = [model.stem]
    if (main := model.stem.rpartition(".")[0]) and model.with_stem(main).is_file():
        stems.append(main)
    return [model.with_name(stem + _SUFFIX) for stem in stems]


def _entries(path: Path) -> Info:
    """What a file lists, or nothing if it is damaged or holds more than strings and flags."""
    try:
        found = _plain_data(path.read_bytes())
    except (OSError, ValueError, TypeError, pickle.UnpicklingError):
        return {}
    return {
        name: dict(entry)
        for name, entry in (found.items() if isinstance(found, dict) else ())
        if isinstance(name, str) and isinstance(entry, dict) and "stop_gradient" in entry
        if len(entry) < 16 and all(isinstance(x, str | bool) for x in (*entry, *entry.values()))
    }


def _plain_data(data: bytes) -> object:
    """Unpickle dicts of strings and flags. An opcode that could import or call is refused."""
    for opcode, argument, _ in pickletools.genops(data):
        is_huge_index = opcode.name.endswith("PUT") and int(argument or 0) > len(data)
        if opcode.name not in _PLAIN_OPCODES or is_huge_index:
            raise ValueError(opcode.name)
    return pickle.loads(data)


_PLAIN_OPCODES = frozenset(
    """PROTO STOP MARK EMPTY_DICT SETITEM SETITEMS NEWTRUE NEWFALSE BINUNICODE SHORT_BINUNICODE
    SHORT_BINSTRING BINPUT LONG_BINPUT BINGET LONG_BINGET""".split()  # noqa: SIM905
)
