"""Malformed ops and hostile names in a file that loads."""

import os
import subprocess
import sys

import onnx
import pytest
from onnx import helper

import graphlab as gl

NASTY = "a\x1b[2J\x07\r\u202e\nforged[bold]"
ODD_VALUES = [None, "text", -1, [1.5]]


def model(nodes, name="x", dims=(1, 2, 4), opset=23):
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, dims) for n in (name, "y"))
    graph = helper.make_graph(nodes, "g", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


@pytest.mark.parametrize("value", ODD_VALUES, ids=repr)
@pytest.mark.parametrize("operands", [0, 1, 3])
def test_stats_takes_every_op_with_any_attributes_and_operands(value, operands):
    for schema in onnx.defs.get_all_schemas():
        for names in (
            [[]] if value is None else [list(schema.attributes), [*schema.attributes][-1:]]
        ):
            attrs = dict.fromkeys(names, value)
            odd = helper.make_node(schema.name, ["x"] * operands, ["t"], **attrs)
            stats = gl.stats(gl.load(model([odd, helper.make_node("Relu", ["t"], ["y"])])))
            assert stats.ops == 2 and stats.flops >= 0 and schema.name in str(stats)


def nasty(last):
    first = helper.make_node(NASTY, [NASTY], [f"{NASTY}2"], NASTY, **{NASTY: NASTY})
    return model([first, helper.make_node(last, [f"{NASTY}2"], ["y"])], NASTY, [NASTY])


def assert_harmless(text):
    assert all(line.isprintable() and not line.startswith("forged") for line in text.split("\n"))


def test_control_characters_are_spelt_out():
    graph, other = gl.load(nasty("Relu")), gl.load(model([helper.make_node("Neg", ["x"], ["y"])]))
    rule = gl.Rule("twice", lambda x: gl.op.Relu(gl.op.Relu(x)), lambda x: x)
    anything = gl.Rule("drop", lambda x: gl.op.Relu(gl.op[NASTY](x)), lambda x: x)
    with pytest.raises(gl.GraphlabError) as error:
        gl.stats(graph, dims={"N": 1})
    misses, trace = gl.explain(graph, rule), gl.apply(graph, anything)
    shown = [gl.stats(graph), gl.diff(graph, other), gl.verify(graph, graph), error.value, misses]
    shown += [*misses, gl.to_text(graph), *gl.find(graph, anything)]
    assert all("x1b" in str(each) or "u001b" in str(each) for each in shown)
    for each in [*shown, gl.verify(graph, other), trace, *trace, *trace.notes]:
        assert_harmless(str(each))
        assert_harmless(repr(each))


def test_the_command_line_prints_them_as_text(tmp_path):
    onnx.save(nasty("Relu"), path := tmp_path / "m.onnx")
    command = [sys.executable, "-m", "graphlab", "stats", path]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONUTF8": "1"})
    assert "forged[bold]" in done.stdout.decode()
    assert_harmless(done.stdout.decode().replace(os.linesep, "\n"))
