"""Each kind of op between a pair of transposes, judged by the real runtime."""

from itertools import permutations

import pytest

import graphlab as gl
from graphlab.ops.perms import inverse, permuted, restricted
from tests.layout.programs import SPELLINGS, TO_NCHW, TO_NHWC, assert_same_outputs, transfers

SHAPE = (2, 4, 6, 5)  # what the op sees
USUAL = [TO_NHWC, TO_NCHW, (3, 2, 0, 1)]
ALL = list(permutations(range(4)))[1:]


def ints(*numbers):
    return f"int64[{len(numbers)}] {list(numbers)}"


def weight(*shape):
    return f"float32{list(shape)} random"


def sandwich(dialect, call, perms, kept=(0, 1, 2, 3), opset=None):
    """For each permutation: a transpose, the op on its result `t`, and the transpose back."""
    transpose = SPELLINGS[dialect]["transfer"].format
    lines = [f"dialect {dialect}", *([f"set opset = {opset}"] if opset else [])]
    lines += ["input row: float32[5]", "input column: float32[4, 1, 1]", "input one: float32[]"]
    outputs = []
    for n, perm in enumerate(perms):
        results, _, text = call.rpartition(" = ")
        results = (results or "o").split(", ")
        back = restricted(inverse(perm), kept)
        lines += [
            f"input x{n}: float32{list(permuted(SHAPE, inverse(perm)))}",
            f"t{n} = {transpose(f'x{n}', perm=list(perm))}",
            f"{', '.join(f'{name}{n}' for name in results)} = {text.replace('$', f't{n}')}",
        ]
        for name in (name for name in results if not name.startswith("unused")):
            is_same = list(back) == sorted(back)
            outputs.append(f"{name}{n}" if is_same else f"y{name}{n}")
            lines += [] if is_same else [f"y{name}{n} = {transpose(f'{name}{n}', perm=list(back))}"]
    return gl.parse("\n".join([*lines, f"output {', '.join(outputs)}"]))


def check(graph, left=0):
    result = gl.apply(graph, "layout").result
    assert transfers(result) == left
    assert_same_outputs(graph, result)


ONNX = [
    *(f"{name}($)" for name in ("Relu", "Sigmoid", "HardSwish", "Erf", "IsNaN", "Identity")),
    "Clip($, -0.5, one)",
    "Cast($, to=int32)",
    "Sub(1.0, $)",
    "Mul($, $)",
    "Add($, one)",
    "Add($, row)",
    "Max(column, $, row)",
    f"Div({weight(4, 1, 1)}, $)",
    f"Add($, {weight(6, 5)})",
    f"PRelu($, {weight(4, 1, 1)})",
    f"Where(Less($, 0.0), {weight(*SHAPE)}, $)",
    f"Concat($, {weight(2, 4, 1, 5)}, $, axis=-2)",
    "Softmax($)",
    "LogSoftmax($, axis=1)",
    "Hardmax($, axis=2)",
    "LpNormalization($, axis=1)",
    "CumSum($, int32[] -1, reverse=1)",
    f"a, b = Split($, {ints(1, 3)}, axis=1)",
    "a, b = Split($, num_outputs=2)",
    f"a, b = TopK($, {ints(2)})",
    f"Gather($, {ints(1, 0, -1)}, axis=2)",
    f"Slice($, {ints(1, 1)}, {ints(2, 3)})",
    "Slice($, int32[1] [1], int32[1] [2])",
    f"Slice($, {ints(-1)}, {ints(0)}, {ints(-2)}, {ints(-2)})",
    f"Pad($, {ints(0, 1, 2, 3, 1, 0, -1, 2)}, 7.0)",
    f'Pad($, {ints(0, 1, 2, 3, 1, 0, 1, 2)}, mode="reflect")',
    f'Pad($, {ints(0, 1, 2, 3, 1, 0, 1, 2)}, mode="wrap")',
    f'Pad($, {ints(1, 2, 0, 3)}, axes={ints(-1, 1)}, mode="edge")',
    f"Tile($, {ints(1, 2, 3, 1)})",
    f"ReduceMean($, {ints(-1, 1)})",
    "ReduceSum($, noop_with_empty_axes=1)",
    "ArgMax($, axis=2)",
    "Resize($, scales=float32[4] [1, 1, 2, 1.5])",
    f"Resize($, sizes={ints(3, 7)}, axes=[3, 2])",
    "DequantizeLinear(QuantizeLinear($, 0.1, uint8[] 128), 0.1, uint8[] 128)",
    "QuantizeLinear($, float32[4] [0.1, 0.2, 0.3, 0.4], int8[4] [0, 1, 2, 3])",
]
OLD_ONNX = [
    (9, "Slice($, starts=[1, 1], ends=[2, 3])"),
    (10, "Pad($, pads=[0, 1, 2, 3, 1, 0, 1, 2])"),
    (11, "ReduceSum($, axes=[1, 2])"),
    (11, "Add($, row)"),
    (11, "a, b = Split($, axis=-1, split=[2, 3])"),
    (10, "Resize($, float32[4] [1, 1, 2, 3])"),
]


