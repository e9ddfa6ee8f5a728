"""Checks passes on programs written as text, with onnxruntime as the judge."""

from textwrap import dedent

import numpy as np

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from tests.onnx_passes.running import assert_same, session


def parse(*parts, opset=21):
    return gl.parse("\n".join([f'set opsets = {{"": {opset}}}', *map(dedent, parts)]))


def ops(graph):
    """The op types of the outermost block, in order, as one line."""
    return " ".join(graph.nodes[op]["op"] for op in gl.schedule(graph))


def feeds_for(graph, size):
    random, feeds = np.random.default_rng(0), {}
    for data in (graph.nodes[var] for var in graph.graph["inputs"]):
        shape = [n if type(n) is int else size + (n != "N") * bool(size) for n in data["shape"]]
        feeds[data["name"]] = np.asarray(random.normal(size=shape) * 3).astype(data["dtype"])
    return feeds


def check(graph, passes, expected, sizes=(1, 3), **given):
    """Apply passes; expect these ops, or with None the same ones, and the same numbers."""
    trace = gl.apply(graph, *(passes.split() if isinstance(passes, str) else [passes]))
    gl.check(trace.result)
    assert ops(trace.result) == (ops(graph) if expected is None else expected)
    before, after = session(to_proto(graph)), session(to_proto(trace.result))
    for size in sizes:
        feeds = feeds_for(graph, size) | given
        assert_same(after.run(None, feeds), before.run(None, feeds))
    return trace


def check_declined(graph, rule, reason):
    """The rule changes nothing, and `explain` gives this reason."""
    assert len(gl.apply(graph, rule)) == 0
    assert reason in " ".join(map(str, gl.explain(graph, rule)))
