"""Editing a copy never changes the original."""

import copy
import pickle

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.graph import all_graphs
from tests.edits.hand_edits import TEXTS, op_data, var_data

COPIES = {
    "copy": lambda g: g.copy(),
    "copy.copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda g: pickle.loads(pickle.dumps(g)),
    "subgraph": lambda g: g.subgraph(list(g)).copy(),
    "result": lambda g: gl.apply(g, "dce").result,
    "source": lambda g: gl.apply(g, "inline").source,
}


def wipe(value):
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            wipe(item)
        value.clear()
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        value[...] = 0


@pytest.mark.parametrize("dialect", TEXTS)
@pytest.mark.parametrize("make", COPIES.values(), ids=COPIES)
def test_wiping_a_copy_leaves_the_original(make, dialect):
    graph = gl.parse(TEXTS[dialect])
    var_data(graph, "w").update(value=np.ones((4, 3), "f"), meta={"notes": ["mine"]})
    before = gl.to_text(graph)
    for block in list(all_graphs(make(graph))):
        wipe([block.graph, *block.nodes.values()])
    assert gl.to_text(graph) == before


def test_a_trace_notices_an_edit_inside_a_list_of_its_result():
    trace = gl.apply(gl.parse(TEXTS["onnx"]), "inline")
    op_data(trace.result, "Transpose")["attrs"]["perm"].reverse()
    with pytest.raises(gl.GraphlabError, match="edited by hand"):
        gl.to_text(trace.source)
