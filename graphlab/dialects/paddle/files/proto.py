"""Legacy ops, attributes and declarations as plain values, and back.

What a message holds beyond those values goes into a `meta` dict, and only where it differs from
what the encoder would choose by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from graphlab._support.strings import bytes_of, text_of
from graphlab.dialects.paddle.files.schema import (
    DTYPE_CODES,
    DTYPES,
    Message,
    OpDesc,
    VarDesc,
    codes,
)
from graphlab.dialects.paddle.table import LEGACY_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs
from graphlab.ir.graph import Shape, Type

Meta = dict[str, Any]  # the `meta` of a node or a block: what its file held beyond the graph

EMPTY = "@EMPTY@"  # holds a place in a slot
ATTR_CODES = codes("AttrType")
ATTR_TYPES = {code: name for name, code in ATTR_CODES.items()}
KIND_CODES = codes("VarType.Type")
KINDS = {code: name for name, code in KIND_CODES.items()}
DENSE = "DENSE_TENSOR"
OPAQUE = "OPAQUE"  # the type of an attribute that is newer than our schema; its value is its bytes
# After its name and type, an attribute has one field for each type, in the order of their codes.
_FIELDS = dict(zip(ATTR_CODES, (f.name for f in OpDesc().attrs.add().DESCRIPTOR.fields[2:])))
_FLAGS = ("persistable", "need_check_feed", "is_parameter", "stop_gradient")


@dataclass
class PlainOp:
    """An OpDesc. Slots hold variable names."""

    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attrs: Attrs = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)  # where `attr_type` would guess otherwise
    original: bytes | None = None  # the message, if it has fields that are not described here


def parse(message_type: type[Message], data: bytes) -> Message:
    """A message from its bytes. Raises GraphlabError."""
    try:
        return message_type.FromString(data)
    except DecodeError as error:
        what = message_type.DESCRIPTOR.name
        raise GraphlabError(f"the file is truncated, damaged, or no Paddle {what}") from error


def has_unknown_fields(message: Message) -> bool:
    """Whether a message, at any depth, has fields that our schema lacks."""
    known = deepcopy(message)
    known.DiscardUnknownFields()
    return known.ByteSize() != message.ByteSize()


def _decode_scalar(scalar: Message) -> object:
    plain = {1: scalar.b, 2: scalar.i, 3: scalar.r}
    return plain.get(scalar.type, complex(scalar.c.r, scalar.c.i))


def _encode_scalar(scalar: Message, value: object) -> None:
    if isinstance(value, bool):
        scalar.type, scalar.b = 1, value
    elif isinstance(value, int):
        scalar.type, scalar.i = 2, value
    elif isinstance(value, complex):
        scalar.type, scalar.c.r, scalar.c.i = 4, value.real, value.imag
    else:
        scalar.type, scalar.r = 3, value


def decode_attr(attr: Message) -> tuple[Any, str]:
    """An `OpDesc.Attr` as its plain value and the name of its type."""
    if not attr.HasField("type"):
        return attr.SerializeToString(), OPAQUE
    kind = ATTR_TYPES[attr.type]
    value = getattr(attr, _FIELDS[kind])
    convert = _DECODERS.get(kind.removesuffix("S"))
    if kind[-1] == "S":
        return list(map(convert, value)) if convert else value[:], kind
    return convert(value) if convert else value, kind


_DECODERS: dict[str, Callable[..., object]] = {"STRING": text_of, "SCALAR": _decode_scalar}


def encode_attr(attr: Message, name: str, value: Any, kind: str) -> None:
    """Fill an empty `OpDesc.Attr`. Raises TypeError or ValueError if the value does not fit."""
    if kind == OPAQUE:
        attr.MergeFromString(value)
        return
    attr.name, attr.type = name, ATTR_CODES[kind]
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if kind == "INT" and isinstance(value, str) and value in DTYPE_CODES:
        value = DTYPE_CODES[value]
    items = value if isinstance(value, list | tuple) else [value]
    if kind == "SCALARS":
        for item in items:
            _encode_scalar(attr.scalars.add(), item)
    elif kind == "SCALAR":
        _encode_scalar(attr.scalar, value)
    elif kind[-1] == "S":
        getattr(attr, _FIELDS[kind]).extend([_fitted(item, kind[:-1]) for item in items])
    else:
        setattr(attr, _FIELDS[kind], _fitted(value, kind))


def _fitted(value: Any, kind: str) -> object:
    if kind == "STRING":
        return bytes_of(value)
    whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole and kind in ("INT", "LONG") else value


def attr_type(op_type: str, name: str, value: object) -> str:
    """The type that an attribute is saved with: the op table's, or else the value's own."""
    entry = LEGACY_OPS[op_type]
    if name in entry.attrs:
        return str(entry.attrs[name][0])
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, list | tuple):
        empty = "STRING" if str(name).startswith(("op_", "skip_")) else "INT"
        kinds = {_own_type(item) for item in value} or {empty}
        return min(kinds, key=["STRING", "SCALAR", "FLOAT", "LONG", "INT", "BOOLEAN"].index) + "S"
    return "FLOAT" if isinstance(entry.extras.get(name), float) else _own_type(value)


def _own_type(value: object) -> str:
    if isinstance(value, bool):
        return "BOOLEAN"
    if isinstance(value, int):
        return "INT" if -(2**31) <= value < 2**31 else "LONG"
    return {float: "FLOAT", complex: "SCALAR"}.get(type(value), "STRING")


def decode_op(desc: Message, look_for_unknown: bool = True) -> PlainOp:
    """An OpDesc as plain values."""
    op = PlainOp(
        desc.type,
        {slot.parameter: slot.arguments[:] for slot in desc.inputs},
        {slot.parameter: slot.arguments[:] for slot in desc.outputs},
    )
    for attr in desc.attrs:
        name = attr.name
        value, kind = decode_attr(attr)
        op.attrs[name] = value
        if kind != attr_type(op.type, name, value):
            op.types[name] = kind
    if desc.HasField("is_target") or (look_for_unknown and has_unknown_fields(desc)):
        op.original = desc.SerializeToString()
    return op


def encode_op(op: PlainOp, desc: Message) -> None:
    """Fill an empty OpDesc. Raises GraphlabError for a value that does not fit."""
    if op.original is not None:
        desc.MergeFromString(op.original)
        if decode_op(desc) == op:
            return
        del desc.inputs[:], desc.outputs[:], desc.attrs[:]
    desc.type = op.type
    for slots, side in ((op.inputs, desc.inputs), (op.outputs, desc.outputs)):
        for slot, names in slots.items():
            side.add(parameter=slot, arguments=names)
    for name, value in op.attrs.items():
        kind = op.types.get(name) or attr_type(op.type, name, value)
        try:
            encode_attr(desc.attrs.add(), name, value, kind)
        except (TypeError, ValueError, KeyError) as error:
            message = f"the attribute {name!r} of {op.type} takes {kind}, not {value!r:.80}"
            raise GraphlabError(message) from error


def shape_of(dims: Iterable[int]) -> Shape:
    """Paddle's sizes as a shape: negative means unknown."""
    return tuple(None if dim < 0 else dim for dim in dims)


