"""What the picture of a program shows under each option."""

import re
from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.draw.export import figure_of, to_svg
from graphlab.draw.layout import engine, lay_out
from graphlab.draw.style import SCALE
from graphlab.draw.viewer.programs import Collapsed
from graphlab.ir.block import Block
from tests.draw.programs import Net, encoder, mlp, ops_of, tangle, texts

CHAIN = """
    input x: float32[2, 4]
    a = Relu(x)
    b = Tanh(a) as middle
    c = Exp(b)
    d = Neg(c)
    side = Abs(a)
    y = Add(d, side)
"""
NESTED = """
    input x: float32[2], c: bool[]
    y = If(c)
        then_branch:
            a = If(c)
                then_branch:
                    p = Neg(x)
                    output p
                else_branch:
                    q = Abs(x)
                    output q
            output a
        else_branch:
            b = Relu(x)
            output b
"""


def panel_of(graph, **options):
    return figure_of(graph, **options).panels[0]


def edges(panel):
    titles = {box.key: box.title for box in panel.boxes}
    return {(titles[arrow.source], titles[arrow.target]) for arrow in panel.arrows}


def test_ops_alone_by_default_and_values_on_request():
    graph = gl.parse(CHAIN)
    assert {("x", "Relu"), ("Relu", "Tanh"), ("Add", "y")} <= edges(panel_of(graph))
    assert {("Relu", "a"), ("a", "Tanh"), ("a", "Abs")} <= edges(panel_of(graph, vars=True))


def test_a_plain_networkx_graph_draws_too():
    assert to_svg(nx.MultiDiGraph(mlp(2))) == to_svg(mlp(2))


def test_blocks_are_nested_clusters():
    panel = panel_of(gl.parse(NESTED))
    clusters = {cluster.key: cluster for cluster in panel.clusters}
    (inner,) = (clusters[box.cluster] for box in panel.boxes if box.title == "Abs")
    assert (inner.title, clusters[inner.parent].title) == ("else_branch", "then_branch")
    assert {("x", "Abs"), ("Abs", "end of If"), ("end of If", "y")} <= edges(panel)
    frames = dict(zip(clusters, lay_out(panel).clusters))
    small, large = frames[inner.key], frames[inner.parent]
    assert large.x < small.x < small.x + small.width < large.x + large.width


@pytest.mark.parametrize(
    ("options", "ops"),
    [
        ({"around": "middle", "radius": 0}, ["Tanh"]),
        ({"around": "middle", "radius": 1}, ["Relu", "Tanh", "Exp"]),
        ({"around": "c", "radius": 1}, ["Exp", "Neg"]),
        ({"between": ("a", "d")}, ["Tanh", "Exp", "Neg"]),
        ({"between": ("d", "a")}, ["Tanh", "Exp", "Neg"]),
    ],
)
def test_a_part_shows_its_ops_and_counts_them(options, ops):
    figure = figure_of(gl.parse(CHAIN), **options)
    assert texts(figure.panels[0], "op") == ops
    assert figure.subtitle.endswith(f"{len(ops)} of 6 ops")
    assert texts(figure.panels[0], "gap")


