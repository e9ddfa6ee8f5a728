"""The zip of a `.pt2` file, and the codes that its JSON uses."""

from __future__ import annotations

import json
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from graphlab._support.open_files import Source
from graphlab.errors import GraphlabError
from graphlab.ir.weights import Weight

SCHEMA = {"major": 8, "minor": 20}
MODEL, SAMPLE = "models/model.json", "data/sample_inputs/model.pt"
FOLDERS = {
    "weights": "data/weights/model_weights_config.json",
    "constants": "data/constants/model_constants_config.json",
}
_FIRST = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"
_LATER = "uint16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu uint32"
_FORMATS = "contiguous_format channels_last channels_last_3d preserve_format"
_LAYOUTS = "sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn strided"
DTYPES = dict(enumerate([*_FIRST.split(), "bfloat16"], 1))
DTYPES |= dict(enumerate([*_LATER.split(), "uint64"], 28))
# By a call's tag: the file's tag, and the names of its codes.
ENUMS = {
    "dtype": ("as_scalar_type", DTYPES),
    "memory_format": ("as_memory_format", dict(enumerate(_FORMATS.split(), 1))),
    "layout": ("as_layout", dict(enumerate(_LAYOUTS.split(), 1))),
}
NUMBER_KINDS = {"int64": "int", "bool": "bool", "float64": "float"}
# For each kind of result that updates state, the field that names its target.
UPDATES = {f"{kind}_mutation": f"{kind}_name" for kind in ("buffer", "parameter", "user_input")}
MAX_INFLATION = 200  # torch compresses nothing, but a tool may have packed its archive anew
MAX_EXPANSION = 1 << 28  # elements, of a weight that repeats those in its record
_ALIGNMENT = 64


class Record(NamedTuple):
    """One entry's bytes: a range of the file, or `inflated` if they were compressed."""

    name: str
    source: Source
    offset: int
    size: int
    inflated: bytes | None = None

    def read(self) -> bytes:
        return self.source.read(self.offset, self.size) if self.inflated is None else self.inflated


class StoredWeight(Weight):
    """A strided view of a record."""

    __slots__ = ("start", "steps", "stored")

    def __init__(
        self, dtype: str, shape: tuple[int, ...], steps: tuple[int, ...], start: int, stored: Record
    ) -> None:
        super().__init__(dtype, shape)
        self.steps, self.start, self.stored = steps, start, stored
        are_sizes = all(type(n) is int and 0 <= n < 1 << 62 for n in (*shape, *steps, start))
        if len(shape) != len(steps) or not are_sizes:
            raise GraphlabError(f"the weight in {stored.name} has impossible sizes")
        end = start + 1 + sum((size - 1) * step for size, step in zip(shape, steps))
        is_short = self.size and end * self.dtype.itemsize > stored.size
        if is_short or self.size > max(stored.size, MAX_EXPANSION):
            raise GraphlabError(f"{stored.name} is too short for a {dtype}{list(shape)}")

    def flat_array(self) -> np.ndarray:
        """All elements of the record."""
        count = self.stored.size // self.dtype.itemsize
        return np.frombuffer(self.stored.read(), self.dtype, count)

    def read(self) -> np.ndarray:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        steps = [step * self.dtype.itemsize for step in self.steps]
        start = self.start * self.dtype.itemsize
        return np.ndarray(self.shape, self.dtype, self.stored.read(), start, steps)


class Archive:
    """An open file. Entries go by their names below the one top folder."""

    def __init__(self, path: Path) -> None:
        self.source = Source(path)
        self.zip = zipfile.ZipFile(path)
        self.entries = {info.filename.partition("/")[2]: info for info in self.zip.infolist()}
        self._records: dict[str, Record] = {}
        if sum(e.file_size for e in self.entries.values()) > MAX_INFLATION * self.source.size:
            raise GraphlabError("it unpacks to far more than a model does")

    def record(self, name: str) -> Record:
        if name not in self._records:
            if (info := self.entries.get(name)) is None:
                raise GraphlabError(f"it has no {name!r:.80}")
            lengths = struct.unpack("<HH", self.source.read(info.header_offset + 26, 4))
            offset = info.header_offset + 30 + sum(lengths)
            inflated = self.zip.read(info) if info.compress_type else None
            if inflated is None and offset + info.file_size > self.source.size:
                raise GraphlabError(f"{name} is cut short")
            size = info.file_size if inflated is None else len(inflated)
            self._records[name] = Record(name, self.source, offset, size, inflated)
        return self._records[name]

    def json(self, name: str) -> Any:
        self.record(name)
        return json.loads(self.zip.read(self.entries[name]))  # which checks its CRC


def add_entry(archive: zipfile.ZipFile, file: BinaryIO, name: str, data: bytes | str) -> None:
    """Write an entry, aligned as torch does it, so that a reader can map its tensors."""
    info = zipfile.ZipInfo(f"model/{name}")
    start = file.tell() + 30 + len(info.filename) + 4
    padding = -start % _ALIGNMENT
    info.extra = b"FB" + struct.pack("<H", padding) + b"Z" * padding
    archive.writestr(info, data)
