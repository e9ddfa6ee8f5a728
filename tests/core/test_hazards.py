"""Overwritten names and effects, in a dialect small enough to have an obvious meaning."""

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphlab as gl
from graphlab import op
from graphlab._support.plugins import BUILT_IN
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.dialect import Dialect
from graphlab.ir.storage import add_hazard_edges
from tests.core.test_properties import seeded

MEANING = {
    "neg": lambda a: -a,
    "copy": lambda a: a,
    "next": lambda a: a + 1,
    "next2": lambda a: a + 2,
    "sub": lambda a, b: a - b,
    "add": lambda a, b: a + b,
    "show": lambda a: a,
    "show_neg": lambda a: -a,
}


class Registers(Dialect):
    name, suffix, copy_op, has_storage = "registers", ".reg", "copy", True
    load = save = None

    def signature(self, block, op_type):
        return None

    def is_pure(self, block, node):
        return not block.nodes[node]["op"].startswith("show")


DIALECT = Registers()
BUILT_IN_NAME = f"{__name__}:DIALECT"


@pytest.fixture(autouse=True, scope="module")
def _registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BUILT_IN["dialects"], "registers", BUILT_IN_NAME)
        yield


def build(statements, outputs):
    """Statements are (result, op type, *operands); x and z are the inputs."""
    builder, latest, effect = Builder("registers"), {}, None
    writes = ["x", "z", *(statement[0] for statement in statements)]

    def write(name):
        if writes.count(name) == 1:
            return latest.setdefault(name, builder.var(name))
        version = builder.nodes[latest[name]]["version"] + 1 if name in latest else 0
        latest[name] = builder.var(name, storage=name, version=version)
        return latest[name]

    inputs = [write("x"), write("z")]
    for result, op_type, *operands in statements:
        reads = [latest[name] for name in operands]
        node = builder.op(op_type, {}, enumerate(reads), [(0, write(result))])
        if op_type == "show":
            if effect is not None:
                builder.after(effect, node)
            effect = node
    add_hazard_edges(builder.graph)
    return builder.finish(inputs, [latest[name] for name in outputs])


def execute(graph, order):
    """Run by name, as a machine with one register for each name would."""
    block, registers, shown = Block(graph), {"x": 1000, "z": 37}, []
    for node in order:
        op_type = block.nodes[node]["op"]
        value = MEANING[op_type](*(registers[block.nodes[v]["name"]] for v in block.operands(node)))
        registers[block.nodes[block.results(node)[0]]["name"]] = value
        shown += [value] * op_type.startswith("show")
    return shown, [registers[block.nodes[var]["name"]] for var in graph.graph["outputs"]]


RULES = [
    gl.Rule("neg_neg", lambda a: op.neg(op.neg(a)), lambda a: a),
    gl.Rule("copy", lambda a: op.copy(a), lambda a: a),
    gl.Rule("next2", lambda a: op.next(op.next(a)), lambda a: op.next2(a), shared=True),
    gl.Rule("add", lambda a, b: op.sub(a, op.neg(b)), lambda a, b: op.add(a, b)),
    gl.Rule("show_neg", lambda a: op.show(op.neg(a)), lambda a: op.show_neg(a)),
    gl.Rule("twins", lambda a: (op.neg(a), op.neg(a)), lambda a: (op.neg(a),) * 2),
]


@st.composite
def register_programs(draw):
    names, statements = ["z", "x"], []
    for index in range(draw(st.integers(1, 12))):
        op_type = draw(st.sampled_from(["neg", "neg", "copy", "next", "next", "sub", "show"]))
        name = st.sampled_from(names[-1:]) | st.sampled_from(names)
        operands = [draw(name) for _ in range(1 + (op_type == "sub"))]
        names.append(draw(st.just(f"t{index}") | st.sampled_from(names)))
        statements.append((names[-1], op_type, *operands))
    return statements, list({names[-1]: 0, draw(st.sampled_from(names)): 0})


@seeded(600)
@given(register_programs(), st.permutations(RULES), st.randoms(use_true_random=True))
def test_any_topological_order_of_the_result_computes_the_same(source, rules, random):
    graph = build(*source)
    expected = execute(graph, gl.schedule(graph))
    result = gl.apply(graph, rules).result
    gl.check(result)
    for _ in range(4):
        keys = {node: random.random() for node in result}
        order = nx.lexicographical_topological_sort(result, keys.get)
        assert execute(result, [n for n in order if result.nodes[n]["kind"] == "op"]) == expected


def test_a_fused_op_moves_before_the_write_that_would_spoil_its_input():
    graph = build([("t", "next", "x"), ("x", "neg", "z"), ("y", "next", "t")], ["y", "x"])
    result = gl.apply(graph, RULES).result
    assert [result.nodes[node]["op"] for node in gl.schedule(result)] == ["next2", "neg"]


def test_an_op_that_would_need_two_versions_of_one_name_is_declined():
    graph = build([("t", "neg", "x"), ("x", "next", "z"), ("y", "sub", "x", "t")], ["y"])
    assert len(gl.apply(graph, RULES)) == 0
    assert gl.explain(graph, RULES[3])[0].reason == "ordering"


def test_check_names_a_missing_hazard_edge():
    graph = build([("t", "neg", "x"), ("x", "next", "z")], ["t", "x"])
    graph.remove_edges_from([edge for edge in graph.edges(keys=True) if edge[2] == "after"])
    with pytest.raises(gl.GraphlabError, match=r"next #\d+ overwrites 'x'"):
        gl.check(graph)
