"""What inference proves, against the arrays that real Paddle gives."""
# ruff: noqa: E501 - the tables hold one case a line

import re

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.paddle.ops import BINARY, FLOAT_UNARY, OPS
from graphlab.dialects.paddle.spelling import LEGACY, PIR, kind
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_named, dialect_of
from graphlab.ir.values import Op
from graphlab.ops.traits import Concat, Elementwise, Flatten, SameShape, unknown
from tests.paddle_passes.shape_cases import EXACT, PARTS, START, TRAPS
from tests.paddle_passes.texts import (
    FORMATS,
    assert_proved,
    assert_same_results,
    both_formats,
    kinds,
    program,
)

USUAL = {"N": 2, "H": 7, "W": 6, "R": 1}
OTHERS = [USUAL | change for change in ({"N": 1, "H": 1, "R": 3}, {"N": 0}, {"H": 0, "R": 0})]
# Given no elements, these kernels crash or leave their result unset or half made.
BROKEN_WHEN_EMPTY = re.compile(r"rnn|gather|sum.*float64|paddle: y = matmul\(|interp.*pair")
UNARY = [*FLOAT_UNARY, "abs", "sign", "square", "relu", "assign", "isnan", "isinf", "isfinite"]
UNARY += ["bitwise_not", "logical_not"]


def cases(calls):
    for call in calls:
        only = re.fullmatch(r"(paddle|pir): (.*)", call)
        for dialect in [only[1]] if only else FORMATS:
            text = only[2] if only else call
            line = f"{dialect}: " * bool(only) + (text if " = " in text else f"y = {text}")
            yield pytest.param(dialect, line, id=f"{dialect}-{text}")


def case_program(dialect, line, sizes=None):
    parts = [text for name, text in PARTS.items() if re.search(rf"\b{name}\b", line)]
    start = re.sub(r"\b[NHWR]\b", lambda name: str(sizes[name[0]]), START) if sizes else START
    ends = "output y, rest" if "rest," in line else "output y"
    return program(dialect, "\n".join([start, *parts, line, ends]))


def feed_of(sizes):
    return {
        "x": np.full([sizes["N"], 4, sizes["H"], sizes["W"]], 2, "float32"),
        "row": np.ones([sizes["R"], sizes["W"]], "float32"),
        "one": np.array([1], "int32"),
        "pair": np.array([3, 4], "int32"),
    }


def holds_if_it_runs(feed, *graphs):
    """Whether Paddle ran the program. If so, what was proved must hold."""
    try:
        outputs = dialect_of(graphs[0]).run(graphs[0], feed)
    except gl.GraphlabError:
        return False
    for graph in graphs:
        assert_proved(graph, outputs, feed)
    return True


def output_type(graph):
    return Block(graph).type(graph.graph["outputs"][0])


@pytest.mark.paddle
@pytest.mark.parametrize(("dialect", "line"), list(cases(EXACT)))
def test_fixed_inputs_give_the_real_type(dialect, line):
    graph = case_program(dialect, line, USUAL)
    result = dialect_of(graph).run(graph, feed_of(USUAL))[0]
    assert output_type(graph) == (result.dtype.name, result.shape)


@pytest.mark.paddle
@pytest.mark.parametrize(("dialect", "line"), list(cases(EXACT + TRAPS)))
def test_what_is_proved_holds_for_every_size(dialect, line):
    dynamic, ran = case_program(dialect, line), 0
    for sizes in [USUAL, *OTHERS[: 1 if BROKEN_WHEN_EMPTY.search(line) else None]]:
        ran += holds_if_it_runs(feed_of(sizes), dynamic, case_program(dialect, line, sizes))
    assert ran


