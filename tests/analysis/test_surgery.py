"""`set_shapes`, `extract`, `expose`, `rename`, `node`, `merge` and `graphlab edit`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of

NET = """
input x: float32[N, 4]
input gate: float32[N, 1]
w = const float32[4, 6] random
a = MatMul(x, w) as first
b, c = Split(a, axis=1, num_outputs=2)
d = Add(b, c)
y = Mul(d, gate)
output y
"""


def ends(graph, role):
    data = (graph.nodes[var] for var in graph.graph[role])
    return {d["name"]: d["shape"] for d in data}


def run(graph, **inputs):
    return dialect_of(graph).run(graph, inputs)


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def saved(graph, folder):
    path = folder / f"model{dialect_of(graph).suffix}"
    gl.save(graph, path)
    if path.suffix == ".onnx":
        onnx.checker.check_model(path, full_check=True)
    return gl.load(path)


def test_node():
    g = gl.parse(NET)
    assert g.nodes[gl.node(g, "first")]["op"] == "MatMul"
    assert g.has_edge(gl.node(g, "first"), gl.node(g, "a"))
    with pytest.raises(gl.GraphlabError, match="did you mean 'first'"):
        gl.node(g, "frist")


def test_halves_compute_the_whole(tmp_path):
    g, x, gate = gl.parse(NET), numbers(3, 4), numbers(3, 1)
    head = saved(gl.extract(g, outputs=["a"]), tmp_path)
    tail = saved(gl.extract(g, inputs=["a", "gate"]), tmp_path)
    assert ends(head, "inputs") == ends(g, "inputs") and ends(head, "outputs") == {"a": ("N", 6)}
    assert ends(tail, "inputs") == {"a": ("N", 6), "gate": ("N", 1)} and len(gl.schedule(tail)) == 3
    (a,) = run(head, x=x, gate=gate)
    np.testing.assert_array_equal(run(tail, a=a, gate=gate), run(g, x=x, gate=gate))
    assert not gl.diff(g, gl.parse(NET))


def test_a_cut_at_one_of_two_results_and_at_a_weight(tmp_path):
    part = saved(gl.extract(gl.parse(NET), inputs=["x", "w", "b"], outputs=["d"]), tmp_path)
    x, w, b = numbers(2, 4), numbers(4, 6), numbers(2, 3)
    np.testing.assert_allclose(run(part, x=x, w=w, b=b)[0], b + (x @ w)[:, 3:], atol=1e-5)


def test_extract_names_the_input_that_is_missing():
    with pytest.raises(gl.GraphlabError, match="also need 'gate'"):
        gl.extract(gl.parse(NET), inputs=["a"])


def test_a_stale_declaration_does_not_become_an_input():
    g = gl.parse(NET.replace("a = MatMul", "a: float32[1, 6] = MatMul"))
    assert ends(gl.extract(g, inputs=["a"], outputs=["d"]), "inputs") == {"a": ("N", 6)}


def test_expose_finds_a_rank_by_running(tmp_path):
    g = gl.parse("input x: float32[N, 1, 3]\nh = Squeeze(x)\ny = ReduceSum(h, keepdims=0)")
    assert ends(saved(gl.expose(g, ["h", "y"]), tmp_path), "outputs") == {"y": (), "h": (None,) * 2}


def test_names_trade_places_and_never_collide(tmp_path):
    g, x, gate = gl.parse(NET), numbers(3, 4), numbers(3, 1)
    swapped = saved(gl.rename(g, {"x": "gate", "gate": "x", "first": "dense"}), tmp_path)
    np.testing.assert_array_equal(run(swapped, gate=x, x=gate), run(g, x=x, gate=gate))
    assert swapped.nodes[gl.node(swapped, "dense")]["op"] == "MatMul"
    with pytest.raises(gl.GraphlabError, match="'d' is taken"):
        gl.rename(g, {"a": "d"})


def test_a_fixed_size_lets_optimize_fold():
    g = gl.parse(
        "input x: float32[N, past]\ninput m: float32[N, `past + 1`]\n"
        "s = Shape(m)\nones = ConstantOfShape(s)\ny = Add(m, ones)\nz = Neg(x)\noutput y, z"
    )
    fixed = gl.set_shapes(g, {"N": 2, "past": 4})
    assert ends(fixed, "outputs") == {"y": (2, 5), "z": (2, 4)}
    assert "Shape" not in gl.stats(gl.apply(fixed, "optimize").result).op_counts


# Each is written for any batch size, and then freed from one.
BATCHED = {
    "flatten": "s = const int64[2] [{n}, -1]\ny = Reshape(x, s, allowzero=1)",
    "heads": "s = const int64[3] [{n6}, 2, 2]\nt = const int64[3] [{n}, 6, 4]\n"
    "h = Softmax(Reshape(x, s))\ny = Reshape(h, t)",
    "batch second": "s = const int64[2] [{n6}, 4]\nt = const int64[3] [6, {n}, 4]\n"
    "h = Tanh(Reshape(Transpose(x, perm=[1, 0, 2]), s))\ny = Reshape(h, t)",
    "token": "c = const float32[1, 1, 4] random\ns = const int64[3] [{n}, 1, 4]\n"
    "y = Concat(Expand(c, s), x, axis=1)",
    "folded token": "c = const float32[{n}, 1, 4] 0.5\ny = Concat(c, x, axis=1)",
    "repeat": "a = const int64[1] [1]\ns = const int64[4] [{n}, 2, 6, 4]\n"
    "y = Expand(Unsqueeze(x, a), s)",
    "fill": "s = const int64[3] [{n}, 6, 4]\ny = Add(x, Exp(ConstantOfShape(s)))",
    "range": "z = const int64[] 0\nn = const int64[] {n}\none = const int64[] 1\n"
    "y = Add(x, Gather(x, Range(z, n, one)))",
    "resize": "s = const int64[3] [{n}, 12, 8]\ny = Resize(x, sizes=s)",
    "start state": "w = const float32[1, 5, 4] random\nr = const float32[1, 5, 5] random\n"
    "s = const int64[3] [1, {n}, 5]\nt = Transpose(x, perm=[1, 0, 2])\n"
    "y = RNN(t, w, r, initial_h=ConstantOfShape(s), hidden_size=5)",
}


def batched(body, n, dialect="onnx"):
    return gl.parse(f"dialect {dialect}\ninput x: float32[{n}, 6, 4]\n{body}".format(n=n, n6=6 * n))


@pytest.mark.parametrize("new", ["N", 5])
@pytest.mark.parametrize("old", [1, 2, 6])
@pytest.mark.parametrize("case", BATCHED)
def test_a_freed_batch_equals_an_export_at_that_size(case, old, new, tmp_path):
    result = saved(gl.set_shapes(batched(BATCHED[case], old), {"x": (new, 6, 4)}), tmp_path)
    x = numbers(5, 6, 4)
    np.testing.assert_allclose(run(result, x=x), run(batched(BATCHED[case], 5), x=x), atol=1e-6)
    assert new in ends(result, "outputs")["y"]


def test_two_freed_sizes_that_a_reshape_joins():
    text = """input x: float32[{n}, 3, {h}, {w}]
