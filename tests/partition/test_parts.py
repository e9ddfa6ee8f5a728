"""Which ops go together: no cycle, and no grouping with fewer parts."""

import subprocess
import sys
from itertools import product

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.draw.export import to_svg
from graphlab.ir.block import Block
from graphlab.ir.schedule import ops_before
from tests.layout.programs import assert_same_outputs, op_types

DIAMOND = "input x: float32[2]\na = Relu(x)\nu = Erf(Neg(a))\ny = Add(a, u)\nz = Erf(y)"


def random_program(rng, size):
    lines = ["input v0: float32[2]"]
    for number in range(size):
        first, second = (rng.randint(max(0, number - 4), number) for _ in range(2))
        lines.append(f"v{number + 1} = {rng.choice(['Add', 'Max'])}(v{first}, v{second})")
    return gl.parse("\n".join(lines))


def is_acyclic(graph, part_of):
    block = Block(graph)
    edges = ((first, op) for op in block.ops() for first in ops_before(block.pred, op))
    merged = ((part_of.get(first, first), part_of.get(op, op)) for first, op in edges)
    return nx.is_directed_acyclic_graph(nx.DiGraph([(a, b) for a, b in merged if a != b]))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True))
def test_no_grouping_has_fewer_parts(rng):
    graph = random_program(rng, 10)
    parts, supported = gl.parts(graph, supported={"Add"}), Block(graph).ops("Add")
    assert sorted(op for part in parts for op in part.ops) == supported
    assert is_acyclic(graph, {op: f"part {n}" for n, part in enumerate(parts) for op in part.ops})
    names = [f"part {n}" for n in range(len(parts) - 1)]
    for choice in product(names, repeat=len(supported)) if parts else ():
        assert not is_acyclic(graph, dict(zip(supported, choice)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True), st.integers(0, 3))
def test_random_programs_stay_right_and_inline_undoes_it(rng, min_size):
    graph = random_program(rng, 40)
    trace = gl.apply(graph, gl.passes.partition(supported={"Add"}, min_size=min_size))
    assert len(trace) == len(gl.parts(graph, supported={"Add"}, min_size=min_size))
    for step in trace:
        gl.check(step.after)
    assert_same_outputs(graph, trace.result)
    assert not gl.diff(graph, gl.apply(trace.result, "inline").result)


def test_a_part_says_what_keeps_it_from_the_one_before():
    graph = gl.parse(DIAMOND)
    first, second = gl.parts(graph, supported={"Relu", "Add"})

    def labels(nodes):
        return [graph.nodes[n].get("op") or graph.nodes[n]["name"] for n in nodes]

    assert list(map(labels, first)) == [["Relu"], ["x"], ["a"], []]
    assert list(map(labels, second)) == [["Add"], ["a", "u"], ["y"], ["Neg", "Erf"]]


def test_a_constant_goes_to_the_part_that_reads_it():
    text = "input x: float32[2]\nc = Constant(value_float=2.0)\ny = Mul(Erf(Relu(x)), c)"
    parts = gl.parts(gl.parse(text), supported=lambda op: op.type != "Erf")
    assert [len(part.ops) for part in parts] == [1, 2]


def test_a_predicate_sees_attributes_and_types_and_what_is_unknown_is_unsupported():
    graph = gl.parse("""
        input x: float32[2, 4]
        input n: float32[N, 4]
        a = Softmax(x, axis=0)
        b = Softmax(x)
        c = Softmax(n)
    """)
    (part,) = gl.parts(graph, supported=lambda op: op.attr("axis") and op.out().shape[0] < 9)
    assert [graph.nodes[var]["name"] for var in part.outputs] == ["b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the option 'supported'"),
        ({"supported": 3}, "takes a set of op types or a function of an op, not 3"),
        ({"supported": [gl.op.Relu]}, "takes a set of op types or a function"),
        ({"supported": iter(["Relu"])}, "takes a set of op types"),
        ({"supported": lambda op: 1 / 0}, "failed on the Relu that makes 'a': ZeroDivisionError"),
        ({"supported": "Relu", "min_size": -1}, "cannot be negative"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gl.GraphlabError, match=message):
        gl.apply(gl.parse(DIAMOND), gl.passes.partition(**options))


def test_many_parts_each_have_their_function_by_their_own_step():
    lines = ["input v0: float32[2]", *(f"v{n + 1} = Erf(Relu(v{n}))" for n in range(150))]
    trace = gl.apply(gl.parse("\n".join(lines)), gl.passes.partition(supported={"Relu"}))
    for step in trace[::7]:
        after = step.after
        assert set(op_types(after)) - {"Relu", "Erf"} <= after.graph["functions"].keys()
    assert len(trace.result.graph["functions"]) == 150


def test_keys_are_the_same_in_every_process():
    script = """
import graphlab as gl
for dialect, a, b in (("onnx", "Sin", "Cos"), ("paddle", "sin", "cos"), ("pir", "sin", "cos")):
    text = f"dialect {dialect}\\ninput x: float32[2]\\ny = {a}({b}(x))\\nz = {b}({a}(x))"
    print(gl.to_text(gl.apply(gl.parse(text), gl.passes.partition(supported={a, b})).result))
"""
    runs = [
        subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert runs[0] == runs[1]
    assert runs[0].count(b"engine_key") == 2 and b"graphlab::part_" in runs[0]


def test_the_picture_shows_the_parts_and_what_keeps_them_apart():
    svg = to_svg(gl.parts(gl.parse(DIAMOND), supported={"Relu", "Add"}))
    for text in ("2 parts", "part 1 · 1 op", "part 2 · 1 op", "✗ Neg", "apart: 1 Neg, 1 Erf"):
        assert text in svg
    assert svg.count("✗ Erf") == 1


def test_a_large_program_gets_one_box_a_part():
    parts = gl.parts(gl.examples.transformer(20), supported=lambda op: op.type != "Softmax")
    svg = to_svg(parts)
    assert "21 parts" in svg and "… 5 more parts" in svg and svg.count("✗ Softmax") == 15
