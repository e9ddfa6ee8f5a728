"""Raising the opset, and the options of `optimize`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from tests.onnx_passes.running import assert_same, session
from tests.onnx_passes.texts import feeds_for, ops, parse


def raised(graph, expected, version=23, sizes=(1, 3)):
    trace = gl.apply(graph, gl.passes.opset(version))
    assert ops(trace.result) == expected and trace.result.graph["opsets"][""] == version
    onnx.checker.check_model(model := to_proto(trace.result), full_check=True)
    for size in sizes:
        feeds = feeds_for(graph, size)
        assert_same(session(model).run(None, feeds), session(to_proto(graph)).run(None, feeds))
    return trace


def scales(*factors):
    return f"s = const float32[4] {[1.0, 1.0, *factors]}\n"


@pytest.mark.parametrize(
    ("opset", "text", "expected"),
    [
        (11, "y = Softmax(x, axis=3)", "Softmax"),
        (11, "y = Softmax(ReduceMax(x, axes=[2, 3]))", "ReduceMax Softmax"),
        (11, "y = LogSoftmax(x)", "Flatten LogSoftmax Shape Reshape"),
        (11, "y = Hardmax(x, axis=2)", "Flatten Hardmax Shape Reshape"),
        (11, "a, y = Split(x, axis=1)\noutput y", "Split"),
        (11, "y = Squeeze(Unsqueeze(x, axes=[0]), axes=[0])", "Unsqueeze Squeeze"),
        (10, "y = Clip(x, min=0.5)", "Clip"),
        (10, "y = Pad(Cast(x, to=11), pads=[0, 0, 1, 1, 0, 0, 1, 1], value=2.0)", "Cast Pad"),
        (9, "y = Slice(x, starts=[1], ends=[3], axes=[2])", "Slice"),
        (9, "y, i = TopK(x, k=2)\noutput y, i", "TopK"),
        (9, scales(3.0, 2.5) + "y = Upsample(x, s)", "Resize"),
        (9, scales(2.0, 2.0) + 'y = Upsample(x, s, mode="linear")', "Resize"),
        (10, scales(0.6, 0.7) + "y = Resize(x, s)", "Resize"),
        (10, scales(1.6, 3.0) + "y = Resize(x, s)", "Resize"),
    ],
)
def test_ops_keep_their_meaning(opset, text, expected):
    raised(parse("input x: float32[N, 4, 5, 6]", text, opset=opset), expected)


@pytest.mark.filterwarnings("error")
def test_the_open_bound_of_a_float16_clip_stays_open():
    graph = parse("input x: float16[2]", "y = Clip(x, max=0.5)", opset=10)
    model = to_proto(raised(graph, "Clip").result)
    (y,) = session(model).run(None, {"x": np.array([-np.inf, np.inf], np.float16)})
    assert y.tolist() == [-np.inf, 0.5]


def test_a_flattened_softmax_still_takes_an_empty_axis():
    g = parse("input x: float32[2, 3, N]\ny = Softmax(x)", opset=11)
    raised(g, "Flatten Softmax Shape Reshape", sizes=(0, 2))


def model_with_function(body):
    return gl.load(
        onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 11, "my": 1]>
        g (float[N, 3, 4] x, bool c) => (float[?, ?, ?] y) {{
            y = If(c) <
                then_branch = a () => (float[?, ?, ?] t) {{ t = my.F<n = 1>(x) }},
                else_branch = b () => (float[?, ?, ?] e) {{ e = ReduceSum<axes = [1]>(x) }}>
        }}
        <domain: "my", opset_import: ["": 11]>
        F <n> (u) => (v) {{ {body} }}
        """)
    )


@pytest.mark.parametrize(
    ("body", "stays"),
    [
        ("v = ReduceMean<axes = [2]>(u)", True),
        ("v = Concat<axis: int = @n>(u, u)", True),
        ("v = Softmax<axis: int = @n>(u)", False),
        ("v = ReduceMean<axes = [2], keepdims: int = @n>(u)", False),
    ],
)
def test_blocks_and_functions_are_raised(body, stays):
    trace = raised(model_with_function(body), "If")
    assert bool(trace.result.graph.get("functions")) == stays
    assert gl.verify(trace).ok


def test_later_passes_see_the_new_opset():
    g = gl.load(Path(__file__).parents[2] / "gallery/examples/onnx/gelu.gl")
    g.graph["opsets"] = {"": 13}
    assert "Erf" in ops(gl.apply(g, "optimize").result)
    assert ops(gl.apply(g, "optimize", gl.passes.opset(20), "fuse").result) == "Gelu"
    assert ops(gl.apply(g, gl.passes.optimize(opset=20)).result) == "Gelu"


@pytest.mark.parametrize(
    ("version", "message"),
    [(9, "cannot lower"), (99, "whole number"), ("23", "whole number"), (23, "rounds differently")],
)
def test_what_cannot_be_done_is_an_error(version, message):
    g = parse("input x: float32[1, 1, 5, 5]", scales(0.6, 2.0), "y = Resize(x, s)", opset=10)
    with pytest.raises(gl.GraphlabError, match=message):
        gl.apply(g, gl.passes.optimize(opset=version), inplace=True)
    assert g.graph["opsets"] == {"": 10}


def test_an_opset_at_which_the_runtime_lacks_an_op_is_refused():
    g = parse("input x: float32[2]\ny = RandomNormalLike(x)", opset=15)
    with pytest.raises(gl.GraphlabError, match="RandomNormalLike only up to opset 21"):
        gl.apply(g, gl.passes.opset(23))


def test_skip_leaves_a_rule_or_a_pass_out():
    g = parse("input x: float32[2, 2]\ndead = Exp(x)\ny = Add(MatMul(Identity(x), x), x)\noutput y")
    assert ops(gl.apply(g, gl.passes.optimize(skip=["gemm"])).result) == "MatMul Add"
    assert ops(gl.apply(g, gl.passes.optimize(skip="dce")).result) == "Exp Gemm"
    with pytest.raises(gl.GraphlabError, match="gemm"):
        gl.apply(g, gl.passes.optimize(skip=["gem"]))


def test_a_quantised_result_must_also_load_with_onnxruntimes_fusions():
    text = """
        input x: float32[2, 5, N]
        scale = const float32[] 0.04
        zero = const int8[] 0
        rounded = DequantizeLinear(QuantizeLinear(x, scale, zero), scale, zero)
        y = Slice(Slice(rounded, [1], [9], [-1]), [1], [9], [-1])
    """
    assert gl.verify(gl.apply(parse(text, opset=17), gl.passes.opset(20))).ok
    with pytest.raises(gl.GraphlabError, match="would not load with fusions"):
        gl.apply(parse(text, opset=17), gl.passes.opset(22))
