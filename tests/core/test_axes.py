"""Both spellings of an axis match, wherever the rank is proved."""

import pytest

import graphlab as gl
from graphlab import op

CASES = [
    ("LpNormalization(x, axis=3)", lambda x: op.LpNormalization(x, axis=-1), 1),
    ("LpNormalization(x)", lambda x: op.LpNormalization(x, axis=3), 1),
    ("LpNormalization(x, axis=2)", lambda x: op.LpNormalization(x, axis=-1), 0),
    ("LpNormalization(x, axis=3)", lambda x: op.LpNormalization(x, axis=gl.any_of(0, -1)), 1),
    ("LpNormalization(Reshape(x, sizes), axis=3)", lambda x: op.LpNormalization(x, axis=-1), 0),
    ("ReduceMean(x, axes=[2, 3])", lambda x: op.ReduceMean(x, axes=[-2, -1]), 1),
    ("ReduceMean(x, axes=[3])", lambda x: op.ReduceMean(x, [-1]), 1),
    ("ReduceMean(x, axes=[2])", lambda x: op.ReduceMean(x, [-1]), 0),
    ("Concat(x, x, axis=3)", lambda x: op.Concat(x, x, axis=-1), 1),
    ("Unsqueeze(x, axes=[4])", lambda x: op.Unsqueeze(x, axes=[-1]), 1),
    ("Unsqueeze(x, axes=[3])", lambda x: op.Unsqueeze(x, axes=[-1]), 0),
    ("Reshape(x, shape=[3, 40])", lambda x: op.Reshape(x, shape=[-1, 40]), 0),
    (
        "LpNormalization(LpNormalization(x, axis=3))",
        lambda x, a: op.LpNormalization(op.LpNormalization(x, axis=a), axis=a),
        1,
    ),
]


@pytest.mark.parametrize(("text", "pattern", "count"), CASES)
def test_an_axis_matches_its_other_spelling(text, pattern, count):
    graph = gl.parse(f"input x: float32[2,3,4,5]\ninput sizes: int64[K]\ny = {text}")
    rule = gl.Rule("axis", pattern)
    assert len(gl.find(graph, rule)) == len(gl.find(graph, rule, "vf2")) == count
    assert gl.explain(graph, rule).matches == count
