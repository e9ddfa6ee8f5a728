"""`layout`, `partition` and `inline` on real models, against their recorded outputs."""

import random
import re
from collections import Counter

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import all_graphs
from tests.corpus.folder import CORPUS, models
from tests.layout.programs import transfers

pytestmark = pytest.mark.corpus


def cases(*patterns, marks=()):
    paths = [path for path in models(*patterns) if ".golden" not in path.name]
    return [pytest.param(p, id=f"{p.parent.name}/{p.stem}", marks=marks) for p in paths]


ONNX = cases("onnx/*.onnx", "traps/*.onnx")
PADDLE = cases("paddle/legacy/*.pdmodel", "paddle/pir/*.json", marks=pytest.mark.paddle)


def assert_recorded_outputs(graph, path):
    gl.check(graph)
    dialect = dialect_of(graph)
    for record in path.parent.glob(f"{path.stem}.*npz"):
        with np.load(record) as arrays:
            feeds = {key[3:]: arrays[key] for key in arrays if key.startswith("in:")}
            wanted = [arrays[key] for key in arrays if key.startswith("out:")]
            after = {key[6:]: arrays[key] for key in arrays if key.startswith("after:")}
            state = {n: a for n, a in after.items() if not np.array_equal(a, arrays[f"state:{n}"])}
        found, written = (
            dialect.runtime.run_with_state(graph, feeds)
            if state
            else (dialect.run(graph, feeds), {})
        )
        pairs = [*zip(found, wanted, strict=True), *((written[n], state[n]) for n in state)]
        for actual, expected in pairs:
            tolerance = 1e-2 if expected.dtype == "float16" else 1e-4
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


def op_counts(graph):
    return Counter(op for each in all_graphs(graph) for _, op in each.nodes(data="op") if op)


@pytest.mark.parametrize("method", ["cut", "greedy"])
@pytest.mark.parametrize("path", [*ONNX, *PADDLE])
def test_layout_is_right_and_adds_no_transfer(path, method):
    graph = gl.load(path)
    trace = gl.apply(graph, gl.passes.layout(method=method))
    assert transfers(trace.result) <= transfers(graph)
    if trace:
        assert_recorded_outputs(trace.result, path)


@pytest.mark.parametrize("method", ["cut", "greedy"])
@pytest.mark.parametrize("path", cases("paddle/legacy/layout_*.pdmodel"))
def test_layout_leaves_no_more_transfers_than_paddle(path, method):
    manifest = (CORPUS / "paddle" / "MANIFEST.tsv").read_text(encoding="utf-8")
    (row,) = (line for line in manifest.splitlines() if line.startswith(f"legacy/{path.name}\t"))
    graph, reached = gl.load(path), re.search(r"->(\d+) right", row)
    left = transfers(gl.apply(graph, gl.passes.layout(method=method)).result)
    assert left <= (int(reached[1]) if reached else transfers(graph) - 1)


@pytest.mark.parametrize("path", cases("onnx/nhwc_ts.onnx"))
def test_optimize_leaves_one_transpose_of_a_channels_last_network(path):
    result = gl.apply(gl.load(path), "optimize").result
    assert transfers(result) == 1
    assert_recorded_outputs(result, path)


@pytest.mark.parametrize("path", [*ONNX, *PADDLE])
def test_partition_save_load_and_inline(path, tmp_path):
    graph = gl.load(path)
    types = sorted(op_counts(graph))
    supported = random.Random(0).sample(types, len(types) * 3 // 4 + 1)
    gl.save(gl.apply(graph, gl.passes.partition(supported=supported)).result, tmp_path / path.name)
    reopened = gl.load(tmp_path / path.name)
    assert op_counts(reopened) != op_counts(graph)
    if path.suffix == ".onnx":
        assert_recorded_outputs(reopened, path)
    result = gl.apply(reopened, "inline").result
    assert op_counts(result) == op_counts(gl.apply(graph, "inline").result)
    assert_recorded_outputs(result, path)
