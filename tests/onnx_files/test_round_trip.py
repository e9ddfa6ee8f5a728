import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx.dtypes import DTYPE_NAMES
from graphlab.dialects.onnx.files import store
from graphlab.dialects.onnx.write import to_proto
from tests.onnx_files.models import (
    branch,
    info,
    model_of,
    nested_ifs,
    node,
    normalised,
    run,
    saved,
    tensor,
    values,
    with_everything,
    with_function,
)

X = np.float32([-4, 2])
FLAG = info("c", (), TensorProto.BOOL)
NEG_TO_MUL = gl.Rule(
    "times", pattern=lambda x: op.Neg(x), replace=lambda x: op.Mul(x, np.float32(-1))
)


def test_everything_in_a_file_survives(tmp_path):
    model = with_everything()
    onnx.save(model, tmp_path / "in.onnx")
    graph = gl.load(tmp_path / "in.onnx")
    gl.check(graph)
    assert normalised(saved(graph, tmp_path, check=False)) == normalised(model)


def test_nameless_sizes_are_unknown_and_sparse_weights_read_dense():
    found = values(gl.load(with_everything()))
    assert found["loose"]["shape"] == (None, None, None, None, "N")
    assert np.asarray(found["thin"]["value"]).tolist() == [0, 5]


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("code", sorted(DTYPE_NAMES.keys() - {TensorProto.STRING}))
def test_every_element_type(code, external, tmp_path):
    array = np.ones(5, DTYPE_NAMES[code])
    model = model_of([], [], [info("w", [5], code)], [tensor("w", array, array.dtype)])
    model.ir_version = onnx.IR_VERSION
    expected = normalised(model)
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=external, size_threshold=0)
    graph = gl.load(tmp_path / "in.onnx")
    weight = np.asarray(values(graph)["w"]["value"])
    assert (weight.dtype, weight.tobytes()) == (array.dtype, array.tobytes())
    assert not weight.flags.writeable
    assert normalised(saved(graph, tmp_path)) == expected


def test_strings_need_not_be_utf8():
    strings = TensorProto(name="w", data_type=8, dims=[2], string_data=[b"a\0", b"\xff"])
    graph = gl.load(model_of([], [], [info("w", dtype=8)], [strings]))
    assert values(graph)["w"]["value"].tolist() == ["a\0", b"\xff"]
    assert to_proto(graph).graph.initializer[0] == strings


def test_a_long_model_keeps_its_order(tmp_path):
    weights = [tensor(f"w{n}", np.full(300 if n == 1500 else 2, n)) for n in range(2500)]
    nodes = [node("Add", [f"v{n}", f"w{n}"], [f"v{n + 1}"]) for n in range(2500)]
    model = model_of(nodes, ["v0"], ["v2500"], weights)
    assert normalised(saved(gl.load(model), tmp_path)) == normalised(model)


def test_unsorted_nodes_are_saved_in_order(tmp_path):
    inner = branch([node("Neg", ["t"], ["u"]), node("Abs", ["h"], ["t"])], "u")
    nodes = [node("If", ["c"], ["y"], then_branch=inner, else_branch=inner)]
    graph = gl.load(model_of([*nodes, node("Relu", ["x"], ["h"])], ["x", FLAG]))
    assert [n.op_type for n in saved(graph, tmp_path).graph.node] == ["Relu", "If"]
    assert run(graph, x=X, c=np.array(True)) == [[0, -2]]


def test_a_value_is_captured_through_every_level(tmp_path):
    graph = gl.load(nested_ifs(30))
    gl.check(graph)
    x = graph.graph["inputs"][0]
    assert [port for *_, port in graph.out_edges(x, keys=True)] == [("@outer", 0)]
    gl.save(graph, tmp_path / "deep.onnx")
    assert normalised(to_proto(gl.load(tmp_path / "deep.onnx"))) == normalised(nested_ifs(30))


def test_an_initializer_that_is_an_input_is_no_constant():
    model = model_of([node("Add", ["x", "w"], ["y"])], ["x", "w"], weights=[tensor("w", [1, 1])])
    graph = gl.load(model)
    assert "value" not in values(graph)["w"]
    assert run(graph, x=X) == [[-3, 3]]
    assert run(graph, x=X, w=X) == [[-8, 4]]


def test_before_ir_version_4_weights_are_constants_and_listed_as_inputs(tmp_path):
    inner = branch([node("Neg", ["h"], ["t"])], "t")
    nodes = [node("Add", ["x", "w"], ["g"]), node("Neg", ["g"], ["h"])]
    nodes.append(node("If", ["c"], ["y"], then_branch=inner, else_branch=inner))
    graph = gl.load(model_of(nodes, ["w", "x", FLAG], weights=[tensor("w", [1, 1])], opset=8, ir=3))
    assert values(graph)["w"]["value"].tolist() == [1, 1]
    result = gl.apply(graph, NEG_TO_MUL).result
    assert [i.name for i in saved(result, tmp_path).graph.input][:3] == ["w", "x", "c"]
    assert run(result, x=X, c=np.array(True)) == [[-3, 3]]


