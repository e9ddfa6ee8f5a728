"""Each rule on what it must rewrite, and on the look-alikes that it must leave alone."""
# ruff: noqa: E501 - the tables hold one case a line

from pathlib import Path

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.paddle.runtime import runner
from tests.paddle_passes.texts import (
    FORMATS,
    assert_same_results,
    both_formats,
    kinds,
    program,
    rules_of,
)

EXAMPLES = Path(__file__).parents[2] / "gallery" / "examples"
# Every size is 4, so that a wrong axis shows only in the numbers.
WEIGHTS = """
w = const float32[4, 4, 1, 3] random
depthwise = const float32[4, 1, 3, 3] random
grouped = const float32[4, 2, 3, 3] random
matrix = const float32[4, 4] random
b = const float32[4] random
channels = const float32[1, 4, 1, 1] random
gain = const float32[4] random(0.5, 2)
shift = const float32[4] random
mu = const float32[4] random
sigma = const float32[4] random(0.001, 0.01)
input x: float32[4, 4, 4, 4]
rows = mean(x, axis=[2, 3])
"""


def norm(x, layout="NCHW", mode="is_test=true", affine=", scale=gain, bias=shift"):
    settings = f'data_format="{layout}", epsilon=0.001, {mode}'
    return f"batch_norm({x}, mean=mu, variance=sigma{affine}, {settings})"


def normalised(axes="[-1]", second_axes=None, epsilon=1e-5):
    return f"""
centred = subtract(x, mean(x, axis={axes}, keepdim=true))
spread = mean(square(centred), axis={second_axes or axes}, keepdim=true)
n = divide(centred, sqrt(scale(spread, bias={epsilon})))
"""


def cast_twice(*dtypes):
    return f'y = cast(cast(cast(x, dtype="{dtypes[0]}"), dtype="{dtypes[1]}"), dtype="{dtypes[2]}")'


IMAGE_PAD = "paddings=[0, 0, 0, 0, 1, 0, 2, 1]"
VOLUME = "unsqueeze(x, axis=[2])"
GATE = "scale(erf(scale(x, scale=0.70710678)), bias=1.0)"

