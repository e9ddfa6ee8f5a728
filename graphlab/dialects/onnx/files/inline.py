"""Reads a large model's file around its weights, which stay there until a pass needs them."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, TensorProto

from graphlab._support.open_files import Source
from graphlab.dialects.onnx.files.lazy_proto import framed
from graphlab.dialects.onnx.files.tensors import Span

LARGE_FILE, LARGE_TENSOR = 32 << 20, 64 << 10  # bytes
MAX_FIELDS = 200_000  # a file with more is mostly graph, which protobuf reads far faster
_WINDOW = 4 << 10
_HEADER = 20  # the most bytes of a tag and a number
_VARINT, _DELIMITED = 0, 2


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
        self._seen = 0

    def message(self, start: int, end: int, path: tuple[int, ...]) -> bytes:
        """A message in which the tensors at the end of this path of fields are cut."""
        if not path:
            return self._tensor(start, end)
        pieces: list[bytes | memoryview] = []
        for first, content, stop in self._fields(start, end, path[0]):
            if stop - content >= LARGE_TENSOR:
                pieces.append(self._read(start, first))
                pieces += framed(path[0], [self.message(content, stop, path[1:])])
                start = stop
        return b"".join([*pieces, self._read(start, end)])

    def _tensor(self, start: int, end: int) -> bytes:
        match list(self._fields(start, end, TensorProto.RAW_DATA_FIELD_NUMBER)):
            case [(first, content, stop)] if stop - content >= LARGE_TENSOR:
                rest = self._read(start, first) + self._read(stop, end)
                name = TensorProto.FromString(rest).name
                if name in self.spans:
                    raise _Unsuited
                self.spans[name] = Span(self.source, content, stop - content)
                return rest
        return self._read(start, end)

    def _read(self, start: int, end: int) -> bytes:
        first, last = start - self._window_start, end - self._window_start
        if start == end or 0 <= first <= last <= len(self._window):
            return self._window[first:last]
        return self.source.read(start, end - start)

    def _fields(self, start: int, end: int, number: int) -> Iterator[tuple[int, int, int]]:
        """Where each length-delimited field of this number starts, has its content, and ends."""
        wanted = number << 3 | _DELIMITED
        while start < end:
            if not 0 <= start - self._window_start <= len(self._window) - _HEADER:
                self._window_start = start
                self._window = self.source.read(start, min(_WINDOW, self.source.size - start))
            tag, at = _varint(self._window, start - self._window_start)
            value, at = _varint(self._window, at)
            content = self._window_start + at
            if tag & 7 not in (_VARINT, _DELIMITED):
                raise _Unsuited  # a model, a graph and a tensor have no other kind of field
            stop = content + value if tag & 7 == _DELIMITED else content
            self._seen += 1
            if stop > end or self._seen > MAX_FIELDS:
                raise _Unsuited
            if tag == wanted:
                yield start, content, stop
            start = stop


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends."""
    if at < len(data) and data[at] < 0x80:  # as most are
        return data[at], at + 1
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise _Unsuited
