"""A third format gets the shared rules from a table of traits and a vocabulary."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab._support.plugins import BUILT_IN
from graphlab.ir.block import Block
from graphlab.ir.dialect import Dialect
from graphlab.ir.values import Op
from graphlab.ops.traits import Cast, Concat, Copy, Elementwise, MatMul, Reduction
from graphlab.passes.rules import formulas, layers

OPS = {
    "copy": Copy(),
    "cast": Cast(),
    "join": Concat(),
    "neg": Elementwise(involution=True),
    "relu": Elementwise(idempotent=True),
    **dict.fromkeys(("erf", "sigmoid", "sqrt", "rsqrt", "square"), Elementwise()),
    "add": Elementwise(neutral=0, commutative=True),
    "sub": Elementwise(neutral=0),
    "mul": Elementwise(neutral=1, commutative=True),
    "div": Elementwise(neutral=1),
    "mean": Reduction(),
    "linear": MatMul(),
}


class Toy(Dialect):
    name, suffix, ops = "toy_rules", ".toy", OPS
    load = save = None

    def signature(self, block, op_type):
        return None


DIALECT = Toy()


class Linear(layers.Layer):
    weight_axis, rank = 1, 2

    def __init__(self, linear):
        self.linear, self.weights = linear, linear.inputs[1]

    def bias(self):
        return self.linear.inputs[2].value.astype(np.float64)

    def rebuilt(self, weights, bias):
        return self.linear.like({1: weights, 2: bias})


class ToyVocabulary(layers.Vocabulary):
    add, subtract, multiply, divide = op.add, op.sub, op.mul, op.div
    erf, sigmoid, sqrt, rsqrt = op.erf, op.sigmoid, op.sqrt, op.rsqrt

    def power(self, x, exponent):
        return op.pow(x, exponent)

    def mean(self, x, axes):
        return op.mean(x, axes=axes, keepdims=True)

    def reduced_axes(self, mean, rank):
        return sorted(axis % rank for axis in mean.attr("axes"))

    def layer(self, match):
        return Linear(match[0])

    def batch_norm(self, x, scale, bias, mean, var):
        return op.batch_norm(x, scale, bias, mean, var)

    def norm_settings(self, norm, rank):
        return 1, 0.0


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(BUILT_IN["dialects"], "toy_rules", f"{__name__}:DIALECT")


def rewritten(body, passes):
    text = f"""
        dialect toy_rules
        input x: float32[N, 2]
        zero = const float32[] 0
        half = const float32[] 0.5
        one = const float32[] 1
        root = const float32[] 1.4142135
        ones = const float32[2] [1, 1]
        cube = const float32[1, 1, 1] [1]
        gain = const float32[2] [2, 6]
        spread = const float32[2] [1, 4]
        w = const float32[2, 2] [1, 2, 3, 4]
        {body}
        output y
    """
    block = Block(gl.apply(gl.parse(text), passes).result)
    return [Op(block, node) for node in block.ops()]


@pytest.mark.parametrize(
    ("inner", "left"),
    [
        ("copy(join(x, axis=0))", ""),
        ("neg(neg(x))", ""),
        ("relu(relu(x))", "relu"),
        ("mul(ones, sub(x, zero))", ""),
        ('cast(cast(x, to="float64"), to="float32")', ""),
        ('cast(x, to="float32")', ""),
        ("join(x, x, axis=0)", "join"),
        ("div(one, x)", "div"),
        ("mul(x, cube)", "mul"),
        ("div(one, add(x, zero))", "add div"),
        ('cast(cast(x, to="float16"), to="float32")', "cast cast"),
    ],
)
def test_a_table_of_traits_gives_the_identity_rules(inner, left):
    found = rewritten(f"y = erf({inner})", "simplify")
    assert [each.type for each in found] == [*left.split(), "erf"]


def test_they_run_alone_by_name():
    assert len(rewritten("y = erf(neg(neg(x)))", "double_negation")) == 1


def standardized(x, axis=-1):
    return f"mul({x}, rsqrt(add(mean(mul({x}, {x}), axes=[{axis}], keepdims=true), half)))"


def norm(x, axis, epsilon, *parameters):
    return op.fused(x, *parameters, axis=axis, epsilon=epsilon)


CENTRED = "c = sub(x, mean(x, axes=[1], keepdims=true))\n"
NORMED = {"axis": -1, "epsilon": 0.5}


@pytest.mark.parametrize(
    ("spec", "fused", "body", "attrs"),
    [
        (formulas.silu, op.fused, "y = mul(sigmoid(x), x)", {}),
        (formulas.gelu, op.fused, "y = mul(mul(x, add(erf(div(x, root)), one)), half)", {}),
        (formulas.rms_norm, norm, f"y = mul({standardized('x')}, gain)", NORMED),
        (
            formulas.layer_norm,
            norm,
            f"{CENTRED}y = add(mul({standardized('c')}, gain), one)",
            NORMED,
        ),
        (formulas.silu, op.fused, "y = mul(sigmoid(x), neg(x))", None),
        (formulas.rms_norm, norm, f"y = mul({standardized('x', 0)}, gain)", None),
    ],
)
def test_a_vocabulary_gives_the_formulas(spec, fused, body, attrs):
    found = rewritten(body, spec(ToyVocabulary(), fused).rule())
    assert [each.attrs for each in found if each.type == "fused"] == [attrs] * (attrs is not None)
    assert attrs is None or len(found) == 1


def test_a_vocabulary_gives_batch_norm_folding():
    rule = layers.fold_batch_norm(ToyVocabulary(), op.linear).rule()
    (linear,) = rewritten("y = batch_norm(linear(x, w, ones), gain, ones, gain, spread)", rule)
    assert [value.value.tolist() for value in linear.inputs[1:]] == [[[2, 6], [6, 12]], [-1, -14]]
