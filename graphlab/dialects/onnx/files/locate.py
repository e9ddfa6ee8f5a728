"""Tells an ONNX file from others, and finds the data files that it names."""

from __future__ import annotations

import os
import re
from mmap import ACCESS_READ, mmap
from pathlib import Path

from graphlab._support.files import files_at, head_of
from graphlab.dialects.onnx.files.forms import BINARY, FORMS, form_held, form_of, parsed
from graphlab.ir.hooks.files import Sniffer

# An entry of `external_data` as it is serialized, up to the length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?)([\x00-\x7f])")
# An ORT file, or a model that opens with another field than `ir_version`, as protobuf allows.
_ODD_START = re.compile(rb"....ORTM|[\x08\x12\x1a]|[:B].{1,5}[\n\x10\x12]", re.DOTALL)


class OnnxSniffer(Sniffer):
    """A file's content tells, whatever its name."""

    name = "onnx"
    suffix = ".onnx"
    other_suffixes = (*FORMS, ".ort", ".data")

    def sniff(self, source: object) -> bool:
        if not isinstance(source, Path):
            return type(source).__name__ == "ModelProto"
        return form_held(source) is not None if source.is_file() else bool(self.models(source))

    def models(self, path: Path) -> list[Path]:
        return [f for f in files_at(path, [self.suffix]) if f.suffix.lower() == self.suffix]

    def resembles(self, path: Path) -> bool:
        return super().resembles(path) or _ODD_START.match(head_of(path)) is not None

    def weight_files(self, model: Path) -> set[Path]:
        if not model.is_file() or not (form_held(model) or model.suffix.lower() == self.suffix):
            return set()
        if (form := form_of(model)) != BINARY:
            names = _locations(parsed(model.read_bytes(), form).SerializeToString())
        else:
            # A search costs far less than parsing a neighbour that has 2 GB of weights inside.
            with model.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
                names = _locations(data)
        return {model.parent / os.fsdecode(name) for name in names if b"\0" not in name}


def _locations(data: bytes | mmap) -> set[bytes]:
    names = set()
    for found in _LOCATION.finditer(data):
        low, high = found.groups()
        length = (low[0] & 0x7F) | high[0] << 7 if low else high[0]
        names.add(data[found.end() : found.end() + length])
    return names
