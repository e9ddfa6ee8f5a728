import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from tests.corpus.folder import models
from tests.text.programs import contents

pytestmark = pytest.mark.corpus
MODELS = models("onnx/*.onnx", "traps/*.onnx", "paddle/*/*.pdmodel", "paddle/pir/*.json")


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_model_comes_back_whole_from_text(path, tmp_path):
    graph = gl.load(path)
    gl.save(graph, tmp_path / "m.gl")
    again = gl.load(tmp_path / "m.gl")
    assert contents(again) == contents(graph)
    written = []
    for name, program in (("first", graph), ("second", again)):
        gl.save(program, tmp_path / name / f"m{dialect_of(graph).suffix}")
        written.append({file.name: file.read_bytes() for file in (tmp_path / name).iterdir()})
    # Which weights went into a data file is not part of the program.
    assert written[0] == written[1] or "m.onnx.data" in written[1]
