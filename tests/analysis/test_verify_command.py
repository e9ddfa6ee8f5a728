"""`optimize --verify` saves only what it verified."""

from pathlib import Path

import numpy as np
import pytest

import graphlab as gl
from tests.test_cli import graphlab


@pytest.fixture
def optimize(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("r.py").write_text(
        "from graphlab import Rule, op\n"
        "r = Rule('r', lambda x: op.Abs(x), lambda x: op.Mul(x, 1.01))"
    )

    def run(body, *options):
        gl.save(gl.parse(f"input x: float32[4]\ny: float32[4] = {body}"), "m.onnx")
        code, out, _ = graphlab(capsys, "optimize", "m.onnx", "-o", "out.onnx", *options)
        assert Path("out.onnx").exists() == (code == 0)
        return code, out

    return run


def test_a_model_that_cannot_run_is_not_saved(optimize):
    code, out = optimize("acme::F(Relu(Relu(x)))", "--verify")
    assert code == 2 and "1 of 1 step checked" in out


def test_inputs_and_tolerance_reach_the_verdict(optimize):
    np.savez("in.npz", x=np.ones(4))
    assert optimize("Abs(x)", "--rules", "r.py", "--seed", "3", "--tolerance", "0.1")[0] == 1
    assert optimize("Abs(x)", "--rules", "r.py", "--inputs", "in.npz")[0] == 1
    assert optimize("Abs(x)", "--rules", "r.py", "--inputs", "in.npz", "--tolerance", "0.1")[0] == 0


def test_a_rule_can_be_skipped_and_the_opset_raised(optimize):
    optimize("Relu(Relu(x))", "--skip", "repeated_op", "--opset", "23")
    assert gl.stats(result := gl.load("out.onnx")).op_counts == {"Relu": 2}
    assert "23" in gl.to_text(result)
