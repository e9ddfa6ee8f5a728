"""ONNX files: opens one, and saves one with a data file beside it if it needs that."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

from google.protobuf.message import DecodeError, EncodeError
from onnx import GraphProto, ModelProto, TensorProto

from graphlab._support.files import kind_of, real, refuse_placeholder, replacing
from graphlab._support.open_files import Source
from graphlab._support.shared_files import other_user
from graphlab.dialects.onnx.files.inline import without_weights
from graphlab.dialects.onnx.files.lazy_proto import LISTS, Shell, Spool, framed
from graphlab.dialects.onnx.files.locate import (
    BINARY,
    OnnxSniffer,
    form_held,
    form_of,
    form_to_save,
    parsed,
    printed,
)
from graphlab.dialects.onnx.files.read import MAX_DEPTH, from_proto
from graphlab.dialects.onnx.files.tensors import (
    AbsentWeight,
    ExternalWeight,
    InlineWeight,
    Span,
    declare_tensor,
    embed_tensor,
    raw_bytes,
    stored_size,
)
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError, reporting
from graphlab.ir.graph import Graph, Program
from graphlab.ir.weights import MissingWeight, Tensor

MAX_FILE = (1 << 31) - 1  # protobuf's limit for one message
_SMALL = 1024  # shape inference reads small tensors, and only those in the model itself
_MAX_SCALES = 16
_STREAMED_FROM = 4 << 20  # with fewer bytes of weights, a file has protobuf's own field order
_ALIGNED_FROM, _ALIGNMENT = 1 << 20, 1 << 16  # lets a runtime map big tensors into memory


def read_model(path: Path) -> Program:
    """Open an ONNX file of any form. Weights in data files are read when first needed."""
    source = Source(path)
    if not 0 < source.size <= MAX_FILE:
        fault = "is larger than the 2 GB that an ONNX file can be" if source.size else "is empty"
        raise GraphlabError(f"{path} {fault}")
    start = source.read(0, min(source.size, 64))
    refuse_placeholder(path, start)
    if start[4:8] == b"ORTM" or (path.suffix.lower() == ".ort" and not form_held(path)):
        raise GraphlabError(
            f"{path} is in onnxruntime's own ORT format, not ONNX: "
            "open the .onnx file that it was converted from"
        )
    try:
        with reporting("open", "its data file"):
            if (form := form_of(path)) != BINARY:
                return from_proto(parsed(source.read(0, source.size), form), path)
            data, spans = without_weights(source)
            shell = Shell.FromString(data)
            del data  # or a small file's weights would be in memory three times
            return from_proto(shell, path, spans)
    except GraphlabError as error:
        raise GraphlabError(f"{path}: {error}") from error
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise GraphlabError(f"{path}: graphs are nested more than {MAX_DEPTH} deep") from error
        fault = f"is {kind}," if (kind := kind_of(start)) else "is truncated, damaged or"
        raise GraphlabError(f"{path} {fault} not an ONNX model") from error


class Draft:
    """A model whose larger tensors are declared, but not yet placed."""

    def __init__(self, graph: Graph) -> None:
        self.bulky: list[tuple[TensorProto, Tensor]] = []
        self.absent: list[AbsentWeight] = []
        self.has_external = bool(graph.graph.get("meta", {}).get("external_data"))
        self.spools = {name: Spool(name, self.bulky) for name in LISTS}
        self.model: ModelProto = to_proto(graph, self._put, SimpleNamespace(**self.spools))
        self.bulk = sum(value.nbytes for _, value in self.bulky)

    def _put(self, tensor: TensorProto, value: Tensor) -> None:
        declare_tensor(tensor, value)
        if isinstance(value, AbsentWeight):
            self.absent.append(value)
            _point_at(tensor, value.place)
        elif isinstance(value, MissingWeight):
            raise GraphlabError(f"the weight {tensor.name!r} has no values: {value.why}")
        elif isinstance(value, ExternalWeight) and not value.is_inline:
            self.has_external = True
            self.bulky.append((tensor, value))
        elif value.nbytes < _SMALL or tensor.data_type == TensorProto.STRING:
            embed_tensor(tensor, value)
        else:
            self.bulky.append((tensor, value))

    def fits_one_file(self) -> bool:
        """Whether the model stays under protobuf's limit with all its tensors inside."""
        if not self.bulky:
            return True
        rest = self.model.ByteSize() + sum(spool.size() for spool in self.spools.values())
        return rest + self.bulk + 64 * len(self.bulky) <= MAX_FILE

    def embed_up_to(self, size: float) -> None:
        """Put the tensors smaller than `size` bytes into the model itself."""
        for tensor, value in self.bulky:
            if value.nbytes < size:
                embed_tensor(tensor, value)
        self.bulky = [(tensor, value) for tensor, value in self.bulky if value.nbytes >= size]

    def embed_inferred(self) -> None:
        """Put into the model itself what shape inference may read. It opens no data file."""
        wanted = [entry for entry in self.bulky if _may_be_inferred_from(entry[1])]
        room, embedded = MAX_FILE // 2, set()
        for tensor, value in sorted(wanted, key=lambda entry: entry[1].nbytes):
            if (room := room - value.nbytes) >= 0:
                embed_tensor(tensor, value)
                embedded.add(id(tensor))
        self.bulky = [entry for entry in self.bulky if id(entry[0]) not in embedded]

    def stream(self, file: BinaryIO, location: str) -> None:
        """Put the remaining tensors into a data file, one at a time."""
        self.embed_inferred()
        for tensor, value in self.bulky:
            if value.nbytes >= _ALIGNED_FROM:
                file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            if isinstance(value, ExternalWeight):
                value.source.copy_to(file, value.offset, stored_size(value.dtype_name, value.shape))
            else:
                file.write(raw_bytes(value))
            place = {"location": location, "offset": offset, "length": file.tell() - offset}
            _point_at(tensor, place)

    def write_into(self, folder: Path) -> Path:
        """Write the model and a data file for a runtime to open. This ends the draft."""
        self.embed_up_to(_SMALL)
        with reporting("write", folder):
            with open(folder / "weights", "wb") as file:
                self.stream(file, "weights")
            (folder / "model.onnx").write_bytes(self.serialized())
        return folder / "model.onnx"

    def pieces(self) -> list[bytes | memoryview | Span]:
        """The model's file with all tensors inside, as buffers. This ends the draft.

        Protobuf would copy every weight three times over. A message may have its fields in any
        order, so the main graph's weights are put at the end here, straight from their arrays.
        """
        waiting = {id(tensor): (tensor, value) for tensor, value in self.bulky}
        weights: list[bytes | memoryview | Span] = []
        for batch in self.spools.pop("initializer").batches:
            if type(batch) is bytes:
                weights.append(batch)
                continue
            for tensor in batch.initializer:
                fields: list[bytes | memoryview | Span] = [tensor.SerializeToString()]
                if id(tensor) in waiting:
                    value = waiting.pop(id(tensor))[1]
                    elements = value.span() if isinstance(value, InlineWeight) else raw_bytes(value)
                    fields += framed(TensorProto.RAW_DATA_FIELD_NUMBER, [elements])
                weights += framed(GraphProto.INITIALIZER_FIELD_NUMBER, fields)
        for tensor, value in waiting.values():
            embed_tensor(tensor, value)
        shell = Shell.FromString(self.serialized())
        graph = shell.graph.SerializeToString()
        shell.ClearField("graph")
        whole_graph = framed(ModelProto.GRAPH_FIELD_NUMBER, [graph, *weights])
        return [shell.SerializeToString(), *whole_graph]

    def serialized(self) -> bytes:
        """The model's file. This ends the draft."""
        self.bulky = []
        try:
            shell = Shell.FromString(self.model.SerializeToString())
            for spool in self.spools.values():
                for batch in spool.drain():
                    shell.graph.MergeFromString(batch)
            data: bytes = shell.SerializeToString()
            if len(data) <= MAX_FILE:
                return data
        except (EncodeError, DecodeError):
            pass
        raise GraphlabError("the model is over ONNX's limit of 2 GB even without its weights")


