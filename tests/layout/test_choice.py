"""The choice of layouts: as few transfers as there can be, and a step only for a gain."""

from itertools import pairwise, permutations

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.ir.block import Block
from tests.layout.programs import (
    TO_NCHW,
    TO_NHWC,
    assert_same_outputs,
    fewest_transfers,
    op_types,
    program,
    random_ops,
    transfers,
)

RANK_3 = list(permutations(range(3)))
IMAGES = [(0, 1, 2, 3), TO_NHWC, TO_NCHW]
KINDS = {
    "two layouts": ([TO_NHWC, TO_NCHW], IMAGES, True),
    "any direction": ([TO_NHWC, TO_NCHW], IMAGES, False),
    "matrices": ([(1, 0)], [(0, 1), (1, 0)], False),
    "any permutation": (RANK_3, RANK_3, False),
}
RANDOM = st.randoms(use_true_random=True)
GREEDY = gl.passes.layout(method="greedy")


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True)


@pytest.mark.parametrize("kind", KINDS)
@examples(60)
@given(rng=RANDOM, dialect=st.sampled_from(["onnx", "paddle", "pir"]))
def test_the_cut_equals_the_brute_force_minimum(kind, rng, dialect):
    perms, layouts, consistent = KINDS[kind]
    ops, outputs = random_ops(rng, 11, perms, consistent)
    assume(len(layouts) ** sum(op[0] not in ("transfer", "fixed") for op in ops) < 1500)
    result = gl.apply(program(dialect, ops, outputs), "layout").result
    assert transfers(result) == fewest_transfers(ops, outputs, layouts)


@examples(40)
@given(rng=RANDOM, kind=st.sampled_from(list(KINDS)))
def test_every_step_is_right_and_none_adds_a_transfer(rng, kind):
    perms, _, consistent = KINDS[kind]
    graph = program("onnx", *random_ops(rng, 25, perms, consistent))
    cut, greedy = gl.apply(graph, "layout"), gl.apply(graph, GREEDY)
    for trace, least_gain in ((cut, 1), (greedy, 0)):
        programs = [graph, *(step.after for step in trace)]
        for before, after in pairwise(programs):
            gl.check(after)
            assert transfers(before) - transfers(after) >= least_gain
        assert_same_outputs(graph, trace.result)
        assert f"; {transfers(trace.result)} of {transfers(graph)} " in trace.notes[0]
    assert transfers(cut.result) <= transfers(greedy.result)


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
@examples(8)
@given(rng=RANDOM)
def test_paddle_programs_compute_the_same(dialect, rng):
    graph = program(dialect, *random_ops(rng, 25, [TO_NHWC, TO_NCHW]))
    for method in ("layout", GREEDY):
        assert_same_outputs(graph, gl.apply(graph, method).result)


def applied(text, *passes, **options):
    graph = gl.parse(text)
    trace = gl.apply(graph, *(passes or ["layout"]), **options)
    assert_same_outputs(graph, trace.result)
    return trace


def test_the_cut_lifts_transfers_above_an_op():
    text = """
        input x: float32[2, 3]
        r = Relu(x)
        a = Trilu(Transpose(Tanh(r), perm=[1, 0]))
        b = Trilu(Transpose(Sigmoid(r), perm=[1, 0]))
    """
    assert op_types(applied(text).result).count("Transpose") == 1
    assert not applied(text, GREEDY)


def test_no_step_is_made_without_a_gain():
    assert not applied("input x: float32[2, 3]\ny = Relu(Transpose(x))")


@pytest.mark.parametrize("method", ["layout", GREEDY])
def test_identities_go_and_chains_compose_at_any_rank(method):
    trace = applied(
        """
        input x: float32[2, 3, 4, 5, 6]
        same = Trilu(Transpose(x, perm=[0, 1, 2, 3, 4]))
        y = Transpose(Transpose(same, perm=[1, 2, 0, 4, 3]))
        """,
        method,
    )
    assert [step.rule for step in trace] == ["drop_identity_transfer", "compose_transfers"]
    assert [a["perm"] for _, a in trace.result.nodes(data="attrs") if a] == [[3, 4, 0, 2, 1]]


