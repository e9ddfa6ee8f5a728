"""The pieces of a random model. Each gets a draft, a value's name and its array, and adds ops."""

from math import pi, prod, sqrt

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FAR = 2**63 - 1


def some_axis(g, rank):
    return g.pick(range(-rank, rank))


def operand_shape(g, shape):
    """A shape that broadcasts with this one, and now and then stretches it."""
    tail = shape[g.pick(range(len(shape) + 1)) :]
    sizes = [g.pick([1, size, size, 2 if size == 1 else size]) for size in tail]
    return [1, *sizes] if g.chance(0.15) else sizes


def either_order(g, op_type, a, b):
    return g.op(op_type, *((a, b) if g.chance(0.7) else (b, a)))


def unary(g, x, a):
    kind = g.pick(["Relu", "Neg", "Abs", "Identity", "Tanh", "Dropout", "Sum", "Max", "Softmax"])
    return g.op(kind if g.chance(0.6) else "Relu", g.op(kind, x))


def arithmetic(g, x, a):
    kind, shape = g.pick(["Add", "Sub", "Mul", "Div", "Pow"]), operand_shape(g, a.shape)
    if kind in ("Div", "Pow"):
        return g.op(kind, x, np.full(shape, g.pick([1, 2]), a.dtype))
    other = g.pick([np.zeros(shape), np.ones(shape), g.noise(shape)]).astype(a.dtype)
    return either_order(g, kind, x, g.pick(g.data) if g.chance(0.3) else other)


def repeated(g, x, a):
    kind, c = g.pick(["Add", "Sub", "Mul"]), g.noise(a.shape[-1:], a.dtype)
    return g.op("Add", either_order(g, kind, x, c), either_order(g, kind, x, c))


def constants(g, x, a):
    c = g.op(g.pick(["Neg", "Abs", "Identity"]), g.noise(a.shape[::-1], a.dtype))
    c = g.op("Transpose", g.op("Mul", c, c) if g.chance(0.5) else c)
    return g.op("Add", x, c)


def casts(g, x, a):
    for _ in range(g.pick([1, 2, 3])):
        # Rounding after a fusion could fall either way, so only an input is narrowed.
        narrow = [TensorProto.FLOAT16, TensorProto.INT32, TensorProto.BOOL] * (x in g.feeds)
        x = g.op("Cast", x, to=g.pick([TensorProto.FLOAT, TensorProto.DOUBLE, *narrow]))
    if g.chance(0.3):
        return g.op("CastLike", x, np.float32(0))
    return g.op("Cast", x, to=TensorProto.FLOAT)


def views(g, x, a):
    for _ in range(g.pick([1, 2, 3])):
        kind = g.pick(["Reshape", "Reshape", "Flatten", "Unsqueeze", "Squeeze"])
        if kind == "Reshape":
            sizes = g.pick([a.shape, a.shape[::-1], (a.shape[0], prod(a.shape[1:])), (1, *a.shape)])
            sizes = [0 if g.chance(0.2) else size for size in sizes]
            if g.chance(0.6):
                sizes[g.pick(range(len(sizes)))] = -1
            x = g.op(kind, x, shape=sizes, allowzero=g.pick([0, 1]) if g.opset > 13 else None)
        elif kind == "Flatten":
            x = g.op(kind, x, axis=g.pick([0, 1, 1, -1 if g.opset > 10 else 1]))
        elif kind == "Unsqueeze":
            x = g.op(kind, x, axes=g.pick([[0], [1], [-1], [2, 0]]))
        else:
            x = g.op(kind, x, axes=g.pick([None, [0], [1], [-1]]))
    return x


def size_of(g, x, axis):
    """One size as a list of one, in one of the ways in which exporters get it."""
    way = g.pick(range(4))
    if way == 0 and g.opset >= 15:
        return g.op("Shape", x, start=axis, end=axis + 1 or None)
    if way == 1:
        return g.op("Slice", g.op("Shape", x), starts=[axis], ends=[axis + 1 or FAR])
    size = g.op("Gather", g.op("Shape", x), np.int64(axis))
    if way == 2:
        size = g.op("Cast", g.op("Cast", size, to=TensorProto.INT32), to=TensorProto.INT64)
    return g.op("Unsqueeze", size, axes=[0])


