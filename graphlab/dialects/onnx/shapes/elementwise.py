"""Inference for the ops that work element by element, with their arithmetic on sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphlab.dialects.onnx.shapes.facts import FOLLOWED, Fact, Inference, Site, is_small, objects
from graphlab.dialects.onnx.shapes.sizes import Symbols, is_natural, is_positive, quotient

# The first result has the type and shape of the first input.
LIKE_INPUT = frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Clip Cos Cosh CumSum Elu Erf Exp
    Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN LeakyRelu
    Log LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Not Reciprocal Relu Round
    ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Swish
    Tan Tanh ThresholdedRelu Trilu""".split()  # noqa: SIM905
)
# The inputs are stretched to one shape; the result has the type of the first.
BROADCASTING = frozenset(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul Or Pow PRelu Sub
    Sum Xor""".split()  # noqa: SIM905
)
COMPARING = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
FIRST_BROADCASTING_OPSET = 7


def _at_least(first: Any, second: Any) -> int | None:
    return 1 if is_natural(first - second) else 0 if is_positive(second - first) else None


def _equal(first: Any, second: Any) -> int | None:
    differ = is_positive(first - second) or is_positive(second - first)
    return 1 if first == second else 0 if differ else None


def _larger(first: Any, second: Any) -> Any:
    return first if _at_least(first, second) else second if _at_least(second, first) else None


def _smaller(first: Any, second: Any) -> Any:
    return second if _at_least(first, second) else first if _at_least(second, first) else None


def _remainder(dividend: Any, divisor: Any) -> Any:
    if type(dividend) is int and type(divisor) is int and dividend >= 0 and divisor > 0:
        return dividend % divisor
    return None if quotient(dividend, divisor) is None else 0


def _divided(symbols: Symbols, dividend: Any, divisor: Any) -> Any:
    if (exact := quotient(dividend, divisor)) is not None:
        return exact
    if divisor == 0 or not (is_natural(dividend) and is_natural(divisor)):
        return None
    if type(dividend) is int and type(divisor) is int:
        return dividend // divisor
    return symbols.of("div", dividend, divisor)


_ON_ITEMS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Mod": _remainder,
    "Max": _larger,
    "Min": _smaller,
    "Neg": operator.neg,
    "Abs": lambda a: _larger(a, -a),
    "Not": lambda a: 1 - a,
    "And": operator.and_,
    "Or": operator.or_,
    "Equal": _equal,
    "GreaterOrEqual": _at_least,
    "LessOrEqual": lambda a, b: _at_least(b, a),
    "Greater": lambda a, b: _at_least(a, b + 1),
    "Less": lambda a, b: _at_least(b, a + 1),
}
ON_SIZES = frozenset({*_ON_ITEMS, "Div", "Where"})


def _items(site: Site, shape: Any) -> Any:
    operands = site.operands
    if not is_small(shape) or any(x.dtype not in FOLLOWED for x in operands):
        return None
    if site.type in ("Max", "Min") and len(operands) != 2:
        return None

    def one(*items: Any) -> Any:
        if site.type == "Where":
            return None if items[0] is None else items[1 if items[0] else 2]
        if None in items:
            return None
        return (
            _divided(site.symbols, *items) if site.type == "Div" else _ON_ITEMS[site.type](*items)
        )

    columns = (np.broadcast_to(x.array(), shape).flat for x in operands)
    return objects(list(map(one, *columns)), shape)


def _like_input(site: Site) -> Fact:
    x = site[0]
    is_followed = x.items is not None and site.type in ON_SIZES
    return Fact(x.dtype, x.shape, _items(site, x.shape) if is_followed else None)


def _broadcasting(site: Site) -> Fact | None:
    if site.opset < FIRST_BROADCASTING_OPSET:
        return None
    operands, op_type = site.operands, site.type
    dtype = "bool" if op_type in COMPARING else operands[op_type == "Where"].dtype
    shape = site.broadcast(*[x.shape for x in operands])
    is_followed = operands[0].items is not None and op_type in ON_SIZES
    return Fact(dtype, shape, _items(site, shape) if is_followed else None)


RULES: dict[str, Inference] = {
    **dict.fromkeys(LIKE_INPUT, _like_input),
    **dict.fromkeys((*BROADCASTING, *COMPARING, "Where"), _broadcasting),
    **dict.fromkeys(("IsInf", "IsNaN"), lambda site: Fact("bool", site[0].shape)),
}