def test_a_part_may_lie_in_a_nested_block():
    assert texts(panel_of(gl.parse(NESTED), around="q"), "op") == ["Abs"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"around": "midle"}, "no op or value 'midle'; did you mean 'middle'"),
        ({"between": ("side", "c")}, "no path joins 'side' and 'c'"),
        ({"between": "a"}, "between takes two"),
        ({"around": "a", "radius": -1}, "radius is a whole number"),
        ({"color_by": "flop"}, "did you mean 'flops'"),
        ({"fold": "shut"}, "fold is True, False or 'closed'"),
        ({"colour_by": "flops"}, "no option 'colour_by'; did you mean 'color_by'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gl.GraphlabError, match=message):
        to_svg(gl.parse(CHAIN), **options)


def test_colour_follows_a_measure():
    figure = figure_of(mlp(1), color_by="flops")
    (matmul,) = (box for box in figure.panels[0].boxes if box.title == "MatMul")
    assert (matmul.fill, matmul.lines[-1]) == (SCALE[-1], "flops 64")
    assert figure.legend[-1] == (SCALE[-1], "64")


def test_colour_follows_a_mapping_or_a_function():
    graph = gl.parse(CHAIN)
    boxes = panel_of(graph, color_by={"middle": 3.0}).boxes
    assert [box.title for box in boxes if box.fill] == ["Tanh"]
    figure = figure_of(graph, color_by=lambda data: "sum" if data["op"] == "Add" else "unary")
    colors = {name: color for color, name in figure.legend}
    fills = {box.title: box.fill for box in figure.panels[0].boxes}
    assert fills["Add"] == colors["sum"] != colors["unary"] == fills["Neg"]


def test_a_closed_fold_adds_up_its_measure():
    boxes = panel_of(mlp(10), color_by="parameters", fold="closed").boxes
    assert [box.lines[-1] for box in boxes if box.kind == "fold"] == ["parameters 200"]


def test_groups_are_frames():
    graph = mlp(10)
    first = sorted(ops_of(graph))[:3]
    panel = panel_of(graph, groups={"engine": first})
    (frame,) = (cluster for cluster in panel.clusters if cluster.title == "engine")
    assert [
        box.nodes[0] for box in panel.boxes if box.cluster == frame.key and box.kind == "op"
    ] == first


def test_a_value_from_far_away_is_repeated_beside_its_reader():
    net = Net()
    for _ in range(60):
        net.add("Relu", net.values[-1])
    net.add("Add", net.values[-1], net.values[1])
    figure = figure_of(net.finish(), fold=False)
    assert {("Relu", "↓ v1"), ("↑ v1", "Add")} <= edges(figure.panels[0])
    assert any("too long to draw" in note for note in figure.notes)


def test_shape_arithmetic_is_named_inside_its_reader():
    net = Net()
    for _ in range(30):
        h = net.add("Relu", net.values[-1])
        net.add("Reshape", h, net.add("Abs", net.add("Shape", h)))
    graph = net.finish()
    figure = figure_of(graph)
    shown = [box.text for box in figure.panels[0].boxes if box.kind == "op"]
    assert shown == [("Relu",), ("Reshape", "shape via Abs")]
    assert any("60 ops on shapes" in note for note in figure.notes)
    assert texts(panel_of(graph, fold=False)).count("Shape") == 30


def test_a_long_program_with_no_repeats_is_cut_into_sections():
    graph = tangle(5000, seed=1)
    figure = figure_of(graph)
    sections = [box for box in figure.panels[0].boxes if box.kind == "fold"]
    assert sorted(op for box in sections for op in box.nodes) == sorted(ops_of(graph))
    assert len(figure.panels[0].boxes) < 100
    assert any("Too many ops" in note for note in figure.notes)
    smallest = min(sections, key=lambda box: len(box.nodes))
    opened = Collapsed(Block(graph), ("section",), [smallest.nodes]).figure()
    shown = {op for box in opened.panels[0].boxes for op in box.nodes}
    assert shown & ops_of(graph) == set(smallest.nodes)


def test_few_ops_with_very_many_edges_are_cut_into_sections_too():
    net = Net()
    for index in range(150):
        net.add("Sum", *net.values[index % 7 :][-40:], *net.values[:1])
    assert len(panel_of(net.finish(), fold=False).arrows) < 100


def test_columns_keep_every_box_and_mark_the_cuts():
    graph = encoder(6)
    whole, columns = panel_of(graph, fold=False), figure_of(graph, fold=False, columns=3).panels
    assert len(columns) == 3
    assert sorted(t for p in columns for t in texts(p, "op")) == sorted(texts(whole, "op"))
    assert all(any(text.startswith("↑") for text in texts(panel)) for panel in columns[1:])
    assert max(lay_out(panel).height for panel in columns) < lay_out(whole).height / 2


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([2, 6, 50]), st.booleans())
def test_each_edge_is_drawn_or_repeated_and_no_boxes_overlap(seed, reach, with_vars):
    graph = tangle(35, seed, reach)
    panel = panel_of(graph, fold=False, vars=with_vars)
    keys = {box.nodes[0]: box.key for box in panel.boxes if box.kind == "op"}
    assert keys.keys() == ops_of(graph)
    for op, key in keys.items():
        arriving = {var for arrow in panel.arrows if arrow.target == key for var in arrow.nodes}
        assert arriving == set(graph.pred[op])
    for a, b in combinations(lay_out(panel).boxes, 2):
        apart = abs(a.center[0] - b.center[0]), abs(a.center[1] - b.center[1])
        assert apart[0] >= (a.width + b.width) / 2 or apart[1] >= (a.height + b.height) / 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vars": True},
        {"fold": "closed"},
        {"limit": 5},
        {"columns": 2},
        {"between": ("x", "v21")},
    ],
)
def test_element_ids_are_unique(options):
    graph = encoder(4)
    graph.nodes[graph.graph["outputs"][0]]["name"] = "v21" if "between" in options else "y"
    ids = re.findall(r' id="([^"]+)"', to_svg(graph, **options))
    assert len(ids) == len(set(ids)) > 3


def test_a_layout_that_takes_too_long_ends_with_advice(monkeypatch):
    monkeypatch.setattr(engine, "TIME_LIMIT", 0.001)
    with pytest.raises(gl.GraphlabError, match=r"could not lay out .* around="):
        to_svg(tangle(150, seed=77), fold=False)


def test_layouts_share_a_process_which_is_replaced_if_it_dies():
    with engine.one_child() as child:
        to_svg(tangle(150, seed=78), fold=False)
        first = child.process
        to_svg(tangle(150, seed=79), fold=False)
        assert child.process is first
        first.kill()
        first.wait()
        to_svg(tangle(150, seed=80), fold=False)
        second = child.process
    assert second is not first and second.poll() is not None


def test_a_program_with_no_ops():
    assert texts(panel_of(gl.parse("input x: float32[2]\noutput x"))) == ["x"]