def computed_shape(g, x, a, shuffle=True):
    sizes = [
        size_of(g, x, axis - a.ndim * g.pick([0, 1])) if g.chance(0.7) else np.int64([size])
        for axis, size in enumerate(a.shape)
    ]
    if shuffle and g.chance(0.3):
        g.random.shuffle(sizes)
    if shuffle and g.chance(0.4):
        at = g.pick(range(len(sizes) - 1))
        sizes[at : at + 2] = [g.op("Mul", *sizes[at : at + 2])]
    if shuffle and g.chance(0.3):
        sizes[g.pick(range(len(sizes)))] = np.int64([-1])
    if shuffle and g.chance(0.2):
        sizes.insert(g.pick(range(len(sizes) + 1)), np.int64([1]))
    return g.op("Concat", *sizes, axis=0)


def computed_reshape(g, x, a):
    allowzero = g.pick([0, 1]) if g.opset > 13 else None
    return g.op("Reshape", x, computed_shape(g, x, a), allowzero=allowzero)


def size_arithmetic(g, x, a):
    size = size_of(g, x, some_axis(g, a.ndim))
    for _ in range(g.pick([1, 2, 3])):
        kind = g.pick(["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Less", "Equal", "Greater"])
        other = np.int64([g.pick([-2, 1, 2, 3])])
        if kind in ("Div", "Mod"):
            size = g.op(kind, size, other)
            continue
        other = size_of(g, x, some_axis(g, a.ndim)) if g.chance(0.4) else other
        result = either_order(g, kind, size, other)
        is_test = kind in ("Less", "Equal", "Greater")
        size = g.op("Where", result, other, size) if is_test else result
    return g.op("Add", x, g.op("Cast", size, to=helper.np_dtype_to_tensor_dtype(a.dtype)))


def expand(g, x, a):
    shape = computed_shape(g, x, a, False) if g.chance(0.7) else np.int64(operand_shape(g, a.shape))
    if g.chance(0.3):
        fill = numpy_helper.from_array(np.array([g.pick([0, 1])], a.dtype))
        return g.op("Add", x, g.op("ConstantOfShape", shape, value=fill))
    small = g.pick([x, g.pick(g.data), g.noise(operand_shape(g, a.shape), a.dtype)])
    other = g.pick([x, g.noise(operand_shape(g, a.shape), a.dtype)])
    return either_order(g, g.pick(["Add", "Sub", "Mul"]), g.op("Expand", small, shape), other)


def positions(g, x, a):
    length = size_of(g, x, -1)
    if g.chance(0.5):
        table = g.noise([g.pick([1, 3, 4, 8])], a.dtype)
        return g.op("Add", x, g.op("Slice", table, np.int64([0]), length))
    start, step = np.int64(g.pick([0, 0, 1])), np.int64(g.pick([1, 1, 2]))
    steps = g.op("Range", start, g.op("Squeeze", length), step)
    return g.op("Add", x, g.op("Cast", steps, to=helper.np_dtype_to_tensor_dtype(a.dtype)))


def slices(g, x, a):
    for _ in range(g.pick([1, 2])):
        step = g.pick([1, 1, 1, 2, -1]) if g.opset > 9 else None
        start = g.pick([-1, FAR, -9, 1] if step == -1 else [0, 0, 0, 1, -9, -2])
        end = g.pick([-FAR, 0, -9, FAR] if step == -1 else [FAR, FAR, 2, 4, -1])
        axes = [some_axis(g, a.ndim)]
        x = g.op("Slice", x, starts=[start], ends=[end], axes=axes, steps=step and [step])
    return x


def joins(g, x, a):
    axis = some_axis(g, a.ndim)
    empty = np.take(a, [], axis)
    inner = g.op("Concat", *g.pick([[x], [x, x], [x, empty], [g.op("Neg", x), x]]), axis=axis)
    axis = g.pick([axis, axis % a.ndim, some_axis(g, a.ndim)])
    return g.op("Concat", *g.pick([[inner, x], [inner, inner], [x, inner]]), axis=axis)


def sequences(g, x, a):
    if g.chance(0.3):
        parts = g.op("SequenceConstruct", x, g.op("Neg", x))
    else:
        axis = some_axis(g, a.ndim)
        lengths = g.pick([[], [np.int64(1)], [np.int64(2)], [np.int64([1, a.shape[axis] - 1])]])
        parts = g.op("SplitToSequence", x, *lengths, axis=axis, keepdims=g.pick([0, 1, 1]))
    first, second = (g.op("SequenceAt", parts, np.int64(g.pick([0, 1, -1]))) for _ in range(2))
    return g.op("Add", first, second)


