"""What graphlab assumes of NetworkX's private parts. If one fails, see ir/adjacency.py."""

import networkx as nx
import pytest

import graphlab as gl
from graphlab.ir.adjacency import is_marked_valid, mark_valid, nothing, tables, underlying, viewed
from graphlab.ir.graph import Program

EDITS = {
    "add_node": (2,),
    "add_nodes_from": ([2],),
    "remove_node": (0,),
    "remove_nodes_from": ([0],),
    "add_edge": (0, 1, "other"),
    "add_edges_from": ([(1, 0)],),
    "add_weighted_edges_from": ([(1, 0, 0.5)],),
    "remove_edge": (0, 1),
    "remove_edges_from": ([(0, 1)],),
    "clear": (),
    "clear_edges": (),
}


def pair():
    graph = Program()
    graph.add_edge(0, 1, "port")
    return graph


def test_networkx_keeps_three_plain_dicts_that_share_each_edge():
    nodes, pred, succ = tables(graph := pair())
    assert {type(nodes), type(pred), type(succ)} == {dict}
    assert nodes == {0: {}, 1: {}}
    assert succ == {0: {1: {"port": {}}}, 1: {}} and pred == {0: {}, 1: {0: {"port": {}}}}
    assert succ[0][1] is pred[1][0] and nodes[0] is graph.nodes[0]


def test_networkx_keeps_no_other_index_of_the_graph():
    graph = gl.parse("input x: float32[2]\ny = Neg(Neg(Relu(x)))")
    assert len(graph.nodes) == len(graph.adj) == 7 and len(graph.edges) == 6
    gl.apply(graph, "optimize", inplace=True)
    assert len(graph.nodes) == len(graph.adj) == 3 and len(graph.in_edges) == 2


def test_networkx_views_name_their_graph():
    graph = pair()
    assert viewed(graph) is None and viewed(graph.subgraph([0])) is graph
    assert underlying(graph.subgraph([0]).reverse(copy=False)) is graph


def test_networkx_has_no_edit_that_we_do_not_know():
    frozen = vars(nx.freeze(pair()))
    assert {name for name, value in frozen.items() if value is frozen["add_node"]} == set(EDITS)


@pytest.mark.parametrize("edit", EDITS)
def test_networkx_edits_are_announced_before_and_drop_the_marks(edit):
    graph, seen = pair(), []
    mark_valid(graph)
    graph.before_edit = lambda: seen.append((list(graph), list(graph.edges)))
    getattr(graph, edit)(*EDITS[edit])
    assert seen == [([0, 1], [(0, 1, "port")])]
    assert not is_marked_valid(graph)


def test_networkx_reaches_the_nodes_through_one_attribute():
    graph = pair()
    for _ in range(2):  # the second time, it has cached a view
        graph.watch(nothing)
        assert graph.unseen is nothing
        assert graph.nodes[0] == {} and graph.unseen is None
