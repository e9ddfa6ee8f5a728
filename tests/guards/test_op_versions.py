"""Built-in rules and passes leave alone the op versions that they do not know."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx import guards
from graphlab.dialects.onnx.dialect import from_proto
from tests.guards.models import model, normal
from tests.paddle_passes.texts import program

DENSE = "p = MatMul(x, w) y = Add(p, w)"
SANDWICH = "t = Transpose(x) r = Relu(t) y = Transpose(r)"
SEQUENCE = "s = SplitToSequence(x) y = SequenceAt(s, first)"


def graph_of(body):
    text = f"(float[4,4] x) => (float[] y) {{{body}}}"
    return from_proto(model(text, w=normal(4, 4), first=np.array(0)))


@pytest.mark.parametrize(
    "body, name, newer",
    [
        *[(DENSE, name, newer) for name in ("gemm", "fuse") for newer in ("MatMul", "Add", "Gemm")],
        *[(SANDWICH, "layout", newer) for newer in ("Transpose", "Relu")],
        *[(SEQUENCE, "split_sequence", newer) for newer in ("SplitToSequence", "Split")],
    ],
)
def test_a_newer_op_is_neither_matched_nor_added(body, name, newer, monkeypatch):
    assert len(gl.apply(graph_of(body), name)) == 1
    monkeypatch.setattr(guards, "is_known", lambda block, op_type: op_type != newer)
    assert len(gl.apply(graph_of(body), name)) == 0


def test_a_users_rule_still_matches(monkeypatch):
    monkeypatch.setattr(guards, "is_known", lambda block, op_type: False)
    rule = gl.Rule("gemm", lambda x, w: op.Add(op.MatMul(x, w), w), lambda x, w: op.Gemm(x, w, w))
    assert len(gl.apply(graph_of(DENSE), rule)) == 1
    assert "newer than graphlab knows" in str(gl.explain(graph_of(DENSE), "gemm")[0])


def test_a_paddle_file_states_its_versions():
    graph = program("paddle", "input x: float32[2]\ny = relu(relu(x))\noutput y")
    for version, steps in ((0, 1), (9, 0)):
        graph.graph["meta"] = graph.graph.get("meta", {}) | {"op_versions": {"relu": version}}
        assert len(gl.apply(graph, "relu_relu")) == steps
