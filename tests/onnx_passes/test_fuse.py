"""The fusions, each with the attributes, ranks and types that make a naive one wrong."""

import numpy as np
import pytest

import graphlab as gl
from tests.onnx_passes.texts import check, check_declined, parse

IMAGE = "input x: float32[N, 4, 4, 4]"
MATRIX = "input x: float32[N, 4]"
NORM = "BatchNormalization(h, scale, bias, mean, variance, epsilon=0.3)"


def weights(dtype="float32", **shapes):
    return "\n".join(f"{n} = const {dtype}{shape} random(0.5, 1.5)" for n, shape in shapes.items())


def statistics(dtype="float32"):
    return weights(dtype, scale=[4], bias=[4], mean=[4], variance=[4])


@pytest.mark.parametrize(
    ("x", "layer", "shapes"),
    [
        (IMAGE, "Conv(x, w)", {"w": [4, 4, 3, 3]}),
        (IMAGE, "Conv(x, w, b, group=2, dilations=[2, 1])", {"w": [4, 2, 2, 2], "b": [4]}),
        ("input x: float32[N, 4, 5]", "Conv(x, w)", {"w": [4, 4, 3]}),
        (IMAGE, "ConvTranspose(x, w)", {"w": [4, 4, 2, 2]}),
        (IMAGE, "ConvTranspose(x, w, b, group=2)", {"w": [4, 2, 2, 2], "b": [4]}),
        (MATRIX, "Gemm(x, w)", {"w": [4, 4]}),
        (MATRIX, "Gemm(x, w, b, alpha=0.5, beta=3.0, transB=1)", {"w": [4, 4], "b": [4]}),
        ("input x: float32[4, 4]", "Gemm(x, w, b, transA=1)", {"w": [4, 4], "b": [4, 1]}),
        (MATRIX, "Gemm(x, w, b, beta=0.0)", {"w": [4, 4], "b": []}),
    ],
)
def test_batch_norm_folds(x, layer, shapes):
    g = parse(x, statistics(), weights(**shapes), f"h = {layer}\ny = {NORM}")
    check(g, "fuse", layer.partition("(")[0])


def test_a_shared_weight_keeps_its_value_for_the_other_reader():
    text = f"h = Conv(x, w)\ny = Add({NORM}, Conv(Neg(x), w))"
    check(parse(IMAGE, statistics(), weights(w=[4, 4, 1, 1]), text), "fuse", "Conv Neg Conv Add")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"y = {NORM}\noutput y, h", "is an output"),
        (f"y = Add({NORM}, h)", "also read outside"),
        (f"y, m, v = {NORM[:-1]}, training_mode=1)\noutput y", "training mode"),
        (f"input fed: float32[4]\ny = {NORM.replace('mean', 'fed')}", "not a constant"),
        (f"y = {NORM.replace('0.3', '-9.0')}", "not finite"),
    ],
)
def test_batch_norm_stays(text, reason):
    g = parse(IMAGE, statistics(), weights(w=[4, 4, 1, 1]), "h = Conv(x, w)", text)
    check_declined(g, "fold_batch_norm", reason)


@pytest.mark.parametrize(("size", "reason"), [(1000.0, "not finite"), (0.0002, "too small")])
def test_float16_weights_must_hold_the_product(size, reason):
    constants = f"w = const float16[1, 1] [[{size}]]\nc = const float16[] {size}"
    g = parse("input x: float16[N, 1]", constants, "y = Mul(MatMul(x, w), c)")
    check_declined(g, "fold_scale", reason)