# name: (the program, the ops that simplify and fuse leave, or None if they must change nothing)
CASES = {
    "conv, norm": (f"y = {norm('conv2d(x, w)')}", "conv2d add"),
    "conv, bias, norm": (f"y = {norm('add(channels, conv2d(x, w))')}", "conv2d add"),
    "NHWC": (f"""y = {norm('add(conv2d(x, w, data_format="NHWC"), b)', "NHWC")}""", "conv2d add"),
    "depthwise": (f"y = {norm('depthwise_conv2d(x, depthwise, groups=4)')}", "depthwise_conv2d add"),
    "transposed": (f"y = {norm('conv2d_transpose(x, w)')}", "conv2d_transpose add"),
    "transposed in groups": (
        f"y = {norm('conv2d_transpose(x, grouped, groups=2)')}",
        "conv2d_transpose add",
    ),
    "norm without gain": (f"y = {norm('conv2d(x, w)', affine='')}", "conv2d add"),
    "1-D conv": (
        f"tall = const float32[4, 4, 4, 1] random\ny = {norm('squeeze(conv2d(x, tall), axis=[-2])')}",
        "conv2d add squeeze",
    ),
    "norm of another layout": (f"y = {norm('conv2d(x, w)', 'NHWC')}".replace("w)", "grouped, groups=2, paddings=[1, 1])"), None),
    "bias along the width": (f"y = {norm('add(conv2d(x, grouped, groups=2, paddings=[1, 1]), b)')}", None),
    "bias that is computed": (f"y = {norm('add(conv2d(x, w), mean(x, axis=[2, 3], keepdim=true))')}", None),
    "filter that is computed": (f"y = {norm('conv2d(x, tanh(x))')}", None),
    "conv is fetched": (f"c = conv2d(x, w)\ny = {norm('c')}\noutput c", None),
    "conv is read twice": (f"c = conv2d(x, w)\ny = add({norm('c')}, c)", None),
    "shared filter": (f"y = subtract({norm('conv2d(x, w)')}, conv2d(x, w))", "conv2d add conv2d subtract"),
    "conv, scale": ("y = scale(add(conv2d(x, w), channels), scale=2.0, bias=3.0, bias_after_scale=false)", "conv2d add"),
    "conv, factor, offset": ("y = add(multiply(channels, add(conv2d(x, w), channels)), 2.0)", "conv2d add"),
    "conv, divisor": ("y = divide(add(conv2d(x, w), channels), 4.0)", "conv2d add"),
    "conv as the divisor": ("y = divide(channels, conv2d(x, w))", None),
    "conv, bias taken off": ("y = subtract(add(conv2d(x, w), channels), 2.0)", "conv2d add"),
    "conv taken off a bias": ("y = subtract(channels, add(conv2d(x, w), channels))", None),
    "factor that adds an axis": ("big = const float32[1, 1, 4, 1, 1] random\ny = multiply(conv2d(x, w), big)", None),
    "uneven pad": (f"y = conv2d(pad(x, {IMAGE_PAD}, pad_value=0.0), w, paddings=[1, 0])", "conv2d"),
    "pad, VALID": (f'y = conv2d(pad(x, {IMAGE_PAD}, pad_value=0.0), w, paddings=[2, 2], padding_algorithm="VALID")', "conv2d"),
    "pad3d": (f"y = conv2d(squeeze(pad3d({VOLUME}, paddings=[1, 2, 0, 1, 0, 0]), axis=[2]), w)", "conv2d"),
    "3-D pad, conv, norm": (
        "cube = const float32[4, 4, 1, 2, 2] random\n"
        f"y = {norm(f'conv3d(pad3d({VOLUME}, paddings=[1, 2, 0, 1, 3, 0]), cube)')}",
        "unsqueeze conv3d add",
    ),
    "half precision": ('half = const float16[4, 4, 1, 1] random\ny = scale(conv2d(cast(x, dtype="float16"), half), scale=0.0001)', None),
    "pad, SAME": (f'y = conv2d(pad(x, {IMAGE_PAD}, pad_value=0.0), w, padding_algorithm="SAME")', None),
    "pad with ones": (f"y = conv2d(pad(x, {IMAGE_PAD}, pad_value=1.0), w)", None),
    "pad by reflection": (f'y = conv2d(squeeze(pad3d({VOLUME}, paddings=[1, 1, 1, 1, 0, 0], mode="reflect"), axis=[2]), w)', None),
    "pad of the batch": ("y = conv2d(pad(x, paddings=[1, 0, 0, 0, 1, 1, 1, 1], pad_value=0.0), w)", None),
    "pad, transposed conv": (f"y = conv2d_transpose(pad(x, {IMAGE_PAD}, pad_value=0.0), w)", None),
    "fc of rank 4": ("y = relu(add(b, matmul(x, matrix)))", "fc"),
    "fc, transposed weight": ("y = add(matmul(x, matrix, transpose_y=true), b)", "fc"),
    "fc, one bias for all": ("y = add(matmul(x, matrix), 2.0)", "fc"),
    "fc, norm": (f"y = {norm('add(matmul(rows, matrix), b)')}", "mean fc"),
    "fc, norm of axis 1": (f"y = {norm('fc(x, matrix, b, in_num_col_dims=3)')}", None),
    "fc, relu, norm": (f"""y = {norm('fc(rows, matrix, b, activation_type="relu")')}""", None),
    "fc without bias, relu": ("y = relu(fc(rows, matrix))", None),
    "transposed input": ("y = add(matmul(x, matrix, transpose_x=true), b)", None),
    "transposed shared weight": ("y = add(matmul(matmul(x, matrix), matrix, transpose_y=true), b)", None),
    "bias along the rows": ("column = const float32[4, 1] random\ny = add(matmul(rows, matrix), column)", None),
    "bias of a higher rank": ("deep = const float32[1, 1, 4] random\ny = add(matmul(rows, matrix), deep)", None),
    "batched weight": ("y = add(matmul(x, x), b)", None),
    "vector times matrix": ("y = add(matmul(mean(rows, axis=[0]), matrix), b)", None),
    "whole numbers": ('m = const int32[4, 4] random(0, 5)\ny = add(matmul(cast(x, dtype="int32"), m), 1)', None),
    "product is fetched": ("p = matmul(x, matrix)\ny = add(p, b)\noutput p", None),
    "gelu": (f"y = multiply({GATE}, scale(x, scale=0.5))", "gelu"),
    "gelu by constants": ("y = multiply(x, multiply(0.5, add(1.0, erf(divide(x, 1.41421356)))))", "gelu"),
    "gelu of two values": (f"y = multiply({GATE}, scale(tanh(x), scale=0.5))", None),
    "gelu with a bias": (f"y = scale(multiply({GATE}, x), scale=0.5, bias=1.0)", None),
    "gelu dividing the wrong way": ("y = multiply(x, multiply(0.5, add(1.0, erf(divide(1.41421356, x)))))", None),
    "hard swish": ("y = multiply(hardsigmoid(x, slope=0.1666667), x)", "hardswish"),
    "hard swish of another slope": ("y = multiply(hardsigmoid(x, slope=0.2), x)", None),
    "layer norm": (normalised() + "y = add(shift, multiply(n, gain))", "layer_norm"),
    "layer norm of two axes": (normalised("[2, 3]") + "y = multiply(n, matrix)", "layer_norm"),
    "gain for one of two axes": (normalised("[2, 3]") + "y = multiply(n, gain)", "layer_norm multiply"),
    "gain after the bias": (normalised() + "y = multiply(add(n, shift), gain)", "layer_norm multiply"),
    "layer norm of axis 1": (normalised("[1]") + "y = tanh(n)", None),
    "layer norm of all axes": (normalised("[0, 1, 2, 3]") + "y = tanh(n)", None),
    "means over different axes": (normalised("[3]", "[2, 3]") + "y = tanh(n)", None),
    "epsilon past Paddle's limit": (normalised(epsilon=0.01) + "y = tanh(n)", None),
    "dropout that scaled up": ('y = tanh(dropout(x, p=0.3, is_test=true, mode="upscale_in_train"))', "tanh"),
    "dropout that scales down": ("y = dropout(x, p=0.3, is_test=true)", "scale"),
    "dropout in training": ('y = dropout(x, p=0.3, mode="upscale_in_train")', None),
    "scale with a bias": ("y = scale(x, scale=1.0, bias=1e-06)", None),
    "nearly one": ("y = tanh(multiply(x, 1.000001))", None),
    "zero that broadcasts": ("zeros = const float32[2, 1, 1, 1, 1] 0\ny = tanh(add(x, zeros))", None),
    "zero minus x": ("y = tanh(subtract(0.0, x))", None),
    "copy of an input is fetched": ("y = assign(x)", None),
    "two names for one output": ("h = tanh(x)\ny = scale(h)\noutput h", "tanh assign"),
    "there and back": (cast_twice("float64", "float32", "int32"), "cast"),
    "through an integer": (cast_twice("int32", "float32", "int8"), None),
    "through half precision": ('y = cast(cast(x, dtype="float16"), dtype="float32")', None),
    "int64 through float64": (cast_twice("int64", "float64", "int64"), None),
    "reshape, flatten": ("y = flatten(reshape(x, shape=[2, 8, 16]), start_axis=1, stop_axis=2)", "reshape"),
    "zero copies the middle shape": ("y = reshape(reshape(x, shape=[8, 32]), shape=[0, 2, -1])", "reshape"),
    "there and back again": ("y = tanh(squeeze(unsqueeze(x, axis=[1]), axis=[1]))", "tanh"),
    "expand of full": ('y = add(x, expand(full(shape=[4], value=2.0, dtype="float32"), shape=[4, -1]))', "full add"),
}  # fmt: skip


