"""Attributes as plain values, both ways.

What has no plain value is a dict: `{"ref": name, "type": "FLOAT"}` stands for an attribute of the
enclosing function, and `{"proto": bytes}` holds a type or a list of sparse tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from onnx import AttributeProto as A
from onnx import SparseTensorProto, TensorProto

from graphlab._support.strings import bytes_of, text_of
from graphlab.dialects.onnx.dtypes import DTYPE_CODES
from graphlab.dialects.onnx.files.tensors import SparseWeight, TensorReader
from graphlab.errors import GraphlabError
from graphlab.ir.weights import Tensor, Weight

PutTensor = Callable[[TensorProto, Tensor], None]

# The type of attribute that each field holds. A list's field has the name of its type.
_KINDS = {"f": A.FLOAT, "i": A.INT, "s": A.STRING, "t": A.TENSOR, "g": A.GRAPH}
_KINDS |= {n: getattr(A, n.upper()) for n in ("floats", "ints", "strings", "tensors", "graphs")}
_LISTS = {A.FLOAT: A.FLOATS, A.INT: A.INTS, A.STRING: A.STRINGS, A.TENSOR: A.TENSORS}


def is_reference(value: object) -> bool:
    """Whether an attribute's value is given by the caller of the enclosing function."""
    return type(value) is dict and "ref" in value


def kind_of(attribute: A) -> int:
    """The attribute's type. The oldest files state none."""
    if attribute.type:
        return attribute.type
    present = {field.name for field, _ in attribute.ListFields()}
    return next((kind for name, kind in _KINDS.items() if name in present), A.UNDEFINED)


def read_attribute(attribute: A, tensors: TensorReader) -> object:
    """The plain value of anything but a graph."""
    kind = kind_of(attribute)
    if attribute.ref_attr_name:
        return {"ref": attribute.ref_attr_name, "type": A.AttributeType.Name(kind)}
    match kind:
        case A.INT:
            return attribute.i
        case A.INTS:
            return attribute.ints[:]
        case A.FLOAT:
            return _short(attribute.f)
        case A.FLOATS:
            return [_short(number) for number in attribute.floats]
        case A.STRING:
            return text_of(attribute.s)
        case A.STRINGS:
            return [text_of(text) for text in attribute.strings]
        case A.TENSOR:
            return tensors.read(attribute.t)
        case A.TENSORS:
            return [tensors.read(tensor) for tensor in attribute.tensors]
        case A.SPARSE_TENSOR:
            return tensors.read_sparse(attribute.sparse_tensor)
    return {"proto": attribute.SerializeToString()}


def _short(number: float) -> float:
    """The float that the author wrote: 1e-05, where 32 bits hold 9.999999747378752e-06."""
    short = float(str(np.float32(number)))
    return short if float(np.float32(short)) == number else number


def write_attribute(attribute: Any, value: Any, kind: int | None, put: PutTensor) -> None:
    """Fill a named attribute. `kind` is the type that the op asks for, if that is known."""
    if type(value) is dict:
        if "ref" in value:
            attribute.ref_attr_name = value["ref"]
            attribute.type = value.get("type") or kind or A.UNDEFINED
        else:
            attribute.MergeFromString(value["proto"])
        return
    attribute.type = kind = kind or _kind_for(value)
    match kind:
        case A.INT:
            attribute.i = _integer(DTYPE_CODES.get(value, value) if type(value) is str else value)
        case A.INTS:
            attribute.ints.extend([_integer(number) for number in value])
        case A.FLOAT:
            attribute.f = float(value)
        case A.FLOATS:
            attribute.floats.extend([float(number) for number in value])
        case A.STRING:
            attribute.s = bytes_of(value)
        case A.STRINGS if not isinstance(value, str):
            attribute.strings.extend([bytes_of(text) for text in value])
        case A.TENSOR:
            put(attribute.t, _as_tensor(value))
        case A.TENSORS:
            for item in value:
                put(attribute.tensors.add(), _as_tensor(item))
        case A.SPARSE_TENSOR:
            write_sparse(attribute.sparse_tensor, value, put)
        case _:
            raise TypeError(f"it must be of type {A.AttributeType.Name(kind)}")


def write_sparse(sparse: SparseTensorProto, value: Tensor, put: PutTensor) -> None:
    """Fill a sparse tensor, also from a dense array."""
    if not isinstance(value, SparseWeight):
        flat = np.asarray(value).reshape(-1)
        indices = np.flatnonzero(flat).astype(np.int64)
        value = SparseWeight(value.shape, flat[indices], indices)
    sparse.dims.extend(value.shape)
    put(sparse.values, value.values)
    put(sparse.indices, value.indices)


def _integer(number: Any) -> int:
    if int(number) != number:
        raise TypeError(f"{number!r} is not an integer")
    return int(number)


def _as_tensor(value: object) -> Tensor:
    if isinstance(value, np.ndarray | Weight):
        return value
    array = np.asarray(value)
    stated = hasattr(value, "dtype")
    return array.astype(np.float32) if array.dtype == np.float64 and not stated else array


def _kind_for(value: object) -> A.AttributeType:
    if isinstance(value, Integral | np.bool_):
        return A.INT
    if isinstance(value, Real):
        return A.FLOAT
    if isinstance(value, str | bytes):
        return A.STRING
    if isinstance(value, np.ndarray | Weight):
        return A.SPARSE_TENSOR if isinstance(value, SparseWeight) else A.TENSOR
    if isinstance(value, list | tuple):
        kinds = {_kind_for(item) for item in value} or {A.INT}
        if kinds == {A.INT, A.FLOAT}:
            return A.FLOATS
        if len(kinds) == 1 and kinds <= _LISTS.keys():
            return _LISTS[kinds.pop()]
    raise GraphlabError(f"ONNX has no attribute type for a {type(value).__name__} like this")
