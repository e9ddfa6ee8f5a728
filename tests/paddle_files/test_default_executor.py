"""Changed PIR programs with in-place ops, under the flags that users run Paddle with."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.paddle.runtime import runner
from graphlab.ir.dialect import dialect_of
from tests.paddle_files.files import Pir, X, content, saved_again, tensor


def deep_write(folder):
    """A branch of a branch overwrites `h`. A dead op gives `dce` something to change."""
    file = Pir()
    x, flag = file.feed("x"), file.feed("flag", "bool", [1])
    h = file.op("1.tanh", x)
    file.op("1.exp", x)

    def branch(body):
        return [file.control("1.if", [flag], [tensor()], body, lambda: [file.op("1.assign", x)])]

    (y,) = branch(lambda: branch(lambda: [file.op("1.assign", file.op("1.relu_", h))]))
    return file.fetch(file.op("1.assign", h), y).write(folder)


def outer_branch(path):
    ops = content(path)["program"]["regions"][0]["blocks"][0]["ops"]
    (branch,) = (op for op in ops if op["#"] == "1.if")
    return [op["#"] for op in branch["regions"][0]["blocks"][0]["ops"]]


def test_a_deep_write_is_fenced_once_and_only_in_a_changed_program(tmp_path):
    graph = gl.load(deep_write(tmp_path))
    assert outer_branch(saved_again(graph, tmp_path)) == ["1.if", "2.yield"]
    for _ in range(2):
        graph = gl.apply(graph, "dce").result
        graph.graph["meta"] = graph.graph["meta"] | {"fingerprint": ""}
        path = saved_again(graph, tmp_path)
        assert outer_branch(path) == ["1.if", "1.assign_", "2.yield"]
        graph = gl.load(path)


@pytest.fixture(scope="module")
def run_by_default():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "_FLAGS", {})
        worker = runner.Worker("pir")

    def run(graph, **feed):
        program, weights, _, outputs = dialect_of(graph).encode(graph)
        request = {"program": program, "weights": weights, "outputs": outputs, "state": []}
        return worker.ask(request | {"feed": feed})[0]

    yield run
    worker.child.stop()


@pytest.mark.paddle
def test_a_reader_waits_for_a_deep_write(tmp_path, run_by_default):
    result = gl.apply(gl.load(deep_write(tmp_path)), "dce").result
    got = run_by_default(result, x=X, flag=np.array([True]))
    np.testing.assert_allclose(got, [np.maximum(np.tanh(X), 0)] * 2, atol=1e-6)


@pytest.mark.paddle
def test_a_new_last_reader_does_not_reuse_memory_that_is_in_use(tmp_path, run_by_default):
    file = Pir()
    h = file.op("1.tanh", file.feed("x"))
    positive = file.op("1.relu_", h)
    zeros = file.op("1.subtract", h, h)
    file.op("1.add", h, zeros)  # once it is gone, Paddle would let the subtraction overwrite `h`
    graph = file.fetch(file.op("1.add", zeros, positive)).load(tmp_path)
    got = run_by_default(gl.apply(graph, "dce").result, x=X)
    np.testing.assert_allclose(got, [np.maximum(np.tanh(X), 0)], atol=1e-6)
