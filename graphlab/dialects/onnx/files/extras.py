"""Keeps the fields that graphlab has no use for in `meta`, under ONNX's own names."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from google.protobuf.message import Message

Meta = dict[str, Any]  # what a node or a graph holds under `meta`


def extras_of(message: Message, used: Container[str]) -> Meta:
    """The other fields of a message as plain data. Nested messages stay serialized."""
    found: Meta = {}
    for field, value in message.ListFields():
        if field.name in used:
            continue
        if field.name == "metadata_props":
            found[field.name] = {entry.key: entry.value for entry in value}
        elif isinstance(value, str | bytes | int):
            found[field.name] = value
        else:
            found[field.name] = [x.SerializeToString() if field.message_type else x for x in value]
    return found


def restore_extras(message: Message, meta: Meta) -> None:
    """Put back what `extras_of` took. Keys that are not fields of the message are skipped."""
    fields = message.DESCRIPTOR.fields_by_name
    for name, value in meta.items():
        if name not in fields:
            continue
        if name == "metadata_props":
            for key, text in value.items():
                getattr(message, name).add(key=key, value=text)
        elif not isinstance(value, list):
            setattr(message, name, value)
        elif fields[name].message_type:
            for item in value:
                getattr(message, name).add().ParseFromString(item)
        else:
            getattr(message, name).extend(value)