s = const int64[3] [{n}, 3, {hw}]
t = const int64[4] [{h}, {w}, {n}, 3]
y = Reshape(Transpose(Reshape(x, s), perm=[2, 0, 1]), t)"""
    old, new = (
        gl.parse(text.format(n=n, h=h, w=w, hw=h * w)) for n, h, w in ((1, 4, 5), (2, 7, 5))
    )
    result, x = gl.set_shapes(old, {"x": ("N", 3, "H", 5)}), numbers(2, 3, 7, 5)
    np.testing.assert_array_equal(run(result, x=x), run(new, x=x))


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("p = const float32[6, 4] random\nh = Add(x, p) as culprit\ny = Neg(h)", (1, "T", 4)),
        ("w = const float32[4, 3] random\ny = MatMul(Neg(x), w) as culprit", (1, 6, 5)),
        ("i = const int64[1] [0]\nh = Gather(x, i) as culprit\ny = Add(x, h)", ("N", 6, 4)),
    ],
)
def test_what_cannot_be_freed_is_refused_with_its_op(body, shape):
    with pytest.raises(gl.GraphlabError, match=r"of 'x': \w+ 'culprit'"):
        gl.set_shapes(batched(body, 1), {"x": shape})


def test_an_op_may_mix_the_batch_on_purpose():
    result = gl.set_shapes(batched("y = Softmax(x, axis=0)", 2), {"x": (None, 6, 4)})
    assert run(result, x=numbers(3, 6, 4))[0].shape == (3, 6, 4)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"gat": (1, 1)}, "did you mean 'gate'"),
        ({"x": (1,)}, "has rank 2"),
        ({"x": (1.5, 4)}, "a size is a whole number"),
        ({"x": 3}, "a list of sizes"),
    ],
)
def test_bad_shapes(shapes, words):
    with pytest.raises(gl.GraphlabError, match=words):
        gl.set_shapes(gl.parse(NET), shapes)


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
def test_paddle(dialect, tmp_path):
    two, v2 = ("2", "_v2") if dialect == "paddle" else ("", "")
    body = f"""c = const float32[1, 1, 4] random
