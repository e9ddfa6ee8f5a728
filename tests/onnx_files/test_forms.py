"""ONNX under every name and in every form that `onnx.load` reads."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import graphlab as gl
from tests.onnx_files.models import info, model_of, node, run, tensor

pytestmark = pytest.mark.filterwarnings("ignore:The onnxtxt format")
W = np.arange(600, dtype=np.float32).reshape(2, 300)
TEXTS = ["textproto", "json", "onnxtxt"]


def negated():
    return model_of([node("Neg", ["w"], ["y"])], [], [info("y", W.shape)], [tensor("w", W)])


def assert_opens(path):
    np.testing.assert_array_equal(run(gl.load(path))[0], -W)


@pytest.mark.parametrize("form", ["protobuf", *TEXTS])
@pytest.mark.parametrize("name", ["m", "model", "m.pb", "m.json", "m.ONNX", "m.onnx.orig", "m.txt"])
def test_content_tells_the_form(form, name, tmp_path):
    onnx.save(negated(), tmp_path / name, format=form)
    assert_opens(tmp_path / name)
    assert_opens(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", TEXTS)
def test_text_as_windows_saves_it(form, encoding, tmp_path):
    onnx.save(negated(), path := tmp_path / "m", format=form)
    comment = "\n" if form == "json" else "\n# a model\n"
    path.write_text(comment + path.read_text(), encoding, newline="\r\n")
    assert_opens(path)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("suffix", [".pb", ".PB", ".ONNX", ".textproto", ".pbtxt", ".onnxjson"])
def test_onnx_reads_what_is_saved(suffix, external, tmp_path):
    onnx.save(negated(), tmp_path / "in.onnx", save_as_external_data=external)
    gl.save(gl.load(tmp_path / "in.onnx"), path := tmp_path / f"out{suffix}")
    stored = onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0])
    np.testing.assert_array_equal(stored, W)
    assert_opens(path)


@pytest.mark.parametrize("name", ["m.onnxtxt", "m.TEXTPROTO", "m.ort"])
def test_a_form_that_would_not_read_back_is_refused(name, tmp_path):
    with pytest.raises(gl.GraphlabError, match=r"saved as \.onnx"):
        gl.save(gl.load(negated()), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.pbtxt", 'node { name: "x" op: "Placeholder" }'),
        ("m.textproto", "graph {" + "node { attribute { g {" * 5000),
        ("m.onnxjson", '{"graph": ' + "[" * 100_000),
        ("m.json", '{"ir_version": "8", "graph": {"node": 3}}'),
        ("m.onnxtxt", "<ir_version: 99999999999999999999999>"),
        ("m.onnxtxt", "<ir_version: 8> g (float[2] x) => ("),
        ("m.onnxtxt", "<ir_version: 8> g (" + "seq(" * 200_000),
        ("m.pb", "something else"),
    ],
    ids=range(8),
)
def test_damaged_text_is_refused_in_a_line(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(gl.GraphlabError, match=rf"{name}.*not an ONNX model.{{0,250}}\Z"):
        gl.load(tmp_path / name)


@pytest.mark.parametrize("name", ["m.ort", "m.onnx"])
def test_an_ort_file_is_named_for_what_it_is(name, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / name), 4
    options.add_session_config_entry("session.save_model_format", "ORT")
    ort.InferenceSession(negated().SerializeToString(), options)
    with pytest.raises(gl.GraphlabError, match="onnxruntime's own ORT format"):
        gl.load(tmp_path / name)
