"""What saving does with a program that was edited by hand."""

import networkx as nx
import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.snapshot import is_edited
from tests.edits.hand_edits import op_data, program, var_data

PADDLES = [pytest.param(name, marks=pytest.mark.paddle) for name in ("paddle", "pir")]
CUSTOM = gl.Rule("custom", lambda x: op.Neg(x), lambda x: op["my::Neg"](x))


def loaded(tmp_path, graph=None):
    gl.save(graph or program("onnx"), tmp_path / "in.onnx")
    return gl.load(tmp_path / "in.onnx")


def with_custom_op(graph):
    graph.graph["opsets"]["my"] = 1
    trace = gl.apply(graph, CUSTOM)
    assert len(trace) == 1
    return trace.result


def narrow_weight(graph):
    var_data(graph, "w").update(value=np.zeros((3, 3), "f"), shape=(3, 3))


BAD = {
    "weight": (narrow_weight, "MatMul"),
    "no weight": (lambda g: var_data(g, "w").pop("value"), "'w' is used"),
    "dtype": (lambda g: var_data(g, "x").update(dtype="int32"), "MatMul"),
    "dtype class": (lambda g: var_data(g, "x").update(dtype=np.float32), "'dtype'"),
    "list in place": (lambda g: op_data(g, "Transpose")["attrs"]["perm"].append(2), "Transpose"),
    "in a block": (lambda g: op_data(g, "LeakyRelu")["attrs"].update(alpa=1.0), "'alpha'"),
    "attribute type": (lambda g: op_data(g, "Softmax")["attrs"].update(axis="last"), "'axis'"),
    "in a function": (
        lambda g: op_data(g.graph["functions"]["local::Twice"], "Add").update(op="And"),
        "And",
    ),
    "opset": (lambda g: g.graph["opsets"].update({"": 99}), "99"),
    "names": (lambda g: g.graph.update(outputs=("y",)), "node ids"),
    "only at run time": (lambda g: var_data(g, "target").update(value=np.array([4, 2])), "eshape"),
    "holds itself": (lambda g: op_data(g, "If")["blocks"].update(then_branch=g), "another block"),
}


@pytest.mark.parametrize("suffix", [".onnx", ".gl"])
@pytest.mark.parametrize(("edit", "cause"), BAD.values(), ids=BAD)
def test_a_bad_edit_is_refused(tmp_path, edit, cause, suffix):
    edit(graph := loaded(tmp_path))
    with pytest.raises(gl.GraphlabError, match=cause):
        gl.save(graph, tmp_path / f"out{suffix}")
    assert not (tmp_path / f"out{suffix}").exists()


@pytest.mark.parametrize(
    "launder",
    [
        lambda g: g.copy(),
        nx.MultiDiGraph,
        lambda g: gl.apply(g, "dce").result,
        lambda g: gl.apply(g, "dce", inplace=True).source,
        lambda g: gl.merge(g, []),
    ],
)
def test_no_copy_or_pass_hides_an_edit(tmp_path, launder):
    narrow_weight(graph := loaded(tmp_path))
    graph = launder(graph)
    with pytest.raises(gl.GraphlabError, match="MatMul"):
        gl.save(graph, tmp_path / "out.onnx")


@pytest.mark.parametrize("dialect", PADDLES)
def test_paddle_judges_its_programs(tmp_path, dialect):
    graph = program(dialect)
    var_data(graph, "w").update(value=np.ones((4, 3), "f"))
    gl.save(graph, tmp_path / "good.gl")
    narrow_weight(graph)
    with pytest.raises(gl.GraphlabError, match="Paddle cannot run"):
        gl.save(graph, tmp_path / "bad.gl")


@pytest.mark.parametrize("through_text", [False, True])
def test_an_edit_that_outdates_declared_shapes_is_saved(tmp_path, through_text):
    graph = loaded(tmp_path, gl.parse("input x: float32[2, 3]\ny = ReduceSum(Neg(Relu(x)))"))
    op_data(graph, "Relu").update(op="Transpose")
    if through_text:
        gl.save(graph, tmp_path / "m.gl")
        graph = gl.load(tmp_path / "m.gl")
    gl.save(graph, tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def test_a_model_that_was_off_takes_good_edits_only(tmp_path):
    graph = loaded(tmp_path, with_custom_op(program("onnx")))
    op_data(graph, "LeakyRelu")["attrs"]["alpha"] = 0.25
    gl.save(graph, tmp_path / "out.onnx")
    assert op_data(gl.load(tmp_path / "out.onnx"), "LeakyRelu")["attrs"] == {"alpha": 0.25}
    op_data(graph, "Softmax")["attrs"]["axes"] = 1
    with pytest.raises(gl.GraphlabError, match="no attribute 'axes'"):
        gl.save(graph, tmp_path / "out.onnx")


def test_a_rule_may_add_a_custom_op_after_a_good_edit(tmp_path):
    graph = loaded(tmp_path)
    op_data(graph, "LeakyRelu")["attrs"]["alpha"] = 0.25
    gl.save(with_custom_op(graph), tmp_path / "out.onnx")
    assert op_data(gl.load(tmp_path / "out.onnx"), "my::Neg")


@pytest.mark.parametrize("dialect", ["onnx", *PADDLES])
def test_what_no_hand_touched_is_not_judged(dialect):
    graph = program(dialect)
    trace = gl.apply(graph, "optimize")
    gl.stats(graph), gl.verify(trace), gl.to_text(trace.result)
    assert not any(map(is_edited, [graph, graph.copy(), trace.source, trace.result.copy()]))


def test_a_pass_never_reuses_the_id_of_a_node_added_by_hand():
    graph = program("onnx")
    graph.add_node(graph.graph["next_id"], kind="var", name="spare")
    gl.check(with_custom_op(graph))


def test_passes_refuse_a_cycle():
    graph = gl.parse("input x: float32[2]\ny = Neg(Relu(x))")
    (x,), (y,), relu = graph.graph["inputs"], graph.graph["outputs"], gl.schedule(graph)[0]
    graph.remove_edge(x, relu)
    graph.add_edge(y, relu, 0)
    with pytest.raises(gl.GraphlabError, match="on a cycle"):
        gl.apply(graph, "optimize")


def test_passes_refuse_two_values_at_one_port():
    graph = gl.parse("input x: float32[2]\ny = Neg(Relu(x))")
    graph.add_node("twin", kind="var", name="twin", dtype="float32", shape=(2,))
    graph.add_edge(gl.schedule(graph)[0], "twin", 0)
    with pytest.raises(gl.GraphlabError, match="two values at output port 0"):
        gl.apply(graph, "optimize")
