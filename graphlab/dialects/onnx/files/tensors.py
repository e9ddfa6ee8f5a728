"""Tensors: inside the model's file, in a data file beside it, or sparse."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from graphlab._support.files import is_inside, real, refuse_placeholder
from graphlab._support.open_files import Source
from graphlab._support.shared_files import note_use
from graphlab._support.strings import bytes_of, text_of
from graphlab.dialects.onnx.dtypes import DTYPE_NAMES, dtype_code
from graphlab.dialects.onnx.files.extras import Meta, extras_of
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.weights import MissingWeight, Tensor, Weight, dtype_name, frozen, numpy_dtype

_PACKED_BITS = {
    **dict.fromkeys(("int2", "uint2"), 2),
    **dict.fromkeys(("int4", "uint4", "float4_e2m1fn"), 4),
    **dict.fromkeys(("float6_e2m3fn", "float6_e3m2fn"), 6),
}
# The types whose stored bytes are NumPy's own.
_PLAIN = {
    code: np.dtype(name)
    for code, name in DTYPE_NAMES.items()
    if name != "string" and name not in _PACKED_BITS
}
_PLAIN_CODES = {dtype: code for code, dtype in _PLAIN.items()}
_LARGEST_DENSE = 1 << 31  # bytes; a few in a file can declare a sparse tensor of any size
_CONTENT = set(TensorProto.DESCRIPTOR.fields_by_name) - {"doc_string", "metadata_props"}


def stored_size(dtype: str, shape: tuple[int, ...]) -> int:
    """How many bytes a tensor takes in a file."""
    bits = _PACKED_BITS.get(dtype) or 8 * numpy_dtype(dtype).itemsize
    return (prod(shape) * bits + 7) // 8


class ExternalWeight(Weight):
    """A tensor in a data file."""

    __slots__ = ("offset", "source")

    def __init__(self, dtype: str, shape: tuple[int, ...], source: Source, offset: int) -> None:
        super().__init__(dtype, shape)
        self.source = source
        self.offset = offset

    def read(self) -> np.ndarray:
        raw = self.source.read(self.offset, stored_size(self.dtype_name, self.shape))
        code = dtype_code(self.dtype_name)
        if code in _PLAIN:
            return np.ndarray(self.shape, _PLAIN[code], raw)
        return numpy_helper.to_array(TensorProto(dims=self.shape, data_type=code, raw_data=raw))

    def head(self, count: int) -> np.ndarray:
        shape = (min(count, self.size),)
        return ExternalWeight(self.dtype_name, shape, self.source, self.offset).read()

    def raw(self, start: int, length: int) -> bytes | None:
        is_plain = dtype_code(self.dtype_name) in _PLAIN
        return self.source.read(self.offset + start, length) if is_plain else None


@dataclass(frozen=True)
class Span:
    """Some bytes of a file."""

    source: Source
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length


class InlineWeight(ExternalWeight):
    """A tensor that is still in the model's own file, and is saved inside the model again."""

    __slots__ = ()
    is_inline = True

    def span(self) -> Span:
        return Span(self.source, self.offset, stored_size(self.dtype_name, self.shape))


class AbsentWeight(MissingWeight):
    """A tensor whose data file is missing. A saved model points at the same place."""

    __slots__ = ("place",)

    def __init__(self, dtype: str, shape: tuple[int, ...], place: dict[str, str]) -> None:
        super().__init__(dtype, shape, f"the data file {place['location']!r} is missing")
        self.place = place


class SparseWeight(Weight):
    """A sparse tensor. It reads as a dense one, and is saved as it came."""

    __slots__ = ("indices", "values")

    def __init__(self, shape: tuple[int, ...], values: Tensor, indices: Tensor) -> None:
        super().__init__(dtype_name(values.dtype), shape)
        self.values = values
        self.indices = indices

    def read(self) -> np.ndarray:
        if self.nbytes > _LARGEST_DENSE:
            raise Decline(f"the sparse {self!r} is too large to be made dense", "no_weights")
        indices = np.asarray(self.indices)
        try:
            dense = np.full(self.shape, "" if self.dtype_name == "string" else 0, self.dtype)
            if indices.ndim == 1:
                dense.reshape(-1)[indices] = np.asarray(self.values)
            else:
                dense[tuple(indices.T)] = np.asarray(self.values)
        except (IndexError, ValueError, MemoryError) as error:
            raise GraphlabError(f"a sparse tensor cannot be made dense: {error}") from error
        return dense