def test_a_new_constant_in_a_function_is_a_node(tmp_path):
    model = with_function()
    model.functions[0].node[0].output[0] = "t"
    model.functions[0].node.append(node("Neg", ["t"], ["b"]))
    result = gl.apply(gl.load(model), NEG_TO_MUL).result
    body = saved(result, tmp_path).functions[0].node
    assert [n.op_type for n in body] == ["Constant", "LeakyRelu", "Mul"]
    assert run(result, x=X) == [[3, -4]]


def test_a_block_follows_a_value_that_was_replaced_outside(tmp_path):
    graph = gl.parse("""
        input x: float32[2], c: bool[]
        h = Identity(x)
        y = If(c)
          then_branch:
            x = Neg(h)
          else_branch:
            output h
    """)
    skip = gl.Rule("skip", pattern=lambda x: op.Identity(x), replace=lambda x: x)
    result = gl.apply(graph, skip).result
    onnx.checker.check_model(saved(result, tmp_path), full_check=True)
    assert run(result, x=X, c=np.array(True)) == [[4, -2]]
    assert run(result, x=X, c=np.array(False)) == [[-4, 2]]


def test_a_branch_keeps_a_name_that_is_defined_later_outside():
    inner = branch([node("Neg", ["x"], ["y"])], "y")
    model = model_of([node("If", ["c"], ["y"], then_branch=inner, else_branch=inner)], ["x", FLAG])
    assert normalised(to_proto(gl.load(model))) == normalised(model)


def test_new_attributes_take_the_type_that_the_schema_asks_for(tmp_path):
    rule = gl.Rule(
        "leak",
        pattern=lambda x: op.Relu(x),
        replace=lambda x: op.Cast(op.LeakyRelu(x, alpha=2), to="float32"),
    )
    result = gl.apply(gl.load(model_of([node("Relu", ["x"], ["y"])])), rule).result
    model = saved(result, tmp_path)
    assert model.graph.node[0].attribute[0] == helper.make_attribute("alpha", 2.0)
    assert run(result, x=X) == [[-8, 2]]


def test_an_attribute_of_the_wrong_type_is_named(tmp_path):
    graph = gl.load(model_of([node("Softmax", ["x"], ["y"], "soft", axis=0)]))
    next(attrs for _, attrs in graph.nodes(data="attrs") if attrs)["axis"] = 0.5
    with pytest.raises(gl.GraphlabError, match=r"'axis' of Softmax 'soft'.*not an integer"):
        gl.save(graph, tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


def test_trained_weights_are_state():
    model = model_of([node("Neg", ["x"], ["y"])], weights=[tensor("w", [1, 1])])
    model.training_info.add().update_binding.add(key="w", value="y")
    result = gl.apply(gl.load(model), "dce").result
    assert [weight.name for weight in to_proto(result).graph.initializer] == ["w"]


def test_a_loop_input_hides_an_outer_name_until_the_body_needs_that_value(tmp_path):
    ends = [info("i", (), TensorProto.INT64), FLAG]
    nodes = [node("Add", ["x", "h"], ["next"]), node("Identity", ["c"], ["more"])]
    outputs = [info("more", (), TensorProto.BOOL), info("next")]
    body = helper.make_graph(nodes, "body", [*ends, info("x")], outputs)
    loop = node("Loop", ["n", "", "start"], ["y"], body=body)
    weights = [tensor("n", 2, np.int64), tensor("start", [1, 1])]
    model = model_of([node("Identity", ["x"], ["h"]), loop], weights=weights)
    assert normalised(saved(gl.load(model), tmp_path)) == normalised(model)
    graph = gl.load(model)
    skip = gl.Rule(
        "skip", pattern=lambda x: op.Identity(x), replace=lambda x: x, where=lambda x: x.rank == 1
    )
    result = gl.apply(graph, skip).result
    assert [n.op_type for n in saved(result, tmp_path).graph.node] == ["Loop"]
    assert run(result, x=X) == [[-7, 5]]


def test_large_weights_are_streamed_into_an_equal_file(tmp_path, monkeypatch):
    graph = gl.parse("""
        input c: bool[]
        small = const float32[2] [1, 2]
        wide = const float16[70, 90] random
        flags = const bool[5000] random
        y: float32[600] = If(c)
          then_branch:
            inner = const float32[600] random
            t = Neg(inner)
          else_branch:
            t = Constant(value=float32[600] random)
        output y, small, wide, flags
    """)
    for _, data in graph.nodes(data=True):
        if data.get("name") == "wide":
            data["value"] = np.asfortranarray(data["value"])
    gl.save(graph, tmp_path / "whole.onnx")
    monkeypatch.setattr(store, "_STREAMED_FROM", 0)
    gl.save(graph, tmp_path / "streamed.onnx")
    whole, streamed = tmp_path / "whole.onnx", tmp_path / "streamed.onnx"
    assert whole.read_bytes() != streamed.read_bytes()
    assert onnx.load(whole) == onnx.load(streamed)
    onnx.checker.check_model(streamed)
