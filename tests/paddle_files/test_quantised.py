"""Quantised exports, whose records differ from their declarations."""

import numpy as np
import pytest

import graphlab as gl
from tests.paddle_files.files import Legacy, Pir, W, content, saved_again, values_named

STEPS = np.array([[1, -2, 3], [4, 5, -127]], np.int8)


def with_record(kind, stored, declared=W):
    file = kind()
    weight = file.weight("w", declared)
    file.weights["w"] = stored
    return file.fetch(weight or "w")


@pytest.mark.parametrize("kind", [Legacy, Pir])
@pytest.mark.parametrize("stored", [STEPS, STEPS.astype("int16"), W[None]])
def test_the_record_gives_the_type_and_the_declaration_is_kept(tmp_path, kind, stored):
    path = with_record(kind, stored).write(tmp_path)
    graph = gl.load(path)
    (weight,) = values_named(graph, "w")
    assert (weight["dtype"], weight["shape"]) == (stored.dtype.name, stored.shape)
    gl.save(graph, tmp_path / "text.gl")
    for program in (graph, gl.load(tmp_path / "text.gl")):
        again = saved_again(program, tmp_path)
        assert content(again) == content(path)
        records = (file.with_suffix(".pdiparams").read_bytes() for file in (again, path))
        assert len(set(records)) == 1


@pytest.mark.parametrize("kind", [Legacy, Pir])
def test_a_replaced_weight_is_declared_as_it_is(tmp_path, kind):
    graph = with_record(kind, W[None]).load(tmp_path)
    values_named(graph, "w")[0].update(value=W.ravel(), shape=(6,))
    assert values_named(gl.load(saved_again(graph, tmp_path)), "w")[0]["shape"] == (6,)


def test_an_int8_filter_is_not_fused_as_if_it_held_the_real_numbers():
    graph = gl.parse("""
        dialect paddle
        input x: float32[1, 2, 4, 4]
        w = const int8[2, 2, 1, 1] 3
        s = const float32[2] 2
        c: float32[1, 2, 4, 4] = conv2d(x, w)
        y = batch_norm(c, s, s, s, s, is_test=true)
    """)
    assert not len(gl.apply(graph, "fuse"))
