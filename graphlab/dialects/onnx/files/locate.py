"""Tells an ONNX file and its form: binary, protobuf text, JSON or ONNX's own text.

That does not import `onnx`, since every file that is opened is asked.
"""

from __future__ import annotations

import json
import os
import re
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING

from graphlab._support.files import files_at, head_of
from graphlab.errors import GraphlabError
from graphlab.ir.hooks.files import Sniffer

if TYPE_CHECKING:
    from onnx import ModelProto

BINARY = "protobuf"
# The names are those of `onnx.serialization`, which also takes `.json`, PIR's suffix.
FORMS = {
    **dict.fromkeys((".onnx", ".pb"), BINARY),
    **dict.fromkeys((".textproto", ".txtpb", ".prototxt", ".pbtxt"), "textproto"),
    **dict.fromkeys((".onnxtxt", ".onnxtext"), "onnxtxt"),
    ".onnxjson": "json",
}

_FIELD = (
    "(?:ir_?version|opset_?import|producer_?(?:name|version)|domain|model_?version|doc_?string"
    "|graph|metadata_?props|training_?info|functions|configuration)"
)
_GAP = r"(?:\s|#.*+)*+"
_TEXT_STARTS = {
    "json": re.compile(rf'\s*\{{\s*"{_FIELD}"\s*:', re.IGNORECASE),
    "onnxtxt": re.compile(rf"{_GAP}<{_GAP}{_FIELD}\s*:"),
    "textproto": re.compile(rf"{_GAP}{_FIELD}\s*[:{{<]"),
}
_BINARY_START = re.compile(rb"\x08[\x00-\x7f][\x12\x1a\x22\x28\x32\x3a\x42\x72]")  # ir_version
# An entry of `external_data` as it is serialized, up to the length of its value.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?)([\x00-\x7f])")
# An ORT file, or a model that opens with another field than `ir_version`, as protobuf allows.
_ODD_START = re.compile(rb"....ORTM|[\x08\x12\x1a]|[:B].{1,5}[\n\x10\x12]", re.DOTALL)
_HEAD = 1 << 14
_MAX_BRACKETS = 200  # ONNX's parser recurses in C++, and may overflow the stack
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|#.*|[(){}]')


def form_held(path: Path) -> str | None:
    """The form in which a file begins as an ONNX model, if any."""
    head = head_of(path, _HEAD)
    if _BINARY_START.match(head):
        return BINARY
    text = head.decode(json.detect_encoding(head), "replace")
    return next((form for form, start in _TEXT_STARTS.items() if start.match(text)), None)


def form_of(path: Path) -> str:
    """The form in which to read a file: the one it holds, or else the one its suffix stands for."""
    return form_held(path) or FORMS.get(path.suffix.lower(), BINARY)


def form_to_save(path: Path) -> str:
    """The form that `onnx.load` expects under this name. Raises GraphlabError if none will do."""
    form = FORMS.get(path.suffix.lower())
    if form == BINARY or (form in ("textproto", "json") and path.suffix in FORMS):
        return form
    why = "ONNX's own text does not hold all of a model, so " if form == "onnxtxt" else ""
    raise GraphlabError(
        f"cannot save {path}: {why}an ONNX program is saved as .onnx or .gl, "
        "or as .pb, .textproto or .onnxjson"
    )


def parsed(data: bytes, form: str) -> ModelProto:
    """The model in a text form."""
    from google.protobuf import json_format, message, text_format
    from onnx import ModelProto, parser

    faults = (json_format.Error, text_format.Error, parser.ParseError, message.DecodeError)
    try:
        text = data.decode(json.detect_encoding(data))
        if form == "onnxtxt":
            _check_nesting(text)
            return parser.parse_model(text)
        return (json_format if form == "json" else text_format).Parse(text, ModelProto())
    except (*faults, ValueError, IndexError, RuntimeError) as error:
        said = error.args[0] if error.args else ""  # ONNX's parser gives bytes
        said = said.decode(errors="replace") if type(said) is bytes else str(error)
        words = " ".join(said.split())
        cause = words if len(words) <= 200 else f"{words[:100]} ... {words[-100:]}"
        raise GraphlabError(f"it is damaged or not an ONNX model as {form}: {cause}") from error


def _check_nesting(text: str) -> None:
    depth = 0
    for found in _BRACKETS.finditer(text):
        depth += (found[0] in ("(", "{")) - (found[0] in (")", "}"))
        if depth > _MAX_BRACKETS:
            raise ValueError(f"brackets are nested more than {_MAX_BRACKETS} deep")


def printed(data: bytes, form: str) -> bytes:
    """A serialized model in a form that `form_to_save` gave."""
    if form == BINARY:
        return data
    from onnx import ModelProto, serialization

    return bytes(serialization.registry.get(form).serialize_proto(ModelProto.FromString(data)))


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

    def check_suffix(self, path: Path) -> None:
        form_to_save(path)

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
