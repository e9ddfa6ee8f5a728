"""The manual's two lines make git show what changed in a model."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphlab as gl

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
MANUAL = (Path(__file__).parents[1] / "docs" / "diff-and-stats.md").read_text("utf-8")


def net(activation="Relu", weight=1.0):
    g = gl.parse(
        f"input x: float32[2, 40]\nw = const float32[40] random\ny = {activation}(Mul(x, w))"
    )
    next(d for d in g.nodes.values() if "value" in d)["value"] = np.full(40, weight, np.float32)
    return g


@pytest.fixture
def git(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(gl.__file__).parents[1]))

    def run(*arguments):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        return subprocess.check_output(["git", *who, *arguments], cwd=tmp_path, text=True)

    run("init", "-q")
    (attributes,) = re.findall(r'^echo "(.*)" >> \.gitattributes', MANUAL, re.MULTILINE)
    (tmp_path / ".gitattributes").write_text(attributes)
    for key, command in re.findall(r'git config (\S+) "graphlab ([\w -]+)"', MANUAL):
        run("config", key, f'"{Path(sys.executable).as_posix()}" -m graphlab {command}')
    gl.save(net(), tmp_path / "my net.onnx")
    run("add", ".")
    run("commit", "-qm", "first")
    return run


def test_the_driver_reports_changed_new_deleted_and_damaged_models(git, tmp_path):
    gl.save(net("Tanh"), tmp_path / "my net.onnx")
    assert "Relu 1 → 0, Tanh 0 → 1" in git("diff")
    (tmp_path / "my net.onnx").unlink()
    (tmp_path / "bad.onnx").write_bytes(b"no model")
    gl.save(gl.examples.mlp(), tmp_path / "z.onnx")
    git("add", ".")
    shown = git("diff", "--cached", "--no-renames")
    assert re.search(
        "bad.onnx\nnot compared: .*deleted model of 2 ops.*new model of 8", shown, re.S
    )


def test_the_driver_follows_a_rename(git):
    git("mv", "my net.onnx", "other.onnx")
    assert git("diff", "--cached", "-M") == "diff my net.onnx other.onnx\nno differences\n"


def test_textconv_shows_ops_and_that_a_weight_changed(git, tmp_path):
    gl.save(net("Tanh", weight=2.0), tmp_path / "my net.onnx")
    git("commit", "-qam", "second")
    added = re.findall(r"^\+(?:# )?(\w+)", git("show"), re.MULTILINE)
    assert added == ["y", "w"]


def test_a_diff_as_markdown_lists_its_changes(tmp_path):
    text = gl.diff(net(), net("Tanh")).draw(tmp_path / "diff.md").read_text("utf-8")
    assert "```mermaid" in text
    assert re.search(r"```diff\n.*^\+ y = Tanh", text, re.S | re.M)
