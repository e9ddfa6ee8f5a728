"""`optimize` on real exports and on the traps: the recorded outputs, and few nodes."""

import csv
from functools import cache

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from tests.corpus.folder import CORPUS, models
from tests.onnx_passes.running import assert_same, session

pytestmark = pytest.mark.corpus
EXPORTS = models("onnx/*.onnx")


@cache
def optimized(path):
    return gl.apply(gl.load(path), "optimize").result


def node_types(owner):
    for node in owner.node:
        yield node.op_type
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from node_types(graph)


def saved_types(path):
    model = to_proto(optimized(path))
    return [name for part in (model.graph, *model.functions) for name in node_types(part)]


def best_of_peers():
    with open(CORPUS / "onnx" / "MANIFEST.tsv", encoding="utf-8") as file:
        return {row["path"]: int(row["best"]) for row in csv.DictReader(file, delimiter="\t")}


@pytest.mark.parametrize("path", models("onnx/*.onnx", "traps/*.onnx"), ids=lambda path: path.stem)
def test_the_recorded_outputs_and_the_interface_stay(path, tmp_path):
    gl.save(optimized(path), tmp_path / path.name)
    before, after = onnx.load(path), onnx.load(tmp_path / path.name)
    onnx.checker.check_model(after, full_check=True)
    assert list(after.graph.input) == list(before.graph.input)
    assert list(after.graph.output) == list(before.graph.output)
    assert gl.load(tmp_path / path.name).graph["opsets"] == gl.load(path).graph["opsets"]
    recordings = [np.load(file) for file in path.parent.glob(f"{path.stem}.*.npz")]
    assert recordings
    for recorded in recordings:
        feeds = {key[3:]: recorded[key] for key in recorded if key.startswith("in:")}
        expected = [recorded[f"out:{output.name}"] for output in after.graph.output]
        assert_same(session(after).run(None, feeds), expected)
    assert len(gl.apply(optimized(path), "optimize")) == 0


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
def test_no_more_nodes_than_the_best_peer_and_no_batch_norm(path):
    assert len(saved_types(path)) <= best_of_peers()[path.name]
    assert "BatchNormalization" not in saved_types(path)


@pytest.mark.skipif(not EXPORTS, reason="there is no corpus")
def test_a_tenth_fewer_nodes_in_all():
    total = sum(len(saved_types(path)) for path in EXPORTS)
    assert total <= 0.9 * sum(best_of_peers().values())
