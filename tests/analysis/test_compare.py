"""`gl.compare` on damaged, quantised, converted and renamed programs."""

import subprocess
import sys

import numpy as np
import pytest

import graphlab as gl
from graphlab.analysis.verify.differential import Version
from graphlab.ir.graph import op_counts

NET = """
input x: float32[N, 16]
w1 = const float32[16, 16] random
w2 = const float32[16, 16] random
big = const float32[] 40.0
a = MatMul(x, w1)
b = Relu(a)
c = MatMul(b, w2)
d = Mul(c, big)
y = Softmax(d)
output y
"""


def damaged(graph, name, factor):
    graph = graph.copy()
    data = next(d for d in graph.nodes.values() if d.get("name") == name and "value" in d)
    data["value"] = np.asarray(data["value"]) * np.float32(factor)
    return graph


def renumbered(graph):
    graph = graph.copy()
    for node, data in graph.nodes.items():
        data["name"] = f"t{node}"
    return graph


def test_equal_programs_have_no_culprit():
    found = gl.compare(gl.parse(NET), gl.parse(NET))
    assert [(row.name, row.error) for row in found] == [(name, 0) for name in "abcdy"]
    assert found.culprit is None and "no difference" in str(found)


@pytest.mark.parametrize("disguise", [lambda graph: graph, renumbered])
@pytest.mark.parametrize("factor", [1.01, -3, np.nan])
@pytest.mark.parametrize(("weight", "value"), [("w1", "a"), ("w2", "c")])
def test_a_damaged_weight_is_the_only_new_error(weight, value, factor, disguise):
    model = gl.parse(NET)
    found = gl.compare(model, disguise(damaged(model, weight, factor)))
    assert [row.name for row in found] == list("abcdy")
    assert [row for row in found if row.new_error] == [found.culprit] == [found[value]]
    assert found.culprit.error == pytest.approx(np.nan_to_num(abs(factor - 1), nan=np.inf), 1e-3)


def test_an_op_that_amplifies_is_not_blamed():
    text = "input x: float32[8]\nw = const float32[] {}\nh = Mul(x, w)\ny = Exp(h)"
    inputs = {"x": np.full(8, 20, np.float32)}
    found = gl.compare(gl.parse(text.format(1.0)), gl.parse(text.format(1.01)), inputs=inputs)
    assert found["y"].error > 10 * found["h"].error and found.culprit.name == "h"


def test_only_the_ops_that_differ_run_again(monkeypatch):
    ran, real = [], Version.run
    monkeypatch.setattr(Version, "run", lambda *both: ran.append(both[0].program) or real(*both))
    text = "input x: float32[8]\nh = Mul(Tanh(Mul(x, {0})), {0})\ny = Softmax(Exp(h))"
    found = gl.compare(gl.parse(text.format(2.0)), gl.parse(text.format(2.1)))
    assert [row.op for row in found if row.new_error] == ["Mul", "Mul"]
    assert op_counts(ran[-1]) == {"Mul": 2}


def test_a_value_that_is_gone_takes_no_other_value_s_counterpart():
    head = "input x: float32[8]\n"
    a = gl.parse(f"{head}p = Mul(x, 2.0)\nq = Mul(x, 2.1)\ny = Add(p, q)")
    b = gl.parse(f"{head}q = Mul(x, 2.1)\ny = Add(Add(x, q), x)")
    assert gl.compare(a, b)["q"].other == "q"


def test_a_relu_that_became_the_range_of_a_quantiser():
    quantised = NET.replace(
        "a = MatMul(x, w1)\nb = Relu(a)\nc = MatMul(b, w2)",
        "s = const float32[] 0.05\nb = MatMul(x, w1)\nq = QuantizeLinear(b, s)\n"
        "r = DequantizeLinear(q, s)\nc = MatMul(r, w2)",
    )
    found = gl.compare(gl.parse(NET), gl.parse(quantised))
    assert (found["a"].other, found["b"].other, found.culprit.name) == ("b", "r", "b")


def test_float16_with_its_own_mask_value():
    text = """input {x}: {t}[4, 4]
mask = const {t}[4] [0.0, 0.0, {low}, {low}]
scores = Add({x}, mask)
y = Softmax(scores)"""
    wide = gl.parse(text.format(x="x", t="float32", low=-3e38))
    found = gl.compare(wide, gl.parse(text.format(x="half", t="float16", low=-65504.0)))
    assert len(found) == 2 and all(0 < row.error < 2e-3 for row in found)


def test_fused_ops_pair_with_their_last_value():
    model = gl.examples.resnet()
    found = gl.compare(model, renumbered(gl.apply(model, "optimize").result))
    assert "BatchNormalization" in {row.op for row in found}
    assert max(row.error for row in found) < 1e-4


def test_a_factor_that_moved_into_the_weights_is_no_error():
    text = "input x: float32[8]\nh = Mul(x, {})\ny = {}"
    apart = gl.parse(text.format(2.0, "Div(h, 0.8)"))
    moved = gl.compare(apart, gl.parse(text.format(2.5, "Identity(h)")))
    assert [row.name for row in moved] == ["y"] and moved["y"].error < 1e-6
    assert gl.compare(apart, gl.parse(text.format(3.0, "Identity(h)"))).culprit.name == "h"


def test_a_name_that_passed_to_a_later_op_is_not_believed():
    text = "input x: float32[8]\n{0} = Sin(x)\nn = Neg({0})\n{1} = Sin(n)\ny = Exp({1})"
    found = gl.compare(gl.parse(text.format("s2", "s3")), gl.parse(text.format("s1", "s2")))
    assert found.culprit is None and found["s2"].other == "s1"


def test_inputs_suit_the_program_with_fixed_sizes():
    assert len(gl.compare(gl.parse(NET), gl.parse(NET.replace("N, 16", "11, 16")))) == 5


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
def test_paddle(dialect):
    text = "input x: float32[?, 4]\nw = const float32[4, 4] random\na = relu(x)\n"
    product = "matmul" if dialect == "pir" else "matmul_v2"
    model = gl.parse(f"dialect {dialect}\n{text}b = {product}(a, w)\ny = exp(b)\noutput y")
    found = gl.compare(model, damaged(model, "w", 1.1))
    assert [row.name for row in found if row.new_error] == ["b"] and not found.notes


def test_unrelated_inputs_are_refused():
    other = gl.parse("input p: float32[2]\ninput q: float32[2]\ny = Add(p, q)")
    with pytest.raises(gl.GraphlabError, match="only the second program has the input 'q'"):
        gl.compare(gl.parse(NET), other)


def test_the_command(tmp_path):
    gl.save(model := gl.parse(NET), tmp_path / "a.onnx")
    gl.save(damaged(model, "w2", 1.1), tmp_path / "b.onnx")
    command = [
        sys.executable,
        "-m",
        "graphlab",
        "compare",
        tmp_path / "a.onnx",
        tmp_path / "b.onnx",
    ]
    command += ["-o", tmp_path / "graph.dot", "--chart", tmp_path / "chart.svg"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "enters at the MatMul that makes 'c'" in done.stdout
    assert "Relative error" in (tmp_path / "chart.svg").read_text("utf-8")
    assert "MatMul c" in (tmp_path / "graph.dot").read_text("utf-8")
