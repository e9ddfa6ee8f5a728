import numpy as np
import onnx
import onnxruntime
import pytest

import graphlab as gl
from tests.corpus.folder import models
from tests.onnx_files.models import normalised, saved

pytestmark = pytest.mark.corpus


@pytest.mark.parametrize("path", models("onnx/*.onnx", "traps/*.onnx"), ids=lambda path: path.stem)
def test_a_saved_model_is_the_same_model(path, tmp_path):
    graph = gl.load(path)
    gl.check(graph)
    assert normalised(saved(graph, tmp_path)) == normalised(onnx.load(path))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "saved.onnx", options)
    recordings = sorted(path.parent.glob(f"{path.stem}.*.npz"))
    assert recordings
    for recording in map(np.load, recordings):
        inputs = {key[3:]: recording[key] for key in recording if key.startswith("in:")}
        for output, found in zip(session.get_outputs(), session.run(None, inputs)):
            tolerance = 1e-2 if found.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(found, recording[f"out:{output.name}"], tolerance, tolerance)
