"""What a third party's dialect gets, when it is installed as any package is."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphlab as gl
from graphlab import op

MODEL = {
    "inputs": {"x": ["float32", [2, 3]]},
    "constants": {"w": ["float32", [[1, -2], [3, 4], [-5, 6]]], "one": ["float32", 1]},
    "ops": [
        ["permute", {"axes": [1, 0]}, ["x"], ["turned"]],
        ["relu", {}, ["turned"], ["positive"]],
        ["permute", {"axes": [1, 0]}, ["positive"], ["back"]],
        ["mul", {}, ["back", "one"], ["same"]],
        ["add", {}, ["w", "w"], ["twice"]],
        ["matmul", {}, ["same", "twice"], ["a"]],
        ["matmul", {}, ["same", "twice"], ["b"]],
        ["mean", {"dim": [1]}, ["a"], ["dead"]],
        ["add", {}, ["a", "b"], ["y"]],
    ],
    "outputs": ["y"],
}
DOUBLE = gl.Rule(
    "double",
    pattern=lambda x: op.add(x, x),
    replace=lambda x: op.mul(x, 2.0),
    where=lambda x: x.shape == (2, 2),
)


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A folder on `sys.path` that holds what `pip install` would leave."""
    folder = tmp_path / "site"
    info = folder / "tiny_format-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny-format\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[graphlab.dialects]\ntiny = tiny_format:DIALECT\n")
    (folder / "tiny_format.py").write_text(Path(__file__).with_name("tiny_format.py").read_text())
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.tiny"
    path.write_text(json.dumps(MODEL))
    return path


@pytest.fixture
def g(path):
    return gl.load(path)


def typed(*lines):
    return gl.parse("\n".join(["dialect tiny", "input x: float32[2, 3]", *lines]))


def ops(graph):
    return [graph.nodes[node]["op"] for node in gl.schedule(graph)]


def after(graph, *passes):
    """The ops that the passes leave, once NumPy has agreed that the result is the same."""
    trace = gl.apply(graph, *passes)
    assert gl.verify(trace).ok is True
    return ops(trace.result)


def test_load_and_save(g, tmp_path):
    gl.check(g)
    gl.save(g, tmp_path / "new/copy.tiny")
    assert json.loads((tmp_path / "new/copy.tiny").read_text()) == MODEL


def test_a_hand_edit_is_judged_by_the_op_table(g, tmp_path):
    g.nodes[gl.schedule(g)[1]]["attrs"] = {"slope": 1}
    with pytest.raises(gl.GraphlabError, match="relu has no attribute 'slope'"):
        gl.save(g, tmp_path / "edited.tiny")
    assert not (tmp_path / "edited.tiny").exists()


@pytest.mark.parametrize("text", ["{", "{}", "[]"])
def test_a_damaged_file_is_named(path, text):
    path.write_text(text)
    with pytest.raises(gl.GraphlabError, match=r"cannot read .*model\.tiny as a tiny model"):
        gl.load(path)


def test_a_rule_sees_inferred_shapes(g):
    assert gl.find(g, DOUBLE) == []
    merged = gl.apply(g, "cse").result
    assert [match.root.out().name for match in gl.find(merged, DOUBLE)] == ["y"]
    assert after(merged, DOUBLE)[-1] == "mul"


def test_explain(g):
    misses = gl.explain(g, DOUBLE)
    assert [miss.reason for miss in misses] == ["where", "same_value"]
    assert "'w'" in str(misses[0])


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("y = relu(mul(x, 1.0))", ["relu"]),
        ("y = relu(add(-0.0, x))", ["relu"]),
        ("y = relu(add(0.0, x))", ["add", "relu"]),  # it turns -0 into 0
        ("y = relu(relu(x))", ["relu"]),
        ("y = relu(clone(x))", ["relu"]),
        ("y = mul(x, 1.0)", ["clone"]),
        ("y = mul(x, 2.0)", ["mul"]),
    ],
)
def test_identities(line, left):
    assert after(typed(line), "simplify") == left


def test_dce(g):
    assert after(g, "dce") == [name for name in ops(g) if name != "mean"]


def test_cse():
    assert after(typed("y = add(relu(x), relu(x))"), "cse") == ["relu", "add"]


