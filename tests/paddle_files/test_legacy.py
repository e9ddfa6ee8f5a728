"""What a legacy file becomes, and that it comes back the same."""

import random

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.dialects.paddle.files import proto
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.dialect import dialect_of
from tests.paddle_files.files import (
    Legacy,
    W,
    X,
    after_edges,
    content,
    op_types,
    run,
    saved_again,
    shuffle,
    values_named,
)


def round_trip(file, folder):
    graph = file.load(folder)
    assert saved_again(graph, folder).read_bytes() == file.data()
    return graph


def test_each_argument_is_an_edge_and_each_write_a_node(tmp_path):
    file = Legacy()
    file.op("sum", "out", X="a b a")
    graph = round_trip(file, tmp_path)
    assert (len(graph), graph.number_of_edges()) == (4, 4)


@pytest.mark.parametrize("overwritten", ["a", "b"])
def test_a_second_write_waits_for_the_users_of_the_first(overwritten, tmp_path):
    file = Legacy()
    file.op("sum", "b", X="a")
    file.op("dummy", overwritten, X="c")
    graph = round_trip(file, tmp_path)
    assert [data["version"] for data in values_named(graph, overwritten)] == [0, 1]
    assert after_edges(graph) == [("sum", "dummy")]


def test_effects_keep_their_order_and_pure_ops_are_free(tmp_path):
    file = Legacy()
    file.op("print", "a", In="x")
    file.op("relu", "b", X="x")
    file.op("dropout", "c", X="x", is_test=True)
    file.op("dropout", "d", X="x", is_test=False)
    file.op("my_op", "e", X="x")
    assert after_edges(file.load(tmp_path)) == [("dropout", "my_op"), ("print", "dropout")]


def batch_norm(is_test):
    file = Legacy()
    file.feed("x")
    for name in ("scale", "bias", "mean", "variance"):
        file.weight(name, W[0])
    file.declare("y", "m", "s")
    outputs = {"Y": "y", "MeanOut": "mean", "VarianceOut": "variance"}
    outputs |= {"SavedMean": "m", "SavedVariance": "s"}
    inputs = {"X": "x", "Scale": "scale", "Bias": "bias", "Mean": "mean", "Variance": "variance"}
    file.op("batch_norm", outputs, **inputs, is_test=is_test)
    return file.fetch("y")


def test_only_a_training_batch_norm_writes_its_statistics(tmp_path):
    frozen, training = (round_trip(batch_norm(flag), tmp_path) for flag in (True, False))
    assert "value" in values_named(frozen, "mean")[0] and not frozen.graph["state"]
    assert "initial" in values_named(training, "mean")[0]
    assert [training.nodes[var]["name"] for var in training.graph["state"]] == ["mean", "variance"]


@pytest.mark.paddle
def test_listed_statistics_follow_a_new_mean(tmp_path):
    graph = batch_norm(True).load(tmp_path)
    edit = gl.Editor(graph)
    assert edit.set_input(edit.ops("batch_norm")[0], "Mean", W[1])
    block = content(saved_again(graph, tmp_path)).blocks[0]
    norm = proto.decode_op(block.ops[1])
    assert norm.outputs["MeanOut"] == norm.inputs["Mean"] != ["mean"]
    assert "mean" not in [var.name for var in block.vars]
    expected = (X - W[1]) / np.sqrt(W[0] + 1e-5) * W[0] + W[0]
    np.testing.assert_allclose(run(graph, x=X)[0], expected, rtol=1e-5)


def test_odd_but_legal_details_survive(tmp_path):
    file = Legacy()
    file.declare("unused", "out")
    file.container("array", 13)
    odd = file.op("my_op", {"Out": "@EMPTY@ out @EMPTY@", "None": ""}, Z="a", A="", blob=b"\xff\0")
    odd.is_target = True
    odd.attrs.add(name="sizes", type=proto.ATTR_CODES["LONGS"])
    odd.attrs.add(name="axis", type=proto.ATTR_CODES["VAR"], var_name="k")
    proto.encode_attr(odd.attrs.add(), "values", [True, 2, 0.5, 1j], "SCALARS")
    odd.attrs.add().MergeFromString(b"\x0a\x03new\x10\x63")  # a type from the future
    file.desc.blocks.add(idx=1, parent_idx=0).ops.add(type="held_by_nobody")
    for message in (file.desc, file.block, odd, file.block.vars[2], file.block.vars[3].type):
        message.MergeFromString(b"\xf8\x07\x2a")  # field 127
    graph = round_trip(file, tmp_path)
    (node,) = gl.schedule(graph)
    assert graph.nodes[node]["attrs"]["blob"] == b"\xff\0"
    assert graph.nodes[Block(graph).inputs(node)["axis", 0]]["name"] == "k"


def test_an_op_may_not_write_a_name_twice(tmp_path):
    file = Legacy()
    file.op("split", "a a", X="x")
    with pytest.raises(gl.GraphlabError, match="writes 'a' twice"):
        file.load(tmp_path)


def test_a_write_to_an_array_reads_what_it_held(tmp_path):
    file = Legacy()
    file.container("array", 13)
    file.op("write_to_array", "array", X="x", I="i")
    file.op("write_to_array", "array", X="x", I="j")
    file.op("read_from_array", "y", X="array", I="i")
    result = gl.apply(file.fetch("y").load(tmp_path), "dce").result
    assert op_types(result).count("write_to_array") == 2


