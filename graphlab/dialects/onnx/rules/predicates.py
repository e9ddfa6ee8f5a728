"""What only ONNX's rules ask of a value. Each question declines if it has no answer."""

from __future__ import annotations

import numpy as np

from graphlab.dialects.onnx.files.tensors import ExternalWeight
from graphlab.dialects.onnx.schemas import FIRST_BROADCASTING_OPSET, opset
from graphlab.errors import Decline
from graphlab.ir.block import Block
from graphlab.ir.values import Value
from graphlab.ir.weights import Weight
from graphlab.ops.formulas import broadcast
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import Size
from graphlab.passes.rules.predicates import Sizes, rank, require, sizes

FLOATS = ("float16", "float32", "float64")
GLANCE = 64  # elements; most weights show in these that they are not all one number


def items(x: Value) -> list[int | Size | None]:
    """The elements of a small tensor of sizes, with None for each one that is not known."""
    try:
        return fact_of(x.block, x.node).listed()
    except ValueError:
        raise Decline(f"the length of {x.name!r} is not known", "unknown", x.node) from None


def is_all(x: Value, number: float) -> bool:
    """Whether a value is a constant whose every element is exactly this number."""
    weight = x.block.weight(x.node)
    if weight is None or not weight.size:
        return False
    if weight.size <= GLANCE:
        array = np.asarray(weight)
        return bool(array.flat[0] == number and (array == number).all())
    if not (_first_elements(weight) == number).all():
        return False
    scanned = x.block.root.analysis(_scanned_weights)
    if (key := (id(weight), number)) not in scanned:
        scanned[key] = weight, bool((np.asarray(weight) == number).all())
    return scanned[key][1]


def _scanned_weights(root: Block) -> dict[tuple[int, float], tuple[object, bool]]:
    """The answers so far. Each entry keeps its weight, so that the id is not used again."""
    return {}


def _first_elements(weight: np.ndarray | Weight) -> np.ndarray:
    """A weight's first elements, or NaN if they cannot be had without reading or making all."""
    if isinstance(weight, ExternalWeight):
        return weight.head(GLANCE)
    return weight.flat[:GLANCE] if isinstance(weight, np.ndarray) else np.array(np.nan)


def stretched(*values: Value) -> Sizes:
    """The shape to which an elementwise op stretches these operands."""
    block = values[0].block
    require(opset(block) >= FIRST_BROADCASTING_OPSET, "this opset has older broadcasting rules")
    return broadcast(block.proved.symbols, *map(sizes, values)) or ()


def keeps_shape(x: Value, *others: Value) -> bool:
    """True if an elementwise op on `x` and the others has the shape of `x`."""
    fits = not any(map(rank, others)) or stretched(x, *others) == sizes(x)
    return require(fits, f"broadcasting may make the result larger than {x.name!r}")


def needs_opset(x: Value, version: int, op_type: str) -> bool:
    """True if the model's opset has this op, which spares a rule its other questions."""
    if opset(x.block) < version:
        message = f"{op_type} needs opset {version}, and the model has {opset(x.block)}"
        raise Decline(message, "opset")
    return True