def test_two_outputs_with_one_content_share_a_transfer():
    trace = applied("input x: float32[2, 3]\ny = Transpose(x)\nz = Transpose(x)")
    assert op_types(trace.result) == ["Transpose", "Identity"]


def test_a_kept_value_keeps_its_contents():
    text = "input x: float32[2, 3]\nr = Relu(Transpose(x))\ny = Transpose(Tanh(r))"
    graph = applied(text, keep=["r"]).result
    (kept,) = (var for var, name in graph.nodes(data="name") if name == "r")
    assert graph.nodes[next(iter(graph.pred[kept]))]["op"] == "Transpose"
    assert transfers(graph) == 1


def test_a_shared_constant_keeps_its_old_form_for_its_other_readers():
    trace = applied("""
        input x: float32[3, 3]
        w = const float32[3, 3] random
        y = Transpose(Sub(Mul(Transpose(x), w), w))
        z = MatMul(x, w)
    """)
    assert transfers(trace.result) == 0
    assert sum(value is not None for _, value in trace.result.nodes(data="value")) == 2


def test_a_broadcast_operand_is_transposed_only_for_a_gain():
    head = (
        "input x: float32[2, 4, 3]\ninput mask: float32[3, 4]\nt = Transpose(x, perm=[0, 2, 1])\n"
    )
    assert transfers(applied(head + "y = Transpose(Add(t, mask), perm=[0, 2, 1])").result) == 1
    assert not applied(head + "y = Add(t, mask)")
    assert not applied(head + "y = Add(t, mask)", GREEDY)


def test_unknown_sizes_are_no_obstacle():
    trace = applied("""
        input x: float32[N, C, H, W]
        input gate: float32[C, 1]
        input mask: float32[W, C]
        t = Transpose(x, perm=[0, 2, 3, 1])
        y = Transpose(Mul(Add(t, mask), gate), perm=[0, 3, 1, 2])
    """)
    assert transfers(trace.result) == 1


def test_a_transpose_of_unit_axes_before_a_reshape_goes():
    text = "input x: float32[4, {}, 6]\ny = Reshape(Transpose(x, perm=[1, 0, 2]), shape={})".format
    assert op_types(applied(text(1, [-1, 6])).result) == ["Reshape"]
    assert not applied(text(1, [0, -1]))
    assert not applied(text(2, [-1, 6]))


def test_operands_computed_at_run_time_pin_an_op():
    assert not applied("""
        input x: float32[2, 3]
        pads = Concat(Shape(x), Shape(x), axis=0)
        y = Transpose(Pad(Transpose(x), pads))
    """)


def test_blocks_are_entered_and_what_they_read_is_kept():
    trace = applied("""
        input x: float32[2, 3]
        t = Relu(Transpose(x))
        back = Transpose(t)
        y = If(bool[] true)
          then_branch:
            a = Transpose(Tanh(Transpose(t)))
          else_branch:
            b = Neg(t)
        output back, y
    """)
    assert transfers(trace.result) == 1


def test_a_deep_chain_needs_no_recursion():
    lines = ["input v0: float32[2, 3]", "v1 = Transpose(v0)"]
    lines += [f"v{n + 1} = Relu(v{n})" for n in range(1, 3000)]
    graph = gl.parse("\n".join([*lines, "y = Transpose(v3000)"]))
    assert transfers(gl.apply(graph, "layout").result) == 0


def test_optimize_runs_it_without_a_note():
    trace = applied("input x: float32[2, 3]\ny = Transpose(Relu(Transpose(x)))", "optimize")
    assert (op_types(trace.result), trace.notes) == (["Relu"], [])


def test_an_unknown_method_is_named():
    with pytest.raises(gl.GraphlabError, match="not 'gready'; did you mean 'greedy'"):
        gl.apply(gl.examples.mlp(), gl.passes.layout(method="gready"))


def test_a_reduced_value_that_is_broadcast_again_gets_the_right_shape():
    trace = applied("""
        input x: float32[2, 3]
        t = Transpose(x)
        y = Transpose(Sub(t, ReduceMean(t, int64[1] [0], keepdims=0)))
    """)
    block = Block(trace.result)
    assert op_types(trace.result) == ["ReduceMean", "Unsqueeze", "Sub"]
    assert [block.type(block.results(op)[0]).shape for op in block.ops()] == [(2,), (2, 1), (2, 3)]
