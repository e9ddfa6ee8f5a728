"""What a PIR file becomes, what rules see of it, and that it comes back the same."""

import random

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from tests.paddle_files.files import (
    Pir,
    W,
    X,
    after_edges,
    content,
    op_types,
    run,
    saved_again,
    shuffle,
    tensor,
    values_named,
)


def round_trip(file, folder):
    graph = file.load(folder)
    assert content(saved_again(graph, folder)) == content(file.write(folder))
    return graph


def test_a_later_read_of_an_overwritten_value_gets_a_new_version(tmp_path):
    file = Pir()
    h = file.op("1.assign", file.feed("x"))
    before = file.op("1.tanh", h)
    file.op("1.relu_", h)
    graph = round_trip(file.fetch(before, file.op("1.sigmoid", h)), tmp_path)
    assert [data["version"] for data in values_named(graph, "assign_2")] == [0, 1]
    assert after_edges(graph) == [("pd_op.tanh", "pd_op.relu_")]
    assert "pd_op.relu_" in op_types(gl.apply(graph, "dce").result)


def test_an_overwritten_parameter_is_state_and_no_constant(tmp_path):
    file = Pir()
    w, x = file.weight("w"), file.feed("x")
    file.op("1.add_", w, x)
    graph = round_trip(file.fetch(x), tmp_path)
    assert "initial" in values_named(graph, "w")[0]
    assert "pd_op.add_" in op_types(gl.apply(graph, "dce").result)


def test_odd_but_legal_details_survive(tmp_path):
    file = Pir()
    x = file.feed("名前")
    attrs = {"low": {"#": "0.a_f32", "VD": "-INF"}, "wide": ("0.a_i64", 1), "none": []}
    attrs |= {"mixed": [1, 2.5, "s"], "nested": [[1], []], "new": ("9.a_future", {"k": [1]})}
    types = [
        {"#": "NULL"},
        {"#": "1.t_dtensor_array", "D": [1]},
        tensor("bf16", [-1]),
        {"#": "NULL"},
    ]
    file.op("3.mine", 0, x, 0, types=types, **attrs)
    file.ops[-1]["XA"] = [1]
    file.op("1.add", x, file.weight("late"))
    graph = round_trip(file, tmp_path)
    found = graph.nodes[Block(graph).ops("custom_op.mine")[0]]["attrs"]
    assert (found["low"], found["wide"], found["none"]) == (-np.inf, 1, [])


def concat_file(axis_is_fed=False):
    file = Pir()
    x = file.feed("x")
    axis = file.feed("axis", "int32", [1]) if axis_is_fed else file.full(1, "int32")
    items = file.combine(x, file.op("1.tanh", x))
    return file.fetch(file.op("1.concat", items, axis, types=[tensor(shape=[2, 6])]))


def test_a_rule_sees_lists_and_operand_attributes_as_plain_arguments(tmp_path):
    seen = []
    rule = gl.Rule(
        "look",
        pattern=lambda a, b, axis: op.concat([a, b], axis=axis),
        replace=lambda a: a,
        where=lambda axis: not seen.append(axis),
    )
    assert len(gl.find(concat_file().load(tmp_path), rule)) == 1
    assert (seen[0], type(seen[0])) == (1, int)
    assert not gl.find(concat_file(axis_is_fed=True).load(tmp_path), rule)


@pytest.mark.paddle
def test_a_replacement_packs_unpacks_and_feeds_its_attributes(tmp_path):
    def by_halves(x):
        top, bottom = op.split(x, sections=[1, 1], axis=0).outs(2)
        joined = op.concat([op.sin(top), op.scale(bottom, scale=0.1)], axis=0)
        return op.add(op.reshape(joined, [2, 3]), op.sum(x))

    file = Pir()
    graph = file.fetch(file.op("1.tanh", file.feed("x"))).load(tmp_path)
    rule = gl.Rule("halves", pattern=lambda x: op.tanh(x), replace=by_halves)
    result = gl.load(saved_again(gl.apply(graph, rule).result, tmp_path))
    expected = np.stack([np.sin(X[0]), X[1] * 0.1]) + X.sum()
    np.testing.assert_allclose(run(result, x=X)[0], expected, rtol=1e-6)
    halves = gl.Rule(
        "find", pattern=lambda x: op.sin(op.split(x, axis=0).outs(2)[0]), replace=lambda x: x
    )
    assert len(gl.explain(result, halves)) + len(gl.find(result, halves)) == 1


@pytest.mark.paddle
def test_a_bare_graph_gets_data_fetches_defaults_and_weights(tmp_path):
    build = Builder("pir")
    x, w = build.var("x", "float32", (2, 3)), build.var("w", value=W)
    product, y = build.var("product"), build.var("y")
    build.op("pd_op.matmul", {"transpose_y": True}, [(0, x), (1, w)], [(0, product)])
    build.op("pd_op.scale", {"scale": 2.0}, [(0, product)], [(0, y)])
    graph = gl.load(saved_again(build.finish([x], [y, x, w, y]), tmp_path))
    for got, expected in zip(run(graph, x=X), [2 * X @ W.T, X, W, 2 * X @ W.T], strict=True):
        np.testing.assert_allclose(got, expected)


def test_inputs_and_outputs_keep_their_order_in_any_schedule(tmp_path):
    file = Pir()
    graph = file.fetch(*(file.op("1.tanh", file.feed(name)) for name in "cab")).load(tmp_path)
    for seed in range(5):
        path = saved_again(shuffle(graph, random.Random(seed)), tmp_path)
        ops = content(path)["program"]["regions"][0]["blocks"][0]["ops"]
        for kind, names in (("1.data", list("cab")), ("1.fetch", ["out0", "out1", "out2"])):
            assert [item["A"][0]["AT"]["D"] for item in ops if item["#"] == kind] == names


@pytest.mark.paddle
def test_loops_that_come_to_share_a_counter_and_a_condition_still_both_run(tmp_path):
    file = Pir()
    x, limit = file.feed("x"), file.feed("n", shape=[1])

    def below(value):
        return file.op("1.less_than", value, limit, types=[tensor("bool", [1])])

    def turn(i, total):
        after = file.op("1.add", i, file.full(1))
        return below(after), after, file.op("1.add", total, x)

    total = file.op("1.tanh", x)
    for _ in range(2):
        counter, types = file.full(0), [tensor(shape=[1]), tensor()]
        total = file.control("1.while", [below(counter), counter, total], types, turn)[1]
    merged = gl.apply(round_trip(file.fetch(total), tmp_path), "cse").result
    assert op_types(merged).count("pd_op.less_than") == 1
    file.data = saved_again(merged, tmp_path).read_bytes
    (got,), _ = file.run({"x": X, "n": np.float32([2])})
    np.testing.assert_allclose(got, np.tanh(X) + 4 * X, rtol=1e-6)
