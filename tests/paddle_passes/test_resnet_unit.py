"""fuse_resnet_unit: what one op can express, and nothing else."""

import pytest

import graphlab as gl
from tests.paddle_passes.texts import kinds, ops_of, program


def branch(name, source, filters="32, 8, 1, 1", conv="", norm="", layout="NHWC"):
    """A convolution and a batch norm in training mode."""
    size = filters.split(",")[0]
    return f"""
w_{name} = const float32[{filters}] random
scale_{name} = const float32[{size}] random
bias_{name} = const float32[{size}] random
mean_{name} = param float32[{size}] random
var_{name} = param float32[{size}] random(0.5, 1)
conv_{name} = conv2d({source}, w_{name}, data_format="NHWC"{conv})
paddle: (Y={name}, MeanOut=mean_{name}, VarianceOut=var_{name}, ReserveSpace=spare_{name}) = batch_norm(conv_{name}, scale_{name}, bias_{name}, mean_{name}, var_{name}, data_layout="{layout}"{norm})
pir: {name}, _, _, _, _, spare_{name} = batch_norm_(conv_{name}, mean_{name}, var_{name}, scale_{name}, bias_{name}, data_format="{layout}"{norm})
"""  # noqa: E501


def single(dialect, more="", **settings):
    text = f"input x: float32[1, 32, 32, 8]{branch('a', 'x', **settings)}y = relu(a)\noutput y"
    return program(dialect, f"{text}{more}")


def double(dialect, z="2, 8, 8, 8", **settings):
    branches = branch("a", "x") + branch("b", "z", **({"conv": ", strides=[2, 2]"} | settings))
    inputs = f"input x: float32[2, 4, 4, 8]\ninput z: float32[{z}]"
    return program(dialect, f"{inputs}{branches}y = relu(add(a, b))\noutput y")


def fused(graph):
    return gl.apply(graph, gl.passes.fuse_resnet_unit())


@pytest.mark.paddle
@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, {"stride": 1, "padding": 0, "is_test": False, "has_shortcut": False}),
        ({"conv": ", strides=[2, 2], paddings=[1, 1]"}, {"stride": 2, "padding": 1}),
        ({"conv": ', paddings=[1, 1], padding_algorithm="VALID"'}, {"padding": 0}),
        ({"norm": ", is_test=true, epsilon=0.0009765625"}, {"is_test": True, "epsilon": 2**-10}),
        ({"norm": ", is_test=true, trainable_statistics=true"}, {"is_test": False}),
        ({"norm": ", use_global_stats=true"}, {"use_global_stats": True}),
        ({"norm": ", momentum=0.5"}, {"momentum": 0.5}),
    ],
)
def test_one_branch(settings, wanted):
    trace = fused(single("paddle", **settings))
    gl.check(trace.result)
    (unit,) = ops_of(trace.result, "resnet_unit")
    assert kinds(trace.result) == ["resnet_unit"]
    assert {name: unit.attr(name) for name in wanted} == wanted
    assert gl.verify(trace).ok is True


@pytest.mark.paddle
def test_the_shortcut_keeps_its_own_input_and_stride():
    trace = fused(double("paddle"))
    (unit,) = ops_of(trace.result, "resnet_unit")
    assert [unit.input(port).name for port in (0, 1, 6, 7)] == ["x", "w_a", "z", "w_b"]
    assert (unit.attr("stride"), unit.attr("stride_z"), unit.attr("has_shortcut")) == (1, 2, True)
    assert gl.verify(trace).ok is True


def test_the_unit_writes_the_statistics_under_their_own_names():
    result = fused(double("paddle")).result
    (unit,) = ops_of(result, "resnet_unit")
    slots = ("RunningMeanX", "RunningVarX", "RunningMeanZ", "RunningVarZ")
    assert [unit.out(slot).name for slot in slots] == ["mean_a", "var_a", "mean_b", "var_b"]
    assert {unit.out(slot).node for slot in slots} == set(result.graph["state"])


@pytest.mark.parametrize(
    ("build", "settings", "why"),
    [
        (single, {"filters": "32, 8, 3, 3"}, "32×8×3×3"),
        (single, {"filters": "16, 8, 1, 1"}, "16×8×1×1"),
        (single, {"layout": "NCHW"}, "not NHWC"),
        (single, {"conv": ", strides=[1, 2]"}, "one stride"),
        (single, {"conv": ", paddings=[1, 1, 1, 0]"}, "one padding"),
        (single, {"more": ", conv_a"}, "output of the program"),
        (double, {"norm": ", epsilon=0.1"}, "differ in epsilon"),
        (double, {"norm": ", is_test=true"}, "differ in is_test"),
        (double, {"z": "2, 2, 2, 8", "conv": ", paddings=[1, 1]"}, "differ in padding"),
        (double, {"z": "2, 1, 1, 8"}, "does not broadcast"),
    ],
)
def test_what_the_op_cannot_express_stays(build, settings, why):
    graph = build("paddle", **settings)
    assert len(fused(graph)) == 0
    rule = "resnet_unit" if build is single else "resnet_unit_shortcut"
    assert why in str(gl.explain(graph, rule)[0])


@pytest.mark.parametrize("mode", ["", ", is_test=true"])
def test_pir_stays_since_its_unit_is_not_in_place(mode):
    trace = fused(single("pir", norm=mode))
    assert len(trace) == 0 and "running statistics" in trace.notes[0]


INFERENCE = """
input x: float32[1, 2, 2, 8]
w = const float32[32, 8, 1, 1] random
ones = const float32[32] 1
mu = const float32[32] random
conv = conv2d(x, w, data_format="NHWC")
paddle: (Y=n, MeanOut=other) = batch_norm(conv, ones, ones, mu, ones, data_layout="NHWC", is_test=true)
y = relu(n)
output y"""  # noqa: E501


def test_at_inference_too_the_saved_unit_finds_its_statistics_in_its_results(tmp_path):
    gl.save(fused(program("paddle", INFERENCE)).result, tmp_path / "m.pdmodel")
    (unit,) = ops_of(gl.load(tmp_path / "m.pdmodel"), "resnet_unit")
    assert [unit.out(slot).name for slot in ("RunningMeanX", "RunningVarX")] == ["mu", "ones"]
    assert len(fused(program("paddle", f"{INFERENCE}, other"))) == 0


def test_an_onnx_model_gets_a_note():
    trace = fused(gl.parse("input x: float32[2]\ny = Relu(x)"))
    assert len(trace) == 0
    assert "has no resnet_unit op" in trace.notes[0]


@pytest.mark.paddle
def test_a_shortcut_after_a_unit_with_dynamic_sizes():
    later = {"filters": "32, 32, 1, 1", "conv": ", strides=[2, 2]"}
    text = f"input x: float32[N, H, W, 8]{branch('a', 'x')}h = relu(a)"
    text += f"{branch('b', 'h', **later)}{branch('c', 'h', **later)}y = relu(add(b, c))\noutput y"
    trace = fused(program("paddle", text))
    assert kinds(trace.result) == ["resnet_unit"] * 2
    assert gl.verify(trace).ok is True
