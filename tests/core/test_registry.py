"""Passes written by hand, their options and capabilities, plug-ins and files of rules."""

import importlib.metadata
import shutil

import pytest

import graphlab as gl
from graphlab import op
from tests.core.programs import assert_same_outputs, contents, lines, program


@gl.graph_pass
def to_max(edit, *, floor=0.0, seen=[]):  # noqa: B006 - each pass must get its own copy
    """Spell Relu as Max."""
    for relu in edit.find("Relu"):
        seen.append(relu.node)
        edit.replace({relu.out(): op.Max(relu.input(), floor)})


def test_a_hand_written_pass_gets_steps_like_any_rule():
    graph = gl.examples.mlp()
    trace = gl.apply(graph, to_max)
    assert [step.rule for step in trace] == ["to_max"] * 2
    assert_same_outputs(graph, trace.result)
    assert to_max().description == "Spell Relu as Max."
    assert to_max().options["seen"] == []


def test_a_step_is_all_or_nothing():
    outcomes = []

    def greedy(edit):
        neg, relu = edit.find()
        with edit.step("both") as outcome:
            edit.set_input(relu, 0, op.Identity(neg.out()))
            edit.remove(neg)
        outcomes.append(outcome)

    graph = program("n = Neg(x); y = Relu(n)")
    assert contents(gl.apply(graph, greedy).result) == contents(graph)
    assert not outcomes[0] and outcomes[0].declined.reason == "read_outside"


def test_inputs_and_attributes_can_be_set():
    def tidy(edit):
        (softmax,) = edit.find("Softmax")
        with edit.step("tidy"):
            edit.set_input(softmax, 0, softmax.input().producer.input())
            edit.set_attrs(softmax, axis=1)

    graph = program("i = Identity(x); y = Softmax(i)")
    (step,) = gl.apply(graph, tidy)
    assert lines(step.after) == ["y = Softmax(x)"]
    assert [step.after.nodes[node]["attrs"] for node in step.changed] == [{"axis": 1}]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda edit: 1 / 0, "ZeroDivisionError"),
        (lambda edit: edit.remove_node(edit.ops()[0]), "no op writes it"),
        (lambda edit: edit.graph.remove_node(edit.ops()[0]), "not through the editor"),
    ],
)
def test_a_pass_that_fails_is_named_and_the_graph_is_unchanged(body, message):
    def faulty(edit):
        body(edit)

    graph = gl.examples.mlp()
    before = contents(graph)
    with pytest.raises(gl.GraphlabError, match=f"the pass 'faulty' failed.*{message}"):
        gl.apply(graph, to_max, faulty, inplace=True)
    assert contents(graph) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: to_max(flor=1.0), "no option 'flor'; did you mean 'floor'"),
        (lambda: gl.passes.partition(), "needs the option 'supported'"),
        (lambda: gl.passes.layout(method=1), "takes str"),
        (lambda: gl.passes.optimise(), "did you mean 'optimize'"),
        (lambda: gl.apply(gl.examples.mlp(), "dec"), "did you mean 'dce'"),
        (lambda: gl.apply(gl.examples.mlp(), 3), "3 is not a rule"),
        (lambda: gl.apply("model.onnx", "dce"), "graphlab.load"),
        (lambda: gl.apply(gl.examples.mlp(), "dce", matcher="VF2"), "did you mean 'vf2'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(gl.GraphlabError, match=message):
        call()


FAILS, HOLDS = [("mul", ">=", 0), ("fc", "!=", 0)], [("mul", "<=", 1), ("fc", "==", 0)]


@pytest.mark.parametrize(
    ("capability", "problem"),
    [
        ([HOLDS], None),
        ([FAILS], "fc is at version 0, not != 0"),
        ([FAILS, HOLDS], None),
        ([[("op", ">=", 5)]], "op is at version 4, not >= 5"),
        ([[("op", ">=", 4), ("op", "==", 4)]], None),
        ([[("op", "!=", 4)]], "op is at version 4, not != 4"),
        ([], None),
        ([[]], None),
        (None, "p states no capability"),
    ],
)
def test_capabilities(capability, problem):
    assert gl.Pass("p", print, capability=capability).why_incompatible({"op": 4}) == problem


def test_a_pass_is_skipped_on_op_versions_that_it_does_not_know():
    old_only = gl.graph_pass(to_max.function, capability=[[("Relu", "<=", 6)]])
    trace = gl.apply(gl.examples.mlp(), old_only)
    assert len(trace) == 0
    assert trace.notes == ["to_max: skipped, because Relu is at version 14, not <= 6"]


RULE_FILE = """
import graphlab as gl
from graphlab import op

abs_neg = gl.Rule("abs_neg", lambda x: op.Abs(op.Neg(x)), lambda x: op.Abs(x))
"""


def test_a_file_of_rules_can_import_its_neighbour(tmp_path):
    (tmp_path / "neighbour_rules.py").write_text(RULE_FILE)
    (tmp_path / "rules.py").write_text("from neighbour_rules import abs_neg")
    assert [rule.name for rule in gl.load_rules(tmp_path / "rules.py")] == ["abs_neg"]


def test_an_entry_point_adds_a_pass(tmp_path, monkeypatch):
    (tmp_path / "their_rules.py").write_text(RULE_FILE)
    info = tmp_path / "theirs-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[graphlab.passes]\ntheirs = their_rules:abs_neg\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert len(gl.apply(program("n = Neg(x); y = Abs(n)"), "theirs")) == 1
    assert "theirs" in dir(gl.passes)
    rival = shutil.copytree(info, tmp_path / "rival-1.0.dist-info")
    (rival / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1.0\n")
    (rival / "entry_points.txt").write_text("[graphlab.passes]\ntheirs = rival:rule\n")
    importlib.metadata.MetadataPathFinder().invalidate_caches()
    with pytest.raises(gl.GraphlabError, match="'theirs' is registered more than once"):
        gl.passes.theirs()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_rules_from_a_python_file(tmp_path, encoding):
    (tmp_path / "rules.py").write_text(RULE_FILE, encoding=encoding, newline="\r\n")
    assert [rule.name for rule in gl.load_rules(tmp_path / "rules.py")] == ["abs_neg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "defines no gl.Rule"),
        ("\nx = (", r"rules.py:2: "),
        ("\n\nnope", "rules.py:3: NameError"),
    ],
)
def test_a_faulty_file_of_rules_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "rules.py").write_text(text)
    with pytest.raises(gl.GraphlabError, match=message):
        gl.load_rules(tmp_path / "rules.py")
