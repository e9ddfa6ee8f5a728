"""Paddle's engine ops: what ngraph_subgraph_pass does, and the right result where it goes wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab._support.strings import bytes_of
from graphlab.dialects.paddle.files.schema import BlockDesc
from graphlab.ir.block import Block
from graphlab.ir.values import Op
from tests.layout.programs import assert_same_outputs, op_types

HEAD = "dialect paddle\ninput x: float32[2, 3]\n"
CHAIN = HEAD + "a = relu(x)\nb = relu(a)\n"


def partitioned(text, supported=("relu",), **options):
    graph = gl.parse(text) if isinstance(text, str) else text
    result = gl.apply(graph, gl.passes.partition(supported=supported, **options)).result
    gl.check(result)
    return result


def engines(graph):
    block = Block(graph)
    return [Op(block, op) for op in block.ops("ngraph_engine")]


def ends(engine):
    return [[value.name for value in side] for side in (engine.inputs, engine.outputs)]


def held(engine):
    return BlockDesc.FromString(bytes_of(engine.attr("graph")))


def reopened(graph, folder):
    path = folder / ("model.pdmodel" if graph.graph["dialect"] == "paddle" else "model.json")
    gl.save(graph, path)
    return gl.load(path)


def test_the_engine_op(tmp_path):
    graph = partitioned(CHAIN + "other = tanh(x)\noutput b, other")
    (engine,) = engines(reopened(graph, tmp_path))
    assert str(engine).startswith("{Ys=[b]} = ngraph_engine(inputs={Xs=[x]}")
    assert (engine.attr("interval"), engine.attr("op_role")) == ([0, 2], 0)
    assert engine.attr("engine_key").isdigit()
    block = held(engine)
    assert (block.idx, block.parent_idx) == (0, -1)
    assert [op.type for op in block.ops] == ["relu", "relu"]
    assert [var.name for var in block.vars] == ["a", "b", "x"]
    assert all(var.type.dense_tensor.tensor.dims == [2, 3] for var in block.vars)


def test_the_key_follows_the_contents():
    text = HEAD + "y = scale(x, scale={})"
    keys = [engines(partitioned(text.format(n), ["scale"]))[0].attr("engine_key") for n in "223"]
    assert keys[0] == keys[1] != keys[2]


def test_without_a_fetch_every_name_is_an_output():
    graph = gl.parse(CHAIN)
    graph.graph["outputs"] = ()
    assert ends(*engines(partitioned(graph))) == [["x"], ["a", "b"]]


@pytest.mark.parametrize(("other", "outputs"), [("tanh_grad", "ab"), ("clip_gradient", "b")])
def test_training_is_told_by_a_suffix(other, outputs):
    assert ends(*engines(partitioned(CHAIN + f"c = {other}(X=b)")))[1] == list(outputs)


def test_a_part_needs_more_ops_than_the_minimum():
    assert [len(engines(partitioned(CHAIN, min_size=size))) for size in (1, 2)] == [1, 0]


def test_a_path_through_an_unsupported_op_makes_two_engines():
    graph = partitioned(HEAD + "a = relu(x)\nu = tanh(a)\nb = sum([a, u])", ["relu", "sum"])
    assert list(map(ends, engines(graph))) == [[["x"], ["a"]], [["a", "u"], ["b"]]]


def test_inputs_come_once_each_in_order_of_first_use():
    text = HEAD + "input w: float32[2, 3]\na = sum([w, x, w])\nb = sum([x, a])"
    assert ends(*engines(partitioned(text, ["sum"]))) == [["w", "x"], ["b"]]


def test_a_fetched_intermediate_and_a_written_weight_are_outputs():
    text = CHAIN + "w = param float32[2, 3] random\nw = sum([w, a])\noutput a, b\nstate w"
    assert ends(*engines(partitioned(text, ["relu", "sum"]))) == [["x", "w"], ["a", "b", "w"]]


def test_an_ordering_separates_parts_and_passes_to_the_engine():
    graph = partitioned(HEAD + "h = relu(x)\nu = tanh(h)\nh = relu(x)\noutput u, h")
    first, second = engines(graph)
    assert list(map(ends, (first, second))) == [[["x"], ["h"]]] * 2
    assert graph.has_edge(*Block(graph).ops("tanh"), second.node, "after")


def test_feeds_fetches_and_ops_with_blocks_stay_outside(tmp_path):
    text = (
        HEAD
        + """y = relu(x)
conditional_block(Cond=bool[1] true, is_scalar_condition=true)
  sub_block:
    y = tanh(y)
