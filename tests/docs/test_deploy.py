"""The commands of the page on deployment work, on a small model in the place of the download."""

import re
import shlex
from pathlib import Path

import graphlab as gl
from tests.test_cli import graphlab

PAGE = Path(__file__).parents[2] / "docs" / "deploy.md"
MODEL = """
set opset = 11
input x: float32[batch_size, sequence_length, 8]
w = const float32[8, 8] {}
y = Softmax(MatMul(x, w), axis=2)
"""


def test_each_command_succeeds(tmp_path, monkeypatch, capsys):
    commands = re.findall(r"^\$ graphlab (.*)", PAGE.read_text("utf-8"), re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    gl.save(gl.parse(MODEL.format("random")), "model.onnx")
    gl.save(gl.parse(MODEL.format("0.5")), "model_quantized.onnx")
    for command in commands:
        code, _, errors = graphlab(capsys, *shlex.split(command))
        assert code == 0, f"{command}: {errors}"
    assert all(Path(name).exists() for name in ("final.onnx", "time.png", "errors.svg"))
