import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from tests.onnx_files.models import run, saved, values
from tests.text.programs import contents

X = np.float32([[1, -2]])
LAYER = """
    input x: float32[1, 2]
    w = const float32[2, 2] [[1, 0],
                             [0, 2]]
    h = Relu(Add(MatMul(x, w), 0.5))  # calls nest
    y = Cast(Reshape(h, shape=[-1]), to=float16)
"""
BRANCH = """
    set opset = 17
    input x: float32[1, 2]
    function my::Twice:
      input a
      b = Add(a, a)
    y = If(bool[] true)
      then_branch:
        t = my::Twice(x)
      else_branch:
        output x
"""
PADDLE = {
    "slots": ("""dialect paddle
        input x: float32[N, 2]
        a, b = split(x, num=2, axis=1)
        y = relu(elementwise_sub(X=a, Y=b))
    """, [[3]]),
    "a name written twice": ("""dialect paddle
        input x: float32[N, 2]
        a = relu(x)
        b = scale(a, scale=2.0)
        a = abs(x)
        y = elementwise_add(a, b)
    """, [[3, 2]]),
    "a block that writes outside": ("""dialect paddle
        input x: float32[1, 2]
        y = assign(x)
        conditional_block(Cond=bool[1] true, is_scalar_condition=true)
          sub_block:
            y = scale(x, scale=3.0)
        output y
    """, [[3, -6]]),
    "lists and operand attributes": ("""dialect pir
        input x: float32[N, 2]
        a, b = split_with_num(scale(x, scale=2.0), num=2, axis=1)
        y = reshape(concat([b, add(a, 1.0)], axis=1), [-1])
    """, [-4, 3]),
    "an op in place": ("""dialect pir
        input x: float32[N, 2]
        a = scale(x, scale=2.0)
        b = abs(a)
        c = relu_(a)
        y = add(a, b)
        output y
    """, [[4, 4]]),
}  # fmt: skip


def test_what_is_left_out_is_filled_in(tmp_path):
    graph = gl.parse(LAYER)
    assert gl.to_text(graph, brief=True).splitlines()[1:] == [
        "input x: float32[1, 2]",
        "w = const float32[2, 2] [[1.0, 0.0], [0.0, 2.0]]",
        "h_b = const float32[] 0.5",
        "y_shape = const int64[1] [-1]",
        "h_matmul: float32[1, 2] = MatMul(x, w)",
        "h_add: float32[1, 2] = Add(h_matmul, h_b)",
        "h: float32[1, 2] = Relu(h_add)",
        "y_reshape: float32[2] = Reshape(h, y_shape)",
        "y: float16[2] = Cast(y_reshape, to=10)",
        "output y",
    ]
    assert len(saved(graph, tmp_path).graph.node) == 5
    assert run(graph, x=X) == [[1.5, 0]]


def test_blocks_and_functions():
    graph = gl.parse(BRANCH)
    assert graph.graph["opsets"] == {"": 17, "my": 1}
    assert run(graph, x=X) == [[[2, -4]]]


def test_random_weights_depend_on_their_name_or_seed_alone():
    lines = ["a = const float32[50] random", "b = const float32[50] random"]
    lines += [f"{name} = const int64[50] random(3, 6, seed=1)" for name in "cd"]
    one, other = (values(gl.parse("\n".join(x))) for x in (lines, reversed(lines)))
    assert np.array_equal(one["a"]["value"], other["a"]["value"])
    assert not np.array_equal(one["a"]["value"], one["b"]["value"])
    assert np.array_equal(one["c"]["value"], one["d"]["value"])
    assert set(one["c"]["value"].tolist()) == {3, 4, 5}


def test_a_name_that_the_parser_makes_up_gives_way():
    graph = gl.parse("input x: float32[1, 2]\ny = Neg(Abs(x))\ny_abs = Relu(x)")
    assert run(graph, x=X) == [[[-1, -2]], [[1, 0]]]


@pytest.mark.paddle
@pytest.mark.parametrize("case", PADDLE)
def test_paddle_programs_run_and_save(case, tmp_path):
    text, expected = PADDLE[case]
    graph = gl.parse(text)
    assert contents(gl.parse(gl.to_text(graph))) == contents(graph)
    path = tmp_path / ("m.json" if "dialect pir" in text else "m.pdmodel")
    gl.save(graph, path)
    assert run(graph, x=X) == run(gl.load(path), x=X) == [expected]


