"""Activations and norms that exporters spell out, as the one op that newer opsets have."""

from __future__ import annotations

from math import pi, sqrt
from typing import Any

import numpy as np

from graphlab.dialects.onnx.rules.predicates import (
    constant,
    has_type,
    keeps_shape,
    needs_opset,
    rank,
    require,
    sizes,
)
from graphlab.ir.terms import op
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.define import guarded_rule
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, scalar

# The stock runtime has these ops in float32 and no wider, and their attributes are float32.
_SINGLE = ("float16", "float32")
TWO, THREE = scalar(2, tolerance=0), scalar(3, tolerance=0)  # any other power of -1 is NaN


def _gated(x: Any, curve: Any) -> Any:
    """x * (1 + curve) / 2, with the products in any order."""
    gate = op.Add(curve, 1.0)
    return any_of(
        op.Mul(op.Mul(x, gate), 0.5), op.Mul(op.Mul(x, 0.5), gate), op.Mul(x, op.Mul(gate, 0.5))
    )


gelu = guarded_rule(
    "gelu",
    pattern=lambda x: _gated(x, op.Erf(any_of(op.Div(x, sqrt(2)), op.Mul(x, sqrt(0.5))))),
    replace=lambda x: op.Gelu(x),
    where=lambda x: has_type(x, *_SINGLE),
    description="x × (1 + erf(x / √2)) / 2 is the definition of GELU. From opset 20 on it is one "
    "op.",
)


def _tanh_curve(x: Any) -> Any:
    cube = any_of(op.Pow(x, THREE), op.Mul(op.Mul(x, x), x))
    return op.Tanh(op.Mul(op.Add(x, op.Mul(cube, 0.044715)), sqrt(2 / pi)))


gelu_tanh = guarded_rule(
    "gelu_tanh",
    pattern=lambda x: _gated(x, _tanh_curve(x)),
    replace=lambda x: op.Gelu(x, approximate="tanh"),
    where=lambda x: has_type(x, *_SINGLE),
    description="x × (1 + tanh(√(2/π) × (x + 0.044715 x³))) / 2 is the usual approximation of "
    "GELU. From opset 20 on it is one Gelu with approximate set to tanh.",
)


def _hard_swish(x: Any) -> Any:
    gate = op.Clip(op.Add(x, 3.0), 0.0, 6.0)
    return any_of(
        op.Mul(x, op.HardSigmoid(x, alpha=scalar(1 / 6, tolerance=1e-5), beta=0.5)),
        op.Div(op.Mul(x, gate), 6.0),
        op.Mul(x, op.Div(gate, 6.0)),
    )


hard_swish = guarded_rule(
    "hard_swish",
    pattern=_hard_swish,
    replace=lambda x: op.HardSwish(x),
    where=lambda x: has_type(x, "float32"),
    description="x × clip(x + 3, 0, 6) / 6 is the definition of HardSwish. From opset 14 on it is "
    "one op.",
)


def _over_root_mean_square(x: Any, axes: Any, epsilon: Any) -> Any:
    square = any_of(op.Pow(x, TWO), op.Mul(x, x))
    root = op.Sqrt(op.Add(op.ReduceMean(square, axes, keepdims=1), epsilon))
    return any_of(op.Div(x, root), op.Mul(x, any_of(op.Reciprocal(root), op.Div(1.0, root))))


def _standardized(x: Any, axes: Any, same_axes: Any, epsilon: Any) -> Any:
    centred = op.Sub(x, op.ReduceMean(x, axes, keepdims=1))
    return _over_root_mean_square(centred, same_axes, epsilon)


def _first_axis(x: Value, mean: Op) -> int:
    """Where the axes of a mean start, counted from the end, to which they must reach."""
    axes = mean.attr("axes")
    require(axes, "the mean names no axes")
    from_end = sorted(axis if axis < 0 else axis - rank(x) for axis in axes)
    require(from_end == list(range(-len(axes), 0)), "the mean is not over the last axes")
    return int(from_end[0])


def _spanning(x: Value, axis: int, parameter: Value | None) -> Any:
    """A scale or a bias in the shape of the normalised axes. With none, ones."""
    span = sizes(x)[axis:]
    if parameter is not None and sizes(parameter) == span:
        return parameter
    require(all(type(size) is int for size in span), "the normalised sizes are not fixed")
    require(np.prod(span, dtype=object) <= 1 << 16, "the parameters would be too large")
    if parameter is None:
        return np.ones(span, x.dtype)
    keeps_shape(x, parameter)
    array = constant(parameter)
    require(set(array.shape[:axis]) <= {1}, f"{parameter.name!r} varies along another axis")
    return np.broadcast_to(array.reshape(array.shape[axis:]), span).copy()


def _norm(
    op_type: str, x: Value, epsilon: Value, scale: Value | None, bias: Value | None, match: Match
) -> Any:
    has_type(x, *_SINGLE)
    axes = {_first_axis(x, mean) for mean in match.ops if mean.type == "ReduceMean"}
    require(len(axes) == 1, "the two means are over different axes")
    require(constant(epsilon).size == 1, "epsilon is not one number")
    keeps_shape(x, epsilon)
    (axis,) = axes
    require(0 not in sizes(x)[axis:], "the normalised axes are empty")
    parameters = [_spanning(x, axis, scale), *([_spanning(x, axis, bias)] if bias else [])]
    return op[op_type](x, *parameters, axis=axis, epsilon=constant(epsilon).item())


layer_norm = guarded_rule(
    "layer_norm",
    pattern=lambda x, epsilon, scale, bias, axes=None, same_axes=None: op.Add(
        op.Mul(_standardized(x, axes, same_axes, epsilon), scale), bias
    ),
    replace=lambda x, epsilon, scale, bias, match: _norm(
        "LayerNormalization", x, epsilon, scale, bias, match
    ),
    where=lambda x: needs_opset(x, 17, "LayerNormalization"),
    description="(x − mean) / √(variance + ε) × scale + bias over the last axes is the definition "
    "of layer norm. From opset 17 on it is one op.",
)

bare_layer_norm = guarded_rule(
    "bare_layer_norm",
    pattern=lambda x, epsilon, axes=None, same_axes=None: _standardized(
        x, axes, same_axes, epsilon
    ),
    replace=lambda x, epsilon, match: _norm("LayerNormalization", x, epsilon, None, None, match),
    where=lambda x: needs_opset(x, 17, "LayerNormalization"),
    description="(x − mean) / √(variance + ε) over the last axes is a layer norm with a scale of "
    "ones. It covers the norms whose scale and bias are missing or vary along other axes.",
)

rms_norm = guarded_rule(
    "rms_norm",
    pattern=lambda x, epsilon, scale, axes=None: op.Mul(
        _over_root_mean_square(x, axes, epsilon), scale
    ),
    replace=lambda x, epsilon, scale, match: _norm(
        "RMSNormalization", x, epsilon, scale, None, match
    ),
    where=lambda x: needs_opset(x, 23, "RMSNormalization"),
    description="x / √(mean(x²) + ε) × scale over the last axes is the definition of RMS norm. "
    "From opset 23 on it is one op.",
)

WHOLE = [gelu, gelu_tanh, hard_swish, layer_norm]
PARTS = [bare_layer_norm, rms_norm]  # they also match inside a layer norm, so they run after it
