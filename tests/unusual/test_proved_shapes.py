"""Rewrites use only what holds for every input, and declarations do not outlive their truth."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx.write import to_proto

LEVELS = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL


def model(text, opset=18, imports=""):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}{imports}]>\n{text}')


def run(proto, feeds, level):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    return ort.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def assert_same(proto, feeds, *passes):
    result = to_proto(gl.apply(gl.load(proto), *passes or ["optimize"]).result)
    onnx.checker.check_model(result, full_check=True)
    for level in LEVELS:
        for wanted, got in zip(
            run(proto, feeds, LEVELS[0]), run(result, feeds, level), strict=True
        ):
            np.testing.assert_array_equal(got, wanted, strict=True)
    return result


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("lengths", [(1, 5), (5, 1), (0, 1), (3, 3)])
def test_one_name_on_two_inputs_is_two_sizes(lengths):
    proto = model("""g (float[n] a, float[n] b) => (int64[1] gap, float[?] wide, int64[1] both) {
        sa = Shape(a)  sb = Shape(b)  gap = Sub(sa, sb)
        e = Expand(a, sb)  wide = Neg(e)  s = Add(a, b)  both = Shape(s) }""")
    assert_same(proto, {"a": ones(lengths[0]), "b": ones(lengths[1])})


def test_a_rule_tells_sizes_apart_that_only_share_a_name():
    g = gl.parse(
        "input a: float32[n], b: float32[n]\nx = Add(a, b)\ny = Add(b, Neg(b))\noutput x, y"
    )
    by_shape = gl.Rule("alike", lambda p, q: op.Add(p, q), where=lambda p, q: p.shape == q.shape)
    by_type = gl.Rule("alike", lambda p, q: op.Add(p, q), where=lambda p, q: p.type == q.type)
    for rule in by_shape, by_type:
        assert [match.root.out().name for match in gl.find(g, rule)] == ["y"]


@pytest.mark.parametrize(
    "body",
    [
        "<int32[1] k = {3000000}, int32[1] j = {3}> { s = Shape(x)  c = Cast<to=6>(s)"
        "  p = Mul(c, k)  m = Mod(p, j)  y = Cast<to=7>(m) }",
        "<int64[1] k = {4611686018427387904}, int64[1] z = {0}> { s = Shape(x)  p = Mul(s, k)"
        "  b = GreaterOrEqual(p, z)  y = Cast<to=7>(b) }",
        "<int64[1] z = {0}> { s = Shape(x)  p = Mul(s, s)  q = Mul(p, p)  r = Mul(q, q)"
        "  b = GreaterOrEqual(r, z)  y = Cast<to=7>(b) }",
    ],
)
@pytest.mark.parametrize("length", [1002, 1003, 1005, 1006])
def test_arithmetic_on_sizes_may_wrap(body, length):
    assert_same(model(f"g (float[N] x) => (int64[1] y) {body}"), {"x": ones(length)})


@pytest.mark.parametrize("shape", [(0, 0, 4), (2, 0, 4), (0, 2, 4), (2, 3, 4)])
def test_a_computed_zero_copies_a_size_when_two_axes_are_empty(shape):
    proto = model("""g (float[A,B,4] x) => (int64[3] y) <int64[3] rows = {-1, 1, 4}> {
        flat = Reshape(x, rows)  s = Shape(x)  back = Reshape(flat, s)  y = Shape(back)}""")
    proto.graph.output.append(onnx.helper.make_tensor_value_info("back", 1, [None] * 3))
    if shape == (2, 0, 4):  # the 0 copies the 1, so the sizes do not fit
        with pytest.raises(Exception, match="cannot be reshaped"):
            run(proto, {"x": ones(*shape)}, LEVELS[0])
    else:
        assert_same(proto, {"x": ones(*shape)})


def test_a_users_rule_does_not_see_a_stale_shape():
    g = gl.parse("input x: float32[N, 4]\nh: float32[1, 4] = Relu(x)\ny = Neg(h)")
    one_row = gl.Rule("one_row", lambda h: op.Neg(h), where=lambda h: h.shape[0] == 1)
    assert not gl.find(g, one_row)


def test_a_declared_rank_behind_an_unknown_op_is_not_proved():
    g = gl.parse("input x: float32[2]\nh: float32[2] = my.domain::Unknown(x)\ny = Neg(h)")
    assert not gl.find(g, gl.Rule("ranked", lambda h: op.Neg(h), where=lambda h: h.rank == 1))


def test_a_replaced_value_keeps_its_shape_behind_an_unknown_op():
    g = gl.parse("input x: float32[N, 4]\ny = Neg(Identity(Tanh(x)))")
    g.graph["opsets"] = {**g.graph["opsets"], "my.domain": 1}
    hide = gl.Rule("hide", lambda x: op.Tanh(x), lambda x: op["my.domain::Tanh"](x))
    wide = gl.Rule(
        "wide", lambda h: op.Neg(h), lambda h: op.Abs(h), where=lambda h: h.shape[1] == 4
    )
    assert gl.apply(g, hide, "simplify", wide).counts()["wide"] == 1


@pytest.mark.parametrize("passes", [["optimize"], ["identity"]])
def test_an_outputs_stale_shape_does_not_reach_a_shape_op(passes):
    proto = model("""g (float[N,3] x) => (float[1,3] y, int64[2] size) {
        h = Tanh(x)  y = Identity(h)  size = Shape(h) }""")
    assert_same(proto, {"x": ones(5, 3)}, *passes)


def test_a_corrected_output_takes_no_name_that_two_inputs_share():
    proto = model("""g (float[n] a, float[n] b) => (float[3] y, float[n] z) {
        i = Identity(a)  y = Neg(i)  t = Abs(y)  s = ReduceSum(t)  z = Add(b, s) }""")
    result = assert_same(proto, {"a": ones(2), "b": ones(5)})
    assert not result.graph.output[0].type.tensor_type.shape.dim[0].WhichOneof("value")


def test_the_runtime_shares_no_buffer_between_sizes_of_one_name():
    proto = model("""g (float[n] a, float[n] b) => (float[?] y) {
        p = Neg(a)  q = Abs(p)  s = ReduceSum(q)  r = Add(b, s)  t = Neg(r)  y = Abs(t) }""")
    result = to_proto(gl.apply(gl.load(proto), "dce").result)
    assert run(result, {"a": ones(2), "b": ones(500)}, LEVELS[0])[0].tolist() == [3] * 500


def test_a_stale_shape_does_not_come_back_through_text(tmp_path):
    proto = model("""g (float[N,3] x) => (float[1,3] y, int64[2] size) {
        h = Tanh(x)  y = Identity(h)  size = Shape(h) }""")
    gl.save(gl.apply(gl.load(proto), "identity").result, tmp_path / "m.gl")
    result = to_proto(gl.load(tmp_path / "m.gl"))
    assert run(result, {"x": ones(5, 3)}, LEVELS[1])[1].tolist() == [5, 3]


def test_an_inlined_branch_leaves_its_stale_shape_behind():
    proto = model("""g (float[N,3] x) => (int64[2] size) <bool yes = {1}> {
        y = If(yes) <then_branch = a () => (float[?,3] p) <float[2,3] t>
                         { t = Tanh(x) p = Identity(t) },
                     else_branch = b () => (float[?,3] q) { q = Neg(x) }>
        size = Shape(y) }""")
    result = to_proto(gl.apply(gl.load(proto), "constant_branch", "identity").result)
    assert run(result, {"x": ones(5, 3)}, LEVELS[1])[0].tolist() == [5, 3]


def test_an_edit_that_changes_a_rank_gives_a_valid_model():
    proto = model("""g (float[2,3] x) => (float[2,3] y) <float[2,3] a, float[2,3] b> {
        a = Tanh(x)  b = Relu(a)  y = Neg(b) }""")
    widen = gl.Rule("widen", lambda x: op.Tanh(x), lambda x: op.Unsqueeze(x, axes=[0]))
    result = to_proto(gl.apply(gl.load(proto), widen).result)
    onnx.checker.check_model(result, full_check=True)
    assert [d.dim_value for d in result.graph.output[0].type.tensor_type.shape.dim] == [1, 2, 3]


def test_true_declarations_stay():
    proto = model(
        """g (float[N,3] x) => (float[N,3] y) <float[N,3] a, float[N,3] b> {
        i = Identity(x)  a = Tanh(i)  b = my.domain.Unknown(a)  y = Neg(b) }""",
        imports=', "my.domain": 1',
    )
    result = to_proto(gl.apply(gl.load(proto), "optimize").result)
    assert result.graph.value_info == proto.graph.value_info
    assert result.graph.output == proto.graph.output


def test_a_formula_declines_on_a_newer_op():
    proto = model(
        "g (float[2,5,4] x, float[4,3] w) => (int64[?] y) {p = Gemm(x, w) y = Shape(p)}", 29
    )
    result = gl.apply(gl.load(proto), "optimize").result
    assert "[2, 3]" not in gl.to_text(result)


def test_schema_defaults_reach_onnxs_inference():
    proto = model("""g (float[1,16,1] x) => (int64[4] y) <int64 step = {4}, int64 length = {8}> {
        f = STFT(x, step, , length)  y = Shape(f) }""")
    assert "STFT" not in [n.op_type for n in assert_same(proto, {"x": ones(1, 16, 1)}).graph.node]
