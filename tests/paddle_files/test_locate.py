"""The ways to point at a model, and the one-line errors for what is none."""

import json
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab import op
from graphlab.dialects.paddle.files.schema import TensorDesc
from tests.paddle_files.files import Legacy, Pir, W, X, record, run, saved_again, values_named
from tests.paddle_files.test_orderings import random_legacy, random_pir

B = W + 1


def legacy():
    file = Legacy()
    file.feed("x")
    file.weight("w_2", W)
    file.weight("w_10", B)
    file.declare("h", "y")
    file.op("elementwise_mul", "h", X="x", Y="w_2")
    file.op("elementwise_add", "y", X="h", Y="w_10")
    return file.fetch("y")


def pir():
    file = Pir()
    w, b = file.weight("w_2", W), file.weight("w_10", B)
    return file.fetch(file.op("1.add", file.op("1.multiply", file.feed("x"), w), b))


both = pytest.mark.parametrize("make", [legacy, pir])


def assert_has_weights(graph):
    for name, array in (("w_2", W), ("w_10", B)):
        np.testing.assert_array_equal(values_named(graph, name)[0]["value"], array)


def refusal(path):
    with pytest.raises(gl.GraphlabError) as caught:
        gl.load(path)
    assert "\n" not in str(caught.value) and str(path.parent) in str(caught.value)
    return str(caught.value).replace(str(path.parent), "")


@both
def test_file_prefix_folder_and_weights_all_name_the_model(make, tmp_path):
    folder = tmp_path / "mödel v1.5"
    folder.mkdir()
    path = make().write(folder, "net.v2")
    (folder / "config.json").write_text("{}")
    for given_path in (path, folder / "net.v2", folder, folder / "net.v2.pdiparams"):
        assert_has_weights(gl.load(given_path))


@pytest.mark.parametrize("names", [("__model__", "__params__"), ("model", "params")])
def test_the_names_of_paddle_1(names, tmp_path):
    path = legacy().write(tmp_path, "old")
    path.rename(tmp_path / names[0])
    path.with_suffix(".pdiparams").rename(tmp_path / names[1])
    for given_path in (tmp_path, *(tmp_path / name for name in names)):
        assert_has_weights(gl.load(given_path))


def test_one_file_for_each_parameter(tmp_path):
    (tmp_path / "__model__").write_bytes(legacy().data())
    (tmp_path / "w_2").write_bytes(record(W))
    assert "'w_10' has none" in refusal(tmp_path / "__model__")
    (tmp_path / "w_10").write_bytes(record(B))
    assert_has_weights(gl.load(tmp_path))


def test_a_parameter_name_cannot_lead_out_of_the_folder(tmp_path):
    file = Legacy()
    file.weight("../secret")
    (tmp_path / "secret").write_bytes(record(W))
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "__model__").write_bytes(file.data())
    with pytest.raises(gl.Decline, match="missing"):
        np.asarray(values_named(gl.load(tmp_path / "in"), "../secret")[0]["value"])


def test_a_folder_of_several_models_asks_for_one(tmp_path):
    legacy().write(tmp_path, "a")
    pir().write(tmp_path, "b")
    assert "2 models" in refusal(tmp_path)


@both
def test_a_model_without_weights_opens_and_says_what_it_skips(make, tmp_path):
    path = make().write(tmp_path)
    path.with_suffix(".pdiparams").unlink()
    graph = gl.load(path)
    rule = gl.Rule(
        "needs_weight",
        pattern=lambda x, w: (op.elementwise_mul if make is legacy else op.multiply)(x, w),
        replace=lambda x: x,
        where=lambda w: w.is_constant and w.value.all(),
    )
    trace = gl.apply(graph, rule)
    assert not len(trace) and "model.pdiparams is missing" in " ".join(trace.notes)
    assert [file.name for file in saved_again(graph, tmp_path).parent.iterdir()] == [path.name]
    make().write(tmp_path, "other")
    with pytest.raises(gl.GraphlabError, match="would pass for its own"):
        gl.save(graph, path.with_stem("other"))


@both
@pytest.mark.paddle
def test_a_new_constant_of_a_weightless_model_goes_into_the_program(make, tmp_path):
    path = make().write(tmp_path)
    weights = path.with_suffix(".pdiparams").rename(tmp_path / "aside")
    add, subtract = (
        ("elementwise_add", "elementwise_sub") if make is legacy else ("add", "subtract")
    )
    rule = gl.Rule(
        "shift",
        pattern=lambda x, b: op[add](x, b),
        replace=lambda x, b: op[subtract](op[subtract](x, b), W * 3),
    )
    saved = saved_again(gl.apply(gl.load(path), rule).result, tmp_path)
    weights.rename(saved.with_suffix(".pdiparams"))
    np.testing.assert_allclose(run(gl.load(saved), x=X)[0], X * W - B - W * 3)


@both
def test_saving_over_its_own_files_keeps_the_weights(make, tmp_path):
    path = make().write(tmp_path)
    graph = gl.load(path)
    gl.save(graph, path)
    assert_has_weights(graph)
    assert_has_weights(gl.load(path))


