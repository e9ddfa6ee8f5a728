"""ONNX's element types and value types, as var nodes spell them."""

from __future__ import annotations

from functools import lru_cache

from onnx import TensorProto, TypeProto, helper

from graphlab.errors import GraphlabError
from graphlab.ir.graph import Dim, Shape, Type
from graphlab.ir.weights import dtype_name

DTYPE_NAMES: dict[int, str] = {
    code: dtype_name(helper.tensor_dtype_to_np_dtype(code))
    for code in sorted(helper.get_all_tensor_dtypes())
}
DTYPE_CODES: dict[str, int] = {name: code for code, name in DTYPE_NAMES.items()}

# As schemas spell them: "tensor(float)".
SCHEMA_DTYPES = {
    f"tensor({TensorProto.DataType.Name(code).lower()})": name for code, name in DTYPE_NAMES.items()
}

# The element types that the CPU runtime transposes and casts at every opset.
PLAIN_TYPES = {"bool", "float16", "float32", "float64"}
PLAIN_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
DTYPE_ATTRS = ("to", "dtype", "output_dtype")  # the attributes that hold a code
_NO_NAME = ("", "?", "-1")  # exporters write these for sizes that need not be equal


def dtype_code(dtype: str) -> int:
    """The `TensorProto.DataType` of a NumPy name. Raises GraphlabError if ONNX has none."""
    if dtype not in DTYPE_CODES:
        raise GraphlabError(f"ONNX has no element type {dtype!r}")
    return DTYPE_CODES[dtype]


def type_of(proto: TypeProto) -> Type:
    """What a `TypeProto` says of a tensor. Sequences, maps and optionals are unknown."""
    tensor = proto.tensor_type
    dtype = DTYPE_NAMES.get(tensor.elem_type)
    if not tensor.HasField("shape"):
        return Type(dtype, None)
    dims: list[Dim] = []
    for dim in tensor.shape.dim:
        if dim.HasField("dim_value"):
            dims.append(dim.dim_value if dim.dim_value >= 0 else None)
        else:
            named = type(dim.dim_param) is str and dim.dim_param not in _NO_NAME
            dims.append(dim.dim_param if named else None)
    return Type(dtype, tuple(dims))


@lru_cache(maxsize=4096)
def type_proto(dtype: str | None, shape: Shape | None) -> TypeProto:
    """The inverse of `type_of`. The result is shared: copy it before changing it."""
    proto = TypeProto()
    if dtype is not None:
        proto.tensor_type.elem_type = dtype_code(dtype)
    if shape is not None:
        proto.tensor_type.shape.SetInParent()
        for size in shape:
            dim = proto.tensor_type.shape.dim.add()
            if isinstance(size, str):
                dim.dim_param = size
            elif size is not None:
                dim.dim_value = size
    return proto
