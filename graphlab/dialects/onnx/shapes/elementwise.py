"""Inference for the ops that work element by element."""

from __future__ import annotations

from graphlab.dialects.onnx.schemas import opset
from graphlab.ops.facts import Fact, Formula, Site
from graphlab.ops.formulas import broadcast
from graphlab.ops.items import computed_items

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
ON_SIZES = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min")},
    **{name: name.lower() for name in ("Neg", "Abs", "Not", "And", "Or", "Where")},
    **{"Equal": "eq", "GreaterOrEqual": "ge", "LessOrEqual": "le", "Greater": "gt", "Less": "lt"},
}


def _with_items(site: Site, fact: Fact) -> Fact:
    if site.type not in ON_SIZES or site[0].items is None:
        return fact
    items = computed_items(site.symbols, ON_SIZES[site.type], site.operands, fact.shape)
    return fact._replace(items=items)


def _like_input(site: Site) -> Fact:
    return _with_items(site, Fact(site[0].dtype, site[0].shape))


def _broadcasting(site: Site) -> Fact | None:
    if opset(site.block) < FIRST_BROADCASTING_OPSET:
        return None
    operands, op_type = site.operands, site.type
    dtype = "bool" if op_type in COMPARING else operands[op_type == "Where"].dtype
    return _with_items(site, Fact(dtype, broadcast(site.symbols, *[x.shape for x in operands])))


RULES: dict[str, Formula] = {
    **dict.fromkeys(LIKE_INPUT, _like_input),
    **dict.fromkeys((*BROADCASTING, *COMPARING, "Where"), _broadcasting),
    **dict.fromkeys(("IsInf", "IsNaN"), lambda site: Fact("bool", site[0].shape)),
}
