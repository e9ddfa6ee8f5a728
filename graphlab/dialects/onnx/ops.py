"""The traits of ONNX's ops. Where a trait gives no shape, ONNX's own inference is asked."""

from __future__ import annotations

from graphlab.dialects.onnx import costs, layout
from graphlab.dialects.onnx.dtypes import DTYPE_NAMES, PLAIN_TYPES
from graphlab.dialects.onnx.schemas import FIRST_BROADCASTING_OPSET, opset
from graphlab.dialects.onnx.shapes import formulas as shapes
from graphlab.ir.hooks.layout import LayoutHooks
from graphlab.ir.values import Op
from graphlab.ops import traits as t
from graphlab.ops.items import ITEM_ROLES
from graphlab.ops.layout import Movable, RankOf, along_axes
from graphlab.ops.traits import Trait, each, unknown

_BROADCASTING = {
    "Add": t.Elementwise("add", neutral=0, commutative=True),
    "Sub": t.Elementwise("sub", neutral=0),
    "Or": t.Elementwise("or", neutral=0, commutative=True),
    "Xor": t.Elementwise("xor", neutral=0, commutative=True),
    "Mul": t.Elementwise("mul", neutral=1, commutative=True),
    "Div": t.Elementwise("div", neutral=1),
    "Pow": t.Elementwise("pow", neutral=1),
    "And": t.Elementwise("and", neutral=1, commutative=True),
    "Mod": t.Elementwise("mod"),
    "BitShift": t.Elementwise(),
    "PRelu": t.Elementwise(cost=2),
    **each("BitwiseAnd BitwiseOr BitwiseXor", t.Elementwise(commutative=True)),
    **each("Sum Mean", t.Elementwise(commutative=True, variadic=True)),
    "Max": t.Elementwise("max", commutative=True, variadic=True),
    "Min": t.Elementwise("min", commutative=True, variadic=True),
    "Equal": t.Elementwise("eq", dtype="bool", commutative=True),
    "Greater": t.Elementwise("gt", dtype="bool"),
    "GreaterOrEqual": t.Elementwise("ge", dtype="bool"),
    "Less": t.Elementwise("lt", dtype="bool"),
    "LessOrEqual": t.Elementwise("le", dtype="bool"),
    "Where": t.Elementwise("where", cost=0),
}
_UNARY = """Acos Acosh Asin Asinh Atan Atanh BitwiseNot Clip Cos Cosh Erf Exp Log Reciprocal Sigmoid
    Sin Sinh Sqrt Tan Tanh ThresholdedRelu"""
ELEMENTWISE = _BROADCASTING | {
    **each(_UNARY, t.Unary()),
    **{name: t.Unary(name.lower(), idempotent=True) for name in ("Relu", "Abs")},
    **each("Ceil Floor Round Sign", t.Unary(idempotent=True)),
    **{name: t.Unary(name.lower(), involution=True) for name in ("Neg", "Not")},
    **each("IsInf IsNaN", t.Unary(dtype="bool")),
    **each("LeakyRelu Shrink Softplus Softsign Swish", t.Unary(cost=2)),
    **each("Celu Elu HardSigmoid Selu", t.Unary(cost=3)),
    **each("HardSwish Mish", t.Unary(cost=4)),
    "Gelu": t.Unary(cost=5),
}
SAME_SHAPE = {
    **each("Softmax LogSoftmax", t.SameShape(cost=3, layout=layout.softmax)),
    "Hardmax": t.SameShape(cost=1, layout=layout.softmax),
    "CumSum": t.AlongAxis(cost=1),
    "LpNormalization": t.AlongAxis(cost=3),
    **each("GroupNormalization InstanceNormalization", t.SameShape(cost=7)),
    "MeanVarianceNormalization": t.SameShape(cost=7),
    "LRN": t.SameShape(),
    **each("ScatterElements ScatterND Trilu", t.SameShape(cost=0)),
}
# Shape inference follows the items of a tensor of sizes through these, and through `ON_SIZES`.
MOVING = {
    "Identity": t.Copy(),
    "Cast": t.Cast(codes=DTYPE_NAMES, transposable=PLAIN_TYPES),
    "CastLike": t.Movement(shape=shapes.cast_like, layout=layout.cast_like),
    "Transpose": t.Permute(),
    "Reshape": t.Reshape(allowzero="allowzero"),
    "Squeeze": t.Squeeze(),
    "Unsqueeze": t.Unsqueeze(),
    "Flatten": t.View(shape=shapes.flatten, layout=layout.flatten),
    "Expand": t.Expand(),
    "Tile": t.Tile(),
    "Concat": t.Concat(),
    "Split": t.Movement(shape=shapes.split, layout=along_axes),
    "Slice": t.Movement(shape=shapes.sliced, layout=layout.sliced),
    "Gather": t.Movement(shape=shapes.gather, layout=layout.gather),
    "Pad": t.Movement(shape=shapes.pad, layout=layout.pad),
    "Shape": t.Movement(shape=shapes.shape_of),
    "Size": t.Movement(shape=shapes.element_count),
    "Range": t.Movement(shape=shapes.count_up),
    "ConstantOfShape": t.Movement(shape=shapes.constant_of_shape),
}
ON_SIZES = frozenset(name for name, trait in ELEMENTWISE.items() if trait.role in ITEM_ROLES)
REDUCTIONS = {
    f"Reduce{name}": t.Reduction(name.lower(), noop="noop_with_empty_axes")
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()  # noqa: SIM905
}
_FREE = """CenterCropPad Col2Im Compress ConcatFromSequence Constant DepthToSpace EyeLike
    GatherElements GatherND NonZero OneHot Optional OptionalGetElement OptionalHasElement
    ReverseSequence Scatter SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
    SequenceLength SpaceToDepth SplitToSequence"""
