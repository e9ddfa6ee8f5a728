"""The child process that runs Paddle."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.paddle.runtime import runner
from graphlab.ir.dialect import dialect_of
from tests.paddle_files.files import Legacy, W, X, run

pytestmark = pytest.mark.paddle


def counting(folder):
    file = Legacy()
    file.feed("x")
    file.weight("total")
    file.op("elementwise_add", "total", X="total", Y="x")
    return file.fetch("total").load(folder)


def test_each_run_starts_from_the_saved_state(tmp_path):
    graph = counting(tmp_path)
    for _ in range(2):
        outputs, state = dialect_of(graph).runtime.run_with_state(graph, {"x": X})
        np.testing.assert_array_equal([outputs[0], state["total"]], [W + X] * 2)


def test_errors_are_one_line_and_leave_the_runner_usable(tmp_path):
    graph = counting(tmp_path)
    with pytest.raises(gl.GraphlabError, match="input 'x'"):
        run(graph)
    with pytest.raises(gl.GraphlabError, match=r"^Paddle cannot run the program: .*mismatch.*$"):
        run(graph, x=np.ones((5, 7)))
    np.testing.assert_array_equal(run(graph, x=X)[0], W + X)


def test_a_run_that_dies_is_reported_and_the_next_one_works(tmp_path, monkeypatch):
    file = Legacy()
    file.feed("go", dtype="bool", shape=[1])
    file.container("scopes", 11)
    file.enter()
    file.op("assign", "go", X="go")
    outputs = {"Out": "go", "StepScopes": "scopes"}
    file.op("while", outputs, Condition="go", X="go", is_test=True, sub_block=file.leave())
    endless = file.fetch("go").load(tmp_path, "endless")
    with monkeypatch.context() as patch, pytest.raises(gl.GraphlabError, match="more than"):
        patch.setattr(runner, "TIME_LIMIT", 0.3)
        run(endless, go=[True])
    assert run(endless, go=[False])[0].tolist() == [False]


def test_without_paddle_a_run_declines(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "find_spec", lambda name: None)
    monkeypatch.setitem(runner.WORKERS, "paddle", runner.Worker("paddle"))
    with pytest.raises(gl.Decline, match="not installed") as caught:
        run(counting(tmp_path), x=X)
    assert caught.value.reason == "no_runtime"


def test_files_open_and_save_without_importing_paddle(tmp_path):
    counting(tmp_path)
    code = "import sys, graphlab as gl; gl.save(gl.load('model'), 'b.pdmodel'); "
    code += "assert 'paddle' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_transfer_layout_is_the_transpose_it_stands_for(tmp_path):
    file = Legacy()
    file.feed("x", shape=[1, 2, 3, 4])
    file.declare("y", shape=[1, 4, 2, 3])
    file.op("transfer_layout", "y", X="x", src_layout=1, dst_layout=2)
    x = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
    np.testing.assert_array_equal(
        run(file.fetch("y").load(tmp_path), x=x)[0], x.transpose(0, 3, 1, 2)
    )


def test_bfloat16_goes_in_and_comes_out(tmp_path):
    file = Legacy()
    file.weight("w", W.astype(ml_dtypes.bfloat16))
    file.declare("y", dtype="bfloat16")
    file.op("assign", "y", X="w")
    (got,) = run(file.fetch("y").load(tmp_path))
    assert got.dtype.name == "bfloat16" and (got == W).all()
