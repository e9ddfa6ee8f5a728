"""The program as it was before a hand edit can be had, although its edges are recorded late."""

import copy
import pickle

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
    ],
)
def test_the_very_first_use_may_be_an_edit(edit):
    graph = gl.parse(TEXT)
    assert not is_edited(graph)
    edit(graph)
    assert is_edited(graph)
