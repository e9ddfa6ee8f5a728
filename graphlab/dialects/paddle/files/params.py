"""Weights files: tensor records one after another, with no names, in the order of their names."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from graphlab._support.open_files import Source
from graphlab.dialects.paddle.files.proto import dtype_code
from graphlab.dialects.paddle.files.schema import DTYPES, TensorDesc
from graphlab.errors import GraphlabError
from graphlab.ir.graph import Type, shape_text
from graphlab.ir.weights import MissingWeight, Tensor, Weight, dtype_name, numpy_dtype

MAX_RANK = 32
MAX_LOD_LEVELS = 64
# Paddle's quantisers change a record to or from one of these types and leave its declaration.
_QUANTISED = frozenset({"int8", "uint8", "int16", "float8_e4m3fn", "float8_e5m2"})

# Given the type that a program declares for each weight, gives the weights.
FindWeights = Callable[[Mapping[str, Type]], Mapping[str, Tensor]]


class StoredWeight(Weight):
    """One record of a weights file."""

    __slots__ = ("_elements", "_source", "_start")

    def __init__(
        self, dtype: str, shape: tuple[int, ...], source: Source, start: int, elements: int
    ) -> None:
        super().__init__(dtype, shape)
        self._source, self._start, self._elements = source, start, elements

    def read(self) -> np.ndarray:
        data = self._source.read(self._elements, self.nbytes)
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    def raw(self, start: int, length: int) -> bytes:
        return self._source.read(self._elements + start, length)

    def copy_to(self, file: BinaryIO) -> None:
        """Write the record as it is."""
        self._source.copy_to(file, self._start, self._elements + self.nbytes - self._start)


class _Records:
    """Walks the headers of one file."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = path, Source(path)
        self.size, self.offset = self.source.size, 0

    def fail(self, cause: str) -> GraphlabError:
        return GraphlabError(f"the weights in {self.path.name} {cause}")

    def skip(self, length: int, name: str) -> int:
        if length > self.size - self.offset:
            need = f"{name!r} needs {length:,} more bytes and {self.size - self.offset:,} are left"
            raise self.fail(f"are truncated: {need}")
        self.offset += length
        return self.offset - length

    def take(self, layout: str, name: str) -> tuple[Any, ...]:
        length = struct.calcsize(layout)
        return struct.unpack(layout, self.source.read(self.skip(length, name), length))

    def next(self, name: str) -> StoredWeight:
        start = self.offset
        damaged = self.fail(f"are damaged or of another kind: no tensor starts at byte {start:,}")
        version, levels = self.take("<IQ", name)
        if version or levels > MAX_LOD_LEVELS:
            raise damaged
        for _ in range(levels):
            self.skip(self.take("<Q", name)[0], name)
        version, length = self.take("<Ii", name)
        if version or not 0 < length < 1024:
            raise damaged
        try:
            desc = TensorDesc.FromString(self.take(f"{length}s", name)[0])
        except DecodeError as error:
            raise damaged from error
        dims = tuple(desc.dims)
        known = desc.HasField("data_type") and desc.data_type in DTYPES
        if not known or len(dims) > MAX_RANK or min(dims, default=0) < 0:
            raise damaged
        if prod(filter(None, dims)) >= 2**56 and 0 in dims:
            raise damaged
        dtype = DTYPES[desc.data_type]
        elements = self.skip(prod(dims) * numpy_dtype(dtype).itemsize, name)
        return StoredWeight(dtype, dims, self.source, start, elements)


def read_weights(path: Path, declared: Mapping[str, Type]) -> dict[str, Weight]:
    """The weights of one file, unread. Raises GraphlabError unless they are the declared ones."""
    records, found = _Records(path), dict[str, Weight]()
    for name in sorted(declared):
        if records.offset == records.size:
            count = f"the file ends after {len(found)} of the model's {len(declared)}"
            raise records.fail(f"are truncated or do not fit the model: {count}")
        weight = found[name] = records.next(name)
        if not _fits(weight, declared[name]):
            dtype, shape = declared[name]
            stored = f"{weight.dtype_name} {shape_text(weight.shape)}"
            raise records.fail(
                f"do not fit the model: {name!r} is {dtype} {shape_text(shape)}, not {stored}"
            )
    if records.offset < records.size:
        left = records.size - records.offset
        raise records.fail(f"do not fit the model: {left:,} bytes follow its {len(found)} weights")
    return found


def _fits(weight: Weight, declared: Type) -> bool:
    dtype, shape = declared
    if dtype not in (None, weight.dtype_name) and not _QUANTISED & {dtype, weight.dtype_name}:
        return False
    # Paddle once gave scalars the shape [1], and its quantisers store [n] scales as [1, n].
    if shape is None or [n for n in shape if n != 1] == [n for n in weight.shape if n != 1]:
        return True
    return len(shape) == weight.ndim and all(a in (None, b) for a, b in zip(shape, weight.shape))


def missing_weight(declared: Type, why: str) -> MissingWeight:
    """A stand-in for a weight that has no record."""
    shape = tuple(dim if isinstance(dim, int) else 0 for dim in declared.shape or ())
    return MissingWeight(declared.dtype or "float32", shape, why)


def write_record(file: BinaryIO, weight: Tensor) -> None:
    """Append one tensor."""
    if isinstance(weight, StoredWeight):
        weight.copy_to(file)
        return
    array = np.asarray(weight)
    desc = TensorDesc(data_type=dtype_code(dtype_name(array.dtype)), dims=array.shape)
    header = desc.SerializeToString()
    file.write(struct.pack("<IQIi", 0, 0, 0, len(header)) + header)
    file.write(array.astype(numpy_dtype(array.dtype.name), copy=False).tobytes())
