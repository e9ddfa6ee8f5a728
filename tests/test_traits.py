"""A dialect with nothing but a table of traits gets shapes, costs and layout."""

import pytest

import graphlab as gl
from graphlab._support.plugins import BUILT_IN
from graphlab.ir.block import Block
from graphlab.ir.dialect import Dialect
from graphlab.ir.graph import op_counts
from graphlab.ops import traits as t

OPS = {
    "relu": t.Elementwise(idempotent=True),
    "add": t.Elementwise("add", neutral=0, commutative=True),
    "clone": t.Copy(),
    "to": t.Cast(to="dtype"),
    "softmax": t.AlongAxis(axis="dim", cost=3),
    "mean": t.Reduction(axes="dim", keepdims="keepdim"),
    "argmax": t.IndexReduction(axes="dim", keepdims="keepdim"),
    "permute": t.Permute(perm="dims"),
    "view": t.Reshape(target="size"),
    "unsqueeze": t.Unsqueeze(axes="dim"),
    "flatten": t.Flatten(first="start", last="end"),
    "repeat": t.Tile(),
    "cat": t.Concat(axis="dim"),
    "linear": t.MatMul(transpose_right="flip", bias=2),
    "conv": t.Conv(strides="stride", pads="padding"),
    "pool": t.Pool(kernel="kernel", strides="stride"),
}


class Table(Dialect):
    name, suffix = "table", ".table"
    load = save = sniff = None

    def signature(self, block, op_type):
        return None

    def is_pure(self, block, node):
        return True


DIALECT = Table()


@pytest.fixture(autouse=True)
def ops(monkeypatch):
    """The table, which a test may shorten before it uses the dialect."""
    monkeypatch.setitem(BUILT_IN["dialects"], "table", f"{__name__}:DIALECT")
    vars(DIALECT).clear()
    DIALECT.ops = dict(OPS)
    return DIALECT.ops


def program(*lines):
    inputs = "input x: float32[2, 3, 8, 6]\ninput w: float32[4, 3, 3, 3]\ninput v: float32[5, 6]"
    return gl.parse("\n".join(["dialect table", inputs, "input c: float32[3]", *lines, "output y"]))


@pytest.mark.parametrize(
    ("call", "dtype", "shape", "flops", "other"),
    [
        ("relu(x)", "float32", (2, 3, 8, 6), 0, 288),
        ("add(c, w)", "float32", (4, 3, 3, 3), 0, 108),
        ('to(c, dtype="int32")', "int32", (3,), 0, 0),
        ("softmax(v, dim=1)", "float32", (5, 6), 0, 90),
        ("mean(x, dim=[-1, 1])", "float32", (2, 8), 0, 288),
        ("argmax(v, dim=0, keepdim=True)", "int64", (1, 6), 0, 30),
        ("permute(x, dims=[0, 2, 3, 1])", "float32", (2, 8, 6, 3), 0, 0),
        ("view(x, size=[0, -1])", "float32", (2, 144), 0, 0),
        ("unsqueeze(v, dim=1)", "float32", (5, 1, 6), 0, 0),
        ("flatten(x, start=1, end=-2)", "float32", (2, 24, 6), 0, 0),
        ("repeat(c, repeats=[2, 2])", "float32", (2, 6), 0, 0),
        ("cat(v, v, dim=-1)", "float32", (5, 12), 0, 0),
        ("linear(x, v, flip=True)", "float32", (2, 3, 8, 5), 2 * 240 * 6, 0),
        ("conv(x, w, stride=[2, 1], padding=[1, 0])", "float32", (2, 4, 4, 4), 2 * 128 * 27, 0),
        ("pool(x, kernel=[2, 2], stride=[2, 2])", "float32", (2, 3, 4, 3), 0, 288),
    ],
)
def test_shapes_and_costs(call, dtype, shape, flops, other):
    graph = program(f"y = {call}")
    assert Block(graph).type(graph.graph["outputs"][0]) == (dtype, shape)
    found = gl.stats(graph)
    assert (found.flops, found.other_flops, found.notes) == (flops, other, [])


@pytest.mark.parametrize("call", ["repeat(c)", "unsqueeze(c)", "mystery(c)"])
def test_nothing_is_proved_without_the_attribute_or_the_trait(call):
    graph = program(f"y = {call}")
    assert Block(graph).type(graph.graph["outputs"][0]).shape is None


def channels_last(call):
    return program(
        "a = permute(x, dims=[0, 2, 3, 1])", f"b = {call}", "y = permute(b, dims=[0, 3, 1, 2])"
    )


@pytest.mark.parametrize(
    ("call", "moved"),
    [
        ("relu(a)", "relu(x)"),
        ("softmax(a, dim=-1)", "softmax(x, dim=1)"),
        ("cat(a, a, dim=1)", "cat(x, x, dim=2)"),
        ("mean(a, dim=[1, 2], keepdim=True)", "mean(x, dim=[2, 3], keepdim=true)"),
        ("add(a, c)", "unsqueeze(c, dim=[1, 2])"),
    ],
)
def test_layout(call, moved):
    result = gl.apply(channels_last(call), "layout").result
    assert moved in gl.to_text(result) and "permute" not in op_counts(result)


def test_layout_leaves_an_operand_that_it_cannot_line_up(ops):
    del ops["unsqueeze"]
    assert len(gl.apply(channels_last("add(a, c)"), "layout")) == 0


def test_layout_says_that_nothing_permutes(ops):
    del ops["permute"]
    assert "permute axes" in gl.apply(channels_last("relu(a)"), "layout").notes[0]


def test_the_copy_and_the_commutative_ops():
    assert DIALECT.copy_op == "clone"
    assert [name for name in OPS if DIALECT.commutative_ports(name)] == ["add"]