@pytest.mark.parametrize("case", ["a name written twice", "an op in place"])
def test_a_read_stays_before_the_write_that_overwrites_it(case):
    graph = gl.parse(PADDLE[case][0])
    made_by = {
        d["name"]: next(graph.predecessors(n), None)
        for n, d in graph.nodes(data=True)
        if "op" not in d
    }
    (hazard,) = (
        edge
        for *_, key, edge in graph.out_edges(made_by["b"], keys=True, data=True)
        if key == "after"
    )
    assert hazard == {"storage": "a"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("y = Relu(xx)", "line 2, column 10: 'xx' is not defined above; did you mean 'x'?"),
        ("y = Rleu(x)", "line 2, column 5: ONNX has no op 'Rleu'; did you mean"),
        ("y = Relu(x\nz = Neg(y)", "line 2, column 9: this '(' is never closed"),
        ("y = Relu(x))", "line 2, column 12: this ')' closes nothing"),
        ("y = Relu(x) Neg", "line 2, column 13: expected the end of the line, found 'Neg'"),
        ("y = Relu x", "line 2, column 10: expected '(' and the op's inputs, found 'x'"),
        ("y = Add(x)", "line 2, column 5: Add needs its input 'B'"),
        ("y = Relu(x, x)", "Relu has 1 input, not 2"),
        ("y, z = Relu(x)", "Relu has 1 result, not 2"),
        ("y = Softmax(x, axes=0)", "Softmax has no attribute 'axes'; did you mean 'axis'?"),
        ("y = Softmax(x, axis=0.5)", "0.5 is not an integer"),
        ("y = Softmax(x, axis=0, axis=0)", "line 2, column 24: 'axis' is given twice"),
        ("y = Softmax(x, axis=x)", "Softmax has no input 'axis'"),
        ("y = Concat(x, x)", "Concat needs its attribute 'axis'"),
        ("y = If(x)\nthen_branch:\n  output x", "line 3, column 1: a block's name is indented"),
        ("y = If(x)\n  then_branch:\n  output x", "must follow, indented further"),
        ('y = Einsum(x, equation="i)', "never closed"),
        ("x = Relu(x)", "line 2, column 1: 'x' is already defined"),
        ("inputs y", "no line starts with 'inputs'; did you mean 'input'?"),
        ("input y: float[2]", "column 10: 'float' is not an element type; did you mean 'float32'"),
        ("w = const float32[3] [1, 2]", "column 22: the shape is [3], but the elements make [2]"),
        ("w = const int64[1] [0.5]", "fractions or out of range"),
        ("w = const uint8[1] [300]", "not elements of uint8"),
        ("w = const float32[N] 0", "an array needs all its sizes"),
        ("w = const float32[99999, 99999] random", "may take 512 MB in all"),
        ("w = const float32[99999, 99999] 0", "may take 512 MB in all"),
        ("w = const float32[2] $1", "$1 is not defined below"),
        ("y = " + "Neg(" * 65 + "x" + ")" * 65, "brackets nest more than 64 deep"),
        (
            "".join(f"{'  ' * n}y = If(x)\n{'  ' * n} b:\n" for n in range(70)),
            "blocks are nested more than 64 deep",
        ),
    ],
)
def test_an_error_gives_line_column_and_cause(lines, message):
    with pytest.raises(gl.GraphlabError, match=r"^line \d+, column \d+: ") as caught:
        gl.parse(f"input x: float32[2]\n{lines}")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("dialect", "call", "message"),
    [
        ("paddle", "relux(X=x)", "Paddle has no op 'relux'; did you mean 'relu"),
        ("paddle", "relux(x)", "'relux' is not in the op table; did you mean 'relu"),
        ("paddle", "Add(x, x)", "did you mean 'elementwise_add'"),
        ("paddle", "scale(x, scael=2.0)", "no attribute 'scael'; did you mean 'scale'?"),
        ("paddle", "matmul_v2(x)", "needs its input 'Y'"),
        ("pir", "reshape(x)", "needs its attribute 'shape'"),
        ("onxx", "Relu(x)", "line 1, column 9: 'onxx' is none of the dialects"),
    ],
)
def test_errors_in_other_dialects(dialect, call, message):
    with pytest.raises(gl.GraphlabError, match=re.escape(message)):
        gl.parse(f"dialect {dialect}\ninput x: float32[2]\ny = {call}")


SEEDS = [LAYER, BRANCH, Path(__file__).with_name("version1.gl").read_text()]
SEEDS += [text for text, _ in PADDLE.values()]
PIECES = [re.findall(r"\s+|[\w$@.:]+|.", text) for text in SEEDS]
SPARE = sorted({piece for pieces in PIECES for piece in pieces})
SPARE += ["_", "none", "{}", "[]", "()", '"s"', "1e999", "9" * 30, "nan", "...", "state", "var"]


def mutated(pieces, changes):
    pieces = list(pieces)
    for place, length, piece in changes:
        start = place % len(pieces)
        pieces[start : start + length] = [piece]
    return "".join(pieces)


@settings(derandomize=True, deadline=None, max_examples=600)
@given(
    st.sampled_from(PIECES),
    st.lists(
        st.tuples(
            st.integers(0, 999), st.integers(0, 2), st.sampled_from(SPARE) | st.text(max_size=2)
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_any_text_is_refused_or_gives_a_program_that_round_trips(pieces, changes):
    try:
        graph = gl.parse(mutated(pieces, changes))
    except gl.GraphlabError as error:
        assert re.match(r"line \d+, column \d+: .+$", str(error))
        return
    assert contents(gl.parse(gl.to_text(graph))) == contents(graph)
