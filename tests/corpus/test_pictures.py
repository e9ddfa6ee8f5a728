"""Every real model draws, and the pictures tell the truth about it."""

import pytest

import graphlab as gl
from graphlab._support.formatting import visible
from graphlab.draw.export import figure_of, to_svg
from tests.corpus.folder import models
from tests.draw.programs import ops_of, svg_texts
from tests.draw.test_architecture import architecture, assert_fits, assert_true_of, titles

pytestmark = pytest.mark.corpus

EVERY_MODEL = models(
    "onnx/*.onnx",
    "traps/*.onnx",
    "paddle/legacy/*.pdmodel",
    "paddle/pir/*.json",
    "paddle/public/*.pdmodel",
    "paddle/public/*.json",
)


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", EVERY_MODEL, ids=name_of)
def test_every_op_type_that_does_work_is_drawn(path):
    graph = gl.load(path)
    shown = {text.removeprefix("pd_op.") for text in svg_texts(to_svg(graph))}
    types = {graph.nodes[op]["op"].removeprefix("pd_op.") for op in ops_of(graph)}
    heavy = {name for name in types if any(part in name.lower() for part in ("conv", "matmul"))}
    assert heavy <= shown
    assert types & shown


@pytest.mark.parametrize(
    "path",
    models(
        "paddle/legacy/transformer_12.pdmodel",
        "paddle/pir/transformer_12.json",
        "onnx/bert_*.onnx",
        "onnx/gpt2_*.onnx",
    ),
    ids=name_of,
)
def test_a_transformer_shows_one_layer_at_page_width(path):
    svg = to_svg(gl.load(path))
    texts = svg_texts(svg)
    assert [text.lower() for text in texts].count("softmax") == 1
    assert any(text.endswith("× 12" if "12" in path.name else "× 2") for text in texts)
    assert int(svg.split('width="')[1].split('"')[0]) < 900


@pytest.mark.parametrize("path", models("traps/dot_hostile_labels.onnx"), ids=name_of)
def test_hostile_names_are_shown_literally(path):
    graph = gl.load(path)
    for options in ({}, {"vars": True}):
        text = "\n".join(svg_texts(to_svg(graph, **options)))
        assert all(visible(name) in text for _, name in graph.nodes(data="name"))


@pytest.mark.parametrize("path", models("onnx/*.onnx"), ids=name_of)
def test_each_step_shows_or_counts_the_ops_that_it_changes(path):
    for step in gl.apply(gl.load(path), "optimize"):
        sides = zip(figure_of(step).panels, step.views(), (step.removed, step.added))
        for panel, block, nodes in sides:
            ops = {node for node in nodes if "op" in block.nodes.get(node, {})}
            hidden = ops - {node for box in panel.boxes for node in box.nodes}
            assert not hidden or f"not shown: {len(hidden):,} more" in " ".join(panel.notes)


@pytest.mark.parametrize("path", EVERY_MODEL, ids=name_of)
def test_the_architecture_is_true_and_fits_a_slide(path):
    graph = gl.load(path)
    figure = architecture(graph, fit="slide")
    assert_true_of(graph, figure)
    assert_fits(to_svg(figure))
    if any(word in path.name for word in ("bert", "gpt", "vit", "transformer", "_rec")):
        assert {"Self-attention", "Feed-forward"} <= set(titles(figure))
