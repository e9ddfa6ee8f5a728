"""The program as it was before a hand edit can be had, although its edges are recorded late."""

import copy
import pickle

import networkx as nx
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.snapshot import baseline_of, is_edited

TEXT = "input x: float32[2]\ny = Neg(Relu(x))"
TO_ABS = gl.Rule("to_abs", lambda x: op.Relu(x), lambda x: op.Abs(x))
COPIES = [copy.copy, copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph))]


def original_after_an_edit(graph):
    graph.remove_node(gl.schedule(graph)[0])
    assert is_edited(graph)
    return gl.to_text(baseline_of(graph).original.program())


@pytest.mark.parametrize("copier", COPIES)
def test_a_copy_outlasts_passes_on_its_source(copier):
    graph = gl.parse(TEXT)
    text, twin = gl.to_text(graph), copier(graph)
    gl.apply(graph, TO_ABS, inplace=True)
    assert original_after_an_edit(twin) == text
    rewritten = gl.to_text(graph)
    assert original_after_an_edit(graph) == rewritten != text


def test_passes_in_place_keep_the_state_before_an_earlier_edit():
    graph = gl.parse(TEXT)
    text = gl.to_text(graph)
    graph.nodes[gl.schedule(graph)[1]]["op"] = "Tanh"
    gl.apply(graph, TO_ABS, inplace=True)
    assert original_after_an_edit(graph) == text


def test_a_failed_pass_in_place_is_no_edit():
    graph = gl.parse(TEXT)
    text, failing = gl.to_text(graph), gl.Rule("r", lambda x: op.Neg(x), lambda x: 1 / 0)
    with pytest.raises(gl.GraphlabError):
        gl.apply(graph, TO_ABS, failing, inplace=True)
    assert not is_edited(graph)
    assert original_after_an_edit(graph) == text


@pytest.mark.parametrize(
    "edit",
    [
        lambda graph: graph.nodes[0].update(name="other"),
        lambda graph: graph.subgraph([0]).nodes[0].update(name="other"),
        lambda graph: graph.reverse(copy=False).nodes[0].update(name="other"),
        lambda graph: graph.graph.update(outputs=()),
        lambda graph: graph.graph["opsets"].update({"": 9}),
        lambda graph: graph.clear_edges(),
        lambda graph: nx.set_node_attributes(graph, "other", "name"),
        lambda graph: nx.set_edge_attributes(graph, "s", "storage"),
        lambda graph: nx.set_edge_attributes(graph, {(0, 2, 0): "s"}, "storage"),
    ],
)
@pytest.mark.parametrize(
    "use",
    [
        lambda graph: graph,
        lambda graph: gl.find(graph, TO_ABS) and graph,
        lambda graph: gl.apply(graph, "dce").result,
        lambda graph: gl.apply(graph, "dce", inplace=True).result,
        *COPIES,
    ],
)
def test_the_very_first_use_may_be_an_edit(use, edit):
    graph = use(gl.parse(TEXT))
    assert not is_edited(graph)
    edit(graph)
    assert is_edited(graph)


def test_attributes_held_across_passes_may_be_edited():
    graph = gl.parse(TEXT)
    held = graph.nodes[0]
    gl.apply(graph, TO_ABS, inplace=True)
    held["name"] = "other"
    assert is_edited(graph)


def test_a_match_hands_out_no_part_of_the_program():
    graph, perms = gl.parse("input x: float32[2, 3]\ny = Transpose(x, perm=[1, 0])"), []
    rule = gl.Rule("t", lambda x, p: op.Transpose(x, perm=p), where=lambda p: perms.append(p))
    gl.find(graph, rule)
    perms[0].reverse()
    assert "perm=[1, 0]" in gl.to_text(graph)
