"""Copies of a program that differ only in what `gl.diff` must ignore."""

import random

from graphlab.ir.graph import all_graphs, copy_program


def disguised(graph, seed=0):
    """Other names, other node ids, and another of the valid op orders."""
    chance, copy = random.Random(seed), copy_program(graph)
    blocks = list(all_graphs(copy))
    old = [node for block in blocks for node in block]
    ids = dict(zip(old, chance.sample(range(len(old)), len(old))))
    names = {}
    for block in blocks:
        nodes, edges = list(block.nodes(data=True)), list(block.edges(keys=True, data=True))
        chance.shuffle(nodes)
        chance.shuffle(edges)
        info = dict(block.graph)
        block.clear()
        for node, data in nodes:
            if "name" in data:
                data["name"] = names.setdefault(data["name"], f"n{len(names)}")
            if data["kind"] == "op":
                data["order"] = chance.random()
                if data["op"] in ("pd_op.data", "pd_op.fetch"):
                    data["attrs"]["name"] = f"end{ids[node]}"
            block.add_node(ids[node], **data)
        block.add_edges_from((ids[u], ids[v], key, data) for u, v, key, data in edges)
        ends = {role: tuple(ids[v] for v in info[role]) for role in ROLES if role in info}
        block.graph.update(info | ends)
    copy.graph["next_id"] = len(old)
    return copy, ids


ROLES = ("inputs", "outputs", "state")
