"""The simplifying rules, each with the near misses that other optimisers get wrong."""

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from graphlab.dialects.onnx.files.tensors import ExternalWeight
from tests.onnx_passes.texts import check, check_declined, ops, parse

X = "input x: float32[N, 4]"
SEQUENCE = "input x: float32[N, S, 6]"


def ints(**values):
    return "\n".join(f"{name} = const int64{list(np.shape(n))} {n}" for name, n in values.items())


CONSTANTS = ints(first=[0], second=[1], last=[-1], far=[2**62], front=[-(2**62)], three=[3]) + (
    """
zero = const float32[] 0.0
one = const float32[] 1.0
six = const float32[] 6.0
minus = const float32[] -2.0
almost_one = const float32[] 1.00001
deep_zero = const float32[1, 1, 1] [[[0.0]]]
row_of_ones = const float32[4] [1.0, 1.0, 1.0, 1.0]
tall_zeros = const float32[3, 1] [[0.0], [0.0], [0.0]]
yes = const bool[] true
"""
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Dropout(Identity(x))", ""),
        ("Pow(Div(Mul(row_of_ones, Sub(Add(zero, x), zero)), one), one)", ""),
        ("Sub(zero, x)", None),
        ("Div(one, x)", None),
        ("Mul(x, almost_one)", None),
        ("Add(x, deep_zero)", None),
        ("Add(x, tall_zeros)", None),
        ("Neg(Neg(x))", ""),
        ("Relu(Relu(Relu(x)))", "Relu"),
        ("Where(yes, x, zero)", ""),
        ("Where(yes, zero, x)", None),
        ('Cast(Cast(x, to="float64"), to="float32")', ""),
        ('Cast(Cast(x, to="int32"), to="float32")', None),
        ('Cast(Cast(x, to="float16"), to="float32")', None),
        ("CastLike(x, one)", ""),
        ("Clip(Relu(x), minus, six)", "Clip"),
        ("Relu(Clip(x, _, minus))", "Clip"),
        ("Clip(Clip(x, minus, zero), one, six)", "Clip"),
        ("Relu(Clip(x, six, one))", None),
        ("Slice(x, first, far, first)", ""),
        ("Slice(x, first, three, first)", None),
        ("Slice(x, last, front, second, last)", None),
        ("Slice(Slice(x, first, three, first), second, far, last)", "Slice"),
        ("Slice(Slice(x, first, three, second), second, far, last)", None),
        ("Reshape(x, Shape(x))", ""),
        ("Expand(x, Shape(x))", ""),
        ("Squeeze(Unsqueeze(x, second), second)", ""),
        ("Squeeze(Unsqueeze(x, second))", None),
        ("Unsqueeze(Unsqueeze(x, first), last)", "Unsqueeze"),
        ("Unsqueeze(ReduceSum(x, last, keepdims=0), second)", "ReduceSum"),
        ("Unsqueeze(ReduceSum(x, last, keepdims=0), first)", None),
        ("Concat(Concat(x, x, axis=1), x, axis=-1)", "Concat"),
        ("Concat(Concat(x, x, axis=0), axis=1)", "Concat"),
        ("Add(x, Expand(row_of_ones, Shape(x)))", "Add"),
        ("Sub(six, Expand(row_of_ones, Shape(x)))", None),
    ],
)
def test_expression(expression, expected):
    g = parse(X, CONSTANTS, f"y = Tanh({expression})\noutput y")
    check(g, "simplify", expected if expected is None else f"{expected} Tanh".strip())


def test_a_pad_that_only_shifts_stays():
    check(parse(X, ints(amounts=[0, 1, 0, -1]), "y = Pad(x, amounts)"), "optimize", None)


def test_a_dropout_whose_mask_is_read_or_whose_mode_is_fed_stays():
    check(parse(X, "a, mask = Dropout(x)\ny = Neg(a)\noutput y, mask"), "optimize", None)
    g = parse(
        X, "input mode: bool[]\nratio = const float32[] 0.5\ny = Neg(Dropout(x, ratio, mode))"
    )
    check_declined(g, "idle_dropout", "training")


def test_outputs_keep_their_names_and_order():
    g = parse(X, "copy = Identity(x)\na = Identity(Tanh(x))\nb = Identity(a)\noutput b, copy, a")
    result = check(g, "optimize", "Identity Tanh Identity").result
    assert [result.nodes[var]["name"] for var in result.graph["outputs"]] == ["b", "copy", "a"]


def target_of(graph):
    (target,) = (data["value"] for data in graph.nodes.values() if "value" in data)
    return target.tolist()


