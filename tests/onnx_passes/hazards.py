"""Motifs on which a rewrite that is right in algebra can still do harm."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests.onnx_passes import motifs
from tests.onnx_passes.motifs import after_layer, computed_shape, size_of, some_axis

WIDE = 96  # a square weight of this width is larger than what a file may grow by


def cast_like(g, x, a):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(a.dtype))


def any_type(g):
    """One of the element types that this opset can cast to."""
    names = onnx.defs.get_schema("Cast", g.opset).type_constraints[1].allowed_type_strs
    return TensorProto.DataType.Value(g.pick(sorted(names))[len("tensor(") : -1].upper())


def two_inputs(g, x, a):
    """Sizes of two inputs, which may share a name and may have been broadcast together."""
    first, second = (g.pick(g.feeds) for _ in "ab")
    axis = some_axis(g, min(g.feeds[first].ndim, g.feeds[second].ndim))
    if g.chance(0.4):
        first = g.op(g.pick(["Add", "Mul"]), first, second)
    m, n = size_of(g, first, axis), size_of(g, second, axis)
    return g.pick(
        [
            lambda: g.op("Add", x, cast_like(g, g.op(g.pick(["Sub", "Equal"]), m, n), a)),
            lambda: g.op("Expand", second, g.op("Shape", first)),
            lambda: g.op("Reshape", second, g.op("Shape", first)),
            lambda: g.op("Slice", second, np.int64([0]), m, np.int64([axis])),
            lambda: g.op("Reshape", first, g.op("Concat", n, np.int64([-1]), axis=0)),
            lambda: g.op("Concat", m, n, axis=0),
        ]
    )()


def wrapping_size(g, x, a):
    """Arithmetic on a size in a type that is too narrow for the result."""
    dtype = np.dtype(g.pick(["int32", "int32", "int8", "uint8", "int16", "uint32"]))
    factor = np.array([np.iinfo(dtype).max // 6 * 3], dtype)
    size = cast_like(g, size_of(g, x, some_axis(g, a.ndim)), factor)
    kind, other = g.pick([("Mod", np.array([3], dtype)), ("Div", factor), ("Less", factor)])
    return g.op("Add", x, cast_like(g, g.op(kind, g.op("Mul", size, factor), other), a))


def element_type(g, x, a):
    """Another motif in any element type. Only an input is narrowed, as rounding must not move."""
    x, code = g.pick(g.feeds), any_type(g)
    a = g.feeds[x].astype(helper.tensor_dtype_to_np_dtype(code))
    moving = [motifs.views, motifs.views, motifs.computed_reshape, motifs.others, motifs.slices]
    computing = [motifs.arithmetic, motifs.clips, motifs.product, motifs.choices, motifs.expand]
    inside = g.pick([*moving, *computing, motifs.joins, sequence_item, *[reshapes, recast] * 3])
    with g.unfetched():
        y = inside(g, g.op("Cast", x, to=code), a)
    return g.op("Cast", y, to=TensorProto.FLOAT)


def recast(g, x, a):
    return g.op("Cast", x, to=any_type(g))


def reshapes(g, x, a):
    shape = g.pick([(1, *a.shape), (*a.shape, 1), a.squeeze().shape, (len(a), -1)])
    return g.op("Reshape", g.op("Reshape", x, shape=[-1]), shape=shape)


def sequence_item(g, x, a):
    parts = g.op("SplitToSequence", x, axis=some_axis(g, a.ndim), keepdims=g.pick([0, 1]))
    return g.op("SequenceAt", parts, np.int64(g.pick([0, -1])))


def half_overflow(g, x, a):
    """Constants whose float16 sum overflows, where onnxruntime keeps float32 between ops."""
    mask = np.full(g.pick([[], [1]]), np.finfo(np.float16).min, np.float16)
    with g.unfetched():
        total = g.op("Add", mask, mask) if g.chance(0.5) else g.op("Mul", mask, np.float16(3))
        y = g.op("Add", g.op("Cast", g.pick(g.feeds), to=TensorProto.FLOAT16), total)
        y = g.op("Div", y, np.float16(30_000))
    return g.op("Cast", y, to=TensorProto.FLOAT)


def shared_weight(g, x, a):
    """Several layers on one large weight, each with something that could be folded into it."""
    rows = g.op("Reshape", x, shape=[-1, a.shape[-1]])
    y = g.op("MatMul", rows, g.noise([a.shape[-1], WIDE], a.dtype))
    kind = g.pick(["Conv", "ConvTranspose", "Gemm", "MatMul"])
    ones = [1] * kind.startswith("Conv")
    y = g.op("Unsqueeze", y, axes=[2]) if ones else y
    w = g.constant(g.noise([WIDE, WIDE, *ones], a.dtype) / WIDE, a.dtype)
    views = [
        lambda: w,
        lambda: w,
        lambda: g.op("Transpose", w, perm=[1, 0, 2][: 2 + len(ones)]),
        lambda: g.op("Mul", w, g.noise([], a.dtype)),
        lambda: g.op(g.pick(["Identity", "Neg"]), w),
    ]
    for _ in range(g.pick([2, 3, 4])):
        bias = [g.noise([WIDE], a.dtype)] * (kind == "Gemm")
        y = after_layer(g, g.op(kind, y, g.pick(views)(), *bias), WIDE, 2 + len(ones), a.dtype)
    return g.op("ReduceMean", y, axes=[1])


def table(g, row):
    return g.pick(
        [
            lambda: g.op("Tile", row, repeats=[row.size, 1]),
            lambda: g.op("Expand", row, shape=[row.size, row.size]),
            lambda: g.op("Mul", row, row.T),
        ]
    )()


def stretched_constants(g, x, a):
    """Constants that are small only until they are folded."""
    y = g.op("ReduceMean", g.op("Reshape", x, shape=[-1]))
    for _ in range(g.pick([1, 8])):
        y = g.op("Max", y, table(g, g.noise([1, 60], a.dtype)))
    return g.op("ReduceMean", y, axes=[0])


def impossible(g, x, a):
    """Ops that cannot run on this value, which only its computed shape hides from the runtime."""
    shape = g.op("Shape", x)
    larger = g.op("Add", shape, np.int64([2]))
    hidden = g.op("Reshape", x, shape)
    return g.pick(
        [
            lambda: g.op("Add", x, cast_like(g, g.op("ConstantOfShape", larger), a)),
            lambda: g.op("Reshape", x, larger),
            lambda: g.op("Expand", x, larger),
            lambda: g.op("Squeeze", hidden, axes=[int(np.argmax(a.shape))]),
            lambda: g.op("MatMul", hidden, g.noise([a.shape[-1] + 1, 2], a.dtype)),
            lambda: g.op("Concat", hidden, g.noise([7] * (a.ndim + 1), a.dtype), axis=0),
            lambda: g.op("Transpose", hidden, perm=list(range(a.ndim + 1))),
            lambda: g.op("Add", x, cast_like(g, g.op("Gather", shape, np.int64(9)), a)),
        ]
    )()


def dead_branch(g, x, a):
    """A block that could not run, and never does."""
    never = g.pick(
        [
            lambda: g.constant(False),
            lambda: g.op("Greater", size_of(g, x, some_axis(g, a.ndim)), np.int64([1000])),
            lambda: g.op("Greater", g.op("ReduceSum", x, keepdims=0), np.asarray(1e4, a.dtype)),
        ]
    )()
    if g.chance(0.25):
        trips = g.op("Cast", g.op("Reshape", never, shape=[]), to=TensorProto.INT64)
        return motifs.repeat(g, x, a, trips, impossible)
    dead, live = g.block(lambda: [impossible(g, x, a)]), g.block(lambda: [motifs.unary(g, x, a)])
    return g.op("If", never, then_branch=dead, else_branch=live)


def ceil_pool(g, x, a):
    """A pool that rounds up, behind a computed shape and before a reader of its real size."""
    spatial = range(a.ndim - 2)
    kernel, strides = ([g.pick([2, 2, 3]) for _ in spatial] for _ in "ab")
    pads = [g.pick([0, 1, 1]) for _ in spatial] * 2
    kind = g.pick(["MaxPool", "AveragePool", "LpPool"])
    more = {"count_include_pad": g.pick([0, 1])} if kind == "AveragePool" else {}
    x = g.op("Reshape", x, g.op("Shape", x) if g.chance(0.5) else computed_shape(g, x, a, False))
    y = g.op(kind, x, kernel_shape=kernel, strides=strides, pads=pads, ceil_mode=1, **more)
    return g.op("Add", y, g.noise(g.peek(y).shape[-g.pick([1, 2]) :], a.dtype))


HAZARDS = [
    *(two_inputs, two_inputs, element_type, element_type, element_type, wrapping_size),
    *(half_overflow, shared_weight, stretched_constants, dead_branch, dead_branch, ceil_pool),
]