def dims_of(shape: Shape | None) -> list[int]:
    """The inverse of `shape_of`. Paddle spells an unknown rank as one unknown size."""
    return [-1] if shape is None else [dim if isinstance(dim, int) else -1 for dim in shape]


def doubt_rank(type: Type, meta: Meta) -> tuple[Type, Meta]:
    """Leave the shape of a computed value to inference if its spelling may mean "unknown"."""
    return (Type(type.dtype), {"dims": [-1]} | meta) if type.shape == (None,) else (type, meta)


def dtype_code(dtype: str) -> int:
    """Paddle's number for an element type. Raises GraphlabError if it has none."""
    if dtype not in DTYPE_CODES:
        raise GraphlabError(f"Paddle has no element type {dtype}")
    return DTYPE_CODES[dtype]


def decode_var(desc: Message, look_for_unknown: bool = True) -> tuple[Type, Meta]:
    """A VarDesc as the type of a dense tensor, and the `meta` that holds the rest."""
    meta: Meta = {flag: getattr(desc, flag) for flag in _FLAGS if desc.HasField(flag)}
    dense, kind = desc.type.dense_tensor, KINDS[desc.type.type]
    dims = dense.tensor.dims[:]
    found = Type()
    if kind != DENSE:
        meta["kind"] = kind
    elif dense.HasField("tensor") and dense.tensor.data_type in DTYPES:
        found = Type(DTYPES[dense.tensor.data_type], shape_of(dims))
        if not dense.HasField("legacy_lod_level") or dense.legacy_lod_level:
            meta["lod_level"] = dense.legacy_lod_level or None
        if min(dims, default=0) < -1:
            meta["dims"] = dims
    else:
        meta["untyped"] = True
    described = len(desc.type.ListFields()) == (1 if found.dtype is None else 2)
    if desc.attrs or not described or (look_for_unknown and has_unknown_fields(desc)):
        meta["original"] = desc.SerializeToString()
    return found, meta


def encode_var(name: str, type: Type, meta: Meta) -> Message:
    """A VarDesc. A tensor of unknown element type is left undescribed."""
    desc = VarDesc.FromString(meta.get("original", b""))
    desc.name = name
    desc.type.type = KIND_CODES[meta.get("kind", DENSE)]
    for flag in _FLAGS:
        if flag in meta:
            setattr(desc, flag, meta[flag])
    if "kind" not in meta and not meta.get("untyped") and type.dtype:
        dense = desc.type.dense_tensor
        dense.tensor.data_type = dtype_code(type.dtype)
        dense.tensor.dims[:] = meta.get("dims", dims_of(type.shape))
        if (level := meta.get("lod_level", 0)) is not None:
            dense.legacy_lod_level = level
    return desc