def test_a_gradient_block_keeps_its_real_parent_and_what_it_reads_there(tmp_path):
    file = Legacy()
    file.enter()
    file.declare("inner")
    file.op("tanh", "inner", X="x")
    file.enter()
    file.block.forward_block_idx = 1
    file.op("tanh_grad", {"X@GRAD": "dx"}, Out="inner")
    backward, forward = file.leave(), file.leave()
    file.op("while", {"StepScopes": "scopes"}, Condition="go", X="x", sub_block=forward)
    file.op("while_grad", {"X@GRAD": "dx"}, StepScopes="scopes", sub_block=backward)
    result = gl.apply(round_trip(file.fetch("dx"), tmp_path), "dce").result
    assert saved_again(result, tmp_path).read_bytes() == file.data()


def test_tensors_override_attributes(tmp_path):
    file = Legacy()
    file.weight("two", np.array([2], np.float32))
    file.op("fill_constant", "n", shape=[1], value=3.0, dtype=2)
    file.op("scale", "a", X="x", ScaleTensor="two", scale=1.0)
    file.op("scale", "b", X="x", ScaleTensor="a", scale=1.0)
    file.op("reshape2", "c", X="x", ShapeTensor="n n", shape=[-1, -1])
    block = Block(file.load(tmp_path))
    _, constant, computed, reshape = block.ops()
    assert (block.attribute(constant, "scale"), block.attribute(constant, "bias")) == (2.0, 0.0)
    assert block.attribute(reshape, "shape") == [3, 3]
    with pytest.raises(gl.Decline, match="ScaleTensor at run time"):
        block.attribute(computed, "scale")


def test_a_huge_stated_constant_takes_no_memory(tmp_path):
    file = Legacy()
    file.op("fill_constant", "big", shape=[10**6, 10**6], value=0.0, str_value=b"7", dtype=3)
    block = Block(file.load(tmp_path))
    array = block.constant(block.results(block.ops()[0])[0])
    assert (array.shape, array.dtype, array[5, 5]) == ((10**6, 10**6), np.int64, 7)


@pytest.mark.parametrize(("axis", "commutes"), [(-1, True), (0, False)])
def test_an_axis_stops_operands_from_trading_places(axis, commutes, tmp_path):
    file = Legacy()
    file.declare("x")
    file.declare("y", shape=[2])
    file.op("elementwise_add", "z", X="x", Y="y", axis=axis)
    block = Block(file.load(tmp_path))
    assert block.dialect.commutes(block, block.ops()[0]) is commutes


def test_op_versions_come_from_the_file(tmp_path):
    file = Legacy()
    file.desc.op_version_map.pair.add(op_name="conv2d").op_version.version = 7
    block = Block(round_trip(file, tmp_path))
    assert block.dialect.op_versions(block) == {"conv2d": 7}


@pytest.mark.paddle
def test_a_bare_graph_gets_feeds_fetches_defaults_and_weights(tmp_path):
    build = Builder("paddle")
    x, w = build.var("x", "float32", (2, 3)), build.var("w", value=W)
    total, y = build.var("total"), build.var("y")
    build.op("elementwise_add", {}, [(("X", 0), x), (("Y", 0), w)], [(("Out", 0), total)])
    build.op("transpose2", {"axis": [1, 0]}, [(("X", 0), total)], [(("Out", 0), y)])
    graph = gl.load(saved_again(build.finish([x], [y, total]), tmp_path))
    assert op_types(graph) == ["feed", "elementwise_add", "transpose2", "fetch", "fetch"]
    transposed, plain = run(shuffle(graph, random.Random(0)), x=X)
    np.testing.assert_array_equal(transposed, (X + W).T)
    np.testing.assert_array_equal(plain, X + W)


@pytest.mark.paddle
def test_a_block_follows_a_replaced_value_even_to_a_name_that_it_hides(tmp_path):
    file = Legacy()
    file.feed("x")
    file.feed("flag", dtype="bool", shape=[1])
    file.declare("copy", "y")
    file.container("scope", 11)
    file.op("assign", "copy", X="x")
    file.enter()
    file.declare("x")
    file.op("tanh", "x", X="copy")
    file.op("elementwise_add", "y", X="x", Y="copy")
    outputs, inputs = {"Out": "y", "Scope": "scope"}, {"Cond": "flag", "Input": "copy"}
    file.op("conditional_block", outputs, **inputs, sub_block=file.leave())
    no_copy = gl.Rule("no_copy", pattern=lambda x: op.assign(x), replace=lambda x: x)
    result = gl.apply(file.fetch("y").load(tmp_path), no_copy).result
    assert "assign" not in op_types(result)
    np.testing.assert_allclose(run(result, x=X, flag=[True])[0], np.tanh(X) + X, rtol=1e-6)


def test_a_value_that_does_not_fit_its_attribute_is_named(tmp_path):
    file = Legacy()
    file.op("concat", "y", X="x", axis=0)
    graph = file.load(tmp_path)
    graph.nodes[gl.schedule(graph)[0]]["attrs"]["axis"] = "last"
    with pytest.raises(gl.GraphlabError, match="'axis' of concat takes INT"):
        dialect_of(graph).encode(graph)