OPS: dict[str, Trait] = {
    **ELEMENTWISE,
    **SAME_SHAPE,
    **MOVING,
    **REDUCTIONS,
    **each(_FREE, t.Movement()),
    **each("ArgMax ArgMin", t.IndexReduction()),
    "TopK": Trait(layout=along_axes),
    "MatMul": t.MatMul(),
    **each("MatMulInteger QLinearMatMul", t.MatMul(shape=unknown)),
    "Gemm": t.MatMul(shape=shapes.gemm, transpose_left="transA", transpose_right="transB", bias=2),
    "Einsum": Trait(shape=shapes.einsum, cost=costs.einsum),
    "Attention": Trait(shape=shapes.attention, cost=costs.attention),
    **each("GRU LSTM RNN", Trait(cost=costs.recurrent)),
    "Conv": t.Conv(auto_pad="auto_pad", bias="B"),
    "ConvTranspose": t.Conv(shape=shapes.conv_transpose, bias="B", transposed=True),
    "ConvInteger": t.Conv(shape=unknown),
    "DeformConv": t.Conv(shape=unknown, bias="B"),
    "QLinearConv": t.Conv(shape=unknown, kernel=3, bias="B"),
    **each("AveragePool LpPool MaxPool", t.Pool(auto_pad="auto_pad", ceil_mode="ceil_mode")),
    **each("GlobalAveragePool GlobalLpPool GlobalMaxPool", t.GlobalPool()),
    **each("Resize Upsample", Trait(shape=shapes.resize, cost=1, layout=layout.resize)),
    "Dropout": t.Dropout(shape=shapes.first_like_input, layout=unknown),
    "BatchNormalization": Trait("batch_norm", shape=shapes.first_like_input, cost=2),
    "LayerNormalization": Trait(shape=shapes.first_like_input, cost=7),
    **each("QuantizeLinear DequantizeLinear", Trait(cost=2, layout=layout.quantize)),
    **each("DynamicQuantizeLinear RMSNormalization", Trait(cost=4)),
    "RotaryEmbedding": Trait(shape=shapes.first_like_input, cost=3),
}


def lines_up_by_attributes(op: Op) -> bool:
    """Whether the op is from before ONNX broadcast as NumPy does, and as its trait assumes."""
    return op.type in _BROADCASTING and opset(op.block) < FIRST_BROADCASTING_OPSET


class OnnxLayout(LayoutHooks):
    """What the traits say, where they hold."""

    def movable(self, op: Op, rank_of: RankOf) -> Movable | None:
        return None if lines_up_by_attributes(op) else super().movable(op, rank_of)
