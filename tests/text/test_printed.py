from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.dialects.onnx.write import to_proto
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.weights import MissingWeight
from graphlab.text.lexer import RESERVED
from graphlab.text.literals import DTYPES
from graphlab.text.printer import op_line
from tests.onnx_files.models import model_of, nested_ifs, node, run, values, with_everything
from tests.text.programs import contents

VERSION_1 = Path(__file__).with_name("version1.gl")


def assert_round_trip(graph):
    text = gl.to_text(graph)
    assert contents(gl.parse(text)) == contents(graph)
    assert text.replace("\n", "").isprintable()


def test_a_file_of_version_1_still_means_the_same():
    graph = gl.load(VERSION_1)
    assert run(graph, x=np.float32([[1, 2]]), **{"take it?": np.array(True)}) == [[27.5, 26.5]]
    assert to_proto(graph).graph.node[0].metadata_props[0].value == "model.py:3"
    assert gl.to_text(graph) == VERSION_1.read_text()


def test_a_newer_version_is_refused_before_its_syntax_is_read():
    with pytest.raises(gl.GraphlabError, match=r"line 1, column 10: this is version 2.*upgrade"):
        gl.parse("graphlab 2 onnx\n)))")


@pytest.mark.parametrize("brief", [False, True])
def test_no_part_of_a_file_passes_for_the_whole(brief):
    text = gl.to_text(gl.load(VERSION_1), brief=brief).rstrip().removesuffix(" y")
    for length in range(len(text)):
        with pytest.raises(gl.GraphlabError):
            gl.parse(text[:length])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("  ", "\t"),
        lambda text: "\n# a comment\n" + text.replace("\n", "  # another\n\n").rstrip(),
    ],
)
def test_the_ways_that_editors_save_a_file(change, tmp_path):
    (tmp_path / "m.gl").write_bytes(change(VERSION_1.read_text()).encode())
    assert contents(gl.load(tmp_path / "m.gl")) == contents(gl.load(VERSION_1))


@pytest.mark.parametrize("model", [with_everything(), nested_ifs(30)])
def test_onnx_models_round_trip(model):
    graph = gl.load(model)
    assert_round_trip(graph)
    assert to_proto(gl.parse(gl.to_text(graph))) == to_proto(graph)


def constant(array):
    build = Builder("onnx")
    return build.finish([], [build.var("w", value=array)])


@pytest.mark.parametrize("size", [0, 1, 16, 40])
@pytest.mark.parametrize("dtype", sorted(DTYPES - {"string", "bool"}))
def test_every_bit_of_a_weight_is_kept(dtype, size):
    noise = np.random.default_rng(size).bytes(size * np.dtype(dtype).itemsize)
    assert_round_trip(constant(np.frombuffer(noise, dtype)))


def test_a_missing_weight_stays_missing_and_is_never_saved_as_numbers(tmp_path):
    gl.save(constant(MissingWeight("float32", (2,), "it was lost")), tmp_path / "m.gl")
    assert 'missing("it was lost")' in (tmp_path / "m.gl").read_text()
    with pytest.raises(gl.GraphlabError, match="'w' has no values: it was lost"):
        gl.save(gl.load(tmp_path / "m.gl"), tmp_path / "m.onnx")


def test_brief_text_leaves_out_bulk_and_says_so():
    brief = gl.to_text(gl.load(VERSION_1), brief=True, types=False)
    assert "w = const float32[2, 9] ...\nh = MatMul(x, w) as `first layer`\n" in brief
    assert isinstance(values(gl.parse(brief))["w"]["value"], MissingWeight)


def test_the_line_of_one_op():
    block = Block(gl.load(VERSION_1))
    lines = [op_line(block, op) for op in block.ops()]
    assert lines[0] == "h: float32[N, 9] = MatMul(x, w)"
    assert lines[2] == "y: float32[2] = If(`take it?`) reads(s, bias)"


def test_what_is_not_plain_data_is_refused(tmp_path):
    graph = gl.load(VERSION_1)
    graph.graph["colour"] = object()
    with pytest.raises(gl.GraphlabError, match="not plain data"):
        gl.save(graph, tmp_path / "m.gl")
    assert not list(tmp_path.iterdir())


WORDS = [*sorted(RESERVED), "reads", "as", "b64", "complex", "random", "x'1", "X", "Out", "shape"]
names = (
    st.sampled_from(WORDS) | st.text(min_size=1, max_size=6) | st.text("`\\\"'#:a1@", min_size=1)
)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | names | st.binary(max_size=90)
data = st.recursive(
    leaves | st.complex_numbers() | st.lists(names).map(lambda x: np.array(x, object)),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(names, inner),
    max_leaves=5,
)
shapes = st.none() | st.lists(st.none() | st.integers(0, 9) | names, max_size=3).map(tuple)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(["onnx", "paddle", "pir"]),
    st.lists(names, min_size=3, max_size=3, unique=True),
    st.tuples(names, names, names),
    shapes,
    st.dictionaries(names, data, max_size=3),
)
@example("paddle", ["x", "y", "z"], ("op", "_", "name"), None, {})
def test_any_names_and_attributes_round_trip(dialect, value_names, words, shape, attrs):
    build = Builder(dialect)
    op_type, slot, op_name = words
    assume(not Block(build.graph).signature(op_type).closed)  # a known op would lack its inputs
    ports = [(slot, 0), (slot, 2)] if dialect == "paddle" else [0, 2]
    x = build.var(value_names[0], "float32", shape, meta=attrs)
    y, z = build.var(value_names[1], None, shape), build.var(value_names[2], meta=attrs)
    first = build.op(op_type, attrs, [(port, x) for port in ports], [(ports[1], y)], name=op_name)
    second = build.op(op_type, {}, [], [(ports[0], z)], meta=attrs)
    build.after(first, second)
    build.graph.edges[x, first, ports[1]]["meta"] = attrs
    assert_round_trip(build.finish([x], [y, z, y], meta=attrs))


def test_no_file_is_written_that_would_not_open(tmp_path):
    with pytest.raises(gl.GraphlabError, match="lacks its input 'B'"):
        gl.save(gl.load(model_of([node("Add", ["x"], ["y"])])), tmp_path / "m.gl")