@pytest.mark.parametrize(("opset", "call"), [*((19, call) for call in ONNX), *OLD_ONNX])
def test_an_onnx_op_runs_in_every_layout(opset, call):
    check(sandwich("onnx", call, ALL, opset=opset))


@pytest.mark.parametrize(
    ("call", "kept"),
    [
        (f"ReduceMax($, {ints(1)}, keepdims=0)", (0, 2, 3)),
        (f"ReduceL2($, {ints(2, -1)}, keepdims=0)", (0, 1)),
        ("ReduceMin($, keepdims=0)", ()),
        ("ArgMin($, axis=0, keepdims=0)", (1, 2, 3)),
        (f"Squeeze(ReduceSum($, {ints(2)}), {ints(2)})", (0, 1, 3)),
    ],
)
def test_an_onnx_op_that_drops_axes(call, kept):
    for perm in ALL[::3]:
        # In the result, the surviving axes are numbered anew.
        back = inverse(restricted(inverse(perm), kept))
        graph = sandwich("onnx", call, [perm], kept, opset=19)
        assert transfers(graph) == 1 + (list(back) != sorted(back))
        check(graph)


@pytest.mark.parametrize(
    ("opset", "call", "free"),
    [
        (11, "Softmax($, axis=2)", {(1, 0, 2, 3), (0, 1, 3, 2), (1, 0, 3, 2)}),
        (11, "Hardmax($, axis=2)", set()),
        (19, 'Resize($, scales=float32[4] [1, 1, 2, 2], mode="linear")', {TO_NCHW}),
        (19, f'Resize($, sizes={ints(2, 4, 9, 7)}, mode="linear")', {TO_NCHW}),
        (19, 'Resize($, scales=float32[4] [1, 1, 2, 2], mode="cubic")', {(0, 1, 3, 2)}),
        (19, 'Resize($, scales=float32[4] [1, 1, 0.5, 0.5], mode="linear", antialias=1)', set()),
        (19, "MaxPool($, kernel_shape=[2, 2])", set()),
        (19, "LayerNormalization($, row)", set()),
    ],
)
def test_an_onnx_op_that_takes_only_some_layouts(opset, call, free):
    graph = sandwich("onnx", call, ALL, opset=opset)
    result = gl.apply(graph, "layout").result
    assert_same_outputs(graph, result)
    assert (transfers(result) < transfers(graph)) == bool(free)
    if free:
        check(sandwich("onnx", call, sorted(free), opset=opset))