def case(dialect, text):
    graph = program(dialect, f"{WEIGHTS}{text}\noutput y")
    return gl.apply(graph, "dce").result


@both_formats
@pytest.mark.parametrize("name", CASES)
def test_what_is_left(dialect, name):
    text, left = CASES[name]
    trace = gl.apply(case(dialect, text), "simplify", "fuse")
    gl.check(trace.result)
    if left is None:
        assert [step.rule for step in trace] == []
    else:
        assert sorted(kinds(trace.result)) == sorted(left.split())


@pytest.mark.paddle
@both_formats
@pytest.mark.parametrize("name", [name for name, (_, left) in CASES.items() if left])
def test_the_numbers_stay(dialect, name):
    before = case(dialect, CASES[name][0])
    if (dialect, name) == ("paddle", "norm without gain"):  # its legacy kernel cannot run that
        text = f"y = {norm('conv2d(x, w)', affine=', scale=ones, bias=zeros')}"
        same = case(dialect, f"ones = const float32[4] 1\nzeros = const float32[4] 0\n{text}")
        assert_same_results(same, gl.apply(before, "fuse").result)
        return
    assert_same_results(before, gl.apply(before, "simplify", "fuse").result)


@both_formats
def test_a_bias_behind_a_reshape_needs_no_other_pass(dialect):
    before = case(dialect, f"y = {norm('add(conv2d(x, w), reshape(b, shape=[1, -1, 1, 1]))')}")
    assert kinds(gl.apply(before, "conv_batch_norm").result) == ["conv2d", "add"]