def draft_to_run(graph: Graph) -> Draft:
    """The draft of a program that must have all its weights."""
    draft = Draft(graph)
    if draft.absent:
        raise GraphlabError(f"the program cannot run: {draft.absent[0].why}")
    return draft


def _may_be_inferred_from(value: Tensor) -> bool:
    """Sizes, axes and indices are integers. Scales and bounds are a few floats."""
    if value.dtype.name not in ("int32", "int64"):
        return bool(value.ndim <= 1 and value.size <= _MAX_SCALES)
    # Higher ranks are the indices of a sparse tensor or a OneHot, or else packed weights.
    may_be_indices = value.dtype.name == "int64" or value.nbytes < _ALIGNED_FROM
    return value.ndim <= 1 or (may_be_indices and type(value) is not ExternalWeight)


def _point_at(tensor: TensorProto, place: Mapping[str, object]) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))


def write_model(graph: Graph, path: Path) -> None:
    """Write `path`, and a data file if the model came with one or needs one."""
    form = form_to_save(path)
    draft = Draft(graph)
    is_one_file = not draft.has_external and draft.fits_one_file()
    if is_one_file and (draft.bulk < _STREAMED_FROM or form != BINARY):
        draft.embed_up_to(float("inf"))
    elif not is_one_file:
        draft.embed_inferred()
    data_path = _data_path(path) if draft.bulky and not is_one_file else None
    for location in sorted({weight.place["location"] for weight in draft.absent}):
        other = path.parent / location
        if os.path.lexists(other) or other in (path, data_path):
            raise GraphlabError(
                f"cannot save {path}: the model was opened without its data file {location!r}, "
                "and would take another file of that name for it"
            )
    if data_path:
        twins = {data_path: data_path.name}
        with replacing(path, data_path, twins=twins) as (model_file, data_file):
            draft.stream(data_file, data_path.name)
            model_file.write(printed(draft.serialized(), form))
    else:
        pieces = draft.pieces() if draft.bulky else [printed(draft.serialized(), form)]
        with replacing(path) as (model_file,):
            for piece in pieces:
                if isinstance(piece, Span):
                    piece.source.copy_to(model_file, piece.offset, piece.length)
                else:
                    model_file.write(piece)


def _data_path(model: Path) -> Path:
    """`NAME.data`, or `NAME.1.data` and so on while another model has its weights there."""
    numbers, name = count(1), f"{model.name}.data"
    weight_files = OnnxSniffer().weight_files
    while any(other_user(m.with_name(name), model, weight_files) for m in {model, real(model)}):
        name = f"{model.name}.{next(numbers)}.data"
    return model.with_name(name)