@pytest.mark.parametrize("kind", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize(
    ("shape", "fuses"),
    [
        *(([], True), ([4, 1, 1], True), ([1, 4, 1, 1], True)),
        *(([4], False), ([4, 1], False), ([4, 1, 1, 1], False), ([1, 1, 4, 1, 1], False)),
    ],
)
def test_only_a_constant_along_the_channels_moves_into_a_conv(kind, shape, fuses):
    g = parse(IMAGE, weights(w=[4, 4, 1, 1], b=[4], c=shape), f"y = {kind}(Conv(x, w, b), c)")
    check(g, "fuse", "Conv" if fuses else None, sizes=(4,))


@pytest.mark.parametrize("kind", ["Sub", "Div"])
def test_a_constant_on_the_left_stays(kind):
    check(parse(IMAGE, weights(w=[4, 4, 1, 1], c=[]), f"y = {kind}(c, Conv(x, w))"), "fuse", None)


def test_a_lone_batch_norm_takes_the_scale_and_bias_after_it():
    text = f"h = Relu(x)\ny = Add(Mul({NORM}, c), c)"
    check(parse(IMAGE, statistics(), weights(c=[4, 1, 1]), text), "fuse", "Relu BatchNormalization")


@pytest.mark.parametrize(
    ("amounts", "pad", "window", "fuses"),
    [
        ([0, 0, 1, 2, 0, 0, 0, 1], "", "Conv(p, w, pads=[1, 0, 0, 1])", True),
        ([0, 0, 1, 1, 0, 0, 1, 1], "", 'Conv(p, w, auto_pad="VALID")', True),
        ([1, 2], ", _, last", "Conv(p, w)", True),
        ([0, 0, 1, 1, 0, 0, 1, 1], "", 'Conv(p, w, auto_pad="SAME_UPPER")', False),
        ([0, 0, 1, 1, 0, 0, 1, 1], ", fill", "Conv(p, w)", False),
        ([0, 0, 1, 1, 0, 0, 1, 1], ', mode="reflect"', "Conv(p, w)", False),
        ([1, 0, 1, 1, 0, 0, 1, 1], "", "Conv(p, w)", False),
        ([0, 0, -1, 1, 0, 0, 1, 1], "", "Conv(p, w)", False),
        ([0, 0, 1, 1, 0, 0, 1, 1], "", "ConvTranspose(p, w)", False),
        ([0, 0, 1, 1, 0, 0, 1, 1], "", "MaxPool(p, kernel_shape=[2, 2])", False),
        ([0, 0, 1, 1, 0, 0, 1, 1], "", "AveragePool(p, kernel_shape=[2, 2])", True),
        ([0, 0, 2, 2, 0, 0, 2, 2], "", "AveragePool(p, kernel_shape=[2, 2])", False),
        ([1, 1], ", _, last", "AveragePool(p, kernel_shape=[3, 3], pads=[1, 1, 1, 1])", False),
    ],
)
def test_pad(amounts, pad, window, fuses):
    constants = f"amounts = const int64[{len(amounts)}] {amounts}\nlast = const int64[1] [-1]"
    text = f"p = Pad(x, amounts{pad})\ny = {window}"
    g = parse(IMAGE, weights(w=[4, 4, 3, 3], fill=[]), constants, text)
    check(g, "fuse", window.partition("(")[0] if fuses else None)


@pytest.mark.parametrize(("kernel", "fuses"), [(3, True), (4, False)])
def test_pad_stays_if_a_dynamic_axis_may_be_shorter_than_the_window(kernel, fuses):
    g = parse(f"""
        input x: float32[1, 2, N]
        amounts = const int64[6] [0, 0, 1, 0, 0, 1]
        y = AveragePool(Pad(x, amounts), kernel_shape=[{kernel}], strides=[2])
        output y
    """)
    check(g, "fuse", "AveragePool" if fuses else None)


@pytest.mark.parametrize(
    ("x", "bias", "fuses"),
    [
        *(("N, 4", [3], True), ("N, 4", [], True), ("2, 4", [2, 1], True)),
        *(("N, 4", [3, 3], False), ("1, 4", [3, 3], False), ("N, 4", [1, 1, 3], False)),
        *(("N, 2, 4", [3], False), ("4", [3], False)),
    ],
)
def test_gemm(x, bias, fuses):
    g = parse(f"input x: float32[{x}]", weights(w=[4, 3], b=bias), "y = Add(b, MatMul(x, w))")
    check(g, "fuse", "Gemm" if fuses else None)


def test_gemm_needs_a_type_that_the_runtime_has_it_in():
    g = parse(*(f"input {name}: int64[2, 2]" for name in "xwb"), "y = Add(MatMul(x, w), b)")
    check(g, "optimize", None)


@pytest.mark.parametrize(("target", "expected"), [([2, 3, 4], "MatMul Add"), ([3, 2, 4], None)])
def test_gemm_between_reshapes(target, expected):
    shapes = f"flat = const int64[2] [-1, 4]\nback = const int64[3] {target}"
    text = "y = Reshape(Gemm(Reshape(x, flat), w, b), back)"
    check(
        parse("input x: float32[2, 3, 4]", weights(w=[4, 4], b=[4]), shapes, text), "fuse", expected
    )


def numbers(dtype="float32", **values):
    return "\n".join(f"{name} = const {dtype}[] {value}" for name, value in values.items())


@pytest.mark.parametrize(
    ("product", "root", "opset", "expected"),
    [
        ("Mul(Mul(x, gate), half)", 1.4142135, 20, "Gelu"),
        ("Mul(gate, Mul(half, x))", 1.4142135, 20, "Gelu"),
        ("Mul(x, Mul(half, gate))", 1.4142135, 20, "Gelu"),
        ("Div(Mul(x, gate), two)", 1.4142135, 20, "Gelu"),
        ("Div(two, Mul(x, gate))", 1.4142135, 20, None),
        ("Mul(Mul(x, gate), half)", 1.4142135, 19, None),
        ("Mul(Mul(x, gate), half)", 1.41, 20, None),
        ("Mul(Mul(Neg(x), gate), half)", 1.4142135, 20, None),
    ],
)
def test_gelu(product, root, opset, expected):
    text = f"gate = Add(Erf(Div(x, root)), one)\ny = {product}"
    check(
        parse(MATRIX, numbers(root=root, one=1.0, half=0.5, two=2.0), text, opset=opset),
        "fuse",
        expected,
    )


def layer_norm(axes, scale, dtype="float32", opset=17, power=2.0):
    given = f"axes={axes}" if opset < 18 else "axes"
    return parse(
        f"input x: {dtype}[N, 4, 4]\naxes = const int64[{len(axes)}] {axes}",
        weights(dtype, scale=scale, bias=scale),
        numbers(dtype, power=power, epsilon=0.5),
        f"""
        centred = Sub(x, ReduceMean(x, {given}))
        spread = Sqrt(Add(ReduceMean(Pow(centred, power), {given}), epsilon))
        y = Add(Mul(Div(centred, spread), scale), bias)
        """,
        opset=opset,
    )


@pytest.mark.parametrize("opset", [17, 18, 23])
@pytest.mark.parametrize(
    ("axes", "scale", "expected"),
    [
        ([-1], [4], "LayerNormalization"),
        ([2], [1, 1, 4], "LayerNormalization"),
        ([2, 1], [4], "LayerNormalization"),
        ([-1], [4, 1], "LayerNormalization Mul Add"),
        ([1], [4], None),
    ],
)
def test_layer_norm(axes, scale, expected, opset):
    check(layer_norm(axes, scale, opset=opset), "fuse", expected)


@pytest.mark.parametrize("change", [{"opset": 16}, {"dtype": "float64"}, {"power": 4.0}])
def test_layer_norm_stays(change):
    check(layer_norm([-1], [4], **change), "fuse", None)


def test_layer_norm_is_as_exact_far_from_zero():
    x = np.random.default_rng(0).integers(9990, 10010, (2, 4, 4)).astype(np.float32)
    check(layer_norm([-1], [4]), "fuse", "LayerNormalization", x=x)


def test_the_opset_stays():
    g = gl.examples.transformer(1)
    assert gl.apply(g, "optimize").result.graph["opsets"] == g.graph["opsets"]
