"""Tells an ONNX file from others, and finds the data files that it names."""

from __future__ import annotations

import mmap
import os
import re
from pathlib import Path

from graphlab.dialects.onnx.files.forms import BINARY, FORMS, form_held, form_of, parsed

SUFFIXES = (*FORMS, ".ort")

# An entry of `external_data` as it is serialized, up to the length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?)([\x00-\x7f])")


def sniff(path: Path) -> bool:
    """Whether a file begins as an ONNX model does, whatever its name."""
    return form_held(path) is not None


def weight_files(model: Path) -> set[Path]:
    """The data files that a model names. Nothing for a file of another kind."""
    if not model.is_file() or not (sniff(model) or model.suffix.lower() == ".onnx"):
        return set()
    if (form := form_of(model)) != BINARY:
        names = _locations(parsed(model.read_bytes(), form).SerializeToString())
    else:
        # A search costs far less than parsing a neighbour that has 2 GB of weights inside.
        with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            names = _locations(data)
    return {model.parent / os.fsdecode(name) for name in names if b"\0" not in name}


def _locations(data: bytes | mmap.mmap) -> set[bytes]:
    names = set()
    for found in _LOCATION.finditer(data):
        low, high = found.groups()
        length = (low[0] & 0x7F) | high[0] << 7 if low else high[0]
        names.add(data[found.end() : found.end() + length])
    return names