@pytest.mark.paddle
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_elementwise_ops_in_each_element_type(name):
    call, ran = f"{name}(a, b)" if name in BINARY else f"{name}(a)", 0
    feed = {"a": np.ones((2, 1)), "b": np.ones((2, 1) if name == "atan2" else (1, 3))}
    for dialect, spelling in zip(map(dialect_named, FORMATS), (LEGACY, PIR)):
        if dialect.canonical(getattr(spelling, name)().type) not in dialect.table.names():
            continue
        for dtype in ("float32", "float64", "int32", "int64", "uint8", "bool"):
            text = f"input a: {dtype}[N, 1], b: {dtype}[M, K]\ny = {call}"
            ran += holds_if_it_runs(feed, program(dialect.name, text))
    assert ran


def test_every_formula_is_checked_against_its_kernel():
    blocks = [Block(case_program(*case.values)) for case in cases(EXACT)]
    checked = {kind(Op(block, op)) for block in blocks for op in block.ops()}
    in_other_tests = {*UNARY, *BINARY, "fetch", "select_input", "resnet_unit"}
    # These traits have a formula of their own; the others need one given.
    shaped = Elementwise | SameShape | Flatten | Concat
    proved = {n for n, t in OPS.items() if isinstance(t, shaped) or t.shape not in (None, unknown)}
    assert proved - checked - in_other_tests == set()


@both_formats
@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("reshape(x, shape=[0, -1])", ("N", 12)),
        ("reshape(x, shape=[-1, 6])", ("2*N", 6)),
        ("reshape(x, shape=[0, 0, 4])", ("N", None, 4)),  # an empty batch gives [0, 0, 4]
        ("concat([x, x], axis=0)", ("2*N", 3, 4)),
        ("add(x, mean(x, axis=[0], keepdim=true))", ("N", 3, 4)),
        ("squeeze(x, axis=[0])", None),
        ("transpose(x, perm=[0, 5, 1])", None),
    ],
)
def test_dynamic_sizes(dialect, call, shape):
    graph = program(dialect, f"input x: float32[N, 3, 4]\ny = {call}\noutput y")
    assert output_type(graph).shape == shape


GROWING = """
input x: float32[1, 3]
limit = full(shape=[1], value=2, dtype="int64")
start = full(shape=[1], value=0, dtype="int64")
count = assign(start)
test = less_than(count, limit)
y = assign(x)
paddle: (Out=[count: int64[1], y: float32[1, 3], test: bool[1]]) = while(Condition=test) writes(count: int64[1], y: float32[1, 3], test: bool[1])
paddle:   sub_block:
paddle:     longer = concat([y, x], axis=0)
paddle:     y = assign(longer)
paddle:     later = scale(count, bias=1.0)
paddle:     count = assign(later)
paddle:     again = less_than(count, limit)
paddle:     test = assign(again)
paddle:     state y, count, test
paddle:     output
paddle: z = relu(y)
pir: last: int64[1], grown: float32[1, 3] = while(test, count, y)
pir:   body:
pir:     input turn: int64[1], rows: float32[1, 3]
pir:     later = scale(turn, bias=1.0)
pir:     longer = concat([rows, x], axis=0)
pir:     again = less_than(later, limit)
pir:     output again, later, longer
pir: z = relu(grown)
"""
BRANCHING = """
input x: float32[1, 3]
test = greater_than(sum(x, axis=[]), full(shape=[1], value=0.0, dtype="float32"))
paddle: y = assign(x)
paddle: (Out=y: float32[1, 3]) = conditional_block(Cond=test, is_scalar_condition=true) writes(y: float32[1, 3])
paddle:   sub_block:
paddle:     longer = concat([y, x, x], axis=0)
paddle:     y = assign(longer)
paddle:     state y
paddle:     output
pir: y: float32[1, 3] = if(test)
pir:   then:
pir:     longer = concat([x, x, x], axis=0)
pir:     output longer
pir:   else:
pir:     output x
z = relu(y)
"""
OVERWRITTEN = """
input x: float32[1, 3]
y = tanh(x)
longer = concat([x, x, x], axis=0)
paddle: y = assign(longer)
pir: written = assign_out_(longer, y)
z = relu(y)
"""


