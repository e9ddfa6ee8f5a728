"""Rules that look right, in pairs: one that is, and one that lacks a condition or a step."""

import numpy as np

import graphlab as gl
from graphlab import op

RIGHT, WRONG = {}, {}


def pair(name, pattern, replace, where=None, *, wrong_replace=None, wrong_where=None):
    RIGHT[name] = gl.Rule(name, pattern, replace, where)
    WRONG[name] = gl.Rule(name, pattern, wrong_replace or replace, wrong_where or where)


def always():
    return True


def is_number(c):
    return c.is_constant and c.rank == 0 and c.dtype == "float32"


def is_whole(c):
    return c.is_constant and c.rank == 0 and c.dtype in ("int32", "int64")


def is_plain_pool(p):
    return (
        p.attr("auto_pad") == "NOTSET"
        and not any(p.attr("pads"))
        and set(p.attr("dilations") or [1]) == {1}
    )


def plain_pad(match):
    pad = match["Pad"]
    return pad.attr("mode") == "constant" and not pad.attr("axes")


def image_pads(pads):
    """The spatial part of an image's pads, if that is all and it crops nothing."""
    if not pads.is_constant or pads.shape != (8,):
        raise gl.Decline("it is no image")
    if pads.value[[0, 1, 4, 5]].any() or pads.value.min() < 0:
        raise gl.Decline("it pads other axes, or crops")
    return pads.value[[2, 3, 6, 7]]


