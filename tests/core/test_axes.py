"""Both spellings of an axis match, wherever the rank is proved."""

import pytest

import graphlab as gl
from graphlab import op

CASES = [
    ("Softmax(x, axis=3)", lambda x: op.Softmax(x, axis=-1), 1),
    ("Softmax(x)", lambda x: op.Softmax(x, axis=3), 1),
    ("Softmax(x, axis=2)", lambda x: op.Softmax(x, axis=-1), 0),
    ("Softmax(x, axis=3)", lambda x: op.Softmax(x, axis=gl.any_of(0, -1)), 1),
    ("Softmax(Reshape(x, sizes), axis=3)", lambda x: op.Softmax(x, axis=-1), 0),
    ("ReduceMean(x, axes=[2, 3])", lambda x: op.ReduceMean(x, axes=[-2, -1]), 1),
    ("ReduceMean(x, axes=[3])", lambda x: op.ReduceMean(x, [-1]), 1),
    ("ReduceMean(x, axes=[2])", lambda x: op.ReduceMean(x, [-1]), 0),
    ("Gather(x, sizes, axis=3)", lambda x, i: op.Gather(x, i, axis=-1), 1),
    ("OneHot(x, 2.0, [0.0, 1.0], axis=3)", lambda x, d, v: op.OneHot(x, d, v, axis=-1), 0),
    ("Concat(x, x, axis=3)", lambda x: op.Concat(x, x, axis=-1), 1),
    ("Unsqueeze(x, axes=[4])", lambda x: op.Unsqueeze(x, axes=[-1]), 1),
    ("Unsqueeze(x, axes=[3])", lambda x: op.Unsqueeze(x, axes=[-1]), 0),
    ("Reshape(x, shape=[3, 40])", lambda x: op.Reshape(x, shape=[-1, 40]), 0),
    (
        "Softmax(Softmax(x, axis=3))",
        lambda x, a: op.Softmax(op.Softmax(x, axis=a), axis=a),
        1,
    ),
]


@pytest.mark.parametrize(("text", "pattern", "count"), CASES)
def test_an_axis_matches_its_other_spelling(text, pattern, count):
    graph = gl.parse(f"input x: float32[2,3,4,5]\ninput sizes: int64[K]\ny = {text}")
    rule = gl.Rule("axis", pattern)
    assert len(gl.find(graph, rule)) == len(gl.find(graph, rule, "vf2")) == count
    assert gl.explain(graph, rule).matches == count


@pytest.mark.parametrize("dialect", ["paddle", "pir"])
def test_axes_in_paddle(dialect):
    graph = gl.parse(f"dialect {dialect}\ninput x: float32[2,3,4,5]\ny = softmax(x, axis=3)")
    rules = [gl.Rule("axis", lambda x, a=axis: op.softmax(x, axis=a)) for axis in (-1, -2)]
    assert [len(gl.find(graph, rule)) for rule in rules] == [1, 0]


def test_the_axis_at_which_paddle_aligns_operands_is_not_one():
    graph = gl.parse("dialect paddle\ninput x: float32[3,3]\ny = elementwise_add(x, x, axis=-1)")
    assert not gl.find(graph, gl.Rule("axis", lambda a, b: op.elementwise_add(a, b, axis=1)))