@both_formats
@pytest.mark.parametrize("mode", ["is_test=false", "is_test=true, trainable_statistics=true"])
def test_a_norm_in_training_stays(dialect, mode):
    before = case(dialect, f"y = {norm('conv2d(x, w)', mode=mode)}")
    assert len(gl.apply(before, "fuse")) == 0


@both_formats
def test_a_filter_that_would_overflow_stays(dialect):
    text = f"{WEIGHTS}y = {norm('conv2d(x, w)')}\noutput y".replace("random(0.5, 2)", "3e38")
    (miss, *_) = gl.explain(program(dialect, text), "conv_batch_norm")
    assert "not finite in float32" in str(miss)


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("y = elementwise_add(mul(x, matrix, x_num_col_dims=3), b)", "fc"),
        ("y = elementwise_add(mul(x, matrix, x_num_col_dims=3), b, axis=3)", "fc"),
        ("y = elementwise_add(matmul_v2(x, matrix), b, axis=1)", "matmul add"),
        ("y = elementwise_add(matmul(x, matrix, alpha=0.5), b)", "matmul add"),
        ("y = elementwise_mul(elementwise_add(conv2d(x, w), b, axis=1), gain, axis=1)", "conv2d add"),
        ("y = elementwise_mul(conv2d(x, w), gain, axis=0)", "conv2d multiply"),
        ("y = tanh(scale(x, ScaleTensor=reduce_max(b, reduce_all=true)))", "max scale tanh"),
        ("y = scale(depthwise_conv2d(x, depthwise, groups=4, fuse_relu=true), scale=-1.0)", "depthwise_conv2d scale"),
    ],
)  # fmt: skip
def test_what_only_the_legacy_format_can_say(text, left):
    before = case("paddle", f"paddle: {text}")
    after = gl.apply(before, "simplify", "fuse").result
    assert kinds(after) == left.split()
    assert_same_results(before, after)


@pytest.mark.paddle
@both_formats
def test_a_copy_stays_where_the_original_is_overwritten(dialect):
    before = program(
        dialect,
        """
input x: float32[4]
h = tanh(x)
copy = assign(h)
paddle: h = relu(h)
paddle: y = elementwise_sub(copy, h)
pir: later = relu_(h)
pir: y = subtract(copy, later)
""",
    )
    after = gl.apply(before, "simplify").result
    assert "assign" in kinds(after)
    assert_same_results(before, after)


