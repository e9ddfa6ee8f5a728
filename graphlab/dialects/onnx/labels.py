"""How pictures abbreviate ONNX's op types and attributes."""

from __future__ import annotations

from typing import Any

from graphlab.dialects.onnx.dtypes import DTYPE_ATTRS, DTYPE_NAMES
from graphlab.ops.windows import window_attribute

SHAPE_READERS = frozenset({"Shape", "Size"})

_WINDOW = {"kernel_shape": "kernel", "strides": "stride", "dilations": "dilation", "pads": "pad"}


def title(op_type: str) -> str:
    """The type as it is: a domain tells two ops of one name apart."""
    return op_type


def attribute(op_type: str, name: str, value: Any) -> tuple[str, Any] | None:
    """The name and value to show, or None if the attribute says nothing."""
    if name in _WINDOW:
        return window_attribute(_WINDOW[name], value)
    if name in DTYPE_ATTRS and isinstance(value, int):
        return name, DTYPE_NAMES.get(value, value)
    if (op_type, name) == ("BatchNormalization", "momentum"):
        return None
    return name, value
