"""`gl.profile`. No test depends on how fast the machine is."""

import subprocess
import sys
from itertools import cycle

import pytest
from onnx.helper import make_node

import graphlab as gl
from graphlab.dialects.onnx.profiling.kernels import kernel_seconds, regions
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.hooks.timing import Timer

NET = """
input x: float32[N, 64]
w = const float32[64, 64] random
b = const float32[64] random
t = Transpose(w) as folded
h = MatMul(x, t) as product
s = Add(h, b) as bias
y = Relu(s) as act
"""


def names(graph, ops):
    return [graph.nodes[op]["name"] for op in ops]


@pytest.mark.parametrize("optimized", [True, False])
def test_each_op_that_runs_has_a_time(optimized):
    g = gl.parse(NET)
    found = gl.profile(g, dims={"N": 2048}, runs=3, optimized=optimized)
    assert found.inputs["x"].shape == (2048, 64) and len(found.runs) == 3
    timed = names(g, (op for op in found.seconds if found.seconds[op]))
    assert timed == ["folded", "product", "bias", "act"][optimized:]
    assert "MatMul × 1" in str(found) and "x 2048×64" in str(found)


def test_a_fused_kernel_and_its_helpers_belong_to_their_ops():
    g = gl.parse(NET)
    nodes = [
        make_node("Reorder", ["x"], ["tmp"]),
        make_node("FusedGemm", ["tmp"], ["tmp2"], "fused @3@0_token"),
        make_node("Reorder", ["tmp2"], ["tmp3"]),
    ]
    assert [names(g, ops) for ops in regions(Block(g), nodes)] == [["act", "bias", "product"]] * 3


def test_the_kernels_of_a_block_count_once():
    def event(name, start, duration):
        return {
            "name": f"{name}_kernel_time",
            "ts": start,
            "dur": duration,
            "args": {"op_name": name[:-2]},
        }

    run = [("Relu_0", 10, 20), ("Loop_0", 0, 100), ("Relu_1", 100, 7)]
    nodes = [make_node("Loop", [], []), make_node("Relu", [], [])]
    assert kernel_seconds([event(*entry) for entry in run], nodes) == [100e-6, 7e-6]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ([2.0, 2.1, 2.2], [1.0, 1.05, 1.1], "2.00 times as fast"),
        ([1.0], [1.5], "1.50 times as slow"),
        ([1.0], [1.01], "no difference"),
        ([1.0, 2.0, 3.0], [1.8], "no difference"),
    ],
)
def test_the_verdict_on_known_times(before, after, words, monkeypatch):
    a, b = gl.parse(NET), gl.parse(NET.replace("Relu", "Abs"))
    clocks, order = {"Relu": cycle(before), "Abs": cycle(after)}, []

    def timer(graph, inputs, settings):
        kind, made = graph.nodes[gl.node(graph, "act")]["op"], Timer(list)
        made.run = lambda: order.append(kind[0]) or next(clocks[kind]) / 1000
        return made

    monkeypatch.setattr(dialect_of(a).runtime, "timer", timer)
    assert words in str(gl.profile(a, b, runs=36))
    assert "RAARRAAR" in "".join(order)


def test_a_trace_and_the_pictures(tmp_path):
    found = gl.profile(gl.apply(g := gl.parse(NET), "optimize"), dims={"N": 2048}, runs=3)
    assert not found.differs  # three runs cannot tell
    assert "Gemm" in gl.charts.time(found).draw(tmp_path / "chart.svg").read_text("utf-8")
    assert "time:" in gl.draw(g, tmp_path / "time.dot", color_by="time").read_text("utf-8")


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
def test_paddle(dialect):
    g = gl.parse(f"dialect {dialect}\ninput x: float32[?, 64]\ny = relu(tanh(relu(x)))")
    found = gl.profile(g, dims={"batch": 7}, runs=2)
    assert found.inputs["x"].shape == (7, 64)
    assert len(found.seconds) == 3 and all(found.seconds.values())


def test_the_command(tmp_path):
    gl.save(gl.parse(NET), model := tmp_path / "a.onnx")
    command = [sys.executable, "-m", "graphlab", "profile", model, "--runs", "2", "--dim"]
    done = subprocess.run([*command, "N=9", model], capture_output=True, text=True, check=True)
    assert "no difference" in done.stdout and "x 9×64" in done.stdout
    done = subprocess.run([*command, "M=9"], capture_output=True, text=True)
    assert done.returncode == 2 and "no dynamic dimension 'M'" in done.stderr
