"""`gl.diff` sees structure and ignores names, order and spelling."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.ir.builder import Builder
from tests.analysis.disguise import disguised
from tests.analysis.programs import branches, function, node_of, program


def types(graph, nodes):
    return sorted(graph.nodes[n]["op"] for n in nodes if graph.nodes[n]["kind"] == "op")


@st.composite
def random_programs(draw):
    """Few kinds of op, so that there are many twins, and some dead ones."""
    build = Builder("onnx")
    values = [build.var("x", "float32", (4,))]
    for number in range(draw(st.integers(1, 25))):
        op_type = draw(st.sampled_from(["Elu", "Elu", "Add", "Sub"]))
        operands = [draw(st.sampled_from(values)) for _ in range(1 if op_type == "Elu" else 2)]
        attrs = {"alpha": draw(st.sampled_from([0.5, 2.0]))} if op_type == "Elu" else {}
        values.append(build.var(f"v{number}"))
        build.op(op_type, attrs, enumerate(operands), [(0, values[-1])])
    outputs = draw(st.lists(st.sampled_from(values[1:]), min_size=1, max_size=3, unique=True))
    return build.finish(values[:1], outputs)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(random_programs(), st.integers(0, 99))
def test_a_disguised_copy_is_the_same_and_one_attribute_is_one_change(graph, seed):
    copy, ids = disguised(graph, seed)
    assert not gl.diff(graph, copy), str(gl.diff(graph, copy))
    live = gl.apply(graph, "dce").result
    copy, ids = disguised(live, seed)
    for node in [n for n, found in live.nodes(data="op") if found == "Elu"][seed % 2 :][:1]:
        copy.nodes[ids[node]]["attrs"]["alpha"] = 2.5 - live.nodes[node]["attrs"]["alpha"]
        found = gl.diff(live, copy)
        assert (found.changed, len(found), found.pairs[node]) == ({node}, 1, ids[node]), str(found)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(random_programs(), random_programs())
def test_pairs_are_one_to_one_and_account_for_every_node(a, b):
    found = gl.diff(a, b)
    assert found.removed | found.pairs.keys() == set(a) and found.changed <= found.pairs.keys()
    assert sorted([*found.added, *found.pairs.values()]) == sorted(b)
    assert all(a.nodes[x].get("op") == b.nodes[y].get("op") for x, y in found.pairs.items())
    assert (
        found or gl.verify(a, b, tolerance=0).ok is not False or "outputs" in str(gl.verify(a, b))
    )


def test_the_text_names_attributes_weights_and_wiring():
    w = np.arange(16, dtype=np.float32).reshape(4, 4)
    a = program("m = MatMul(x, w); s = Softmax<axis=1>(m); y = Sub(s, x)", w=w)
    b = program(
        "m = MatMul(x, w); s = Softmax<axis=0>(m); y = Sub(x, s)", w=w + (w == 3) / np.float32(2)
    )
    assert str(gl.diff(a, b)).splitlines() == [
        "ops: 2 changed; values: 1 changed",
        "~ the Softmax that makes 's'",
        "    axis: 1 → 0",
        "~ the Sub that makes 'y'",
        "    input 0: 's' → 'x'",
        "    input 1: 'x' → 's'",
        "~ 'w'",
        "    elements: 1 of 16 differ, by at most 0.5",
    ]


def test_shapes_and_dtypes_count_but_the_names_of_sizes_do_not():
    a = program("y = Neg(x)")
    assert not gl.diff(a, program("y = Neg(x)", "float[M,4] x", "float[M,4] y"))
    text = str(gl.diff(a, program("y = Neg(x)", "double[2,4] x", "double[2,4] y")))
    assert "dtype: float32 → float64" in text and "shape: N×4 → 2×4" in text


def test_defaults_spelled_out_are_no_change():
    ends, w = ("float[1,1,4] x", "float[1,1,4] y"), np.ones((1, 1, 1), "f")
    terse = program("c = Conv(x, w); y = LeakyRelu(c)", *ends, w=w)
    spelled = "c = Conv<strides=[1], group=1, kernel_shape=[1]>(x, w); y = LeakyRelu<alpha=0.01>(c)"
    assert str(gl.diff(terse, program(spelled, *ends, w=w))) == "no differences"


def test_another_opset_counts(tmp_path):
    a, b = program("y = Softmax(x)"), program("y = Softmax(x)")
    b.graph["opsets"] = {"": 11}
    found = gl.diff(a, b)
    assert len(found) == 1 and str(found) == "opset: 20 → 11"
    assert "opset" in found.draw(tmp_path / "diff.svg").read_text()


def test_noise_attributes_are_no_change():
    text = "dialect paddle\ninput x: float32[2]\ny = relu(x{})\noutput y"
    assert not gl.diff(gl.parse(text.format("")), gl.parse(text.format(', op_namescope="/a"')))


def test_fusions_are_all_that_shows_even_under_other_names():
    a = gl.examples.resnet()
    b = disguised(gl.apply(a, "optimize").result)[0]
    found = gl.diff(a, b)
    assert types(b, found.added) == ["Gemm"]
    assert types(a, found.changed) == ["Add", *["Conv"] * 9]  # one sum read an Identity
    assert types(a, found.removed).count("BatchNormalization") == 9
    assert "Relu" not in types(a, found.removed)


def test_a_dropped_layer_is_found_by_the_weights():
    weights = {name: np.full((4, 4), n, np.float32) for n, name in enumerate("uvw")}
    a = program("a = MatMul(x, u); b = MatMul(a, v); y = MatMul(b, w)", **weights)
    del weights["v"]
    found = gl.diff(a, disguised(program("a = MatMul(x, u); y = MatMul(a, w)", **weights))[0])
    assert not found.added and not found.changed
    assert sorted(a.nodes[n].get("name", "") for n in found.removed) == ["", "a", "v"]


def test_the_order_of_outputs_and_a_new_output_count():
    body, ends = "y = Abs(x); z = Neg(x)", ["float[N,4] y", "float[N,4] z"]
    a, b = (program(body, outputs=", ".join(order)) for order in (ends, ends[::-1]))
    assert "output 0 → output 1" in str(gl.diff(a, b))
    assert "now among the outputs" in str(gl.diff(program(body), a))


def test_blocks_and_renamed_functions_are_compared_inside():
    def make(name, alpha, slope):
        inner = branches(f"t = Elu<alpha={alpha}>(x)", "e = Abs(x)")
        defined = function(f"{name}(a) => (b)", f"b = LeakyRelu<alpha={slope}>(a)")
        body = f"i = If{inner}(c); y = my.{name}(i)"
        return program(body, "float[N,4] x, bool c", functions=defined)

    a = make("F", 0.5, 0.25)
    assert not gl.diff(a, disguised(make("G", 0.5, 0.25))[0])
    found = gl.diff(a, disguised(make("G", 2.0, 0.75))[0])
    assert sorted(found.details.values()) == [["alpha: 0.25 → 0.75"], ["alpha: 0.5 → 2"]]
    assert len(found) == 2


def test_a_branch_that_reads_another_outer_value_differs():
    body = "n = Neg(x); y = If{}(c)"
    reads = [branches(f"t = Abs({p})", f"e = Exp({q})") for p, q in ("xn", "nx")]
    found = gl.diff(*(program(body.format(r), "float[N,4] x, bool c") for r in reads))
    assert "input 0: 'x' → 'n'" in str(found)


def test_a_deep_chain_needs_no_recursion():
    build = Builder("onnx")
    values = [build.var(f"v{n}") for n in range(3001)]
    for source, result in pairwise(values):
        build.op("Relu", {}, [(0, source)], [(0, result)])
    chain = build.finish(values[:1], values[-1:])
    assert not gl.diff(chain, disguised(chain)[0])
    assert len(gl.stats(chain).critical_path) == 3000


def test_it_draws_and_refuses_two_formats(tmp_path):
    a, b = program("y = Neg(x)"), program("y = Abs(x)")
    found = gl.diff(a, b)
    assert found.removed == {node_of(a, "Neg")} and found.added == {node_of(b, "Abs")}
    assert "Abs" in found.draw(tmp_path / "diff.svg").read_text()
    with pytest.raises(gl.GraphlabError, match="two formats"):
        gl.diff(a, gl.parse("dialect pir\ninput x: float32[2]\ny = relu(x)\noutput y"))


def test_large_weights_are_told_apart_by_their_last_element(tmp_path):
    def model(*lasts):
        weights = "v = const float32[1] [0]\nw = const float32[1] [0]"
        graph = gl.parse(f"input x: float32[1]\n{weights}\ny = Sub(Add(x, v), w)")
        for name, last in zip("vw", lasts):
            value = np.float32([0] * 99_999 + [last])
            graph.nodes[gl.node(graph, name)].update(value=value, shape=value.shape)
        graph.nodes[graph.graph["outputs"][0]]["shape"] = (100_000,)
        return graph

    gl.save(model(1, 2), tmp_path / "a.onnx")
    stored = gl.load(tmp_path / "a.onnx")
    assert not gl.diff(stored, model(1, 2))
    changes = gl.diff(stored, model(1, 3)).details
    assert changes == {gl.node(stored, "w"): ["elements: 1 of 100,000 differ, by at most 1"]}


@pytest.mark.parametrize(
    ("dtype", "old", "new", "change"),
    [
        ("float32", [np.nan, np.inf, 1], [np.nan, np.inf, 3], "1 of {} differ, by at most 2"),
        ("float32", [3e38, 0.0], [-3e38, -0.0], "1 of {} differ, by at most 6e+38"),
        ("float32", [0.0], [-0.0], "0 of {} differ"),
        ("bfloat16", [1, 2], [2, 6], "2 of {} differ, by at most 4"),
        ("uint8", [1], [255], "1 of {} differ, by at most 254"),
        ("int4", [-8], [7], "1 of {} differ, by at most 15"),
        ("int64", [2**60], [2**60 + 1], "1 of {} differ"),
        ("complex64", [3], [4j], "1 of {} differ, by at most 5"),
        ("object", ["a", "b"], ["a", "c"], "1 of {} differ"),
    ],
)
@pytest.mark.parametrize("size", [9, 1_100_000])
def test_a_change_of_elements_is_counted_over_all_pieces(dtype, old, new, change, size):
    def model(last):
        value = np.full(size, "" if dtype == "object" else 0, dtype)
        value[-len(last) :] = last
        return holding(value)

    assert not gl.diff(model(old), model(old))
    (found,) = gl.diff(model(old), model(new)).details.values()
    assert found == ["elements: " + change.format(f"{size:,}")]


def test_many_weights_that_start_alike_are_told_apart():
    def model(*lasts):
        return holding(*(np.float32([0] * 9999 + [last]) for last in lasts))

    a = model(1, 2, 3, 4, 4, 5)
    assert not gl.diff(a, model(1, 2, 3, 4, 4, 5))
    assert gl.diff(a, model(1, 2, 3, 4, 6, 5)).changed == {gl.node(a, "w4")}


def holding(*values):
    """A program that gives these weights."""
    lines = (f"w{n} = const float32[1] [0]\ny{n} = Identity(w{n})" for n in range(len(values)))
    outputs = ", ".join(f"y{n}" for n in range(len(values)))
    graph = gl.parse("\n".join([*lines, f"output {outputs}"]))
    for n, value in enumerate(values):
        dtype = "string" if value.dtype == object else value.dtype.name
        graph.nodes[gl.node(graph, f"w{n}")].update(value=value, shape=value.shape, dtype=dtype)
        graph.nodes[gl.node(graph, f"y{n}")].update(shape=None, dtype=None)
    return graph