def test_a_program_that_needs_no_weights_leaves_no_stale_ones(tmp_path):
    path, plain = pir().write(tmp_path), Pir()
    gl.save(plain.fetch(plain.feed("x")).load(tmp_path, "plain"), path)
    assert len(gl.load(path)) == 3 and not path.with_suffix(".pdiparams").exists()


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
HUGE = TensorDesc(data_type=5, dims=[10**9, 10**9]).SerializeToString()


@both
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (record(B) + record(W)[:-1], "truncated: 'w_2' needs 24 more bytes"),
        (record(B), "ends after 1 of the model's 2"),
        (record(B) * 3, "bytes follow its 2 weights"),
        (record(B.T.copy()) + record(W), "'w_10' is float32 2×3, not float32 3×2"),
        (record(B.astype("int32")) + record(W), "not int32"),
        (struct.pack("<IQIi", 0, 0, 0, len(HUGE)) + HUGE, "4,000,000,000,000,000,000 more bytes"),
        (b"<html>not found</html>", "of another kind"),
        (LFS, "Git LFS pointer"),
        (pickle.dumps({"w": 1}), "paddle.jit.save"),
    ],
    ids=range(9),
)
def test_weights_that_do_not_fit(make, weights, cause, tmp_path):
    path = make().write(tmp_path)
    path.with_suffix(".pdiparams").write_bytes(weights)
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("m.pdmodel", legacy().data()[:-20], "truncated"),
        ("m.json", pir().data()[:-20], "truncated"),
        ("m.json", b'{"name": "tokenizer"}', "not a Paddle PIR program"),
        ("m.json", b"[" * 100_000, "nested"),
        ("m.json", LFS, "Git LFS pointer"),
        ("m.pdmodel", LFS, "Git LFS pointer"),
        ("m.pdmodel", b"", "empty"),
        ("m.pdparams", pickle.dumps({}), "paddle.jit.save"),
        ("m.pdiparams", record(W), "only weights"),
    ],
    ids=range(9),
)
def test_files_of_another_kind(name, data, cause, tmp_path):
    (tmp_path / name).write_bytes(data)
    assert cause in refusal(tmp_path / name)


def test_blocks_in_a_cycle_or_too_deep(tmp_path):
    file = Legacy()
    for _ in range(70):
        file.enter()
    assert "nested more than 64" in refusal(file.write(tmp_path))
    file.desc.blocks[1].parent_idx = 2
    assert "cycle" in refusal(file.write(tmp_path))
    deep = Pir()
    flag = deep.feed("flag", "bool", [1])

    def nest(depth):
        return deep.control("1.if", [flag], [], lambda: nest(depth - 1)) if depth else []

    nest(70)
    assert "nested more than 64" in refusal(deep.write(tmp_path))


def opens_or_is_refused(path):
    try:
        graph = gl.load(path)
    except gl.GraphlabError as error:
        assert "\n" not in str(error)
        return
    gl.check(graph)
    try:
        again = saved_again(graph, path.parent)
    except gl.GraphlabError:
        return
    gl.check(gl.load(again))


def test_odd_ops_open_or_are_refused(tmp_path):
    file = legacy()
    file.block.ops[-1].outputs[0].parameter = "Other"
    opens_or_is_refused(file.write(tmp_path))
    file.block.ops[1].attrs.add().MergeFromString(b"\x0a\x01\xff\x10\x03")
    assert "not UTF-8" in refusal(file.write(tmp_path))
    file = Pir()
    file.fetch(file.op("0.split", file.feed("x")))
    opens_or_is_refused(file.write(tmp_path, "split"))


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


FUZZ = settings(derandomize=True, deadline=None, database=None)
JUNK = st.sampled_from(
    [None, 0, -1, 3, 2**70, 1.5, "", "p", "1.if", "0.split", "NULL", [], [0], {}]
)


@FUZZ
@given(st.randoms(use_true_random=True), st.lists(JUNK, min_size=1, max_size=2))
def test_damaged_pir(tmp_path_factory, rng, junk):
    file = random_pir(rng)
    path, document = file.write(tmp_path_factory.mktemp("pir")), json.loads(file.data())
    for value in junk:
        holder, key = rng.choice(list(places(document)))
        if rng.random() < 0.25:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(value))
    path.write_text(json.dumps(document))
    opens_or_is_refused(path)


@FUZZ
@given(st.randoms(use_true_random=True), st.sampled_from([".pdmodel", ".pdmodel", ".pdiparams"]))
def test_damaged_bytes(tmp_path_factory, rng, suffix):
    path = random_legacy(rng).write(tmp_path_factory.mktemp("legacy"))
    data = bytearray(path.with_suffix(suffix).read_bytes())
    for _ in range(rng.randint(1, 2)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 8, 97, 120, 255, rng.randrange(256)])
    path.with_suffix(suffix).write_bytes(data)
    opens_or_is_refused(path)