def test_constant_folding():
    g = typed("c = const float32[3] [1, -2, 3]", "y = mul(x, relu(add(c, c)))")
    result = gl.apply(g, "fold").result
    assert ops(result) == ["mul"]
    values = [np.asarray(d["value"]).tolist() for d in result.nodes.values() if "value" in d]
    assert values == [[2, 0, 6]]


def test_an_op_whose_kernel_fails_is_not_folded():
    trace = gl.apply(typed("c = const float32[3] 1", "y = mean(c)"), "fold")
    assert ops(trace.result) == ["mean"]
    assert "the runtime failed with TypeError" in trace.notes[0]


def test_layout():
    assert after(typed("y = relu(permute(x, axes=[0, 1]))"), "layout") == ["relu"]
    g = typed("y = permute(relu(permute(x, axes=[1, 0])), axes=[1, 0])")
    assert after(g, "layout") == ["relu"]


def test_optimize(g):
    assert after(g, "optimize") == ["relu", "matmul", "add"]


def test_stats():
    g = typed("w = const float32[3, 4] random", "y = relu(matmul(x, w))")
    stats = gl.stats(g)
    assert (stats.flops, stats.other_flops) == (2 * 2 * 3 * 4, 2 * 4)


def test_verify_catches_a_wrong_rule(g):
    wrong = gl.Rule("wrong", lambda x: op.relu(x), lambda x: x)
    assert gl.verify(gl.apply(g, wrong)).ok is False
    misfit = gl.Rule("misfit", lambda x: op.relu(x), lambda x: op.matmul(x, x))
    assert gl.verify(gl.apply(g, misfit)).ok is False


def test_diff(g):
    assert not gl.diff(g, g.copy())
    difference = gl.diff(g, gl.apply(g, "dce").result)
    assert {g.nodes[n].get("op") or g.nodes[n]["name"] for n in difference.removed} == {
        "mean",
        "dead",
    }
    assert not difference.added


def test_text():
    text = gl.to_text(typed("y = mean(relu(x), dim=[1])"), brief=True)
    assert text.splitlines()[-2:] == ["y: float32[2] = mean(y_relu, dim=[1])", "output y"]
    with pytest.raises(gl.GraphlabError, match="no attribute 'dims'; did you mean 'dim'"):
        typed("y = mean(x, dims=[1])")


def test_a_misspelt_op_gets_a_suggestion():
    misses = gl.explain(typed("y = relu(x)"), gl.Rule("typo", lambda x: op.matmull(x, x)))
    assert "did you mean 'matmul'" in str(misses[0])


def test_a_gl_file_holds_the_whole_model(g, tmp_path):
    gl.save(g, tmp_path / "model.gl")
    assert (tmp_path / "model.gl").read_text().startswith("graphlab 1 tiny\n")
    gl.save(gl.load(tmp_path / "model.gl"), tmp_path / "back.tiny")
    assert json.loads((tmp_path / "back.tiny").read_text()) == MODEL


def test_pictures(g, tmp_path):
    gl.draw(g, tmp_path / "model.svg")
    assert all(f">{name}<" in (tmp_path / "model.svg").read_text() for name in ops(g))
    step = gl.apply(g, "dce")[0]
    step.draw(tmp_path / "step.svg")
    assert "− mean<" in (tmp_path / "step.svg").read_text("utf-8")
    step.draw(tmp_path / "step.png")
    assert (tmp_path / "step.png").read_bytes().startswith(b"\x89PNG")


def test_report(g, tmp_path):
    gl.apply(g, "optimize").report(tmp_path / "report.html")
    assert "neutral_operand" in (tmp_path / "report.html").read_text()


def test_command_line(path, site, tmp_path):
    def run(*words):
        paths = os.pathsep.join([str(site), str(Path(gl.__file__).parents[1])])
        command = [sys.executable, "-m", "graphlab", *map(str, words)]
        env = os.environ | {"PYTHONPATH": paths}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    out = tmp_path / "out.tiny"
    run("optimize", path, "-o", out, "--verify")
    assert [row[0] for row in json.loads(out.read_text())["ops"]] == ["relu", "matmul", "add"]
    assert "= add(a, a)" in run("show", out)
