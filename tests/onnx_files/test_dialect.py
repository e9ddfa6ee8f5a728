import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.onnx import runtime
from graphlab.ir.block import Block
from tests.onnx_files.models import model_of, node, run, with_function


def last_op(text):
    block = Block(gl.parse(text))
    return block, block.ops()[-1]


def test_signatures_follow_the_opset():
    old, new = (Block(gl.load(model_of([], outputs=["x"], opset=n))) for n in (11, 18))
    assert "axes" in old.signature("Squeeze").attrs
    axes = new.signature("Squeeze").inputs[1]
    assert (axes.name, axes.optional, axes.dtype) == ("axes", True, "int64")
    assert new.signature("Gather").inputs[1].dtype == "int64"
    assert new.signature("Concat").inputs[0].variadic
    assert new.signature("Softmax").attrs["axis"] == -1
    assert old.signature("Softmax").attrs["axis"] == 1


@pytest.mark.parametrize(
    ("op_type", "reason"),
    [
        ("Relu", None),
        ("Gelu", "Gelu needs opset 20, and the model has 18"),
        ("Upsample", "Upsample is deprecated in opset 18"),
        ("Matmul", "ONNX has no op 'Matmul'; did you mean 'MatMul'?"),
        (
            "my::Op",
            "the model does not import the domain 'my' of my::Op; "
            "add it to g.graph['opsets'] to allow it",
        ),
        ("local::Leaky", None),
    ],
)
def test_why_an_op_cannot_be_added(op_type, reason):
    block = Block(gl.load(with_function()))
    assert block.dialect.why_unavailable(block, op_type) == reason


@pytest.mark.parametrize(
    ("call", "name", "value"),
    [
        ("Transpose(x)", "perm", [3, 2, 1, 0]),
        ("Conv(x, w)", "kernel_shape", [3, 2]),
        ("Conv(x, w)", "pads", [0, 0, 0, 0]),
        ("Conv(x, w)", "group", 1),
        ('Conv(x, w, auto_pad="SAME_UPPER")', "pads", None),
        ("ConvTranspose(x, w)", "output_padding", [0, 0]),
        ("MaxPool(x, kernel_shape=[2, 2])", "strides", [1, 1]),
        ("InstanceNormalization(x, w, w)", "epsilon", 1e-5),
        ("Reshape(x, [-1])", "shape", [-1]),
    ],
)
def test_defaults(call, name, value):
    block, op = last_op(f"input x: float32[1, 1, 4, 4], w: float32[1, 1, 3, 2]\ny = {call}")
    assert block.attribute(op, name) == value


def test_a_default_that_needs_an_unknown_rank_declines():
    block, op = last_op("input x: float32\ny = Transpose(x)")
    with pytest.raises(gl.Decline, match="shape that is not known"):
        block.attribute(op, "perm")


@pytest.mark.parametrize(
    ("call", "pure", "deterministic"),
    [
        ("Relu(x)", True, True),
        ("RandomUniformLike(x)", True, False),
        ("Dropout(x)", True, True),
        ("Dropout(x, 0.5, false)", True, True),
        ("Dropout(x, 0.5, true)", True, False),
        ("Dropout(x, _, c)", True, False),
        ("my::Op(x)", False, False),
    ],
)
@pytest.mark.parametrize("through_a_function", [False, True])
def test_effects(call, pure, deterministic, through_a_function):
    inputs = "input x: float32[2], c: bool[]"
    function = f"function f::F:\n  {inputs}\n  y = {call}\n{inputs}\ny = f::F(x, c)"
    block, op = last_op(function if through_a_function else f"{inputs}\ny = {call}")
    assert (block.is_pure(op), block.is_deterministic(op)) == (pure, deterministic)


def test_an_attribute_that_the_caller_sets_is_not_known():
    body = Block(gl.load(with_function())).functions()["local::Leaky"]
    (op,) = body.ops()
    assert not body.is_deterministic(op)
    with pytest.raises(gl.Decline, match="set by the caller"):
        body.attribute(op, "alpha")


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value=int32[2] [1, 2]", np.int32([1, 2])),
        ("value_float=2", np.float32(2)),
        ("value_floats=[0.1]", np.float32([0.1])),
        ("value_int=3", np.int64(3)),
        ("value_ints=[]", np.int64([])),
        ('value_strings=["a"]', np.array(["a"], object)),
    ],
)
def test_constant_nodes_are_constants(attribute, expected):
    block, op = last_op(f"y = Constant({attribute})")
    np.testing.assert_array_equal(block.constant(block.results(op)[0]), expected, strict=True)


def test_a_runtime_error_is_one_line(capfd):
    graph = gl.load(model_of([node("Relu", ["x"], ["y"])]))
    with pytest.raises(gl.GraphlabError, match=r"^onnxruntime: [^\n]*invalid dimensions[^\n]*$"):
        run(graph, x=np.float32([1, 2, 3]))
    assert capfd.readouterr() == ("", "")


def test_big_weights_reach_the_runtime_through_a_file(monkeypatch):
    monkeypatch.setattr(runtime, "_IN_MEMORY", 0)
    graph = gl.parse("w = const float32[1000] 2\ny = ReduceSum(w)")
    assert run(graph) == [[2000]]


def test_8_bit_floats_come_back_as_numbers():
    assert run(gl.parse("y = Cast(float32[1] 1.5, to=float8_e4m3fn)")) == [[1.5]]
