"""What Paddle's transfer_layout_elim_pass does, and the right result where it goes wrong."""

import pytest

import graphlab as gl
from graphlab.ir.block import Block
from graphlab.ir.values import Op
from tests.layout.programs import assert_same_outputs, op_types, transfers

pytestmark = pytest.mark.paddle
METHODS = pytest.mark.parametrize("method", ["cut", "greedy"])
T = "transfer_layout"
HEAD = """dialect paddle
input a: float32[2, 3, 4, 5]
input b: float32[2, 3, 4, 5]
"""


def nhwc(value):
    return f"{T}({value}, src_layout=2, dst_layout=1)"


def nchw(value):
    return f"{T}({value}, src_layout=1, dst_layout=2)"


def layout(method, *lines, **options):
    graph = gl.parse(HEAD + "\n".join(lines))
    trace = gl.apply(graph, gl.passes.layout(method=method), **options)
    assert_same_outputs(graph, trace.result)
    return trace


def only(trace, op_type):
    block = Block(trace.result)
    (op,) = block.ops(op_type)
    return Op(block, op)


@METHODS
def test_two_transfers_sink_through_an_add_and_become_one(method):
    trace = layout(method, f"y = elementwise_add({nhwc('a')}, {nhwc('b')})")
    assert op_types(trace.result) == ["elementwise_add", T]
    assert trace.notes == ["layout: 1 sink, 0 cancelled pairs; 1 of 2 transfers left"]
    made = only(trace, "elementwise_add").out()
    assert (made.name, made.shape) == ("y_nchw", (2, 3, 4, 5))
    assert only(trace, T).attrs == {"src_layout": 2, "dst_layout": 1}
    assert (only(trace, T).out().name, only(trace, T).out().shape) == ("y", (2, 4, 5, 3))


@METHODS
def test_a_sunk_transfer_cancels_its_inverse(method):
    total = f"elementwise_add({nhwc('a')}, {nhwc('b')})"
    trace = layout(method, f"y = {nchw(total)}")
    assert op_types(trace.result) == ["elementwise_add"]
    assert trace.notes == ["layout: 1 sink, 1 cancelled pair; 0 of 3 transfers left"]
    steps = {"cut": ["choose_layout"], "greedy": ["sink_transfer", "cancel_transfers"]}
    assert [step.rule for step in trace] == steps[method]


@METHODS
@pytest.mark.parametrize(
    ("transfer", "axis", "becomes"),
    [
        *((nhwc, *pair) for pair in [(0, 0), (1, 2), (2, 3), (3, 1), (-1, 1)]),
        *((nchw, *pair) for pair in [(0, 0), (1, 3), (2, 1), (3, 2), (-3, 3)]),
    ],
)
def test_the_axis_of_a_concat_is_mapped(method, transfer, axis, becomes):
    trace = layout(method, f"y = concat([{transfer('a')}, {transfer('b')}], axis={axis})")
    assert op_types(trace.result) == ["concat", T]
    assert only(trace, "concat").attr("axis") == becomes


@METHODS
@pytest.mark.parametrize(("axis", "size", "becomes"), [(-1, 3, 1), (3, 3, 1), (2, 5, 3), (0, 2, 0)])
def test_a_bias_of_rank_one_stays_as_it_is(method, axis, size, becomes):
    biased = f"elementwise_add({nhwc('a')}, bias, axis={axis})"
    trace = layout(method, f"bias = const float32[{size}] random", f"y = {nchw(biased)}")
    assert op_types(trace.result) == ["elementwise_add"]
    add = only(trace, "elementwise_add")
    assert (add.input("Y").name, add.input("Y").rank, add.attr("axis")) == ("bias", 1, becomes)


@METHODS
def test_a_pool_flips_its_format_only_if_that_names_the_destination(method):
    pool = 'pool2d({}, ksize=[2, 2], pooling_type="max", data_format="{}")'.format
    trace = layout(method, f"y = {nchw(pool(nhwc('a'), 'NHWC'))}")
    assert op_types(trace.result) == ["pool2d"]
    assert only(trace, "pool2d").attr("data_format") == "NCHW"
    assert not layout(method, f"y = {nchw(pool(nhwc('a'), 'NCHW'))}")