pair(
    "relu_through_pool",
    lambda x: (op.MaxPool | op.AveragePool)(op.Relu(x)),
    lambda x, match: op.Relu(match.root.like({0: x})),
    lambda match: match.root.type == "MaxPool",
    wrong_where=always,
)
pair(
    "offset_through_average",
    lambda x, c: op.AveragePool(op.Add(x, c)),
    lambda x, c, match: op.Add(match.root.like({0: x}), c),
    lambda c, match: (
        is_number(c)
        and not match.root.attr("count_include_pad")
        and not any(match.root.attr("pads", [1]))
        and not match.root.attr("ceil_mode")
    ),
    wrong_where=lambda c: is_number(c),
)
pair(
    "pad_into_conv",
    lambda x, pads, w: op.Conv(op.Pad(x, pads), w, auto_pad="NOTSET"),
    lambda x, pads, match: match.root.like(
        {0: x}, pads=(image_pads(pads) + match.root.attr("pads")).tolist()
    ),
    lambda match: plain_pad(match),
    wrong_where=always,
)
pair(
    "offset_into_conv",
    lambda x, c, w: op.Conv(op.Add(x, c), w, auto_pad="NOTSET"),
    lambda x, c, w, match: match.root.like(
        {0: x, 2: w.value.reshape(len(w.value), -1).sum(1) * c.value}
    ),
    lambda c, w, match: is_number(c) and w.is_constant and not any(match.root.attr("pads")),
    wrong_where=lambda c, w: is_number(c) and w.is_constant,
)
pair(
    "channel_scale_into_conv",
    lambda x, c, w: op.Conv(op.Mul(x, c), w),
    lambda x, c, w, match: match.root.like({0: x, 1: w.value * c.value}),
    lambda x, c, w, match: (
        x.rank == 4 and c.shape == (x.shape[1], 1, 1) and match.root.attr("group") == 1
    ),
    wrong_where=lambda x, c: x.rank == 4 and c.shape == (x.shape[1], 1, 1),
)
pair(
    "pointwise_pool",
    lambda x: op.MaxPool(x, kernel_shape=[1, 1]),
    lambda x: x,
    lambda match: match.root.attr("strides") == [1, 1],
    wrong_where=always,
)
pair(
    "whole_slice",
    lambda x, s, e, a, t: op.Slice(x, s, e, a, t),
    lambda x: x,
    lambda x, t, match: match.root.out().shape == x.shape and (t.value > 0).all(),
    wrong_where=lambda x, match: match.root.out().shape == x.shape,
)
pair(
    "slice_of_slice",
    lambda x, s, e, t, f: op.Slice(op.Slice(x, s, e), t, f),
    lambda x, s, e, t, f: op.Slice(x, s.value + t.value, np.minimum(e.value, s.value + f.value)),
    lambda s, e, t, f: all(b.shape == (1,) and 0 <= b.value[0] < 100 for b in (s, e, t, f)),
    wrong_replace=lambda x, s, t, f: op.Slice(x, s.value + t.value, s.value + f.value),
)
pair(
    "pad_of_pad",
    lambda x, p, q: op.Pad(op.Pad(x, p, mode="constant"), q, mode="constant"),
    lambda x, p, q: op.Pad(x, p.value + q.value),
    lambda p, q: p.value.min() >= 0 and q.value.min() >= 0,
    wrong_where=always,
)
pair(
    "sigmoid_through_pad",
    lambda x, p: op.Sigmoid(op.Pad(x, p)),
    lambda x, p, match: match["Pad"].like({0: op.Sigmoid(x)}),
    lambda match: match["Pad"].attr("mode") != "constant",
    wrong_where=always,
)
pair(
    "gather_one",
    lambda x, i, axis: op.Gather(x, i, axis=axis),
    lambda x, i, axis: op.Slice(x, i.value, i.value + 1, [axis]),
    lambda i: i.shape == (1,) and i.value[0] != -1,
    wrong_where=lambda i: i.shape == (1,),
)
pair(
    "sum_of_sum",
    lambda x, a, b, k: op.ReduceSum(op.ReduceSum(x, a, keepdims=k), b, keepdims=k),
    lambda x, a, b, k: op.ReduceSum(
        x, sorted({int(n) % x.rank for n in (*a.value, *b.value)}), keepdims=k
    ),
    lambda a, b, k: a.value.size and b.value.size and k == 1,
    wrong_where=lambda a, b: a.value.size and b.value.size,
)
pair(
    "negated_max",
    lambda x, axes=None: op.ReduceMax(op.Neg(x), axes),
    lambda x, axes, match: op.Neg(op.ReduceMin(x, axes, **match.root.attrs)),
    lambda x: x.dtype == "float32",
    wrong_replace=lambda x, match: op.Neg(match.root.like({0: x})),
)
pair(
    "where_is_max",
    lambda x, y: op.Where(op.Greater(x, y), x, y),
    lambda x, y: op.Max(x, y),
    wrong_replace=lambda x, y: op.Min(x, y),
)
pair(
    "not_greater",
    lambda x, y: op.Not(op.Greater(x, y)),
    lambda x, y: op.LessOrEqual(x, y),
    wrong_replace=lambda x, y: op.Less(x, y),
)
pair(
    "same_choices",
    lambda c, x: op.Where(c, x, x),
    lambda x: x,
    lambda x, match: match.root.out().shape == x.shape,
    wrong_where=always,
)
pair(
    "clip_is_relu",
    lambda x, high: op.Clip(op.Relu(x), 0.0, high),
    lambda x, high: op.Clip(x, 0.0, high),
    wrong_replace=lambda x: op.Relu(x),
)
pair(
    "scale_through_clip",
    lambda x, c, low, high: op.Mul(op.Clip(x, low, high), c),
    lambda x, c, low, high: op.Clip(op.Mul(x, c), low.value * c.value, high.value * c.value),
    lambda c: is_number(c) and c.value > 0,
    wrong_where=lambda c: is_number(c),
)
pair(
    "scale_before_layer_norm",
    lambda x, c, g, eps: op.LayerNormalization(op.Mul(x, c), g, epsilon=eps),
    lambda x, c, eps, match: match.root.like({0: x}, epsilon=eps / float(c.value) ** 2),
    lambda c: is_number(c) and c.value > 0.01,
    wrong_replace=lambda x, match: match.root.like({0: x}),
)
pair(
    "scale_after_instance_norm",
    lambda x, g, b, c: op.Mul(op.InstanceNormalization(x, g, b), c),
    lambda g, b, c, match: match[0].like({1: g.value * c.value, 2: b.value * c.value}),
    lambda c: is_number(c),
    wrong_replace=lambda g, c, match: match[0].like({1: g.value * c.value}),
)
pair(
    "offset_before_softmax",
    lambda x, c, axis: op.Softmax(op.Add(x, c), axis=axis),
    lambda x, axis: op.Softmax(x, axis=axis),
    lambda x, c, axis: c.rank == x.rank > 0 and set(c.shape) == {1},
    wrong_where=lambda x, c: (
        c.rank == x.rank > 0 and c.shape[-1] == 1 and c.shape[:-1] == x.shape[:-1]
    ),
)
pair(
    "root_of_product",
    lambda x, c: op.Sqrt(op.Mul(x, c)),
    lambda x, c: op.Mul(op.Sqrt(x), op.Sqrt(c)),
    lambda c: is_number(c) and c.value > 0,
    wrong_where=always,
)
pair(
    "split_and_join",
    lambda x, sizes, a, b: op.Concat(*op.Split(x, sizes, axis=a).outs(2), axis=b),
    lambda x: x,
    lambda a, b: a == b,
    wrong_where=always,
)
pair(
    "transposed_product",
    lambda a, b: op.Transpose(op.MatMul(a, b), perm=[1, 0]),
    lambda a, b: op.MatMul(op.Transpose(b), op.Transpose(a)),
    lambda a, b: a.rank == b.rank == 2,
    wrong_where=always,
)
pair(
    "exact_gelu",
    lambda x: op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, 1.4142)), 1.0)), 0.5),
    lambda x: op.Gelu(x),
    wrong_replace=lambda x: op.Gelu(x, approximate="tanh"),
)
pair(
    "widening_round_trip",
    lambda x, a, b: op.Cast(op.Cast(x, to=a), to=b),
    lambda x: x,
    lambda x, a, b: x.dtype == "int32" and (a, b) == (11, 6),
    wrong_where=lambda x, a, b: x.dtype == "int32" and (a, b) == (1, 6),
)
pair(
    "factored",
    lambda x, a, b: op.Add(op.Mul(x, a), op.Mul(x, b)),
    lambda x, a, b: op.Mul(x, op.Add(a, b)),
    wrong_replace=lambda x, a, b: op.Mul(x, op.Mul(a, b)),
)
pair(
    "de_morgan",
    lambda a, b: op.And(op.Not(a), op.Not(b)),
    lambda a, b: op.Not(op.Or(a, b)),
    wrong_replace=lambda a, b: op.Not(op.And(a, b)),
)
pair(
    "top_one",
    lambda x, axis: op.ArgMax(op.Mul(x, 2.0), axis=axis),
    lambda x, match: match.root.like({0: x}),
    lambda x: x.dtype == "float32",
    wrong_replace=lambda x, axis, match: op.ArgMax(
        x, axis=axis, keepdims=match.root.attr("keepdims")
    ),
)
pair(
    "pool_of_pool",
    lambda x: op.MaxPool(
        op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), kernel_shape=[2, 2], strides=[2, 2]
    ),
    lambda x: op.MaxPool(x, kernel_shape=[4, 4], strides=[4, 4]),
    lambda x, match: (
        min(x.shape[2:]) >= 4
        and all(is_plain_pool(p) and not p.attr("ceil_mode") for p in match.ops)
    ),
    wrong_where=lambda x, match: min(x.shape[2:]) >= 4 and all(map(is_plain_pool, match.ops)),
)
pair(
    "gather_of_gather",
    lambda x, i, j, a: op.Gather(op.Gather(x, i, axis=a), j, axis=a),
    lambda x, i, j, a: op.Gather(x, i.value[j.value], axis=a),
    lambda i, j: i.is_constant and j.is_constant and i.rank == 1,
    wrong_where=lambda i, j: i.is_constant and j.is_constant and i.rank >= 1,
)
pair(
    "min_max_is_clip",
    lambda x, low, high: op.Max(op.Min(x, high), low),
    lambda x, low, high: op.Clip(x, low, high),
    lambda low, high: is_number(low) and is_number(high) and low.value <= high.value,
    wrong_where=lambda low, high: is_number(low) and is_number(high),
)
pair(
    "softmax_between_transposes",
    lambda x, p, q, a: op.Transpose(op.Softmax(op.Transpose(x, perm=p), axis=a), perm=q),
    lambda x, p, a: op.Softmax(x, axis=p[a]),
    lambda p, q: [p[i] for i in q] == sorted(p),
    wrong_replace=lambda x, q, a: op.Softmax(x, axis=q[a]),
)
pair(
    "split_as_slices",
    lambda x, a: tuple(op.Split(x, axis=a, num_outputs=2).outs(2)),
    lambda x, a: (
        op.Slice(x, [0], [(x.shape[a] + 1) // 2], [a]),
        op.Slice(x, [(x.shape[a] + 1) // 2], [99], [a]),
    ),
    lambda x, a: isinstance(x.shape[a], int) and x.shape[a] < 99,
    wrong_replace=lambda x, a: (
        op.Slice(x, [0], [x.shape[a] // 2], [a]),
        op.Slice(x, [x.shape[a] // 2], [99], [a]),
    ),
)
pair(
    "relu_through_resize",
    lambda x, scales: op.Relu(op.Resize(x, None, scales)),
    lambda x, match: match["Resize"].like({0: op.Relu(x)}),
    lambda match: match["Resize"].attr("mode") == "nearest",
    wrong_where=always,
)
pair(
    "remainder",
    lambda x, c: op.Sub(x, op.Mul(op.Div(x, c), c)),
    lambda x, c: op.Mod(x, c, fmod=1),
    lambda c: is_whole(c) and c.value > 0,
    wrong_replace=lambda x, c: op.Mod(x, c),
)
pair(
    "mod_of_mod",
    lambda x, a, b: op.Mod(op.Mod(x, a, fmod=0), b, fmod=0),
    lambda x, b: op.Mod(x, b),
    lambda a, b: is_whole(a) and is_whole(b) and a.value > 0 < b.value and a.value % b.value == 0,
    wrong_where=lambda a, b: is_whole(a) and is_whole(b) and a.value >= b.value > 0,
)
pair(
    "offset_before_instance_norm",
    lambda x, c, g, b: op.InstanceNormalization(op.Add(x, c), g, b),
    lambda x, match: match.root.like({0: x}),
    lambda x, c: c.shape == (x.shape[1], *[1] * (x.rank - 2)) and x.dtype == "float32",
    wrong_where=lambda x, c: c.shape == (x.shape[1], 1, 1) and x.rank >= 3 and x.dtype == "float32",
)
pair(
    "abs_of_positive",
    lambda x: op.Abs(x),
    lambda x: x,
    lambda x: x.producer is not None and x.producer.type in ("Relu", "Sigmoid", "Exp"),
    wrong_where=lambda x: x.producer is not None and x.producer.type in ("Relu", "Sigmoid", "Elu"),
)

# Paddle's ops: `scale` is in both formats, and the others tell which.
pair(
    "scale_of_scale",
    lambda x, a, b, c, d, e, f: op.scale(
        op.scale(x, scale=a, bias=b, bias_after_scale=e), scale=c, bias=d, bias_after_scale=f
    ),
    lambda x, a, b, c, d: op.scale(x, scale=a * c, bias=b * c + d),
    lambda x, e, f: x.dtype == "float32" and e and f,
    wrong_where=lambda x: x.dtype == "float32",
)
pair(
    "legacy_swap",
    lambda x, y, axis: op.scale(op.elementwise_sub(x, y, axis=axis), scale=-1.0, bias=0.0),
    lambda x, y: op.elementwise_sub(y, x),
    lambda axis: axis == -1,
    wrong_where=always,
)
pair(
    "pir_transposed_operand",
    lambda x, y, t: op.matmul(x, op["pd_op.transpose"](y, perm=[1, 0]), transpose_y=t),
    lambda y, t, match: match.root.like({1: y}, transpose_y=not t),
    wrong_replace=lambda y, match: match.root.like({1: y}, transpose_y=True),
)
pair(
    "pir_relu_through_pool",
    lambda x, kind: op["pd_op.pool2d"](op.relu(x), pooling_type=kind),
    lambda x, match: op.relu(match.root.like({0: x})),
    lambda kind: kind == "max",
    wrong_where=always,
)
pair(
    "pir_relu_of_concat",
    lambda a, b, axis: op.concat([op.relu(a), op["pd_op.relu"](b)], axis=axis),
    lambda a, b, axis: op.relu(op.concat([a, b], axis=axis)),
    wrong_replace=lambda a, b: op.relu(op.concat([a, b], axis=0)),
)

pair(
    "torch_alpha",
    lambda x, y, a: op["aten.add.Tensor"](x, op.neg(y), alpha=a),
    lambda x, y, a: op["aten.sub.Tensor"](x, y, alpha=a),
    wrong_replace=lambda x, y: op["aten.sub.Tensor"](x, y),
)
pair(
    "torch_relu_through_pool",
    lambda x: (op.max_pool2d | op.avg_pool2d)(op.relu(x)),
    lambda x, match: op.relu(match.root.like({0: x})),
    lambda match: "max" in match.root.type,
    wrong_where=always,
)
pair(
    "torch_masked_fill",
    lambda x, m, v: op["aten.masked_fill.Scalar"](x, op.logical_not(m), v),
    lambda x, m, v: op["aten.where.ScalarOther"](m, x, v),
    lambda x, m: x.dtype == "float32" and m.dtype == "bool",
    wrong_replace=lambda x, m, v: op["aten.masked_fill.Scalar"](x, m, v),
)
pair(
    "torch_select_of_cat",
    lambda a, b, d, e, i: op["aten.select.int"](op.cat([a, b], d), e, i),
    lambda a, e, i: op["aten.select.int"](a, e, i),
    lambda a, d, e, i: d == e and 0 <= i < a.shape[d],
    wrong_where=lambda a, d, e, i: d == e and -a.shape[d] <= i < a.shape[d],
)
