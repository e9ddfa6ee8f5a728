"""The graph alone carries every ordering. The judge is real Paddle, running the original bytes."""

import os
import random

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from tests.paddle_files.files import Legacy, Pir, W, X, content, saved_again, shuffle, tensor

pytestmark = pytest.mark.paddle
PROGRAMS = int(os.environ.get("GRAPHLAB_FUZZ", "20"))


def random_legacy(rng):
    """Few names, written again and again, also in branches and loops."""
    file = Legacy()
    file.feed("x")
    file.feed("flag", dtype="bool", shape=[1])
    file.weight("w")
    file.weight("v", -W)
    file.declare("a", "b", "c")
    for name in "abc":
        file.op("scale", name, X="x", scale=rng.choice([1.0, 0.5]), bias=0.0)
    serial = iter(range(10**6))

    def body(names, depth):
        read, written = set(), set()
        for _ in range(rng.randint(2, 7 - 2 * depth)):
            x, y, out = rng.choice(names), rng.choice(names), rng.choice(names[2:])
            kind = rng.choice(["unary", "unary", "binary", "binary", "if", "while"][: 6 - depth])
            if kind in ("if", "while") and depth < 2:
                reads, writes = control(kind, names, depth)
            else:
                if rng.random() < 0.4:
                    file.declare(out := f"t{next(serial)}")
                    names = [*names, out]
                if kind == "binary":
                    file.op(rng.choice(["elementwise_add", "elementwise_sub"]), out, X=x, Y=y)
                else:
                    file.op(rng.choice(["relu", "tanh", "assign", "assign"]), out, X=x)
                reads, writes = {x, y}, {out}
            read, written = read | reads, written | writes
        return read, written, names

    def control(kind, names, depth):
        i, limit, go, scope = (f"{name}{next(serial)}" for name in ("i", "limit", "go", "scope"))
        file.container(scope, 11)
        if kind == "while":
            file.declare(i, limit, shape=[1])
            file.declare(go, dtype="bool", shape=[1])
            file.op("fill_constant", i, shape=[1], value=0.0, dtype=5)
            file.op("fill_constant", limit, shape=[1], value=float(rng.randint(0, 2)), dtype=5)
            file.op("less_than", go, X=i, Y=limit)
        file.enter()
        reads, writes, _ = body(names, depth + 1)
        reads, writes = (reads | writes) & {*names, "flag"} | {"flag"}, writes & set(names)
        if kind == "if":
            slots = {"Out": " ".join(sorted(writes)), "Scope": scope}
            inputs = {"Cond": "flag", "Input": " ".join(sorted(reads))}
            file.op(
                "conditional_block",
                slots,
                **inputs,
                is_scalar_condition=True,
                sub_block=file.leave(),
            )
        else:
            file.op("increment", i, X=i, step=1.0)
            file.op("less_than", go, X=i, Y=limit)
            slots = {"Out": " ".join([*sorted(writes), i, go]), "StepScopes": scope}
            inputs = {"Condition": go, "X": " ".join([*sorted(reads), i, limit])}
            file.op("while", slots, **inputs, is_test=True, sub_block=file.leave())
        return reads, writes

    names = body(["x", "v", "w", "a", "b", "c"], 0)[2]
    return file.fetch(*rng.sample(names[3:], 2))


def random_pir(rng):
    """In-place ops on values that are still read, are in lists, or come from outside a block."""
    file = Pir()
    weights = [file.weight("v", -W), file.weight("w")]
    x, flag = file.feed("x"), file.feed("flag", "bool", [1])

    def body(values, depth):
        values, lists = list(values), []
        for _ in range(rng.randint(3, 9 - 3 * depth)):
            a, b = rng.choice(values), rng.choice(values)
            kinds = ["new", "new", "over", "over", "view", "pack", "sum", "if", "while"]
            kind = rng.choice(kinds[: 9 if depth < 2 else 7])
            if kind == "new":
                made = file.op(*rng.choice([("1.tanh", a), ("1.assign", a), ("1.subtract", a, b)]))
            elif kind == "over":
                made = file.op(*rng.choice([("1.relu_", a), ("1.tanh_", a), ("1.add_", a, b)]))
            elif kind == "view":
                made = file.op(rng.choice(["1.reshape", "1.reshape_"]), a, file.ints(2, 3))
            elif kind == "if":
                branches = [lambda: [fresh(values, depth)]] * 2
                made = file.control("1.if", [flag], [tensor()], *branches)
            elif kind == "while":
                made = loop(a, values, depth)
            elif kind == "sum" and lists:
                made = file.op("1.add_n", rng.choice(lists), types=[tensor()])
            else:
                lists.append(file.combine(a, b))
                continue
            values.append(made)
        return values

    def fresh(values, depth):
        return file.op("1.assign", body(values, depth + 1)[-1])

    def loop(start, values, depth):
        counter, limit = file.full(0), file.full(rng.randint(0, 2))

        def below(value):
            return file.op("1.less_than", value, limit, types=[tensor("bool", [1])])

        def turn(i, carried):
            after = file.op("1.add", i, file.full(1))
            return below(after), after, fresh([*values, carried], depth)

        types = [tensor(shape=[1]), tensor()]
        operands = [below(counter), counter, file.op("1.assign", start)]
        return file.control("1.while", operands, types, turn)[1]

    values = body([*weights, file.op("1.tanh", x), file.op("1.tanh", x)], 0)
    return file.fetch(*rng.sample(values[2:], 2))


@pytest.mark.parametrize("make", [random_legacy, random_pir])
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_any_schedule_and_any_passes_compute_the_same(make, seed, tmp_path):
    rng = random.Random(seed)
    file = make(rng)
    graph = file.load(tmp_path)
    assert content(saved_again(graph, tmp_path)) == content(file.write(tmp_path))
    optimised = gl.apply(
        graph, *rng.sample(["cse", "dce", "simplify", "fold", "optimize"], 4)
    ).result
    gl.check(optimised)
    for flag in (True, False):
        feed = {"x": X, "flag": np.array([flag])}
        outputs, state = file.run(feed)
        for variant in (graph, graph, optimised, optimised):
            got, written = dialect_of(variant).runtime.run_with_state(shuffle(variant, rng), feed)
            np.testing.assert_allclose(got, outputs, atol=1e-6)
            for name, value in state.items():
                np.testing.assert_allclose(written.get(name, file.weights[name]), value, atol=1e-6)


@pytest.mark.parametrize("is_legacy", [True, False])
def test_an_output_keeps_its_value_when_its_memory_is_overwritten_later(is_legacy, tmp_path):
    if is_legacy:
        file = Legacy()
        file.feed("x")
        file.declare("h")
        file.op("assign", "h", X="x")
        file.op("relu", "h", X="h")
        graph = file.fetch("h").load(tmp_path)
    else:
        file = Pir()
        graph = file.fetch(file.op("1.relu_", file.op("1.assign", file.feed("x")))).load(tmp_path)
    (early,) = (var for var, data in graph.nodes(data=True) if data.get("version") == 0)
    (late,) = graph.graph["outputs"]
    for outputs in ((early, late), (late, early)):
        graph.graph["outputs"] = outputs
        expected = [X if var == early else np.maximum(X, 0) for var in outputs]
        for variant in (graph, gl.load(saved_again(graph, tmp_path))):
            np.testing.assert_array_equal(dialect_of(variant).run(variant, {"x": X}), expected)
