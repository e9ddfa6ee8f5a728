"""From example to rule: a cut pattern prints as the source of a rule that finds it again."""

import pytest

import graphlab as gl
from graphlab import op
from tests.core.programs import maker_of, program


def rule_of(pattern):
    return eval(str(pattern), {"gl": gl, "op": op})


def test_the_source_of_a_layer_norm():
    graph = gl.examples.transformer(2)
    parts = ".mean .centred .squares .variance .padded .spread .unit .scaled"
    pattern = gl.cut_pattern(graph, [f"layer0.norm1{part}" for part in [*parts.split(), ""]])
    assert pattern.params == ("x", "gamma", "beta")
    assert str(pattern).splitlines()[:3] == [
        "gl.Rule(  # 4 matches",
        '    "reducemean_sub_to_add",',
        "    pattern=lambda x, gamma, beta: op.Add(",
    ]
    assert "(sub_out := op.Sub(x, op.ReduceMean(x, [-1])))" in str(pattern)
    assert len(gl.find(graph, rule_of(pattern))) == 4
    shown = pattern._repr_mimebundle_()["text/plain"]
    assert shown == repr(pattern) == str(pattern.copy()) == gl.to_text(pattern).rstrip()


def test_numbers_must_be_equal_and_weights_need_not():
    weights = "float two = {2}, float three = {3}, float[2] v = {1, 2}, float[2] w = {3, 4}"
    body = "a = Mul(x, two); b = Add(a, v); c = Mul(b, two); d = Add(c, w)"
    graph = program(f"{body}; e = Mul(d, three); y = Add(e, w)", weights=weights)
    pattern = gl.cut_pattern(graph, [maker_of(graph, "a"), maker_of(graph, "b")])
    assert "lambda x, bias: op.Add(op.Mul(x, 2.0), bias)" in str(pattern)
    assert len(gl.find(graph, rule_of(pattern))) == 2


@pytest.mark.parametrize(
    ("body", "made"),
    [
        ("a, b = Split<axis=1, num_outputs=2>(x); c = Neg(b); y = Concat<axis=1>(c, a)", "ac"),
        ("a = Relu(x); b = Neg(a); y = Add(a, b)", "ab"),
        ("a = Relu(x); b = Neg(x); y = Add(a, b)", "ab"),
        ("c = Constant<value=float {1e-12}>(); y = Add(x, c)", "cy"),
        ("c = Constant<value=float {-inf}>(); y = Max(x, c)", "y"),
        ("s = Shape(x); y = ConstantOfShape<value=float[1] {0.1}>(s)", "sy"),
        ('gl = Neg(x); a = custom.Odd<text="it\'s \\"so\\"">(gl); y = Clip(a, , gl)', "ay"),
    ],
)
def test_a_source_finds_the_ops_that_it_was_cut_from(body, made):
    graph = program(body)
    ops = [maker_of(graph, name) for name in made]
    (match,) = gl.find(graph, rule_of(gl.cut_pattern(graph, ops)))
    assert set(match.nodes) == {n for n in ops if graph.nodes[n]["op"] != "Constant"}


def test_ops_with_nothing_in_common_are_not_counted():
    assert "not connected" in str(gl.cut_pattern(gl.examples.mlp(), ["relu1", "relu2"]))


def test_a_misspelt_op():
    with pytest.raises(gl.GraphlabError, match="did you mean 'relu1'"):
        gl.cut_pattern(gl.examples.mlp(), ["relu11"])
