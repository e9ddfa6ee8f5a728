"""A model whose nodes, initializers and value infos stay serialized.

Parsed in one piece, these lists take ten times the size of the file. A `Shell` has the bytes of a
`ModelProto`, and lets the reader and the writer hold a few of the items at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import Message
from onnx import GraphProto, ModelProto

LISTS = ("node", "initializer", "value_info")
_BATCH = 1024
Piece = TypeVar("Piece", bound=Sized)
Item = TypeVar("Item", bound=Message)


def _shell_class() -> Any:
    home = ModelProto.DESCRIPTOR.file
    file = descriptor_pb2.FileDescriptorProto(
        name="graphlab/onnx_shell.proto", package="graphlab.onnx", dependency=[home.name]
    )
    model, graph = file.message_type.add(), file.message_type.add()
    ModelProto.DESCRIPTOR.CopyToProto(model)
    GraphProto.DESCRIPTOR.CopyToProto(graph)
    for field in model.field:
        if field.name == "graph":
            field.type_name = ".graphlab.onnx.GraphProto"
    for field in graph.field:
        if field.name in LISTS:
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
    added: Any = home.pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name["ModelProto"])


Shell = _shell_class()


def opened(items: Sequence[Any], message_class: type[Item]) -> Iterable[Item]:
    """The messages of a list, whether it belongs to a `Shell` or to a `ModelProto`."""
    return map(message_class.FromString, items) if items and type(items[0]) is bytes else items


def framed(number: int, pieces: Sequence[Piece]) -> list[bytes | Piece]:
    """Buffers as one length-delimited field of a message.

    >>> b"".join(framed(1, [b"a" * 300]))[:4]
    b'\\n\\xac\\x02a'
    """
    head, size = bytearray([number << 3 | 2]), sum(map(len, pieces))
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return [bytes([*head, size]), *pieces]


class Spool:
    """Stands for one list of a `GraphProto` that is being written. Full batches are serialized.

    A batch stays open if `unfinished` grew meanwhile, since those messages will still change.
    """

    def __init__(self, field: str, unfinished: Sized) -> None:
        self.field, self.unfinished = field, unfinished
        self.batches: list[Any] = []
        self._begin()

    def _begin(self) -> None:
        self.batches.append(GraphProto())
        self._add = getattr(self.batches[-1], self.field).add
        self._room, self._were_unfinished = _BATCH, len(self.unfinished)

    def add(self, **fields: object) -> Any:
        if not self._room:
            if len(self.unfinished) == self._were_unfinished:
                self.batches[-1] = self.batches[-1].SerializeToString()
            self._begin()
        self._room -= 1
        return self._add(**fields)

    def drain(self) -> Iterable[bytes]:
        """The batches as serialized graphs, each given up as it goes."""
        del self._add
        self.batches.reverse()
        while self.batches:
            batch = self.batches.pop()
            yield batch if type(batch) is bytes else batch.SerializeToString()

    def size(self) -> int:
        """How many bytes the list takes so far."""
        return sum(len(b) if type(b) is bytes else b.ByteSize() for b in self.batches)
