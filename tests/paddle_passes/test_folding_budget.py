"""Folding a Paddle program keeps to its budget and copies no shared weight."""

import pytest

import graphlab as gl
from tests.paddle_passes.texts import both_formats, kinds, program

pytestmark = pytest.mark.paddle


@both_formats
@pytest.mark.parametrize(("count", "left"), [(1, 0), (6, 6)])
def test_the_budget_is_for_the_whole_program(dialect, count, left):
    lines = ["input x0: float32[32, 64]"]
    for n in range(count):
        lines.append(f"row{n} = const float32[1, 64] random")
        lines.append(f"x{n + 1} = maximum(x{n}, tile(row{n}, repeat_times=[32, 1]))")
    graph = program(dialect, "\n".join([*lines, f"output x{count}"]))
    assert kinds(gl.apply(graph, "fold").result).count("tile") == left


@both_formats
@pytest.mark.parametrize(("other", "stays"), [("w", True), ("x", False)])
@pytest.mark.parametrize("copy", ["relu(w)", "concat([w, v])"])
def test_a_weight_that_others_read_is_not_copied(dialect, copy, other, stays):
    text = f"""
        input x: float32[200]
        input z: float32[1]
        w = const float32[200] random
        v = const float32[200] random
        a = maximum(z, {copy})
        b = maximum(x, {other})
        output a, b
    """
    result = gl.apply(program(dialect, text), "fold").result
    assert (copy.partition("(")[0] in kinds(result)) == stays