output y"""
    )
    graph = partitioned(reopened(gl.parse(text), tmp_path), lambda op: True)
    assert op_types(graph) == ["ngraph_engine", "conditional_block"]
    assert len(Block(graph).ops("feed", "fetch")) == 2
    assert [len(block.ops("ngraph_engine")) for block in Block(graph).walk()] == [1, 1]


def test_a_damaged_engine_is_kept_with_a_note():
    graph = partitioned(CHAIN)
    graph.nodes[engines(graph)[0].node]["attrs"]["graph"] = b"\xff\xff"
    trace = gl.apply(graph, "inline")
    assert not trace and "its block cannot be read" in trace.notes[0]


@pytest.mark.paddle
def test_an_engine_whose_input_a_later_pass_merged_still_inlines():
    text = HEAD + "p = tanh(x)\nq = tanh(x)\ny = elementwise_sub(relu(q), abs(p))"
    graph = gl.apply(partitioned(text, ["relu"]), "cse").result
    assert ends(*engines(graph))[0] == ["p"]
    assert_same_outputs(gl.parse(text), gl.apply(graph, "inline").result)


def overwriting_program(rng, dialect):
    """Names that are written again and again, or in PIR ops that work in place."""
    lines, names = [f"dialect {dialect}", "input x: float32[2, 3]", "h0 = tanh(x)"], ["h0"]
    for number in range(1, 16):
        first, second = rng.choice(names), rng.choice(names)
        subtract = "elementwise_sub" if dialect == "paddle" else "subtract"
        calls = [f"sin({first})", f"cos({first})", f"{subtract}({first}, {second})"]
        calls += [f"tanh_({first})", f"add_n([{first}, {second}])"] * (dialect == "pir")
        name = rng.choice(names) if dialect == "paddle" and rng.random() < 0.6 else f"h{number}"
        lines.append(f"{name} = {rng.choice(calls)}")
        names = list(dict.fromkeys([*names, name]))
    total = "sum" if dialect == "paddle" else "add_n"
    return gl.parse("\n".join([*lines, f"y = {total}([{', '.join(names[-4:])}])", "output y"]))


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
@settings(max_examples=15, deadline=None, derandomize=True)
@given(rng=st.randoms(use_true_random=True))
def test_partition_save_load_and_inline_keep_the_order_of_writes(dialect, rng, tmp_path_factory):
    graph = overwriting_program(rng, dialect)
    cut_up = partitioned(graph, lambda op: not op.type.endswith("cos"))
    for program in (cut_up, reopened(cut_up, tmp_path_factory.mktemp("model"))):
        trace = gl.apply(program, "inline")
        for step in trace:
            gl.check(step.after)
        assert not {"ngraph_engine", "builtin.group"} & set(op_types(trace.result))
        assert_same_outputs(graph, trace.result)


@pytest.mark.paddle
def test_a_training_step_updates_its_weights_after_inlining(tmp_path):
    graph = gl.parse(
        HEAD
        + """w = param float32[2, 3] random
rate = const float32[1] [0.5]
g = elementwise_mul(w, x)
w = sgd(Param=w, Grad=g, LearningRate=rate)
w = sgd(Param=w, Grad=x, LearningRate=rate)
y = tanh(g)
output y
state w"""
    )
    cut_up = reopened(partitioned(graph, ["sgd", "elementwise_mul"]), tmp_path)
    feeds, run = {"x": np.ones((2, 3), "float32")}, Block(graph).dialect.runtime.run_with_state
    (_, wanted), (_, found) = run(graph, feeds), run(gl.apply(cut_up, "inline").result, feeds)
    np.testing.assert_array_equal(found["w"], wanted["w"])


def test_ops_with_effects_keep_their_order():
    text = HEAD + "a = print(x)\nb = assert(Cond=x, Data=[x])\nc = print(x)\noutput c, a"
    graph = gl.apply(partitioned(text, ["print"]), "inline").result
    first, middle, last = gl.schedule(graph)
    assert op_types(graph) == ["print", "assert", "print"]
    assert graph.has_edge(first, middle, "after") and graph.has_edge(middle, last, "after")


@pytest.mark.paddle
def test_in_pir_a_list_goes_with_its_op_and_the_group_is_verified(tmp_path):
    graph = gl.parse("""dialect pir
        input x: float32[2, 4]
        a, b = split_with_num(relu(x), num=2, axis=1)
        y = tanh(concat([b, a], axis=0))
    """)
    trace = gl.apply(graph, gl.passes.partition(supported={"relu", "split_with_num", "concat"}))
    assert [t for t in op_types(trace.result) if "full" not in t] == ["builtin.group", "pd_op.tanh"]
    assert gl.verify(trace).ok is True
    assert_same_outputs(graph, gl.apply(reopened(trace.result, tmp_path), "inline").result)
