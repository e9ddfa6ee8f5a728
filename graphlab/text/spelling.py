"""Writes names, types and plain values. `literals.py` reads them back."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.graph import Shape
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name, is_array
from graphlab.text.lexer import BARE_NAME, MAX_BRACKETS, RESERVED

INLINE_ELEMENTS = 16
_IS_BARE = re.compile(BARE_NAME).fullmatch


def string_text(text: str) -> str:
    """A string in quotes. What a terminal would not show as it is gets escaped."""
    return json.dumps(text, ensure_ascii=not text.isprintable()).replace("\x7f", "\\u007f")


def quoted_name(name: str) -> str:
    """A name in backquotes."""
    return "`" + string_text(name)[1:-1].replace("`", "\\u0060") + "`"


def name_text(name: str) -> str:
    """A name, in backquotes unless it reads as one token.

    >>> name_text("conv1.weight"), name_text("7"), name_text("my input")
    ('conv1.weight', '`7`', '`my input`')
    """
    return name if name not in RESERVED and _IS_BARE(name) else quoted_name(name)


def key_text(name: str) -> str:
    """A name where no word is reserved: an attribute, a slot or a key."""
    return name if _IS_BARE(name) else quoted_name(name)


@lru_cache(maxsize=4096)
def type_text(dtype: str | None, shape: Shape | None) -> str:
    """A type, with `?` for what is unknown.

    >>> type_text("float32", ("N", 3, None)), type_text(None, ()), type_text("int64", None)
    ('float32[N, 3, ?]', '?[]', 'int64')
    """
    element = "?" if dtype is None else name_text(dtype)
    if shape is None:
        return element
    dims = ("?" if d is None else name_text(d) if isinstance(d, str) else str(d) for d in shape)
    return f"{element}[{', '.join(dims)}]"


def array_type(array: Tensor) -> str:
    return type_text(dtype_name(array.dtype), tuple(array.shape))


def elements_text(array: Tensor) -> str:
    """An array's elements, exactly: as numbers if they are few, or else as their bytes."""
    if isinstance(array, MissingWeight):
        return f"missing({string_text(array.why)})"
    array = np.asarray(array)
    if not array.size:
        return "[]"
    if dtype_name(array.dtype) == "string":
        return value_text(array.reshape(-1).tolist() if array.ndim else array.item())
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.size <= INLINE_ELEMENTS and array.ndim < 8 and array.dtype.kind != "c":
        numbers = array.tolist()
        if "float" in array.dtype.name:  # with the fewest digits that the type needs
            numbers = np.reshape([float(str(x)) for x in array.flat], array.shape).tolist()
        if np.array(numbers, array.dtype).tobytes() == array.tobytes():
            return value_text(numbers)
    return value_text(array.tobytes())


def value_text(value: object, depth: int = 0) -> str:
    """A plain value. Raises GraphlabError for anything else.

    >>> value_text({"pads": [0, 1], "mode": "edge", "on": True})
    '{pads: [0, 1], mode: "edge", on: true}'
    """
    if isinstance(value, str):
        return string_text(value)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return float.__repr__(value)
    if depth > MAX_BRACKETS - 16:
        raise GraphlabError("a value is nested too deep to be written as text")
    if isinstance(value, list | tuple):
        items = ", ".join([value_text(item, depth + 1) for item in value])
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, Mapping):
        pairs = (f"{_key(key)}: {value_text(item, depth + 1)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, bytes):
        return f'b64"{b64encode(value).decode()}"'
    if is_array(value):
        return f"{array_type(value)} {elements_text(value)}"
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return value_text(value.item())
    raise GraphlabError(f"a {type(value).__name__} is not plain data, so text cannot hold it")


def _key(key: object) -> str:
    return key if isinstance(key, str) and name_text(key) == key else value_text(key)