class TensorReader:
    """Reads the tensors of one model. Its data files lie beside `file`."""

    def __init__(self, file: Path | None = None, spans: Mapping[str, Span] = {}) -> None:
        self.file = file
        self.spans = dict(spans)  # of the main graph's tensors, which are read first
        self.sources: dict[str, Source | None] = {}

    def read(self, tensor: TensorProto) -> Tensor:
        """A read-only array, or a `Weight` if the elements are in another file."""
        code, shape = tensor.data_type, tuple(tensor.dims[:])
        if code not in DTYPE_NAMES:
            raise GraphlabError(f"the tensor {tensor.name!r} has the unknown element type {code}")
        if shape and min(shape) < 0:
            raise GraphlabError(f"the tensor {tensor.name!r} has a negative size: {list(shape)}")
        span = self.spans.pop(tensor.name, None) if self.spans else None
        if tensor.data_location == TensorProto.EXTERNAL:
            return self._external(tensor, DTYPE_NAMES[code], shape)
        if span and code in _PLAIN and len(span) == stored_size(DTYPE_NAMES[code], shape):
            return InlineWeight(DTYPE_NAMES[code], shape, span.source, span.offset)
        if span:
            tensor.raw_data = span.source.read(span.offset, span.length)
        raw, plain = tensor.raw_data, _PLAIN.get(code)
        try:
            if plain is not None and len(raw) == prod(shape) * plain.itemsize and raw:
                return np.ndarray(shape, plain, raw)
            if code == TensorProto.STRING:
                texts = [text_of(item) for item in tensor.string_data]
                return frozen(np.array(texts, object).reshape(shape))
            held = len(raw) or 8 * tensor.ByteSize()
            if stored_size(DTYPE_NAMES[code], shape) > held:
                raise ValueError
            return frozen(numpy_helper.to_array(tensor))
        except (ValueError, TypeError, OverflowError) as error:
            raise GraphlabError(
                f"the tensor {tensor.name!r} is declared as {DTYPE_NAMES[code]}{list(shape)}, "
                "which is not what the file holds"
            ) from error

    def read_sparse(self, sparse: SparseTensorProto) -> SparseWeight:
        shape = tuple(sparse.dims)
        values, indices = self.read(sparse.values), self.read(sparse.indices)
        is_flat = indices.shape == values.shape
        fits = values.ndim == 1 and (is_flat or indices.shape == (*values.shape, len(shape)))
        if fits and isinstance(indices, np.ndarray) and indices.dtype == np.int64:
            fits = bool(np.all((indices >= 0) & (indices < (prod(shape) if is_flat else shape))))
        if not fits or indices.dtype != np.int64 or min(shape, default=0) < 0:
            name = sparse.values.name
            raise GraphlabError(f"the indices of the sparse tensor {name!r} do not fit its shape")
        return SparseWeight(shape, values, indices)

    def _external(self, tensor: TensorProto, dtype: str, shape: tuple[int, ...]) -> Weight:
        place = {entry.key: entry.value for entry in tensor.external_data}
        location, size = place.get("location"), stored_size(dtype, shape)
        numbers = place.get("offset") or "0", place.get("length") or str(size)
        sound = all(type(n) is str and n.isdecimal() and len(n) < 40 for n in numbers)
        if not (sound and type(location) is str and location) or dtype == "string":
            raise GraphlabError(f"the tensor {tensor.name!r} has faulty external data: {place}")
        offset, length = map(int, numbers)
        if length not in (0, size):
            raise GraphlabError(
                f"the tensor {tensor.name!r} is declared as {dtype}{list(shape)}, "
                f"which takes {size} bytes, not {length}"
            )
        if location not in self.sources:
            self.sources[location] = self._open(location)
        source = self.sources[location]
        if source is None:
            return AbsentWeight(dtype, shape, place)
        if offset + size > source.size:
            raise GraphlabError(
                f"the tensor {tensor.name!r} ends at byte {offset + size}, "
                f"but {location!r} has only {source.size}"
            )
        return ExternalWeight(dtype, shape, source, offset)

    def _open(self, location: str) -> Source | None:
        relative = Path(location)
        escapes = "\0" in location or relative.is_absolute() or ".." in relative.parts
        if escapes or (self.file and not _is_beside(self.file.parent / relative, self.file)):
            raise GraphlabError(f"the data file {location!r} lies outside the model's folder")
        if self.file is None or not (data := self.file.parent / relative).exists():
            return None
        source = Source(data)
        note_use(self.file, data)
        refuse_placeholder(location, source.read(0, min(source.size, 64)))
        return source


def _is_beside(data: Path, model: Path) -> bool:
    # In a model hub's cache both files are links, into one folder of blobs.
    return is_inside(data, model.parent) or real(data).parent == real(model).parent


def tensor_extras(tensor: TensorProto) -> Meta:
    """A tensor's doc string and metadata."""
    return extras_of(tensor, _CONTENT) if tensor.doc_string or tensor.metadata_props else {}


def embed(tensor: TensorProto, value: Tensor) -> None:
    """Fill a tensor with an array or a weight."""
    declare_tensor(tensor, value)
    embed_tensor(tensor, value)


def declare_tensor(tensor: TensorProto, value: Tensor) -> None:
    """State a tensor's element type and shape."""
    tensor.data_type = _PLAIN_CODES.get(value.dtype) or dtype_code(dtype_name(value.dtype))
    tensor.dims.extend(value.shape)


def embed_tensor(tensor: TensorProto, value: Tensor) -> None:
    """Put the elements of a declared tensor into the message itself."""
    if tensor.data_type == TensorProto.STRING:
        tensor.string_data.extend(map(bytes_of, np.asarray(value).flat))
    else:
        tensor.raw_data = bytes(raw_bytes(value))


def raw_bytes(value: Tensor) -> bytes | memoryview:
    """A tensor's elements as a file holds them. A large array is not copied."""
    array = np.asarray(value)
    if array.dtype in _PLAIN_CODES:
        return array.tobytes() if array.size < 4096 else array.ravel().view(np.uint8).data
    return bytes(numpy_helper.from_array(array.astype(array.dtype.newbyteorder("="))).raw_data)
