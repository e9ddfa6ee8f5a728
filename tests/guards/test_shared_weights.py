"""No built-in pass stores a weight again that others still read."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx.dialect import from_proto
from tests.guards.models import model, normal, op_types
from tests.onnx_passes.running import assert_same, rewritten, session
from tests.paddle_passes.texts import both_formats, kinds, program

IMAGE = "float[1,16,4,4]"
NORM = "BatchNormalization({}, b, b, b, v)"
WEIGHTS = {"w": normal(16, 16, 3, 3), "b": normal(16), "v": np.ones(16, np.float32)}
CONV = "Conv<pads=[1,1,1,1]>({}, w)"


def checked(before, *passes):
    after, _ = rewritten(before, *passes)
    assert after.ByteSize() < before.ByteSize() + 1024
    for choice in (True, False):
        feeds = {"x": normal(1, 16, 4, 4), "c": np.array(choice)}
        assert_same(session(after).run(None, feeds), session(before).run(None, feeds))
    return after


def image_model(body, functions="", **weights):
    return model(f"({IMAGE} x, bool c) => ({IMAGE} y) {{{body}}}", 21, functions, **weights)


def choice(first, second):
    return f"""If(c) <then_branch = a () => ({IMAGE} p) {{{first}}},
        else_branch = b () => ({IMAGE} q) {{{second}}}>"""


def layer(x, result):
    return f"{result}_c = {CONV.format(x)} {result} = {NORM.format(result + '_c')} "


@pytest.mark.parametrize(
    "body",
    [
        layer("x", "h") + layer("h", "y"),
        "y = " + choice(layer("x", "p"), layer("x", "q")),
        layer("x", "h") + "y = " + choice(layer("h", "p"), "q = Neg(h)"),
    ],
)
def test_a_batch_norm_stays_behind_a_shared_kernel(body):
    checked(image_model(body, **WEIGHTS), "optimize")


def test_a_kernel_that_one_branch_reads_is_fused():
    before = image_model("y = " + choice(layer("x", "p"), "q = Neg(x)"), **WEIGHTS)
    assert "BatchNormalization" not in str(checked(before, "optimize"))


def test_shared_statistics_are_no_obstacle():
    body = layer("x", "h") + layer("h", "y").replace(", w)", ", u)")
    before = image_model(body, u=normal(16, 16, 3, 3, seed=1), **WEIGHTS)
    assert op_types(checked(before, "optimize")) == ["Conv", "Conv"]


def test_layout_makes_no_transposed_copy():
    body = """t = Transpose<perm=[0,1,3,2]>(x) a = Add(t, m) u = Transpose<perm=[0,1,3,2]>(a)
        k = MatMul(u, n) y = MatMul(k, OTHER)"""
    weights = {"m": normal(2, 16, 4, 4), "n": normal(4, 4)}
    for other, transposes in (("m", 2), ("n", 0)):
        text = f"({IMAGE} x, bool c) => (float[2,16,4,4] y) {{{body.replace('OTHER', other)}}}"
        assert op_types(checked(model(text, **weights), "layout")).count("Transpose") == transposes


@pytest.mark.parametrize(
    "body",
    [
        "h = local.f(x) k = local.f(h) y = local.f(k)",
        "h = local.f(x) y = " + choice("p = local.f(h)", "k = local.f(h) q = local.f(k)"),
    ],
)
def test_inlined_calls_share_the_weights_of_their_function(body):
    numbers = ",".join(map(str, WEIGHTS["w"].ravel()))
    function = f"""<domain: "local", opset_import: ["" : 21]> f (x) => (y) {{
        w = Constant<value = float[16,16,3,3] {{{numbers}}}>() y = {CONV.format("x")}}}"""
    assert not checked(image_model(body, function), "inline").functions


def test_parts_share_their_weights():
    before = image_model(layer("x", "h") + layer("h", "y"), **WEIGHTS)
    assert len(checked(before, gl.passes.partition(supported={"Conv"})).functions) == 2


def test_a_users_rule_may_copy():
    rule = gl.Rule(
        "negated", lambda x, w: op.Neg(op.MatMul(x, w)), lambda x, w: op.MatMul(x, -w.value)
    )
    text = "(float[1,64] x) => (float[1,64] y) {p = MatMul(x, w) n = Neg(p) y = MatMul(n, w)}"
    assert len(gl.apply(from_proto(model(text, w=normal(64, 64))), rule)) == 1


@both_formats
@pytest.mark.parametrize("second, scales", [("w", 2), ("u", 0)])
def test_paddle_copies_no_filter(dialect, second, scales):
    text = f"""
input x: float32[1, 16, 8, 8]
w = const float32[16, 16, 3, 3] random
u = const float32[16, 16, 3, 3] random
h = scale(conv2d(x, w), scale=2.0)
y = scale(conv2d(h, {second}), scale=3.0)
output y"""
    assert kinds(gl.apply(program(dialect, text), "fuse").result).count("scale") == scales