def others(g, x, a):
    axis, perm = some_axis(g, a.ndim), g.random.sample(range(a.ndim), a.ndim)
    return g.pick(
        [
            lambda: g.op("Transpose", x, perm=perm),
            lambda: views(g, g.op("Transpose", x, perm=perm), a.transpose(perm)),
            lambda: g.op("Split", x, split=[a.shape[axis]], axis=axis),
            lambda: g.op("ReduceSum", x, axes=g.pick([None, [axis]]), keepdims=g.pick([0, 1])),
            lambda: g.op("Tile", x, repeats=[g.pick([1, 1, 2]) for _ in a.shape]),
            lambda: g.op("Gather", x, np.int64(g.pick([0, [0], [[-1, 0]]])), axis=axis),
            lambda: g.op(
                "Add", *g.op("Split", x, split=[1, a.shape[axis] - 1], axis=axis, results=2)
            ),
            lambda: g.op("Pad", x, pads=[g.pick([0, 0, 0, 1, -1]) for _ in a.shape * 2]),
        ]
    )()


def clips(g, x, a):
    for _ in range(2):
        low, high = (g.pick([-1.0, 0.0, 0.5, 2.0, None]) for _ in "ab")
        if g.chance(0.3):
            x = g.op("Relu", x)
        elif g.opset < 11:
            x = g.op("Clip", x, min=low, max=high)
        else:
            x = g.op("Clip", x, *("" if n is None else np.asarray(n, a.dtype) for n in (low, high)))
    return x


def reduction(g, x, a):
    axes = [some_axis(g, a.ndim)]
    y = g.op(g.pick(["ReduceSum", "ReduceMax", "ReduceMean"]), x, axes=axes, keepdims=0)
    return g.op("Unsqueeze", y, axes=axes if g.chance(0.7) else [some_axis(g, a.ndim)])


def lone_norm(g, x, a):
    return after_layer(g, x, a.shape[1], a.ndim, a.dtype)


def choices(g, x, a):
    shape = operand_shape(g, a.shape)
    condition = g.pick([np.ones(shape, bool), np.zeros(shape, bool), g.noise(shape) > 0])
    condition = g.op("Not", condition) if g.chance(0.4) else condition
    return g.op("Where", condition, x, g.noise(operand_shape(g, a.shape), a.dtype))


def after_layer(g, y, channels, rank, dtype):
    """A batch norm, a bias or a scale, or something that only looks like one."""
    for _ in range(g.pick([1, 2])):
        kind = g.pick(["BatchNormalization"] * 2 + ["Add", "Sub", "Mul", "Div"])
        if kind == "BatchNormalization":
            scale, bias, mean, spread = (g.noise([channels], dtype) for _ in range(4))
            y = g.op(kind, y, scale, bias, mean, abs(spread) + 1, epsilon=g.pick([None, 0.5]))
            continue
        column = [channels] + [1] * (rank - 2)
        shape = g.pick([[], [channels], column, column, [1, *column], [1, 1, *column], [2, 1]])
        c = abs(g.noise(shape, dtype)) + np.ones((), dtype)
        y = g.op(kind, y, c) if kind == "Div" else either_order(g, kind, y, c)
    return y


