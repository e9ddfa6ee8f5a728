"""A rewrite to one op on the match's inputs takes a short cut, which must change nothing."""

import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.edit.replace import Replacer
from tests.core.programs import lines, program

CASES = {
    "a chain": (
        {"body": "a = Neg(x); b = Abs(a); c = Neg(b); y = Abs(c)"},
        gl.Rule("r", lambda x: op.Abs(op.Neg(x)), lambda x: op.Abs(x)),
        ["b = Abs(x)", "y = Abs(b)"],
    ),
    "an input that is no longer read goes, with what made it": (
        {"body": "a = Mul(x, w); b = Max(x, a); y = Relu(b)", "weights": "float w = {0}"},
        gl.Rule("r", lambda x, a: op.Relu(op.Max(x, op.Mul(x, a))), lambda x: op.Relu(x)),
        ["y = Relu(x)"],
    ),
    "a value read twice": (
        {"body": "a = Exp(x); b = Neg(a); y = Mul(b, b)"},
        gl.Rule("r", lambda x: op.Mul(n := op.Neg(x), n), lambda x: op.Mul(x, x)),
        ["a = Exp(x)", "y = Mul(a, a)"],
    ),
    "an attribute": (
        {"body": "a = Relu(x); y = Elu(a)"},
        gl.Rule("r", lambda x: op.Elu(op.Relu(x)), lambda x: op.LeakyRelu(x, alpha=0.0)),
        ["y = LeakyRelu(x)"],
    ),
    "the order of effects is inherited": (
        {"body": "a = custom.First(x); b = custom.Second(x); c = custom.Third(x); y = Sum(a,b,c)"},
        gl.Rule("r", lambda x: op["custom::Second"](x), lambda x: op.Relu(x)),
        ["a = custom::First(x)", "b = Relu(x)", "c = custom::Third(x)", "y = Sum(a, b, c)"],
    ),
}


def contents(graph):
    """Ids aside, since a short cut that is taken back uses one up."""
    return gl.to_text(graph), sorted(str(key) for *_, key in graph.edges(keys=True))


@pytest.mark.parametrize("case", CASES)
def test_the_short_cut_gives_what_the_long_way_gives(case, monkeypatch):
    text, rule, expected = CASES[case]
    source = program(**text)
    short = gl.apply(source, rule)
    monkeypatch.setattr(Replacer, "collapse", lambda *_: False)
    long = gl.apply(source, rule)
    gl.check(short.result)
    assert lines(short.result) == expected
    assert contents(short.result) == contents(long.result)
    assert [step.removed for step in short] == [step.removed for step in long]
    assert contents(short.source) == contents(source)
