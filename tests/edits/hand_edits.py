"""Small programs of each format, and random edits of the kinds that people make by hand."""

from functools import cache

import numpy as np

import graphlab as gl
from graphlab.ir.graph import all_graphs

TEXTS = {
    "onnx": """
        function `local::Twice`:
          input a
          b = Add(a, a)
          output b
        input x: float32[2, 4], c: bool[]
        w = const float32[4, 3] random
        bias = const float32[3] random
        target = const int64[2] [3, 2]
        h = `local::Twice`(Add(MatMul(x, w), bias))
        s = Softmax(Reshape(Transpose(h, perm=[1, 0]), target), axis=1)
        y = If(c)
          then_branch:
            t = LeakyRelu(s, alpha=0.5)
          else_branch:
            t = Neg(s)
    """,
    "paddle": """
        dialect paddle
        input x: float32[2, 4]
        w = const float32[4, 3] random
        bias = const float32[3] random
        h = elementwise_add(matmul_v2(x, w), bias)
        y = softmax(transpose2(scale(h, scale=2.0), axis=[1, 0]), axis=1)
    """,
    "pir": """
        dialect pir
        input x: float32[2, 4]
        w = const float32[4, 3] random
        bias = const float32[3] random
        h = add(matmul(x, w), bias)
        y = softmax(transpose(relu(h), perm=[1, 0]), axis=1)
    """,
}
VALUES = [
    *(None, True, 0, 1, -1, 7, 2**70, 0.5, float("nan"), b"\xff", "", "x", "a\x1b[2J\n"),
    *("float32", "int64", "float", "Relu", "Conv", "relu", "pd_op.tanh", "my::Op", "op", "var"),
    *([], [0, 1], [5, 5], [1.5], ["a"], [[1]], (), (3,), (2, 4), ("N", 4), (-3, 4), (0, 0)),
    *(
        {},
        {"": 1},
        {"": 99},
        {"a": 1},
        {1: 2},
        {"ref": "q"},
        {3},
        np.float32,
        np.int64(1),
        object(),
    ),
    *(np.zeros(3, "f"), np.zeros((3, 3), "f"), np.ones((4, 3)), np.array([2, 3]), np.array(["a"])),
]
KEYS = ["name", "dtype", "shape", "value", "initial", "op", "attrs", "blocks", "meta", "order"]
KEYS += ["outer", "axis", "alpha", "colour"]


@cache
def _parsed(dialect):
    return gl.parse(TEXTS[dialect])


def program(dialect):
    return _parsed(dialect).copy()


def op_data(graph, op_type):
    nodes = (data for block in all_graphs(graph) for data in block.nodes.values())
    return next(data for data in nodes if data.get("op") == op_type)


def var_data(graph, name):
    return next(d for d in graph.nodes.values() if d["kind"] == "var" and d["name"] == name)


def _dicts(value):
    if type(value) is dict:
        yield value
        for item in value.values():
            yield from _dicts(item)


def edit(graph, random):
    """Make one edit anywhere in a valid program, and say what it was."""
    block = random.choice(list(all_graphs(graph)))
    nodes, edges = list(block), list(block.edges(keys=True))
    value = random.choice(VALUES)
    value = value.copy() if type(value) in (list, dict) else value
    how = random.choice(["set"] * 6 + ["add", "delete", "rename", "append", "structure"])
    if how == "structure":
        source, target, key = random.choice(edges)
        how = random.choice(["remove_node", "remove_edge", "rewire", "rekey"])
        if how == "remove_node":
            block.remove_node(source)
        else:
            block.remove_edge(source, target, key)
        if how == "rewire":
            block.add_edge(random.choice(nodes), target, key)
        elif how == "rekey":
            block.add_edge(source, target, random.choice([1, 5, -1, "after", ("X", 1), ("X",)]))
        return how, source, target, key
    holders = [block.graph, *block.nodes.values()]
    holder = random.choice([found for data in holders for found in _dicts(data) if found])
    key, label = random.choice(list(holder)), holder.get("op") or holder.get("name")
    if how == "delete":
        del holder[key]
    elif how == "rename":
        holder[f"{key}s"] = holder.pop(key)
    elif how == "append" and type(holder[key]) is list:
        holder[key].append(value)
    else:
        key = random.choice(KEYS) if how == "add" else key
        holder[key] = value
    return how, label, key, value
