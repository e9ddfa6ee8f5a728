"""Saved programs as `paddle.jit.load` reads them."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from tests.paddle_files.files import Legacy, Pir, W, X, content, op_types, saved_again

MARKS = [f"save_infer_model/scale_{n}.tmp_0" for n in range(4)]
NO_BIAS = {"bias": 0.0, "bias_after_scale": True}
INFO = {"w": {"structured_name": "layer.weight", "stop_gradient": False, "trainable": True}}
DROP_SCALES = gl.Rule("drop", lambda x: op.scale(x, scale=1.0, bias=0.0), lambda x: x)
LOAD = """import json, sys, paddle
x = paddle.to_tensor(json.loads(sys.argv[1]))
for prefix in sys.argv[2:]:
    print("@", [y.tolist() for y in paddle.jit.load(prefix)(x, x * 2)])"""


def export(folder):
    """As Paddle 2 writes it: feeds in reverse, and a marked scale before each fetch."""
    file = Legacy()
    file.declare("x", "y", "h", "again", "half", "twice", *MARKS)
    file.weight("w")
    file.op("feed", "y", X="feed", col=1)
    file.op("feed", "x", X="feed", col=0)
    file.op("elementwise_sub", "h", X="x", Y="y", axis=-1)
    file.op("elementwise_sub", "again", X="x", Y="y", axis=-1)
    file.op("scale", "half", X="h", scale=0.5, **NO_BIAS)
    file.op("scale", "twice", X="w", scale=2.0, **NO_BIAS)
    for mark, name in zip(MARKS, ("half", "h", "again", "twice")):
        file.op("scale", mark, X=name, scale=1.0, **NO_BIAS)
    path = file.fetch(*MARKS).write(folder)
    path.with_suffix(".pdiparams.info").write_bytes(pickle.dumps(INFO, protocol=2))
    return path


def jit_load(*prefixes):
    """Each model's outputs for X and 2 X."""
    printed = subprocess.run(
        [sys.executable, "-c", LOAD, str(X.tolist()), *prefixes],
        env=os.environ | {"FLAGS_enable_pir_api": "0"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    return [json.loads(line[1:]) for line in printed.splitlines() if line.startswith("@")]


def info_of(path):
    return pickle.loads(path.with_suffix(".pdiparams.info").read_bytes())


@pytest.mark.paddle
def test_results_give_the_same_outputs_in_order(tmp_path):
    graph = gl.load(export(tmp_path))
    optimised, swapped = gl.apply(graph, "optimize").result, graph.copy()
    swapped.graph.update({role: graph.graph[role][::-1] for role in ("inputs", "outputs")})
    programs = {
        "plain/model": graph,
        "cse/model": gl.apply(graph, "cse").result,
        "rule/model": gl.apply(graph, DROP_SCALES).result,
        "model": optimised,  # over the export and its list of weights
        "swapped/model": swapped,
    }
    for name, program in programs.items():
        gl.save(program, tmp_path / f"{name}.pdmodel")
    *results, back = jit_load(*(tmp_path / name for name in programs))
    np.testing.assert_array_equal(results, [[-X / 2, -X, -X, W * 2]] * 4)
    np.testing.assert_array_equal(back, [W * 2, X, X, X / 2])


@pytest.mark.paddle
def test_the_readers_of_a_new_fc_do_not_spoil_its_result(tmp_path):
    graph = gl.parse("""
        dialect paddle
        input x: float32[2, 3], y: float32[2, 3]
        w = const float32[3, 3] [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
        b = const float32[3] 1
        h = elementwise_add(matmul_v2(x, w), b)
        z = relu(h)
        t = elementwise_sub(h, y)
        output z, t
    """)
    fused = gl.apply(graph, "matmul_add").result
    assert "fc" in op_types(fused)
    gl.save(fused, tmp_path / "model.pdmodel")
    np.testing.assert_array_equal(jit_load(tmp_path / "model"), [[np.maximum(X + 1, 0), 1 - X]])


def test_an_export_is_saved_as_it_came(tmp_path):
    path = export(tmp_path)
    again = saved_again(gl.load(path), tmp_path)
    assert content(again) == content(path) and info_of(again) == INFO


def test_output_scales_are_not_simplified(tmp_path):
    assert not len(gl.apply(gl.load(export(tmp_path)), "no_op_scale"))


def test_an_output_that_lost_its_scale_gets_one_and_keeps_its_name(tmp_path):
    result = gl.apply(gl.load(export(tmp_path)), DROP_SCALES).result
    assert op_types(result).count("scale") == 2
    ops = content(saved_again(result, tmp_path)).blocks[0].ops
    assert [o.outputs[0].arguments[0] for o in ops[-8:-4] if o.type == "scale"] == MARKS
    assert [o.inputs[0].arguments[0] for o in ops[-4:]] == MARKS


def test_new_feeds_stand_in_reverse(tmp_path):
    graph = gl.parse(
        "dialect paddle\ninput a: float32[2], b: float32[2]\ny = elementwise_sub(a, b)"
    )
    ops = content(saved_again(graph, tmp_path)).blocks[0].ops
    assert [o.outputs[0].arguments[0] for o in ops[:2]] == ["b", "a"]


def test_a_program_that_paddle_takes_for_a_method_is_listed_with_the_main_one(tmp_path):
    path = export(tmp_path)
    graph = gl.parse("dialect paddle\nnew = const float32[2] 1\ny = relu(new)")
    gl.save(graph, tmp_path / "model.small.pdmodel")
    assert info_of(path) == INFO | {"new": {"stop_gradient": True}}


def test_an_info_file_cannot_run_code(tmp_path):
    path, made = export(tmp_path), tmp_path / "made"
    path.with_suffix(".pdiparams.info").write_bytes(b"cos\nmkdir\n(V%b\ntR." % bytes(made))
    gl.save(gl.load(path), path)
    assert not made.exists() and info_of(path) == {"w": {"stop_gradient": True}}


def test_a_folded_pir_value_is_declared_with_its_real_shape(tmp_path):
    file = Pir()
    file.weight("w")
    graph = file.fetch(1).load(tmp_path)
    (var,) = graph.graph["outputs"]
    graph.nodes[var]["meta"] = graph.nodes[var].get("meta", {}) | {"dims": [-1]}
    assert content(saved_again(graph, tmp_path)) == file.document()