@pytest.mark.paddle
@pytest.mark.parametrize(
    "body",
    [
        "p2 = relu_(p)\nq2 = assign(q)",
        "p2 = assign(q)\nq2 = assign(p)",
        "p2 = assign(q)\nq2 = tanh(p)",
        "both = add(p, q)\np2 = assign(both)\nq2 = assign(both)",
        "p2 = assign(x)\nq2 = add(p, q)",
    ],
)
def test_copies_around_a_loop(body):
    lines = body.replace("\n", "\n    ")
    before = program(
        "pir",
        f"""
input x: float32[4]
h = sin(x)
zero = full(shape=[1], value=0, dtype="int64")
limit = full(shape=[1], value=3, dtype="int64")
n: int64[1], a: float32[4], b: float32[4] = while(less_than(zero, limit), zero, assign(h), assign(x))
  body:
    input i: int64[1], p: float32[4], q: float32[4]
    {lines}
    i2 = scale(i, bias=1.0)
    go = less_than(i2, limit)
    output go, i2, p2, q2
y = subtract(h, x)
output a, b, y
""",
    )
    assert_same_results(before, gl.apply(before, "optimize").result)


@pytest.mark.paddle
@both_formats
def test_a_dynamic_batch_stays_dynamic(dialect):
    before = gl.load(EXAMPLES / dialect / "static_reshape.gl")
    after = gl.apply(before, "optimize").result
    assert kinds(after) == ["reshape"]
    for batch in (1, 5):
        assert_same_results(before, after, {"x": np.ones((batch, 3, 4), "float32")})


@both_formats
@pytest.mark.parametrize("truth", ["0.0", "1.0"])
def test_a_constant_branch_keeps_only_the_effects_that_run(dialect, truth):
    text = (EXAMPLES / dialect / "constant_branch.gl").read_text()
    text = text.replace("relu(", "bernoulli(").replace("value=1.0", f"value={truth}")
    text = text.replace("y = tanh(h)", "y = tanh(x)")
    result = gl.apply(gl.parse(text), "constant_branch").result
    gl.check(result)
    assert not {"if", "conditional_block"} & set(kinds(result))
    assert ("bernoulli" in kinds(result)) == (truth == "1.0")


@pytest.mark.paddle
@pytest.mark.parametrize("inner", ["always", "positive"])
def test_a_block_inside_a_constant_branch_still_writes_its_result(inner):
    before = gl.parse(f"""
dialect paddle
input x: float32[2]
always = fill_constant(shape=[1], value=1.0, dtype=0)
positive = greater_equal(reduce_sum(abs(x), keep_dim=true), 0.0)
(Out=y: float32[2]) = conditional_block(Cond=always, is_scalar_condition=true) writes(y: float32[2])
  sub_block:
    (Out=h: float32[2]) = conditional_block(Cond={inner}, is_scalar_condition=true) writes(h: float32[2])
      sub_block:
        h = relu(x)
        state h
        output
    y = tanh(h)
    state y
    output
output y
""")
    after = gl.apply(before, "constant_branch").result
    assert kinds(after).count("conditional_block") == (inner == "positive")
    assert_same_results(before, after)


@both_formats
def test_the_fusions_need_no_paddle(dialect, monkeypatch):
    monkeypatch.setattr(runner, "find_spec", lambda name: None)
    monkeypatch.setitem(runner.WORKERS, dialect, runner.Worker(dialect))
    text = f"y = add({norm('add(conv2d(x, w), reshape(b, shape=[4, 1, 1]))')}, exp(channels))"
    trace = gl.apply(case(dialect, text), "optimize")
    assert sorted(kinds(trace.result)) == ["add", "add", "conv2d", "exp"]
    assert any("Paddle is not installed" in note for note in trace.notes)


@pytest.mark.paddle
@both_formats
def test_fold_joins_constants_and_knows_fixed_shapes(dialect):
    text = 'y = add(cast(shape(x), dtype="float32"), reshape(concat([b, gain]), shape=[2, 4]))'
    before = case(dialect, text)
    after = gl.apply(before, "fold", "dce").result
    assert kinds(after) == ["assign"]
    assert_same_results(before, after)


@pytest.mark.parametrize(
    ("dialect", "name"),
    [(d, rule.name) for d in FORMATS for rule in rules_of(d)],
)
def test_each_rule_has_two_sentences_and_fires_on_its_example(dialect, name):
    trace = gl.apply(gl.load(EXAMPLES / dialect / f"{name}.gl"), name)
    (rule,) = [rule for rule in rules_of(dialect) if rule.name == name]
    assert [step.rule for step in trace] == [name]
    assert rule.description.count(". ") == 1
