"""No rewrite adds an op that lacks an element type, in the schema or in onnxruntime."""

from contextlib import suppress

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx.dialect import from_proto
from tests.guards.models import model, op_types
from tests.onnx_passes.running import rewritten, session

TYPES = """bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float double
    string float8e4m3fn float8e5m2 int4 uint4""".split()  # noqa: SIM905
SIZES = {"flat": [6], "wide": [1, 2, 3], "zero": [0], "one": [1], "back": [2, 2, 3], "rows": [4, 3]}
PROGRAMS = [
    "(T[2,3] x) => (T[1,2,3] y) {r = Reshape(x, flat) y = Reshape(r, wide)}",
    "(T[1,6] x) => (T[6] y) {r = Reshape(x, wide) y = Reshape(r, flat)}",
    "(T[2,3] x) => (T[2,3] y) {t = Transpose(x) y = Transpose(t)}",
    "(T[6,1] x) => (T[1,2,3] y) {t = Transpose(x) y = Reshape(t, wide)}",
    "(T[2,3] x) => (T[3,2] y, T[3,2] z) {y = Transpose(x) z = Transpose(x)}",
    "(T[2,3] x) => (T[2,3] y) {y = Cast<to=CODE>(x)}",
    "(T[2,2] x, T[2] b) => (T[2,2] y) {p = MatMul(x, x) y = Add(p, b)}",
    "(T[2,3] x) => (T[3] y) {s = SplitToSequence<keepdims=0>(x) y = SequenceAt(s, first)}",
    "(T[2,3] x) => (T[1,3] y) {s = SplitToSequence(x) y = SequenceAt(s, first)}",
    """(T[2,2,3] x, T[3,3] w) => (T[2,2,3] y) {
        r = Reshape(x, rows) p = Gemm(r, w) y = Reshape(p, back)}""",
    """(float[2,3] x) => (T[2,3] y) {t = Transpose(x) c = Cast<to=CODE>(t) y = Transpose(c)}""",
]


def accepts(judge, found):
    with suppress(Exception):
        judge(found)
        return True
    return False


def checker(found):
    onnx.checker.check_model(found, full_check=True)


@pytest.mark.parametrize("opset", [13, 19, 21, 25])
@pytest.mark.parametrize("text", PROGRAMS)
def test_what_loaded_still_loads(text, opset):
    weights = {name: np.array(sizes) for name, sizes in SIZES.items()} | {"first": np.array(0)}
    judged = 0
    for dtype in TYPES:
        code = str(onnx.TensorProto.DataType.Value(dtype.upper()))
        before = model(text.replace("T[", f"{dtype}[").replace("CODE", code), opset, **weights)
        if judges := [judge for judge in (checker, session) if accepts(judge, before)]:
            after, _ = rewritten(before, "optimize")
            assert all(accepts(judge, after) for judge in judges), (dtype, op_types(after))
            judged += 1
    assert judged


def applied(rule, dtype, body, opset=21):
    graph = from_proto(model(f"({dtype}[2,2] x) => ({dtype}[2,2] y) {{{body}}}", opset))
    steps = len(gl.apply(graph, rule))
    assert len(gl.find(graph, rule)) == steps
    return steps, " ".join(map(str, gl.explain(graph, rule)))


GEMM = gl.Rule("gemm", lambda x: op.MatMul(x, x), lambda x: op.Gemm(x, x))


@pytest.mark.parametrize("dtype", ["float", "double", "float16"])
def test_a_users_rule_applies_where_there_is_a_kernel(dtype):
    assert applied(GEMM, dtype, "y = MatMul(x, x)")[0] == 1


def test_a_users_rule_is_declined_where_there_is_none():
    steps, why = applied(GEMM, "int32", "t = Neg(x) y = MatMul(t, t)")
    assert steps == 0
    assert "onnxruntime has no Gemm for int32" in why


def test_a_model_for_another_runtime_needs_only_the_schema():
    assert applied(GEMM, "bfloat16", "y = MatMul(x, x)")[0] == 1


def test_the_schema_is_that_of_the_models_opset():
    rule = gl.Rule("relu", lambda x: op.Abs(x), lambda x: op.Relu(x))
    assert applied(rule, "int32", "y = Abs(x)", opset=14)[0] == 1
    assert "Relu takes no int32 as T in opset 13" in applied(rule, "int32", "y = Abs(x)", 13)[1]


def test_an_op_that_runs_as_its_function_body():
    rule = gl.Rule("swish", lambda x: op.Abs(x), lambda x: op.HardSwish(x))
    for dtype in ("float16", "double"):
        direct = model(f"({dtype}[2,2] x) => ({dtype}[2,2] y) {{y = HardSwish(x)}}")
        assert applied(rule, dtype, "y = Abs(x)")[0] == accepts(session, direct)


def test_no_identity_copies_a_sequence_in_an_old_opset():
    text = """(float[2] x) => (seq(float[2]) y, seq(float[2]) z) {
        y = SequenceConstruct(x) z = SequenceConstruct(x)}"""
    assert op_types(rewritten(model(text, 13), "cse")[0]) == ["SequenceConstruct"] * 2
    assert op_types(rewritten(model(text, 14), "cse")[0]) == ["SequenceConstruct", "Identity"]


@pytest.mark.parametrize("operands", ["u, x", "x, u"])
def test_either_operand_tells_the_type_of_a_sum(operands):
    graph = gl.parse(f"input x: float32[2]\nu = my::Odd(x)\ny = Neg(Add({operands}))")
    rule = gl.Rule("squash", lambda s: op.Neg(s), lambda s: op.Sigmoid(s), guarded=True)
    assert len(gl.apply(graph, rule)) == 1