SIZES = ints(two=[2], three=[3], six=[6]) + "\nn = Shape(x, end=1)\ns = Shape(x, start=1, end=2)"


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize(
    ("parts", "target"), [("n, s, two, three", [0, 0, 2, 3]), ("Mul(n, s), six", [-1, 6])]
)
def test_a_computed_target_becomes_constant(parts, target, allowzero):
    g = parse(SEQUENCE, SIZES, f"y = Reshape(x, Concat({parts}, axis=0), allowzero={allowzero})")
    assert target_of(check(g, "optimize", "Reshape", sizes=(0, 1, 3)).result) == target


@pytest.mark.parametrize(
    ("parts", "reason"), [("s, n, six", "more than one size"), ("n, Mul(s, six)", "ambiguous")]
)
def test_a_target_that_no_constant_can_spell_stays(parts, reason):
    g = parse(SEQUENCE, SIZES, f"y = Reshape(x, Concat({parts}, axis=0), allowzero=1)")
    check_declined(g, "fixed_reshape", reason)


@pytest.mark.parametrize("parts", ["n, s, rest", "two, s, rest", "rest, Mul(s, two), three"])
def test_a_minus_one_beside_an_allowed_zero_gives_the_same_empty_tensor(parts):
    reshape = f"y = Reshape(x, Concat({parts}, axis=0), allowzero=1)"
    g = parse(SEQUENCE, SIZES, ints(rest=[-1]), reshape)
    empty = np.zeros((2, 0, 6), np.float32)
    check(g, "optimize", ops(gl.apply(g, "optimize").result), sizes=(2,), x=empty)


def test_a_zero_in_the_second_of_two_reshapes_copies_from_the_first():
    g = parse(
        "input x: float32[2, 6]", ints(a=[3, 4], b=[0, 2, 2]), "y = Reshape(Reshape(x, a), b)"
    )
    assert target_of(check(g, "simplify dce", "Reshape").result) == [3, 2, 2]


@pytest.mark.parametrize(("shape", "expected"), [("2, 1, 4", "Reshape"), ("2, 3, 4", None)])
def test_a_transpose_is_a_reshape_only_if_it_keeps_the_order(shape, expected):
    g = parse(
        f"input x: float32[{shape}]",
        ints(flat=[-1]),
        "y = Reshape(Transpose(x, perm=[1, 0, 2]), flat)",
    )
    check(g, "simplify", expected)


def test_stale_inner_shapes_are_not_believed():
    g = parse(
        X,
        ints(row=[1, -1]),
        """
        h: float32[1, 4] = Tanh(x)
        flat: float32[1, 4] = Reshape(h, row)
        y = Neg(flat)
        size = Shape(h)
        output y, size
        """,
    )
    result = gl.apply(g, "optimize").result
    assert ops(result) == "Tanh Reshape Neg Shape"
    shapes = {data["name"]: data["shape"] for data in result.nodes.values() if "shape" in data}
    assert (shapes["h"], shapes["flat"]) == (("N", 4), (1, "4*N"))


def test_a_size_that_varies_under_no_name_contradicts_a_stated_one():
    g = parse("input x: float32[?, 4]\nh: float32[3, 4] = Tanh(x)\ny = Neg(h)")
    result = check(g, "simplify", None).result
    (h,) = (data for data in result.nodes.values() if data.get("name") == "h")
    assert h["shape"] == (None, 4)


def test_a_stale_one_does_not_excuse_a_transpose():
    g = parse(
        X,
        ints(flat=[-1]),
        """
        kept: float32[1, 4] = Compress(x, Cast(ReduceMax(x, flat, keepdims=0), to="bool"), axis=0)
        y = Reshape(Transpose(kept), flat)
        """,
    )
    assert "Transpose" in ops(gl.apply(g, "optimize").result)


@pytest.mark.parametrize("shape", ["size, size", "None, 4", "?, ?"])
def test_a_placeholder_name_does_not_make_sizes_equal(shape):
    inputs = (f"input {name}: float32[{shape}]" for name in "xz")
    g = parse(*inputs, "y = Expand(x, Shape(z))")
    assert len(gl.apply(g, "optimize")) == 0


def test_sizes_are_computed_once():
    g = parse(
        SEQUENCE,
        ints(one=1, axes=[0]),
        """
        h = Tanh(x)
        a = Unsqueeze(Gather(Shape(x), one), axes)
        b = Shape(h, start=1, end=2)
        y = Add(ConstantOfShape(a), ConstantOfShape(b, value=float32[1] [1.0]))
        output y, h
        """,
    )
    check(g, "optimize", "Tanh Shape Gather ConstantOfShape ConstantOfShape Add")


