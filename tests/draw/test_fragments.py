"""Subgraphs, views and hand-edited graphs are drawn, or refused in the words of `gl.check`."""

import random

import networkx as nx
import pytest

import graphlab as gl
from graphlab.draw.export import figure_of, to_svg
from tests.draw.programs import mlp, ops_of, svg_texts, texts

BRANCHES = """
    input x: float32[2], c: bool[]
    h = Exp(x)
    y = If(c)
        then_branch:
            a = Neg(Abs(h))
            output a
        else_branch:
            b = Add(x, h)
            output b
    z = Relu(y)
"""
PIR = "dialect pir\ninput x: float32[2]\nh = exp(x)\na = tanh(h)\nb = relu_(h)"
LEGACY = "dialect paddle\ninput x: float32[2]\nh = relu(x)\ny = elementwise_add(X=h, Y=x)"


def edges(panel):
    titles = {box.key: box.title for box in panel.boxes}
    return {(titles[arrow.source], titles[arrow.target]) for arrow in panel.arrows}


def test_a_view_of_ops_is_joined_by_their_values():
    graph = mlp(3)
    figure = figure_of(graph.subgraph(gl.schedule(graph)[3:6]))
    (panel,) = figure.panels
    assert texts(panel, "op") == ["MatMul", "Add", "Relu"]
    assert {("MatMul", "Add"), ("Add", "Relu")} <= edges(panel)
    assert [box.lines for box in panel.boxes if box.kind == "output"] == [("2×4 float32",)]
    assert "taken from the program" in figure.notes[-1]


def test_a_copy_of_ops_alone_says_what_it_lacks():
    graph = mlp(1)
    figure = figure_of(graph.subgraph(ops_of(graph)).copy())
    assert texts(figure.panels[0]) == ["MatMul", "Add", "Relu"]
    assert figure.notes[0].startswith("Part of a program")


def test_an_ego_graph_ends_in_its_last_values_and_is_left_as_it_was():
    graph = mlp(3)
    part = nx.ego_graph(graph, gl.schedule(graph)[4], 1, undirected=True)
    untouched = part.copy()
    kinds = sorted(box.kind for box in figure_of(part).panels[0].boxes)
    assert kinds == ["input", "op", "output", "weight"]
    assert (part.graph, list(part.edges)) == (untouched.graph, list(untouched.edges))


def test_a_view_shows_the_shapes_of_the_whole_program():
    graph = gl.parse("input x: float32[2], y: float32[3]\nz = Neg(Concat(x, y, axis=0))")
    part = nx.restricted_view(graph, [graph.graph["inputs"][1]], [])
    assert [b.lines for b in figure_of(part).panels[0].boxes if b.title == "z"] == [("5 float32",)]


def test_a_cycle_is_drawn_in_red():
    graph = mlp(1)
    first, _, last = gl.schedule(graph)
    graph.add_edge(last, first, "after")
    figure = figure_of(graph)
    (panel,) = figure.panels
    assert figure.notes[0].endswith("is on a cycle.")
    assert ("Relu", "MatMul") in edges(panel)
    assert sum(arrow.role == "fault" for arrow in panel.arrows) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda g: g.add_node("z"),
        lambda g: g.add_node("z", kind="op"),
        lambda g: g.add_edge(gl.schedule(g)[0], "z"),
        lambda g: g.add_edge(*gl.schedule(g)[:2]),
        lambda g: g.nodes[g.graph["inputs"][0]].pop("name"),
    ],
)
def test_what_has_no_meaning_gets_the_error_of_check(spoil, tmp_path):
    graph = mlp(1)
    spoil(graph)
    with pytest.raises(gl.GraphlabError) as expected:
        gl.check(graph)
    for suffix in ("svg", "md", "html"):
        with pytest.raises(gl.GraphlabError) as raised:
            gl.draw(graph, tmp_path / f"a.{suffix}")
        assert str(raised.value) == str(expected.value)
    assert graph._repr_mimebundle_()["text/plain"].endswith(f"No picture: {expected.value}")


@pytest.mark.parametrize("text", [None, BRANCHES, PIR, LEGACY])
@pytest.mark.parametrize("seed", range(6))
def test_any_subgraph_shows_all_its_ops(text, seed):
    graph, choose = gl.parse(text) if text else mlp(3), random.Random(seed)
    view = graph.subgraph(node for node in graph if choose.random() < 0.7)
    for part in (view, view.copy()):
        figure = figure_of(part, vars=seed % 2 == 0)
        assert ops_of(part) <= {n for box in figure.panels[0].boxes for n in box.nodes}
        assert figure.subtitle in svg_texts(to_svg(figure))
        assert "image/svg+xml" in part._repr_mimebundle_()


def test_the_viewer_and_costs_need_whole_ops(tmp_path):
    graph = mlp(2)
    ops = graph.subgraph(gl.schedule(graph)[:2])
    assert "MatMul" in gl.draw(ops, tmp_path / "a.html").read_text()
    assert figure_of(ops, color_by="flops").legend
    with pytest.raises(gl.GraphlabError, match="lacks its input"):
        gl.draw(ops.copy(), tmp_path / "a.html")
