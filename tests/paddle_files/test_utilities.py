"""Merging, a block's inputs and outputs, its dependencies, and dumps."""

import re

import numpy as np
import pytest
from google.protobuf import text_format

import graphlab as gl
from graphlab.dialects.paddle.files.proto import decode_op
from graphlab.dialects.paddle.files.schema import ProgramDesc
from graphlab.ir.block import Block
from tests.paddle_files.files import Legacy, W, X, content, op_types, run, saved_again

OPS = {
    "onnx": {"relu": "Relu", "tanh": "Tanh", "add": "Add"},
    "paddle": {"relu": "relu", "tanh": "tanh", "add": "elementwise_add"},
    "pir": {"relu": "relu", "tanh": "tanh", "add": "add"},
}
every_format = pytest.mark.parametrize("dialect", OPS)


def program(dialect, *lines):
    return gl.parse("\n".join([f"dialect {dialect}", *lines]).format(**OPS[dialect]))


def names(graph, role):
    return [graph.nodes[var]["name"] for var in graph.graph[role]]


def chain(dialect):
    weight = f"w = const float32[2, 3] {W.tolist()}"
    return [
        program(dialect, "input x: float32[2, 3]", weight, "t = {add}(x, w)", "h = {relu}(t)"),
        program(dialect, "input h: float32[2, 3]", weight, "t = {tanh}(h)", "y = {add}(t, w)"),
        program(dialect, "input y: float32[2, 3]", "input x: float32[2, 3]", "z = {add}(y, x)"),
    ]


@every_format
@pytest.mark.paddle
@pytest.mark.parametrize("append", [True, False])
def test_a_merged_program_runs(dialect, append, tmp_path):
    first, second, third = parts = chain(dialect)
    texts = list(map(gl.to_text, parts))
    merged = gl.merge(first, [second, third]) if append else gl.merge(third, [first, second], False)
    gl.check(merged)
    assert list(map(gl.to_text, parts)) == texts
    assert (names(merged, "inputs"), names(merged, "outputs")) == (["x"], ["h", "y", "z"])
    h = np.maximum(X + W, 0)
    expected = [h, np.tanh(h) + W, np.tanh(h) + W + X]
    np.testing.assert_allclose(run(gl.load(saved_again(merged, tmp_path)), x=X), expected, 1e-5)


@every_format
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["input h: float32[6]", "y = {tanh}(h)"], "shape of 'h'"),
        (["input x: float64[2, 3]", "y = {tanh}(x)"], "dtype of 'x'"),
        (["input w: float32[2, 3]", "y = {tanh}(w)"], "persistable flag of 'w'"),
        ([f"w = const float32[2, 3] {X.tolist()}", "y = {tanh}(w)"], "'w' has different values"),
    ],
)
def test_a_conflict_is_named(dialect, lines, cause):
    with pytest.raises(gl.GraphlabError, match=cause):
        gl.merge(chain(dialect)[0], [program(dialect, *lines)])


def test_what_cannot_be_merged(tmp_path):
    first = chain("paddle")[0]
    for dst, sources, cause in [
        (None, [first], "expected a program"),
        (first, [first, chain("onnx")[0]], "source 2 is in the onnx format"),
        (first, [first, nested().load(tmp_path)], "source 2 has more than one block"),
    ]:
        with pytest.raises(gl.GraphlabError, match=cause):
            gl.merge(dst, sources)


def test_op_order_and_bare_declarations(tmp_path):
    graphs = []
    for name in ("dst", "s1", "s2"):
        file = Legacy()
        file.op(name, f"{name}_out", X="shared")
        graphs.append(file.load(tmp_path, name))
    assert op_types(gl.merge(graphs[0], graphs[1:])) == ["dst", "s1", "s2"]
    prepended = gl.merge(graphs[0], graphs[1:], append=False)
    assert op_types(prepended) == ["s1", "s2", "dst"]
    declared = {var.name for var in content(saved_again(prepended, tmp_path)).blocks[0].vars}
    assert declared == {"feed", "fetch", "shared", "dst_out", "s1_out", "s2_out"}


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
def test_two_programs_may_use_one_name_for_their_outputs(dialect, tmp_path):
    parts = [program(dialect, "input x: float32[2, 3]", f"y = {f}(x)") for f in ("relu", "tanh")]
    first, second = (gl.load(saved_again(part, tmp_path)) for part in parts)
    merged = gl.load(saved_again(gl.merge(first, second), tmp_path))
    np.testing.assert_allclose(run(merged, x=X), [np.maximum(X, 0), np.tanh(X)], 1e-6)


