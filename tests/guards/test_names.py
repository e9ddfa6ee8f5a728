"""A new op takes the name and the metadata of the op that it replaces."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.block import Block
from tests.guards.models import model, normal
from tests.onnx_passes.running import rewritten, session
from tests.paddle_passes.texts import both_formats, ops_of, program


def described(text, *passes, **weights):
    """The type, name and module path of each op after these passes."""
    before = model(text, **weights)
    for node in before.graph.node:
        node.metadata_props.add(key="namespace", value=f"net/{node.name}")
        node.doc_string = node.name
    after, _ = rewritten(before, *passes)
    session(after)
    assert all(n.metadata_props[0].value == f"net/{n.doc_string}" for n in after.graph.node)
    return [(n.op_type, n.name, n.doc_string) for n in after.graph.node]


def test_a_fused_op_takes_after_the_last_op():
    text = "(float[2,4] x) => (float[2,4] y) {[dense] p = MatMul(x, w) [shift] y = Add(p, b)}"
    assert described(text, "fuse", w=normal(4, 4), b=normal(4)) == [("Gemm", "shift", "shift")]


def test_a_layer_keeps_its_own_name():
    text = """(float[1,4,2,2] x) => (float[1,4,2,2] y) {
        [conv] c = Conv(x, w) [norm] y = BatchNormalization(c, b, b, b, v)}"""
    weights = {"w": normal(4, 4, 1, 1), "b": normal(4), "v": np.ones(4, np.float32)}
    assert described(text, "fuse", **weights) == [("Conv", "conv", "conv")]


def test_inner_ops_get_names_of_their_own():
    rule = gl.Rule("spelled", lambda x: op.Relu(x), lambda x: op.Max(op.Neg(op.Neg(x)), 0.0))
    found = described("(float[2] x) => (float[2] y) {[act] y = Relu(x)}", rule)
    assert [name for _, name, _ in found] == ["act_Neg", "act_Neg_1", "act"]


def test_each_of_several_results_has_its_own_origin():
    rule = gl.Rule(
        "pair", lambda x: (op.Relu(x), op.Abs(x)), lambda x: (op.Max(x, 0.0), op.Max(x, op.Neg(x)))
    )
    text = "(float[2] x) => (float[2] y, float[2] z) {[one] y = Relu(x) [two] z = Abs(x)}"
    assert {("Max", "one", "one"), ("Max", "two", "two")} < set(described(text, rule))


@pytest.mark.parametrize("method", ["cut", "greedy"])
def test_a_composed_transpose_takes_after_the_last(method):
    text = """(float[2,3,4] x) => (float[3,4,2] y) {
        [one] t = Transpose<perm=[1,0,2]>(x) [two] y = Transpose<perm=[0,2,1]>(t)}"""
    assert described(text, gl.passes.layout(method=method)) == [("Transpose", "two", "two")]


def test_the_copy_into_an_output_is_named():
    text = "(float[2] x) => (float[2] y) {[one] t = Neg(x) [two] y = Neg(t)}"
    assert described(text, "simplify") == [("Identity", "two", "two")]


def test_what_belongs_to_the_old_type_stays_behind():
    @gl.graph_pass
    def floor(edit):
        for clip in edit.find("Clip"):
            edit.replace({clip.out(): op.Relu(clip.input())})

    text = '(float[2] x) => (float[2] y) {[clip] y = Clip(x, low, "")}'
    (node,) = rewritten(model(text, low=np.float32(0)), floor)[0].graph.node
    assert (node.name, list(node.input)) == ("clip", ["x"])


@both_formats
def test_a_paddle_op_keeps_its_module_path(dialect):
    graph = program(
        dialect,
        "input x: float32[2, 4]\nw = const float32[4, 4] random\nb = const float32[4] random\n"
        "y = add(matmul(x, w), b)\noutput y",
    )
    key = "struct_name" if dialect == "pir" else "op_namescope"
    for node in Block(graph).ops():
        graph.nodes[node]["attrs"] = graph.nodes[node]["attrs"] | {key: "/Net/Linear/"}
    (fused,) = ops_of(gl.apply(graph, "fuse").result, "fc")
    assert fused.attrs[key] == "/Net/Linear/"