token = expand{v2}(c, shape=[{{n}}, 1, 4])
h = concat([token, x], axis=1)
flat = reshape{two}(h, shape=[{{n}}, 28])
y = tanh(flat)
output y"""
    result = gl.set_shapes(batched(body, 1, dialect), {"x": ("N", 6, 4)})
    result = saved(gl.rename(gl.expose(result, "flat"), {"x": "image", "y": "out"}), tmp_path)
    assert ends(result, "outputs") == {"out": (None, 28), "flat": (None, 28)}
    out, _ = run(result, image=(x := numbers(5, 6, 4)))
    np.testing.assert_allclose(out, run(batched(body, 5, dialect), x=x)[0])
    head, tail = gl.extract(result, outputs="flat"), gl.extract(result, "flat", "out")
    whole = saved(gl.merge(head, tail, drop_joined=True), tmp_path)
    np.testing.assert_allclose(run(whole, image=x), [out])


def test_merge_raises_the_older_opset(tmp_path):
    old = gl.parse('set opsets = {"": 11}\ninput x: float32[N, 4]\nh = Unsqueeze(x, axes=[1])')
    new = gl.parse('set opsets = {"": 20}\ninput h: float32[N, 1, 4]\ny = Gelu(h)')
    assert list(ends(gl.merge(old, new), "outputs")) == ["h", "y"]
    both = saved(gl.merge(old, new, drop_joined=True), tmp_path)
    x = numbers(2, 4)
    np.testing.assert_array_equal(run(both, x=x), run(new, h=x[:, None]))


def test_the_command(tmp_path):
    gl.save(gl.parse(NET), tmp_path / "in.onnx")
    command = [sys.executable, "-m", "graphlab", "edit", tmp_path / "in.onnx", "-o"]
    options = "--from x --to d --expose a --shape x=8,4 --rename d=sum"
    subprocess.run([*command, tmp_path / "out.onnx", *options.split()], check=True)
    assert ends(gl.load(tmp_path / "out.onnx"), "outputs") == {"sum": (8, 3), "a": (8, 6)}
    bad = [*command, tmp_path / "bad.onnx", "--shape", "x=8x4"]
    done = subprocess.run(bad, capture_output=True, text=True)
    assert done.returncode == 2 and "commas" in done.stderr and not (tmp_path / "bad.onnx").exists()


def test_two_freed_sizes_come_apart_again():
    text = """input x: float32[{n}, {t}, 4]