POOL = 'pooling_type="{}", strides=[2, 1], paddings=[1, 0], data_format="NCHW"'
PIR_POOL = 'ceil_mode=false, exclusive=true, global_pooling=false, padding_algorithm="EXPLICIT"'
STATISTICS = "float32[4] [0.1, 0.2, 0.3, 0.4]"
INFERENCE = 'is_test=true, data_format="NCHW"'
BOTH = [
    *(f"{name}($)" for name in ("relu", "silu", "sigmoid", "gelu")),
    "softmax($, axis=-1)",
    "scale($, scale=2.0, bias=1.0)",
    "clip($, min=-0.5, max=1.0)",
    "log_softmax($, axis=1)",
    "cumsum($, axis=2)",
    "flip($, axis=[0, -1])",
    "concat([$, relu($)], axis=-1)",
    "pad($, paddings=[0, 1, 2, 3, 1, 0, 1, 2], pad_value=7.0)",
    "tile($, repeat_times=[1, 2, 3, 1])",
    "logsumexp($, axis=[1], keepdim=true)",
    "where(less_than($, row), $, tanh($))",
    "a, unused = dropout($, is_test=true)",
    "a, b = split($, sections=[1, 3], axis=1)",
    "slice($, axes=[1, 3], starts=[1, 0], ends=[3, 2], infer_flags=[1, 1], decrease_axis=[])",
]
BINARY = ["add", "sub", "mul", "div", "max", "min"]
PADDLE = {
    "paddle": [
        *BOTH,
        *(f"elementwise_{name}($, row)" for name in BINARY),
        "elementwise_pow(abs($), row)",
        "elementwise_mod($, row)",
        "elementwise_floordiv($, row)",
        "hard_swish($)",
        "elementwise_sub(column, $)",
        f"elementwise_add($, {weight(4)}, axis=1)",
        f"elementwise_mul($, {weight(4, 6)}, axis=1)",
        f"elementwise_sub({weight(6, 5)}, $)",
        f"elementwise_add({weight(2, 1, 6, 1)}, $)",
        "greater_equal($, column)",
        "sum([$, relu($)])",
        "cast($, in_dtype=5, out_dtype=2)",
        "reduce_mean($, dim=[-1, 1], keep_dim=true)",
        "arg_max($, axis=1, keepdims=true)",
    ],
    "pir": [
        *BOTH,
        *(f"{name}($, row)" for name in ("add", "subtract", "divide", "maximum")),
        "hardswish($)",
        "subtract(column, $)",
        f"multiply($, {weight(4, 6, 1)})",
        "add_n([$, relu($)])",
        'cast($, dtype="int32")',
        "a, b = split_with_num($, num=2, axis=2)",
        "mean($, axis=[-1, 1], keepdim=true)",
        "argmax($, axis=1, keepdims=true)",
    ],
}
# These see NCHW, and can become NHWC.
FORMATTED = {
    "paddle": [
        f"pool2d($, ksize=[2, 3], {POOL.format('max')})",
        f"pool2d($, ksize=[3, 2], {POOL.format('avg')}, adaptive=true)",
        f"pool2d($, ksize=[2, 2], {POOL.format('avg')}, global_pooling=true)",
        f"group_norm($, {weight(4)}, {weight(4)}, groups=2)",
        f"batch_norm($, {weight(4)}, {weight(4)}, {weight(4)}, {STATISTICS}, is_test=true)",
        f'prelu($, {weight(4)}, mode="channel")',
        "bilinear_interp_v2($, out_h=9, out_w=7)",
        'nearest_interp_v2($, scale=[2.0, 3.0], interp_method="nearest", align_corners=false)',
    ],
    "pir": [
        f"pool2d($, kernel_size=[2, 3], {POOL.format('avg')}, adaptive=false, {PIR_POOL})",
        f"group_norm($, {weight(4)}, {weight(4)}, groups=2)",
        f'prelu($, {weight(4)}, mode="channel")',
        "bilinear_interp($, out_h=9, out_w=7)",
        f"batch_norm_($, {weight(4)}, {STATISTICS}, {weight(4)}, {weight(4)}, {INFERENCE})",
    ],
}


def cases(table):
    return [(dialect, call) for dialect, calls in table.items() for call in calls]


@pytest.mark.paddle
@pytest.mark.parametrize(("dialect", "call"), cases(PADDLE))
def test_a_paddle_op_runs_in_every_layout(dialect, call):
    check(sandwich(dialect, call, USUAL))


@pytest.mark.paddle
@pytest.mark.parametrize(("dialect", "call"), cases(FORMATTED))
def test_a_paddle_op_with_a_data_format_flips_it_and_takes_no_other_layout(dialect, call):
    check(sandwich(dialect, call, USUAL), left=4)


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("dialect", "call", "kept"),
    [
        ("paddle", "reduce_sum($, dim=[1])", (0, 2, 3)),
        ("paddle", "reduce_max($, dim=[1], reduce_all=true)", ()),
        ("paddle", "slice($, axes=[2], starts=[1], ends=[2], decrease_axis=[2])", (0, 1, 3)),
        ("pir", "max($, axis=[2, 3])", (0, 1)),
        ("pir", "argmin($, axis=-1)", (0, 1, 2)),
    ],
)
def test_a_paddle_op_that_drops_axes(dialect, call, kept):
    check(sandwich(dialect, call, USUAL, kept))


@pytest.mark.paddle
@pytest.mark.parametrize(
    "call",
    [
        'pool3d(t, ksize=[2, 3, 1], pooling_type="max")',
        'pad3d(t, paddings=[1, 0, 2, 1, 0, 3], mode="replicate")',
    ],
)
def test_a_paddle_op_on_volumes(call):
    text = f"""dialect paddle
        input x: float32[2, 4, 5, 6, 3]
        t = transpose2(x, axis=[0, 4, 1, 2, 3])
        y = transpose2({call}, axis=[0, 2, 3, 4, 1])
    """
    check(gl.parse(text))
