"""How pictures abbreviate Paddle's op types and attributes, in both of its formats."""

from __future__ import annotations

from typing import Any

from graphlab.dialects.paddle.files.schema import DTYPES
from graphlab.dialects.paddle.traits import ENDS
from graphlab.ops.windows import window_attribute

__all__ = ["ENDS", "SHAPE_READERS", "attribute", "title"]

SHAPE_READERS = frozenset({"shape", "pd_op.shape", "pd_op.shape64"})

_WINDOW = {"ksize": "kernel", "strides": "stride", "dilations": "dilation", "paddings": "pad"}
_UNTOLD = {
    "place",
    "place_type",
    "force_cpu",
    "momentum",
    "str_value",
    "in_dtype",
    "stop_gradient",
    "infer_flags",
}
_SPEAKS_FOR_ITSELF = {"data_format", "data_layout", "pooling_type", "dropout_implementation"}
_USUAL = {
    "data_format": "NCHW",
    "data_layout": "NCHW",
    "padding_algorithm": "EXPLICIT",
    "groups": 1,
    "exclusive": True,
    "bias_after_scale": True,
    "is_test": True,
    "use_global_stats": True,
    # Old exporters wrote these settings of one CPU library on every op.
    **dict.fromkeys(("Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_x", "Scale_y"), 1.0),
    **dict.fromkeys(("scale_x", "scale_y", "scale_out"), 1.0),
    **dict.fromkeys(("fuse_alpha", "fuse_beta"), 0.0),
    "Scale_weights": [1.0],
    "fuse_brelu_threshold": 6.0,
}


def title(op_type: str) -> str:
    """The type without the prefix that nearly all of PIR's ops have."""
    return op_type.removeprefix("pd_op.")


def attribute(op_type: str, name: str, value: Any) -> tuple[str, Any] | None:
    """The name and value to show, or None if the attribute says nothing."""
    if name in _WINDOW and ("conv" in op_type or "pool" in op_type):
        return window_attribute(_WINDOW[name], value)
    if name == "is_test" and value is False:
        return "training", True
    if name in _UNTOLD or value is False:
        return None
    if isinstance(value, int | str | float | list) and value == _USUAL.get(name):
        return None
    if name.endswith("dtype") and isinstance(value, int):
        return name, DTYPES.get(value, value)
    if name in _SPEAKS_FOR_ITSELF and isinstance(value, str):
        return value, True
    return name, value
