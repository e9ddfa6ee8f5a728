"""A model that loads only while its shapes are computed must load once they are constant."""

import pytest

import graphlab as gl

HIDDEN = """
set opset = 17
input x: float32[1, 2, 5, 5]
hidden = Reshape(x, Abs(Shape(x)))
"""
POOL = "kernel_shape=[2, 3], strides=[2, 3], pads=[1, 0, 1, 0], ceil_mode=1"
CASES = {
    "floor_pool": f"""
small = MaxPool(hidden, {POOL})
w = const float32[3, 2] random
y: float32[1, 2, 3, 2] = Add(small, w)""",
    "backward_slice": """
flipped = Slice(hidden, [-1], [9223372036854775807], [3], [-1])
y: float32[1, 2, 5, 5] = Add(flipped, x)""",
}


@pytest.mark.parametrize("name", ["fold", "optimize"])
@pytest.mark.parametrize("rule", CASES)
def test_the_result_loads_and_agrees(rule, name):
    graph = gl.parse(HIDDEN + CASES[rule])
    for node, data in graph.nodes(data=True):
        if data["kind"] == "var" and graph.pred[node] and graph.succ[node]:
            data.update(dtype=None, shape=None)
    trace = gl.apply(graph, name)
    assert rule in trace.counts()
    verdict = gl.verify(trace.source, trace.result)
    assert verdict.ok is True, str(verdict)
