import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import InferenceSession

import graphlab as gl
from graphlab.dialects.onnx.files import store
from graphlab.ir.weights import MissingWeight
from tests.onnx_files.models import info, model_of, node, run, saved, tensor, values


def write_model(path, size=2, **place):
    weight = TensorProto(name="w", data_type=1, dims=[size], data_location=TensorProto.EXTERNAL)
    for key, value in ({"location": "w.bin"} | place).items():
        weight.external_data.add(key=key, value=str(value))
    model = model_of([node("Neg", ["w"], ["y"])], [], [info("y", [size])], [weight])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_weights_are_copied_without_being_held(tmp_path):
    with open(tmp_path / "w.bin", "wb") as file:
        file.truncate(64 << 20)
    path = write_model(tmp_path / "in.onnx", size=16 << 20)
    gl.load(path)  # imports are not what is measured
    tracemalloc.start()
    gl.save(gl.load(path), tmp_path / "out.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 << 20
    assert (tmp_path / "out.onnx.data").stat().st_size == 64 << 20


def test_an_open_graph_keeps_its_weights_when_its_files_are_saved_over(tmp_path):
    path = tmp_path / "my models" / "模型 é.onnx"
    path.parent.mkdir()
    np.ones(100_000, np.float32).tofile(f"{path}.data")
    first = gl.load(write_model(path, 100_000, location=f"{path.name}.data"))
    second = gl.load(path)
    values(second)["w"]["value"] = values(second)["w"]["value"] * 2
    gl.save(second, path)
    assert run(gl.load(path))[0][-1] == -2
    gl.save(first, path)
    assert run(gl.load(path))[0][-1] == -1
    assert sorted(file.name for file in path.parent.iterdir()) == [path.name, f"{path.name}.data"]


def test_a_data_file_that_is_overwritten_in_place_is_noticed(tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(400_000))
    graph = gl.load(write_model(tmp_path / "m.onnx", 100_000))
    (tmp_path / "w.bin").write_bytes(b"\1" * 500_000)
    with pytest.raises(gl.GraphlabError, match="changed since it was opened"):
        gl.save(graph, tmp_path / "out.onnx")


def test_a_model_that_outgrows_one_file_gets_a_data_file(tmp_path, monkeypatch):
    graph = gl.parse("w = const float32[1000] 3\ny = Reshape(w, [10, 100])")
    saved(graph, tmp_path)
    assert not (tmp_path / "saved.onnx.data").exists()
    monkeypatch.setattr(store, "MAX_FILE", 4000)
    saved(graph, tmp_path)
    monkeypatch.undo()
    assert (tmp_path / "saved.onnx.data").stat().st_size == 4000
    assert run(gl.load(tmp_path / "saved.onnx"))[0][9][99] == 3


@pytest.mark.parametrize("location", ["../w.bin", "absolute", "link", "linked/w.bin"])
def test_data_outside_the_folder_is_refused(location, tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(8))
    location = tmp_path / "w.bin" if location == "absolute" else location
    path = write_model(tmp_path / "model" / "m.onnx", location=location)
    (path.parent / "link").symlink_to(tmp_path / "w.bin")
    (path.parent / "linked").symlink_to(tmp_path)
    with pytest.raises(gl.GraphlabError, match="outside the model's folder"):
        gl.load(path)


@pytest.mark.parametrize(
    ("place", "content", "cause"),
    [
        ({"offset": 4}, bytes(8), "ends at byte 12, but 'w.bin' has only 8"),
        ({"size": 1 << 50}, bytes(8), "has only 8"),
        ({"length": 4}, bytes(8), "takes 8 bytes, not 4"),
        ({"offset": -4}, bytes(8), "faulty external data"),
        ({"location": "."}, bytes(8), "folder or a device"),
        ({}, b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_data_that_does_not_fit_is_refused(place, content, cause, tmp_path):
    (tmp_path / "w.bin").write_bytes(content)
    with pytest.raises(gl.GraphlabError, match=cause):
        gl.load(write_model(tmp_path / "m.onnx", **place))


def test_a_model_opens_without_its_data_and_never_takes_other_data_for_it(tmp_path):
    graph = gl.load(write_model(tmp_path / "m.onnx"))
    assert isinstance(values(graph)["w"]["value"], MissingWeight)
    with pytest.raises(gl.GraphlabError, match=r"'w\.bin' is missing"):
        run(graph)
    gl.save(graph, tmp_path / "out.onnx")
    weight = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer[0]
    assert weight.external_data[0].value == "w.bin"
    (tmp_path / "w.bin").write_bytes(bytes(8))
    with pytest.raises(gl.GraphlabError, match="another file of that name"):
        gl.save(graph, tmp_path / "out.onnx")


def test_a_cache_in_which_both_files_are_links_opens(tmp_path):
    blob = write_model(tmp_path / "blobs" / "a1")
    np.float32([1, 2]).tofile(blob.with_name("b2"))
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "m.onnx").symlink_to(blob)
    (snapshot / "w.bin").symlink_to(blob.with_name("b2"))
    assert run(gl.load(snapshot / "m.onnx"))[0] == [-1, -2]


@pytest.mark.parametrize("as_node", [False, True])
def test_what_shape_inference_reads_stays_in_the_model(as_node, tmp_path):
    sizes, parts = tensor("s", [1] * 200, "int64"), [f"p{n}" for n in range(200)]
    ops = [node("Constant", [], ["s"], value=sizes)] * as_node
    ops += [node("Split", ["w", "s"], parts), node("Sum", parts, ["y"])]
    weights = [tensor("w", np.ones((200, 2))), *[sizes] * (not as_node)]
    graph = gl.load(model_of(ops, [], [info("y", [1, 2])], weights))
    graph.graph["meta"]["external_data"] = True
    gl.save(graph, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").stat().st_size == 1600
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert InferenceSession(tmp_path / "m.onnx").run(None, {})[0].tolist() == [[200, 200]]