def nested():
    """Doubles `total` twice in a branch in a loop. Neither op lists what its block uses."""
    file = Legacy()
    file.feed("x")
    file.declare("total")
    file.declare("i", "limit", shape=[1])
    file.declare("go", dtype="bool", shape=[1])
    file.container("steps", 11)
    file.op("assign", "total", X="x")
    file.op("fill_constant", "i", shape=[1], value=0.0)
    file.op("fill_constant", "limit", shape=[1], value=3.0)
    file.op("less_than", "go", X="i", Y="limit")
    file.enter()
    file.container("scope", 11)
    file.op("increment", "i", X="i")
    file.op("less_than", "go", X="i", Y="limit")
    file.enter()
    file.declare("twice")
    file.op("elementwise_add", "twice", X="total", Y="total")
    file.op("assign", "total", X="twice")
    slots = {"Out": "", "Scope": "scope"}
    file.op("conditional_block", slots, Cond="go", is_scalar_condition=True, sub_block=file.leave())
    slots = {"Out": "i", "StepScopes": "steps"}
    file.op("while", slots, Condition="go", X="x", is_test=True, sub_block=file.leave())
    return file.fetch("total")


def test_block_io_of_legacy_blocks(tmp_path):
    graph = nested().load(tmp_path)
    (body,) = graph.nodes[Block(graph).owners()[0]]["blocks"].values()
    expected = (["go", "i", "limit"], ["go", "i"])
    assert gl.block_io(graph, 1) == gl.block_io(graph, body) == gl.block_io(body) == expected
    assert gl.block_io(graph, 2) == (["total"], ["total"])
    assert gl.block_io(graph).outputs == ["go", "i", "limit", "steps", "total", "x"]
    with pytest.raises(gl.GraphlabError, match="3 blocks"):
        gl.block_io(graph, 3)


@pytest.mark.parametrize(
    ("dialect", "owner", "blocks"),
    [("onnx", "If", ["then_branch", "else_branch"]), ("pir", "pd_op.if", ["then", "else"])],
)
def test_block_io_of_other_formats(dialect, owner, blocks):
    lines = ["input x: float32[2]", "input c: bool[1]", "h = {relu}(x)", f"y = {owner}(c)"]
    lines += [f"  {blocks[0]}:", "    a = {add}(x, h)", "    output a"]
    lines += [f"  {blocks[1]}:", "    b = {tanh}(h)", "    output b"]
    graph = program(dialect, *lines)
    assert gl.block_io(graph) == (["c", "h", "x"], ["h", "y"])
    assert [gl.block_io(graph, n) for n in (1, 2)] == [(["h", "x"], []), (["h"], [])]


@pytest.mark.paddle
def test_dependencies_are_appended_once_and_the_program_runs(tmp_path):
    repaired = gl.add_block_dependencies(nested().load(tmp_path))
    saved = content(saved_again(repaired, tmp_path))
    loop, branch = decode_op(saved.blocks[0].ops[-2]), decode_op(saved.blocks[1].ops[-1])
    assert (branch.inputs["Input"], branch.outputs["Out"]) == (["total"], ["total"])
    assert loop.inputs["X"] == ["x", "go", "i", "limit", "total"]
    assert loop.outputs["Out"] == ["i", "go", "total"]
    assert content(saved_again(gl.add_block_dependencies(repaired), tmp_path)) == saved
    np.testing.assert_array_equal(run(repaired, x=X)[0], 4 * X)


def test_an_unknown_block_op_gets_a_warning_and_its_body_is_repaired(tmp_path):
    file = nested()
    file.desc.blocks[0].ops[-2].type = "my_loop"
    with pytest.warns(UserWarning, match="my_loop"):
        saved = content(saved_again(gl.add_block_dependencies(file.load(tmp_path)), tmp_path))
    assert saved.blocks[0] == file.desc.blocks[0]
    assert decode_op(saved.blocks[1].ops[-1]).inputs["Input"] == ["total"]


def test_a_dump_is_protobuf_text_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.time", lambda: 1700000000.5)
    graph = nested().load(tmp_path)
    first, second = gl.dump(graph, "net"), gl.dump(graph, "net")
    assert (first.name, second.name) == ("net_1700000000.proto", "net_1700000000_2.proto")
    assert "dims: [2, 3]" in first.read_text()
    assert text_format.Parse(second.read_text(), ProgramDesc()) == nested().desc
    assert re.search('op_type: "Relu"', gl.dump(chain("onnx")[0]).read_text())
    with pytest.raises(gl.GraphlabError, match="cannot write"):
        gl.dump(graph, folder="absent")
