"""Weights files: tensor records one after another, with no names, in the order of their names."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import numpy as np
from google.protobuf.message import DecodeError

from graphlab._support.files import real, replacing, reporting
from graphlab._support.locks import locked
from graphlab._support.open_files import Source
from graphlab._support.shared_files import in_use, other_user
from graphlab.dialects.paddle.files.locate import weight_files, weights_beside, weights_to_save
from graphlab.dialects.paddle.files.proto import dtype_code
from graphlab.dialects.paddle.files.schema import DTYPES, TensorDesc
from graphlab.errors import GraphlabError
from graphlab.ir.graph import Type, shape_text
from graphlab.ir.weights import MissingWeight, Weight, dtype_name, numpy_dtype

MAX_RANK = 32
MAX_LOD_LEVELS = 64
# Paddle's quantisers change a record to or from one of these types and leave its declaration.
_QUANTISED = frozenset({"int8", "uint8", "int16", "float8_e4m3fn", "float8_e5m2"})

# Given the type that a program declares for each weight, gives the weights.
FindWeights = Callable[[Mapping[str, Type]], Mapping[str, Weight]]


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


def missing_weights(declared: Mapping[str, Type], why: str) -> dict[str, Weight]:
    """Stand-ins for weights that have no file."""
    return {
        name: MissingWeight(dtype or "float32", tuple(_size(dim) for dim in shape or ()), why)
        for name, (dtype, shape) in declared.items()
    }


def _size(dim: Any) -> int:
    return dim if isinstance(dim, int) else 0


def write_record(file: BinaryIO, weight: Any) -> None:
    """Append one tensor."""
    if isinstance(weight, StoredWeight):
        weight.copy_to(file)
        return
    array = np.asarray(weight)
    desc = TensorDesc(data_type=dtype_code(dtype_name(array.dtype)), dims=array.shape)
    header = desc.SerializeToString()
    file.write(struct.pack("<IQIi", 0, 0, 0, len(header)) + header)
    file.write(array.astype(numpy_dtype(array.dtype.name), copy=False).tobytes())


def save_model(
    path: Path, program: bytes, weights: Mapping[str, Any], more: Mapping[Path, bytes] | None = None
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


def _is_shared(file: Path, model: Path, weights: Mapping[str, Any]) -> bool:
    """Whether another program has these very weights in the file. Raises if it has others."""
    for place in (weights_beside(real(model)), file) if model.is_symlink() else (file,):
        if user := other_user(place, model, weight_files):
            if real(place) != real(file) or not _holds(file, weights):
                raise in_use(model, place, user)
            return True
    return False


def _holds(file: Path, weights: Mapping[str, Any]) -> bool:
    digest = hashlib.sha256()
    _write_records(cast(BinaryIO, SimpleNamespace(write=digest.update)), weights)
    with file.open("rb") as stored:
        return hashlib.file_digest(stored, "sha256").digest() == digest.digest()


def _write(contents: Mapping[Path, bytes], beside: Path | None, weights: Mapping[str, Any]) -> None:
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


def _write_records(file: BinaryIO, weights: Mapping[str, Any]) -> None:
    for name in sorted(weights):
        write_record(file, weights[name])
