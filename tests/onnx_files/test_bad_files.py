import pickle

import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from onnx.helper import make_sparse_tensor

import graphlab as gl
from tests.onnx_files.models import (
    model_of,
    nested_ifs,
    node,
    tensor,
    with_everything,
    with_function,
)

RELU = model_of([node("Relu", ["x"], ["y"])])


def with_weight(**fields):
    return model_of([], [], ["w"], [TensorProto(name="w", **{"data_type": 1} | fields)])


def recursive():
    model = with_function()
    model.functions[0].node[0].CopyFrom(node("Leaky", ["a"], ["b"], domain="local"))
    return model


BAD = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "is a pickle": pickle.dumps({"weights": [1]}),
    "is a zip archive": b"PK\x03\x04" + bytes(30),
    "not an ONNX model": b'{"a": 1}',
    "holds no graph": b"\x08\x08",
    "on a cycle": model_of([node("Add", ["x", "z"], ["y"]), node("Neg", ["y"], ["z"])]),
    "'y' is written twice": model_of([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])]),
    "'x' is written twice": model_of([node("Neg", ["x"], ["x"])], outputs=["x"]),
    "'z' is used, but": model_of([node("Neg", ["z"], ["y"])]),
    "nested more than 30 deep": nested_ifs(31),
    "calls itself": recursive(),
    "not what the file holds": with_weight(dims=[1 << 40], raw_data=bytes(8)),
    "declared as int4": with_weight(dims=[1 << 40], data_type=22, int32_data=[1]),
    "indices of the sparse tensor 'w'": model_of(
        [],
        [],
        ["w"],
        sparse_initializer=[make_sparse_tensor(tensor("w", [1]), tensor("", [2], "int64"), [2])],
    ),
    "negative size": with_weight(dims=[-1]),
    "unknown element type 99": with_weight(data_type=99),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(cause, tmp_path):
    content = BAD[cause]
    path = tmp_path / "bad.onnx"
    path.write_bytes(content if type(content) is bytes else content.SerializeToString())
    with pytest.raises(gl.GraphlabError, match=rf"bad\.onnx.*{cause}") as caught:
        gl.load(path)
    assert "\n" not in str(caught.value)


def test_no_part_of_a_file_passes_for_the_whole(tmp_path):
    data = model_of([node("Neg", ["w"], ["y"])], [], weights=[tensor("w", [1, 2])])
    whole = data.SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        with pytest.raises(gl.GraphlabError, match=r"truncated|empty"):
            gl.load(tmp_path / "cut.onnx")


@settings(
    derandomize=True,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_gives_a_valid_program(tmp_path, changes):
    data = bytearray(with_everything().SerializeToString())
    for place, byte in changes:
        data[place % len(data)] = byte
    (tmp_path / "m.onnx").write_bytes(data)
    try:
        graph = gl.load(tmp_path / "m.onnx")
    except gl.GraphlabError:
        return
    assert gl.to_text(gl.parse(gl.to_text(graph))) == gl.to_text(graph)


def test_a_folder_or_a_prefix_names_its_one_model(tmp_path):
    onnx.save(RELU, tmp_path / "a.onnx")
    (tmp_path / "config.json").write_text("{}")
    assert len(gl.load(tmp_path)) == len(gl.load(tmp_path / "a")) == 3
    onnx.save(RELU, tmp_path / "b.onnx")
    with pytest.raises(gl.GraphlabError, match=r"2 models \(a.onnx, b.onnx\): name one"):
        gl.load(tmp_path)


@pytest.mark.parametrize(
    ("given", "cause"),
    [("absent.onnx", "No such file"), ("absent.gl", "No such file"), (3, "expected the path")],
)
def test_what_names_no_model(given, cause):
    with pytest.raises(gl.GraphlabError, match=cause):
        gl.load(given)


@pytest.mark.parametrize("name", ["m.pdmodel", "m.json", "m.svg", "m"])
def test_the_suffix_of_another_format_is_refused(name, tmp_path):
    with pytest.raises(gl.GraphlabError, match=r"saved as \.onnx or \.gl"):
        gl.save(gl.load(RELU), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_graph_that_was_broken_by_hand_is_not_saved(tmp_path):
    graph = gl.load(RELU)
    graph.remove_nodes_from([n for n, kind in graph.nodes(data="kind") if kind == "op"])
    with pytest.raises(gl.GraphlabError, match="no op writes it"):
        gl.save(graph, tmp_path / "m.onnx")