@METHODS
def test_a_group_norm_flips_its_layout_and_keeps_its_statistics(method):
    trace = layout(
        method,
        "gain = const float32[3] random",
        f'n, mean, variance = group_norm({nhwc("a")}, gain, gain, groups=3, data_layout="NHWC")',
        f"y = {nchw('n')}",
        "output y, mean, variance",
    )
    assert op_types(trace.result) == ["group_norm"]
    assert only(trace, "group_norm").attrs == {"groups": 3, "data_layout": "NCHW"}


@METHODS
def test_a_pair_that_is_not_inverse_is_composed_uncounted_and_the_pass_goes_on(method):
    trace = layout(method, f"y = {nhwc(nhwc('a'))}", f"z = relu({nchw(nhwc('b'))})")
    assert op_types(trace.result) == ["transpose2", "relu"]
    assert trace.notes == ["layout: 0 sinks, 1 cancelled pair; 1 of 4 transfers left"]


@METHODS
def test_a_dead_op_is_left_unless_its_result_is_protected(method):
    lines = (f"dead = elementwise_add({nhwc('a')}, {nhwc('b')})", "y = relu(a)", "output y")
    assert not layout(method, *lines)
    assert transfers(layout(method, *lines, keep=["dead"]).result) == 1


@METHODS
def test_operands_with_sizes_of_one_are_safe(method):
    gated = f"elementwise_mul({nhwc('a')}, {nhwc('gate')})"
    trace = layout(method, "input gate: float32[2, 3, 1, 1]", f"y = {nchw(gated)}")
    assert op_types(trace.result) == ["elementwise_mul"]


def test_a_transfer_of_a_lower_rank_operand_is_not_mistaken_for_one_of_the_result():
    lines = ("input big: float32[7, 2, 4, 5, 3]", f"y = elementwise_add({nhwc('a')}, big)")
    assert not layout("cut", *lines)


@METHODS
def test_a_fetched_intermediate_keeps_its_name_and_contents(method):
    trace = layout(method, f"o = silu({nhwc('a')})", f"y = {nchw('o')}", "output o, y")
    assert transfers(trace.result) == {"cut": 1, "greedy": 2}[method]


@METHODS
def test_an_output_that_equals_an_input_becomes_a_copy(method):
    assert op_types(layout(method, f"y = {nchw(nhwc('a'))}").result) == ["assign"]


@METHODS
@pytest.mark.parametrize(
    ("shape", "first", "second"),
    [
        ([2, 3, 4, 5, 6], (3, 4), (4, 3)),
        ([2, 3, 4, 5, 6], (2, 1), (1, 2)),
        ([2, 3, 4, 5], (-1, 1), (1, 2)),
        ([2, 3, 4, 5], (2, 5), (5, 2)),
    ],
)
def test_other_layouts_and_ranks_are_left(method, shape, first, second):
    graph = gl.parse(f"""dialect paddle
        input x: float32{shape}
        t = {T}(x, src_layout={first[0]}, dst_layout={first[1]})
        y = {T}(silu(t), src_layout={second[0]}, dst_layout={second[1]})
    """)
    assert not gl.apply(graph, gl.passes.layout(method=method))


@METHODS
def test_all_readers_of_a_sunk_result_move(method):
    lines = [f"y{n} = tril_triu(o, diagonal={n}, lower=true)" for n in range(3)]
    trace = layout(method, f"o = elementwise_add({nhwc('a')}, {nhwc('b')})", *lines)
    assert len(only(trace, T).out().readers) == 3


def test_a_value_read_twice_stops_the_walk_but_not_the_cut():
    lines = (f"t = {nhwc('a')}", f"y = {nchw('elementwise_add(t, t)')}")
    assert not layout("greedy", *lines)
    assert op_types(layout("cut", *lines).result) == ["elementwise_add"]


def test_a_new_direction_is_a_transpose_which_the_cpu_runs_rightly():
    lines = ("input c: float32[2, 4, 5, 3]", f"s = elementwise_add({nhwc('a')}, c)")
    trace = layout(
        "cut", *lines, f"t = elementwise_add(s, {nhwc('b')})", "y = reduce_sum(t, dim=[1, 2, 3])"
    )
    assert op_types(trace.result).count("transpose2") == transfers(trace.result) == 1


@METHODS
def test_a_transfer_of_a_name_that_is_overwritten_is_left(method):
    lines = (
        "h = relu(a)",
        f"t = {nhwc('h')}",
        "h = tanh(b)",
        f"y = elementwise_add({nchw('t')}, h)",
    )
    assert not layout(method, *lines)
