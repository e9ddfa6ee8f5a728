"""PIR's JSON spelling of op names, attributes and types."""

from __future__ import annotations

import json
from math import inf, isfinite, isnan, nan
from typing import Any, TypeVar

import numpy as np

from graphlab.dialects.paddle.effects import bare
from graphlab.dialects.paddle.files.proto import Meta, dims_of, shape_of
from graphlab.dialects.paddle.files.schema import DTYPES
from graphlab.dialects.paddle.table import LEGACY_OPS, PIR_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs
from graphlab.ir.graph import Type

Json = dict[str, Any]  # an object of the file, as `json` gives and takes it

NULL = {"#": "NULL"}  # the type of a result that is left out
T = TypeVar("T")
JSON = "json"  # the tag of an attribute that has no plain value; it is held as JSON text
_ARRAY = "0.a_array"
_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "pd_dist"}
_DIALECT_IDS = {name: number for number, name in _DIALECTS.items()}
_ELEMENTS = {
    "0.t_bool": "bool",
    "0.t_i8": "int8",
    "0.t_ui8": "uint8",
    "0.t_i16": "int16",
    "0.t_i32": "int32",
    "0.t_i64": "int64",
    "0.t_f16": "float16",
    "0.t_bf16": "bfloat16",
    "0.t_f32": "float32",
    "0.t_f64": "float64",
    "0.t_c64": "complex64",
    "0.t_c128": "complex128",
    "0.t_f8e4m3fn": "float8_e4m3fn",
    "0.t_f8e5m2": "float8_e5m2",
}
_ELEMENT_TAGS = {name: tag for tag, name in _ELEMENTS.items()}
_PLAIN_LAYOUT = ["NCHW", [], 0]  # the layout, level of detail and offset of nearly every tensor
_ANYWHERE = [0, 0, ""]
_LEGACY_NAMES = {"data_format": "data_layout"}
_NON_FINITE = {"INF": inf, "-INF": -inf, "NaN": nan}
_HOLDS: dict[str, tuple[type, ...]] = {
    "0.a_bool": (bool,),
    "0.a_i32": (int,),
    "0.a_i64": (int,),
    "0.a_f32": (float, int),
    "0.a_f64": (float, int),
    "0.a_str": (str,),
    "1.a_dtype": (str,),
    "1.a_layout": (str,),
    "1.a_intarray": (list,),
    "1.a_place": (list,),
}


def expect(value: object, kind: type[T]) -> T:
    """The value, if it is of this kind. Raises TypeError."""
    if type(value) is not kind:
        raise TypeError(f"{json.dumps(value)[:40]} is no {kind.__name__}")
    return value


def decode_name(text: str) -> str:
    """An op's full name.

    >>> decode_name("1.relu"), encode_name("builtin.combine")
    ('pd_op.relu', '0.combine')
    """
    prefix, _, name = expect(text, str).partition(".")
    if not name:
        raise ValueError(f"{text!r:.40} is no op name")
    return f"{_DIALECTS.get(prefix, prefix)}.{name}"


def encode_name(op_type: str) -> str:
    """The inverse of `decode_name`."""
    prefix, _, name = op_type.partition(".")
    return f"{_DIALECT_IDS.get(prefix, prefix)}.{name}" if name else f"1.{op_type}"


def attr_tag(op_type: str, name: str, value: object) -> str:
    """The tag that an attribute is saved with: the op table's, or else the value's own.

    `[tag]` is an array, and each item of a `[scalar]` has its own tag.
    """
    if stated := PIR_OPS[op_type].attrs.get(name):
        return str(stated[0])
    return "[scalar]" if isinstance(value, list | tuple | np.ndarray) else "scalar"


def _own_tag(value: object) -> str:
    if isinstance(value, bool):
        return "0.a_bool"
    if isinstance(value, int):
        return "0.a_i32" if -(2**31) <= value < 2**31 else "0.a_i64"
    return "0.a_f64" if isinstance(value, float) else "0.a_str"


def _plain(item: Json) -> object:
    """The value of one tagged item, or None if it has no plain one."""
    tag = item["#"]
    value: Any = item.get("D")
    if len(item) != 2 or tag not in _HOLDS:
        return None
    if "VD" in item and float in _HOLDS[tag]:
        return _NON_FINITE[item["VD"]]
    if type(value) not in _HOLDS[tag]:
        raise TypeError(f"{json.dumps(value)[:40]} is no {tag}")
    if type(value) is list:
        kinds = (int, int, str) if tag == "1.a_place" else (int,) * len(value)
        return value if tuple(map(type, value)) == kinds else None
    return float(value) if float in _HOLDS[tag] else value


