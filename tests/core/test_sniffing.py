"""`gl.load` asks every dialect, and takes none for the fallback."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import graphlab as gl
from graphlab.dialects.onnx.write import to_proto
from graphlab.draw.export import to_svg
from graphlab.ir.builder import Builder
from graphlab.ir.dialect import Dialect, dialect_named

RELU = "input x: float32[2]\ny = Relu(x)"
FORMATS = r"that graphlab reads: onnx \(\.onnx\), paddle \(\.pdmodel\), pir \(\.json\)"


class BySuffix(Dialect):
    name, suffix = "by_suffix", ".toy"

    def load(self, source):
        build = Builder(self.name)
        x = build.var("x")
        return build.finish([x], [x], meta={"source": str(source)})

    def save(self, graph, path):
        path.write_text("toy")


class ByContent(BySuffix):
    """It shares PIR's suffix, takes a kind of object, and keeps its weights beside the model."""

    name, suffix = "by_content", ".json"

    def sniff(self, source):
        if isinstance(source, Path):
            return source.read_bytes().startswith(b'{"toy"')
        return isinstance(source, range)

    def weight_files(self, model):
        return [model.with_suffix(".pb")] if self.sniff(model) else []


BY_SUFFIX, BY_CONTENT = BySuffix(), ByContent()


@pytest.fixture
def plugins(tmp_path_factory, monkeypatch):
    info = tmp_path_factory.mktemp("site") / "toys-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: toys\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        f"[graphlab.dialects]\nby_suffix = {__name__}:BY_SUFFIX\n"
        f"by_content = {__name__}:BY_CONTENT\nbroken = no_such_module:DIALECT\n"
    )
    monkeypatch.syspath_prepend(info.parent)
    yield
    dialect_named.cache_clear()


def test_a_plug_in_is_found_by_its_suffix_whatever_the_file_holds(plugins, tmp_path):
    (file := tmp_path / "m.toy").write_text('{"graph": "as ONNX\'s JSON begins"}')
    for given in (file, tmp_path / "m", tmp_path):
        assert gl.load(given).graph["meta"] == {"source": str(file)}
    with pytest.raises(gl.GraphlabError, match="does not convert"):
        gl.save(gl.load(file), tmp_path / "m.onnx")
    gl.save(gl.parse(RELU), tmp_path / "m.onnx")
    with pytest.raises(gl.GraphlabError, match=r"2 models \(m.onnx, m.toy\)"):
        gl.load(tmp_path)


def test_a_plug_in_is_found_by_content_or_by_object(plugins, tmp_path):
    (tmp_path / "m.json").write_text('{"toy": 1}')
    (tmp_path / "config.json").write_text("{}")
    for given in (tmp_path / "m.json", tmp_path, range(3)):
        assert gl.load(given).graph["dialect"] == "by_content"


def test_the_default_syntax_gives_text_both_ways_and_pictures(plugins):
    graph = gl.parse("dialect by_suffix\ninput x: float32[2]\ny = leaky(x, slope=0.5)")
    text = gl.to_text(graph)
    assert "y = leaky(x, slope=0.5)" in text and gl.to_text(gl.parse(text)) == text
    assert "slope 0.5" in to_svg(graph)


def test_the_weights_of_a_plug_in_are_not_saved_over(plugins, tmp_path):
    (tmp_path / "m.json").write_text('{"toy": 1}')
    (tmp_path / "m.pb").write_text("weights")
    with pytest.raises(gl.GraphlabError, match=r"m\.json takes its weights from m\.pb"):
        gl.save(gl.parse(RELU), tmp_path / "m.pb")


def test_the_refusal_names_the_plug_ins_too(plugins, tmp_path):
    with pytest.raises(gl.GraphlabError, match=r"by_suffix \(\.toy\).*'broken' cannot be loaded"):
        gl.load(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"something else", "is not a model"),
        (b"", "is empty, not a model"),
        (b"PK\x03\x04", "is a zip archive, not a model"),
        (b"\x80\x04N.", "is a pickle, not a model"),
    ],
)
def test_an_unknown_file_is_refused_with_the_formats(content, cause, tmp_path):
    (tmp_path / "m.bin").write_bytes(content)
    with pytest.raises(gl.GraphlabError, match=rf"m\.bin {cause} {FORMATS}"):
        gl.load(tmp_path / "m.bin")


def test_a_folder_or_an_archive_without_a_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        archive.add(tmp_path / "config.json")
    with pytest.raises(gl.GraphlabError, match=f"holds no model {FORMATS}"):
        gl.load(tmp_path)
    with pytest.raises(gl.GraphlabError, match="unpack it first"):
        gl.load(tmp_path / "m.tar")


def test_a_model_with_its_fields_in_another_order_opens_under_any_name(tmp_path):
    data = to_proto(gl.parse(RELU)).SerializeToString()
    (tmp_path / "m.bin").write_bytes(data[2:] + data[:2])
    assert len(gl.load(tmp_path / "m.bin")) == 3


@pytest.mark.parametrize(
    ("name", "text", "other"),
    [
        ("m.onnx", RELU, "paddle"),
        ("m.pdmodel", f"dialect paddle\n{RELU.replace('Relu', 'relu')}", "onnx"),
        ("m.json", f"dialect pir\n{RELU.replace('Relu', 'relu')}", "onnx"),
    ],
)
def test_opening_a_file_imports_no_other_format(name, text, other, tmp_path):
    gl.save(gl.parse(text), tmp_path / name)
    code = "import sys, graphlab; graphlab.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / name], text=True)
    assert not {other, f"graphlab.dialects.{other}"} & set(loaded.split())