@pytest.mark.paddle
@both_formats
@pytest.mark.parametrize("text", [GROWING, BRANCHING, OVERWRITTEN], ids=["loop", "if", "storage"])
def test_a_value_that_outgrows_its_declaration(dialect, text):
    ends = "sizes = shape(z)\nflat = reshape(z, shape=[1, -1])\noutput z, sizes, flat"
    graph, feed = program(dialect, text + ends), {"x": np.ones((1, 3), "float32")}
    outputs = assert_same_results(graph, gl.apply(graph, "optimize").result, feed)
    assert outputs[0].shape == (3, 3)
    assert_proved(graph, outputs, feed)
    assert text is OVERWRITTEN or output_type(graph).shape == (None, 3)


@both_formats
def test_no_rule_believes_what_is_declared_for_an_op_without_a_formula(dialect):
    graph = program(
        dialect,
        """
input x: float32[2, 3]
y: float32[1, 3] = kron(x, x)
flat = tanh(reshape(y, shape=[1, 3]))
sizes = shape(y)
output flat, sizes
""",
    )
    assert kinds(gl.apply(graph, "optimize").result) == kinds(graph)
    assert gl.find(graph, gl.Rule("any", lambda x: gl.op.kron(x, x), lambda x: x))
    by_rank = gl.Rule(
        "matrix", lambda x: gl.op.kron(x, x), lambda x: x, lambda match: match.outputs[0].rank == 2
    )
    assert not gl.find(graph, by_rank)


@pytest.mark.paddle
@both_formats
@pytest.mark.parametrize("sizes", [(2, 3), (0, 3), (2, 0)])
@pytest.mark.parametrize(
    "text",
    [
        "y = tanh(reshape(x, shape=[0, 0, 4]))",
        "y = reshape(unsqueeze(x, axis=[3]), shape=[0, 0, 2, 2])",
        "pir: y = reshape(x, stack([rows, columns, four]))\npaddle: y = reshape2(x, ShapeTensor=[rows, columns, four], shape=[])",
    ],
)
def test_reshapes_of_an_empty_input_keep_their_shapes(dialect, text, sizes):
    pick = "slice(shape(x), axes=[0], starts=[{}], ends=[{}], infer_flags=[1], decrease_axis=[0])"
    start = f"""
input x: float32[N, S, 4]
rows = {pick.format(0, 1)}
columns = {pick.format(1, 2)}
four = full(shape=[], value=4, dtype="int32")
"""
    graph, feed = program(dialect, f"{start}{text}\noutput y"), {"x": np.ones((*sizes, 4))}
    assert_same_results(graph, gl.apply(graph, "optimize").result, feed)


@pytest.mark.paddle
@both_formats
def test_layout_leaves_a_slice_whose_axis_is_negative(dialect):
    cut = "slice(transpose(x, perm=[1, 0]), axes=[-1], starts=[0], ends=[1], infer_flags=[1])"
    graph = program(dialect, f"input x: float32[2, 3]\ny = transpose({cut}, perm=[1, 0])")
    assert_same_results(graph, gl.apply(graph, "layout").result)


def test_a_quantised_weight_stays_with_its_product():
    text = "input x: float32[1, 2]\nw = const int8[2, 2] 1\nb = const float32[2] 1\n"
    graph = program("paddle", f"{text}y = add(matmul(x, w), b)")
    assert kinds(gl.apply(graph, "fuse").result) == ["matmul", "add"]


@pytest.mark.paddle
def test_an_output_that_paddle_leaves_unset_is_an_error():
    graph = case_program("pir", "y = gather(x, ids, axis=2)")
    with pytest.raises(gl.GraphlabError, match="left an output unset"):
        dialect_of(graph).run(graph, feed_of(USUAL | {"N": 0}))
