"""Tensors, sizes and call targets, between torch's objects and plain data."""

from __future__ import annotations

import io
import math
import operator
import warnings
from collections.abc import Mapping
from functools import cache, reduce
from typing import Any

import numpy as np
import torch

from graphlab.dialects.torch.calls import TAGS, Live
from graphlab.dialects.torch.effects import CONTROL_FLOW, FILE_OPS, SIZE_OPS, names
from graphlab.dialects.torch.schemas import packet
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.hooks.runtime import MissingKernel
from graphlab.ir.weights import Tensor, Weight, numpy_dtype

_BITS = {1: torch.uint8, 2: torch.int16}
_ENUMS = {torch.dtype: "dtype", torch.memory_format: "memory_format", torch.layout: "layout"}
_WRAPPERS = names("auto_functionalized auto_functionalized_v2 with_effects", prefix="higher_order.")


@cache
def short_name(value: object) -> str:
    """`float32` for `torch.float32`."""
    return str(value).removeprefix("torch.")


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """An array in a tensor's memory, if that is on the CPU."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if "bfloat" in (name := short_name(tensor.dtype)) or "float8" in name:
        return tensor.view(_BITS[tensor.itemsize]).numpy().view(numpy_dtype(name))
    return tensor.numpy()


def to_tensor(value: Tensor, copy: bool = False) -> torch.Tensor:
    """A tensor with an array's elements and strides."""
    if isinstance(value, LiveWeight):
        return value.tensor.detach().clone() if copy else value.tensor
    array = np.asarray(value)
    if copy or min(array.strides, default=0) < 0:
        array = array.copy("K")
    dtype = getattr(torch, array.dtype.name)
    if "bfloat" in array.dtype.name or "float8" in array.dtype.name:
        array = array.view(short_name(_BITS[array.itemsize]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the array is read-only
        return torch.from_numpy(array).view(dtype)


class LiveWeight(Weight):
    """A tensor of the module that was loaded."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__(short_name(tensor.dtype), tuple(tensor.shape))
        self.tensor = tensor

    def read(self) -> np.ndarray:
        try:
            return to_array(self.tensor)
        except (RuntimeError, TypeError, NotImplementedError) as error:
            raise Decline(f"a weight has no plain elements ({error})", "no_weights") from error


def fake_in(meta: Mapping[str, Any]) -> Any:
    """The fake value in the meta of an fx node, as export or dynamo keeps it."""
    return meta["val"] if "val" in meta else meta.get("example_value")


def memory_key(tensor: torch.Tensor) -> object:
    """Equal for tensors in one piece of memory."""
    try:
        return tensor.untyped_storage()._cdata
    except (RuntimeError, NotImplementedError):
        return id(tensor)


def plain(value: object) -> object:
    """An argument that is no node, as a call holds it."""
    if value is None or type(value) in (bool, int, float, str, complex):
        return value
    if tag := _ENUMS.get(type(value)):
        return {tag: short_name(value)}
    if isinstance(value, torch.device):
        return {"device": str(value)}
    if isinstance(value, torch._ops.OperatorBase):
        return {"operator": target_name(value)}
    return {"object": Live(value)}


def restored(value: object) -> object:
    """The inverse of `plain`, and of the tags of slices and dicts."""
    if type(value) is not dict:
        return value
    ((tag, inner),) = value.items()
    if tag == "device":
        return torch.device(inner)
    if tag in TAGS.values() and _ENUMS.get(type(vars(torch).get(inner))) == tag:
        return getattr(torch, inner)
    if tag in ("slice", "dict"):
        return slice(*inner) if tag == "slice" else dict(inner)
    if tag == "operator":
        return target_of(inner)
    if isinstance(inner, Live):
        return inner.held
    raise GraphlabError(f"the argument {value!r:.80} means nothing to torch")


def target_name(target: Any) -> str:
    """The op type for what a node calls."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    module = (getattr(target, "__module__", None) or "call").removeprefix("_")
    return f"{module}.{getattr(target, '__name__', type(target).__name__)}"


def target_of(op_type: str) -> Any:
    """What an op type calls. A name from a file reaches only torch's registered operators."""
    namespace, _, name = op_type.partition(".")
    if op_type in SIZE_OPS or op_type == "operator.getitem":
        return getattr({"operator": operator, "math": math, "torch": torch}[namespace], name)
    if op_type in CONTROL_FLOW or op_type in _WRAPPERS:
        return getattr(torch.ops.higher_order, name)
    if op_type.count(".") == 2 and not namespace.startswith("__"):
        try:
            found = reduce(getattr, op_type.split("."), torch.ops)
        except (AttributeError, RuntimeError):
            found = None
        if isinstance(found, torch._ops.OpOverload) and packet(str(found)) not in FILE_OPS:
            return found
    raise MissingKernel(f"{op_type!r:.80} is not an operator that torch has and graphlab may call")


def memory_bytes(tensor: torch.Tensor) -> bytes:
    """All the memory that a tensor is a view of."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        raise GraphlabError(f"a {type(tensor).__name__} could only be saved as a pickle")
    memory = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage().cpu())
    return to_array(memory).tobytes()


def pickled(example_inputs: object) -> bytes:
    """The example inputs as a file holds them. Torch checks guards only if it has them."""
    file = io.BytesIO()
    if example_inputs is not None:
        torch.save(example_inputs, file)
    return file.getvalue()