def convolution(g, x, a):
    spatial, groups = range(a.ndim - 2), g.pick([1, 1, a.shape[1], 2])
    kernel, outputs = [g.pick([1, 2, 3]) for _ in spatial], groups * g.pick([1, 2])
    attrs = {"group": groups, "strides": [g.pick([1, 1, 2]) for _ in spatial]}
    attrs["dilations"] = [g.pick([1, 1, 1, 2]) for _ in spatial]
    if g.chance(0.3):
        attrs["auto_pad"] = g.pick(["VALID", "SAME_UPPER", "SAME_LOWER"])
    elif g.chance(0.7):
        attrs["pads"] = [g.pick([0, 1]) for _ in [*spatial, *spatial]]
    if not spatial:
        raise ValueError("a convolution needs a spatial axis")
    if g.chance(0.5):
        sides = [[g.pick([0] * 9 + [1]), 0, *(g.pick([0, 1, 1, 2]) for _ in spatial)] for _ in "ab"]
        fill = [np.asarray(g.pick([0, 0, 1]), a.dtype)] if g.opset > 10 and g.chance(0.5) else []
        mode = g.pick([None, None, "constant", "edge"])
        x = g.op("Pad", x, *(["", *fill] if fill else []), pads=sides[0] + sides[1], mode=mode)
    bias = [g.noise([outputs], a.dtype)] * g.pick([0, 1])
    if g.chance(0.3):
        w = g.noise([a.shape[1], outputs // groups, *kernel], a.dtype)
        y = g.op("ConvTranspose", x, w, *bias, **attrs)
    else:
        y = g.op(
            "Conv", x, g.noise([outputs, a.shape[1] // groups, *kernel], a.dtype), *bias, **attrs
        )
    return after_layer(g, y, outputs, a.ndim, a.dtype)


def pooling(g, x, a):
    spatial = range(a.ndim - 2)
    if g.chance(0.3):
        scales = np.float32([1, 1, *(g.pick([0.5, 1, 1.5, 2, 0.7]) for _ in spatial)])
        y = g.op("Resize", x, *[np.float32([])] * (g.opset > 10), scales)
    else:
        kernel, strides = ([g.pick([1, 2, 3]) for _ in spatial] for _ in "ab")
        pads = [g.pick([0, size - 1]) for size in kernel * 2]
        rounding = g.pick([0, 1]) if g.opset > 9 else None
        kind = g.pick(["MaxPool", "AveragePool"])
        more = {"count_include_pad": g.pick([0, 1])} if kind == "AveragePool" else {}
        if g.chance(0.6):
            x = g.op("Pad", x, pads=[0, 0, *(g.pick([0, 1]) for _ in spatial)] * 2)
            pads = g.pick([pads, None])
        y = g.op(
            kind, x, kernel_shape=kernel, strides=strides, pads=pads, ceil_mode=rounding, **more
        )
    return g.op("Reshape", g.op("Flatten", y), g.op("Shape", y))


def product(g, x, a):
    columns = g.pick([1, 2, 3, a.shape[0]])
    if g.chance(0.5):
        y = g.op("MatMul", x, g.noise([a.shape[-1], columns][: g.pick([1, 2, 2, 2])], a.dtype))
        if g.chance(0.5):
            y = either_order(g, "Add", y, g.noise(operand_shape(g, (len(a), columns)), a.dtype))
        return after_layer(g, y, columns, 2, a.dtype) if g.chance(0.6) else y
    flips = g.pick([0, 0, 1]), g.pick([0, 1])
    w = g.noise([a.shape[-1], columns][:: -1 if flips[1] else 1], a.dtype)
    c = [g.noise(g.pick([[], [columns], [1, columns], [len(a), 1]]), a.dtype)] * g.chance(0.8)
    scales = {name: g.pick([None, None, 0.5]) for name in ("alpha", "beta")}
    flat = g.op("Reshape", x, shape=[-1, a.shape[-1]]) if a.ndim != 2 else x
    flat = g.op("Transpose", flat) if flips[0] else flat
    y = g.op("Gemm", flat, w, *c, transA=flips[0], transB=flips[1], **scales)
    if a.ndim > 2:
        rows = g.op("Slice", g.op("Shape", x), starts=[0], ends=[-1])
        sizes = [rows, np.int64([columns])][:: g.pick([1, 1, 1, -1])]
        return g.op("Reshape", y, g.op("Concat", *sizes, axis=0))
    return after_layer(g, y, columns, 2, a.dtype)


def swapped_keys(g, x, a):
    rows, columns = size_of(g, x, -2), size_of(g, x, -1)
    inner = [rows, columns][:: g.pick([1, 1, -1])]
    flat = g.op("Reshape", x, g.op("Concat", np.int64([-1]), *inner, axis=0))
    lead = g.op("Slice", g.op("Shape", x), starts=[0], ends=[-2])
    shape = g.op("Concat", lead, *[columns, rows][:: g.pick([1, 1, -1])], axis=0)
    return g.op("Reshape", g.op("Transpose", flat, perm=[0, 2, 1]), shape)


def activation(g, x, a):
    def number(value):
        value *= g.pick([1] * 15 + [1.1])
        return np.full([1] * g.pick([0] * 6 + [1, 5]), value, a.dtype)

    if a.dtype.kind != "f":
        raise ValueError("it needs floats")
    way = g.pick(range(3))
    if way == 0:
        gate = g.op("Clip", g.op("Add", x, number(3)), *np.array([[0], [6]], a.dtype))
        return g.op("Div", either_order(g, "Mul", x, gate), number(6))
    if way == 1:
        curve = g.op("Erf", g.op("Div", x, number(sqrt(2))))
    else:
        cube = g.op("Mul", g.op("Pow", x, np.asarray(3, a.dtype)), number(0.044715))
        curve = g.op("Tanh", g.op("Mul", g.op("Add", x, cube), number(sqrt(2 / pi))))
    factors = [x, either_order(g, "Add", curve, number(1)), number(0.5)]
    g.random.shuffle(factors)
    return either_order(g, "Mul", g.op("Mul", *factors[:2]), factors[2])


def norm(g, x, a):
    if a.dtype.kind != "f":
        raise ValueError("it needs floats")
    axes = g.pick([[-1], [-1], [a.ndim - 1], [-2, -1], [0]])
    if g.chance(0.8):
        x = g.op("Sub", x, g.op("ReduceMean", x, axes=axes))
    square = g.op("Pow", x, np.asarray(2, a.dtype)) if g.chance(0.5) else g.op("Mul", x, x)
    spread = g.op("ReduceMean", square, axes=axes if g.chance(0.9) else [-1])
    epsilon = np.full(g.pick([[], [], [1], [1] * 5]), 0.25, a.dtype)
    y = g.op("Div", x, g.op("Sqrt", g.op("Add", spread, epsilon)))
    for kind in ("Mul", "Add")[: g.pick([0, 1, 2, 2, 2])]:
        shape = a.shape[-len(axes) :] if g.chance(0.6) else operand_shape(g, a.shape)
        y = either_order(g, kind, y, g.noise(shape, a.dtype))
    return y


def branches(g, x, a):
    if g.opset < 11:
        raise ValueError("the branches would need equal shapes")
    size = size_of(g, x, some_axis(g, a.ndim))
    test = g.pick([np.array(g.chance(0.5)), g.op("Equal", size, np.int64([g.pick([1, 2])]))])
    inside = [unary, arithmetic, views, computed_reshape, constants, branches, lambda g, x, a: x]
    first, second = (g.block(lambda: [g.pick(inside)(g, x, a) for _ in "ab"]) for _ in "ab")
    # The dead twin runs the other branch, so that only valid ones are kept.
    g.op("If", g.op("Not", test), then_branch=first, else_branch=second, results=2)
    return g.pick(g.op("If", test, then_branch=first, else_branch=second, results=2))


def repeat(g, x, a, trips, inside):
    names = [g.name() for _ in range(3)]
    types = TensorProto.INT64, TensorProto.BOOL, helper.np_dtype_to_tensor_dtype(a.dtype)
    inputs = map(helper.make_tensor_value_info, names, types, ([], [], None))
    body = g.block(lambda: [names[1], inside(g, names[2], a)], inputs)
    return g.op("Loop", trips, np.array(True), x, body=body)


def loop(g, x, a):
    inside = g.pick([unary, computed_reshape, size_arithmetic, joins, slices, constants])
    return repeat(g, x, a, np.int64(g.pick([0, 1, 2])), inside)


def recurrent(g, x, a):
    kind, gates = g.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    shape = g.op("Concat", np.int64([1]), size_of(g, x, 1), np.int64([2]), axis=0)
    fill = numpy_helper.from_array(np.array([g.pick([0, 0, 1])], a.dtype))
    state = g.op("ConstantOfShape", shape, value=fill)
    weights = [g.noise([1, 2 * gates, width], a.dtype) for width in (a.shape[2], 2)]
    return g.pick(g.op(kind, x, *weights, "", "", state, hidden_size=2, results=2))


def gated(g, x, a):
    """Swish, or a layer scale."""
    if g.chance(0.4):
        return either_order(g, "Mul", x, g.op("Sigmoid", x))
    y = g.op("MatMul", x, g.noise([a.shape[-1], 3], a.dtype))
    bias, scale = (g.noise(operand_shape(g, (*a.shape[:-1], 3)), a.dtype) for _ in range(2))
    return either_order(g, "Mul", either_order(g, "Add", y, bias), scale)


MOTIFS = [
    *(
        unary,
        arithmetic,
        repeated,
        constants,
        casts,
        clips,
        choices,
        reduction,
        lone_norm,
        others,
        others,
    ),
    *(views, views, computed_reshape, computed_reshape, size_arithmetic, expand, positions),
    *(slices, joins, sequences, swapped_keys, pooling, branches, loop, recurrent),
    *(convolution, convolution, convolution, product, product, activation, norm, gated),
]
