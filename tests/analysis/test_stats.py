"""`gl.stats` against counts by hand, and the charts."""

import json
import sys

import numpy as np
import pytest

import graphlab as gl
from tests.analysis.programs import branches, function, node_of, program


def ones(*shape):
    return np.ones(shape, np.float32)


def test_a_resnet_agrees_with_a_count_by_hand():
    # (in, out, window, side of the result)
    convs = [(3, 16, 3, 32), (16, 16, 3, 32), (16, 16, 3, 32)]
    for width, side in ((16, 16), (32, 8)):
        out = 2 * width
        convs += [(width, out, 3, side), (out, out, 3, side), (width, out, 1, side)]
    found = gl.stats(gl.examples.resnet(), dims={"N": 5})
    assert found.flops == 2 * 5 * (sum(i * o * k * k * s * s for i, o, k, s in convs) + 64 * 10)
    assert found.parameters == sum(i * o * k * k + 4 * o for i, o, k, _ in convs) + 64 * 10 + 10
    assert found.statistics == sum(2 * out for _, out, _, _ in convs)
    assert found.op_counts["Conv"] == len(convs) and not found.notes


def test_a_transformer_agrees_with_a_count_by_hand():
    batch, length, width, layers = 3, 7, 16, 4
    found = gl.stats(gl.examples.transformer(layers), dims={"N": batch, "T": length})
    matrices = 4 * width**2 + 2 * width * 2 * width
    assert found.flops == 2 * layers * batch * length * (matrices + 2 * length * width)
    assert found.parameters == layers * (matrices + 7 * width + 4 * width)
    for name in ("flops", "parameters"):
        assert sum(found.measures[name].values()) == getattr(found, name)


@pytest.mark.parametrize(
    ("body", "inputs", "weights", "flops"),
    [
        ("y = Gemm<transA=1>(x, w)", "float[5,2] x", {"w": ones(5, 3)}, 2 * 2 * 5 * 3),
        ("y = MatMul(x, w)", "float[7,2,5] x", {"w": ones(5)}, 2 * 14 * 5),
        ("y = Conv<group=2>(x, w)", "float[1,4,6] x", {"w": ones(6, 2, 3)}, 2 * 24 * 6),
        (
            "y = ConvTranspose<strides=[2]>(x, w)",
            "float[1,4,6] x",
            {"w": ones(4, 5, 3)},
            2 * 24 * 15,
        ),
        ('y = Einsum<equation="...ij,jk->...ik">(x, w)', "float[7,2,5] x", {"w": ones(5, 3)}, 420),
        (
            "y = LSTM<hidden_size=2>(x, w, r)",
            "float[5,3,4] x",
            {"w": ones(1, 8, 4), "r": ones(1, 8, 2)},
            2 * 15 * 48,
        ),
    ],
)
def test_formulas(body, inputs, weights, flops):
    assert gl.stats(program(body, inputs, "y", **weights)).flops == flops


@pytest.mark.parametrize(("dialect", "matmul"), [("paddle", "matmul_v2"), ("pir", "matmul")])
def test_paddle_programs(dialect, matmul):
    graph = gl.parse(f"""dialect {dialect}
input x: float32[?, 3, 8, 8]
k = const float32[4, 3, 3, 3] random
w = const float32[6, 5] random
c = conv2d(x, k)
y = {matmul}(c, w)
output y""")
    found = gl.stats(graph, dims={"batch": 2})
    assert (found.flops, found.parameters) == (2 * 2 * (144 * 27 + 120 * 6), 108 + 30)


def test_it_says_what_it_could_not_count():
    found = gl.stats(program("a = my.Odd(x); y = MatMul(a, w)", w=ones(4, 4)))
    assert found.uncounted == {"my::Odd": 1, "MatMul": 1} and found.flops == 0
    assert "(no formula): my::Odd × 1" in str(found) and "(unknown shape): MatMul" in str(found)
    assert "taken as 1: N" in str(found)
    assert json.loads(json.dumps(found.to_dict()))["uncounted"] == found.uncounted


def test_each_call_counts_and_the_costlier_branch():
    defined = function("F(a, w) => (b)", "b = MatMul(a, w)")
    inner = branches("t = MatMul(x, w)", "p = MatMul(x, w) e = MatMul(p, w)")
    body = f"i = If{inner}(c); f = my.F(i, w); y = my.F(f, w)"
    graph = program(body, "float[N,4] x, bool c", functions=defined, w=ones(4, 4))
    found = gl.stats(graph, dims={"N": 3})
    assert (found.flops, found.parameters) == (4 * 2 * 3 * 16, 16)


