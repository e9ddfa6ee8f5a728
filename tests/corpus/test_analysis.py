"""verify, diff and stats on real models."""

import random

import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import all_graphs
from tests.analysis.disguise import disguised
from tests.corpus.folder import models

pytestmark = pytest.mark.corpus

ONNX = models("onnx/*.onnx", "traps/*.onnx")
PADDLE = [
    path for path in models("paddle/*/*.pdmodel", "paddle/*/*.json") if "golden" not in path.name
]
RUNNABLE = [path for path in PADDLE if path.with_suffix(".io.npz").exists()]


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize(
    "path", [*ONNX, *(pytest.param(p, marks=pytest.mark.paddle) for p in RUNNABLE)], ids=name_of
)
def test_optimize_is_verified(path):
    verdict = gl.verify(gl.apply(gl.load(path), "optimize"))
    assert verdict, str(verdict)


@pytest.mark.parametrize("path", ONNX + PADDLE, ids=name_of)
def test_a_disguised_copy_differs_only_in_the_attribute_that_was_changed(path):
    graph = gl.load(path)
    copy, ids = disguised(graph)
    assert not gl.diff(graph, copy)
    numbers = [
        (node, name)
        for block in all_graphs(graph)
        for node, attrs in block.nodes(data="attrs")
        for name, value in (attrs or {}).items()
        if type(value) is int and name not in dialect_of(graph).discardable_attrs
    ]
    for node, name in random.Random(0).sample(numbers, min(1, len(numbers))):
        home = next(block for block in all_graphs(copy) if ids[node] in block)
        home.nodes[ids[node]]["attrs"][name] += 1
        found = gl.diff(graph, copy)
        assert (found.changed, len(found)) == ({node}, 1), str(found)


@pytest.mark.parametrize("path", models("onnx/resnet_ts.onnx"), ids=name_of)
def test_the_diff_against_onnxslim_is_its_fused_batch_norms(path):
    slim = pytest.importorskip("onnxslim").slim
    a, b = gl.load(path), gl.load(slim(str(path)))
    found = gl.diff(a, b)
    kinds = [{a.nodes[n].get("op") for n in nodes} for nodes in (found.removed, found.changed)]
    assert kinds == [{"BatchNormalization", None}, {"Conv", None}]
    assert not any("op" in b.nodes[node] for node in found.added)


@pytest.mark.parametrize("path", models("onnx/[brv]*.onnx"), ids=name_of)
def test_every_op_of_the_standard_networks_is_counted(path):
    graph = gl.load(path)
    found = gl.stats(graph)
    assert found.flops and not found.uncounted
    assert gl.stats(gl.apply(graph, "fuse").result).flops == found.flops


@pytest.mark.parametrize("path", models("paddle/pir/[lmrt]*.json"), ids=name_of)
def test_both_paddle_formats_of_a_model_cost_the_same(path):
    twin = path.parent.parent / "legacy" / f"{path.stem}.pdmodel"
    if not twin.exists():
        pytest.skip("it exists in one format only")
    first, second = gl.stats(gl.load(path)), gl.stats(gl.load(twin))
    assert (first.flops, first.parameters) == (second.flops, second.parameters)
