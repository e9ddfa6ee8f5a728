"""What the generic passes do for a dialect that has a runtime and no hooks for them."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_named
from graphlab.ir.graph import op_counts
from graphlab.ir.hooks.folding import FoldHooks
from graphlab.ir.hooks.utilities import UtilityHooks

TEXT = """
input x: float32[2]
w = const float32[2] [1, 4]
root = Sqrt(w)
dead = Tanh(x)
a = Add(x, root)
b = Add(x, root)
y = Mul(a, b)
output y
"""


@pytest.fixture(autouse=True)
def dialect(monkeypatch):
    found = dialect_named("onnx")
    monkeypatch.setattr(found, "folding", FoldHooks())
    monkeypatch.setattr(found, "calls", None)
    monkeypatch.setattr(found, "utilities", UtilityHooks())
    return found


def test_fold_dce_and_cse_need_no_hooks(dialect):
    result = gl.apply(gl.parse(TEXT), "fold", "dce", "cse").result
    assert op_counts(result) == {"Add": 1, "Mul": 1}
    assert dialect.run(result, {"x": np.ones(2, "float32")})[0].tolist() == [4, 9]


def test_fold_takes_the_scalars_of_a_numpy_runtime(dialect, monkeypatch):
    monkeypatch.setattr(dialect.runtime, "run", lambda graph, inputs: [np.sqrt(np.float32(4))])
    program = gl.parse("input x: float32[2]\nw = const float32[] 4\nr = Sqrt(w)\ny = Add(x, r)")
    assert op_counts(gl.apply(program, "fold").result) == {"Add": 1}


def test_fold_says_that_there_is_no_runtime(dialect, monkeypatch):
    monkeypatch.setattr(dialect, "runtime", None)
    trace = gl.apply(gl.parse(TEXT), "fold")
    assert len(trace) == 0 and "there is no runtime" in trace.notes[0]


def test_merge_needs_no_hooks(dialect):
    merged = gl.merge(gl.parse(TEXT), gl.parse("input y: float32[2]\nz = Neg(y)"))
    assert dialect.run(merged, {"x": np.ones(2, "float32")})[1].tolist() == [-4, -9]


def test_what_needs_hooks_says_so(tmp_path):
    program = gl.parse(TEXT)
    assert "no calls to inline" in gl.apply(program, "inline").notes[0]
    with pytest.raises(gl.GraphlabError, match="no engine op"):
        gl.apply(program, gl.passes.partition(supported={"Add"}))
    with pytest.raises(gl.GraphlabError, match="no protobuf message"):
        gl.dump(program, folder=tmp_path)
    assert not list(tmp_path.iterdir())
