import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import graphlab as gl
from graphlab._support.files import recover, replacing, write_file
from graphlab._support.open_files import Source
from tests.onnx_files.models import run


def program(op_type, weight):
    graph = gl.parse(f"w = const float32[1000] {weight}\ny = {op_type}(w)")
    graph.graph["meta"] = {"external_data": True}
    return graph


def result(path):
    """-1 for the old model and 2 for the new one. A mix gives 1 or -2."""
    return run(gl.load(path))[0][0]


@pytest.fixture
def path(tmp_path):
    gl.save(program("Neg", 1), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def failing(monkeypatch, name, after, error):
    real, calls = getattr(os, name), iter(range(99))

    def fake(*args):
        if next(calls) == after:
            raise error
        return real(*args)

    monkeypatch.setattr(os, name, fake)


@pytest.mark.parametrize("after", range(3))
def test_a_full_disk_leaves_the_old_model(path, after, monkeypatch):
    failing(monkeypatch, "fsync", after, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(gl.GraphlabError, match=r"cannot write .*m\.onnx: No space left"):
        gl.save(program("Abs", 2), path)
    assert sorted(os.listdir(path.parent)) == ["m.onnx", "m.onnx.data"]
    assert result(path) == -1


@pytest.mark.parametrize(("after", "expected"), [(0, -1), (1, 2), (2, 2)])
def test_ctrl_c_leaves_one_model_or_the_other(path, after, expected, monkeypatch):
    failing(monkeypatch, "replace", after, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        gl.save(program("Abs", 2), path)
    assert result(path) == expected
    assert sorted(os.listdir(path.parent)) == ["m.onnx", "m.onnx.data"]


KILLED_SAVE = """
import itertools, os, sys
import graphlab as gl
graph, real, calls = gl.load(sys.argv[1]), os.replace, itertools.count()
os.replace = lambda *paths: os._exit(9) if next(calls) == int(sys.argv[3]) else real(*paths)
gl.save(graph, sys.argv[2])
"""


@pytest.mark.parametrize(("after", "expected"), [(0, -1), (1, 2), (2, 2)])
def test_a_kill_leaves_one_model_or_the_other(path, after, expected):
    gl.save(program("Abs", 2), path.with_name("new.gl"))
    command = [sys.executable, "-c", KILLED_SAVE, path.with_name("new.gl"), path, str(after)]
    assert subprocess.run(command).returncode == 9
    assert path.exists() == (after == 0)  # other tools find no model rather than a mixed one
    assert result(path) == expected
    for draft in path.parent.glob(".*"):
        os.utime(draft, (0, 0))
    recover(path)
    assert not list(path.parent.glob(".*"))


def test_a_cut_save_does_not_undo_a_later_one(path, monkeypatch):
    failing(monkeypatch, "replace", 1, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        gl.save(program("Abs", 2), path)
    gl.save(gl.parse("y = Abs(float32[1] 7)"), path)
    assert result(path) == 7


@pytest.mark.parametrize("listed", ['["../victim"]', "[1]", "nonsense"])
def test_a_marker_cannot_reach_outside_its_folder(listed, tmp_path):
    write_file(tmp_path / "victim", "mine")
    write_file(tmp_path / ".graphlab-0.0.part", "theirs")
    write_file(tmp_path / "model" / ".graphlab-0.saving", listed)
    with pytest.raises(gl.GraphlabError, match="not the marker of a save"):
        recover(tmp_path / "model")
    assert (tmp_path / "victim").read_text() == "mine"


def test_replacing_keeps_permissions_and_refuses_a_folder(tmp_path):
    write_file(tmp_path / "a", "old")
    (tmp_path / "a").chmod(0o600)
    with replacing(tmp_path / "a", tmp_path / "sub" / "b") as (first, second):
        first.write(b"1"), second.write(b"2")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "sub" / "b").read_bytes() == b"2"
    with pytest.raises(gl.GraphlabError, match="folder or a device"):
        write_file(tmp_path / "sub", "x")


@pytest.mark.parametrize("size", [10, 1 << 20])
def test_a_source_outlives_its_file(size, tmp_path):
    content = np.random.default_rng(0).bytes(size)
    write_file(tmp_path / "a", content)
    source = Source(tmp_path / "a")
    write_file(tmp_path / "a", "other")
    assert source.read(2, size - 2) == content[2:]
    with pytest.raises(gl.GraphlabError, match="truncated"):
        source.read(1, size)