def test_memory_and_the_critical_path():
    body = "a = Neg(x); b = Concat<axis=0>(a, a); c = ReduceSum(b); y = Add(c, x)"
    graph = program(body)
    found = gl.stats(graph, dims={"N": 10})
    assert found.memory == [160 + 160, 160 + 160 + 320, 160 + 320 + 4, 160 + 4 + 160]
    assert (found.peak_memory, found.peak_op) == (640, node_of(graph, "Concat"))
    forked = program("a = Neg(x); b = Exp(a); c = Abs(x); y = Add(b, c)")
    assert [forked.nodes[n]["op"] for n in gl.stats(forked).critical_path] == ["Neg", "Exp", "Add"]


@pytest.mark.parametrize(("dims", "words"), [({"n": 2}, "did you mean 'N'"), ({"N": 1.5}, "whole")])
def test_bad_dims_are_refused(dims, words):
    with pytest.raises(gl.GraphlabError, match=words):
        gl.stats(program("y = Neg(x)"), dims=dims)


def test_charts_plot_the_true_numbers():
    trace = gl.apply(gl.examples.resnet(), "optimize")
    programs = [trace.source, *(step.after for step in trace)]
    for measure in ("ops", "parameters"):
        line = gl.charts.steps(trace, measure).figure.axes[0].lines[0]
        assert list(line.get_ydata()) == [getattr(gl.stats(p), measure) for p in programs]
    before, after = gl.charts.op_mix(trace).figure.axes[0].containers
    assert sum(before.datavalues) == gl.stats(programs[0]).ops > sum(after.datavalues)
    line = gl.charts.memory(programs[0]).figure.axes[0].lines[0]
    assert max(line.get_ydata()) == gl.stats(programs[0]).peak_memory
    with pytest.raises(gl.GraphlabError, match="did you mean 'flops'"):
        gl.charts.steps(trace, "flop")


def test_names_stay_text_and_files_are_repeatable(tmp_path):
    import matplotlib

    settings, had_pyplot = dict(matplotlib.rcParams), "matplotlib.pyplot" in sys.modules
    graph = program("y = Neg(x)")
    graph.nodes[node_of(graph, "Neg")]["op"] = r"$\bad{<b>$"
    first, again = (gl.charts.op_mix(graph).draw(tmp_path / f"{n}.svg").read_text() for n in "ab")
    assert first == again and r"$\bad{&lt;b&gt;$" in first
    assert "<b>" not in gl.stats(graph)._repr_mimebundle_()["text/html"]
    assert dict(matplotlib.rcParams) == settings
    assert ("matplotlib.pyplot" in sys.modules) == had_pyplot


@pytest.mark.parametrize("chart", ["op_mix", "steps", "memory"])
def test_an_empty_trace_has_charts_too(chart, tmp_path):
    trace = gl.apply(program("", outputs="float[N,4] x"), "dce")
    assert getattr(gl.charts, chart)(trace).draw(tmp_path / "c.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("call", "additions"),
    [
        ("ConvInteger(x, w, zero)", 0),
        ("QLinearConv(x, scale, zero, w, scale, zero, scale, zero)", 0),
        ("QLinearConv(x, scale, zero, w, scale, zero, scale, zero, b)", 2 * 4),
    ],
)
def test_a_zero_point_is_not_counted_as_a_bias(call, additions):
    g = gl.parse(f"""
        input x: uint8[1, 3, 4]
        w = const uint8[2, 3, 1] 1
        scale = const float32[] 0.5
        zero = const uint8[] 0
        b = const int32[2] 1
        y = {call}
    """)
    found = gl.stats(g)
    assert (found.flops, found.other_flops) == (2 * 8 * 3, additions)


def test_a_legacy_gradient_op_is_costed_under_its_forward_op_s_shared_name():
    g = gl.parse("""
        dialect paddle
        input x: float32[2, 3]
        y: float32[2, 3] = hard_swish_grad(X=x)
    """)
    assert gl.stats(g).other_flops == 4 * 6


def test_a_declared_size_may_be_a_sum():
    graph = gl.parse("input x: float32[N]\ny: float32[`2*N + 1`] = custom::Grow(x)")
    measured = gl.stats(graph, dims={"N": 4})
    assert (measured.unsized, measured.peak_memory) == (0, 4 * (4 + 9))
