"""Random programs whose values have many ranks and sizes, run before and after."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.ir.block import Block
from tests.layout.programs import SPELLINGS, assert_same_outputs, run, transfers

MORE = {
    "onnx": {
        "concat": "Concat({0}, {1}, axis={axis})",
        "reduce": "ReduceMean({0}, int64[1] [{axis}], keepdims={keep:d})",
        "flat": "Reshape({0}, shape=[-1])",
    },
    "paddle": {
        "concat": "concat([{0}, {1}], axis={axis})",
        "reduce": "reduce_mean({0}, dim=[{axis}], keep_dim={flag})",
        "flat": "reshape2({0}, shape=[-1])",
    },
    "pir": {
        "concat": "concat([{0}, {1}], axis={axis})",
        "reduce": "mean({0}, axis=[{axis}], keepdim={flag})",
        "flat": "reshape({0}, shape=[-1])",
    },
}
KINDS = ["transfer"] * 6 + ["binary"] * 4 + ["unary", "fixed", "concat", "reduce", "weight", "flat"]


def broadcasts(first, second):
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1]))


def mixed_program(rng, dialect, size):
    """Each op is tried on arrays too, which gives the shapes."""
    spelling = SPELLINGS[dialect] | MORE[dialect]
    arrays = [np.zeros([rng.choice([1, 2, 2, 3]) for _ in range(rank)]) for rank in (2, 3, 4, 4)]
    lines = [f"input v{n}: float32{list(array.shape)}" for n, array in enumerate(arrays)]
    read = set()
    while len(arrays) < size:
        kind, first = rng.choice(KINDS), rng.randrange(max(0, len(arrays) - 5), len(arrays))
        x = result = arrays[first]
        if x.ndim < 2:
            first, x, kind = 3, arrays[3], "transfer"
        perm, axis, keep = (
            rng.sample(range(x.ndim), x.ndim),
            rng.randrange(x.ndim),
            rng.random() < 0.5,
        )
        second = other = None
        if kind == "transfer":
            result = x.transpose(perm)
        elif kind == "binary":
            second = rng.choice([n for n, a in enumerate(arrays) if broadcasts(a.shape, x.shape)])
            result = x - arrays[second]
        elif kind == "concat":
            second = rng.choice([n for n, a in enumerate(arrays) if a.shape == x.shape])
            result = np.concatenate([x, x], axis)
        elif kind == "reduce":
            result = x.mean(axis, keepdims=keep)
        elif kind == "flat":
            result = x.ravel()
        elif kind == "weight":
            kind, other = "binary", f"float32{[rng.choice([1, n]) for n in x.shape[axis:]]} random"
        fields = {
            "perm": perm,
            "axis": axis - x.ndim * keep,
            "keep": keep,
            "flag": str(keep).lower(),
        }
        call = spelling[kind].format(f"v{first}", other or f"v{second}", **fields)
        lines.append(f"v{len(arrays)} = {call}")
        arrays.append(result)
        read |= {first, second}
    outputs = ", ".join(f"v{n}" for n in range(4, size) if n not in read)
    return gl.parse("\n".join([f"dialect {dialect}", *lines, f"output {outputs}"]))


def check(rng, dialect):
    graph = mixed_program(rng, dialect, 30)
    for method in ("greedy", "cut"):
        trace = gl.apply(graph, gl.passes.layout(method=method))
        assert_same_outputs(graph, trace.result)
        assert transfers(trace.result) <= transfers(graph) - len(trace) * (method == "cut")
        assert all(f"; {transfers(trace.result)} of" in note for note in trace.notes)
    # Every value has the shape that it states.
    block = Block(trace.result)
    made = [block.results(op)[0] for op in block.ops()]
    made = [var for var in made if block.type(var).shape is not None]
    trace.result.graph["outputs"] = tuple(made)
    assert [block.type(var).shape for var in made] == [a.shape for a in run(trace.result)]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True))
def test_onnx(rng):
    check(rng, "onnx")


@pytest.mark.paddle
@pytest.mark.parametrize("dialect", ["paddle", "pir"])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(rng=st.randoms(use_true_random=True))
def test_paddle(dialect, rng):
    check(rng, dialect)