@pytest.mark.parametrize(("axis", "expected"), [(1, "Neg"), (0, "Shape Gather Equal Neg If")])
def test_a_branch_on_a_fixed_size_is_taken(axis, expected):
    g = parse(
        X,
        ints(axis=axis, four=4),
        """
        test = Equal(Gather(Shape(x), axis), four)
        negated = Neg(x)
        y = If(test)
          then_branch:
            a = Identity(negated)
            output a
          else_branch:
            b = Relu(x)
            output b
        output y
        """,
    )
    check(g, "optimize", expected, sizes=(1, 4))


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("SplitToSequence(x, three, axis=1)", "Split Add"),
        ("SplitToSequence(x, axis=1, keepdims=0)", "Gather Gather Add"),
        ("SplitToSequence(x, axis=0)", None),
    ],
)
def test_a_sequence_read_at_constant_positions(split, expected):
    reading = "y = Add(SequenceAt(parts, first), SequenceAt(parts, last))"
    g = parse(X, ints(three=3, first=0, last=-1), f"parts = {split}", reading)
    check(g, "simplify", expected)


@pytest.mark.parametrize(("fill", "expected"), [(0.0, "RNN"), (1.0, None)])
def test_only_a_state_of_zeros_is_left_out(fill, expected):
    g = parse(
        "input x: float32[S, N, 4]\nw = const float32[1, 2, 4] random",
        "r = const float32[1, 2, 2] random",
        ints(one=[1], two=[2]),
        "shape = Concat(one, Shape(x, start=1, end=2), two, axis=0)",
        f"y = RNN(x, w, r, _, _, ConstantOfShape(shape, value=float32[1] [{fill}]), hidden_size=2)",
    )
    check(g, "simplify", expected)


def test_an_attribute_that_the_caller_sets_is_not_taken_for_its_default():
    g = parse(
        X,
        "y = local::Round(x, to=6)\noutput y",
        """
        function local::Round:
          set meta = {attribute: ["to"]}
          input a: float32[?, ?]
          b = Cast(Cast(a, to={ref: "to", type: "INT"}), to="float32")
          output b
        """,
    )
    assert len(check(g, "optimize", None)) == 0


@pytest.mark.parametrize(("last", "expected"), [(1, "Relu"), (2, None)])
def test_a_large_neutral_constant_is_read_to_its_end(last, expected):
    g = parse("input x: float32[300, 300]\nk = const float32[300, 300] random\ny = Relu(Mul(k, x))")
    ones = np.ones((300, 300), np.float32)
    ones[-1, -1] = last
    next(data for data in g.nodes.values() if data.get("name") == "k")["value"] = ones
    check(g, "neutral_operand", expected)


def test_a_weight_in_a_data_file_is_judged_by_its_first_elements(tmp_path, monkeypatch):
    g = parse("input x: float32[300, 300]\nk = const float32[300, 300] random\ny = Mul(k, x)")
    onnx.save(to_proto(g), tmp_path / "m.onnx", save_as_external_data=True)
    sizes, read = [], ExternalWeight.read
    monkeypatch.setattr(ExternalWeight, "read", lambda self: sizes.append(self.size) or read(self))
    assert len(gl.apply(gl.load(tmp_path / "m.onnx"), "optimize")) == 0
    assert 0 < max(sizes) < 100


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Reciprocal(Add(x, 0.0))", None),
        ("Div(1.0, Neg(Sub(x, -0.0)))", None),
        ("Reciprocal(Sub(x, 0.0))", "Reciprocal"),
        ("Div(Add(x, 0.0), 2.0)", "Div"),
        ("Reciprocal(Exp(Add(x, 0.0)))", "Exp Reciprocal"),
    ],
)
def test_adding_zero_stays_where_the_sign_of_a_zero_shows(text, expected):
    g = parse("input x: float32[2]", f"y = {text}")
    check(g, "neutral_operand", expected, x=np.float32([-0.0, 0.0]))


def doubled(levels):
    joins = (f"c{n + 1} = Concat(c{n}, c{n}, axis=0)" for n in range(levels))
    return parse("input x: float32[2]\ninput v: float32[3]\nc0 = Concat(x, v, axis=0)", *joins)


def test_a_concat_that_one_concat_repeats_is_flattened():
    check(doubled(2), "flat_concat", "Concat")


def test_repeated_concats_do_not_double_without_end():
    result = gl.apply(doubled(40), "flat_concat").result
    assert result.number_of_edges() < 40 * 64


def test_a_sequence_of_strings_is_split_without_its_axis():
    g = parse(
        """
        x = const string[2, 3] [["a", "b", "c"], ["d", "e", "f"]]
        parts = SplitToSequence(x, keepdims=0)
        y = SequenceAt(parts, int64[] 1)
        """
    )
    check(g, "split_sequence", "Split Squeeze")
