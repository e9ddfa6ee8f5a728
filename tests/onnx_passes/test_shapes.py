"""Type inference, and its arithmetic on sizes."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphlab.ir.block import Block
from graphlab.ops.sizes import Size, is_natural, quotient
from tests.onnx_passes.texts import parse

PRELUDE = """
input x: float32[N, S, 8]
input image: float32[N, 3, H, 9]
input flag: bool[]
w = const float32[8, 5] random
kernel = const float32[4, 3, 3, 3] random
zero = const int64[] 0
one = const int64[] 1
first = const int64[1] [0]
rest = const int64[1] [-1]
eight = const int64[1] [8]
doubled = const float32[4] [1.0, 1.0, 2.0, 2.0]
"""


def type_of_y(*text, ask=Block.declared_type):
    block = Block(parse(PRELUDE, *text))
    for data in block.nodes.values():
        if data.get("name") == "y":
            data["shape"] = None
    return ask(block, next(var for var, data in block.nodes.items() if data.get("name") == "y"))


@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("MatMul(x, w)", ("N", "S", 5)),
        ("Flatten(x, axis=2)", ("N*S", 8)),
        ("Reshape(x, Concat(rest, eight, axis=0))", ("N*S", 8)),
        ("Reshape(Flatten(x, axis=2), Shape(x))", ("N", "S", 8)),
        ("Concat(x, x, axis=1)", ("N", "2*S", 8)),
        ("Conv(image, kernel)", ("N", 4, "H - 2", 7)),
        ("Conv(image, kernel, strides=[2, 2])", ("N", 4, None, 4)),
        ("Resize(image, _, doubled)", ("N", 3, "2*H", 18)),
        ("Range(zero, Gather(Shape(x), one), one)", ("S",)),
        ("ConstantOfShape(Slice(Shape(x), first, rest))", ("N", "S")),
        ("ArgMax(x, axis=1)", ("N", 1, 8)),
        ("NonZero(x)", (3, None)),
        ("Squeeze(x)", None),
        ("my.domain::Unknown(x)", None),
    ],
)
def test_shape(expression, shape):
    assert type_of_y(f"y = {expression}").shape == shape


def test_a_computed_zero_may_copy_another_size():
    text = "input other: float32[M]\ny = Reshape(x, Concat(Shape(other), rest, axis=0))"
    assert type_of_y(text, ask=Block.type).shape == (None, None)


def test_what_the_file_states_carries_on_after_an_unknown_op():
    text = "h: float32[2, 6] = my.domain::Unknown(x)\ny = Transpose(h)"
    assert type_of_y(text) == ("float32", (6, 2))


def test_an_if_has_what_its_branches_share():
    text = """
        y = If(flag)
          then_branch:
            a = MatMul(x, w)
            output a
          else_branch:
            b = Relu(x)
            output b
    """
    assert type_of_y(text) == ("float32", ("N", "S", None))


def test_a_loop_keeps_only_the_sizes_that_no_turn_changes():
    text = """
        y = Loop(one, flag, x)
          body:
            input turn: int64[]
            input going: bool[]
            input carried: float32[1, 1, 8]
            longer = Concat(carried, x, axis=1)
            output going, longer
    """
    assert type_of_y(text) == ("float32", ("N", None, 8))


def test_a_call_is_followed_into_its_function():
    function = "function local::Project:\n  input a\n  input b\n  c = MatMul(a, b)\n  output c"
    assert type_of_y("y = local::Project(x, w)", function) == ("float32", ("N", "S", 5))


SIZES = st.recursive(
    st.integers(-4, 4) | st.sampled_from([Size({(0,): 1}), Size({(1,): 1})]),
    lambda parts: st.builds(lambda a, b, add: a + b if add else a * b, parts, parts, st.booleans()),
    max_leaves=3,
)


def evaluated(size, values):
    terms = size.terms if isinstance(size, Size) else {(): size}
    return sum(n * math.prod(values[s] for s in monomial) for monomial, n in terms.items())


@settings(derandomize=True, deadline=None)
@given(SIZES, SIZES, st.fixed_dictionaries({0: st.integers(0, 9), 1: st.integers(0, 9)}))
def test_sizes_compute_like_numbers(a, b, values):
    first, second = evaluated(a, values), evaluated(b, values)
    assert evaluated(a - b, values) == first - second
    assert evaluated(a * b, values) == first * second
    assert first >= 0 or not is_natural(a)
    if (exact := quotient(a, b)) is not None:
        assert evaluated(exact, values) * second == first


def test_ops_that_look_alike_keep_their_own_shapes():
    """Inference reuses a result for ops of one kind, so each pair differs in one detail."""
    pairs = {
        "Flatten(x, axis=1)": ("N", "8*S"),
        "Flatten(x, axis=2)": ("N*S", 8),
        "Transpose(x, perm=[1, 0, 2])": ("S", "N", 8),
        "Transpose(x, perm=[0, 2, 1])": ("N", 8, "S"),
        "Unsqueeze(x, first)": (1, "N", "S", 8),
        "Unsqueeze(x, rest)": ("N", "S", 8, 1),
        "MatMul(w, Transpose(w))": (8, 8),
        "MatMul(Transpose(w), w)": (5, 5),
        "Resize(kernel, scales=doubled)": (4, 3, 6, 6),
        "Resize(kernel, scales=tripled)": (4, 3, 9, 9),
    }
    lines = [f"y{number} = {text}" for number, text in enumerate(pairs)]
    block = Block(parse(PRELUDE, "tripled = const float32[4] [1.0, 1.0, 3.0, 3.0]", *lines))
    values = {data.get("name"): var for var, data in block.nodes.items()}
    assert [block.type(values[f"y{n}"]).shape for n in range(len(pairs))] == list(pairs.values())


def test_equal_ops_on_data_do_not_prove_their_sizes_equal():
    block = Block(parse(PRELUDE, "a = NonZero(Relu(x))", "b = NonZero(Abs(x))"))
    values = {data.get("name"): var for var, data in block.nodes.items()}
    first, second = (block.proved.sizes(block, values[name]) for name in "ab")
    assert first[0] == second[0] == 3 and first[1] != second[1]
