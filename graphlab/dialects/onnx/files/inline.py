"""Reads a large model's file around its weights, which stay there until a pass needs them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto

from graphlab._support.open_files import Source
from graphlab.dialects.onnx.files.lazy_proto import framed
from graphlab.dialects.onnx.files.tensors import Span

LARGE_FILE, LARGE_TENSOR = 32 << 20, 64 << 10  # bytes
MAX_FIELDS = 200_000  # a file with more is mostly graph, which protobuf reads far faster
_WINDOW = 16 << 10
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int  # 0 unless it is length-delimited
    start: int
    content: int
    end: int


class _Unsuited(Exception):
    """The file is one for protobuf's own parser, if only to say what is wrong with it."""


def without_weights(source: Source) -> tuple[bytes, dict[str, Span]]:
    """The file's bytes, less the main graph's large tensors' elements, and where those are."""
    if source.size >= LARGE_FILE:
        cutter = _Cutter(source)
        try:
            path = ModelProto.GRAPH_FIELD_NUMBER, GraphProto.INITIALIZER_FIELD_NUMBER
            return cutter.message(0, source.size, path), cutter.spans
        except _Unsuited:
            pass
    return source.read(0, source.size), {}


class _Cutter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.spans: dict[str, Span] = {}
        self._window, self._window_start = b"", 0
        self._seen = count()

    def message(self, start: int, end: int, path: tuple[int, ...]) -> bytes:
        """A message in which the tensors at the end of this path of fields are cut."""
        if not path:
            return self._tensor(start, end)
        pieces: list[bytes | memoryview] = []
        for field in self._fields(start, end):
            if field.number == path[0] and field.end - field.content >= LARGE_TENSOR:
                pieces.append(self.source.read(start, field.start - start))
                pieces += framed(path[0], [self.message(field.content, field.end, path[1:])])
                start = field.end
        return b"".join([*pieces, self.source.read(start, end - start)])

    def _tensor(self, start: int, end: int) -> bytes:
        read = self.source.read
        raw = [f for f in self._fields(start, end) if f.number == TensorProto.RAW_DATA_FIELD_NUMBER]
        if len(raw) != 1 or raw[0].end - raw[0].content < LARGE_TENSOR:
            return read(start, end - start)
        rest = read(start, raw[0].start - start) + read(raw[0].end, end - raw[0].end)
        name = TensorProto.FromString(rest).name
        if name in self.spans:
            raise _Unsuited
        self.spans[name] = Span(self.source, raw[0].content, raw[0].end - raw[0].content)
        return rest

    def _fields(self, start: int, end: int) -> Iterator[_Field]:
        while start < end:
            tag, content = self._varint(start)
            kind = tag & 7
            if kind == _DELIMITED:
                size, content = self._varint(content)
                stop = content + size
            elif kind == _VARINT:
                stop = self._varint(content)[1]
            else:
                stop = content + _FIXED_BYTES.get(kind, end)
            if stop > end or next(self._seen) > MAX_FIELDS:
                raise _Unsuited
            yield _Field(tag >> 3 if kind == _DELIMITED else 0, start, content, stop)
            start = stop

    def _varint(self, at: int) -> tuple[int, int]:
        """The number that starts here, and where it ends."""
        if not 0 <= at - self._window_start <= len(self._window) - 10:
            self._window_start = at
            self._window = self.source.read(at, min(_WINDOW, self.source.size - at))
        first, number = at - self._window_start, 0
        for index, byte in enumerate(self._window[first : first + 10]):
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return number, at + index + 1
        raise _Unsuited