rows = const int64[2] [-1, 4]
back = const int64[4] [{n}, {t}, 2, 2]
y = Reshape(Softmax(Reshape(x, rows)), back)"""
    result, x = (
        gl.set_shapes(gl.parse(text.format(n=2, t=3)), {"x": ("N", "T", 4)}),
        numbers(5, 7, 4),
    )
    np.testing.assert_array_equal(run(result, x=x), run(gl.parse(text.format(n=5, t=7)), x=x))


def test_a_size_is_freed_inside_both_branches(tmp_path):
    g = gl.parse("""
        input x: float32[1, 5, 6], flag: bool[]
        flat = const int64[2] [5, 6]
        y = If(flag)
          then_branch:
            heads = const int64[4] [1, 5, 2, 3]
            a = Reshape(Softmax(Reshape(x, heads)), flat)
            output a
          else_branch:
            ones = const float32[1, 5, 6] 1.0
            b = Reshape(Add(x, ones), flat)
            output b
    """)
    free, x = saved(gl.set_shapes(g, {"x": (1, "L", 6)}), tmp_path), numbers(1, 7, 6)
    for flag in map(np.array, (True, False)):
        (found,), (part,) = run(free, x=x, flag=flag), run(g, x=x[:, 2:], flag=flag)
        np.testing.assert_allclose(found[2:], part, atol=1e-6)


def test_a_size_is_freed_inside_a_loop(tmp_path):
    g = gl.parse("""
        input x: float32[2, 6]
        turns = const int64[] 3
        go = const bool[] True
        y = Loop(turns, go, x)
          body:
            input turn: int64[], on: bool[], state: float32[2, 6]
            apart = const int64[3] [2, 2, 3]
            whole = const int64[2] [2, 6]
            next = Reshape(Softmax(Reshape(state, apart)), whole)
            again = Identity(on)
            output again, next
    """)
    free, x = saved(gl.set_shapes(g, {"x": ("N", 6)}), tmp_path), numbers(5, 6)
    np.testing.assert_allclose(run(free, x=x)[0][3:], run(g, x=x[3:])[0], atol=1e-6)


def test_a_function_is_inlined_only_if_it_holds_the_size():
    text = """
        set opsets = {{"": 21, my: 1}}
        function my::F:
          set opsets = {{"": 21}}
          input a
          shape = Constant(value=int64[2] [{}, 6])
          b = Reshape(a, shape)

        input x: float32[2, 2, 3]
        y = my::F(x)
    """
    for rows, op_type in ((2, "Reshape"), (-1, "my::F")):
        free = gl.set_shapes(gl.parse(text.format(rows)), {"x": ("N", 2, 3)})
        assert free.nodes[gl.schedule(free)[-1]]["op"] == op_type
        assert run(free, x=numbers(5, 2, 3))[0].shape == (5, 6)


@pytest.mark.parametrize(("start", "end", "stops"), [(0, 8, True), (4, 8, True), (0, 1, False)])
def test_a_slice_that_ends_at_the_old_length_is_refused(start, end, stops):
    g = gl.parse(f"input x: float32[1, 8, 4]\ny = Slice(x, [{start}], [{end}], [1]) as cut")
    if stops:
        with pytest.raises(gl.GraphlabError, match="Slice 'cut' would stop at the old size, 8"):
            gl.set_shapes(g, {"x": (1, "L", 4)})
    else:
        assert ends(gl.set_shapes(g, {"x": (1, "L", 4)}), "outputs") == {"y": (1, 1, 4)}


def test_a_freed_size_is_followed_through_a_transposed_convolution():
    g = gl.parse("""
        input x: float32[1, 4, 5]
        w = const float32[4, 3, 3] random
        y = ConvTranspose(x, w, strides=[4], dilations=[2], pads=[1,2], output_padding=[1], group=2)
    """)
    free = gl.set_shapes(g, {"x": (1, 4, "L")})
    assert ends(free, "outputs") == {"y": (1, 6, "4*L - 1")}
    assert run(free, x=numbers(1, 4, 7))[0].shape == (1, 6, 27)
