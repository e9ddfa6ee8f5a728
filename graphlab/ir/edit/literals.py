"""Turns the plain values in a replacement into attributes and constants."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np

from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Attrs, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.schema import Signature, holds_terms
from graphlab.ir.values import DType, UnknownDim, Value
from graphlab.ir.weights import Weight, dtype_name, frozen, numpy_dtype


def plain(value: object) -> object:
    """An attribute value in the form that graphs hold: lists, and Python's own scalars.

    >>> plain((np.int64(1), 2))
    [1, 2]
    """
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, UnknownDim):
        raise Decline(f"the size {str(value)!r} is not known before the model runs", "unknown")
    if isinstance(value, DType):
        return str(value)
    if isinstance(value, np.dtype | type):
        return dtype_name(np.dtype(value))
    return value.item() if isinstance(value, np.generic) else value


def with_operand_attrs(
    block: Block, signature: Signature, arguments: Mapping[Port, object], attrs: Attrs
) -> dict[Port, object]:
    """A call's inputs with the attributes that arrive as operands, which leave `attrs`."""
    operands = dict(arguments)
    for name, port in signature.operand_attrs.items():
        value = attrs.pop(name, None)
        if value is None and port not in arguments:
            value = signature.attrs.get(name)
        if value is not None:
            operands[port] = block.dialect.operand(signature, name, value)
    return operands


def checked_attrs(signature: Signature, attrs: Attrs) -> Attrs:
    """The attributes of a new op. None leaves one out."""
    result = {}
    for name, value in attrs.items():
        if value is None:
            continue
        if signature.closed and name not in signature.attrs:
            hint = did_you_mean(name, [*signature.attrs, *signature.input_index])
            raise Decline(f"{signature.type} has no attribute {name!r} here{hint}", "opset")
        if isinstance(value, Value) and value.is_constant:
            value = value.value.tolist()
        if holds_terms(value):
            raise Decline(f"{name} of {signature.type} needs a constant, not {value!r}", "unknown")
        result[name] = plain(value)
    return result


def constant_data(value: object, dtype: str | None = None) -> NodeData:
    """The node attributes of a constant."""
    if not isinstance(value, Weight) or dtype not in (None, value.dtype_name):
        given = value if isinstance(value, np.generic) and not dtype else plain(value)
        try:
            value = frozen(np.asarray(given, dtype and numpy_dtype(dtype)))
        except (TypeError, ValueError) as error:
            raise GraphlabError(f"{value!r} is not a value, an op or an array") from error
        if value.dtype.kind == "O" and not all(isinstance(x, str | bytes) for x in value.flat):
            raise GraphlabError(f"{value.tolist()!r} is not a value, an op or an array")
    return {"dtype": dtype_name(value.dtype), "shape": tuple(value.shape), "value": value}


def constant_for(block: Block, old: Node, value: object) -> object:
    """The array that stands for a whole value. A number takes its type and fills its shape."""
    if hasattr(value, "dtype"):
        return value
    dtype, shape = block.type(old)
    is_number = isinstance(value, int | float)
    is_fixed = shape is not None and all(isinstance(size, int) for size in shape)
    if dtype is None or (is_number and not is_fixed):
        raise Decline(f"the type or size of {block.describe(old)} is not known", "unknown", old)
    array = constant_data(value, dtype)["value"]
    return np.full(cast(tuple[int, ...], shape), array) if is_number else array


def operand_dtype(
    block: Block, signature: Signature, port: Port, value: object, others: dict[Port, Node]
) -> str | None:
    """The element type that a literal operand takes: its slot's, or that of its fellows."""
    slot = signature.input_slot(port)
    if slot and slot.dtype:
        return slot.dtype
    group = slot.group if slot else None
    if group is None and (hasattr(value, "dtype") or isinstance(value, list | tuple)):
        return None
    for other, var in others.items():
        fellow = signature.input_slot(other)
        if group is None or (fellow and fellow.group == group):
            dtype = block.type(var).dtype
            if dtype is None and not hasattr(value, "dtype"):
                raise Decline(f"the element type of {block.describe(var)} is not known", "unknown")
            if dtype and "float" not in dtype and np.any(np.mod(np.asarray(value), 1)):
                raise Decline(f"{value!r} does not fit the type {dtype}", "unknown", var)
            return dtype
    return None
