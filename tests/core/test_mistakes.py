"""Mistakes that people make in a rule end in a message, never in a wrong model."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from tests.core.programs import assert_same_outputs, program

SCALED = program("y = Mul(x, c)", weights="float c = {1}")


@pytest.mark.parametrize(
    "where", [lambda c: c != 1, lambda c: c == 1.0, lambda c: np.all(c), lambda c: c * 2 > 0]
)
def test_a_value_taken_for_its_elements_is_an_error_with_the_place(where):
    rule = gl.Rule("r", lambda x, c: op.Mul(x, c), lambda x: x, where)
    with pytest.raises(gl.GraphlabError, match=r"its \.value \(test_mistakes.py:\d+\)"):
        gl.apply(SCALED, rule)


def test_the_elements_of_a_computed_value_do_not_pass_for_an_omitted_input():
    rule = gl.Rule(
        "r", lambda x, w, b: op.Add(op.MatMul(x, w), b), lambda x, w, b: op.Gemm(x, w, b.value)
    )
    graph = program("t = MatMul(x, x); y = Add(t, x)")
    assert len(gl.apply(graph, rule)) == 0
    assert "'x' is not a constant" in str(gl.explain(graph, rule)[0])


@pytest.mark.parametrize(
    ("replace", "words"),
    [
        (lambda x: op.Identiti(x), "did you mean 'Identity'"),
        (lambda x: op.Relu(x, x), "has 2 inputs, but takes at most 1"),
        (lambda x: op.Add(x), "needs its input 'B'"),
        (lambda x: op.Concat(x), "needs its attribute 'axis'"),
        (lambda x: op["other::Gelu"](x), "g.graph['opsets']"),
    ],
)
def test_an_invalid_replacement_is_skipped_with_a_note(replace, words):
    trace = gl.apply(SCALED, gl.Rule("r", lambda x: op.Mul(x, 1.0), replace))
    assert len(trace) == 0 and words in trace.notes[0]


@pytest.mark.parametrize("to", [lambda x: np.float32, lambda x: x.dtype, lambda x: "float32"])
def test_an_element_type_may_be_spelled_as_in_numpy(to):
    rule = gl.Rule("r", lambda x: op.Mul(x, 1.0), lambda x: op.Cast(x, to=to(x)))
    assert_same_outputs(SCALED, gl.apply(SCALED, rule)[0].after)


@pytest.mark.parametrize(
    ("dialect", "pattern", "words"),
    [
        ("paddle", lambda x, y: op.Add(op.relu(x), y), "where the pattern has Add"),
        ("paddle", lambda x, y: op.elementwise_add(x=x, y=y), "did you mean 'X'"),
        (
            "pir",
            lambda x, y: op.other_add(X=op.relu(x), Y=y),
            "where the pattern has pd_op.other_add",
        ),
    ],
)
def test_another_formats_spelling_is_a_miss(dialect, pattern, words):
    add = "add" if dialect == "pir" else "elementwise_add"
    graph = gl.parse(f"dialect {dialect}\ninput x: float32[2]\ny = {add}(relu(x), x)")
    assert words in str(gl.explain(graph, gl.Rule("r", pattern))[0])


def test_a_rule_without_a_name_and_an_op_taken_for_a_list():
    with pytest.raises(gl.GraphlabError, match="needs a name"):
        gl.Rule(lambda x: op.Relu(x), lambda x: op.Abs(x))
    with pytest.raises(gl.GraphlabError, match=r"\.outs\(n\)"):
        gl.Rule("r", lambda x: op.Split(x)[0])


@pytest.mark.parametrize("ask", [gl.verify, gl.diff, lambda _, broken: gl.stats(broken)])
def test_a_graph_broken_by_hand_is_named_as_such(ask):
    broken = SCALED.copy()
    broken.remove_node(broken.graph["outputs"][0])
    with pytest.raises(gl.GraphlabError, match="listed in the outputs"):
        ask(SCALED, broken)


def chained(array):
    return (
        np.array([array, array])  # on two lines, so that the failing call does not show its object
        .sum()
    )  # fmt: skip


@pytest.mark.parametrize(
    "use",
    [
        lambda array: 1 / array,
        lambda array: array.T,
        float,
        chained,
        lambda array: np.array([array]) * 2,
    ],
)
def test_computing_with_a_value_that_is_no_constant_declines(use):
    rule = gl.Rule("r", lambda x, c: op.Div(x, c), lambda x, c: op.Mul(x, use(c.value)))
    graph = program("y = Div(x, x)")
    assert len(gl.apply(graph, rule)) == 0
    assert "'x' is not a constant" in str(gl.explain(graph, rule)[0])


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x * 2,
        lambda x: x.T,
        lambda x: "text".NoneType,
        lambda x: len(5),
        lambda x: np.sqrt(x.rank + "1"),
    ],
)
def test_a_slip_next_to_a_value_that_is_no_constant_is_still_an_error(slip):
    rule = gl.Rule("r", lambda x: op.Neg(x), lambda x: x, lambda x: x.value is None and slip(x))
    with pytest.raises(gl.GraphlabError, match="rule 'r' failed"):
        gl.apply(program("y = Neg(x)"), rule)


def test_a_type_error_that_may_come_from_a_value_that_is_no_constant_is_noted():
    rule = gl.Rule("r", lambda x: op.Neg(x), lambda x: x, lambda x: len(x.value))
    (note,) = gl.apply(program("t = Neg(x); y = Neg(t)"), rule).notes
    assert "has no len() (test_mistakes.py:" in note


def test_a_misspelt_question_gets_the_nearest_one():
    rule = gl.Rule("r", lambda x: op.Relu(x), lambda x: x, where=lambda x: x.rnak == 2)
    with pytest.raises(gl.GraphlabError, match="did you mean 'rank'"):
        gl.apply(gl.examples.mlp(), rule)


def test_fuse_stands_for_its_rules_in_a_search():
    assert [match.rule.name for match in gl.find(gl.examples.mlp(), "fuse")] == ["gemm"] * 3
