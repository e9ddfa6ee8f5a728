"""Repeated blocks are found from the structure, and only real ones."""

import random

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphlab import examples
from graphlab.draw.export import figure_of, to_svg
from graphlab.draw.panels.repeats import Repeat, common_name, find_repeats
from tests.draw.programs import Net, encoder, ops_of, svg_texts, texts


def repeats(graph, **options):
    clusters = figure_of(graph, **options).panels[0].clusters
    return [cluster.title for cluster in clusters if cluster.kind == "repeat"]


def test_twelve_layers_show_as_one_with_a_count():
    graph = encoder(12)
    assert repeats(graph) == ["block of 13 ops × 12"]
    assert svg_texts(to_svg(graph)).count("Softmax") == 1


def test_the_example_transformer_fits_a_page():
    svg = to_svg(examples.transformer(layers=12))
    assert any(text.endswith("× 12") for text in svg_texts(svg))
    assert int(svg.split('width="')[1].split('"')[0]) < 900


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_ops_in_the_file_does_not_matter(seed):
    graph, choose = encoder(6), random.Random(seed)
    for op in sorted(ops_of(graph)):
        graph.nodes[op]["order"] = choose.random()
    assert repeats(graph) == ["block of 13 ops × 6"]


def test_a_layer_with_another_attribute_is_not_a_copy():
    graph = encoder(9, odd_one=4)
    assert repeats(graph) == ["block of 13 ops × 4"] * 2
    assert svg_texts(to_svg(graph)).count("axis 0") == 1


def test_layers_of_another_width_are_not_copies():
    net = Net()
    for width in range(4, 20):
        net.add("Relu", net.add("MatMul", net.values[-1], net.weight(width, width + 1)))
    assert repeats(net.finish()) == []


def test_a_highlighted_op_is_never_hidden_in_a_copy():
    graph = encoder(8)
    late = max(op for op in ops_of(graph) if graph.nodes[op]["op"] == "Softmax")
    boxes = figure_of(graph, highlight=late).panels[0].boxes
    assert [box.nodes for box in boxes if box.role == "highlight"] == [(late,)]


def test_a_repeat_shows_no_copy_one_or_all():
    graph = encoder(4)
    (box,) = (b for b in figure_of(graph, fold="closed").panels[0].boxes if b.kind == "fold")
    assert (box.title, len(box.nodes)) == ("block of 13 ops × 4", 52)
    for fold, count in (("closed", 0), (True, 1), (False, 4)):
        assert texts(figure_of(graph, fold=fold).panels[0]).count("Softmax") == count


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10_000), st.integers(1, 4))
def test_copies_are_wired_alike_and_nothing_is_lost(seed, reach):
    choose = random.Random(seed)
    motif = [[choose.randint(1, reach) for _ in range(2)] for _ in range(choose.randint(1, 5))]
    sources = {}
    for op in range(80):
        steps = [choose.randint(1, 9)] if choose.random() < 0.05 else motif[op % len(motif)]
        sources[op] = [op - step for step in steps if step <= op]
    items = find_repeats(sources, lambda op: op % len(motif) % 2)
    row = [op for item in items for op in (item.ops if isinstance(item, Repeat) else [item])]
    graph = nx.DiGraph((other, op) for op in sources for other in sources[op])
    assert sorted(row) == list(sources)
    assert all(row.index(first) < row.index(second) for first, second in graph.edges)
    for item in (item for item in items if isinstance(item, Repeat)):
        for earlier, copy in zip(item.copies, item.copies[1:]):
            twin = dict(zip(earlier, copy))
            inside = {(twin[a], twin[b]) for a, b in graph.subgraph(earlier).edges}
            assert inside == set(graph.subgraph(copy).edges)
            read = {other for op in copy for other in sources[op]}
            assert read & set(item.ops) <= {*earlier, *copy}


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("/encoder/layer.0/Add", "/encoder/layer.1/Add", "encoder layer"),
        ("model.layers.9.mlp.weight", "model.layers.10.mlp.weight", "model layers"),
        ("/stages.2/blocks.0/Conv", "/stages.2/blocks.1/Conv", "blocks"),
        ("batch_norm2d_3.w_0", "batch_norm2d_4.w_0", ""),
    ],
)
def test_a_block_is_named_by_its_list_of_layers(first, second, name):
    assert common_name([first], [second]) == name
