"""A random hand edit is saved as a valid model or refused, and no verb gives a raw exception."""

from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from tests.edits.hand_edits import edit, program


def verbs(original, folder):
    rule = "gemm" if original.graph["dialect"] == "onnx" else "matmul_add"
    return [
        gl.check,
        gl.to_text,
        gl.schedule,
        gl.block_io,
        gl.add_block_dependencies,
        lambda g: (repr(g), g.copy()),
        lambda g: str(gl.stats(g)),
        lambda g: str(gl.diff(original, g)),
        lambda g: str(gl.verify(original, g)),
        lambda g: gl.draw(g, folder / "g.dot"),
        lambda g: gl.apply(g, "optimize").draw(folder / "trace.dot"),
        lambda g: gl.find(g, rule),
        lambda g: str(gl.explain(g, rule)),
        lambda g: gl.parts(g, supported=lambda op: True),
        lambda g: gl.merge(g, []),
        lambda g: gl.dump(g, folder=folder),
    ]


def assert_valid(path):
    graph = gl.load(path)
    if graph.graph["dialect"] == "onnx":
        gl.save(graph, path := path.with_name("again.onnx")) if path.suffix == ".gl" else None
        onnx.checker.check_model(path, full_check=True)
        ort.InferenceSession(path)
    inputs = (graph.nodes[var] for var in graph.graph["inputs"])
    feeds = {
        data["name"]: np.ones([n if type(n) is int else 2 for n in data["shape"]], data["dtype"])
        for data in inputs
        if "initial" not in data
    }
    dialect_of(graph).run(graph, feeds)


def try_edit(dialect, seed, tell=note):
    graph = program(dialect)
    tell(repr(edit(graph, Random(seed))))
    with TemporaryDirectory() as name:
        folder = Path(name)
        for suffix in (dialect_of(program(dialect)).suffix, ".gl"):
            target = folder / suffix[1:] / f"model{suffix}"
            try:
                gl.save(graph, target)
            except gl.GraphlabError:
                assert not target.exists()
            else:
                assert_valid(target)
        for verb in verbs(program(dialect), folder):
            with suppress(gl.GraphlabError):
                verb(graph)


@pytest.mark.parametrize(
    "dialect", ["onnx", *(pytest.param(d, marks=pytest.mark.paddle) for d in ("paddle", "pir"))]
)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_an_edit_is_saved_as_a_valid_model_or_refused(dialect, seed):
    try_edit(dialect, seed)