def decode_attr(op_type: str, name: str, tagged: Json) -> tuple[object, str | None]:
    """An attribute's plain value, and its tag if `attr_tag` would choose another."""
    is_array = tagged["#"] == _ARRAY
    items = expect(tagged["D"], list) if is_array else [tagged]
    values = [_plain(item) for item in items]
    value = values if is_array else values[0]
    usual = attr_tag(op_type, name, value)
    tags = [item["#"] for item in items]
    if None not in values and not (is_array and list in map(type, values)):
        inner = usual.strip("[]")
        chosen = map(_own_tag, values) if inner == "scalar" else [inner] * len(tags)
        if usual.startswith("[") == is_array and tags == list(chosen):
            return value, None
        if len(set(tags)) <= 1:
            tag = tags[0] if tags else "scalar"
            return value, f"[{tag}]" if is_array else tag
    return json.dumps(tagged, sort_keys=True), JSON


def encode_attr(value: Any, tag: str) -> Json:
    """An attribute in JSON. Raises TypeError or ValueError if the value does not fit the tag."""
    if tag == JSON:
        return dict(json.loads(value))
    if isinstance(value, np.ndarray | np.generic):
        value = value.ravel().tolist() if value.ndim else value.item()
    is_list = isinstance(value, list | tuple)
    if tag.startswith("["):
        items = value if is_list else [value]
        return {"#": _ARRAY, "D": [encode_attr(item, tag[1:-1]) for item in items]}
    if tag == "scalar":
        tag = _own_tag(value)
    if tag == "1.a_intarray":
        return {"#": tag, "D": [_whole(item) for item in (value if is_list else [value])]}
    if tag == "1.a_dtype" and isinstance(value, int):
        value = DTYPES.get(value)
    holds = _HOLDS[tag][0]
    if holds is float and not isinstance(value, str):
        value = float(value)
        if tag == "0.a_f32":
            with np.errstate(over="ignore"):
                value = float(np.float32(value))
        if not isfinite(value):
            return {"#": tag, "VD": "NaN" if isnan(value) else "INF" if value > 0 else "-INF"}
    elif holds is int:
        value = _whole(value)
    elif holds is bool and value in (0, 1):
        value = bool(value)
    return {"#": tag, "D": expect(list(value) if is_list else value, holds)}


def _whole(value: float | str) -> int:
    if isinstance(value, str) or not isfinite(value) or int(value) != value:
        raise ValueError(f"{value!r} is no whole number")
    return int(value)


def decode_type(spelled: Json) -> tuple[Type, Meta]:
    """The type of a dense tensor, and the `meta` that holds the rest, or any other type whole."""
    if expect(spelled["#"], str) == "0.t_dtensor":
        element, dims, *layout = spelled["D"]
        if not all(type(dim) is int for dim in expect(dims, list)):
            raise TypeError(f"{json.dumps(dims)[:40]} are no sizes")
        if element["#"] in _ELEMENTS:
            meta = {} if layout == _PLAIN_LAYOUT else {"layout": layout}
            if min(dims, default=0) < -1:
                meta["dims"] = dims
            return Type(_ELEMENTS[element["#"]], shape_of(dims)), meta
    if spelled["#"] == "0.t_vec":
        for item in expect(spelled["D"], list):
            decode_type(item)
    return Type(), {"type": spelled}


def encode_type(type: Type, meta: Meta) -> Json:
    """A dense tensor's type in JSON."""
    if type.dtype not in _ELEMENT_TAGS:
        raise GraphlabError(f"PIR has no element type {type.dtype}")
    dims = meta.get("dims", dims_of(type.shape))
    layout = meta.get("layout", _PLAIN_LAYOUT)
    return {"#": "0.t_dtensor", "D": [{"#": _ELEMENT_TAGS[type.dtype]}, dims, *layout]}


def spell_attrs(op_type: str, attrs: Attrs, tags: dict[str, str]) -> list[Json]:
    """The attributes in JSON. Raises GraphlabError for a value that does not fit."""
    spelled = []
    for name, value in attrs.items():
        tag = tags.get(name) or attr_tag(op_type, name, value)
        try:
            spelled.append({"N": name, "AT": encode_attr(value, tag)})
        except (TypeError, ValueError, KeyError) as error:
            message = f"the attribute {name!r} of {op_type} takes {tag}, not {value!r:.80}"
            raise GraphlabError(message) from error
    return spelled


def completed(op_type: str, attrs: Attrs) -> Attrs:
    """PIR has no optional attributes. Where its table has no default, the legacy op's serves."""
    entry = PIR_OPS[op_type]
    filled = dict(attrs)
    for name in (name for name in entry.attrs if name not in attrs):
        legacy = LEGACY_OPS[bare(op_type)].defaults
        renamed = legacy.get(_LEGACY_NAMES.get(name, ""))
        default = entry.defaults.get(name, legacy.get(name, renamed))
        filled[name] = _ANYWHERE if default is None and name == "place" else default
        if filled[name] is None:
            raise GraphlabError(f"{op_type} needs its attribute {name!r}")
    return filled
