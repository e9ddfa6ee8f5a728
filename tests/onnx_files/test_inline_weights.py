"""A large model's weights stay in its file, and it behaves as one that was read whole."""

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.dialects.onnx.files import inline, store
from graphlab.dialects.onnx.files.tensors import InlineWeight
from graphlab.dialects.onnx.write import to_proto


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(inline, "LARGE_FILE", 0)
    monkeypatch.setattr(inline, "LARGE_TENSOR", 1024)
    gl.save(gl.examples.resnet(), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def lazy(g):
    return [d["name"] for d in g.nodes.values() if isinstance(d.get("value"), InlineWeight)]


def opened(path, cut):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inline, "LARGE_FILE", 0 if cut else 1 << 40)
        try:
            return gl.to_text(gl.load(path))
        except gl.GraphlabError:
            return None


@pytest.mark.parametrize("streamed_from", [0, 1 << 30])
def test_it_is_optimised_and_saved_over_itself_as_one_file(path, monkeypatch, streamed_from):
    monkeypatch.setattr(store, "_STREAMED_FROM", streamed_from)
    whole, g = onnx.load(path), gl.load(path)
    assert lazy(g) and to_proto(g) == whole
    trace = gl.apply(g, "optimize")
    gl.save(trace.result, path)
    assert onnx.load(path) == to_proto(gl.apply(gl.load(whole), "optimize").result)
    assert [file.name for file in path.parent.iterdir()] == ["m.onnx"]
    assert gl.verify(trace).ok


def test_equal_weights_are_still_merged(path):
    g = gl.parse("""input x: float32[4000]
        a = const float32[4000] random
        b = const float32[4000] random
        c = const float32[4000] random
        y = Mul(Sub(Add(x, a), b), c)""")
    a, b, c = (d for d in g.nodes.values() if "value" in d)
    b["value"], c["value"] = a["value"], np.append(a["value"][:-1], np.float32(7))
    gl.save(g, path)
    assert lazy(gl.apply(gl.load(path), "cse").result) == ["a", "c"]


def test_a_weight_of_the_wrong_size_is_refused(path):
    model = onnx.load(path)
    max(model.graph.initializer, key=lambda tensor: tensor.ByteSize()).dims[0] += 1
    onnx.save(model, path)
    with pytest.raises(gl.GraphlabError, match="not what the file holds"):
        gl.load(path)


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60)
@given(st.floats(0, 1), st.binary(max_size=3), st.booleans())
def test_a_damaged_file_opens_as_it_does_when_read_whole(path, place, junk, cut):
    data = path.read_bytes()
    at = int(place**4 * len(data))  # the graph is at the front
    damaged = path.with_name("damaged.onnx")
    damaged.write_bytes(data[:at] + junk + (b"" if cut else data[at + len(junk) :]))

    assert opened(damaged, cut=True) == opened(damaged, cut=False)


@pytest.mark.parametrize(
    ("tail", "loads"),
    [
        (b"\xf9\x07" + bytes(8), True),  # unknown fields: of 64 bits, of 32, and a group
        (b"\xfd\x07" + bytes(4), True),
        (b"\xfb\x07\xfc\x07", True),
        (b"\xfd\x07" + bytes(3), False),  # cut short: in a number, a tag, a length and a text
        (b"\xf8", False),
        (b"\x32", False),
        (b"\x32\x05ab", False),
    ],
)
def test_an_odd_last_field_is_taken_as_protobuf_takes_it(path, tail, loads):
    whole = opened(path, cut=True)
    path.write_bytes(path.read_bytes() + tail)
    assert opened(path, cut=True) == opened(path, cut=False) == (whole if loads else None)
