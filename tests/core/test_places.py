"""Rewrites at chosen places: `gl.apply(g, match)` and `gl.at`."""

import pytest

import graphlab as gl
from graphlab import op
from tests.core.programs import contents, lines, program

TWICE = gl.Rule("twice", lambda x: op.Relu(op.Relu(x)), lambda x: op.Abs(x))
CHAIN = "a = Relu(x); b = Relu(a); c = Relu(b); y = Relu(c)"


@pytest.mark.parametrize("matcher", ["anchored", "vf2"])
def test_one_match_is_one_step(matcher):
    graph = program(CHAIN)
    before = contents(graph)
    trace = gl.apply(graph, gl.find(graph, TWICE, matcher)[1], matcher=matcher)
    assert lines(trace.result) == ["a = Relu(x)", "c = Abs(a)", "y = Relu(c)"]
    assert [step.definition for step in trace] == [TWICE] and contents(graph) == before


def test_a_match_outlasts_rewrites_elsewhere():
    graph = program(CHAIN)
    first, middle, last = gl.find(graph, TWICE)
    assert lines(gl.apply(graph, [last, first]).result) == ["b = Abs(x)", "y = Abs(b)"]
    later = gl.apply(graph, first).result
    assert lines(gl.apply(later, last, "dce").result) == ["b = Abs(x)", "y = Abs(b)"]
    with pytest.raises(gl.GraphlabError, match="at 'c' is not in this program"):
        gl.apply(later, middle)
    with pytest.raises(gl.GraphlabError, match="an earlier rewrite"):
        gl.apply(graph, [first, middle], inplace=True)
    assert len(lines(graph)) == 4


def test_a_match_is_judged_again():
    graph = program(CHAIN)
    with pytest.raises(gl.GraphlabError, match=r"'a' is .* would be lost"):
        gl.apply(graph, gl.find(graph, TWICE)[0], keep=["a"])
    with pytest.raises(gl.GraphlabError, match="not in this program"):
        gl.apply(gl.examples.mlp(), gl.find(graph, TWICE)[0])
    with pytest.raises(gl.GraphlabError, match="has no `replace`"):
        gl.apply(graph, gl.find(graph, gl.Rule("relu", lambda x: op.Relu(x)))[0])


def test_a_match_inside_a_branch():
    branch = "g{0} () => (float[2,2] r{0}) {{ t{0} = Relu(x); r{0} = Relu(t{0}) }}".format
    body = f"y = If <then_branch = {branch(1)}, else_branch = {branch(2)}> (c)"
    graph = program(body, "float[2,2] x, bool c")
    first, second = gl.find(graph, TWICE)
    assert gl.find(gl.apply(graph, second).result, TWICE)[0].nodes == first.nodes
    assert len(gl.find(graph, TWICE)) == 2


def test_a_number_tells_apart_the_fits_at_one_value():
    graph = program("a = Neg(x); b = Neg(z); y = Add(a, b)", "float[2,2] x, float[2,2] z")
    rule = gl.Rule("sub", lambda p, q: op.Add(p, op.Neg(q)), lambda p, q: op.Sub(p, q))
    results = [lines(gl.apply(graph, gl.at(rule, place)).result)[-1] for place in ("y", ("y", 1))]
    assert results == ["y = Sub(a, z)", "y = Sub(b, x)"]
    assert [lines(gl.apply(graph, m).result)[-1] for m in gl.find(graph, rule)] == results


@pytest.mark.parametrize(
    ("rule", "place", "problem"),
    [
        ("gemm", "fc11", "did you mean 'fc1'"),
        ("gemm", "relu1", "does not fit at 'relu1'"),
        ("gemm", 3, "a place is the name of a value"),
        ("dce", "fc1", "is a pass, not a rule"),
    ],
)
def test_a_wrong_place(rule, place, problem):
    with pytest.raises(gl.GraphlabError, match=problem):
        gl.apply(gl.examples.mlp(), gl.at(rule, place))
