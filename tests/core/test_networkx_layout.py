"""What graphlab assumes of NetworkX's private parts. If one fails, see ir/adjacency.py."""

import copy
import pickle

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


def chain():
    return gl.parse("input x: float32[2]\ny = Neg(Relu(Abs(x)))")


def marked(graph):
    return sum("mark" in data for *_, data in graph.edges(data=True))


WAYS_TO_AN_EDGE = {
    "edges": lambda g, a, b: g.edges[a, b, 0],
    "out_edges": lambda g, a, b: g.out_edges[a, b, 0],
    "in_edges": lambda g, a, b: g.in_edges[a, b, 0],
    "index": lambda g, a, b: g[a][b][0],
    "succ": lambda g, a, b: g.succ[a][b][0],
    "pred": lambda g, a, b: g.pred[b][a][0],
    "adjacency": lambda g, a, b: dict(g.adjacency())[a][b][0],
    "get_edge_data": lambda g, a, b: g.get_edge_data(a, b, 0),
    "subgraph": lambda g, a, b: g.subgraph([a, b]).edges[a, b, 0],
    "reverse": lambda g, a, b: g.reverse(copy=False).edges[b, a, 0],
    "view": lambda g, a, b: g.copy(as_view=True).edges[a, b, 0],
}
COPIES = {
    "itself": lambda g: g,
    "copy": lambda g: g.copy(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda g: pickle.loads(pickle.dumps(g)),
    "result": lambda g: gl.apply(g, "dce").result,
}


@pytest.mark.parametrize("made", COPIES)
@pytest.mark.parametrize("way", WAYS_TO_AN_EDGE)
def test_an_edge_that_networkx_hands_out_is_shared_with_no_other(way, made):
    source = chain()
    graph = COPIES[made](source)
    sibling, first = graph.copy(), gl.schedule(graph)[0]
    WAYS_TO_AN_EDGE[way](graph, graph.graph["inputs"][0], first)["mark"] = 1
    assert marked(graph) == marked(graph.copy()) == 1
    assert marked(sibling) == marked(chain()) == 0 and marked(source) == (graph is source)


@pytest.mark.parametrize(
    "view",
    [
        lambda g: g.subgraph(list(g)[1:5]),
        lambda g: g.edge_subgraph(list(g.edges)[1:4]),
        lambda g: g.reverse(copy=False),
    ],
)
def test_a_copy_of_a_view_has_just_its_edges_in_dicts_of_its_own(view):
    source = chain()
    twin = view(source).copy()
    assert sorted(twin.edges) == sorted(twin.in_edges) == sorted(view(source).edges)
    nx.set_edge_attributes(twin, 1, "mark")
    assert marked(twin.reverse()) == len(twin.edges) > 0 == marked(source)


def test_a_second_edge_between_two_nodes_reaches_no_other_pair():
    graph = chain()
    sibling = graph.copy()
    graph.add_edge(graph.graph["inputs"][0], gl.schedule(graph)[0], 1)
    assert (len(graph.edges), len(sibling.edges)) == (7, 6)


def test_edges_made_after_a_view_was_taken_are_not_shared():
    graph = chain()
    view = graph.edges
    twice = gl.Rule("twice", lambda x: gl.op.Relu(x), lambda x: gl.op.Sigmoid(gl.op.Exp(x)))
    gl.apply(graph, twice, inplace=True)
    assert len({id(view[edge]) for edge in view}) == 8


def test_loading_rewriting_and_saving_need_no_dicts_for_each_edge(tmp_path):
    gl.save(gl.examples.mlp(), tmp_path / "mlp.onnx")
    result = gl.apply(gl.load(tmp_path / "mlp.onnx"), "optimize").result
    gl.save(result, tmp_path / "result.onnx")
    assert len({id(edges) for row in tables(result)[2].values() for edges in row.values()}) == 3
