"""Patterns as graphs: for looking at a rule, and for making one from a graph or a model's ops."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from keyword import iskeyword
from typing import cast

import networkx as nx
import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, Graph, Program, describe, is_outer
from graphlab.ir.terms import ANY, Call, Result
from graphlab.rewrite.match.variant import Variant
from graphlab.rewrite.pattern import MATCH, Param, Rest, Scalar


def as_graph(variant: Variant) -> Program:
    """A variant in the shape of a program. Parameters are its inputs; literals have a `value`."""
    graph = Program()
    first_op = len(variant.vars)
    for index, var in enumerate(variant.vars):
        name = var.param.name if var.param else f"t{index}"
        graph.add_node(index, kind="var", name=name, dtype=None, shape=None)
        if var.param and var.param.is_optional:
            graph.add_node(index, optional=True)
        elif not var.param and var.producer is None:
            number = var.literal.number if isinstance(var.literal, Scalar) else var.literal
            graph.add_node(index, name=repr(var.literal), value=np.asarray(number))
    inputs = [index for index, var in enumerate(variant.vars) if var.param]
    for index, op in enumerate(variant.ops, first_op):
        graph.add_node(index, kind="op", op=op.type or ANY, attrs=dict(op.attrs), order=index)
        if op.label:
            graph.nodes[index]["name"] = op.label
        for port, read in op.inputs.items():
            graph.add_edge(read, index, port)
        for port, made in op.outputs.items():
            graph.add_edge(index, made, port)
    for index, op in enumerate(variant.ops, first_op):
        for port, name in op.rests.items():
            inputs.append(len(graph))
            graph.add_node(inputs[-1], kind="var", name=f"*{name}", dtype=None, shape=None)
            graph.add_edge(inputs[-1], index, port)
    graph.graph.update(inputs=tuple(inputs), outputs=tuple(variant.outputs), pattern=True)
    return graph


def from_graph(graph: Graph) -> tuple[tuple[str, ...], tuple[object, ...]]:
    """The parameters and outputs of a pattern graph.

    Values that no op writes are parameters, named by `name` or their node id; with a `value` they
    are literals. Without an `outputs` attribute, the outputs are the results that nothing reads.
    """
    nodes, pred, succ = tables(graph)
    if not nx.is_directed_acyclic_graph(plain := cast(nx.DiGraph, graph)):
        raise GraphlabError("the pattern graph has a cycle")
    terms: dict[Node, object] = {}
    names: dict[str, None] = {}
    for node, data in nodes.items():
        if "op" not in data and not pred[node]:
            terms[node] = _input_term(node, data, names)
    for node in nx.topological_sort(plain):
        if "op" in (data := nodes[node]):
            edges = [(port, var) for var, keys in pred[node].items() for port in keys]
            edges = [(port, var) for port, var in edges if port != AFTER and not is_outer(port)]
            for port, var in edges:
                if "op" in nodes[var] or sum(port == other for other, _ in edges) > 1:
                    problem = "needs a var node at each input, with the port as the edge's key"
                    raise GraphlabError(f"{describe(data, node)} {problem}")
            call = _call(data, {port: terms[var] for port, var in edges})
            names |= {v.name: None for v in call.keywords.values() if isinstance(v, Param)}
            for var, keys in succ[node].items():
                if AFTER not in keys:
                    terms[var] = Result(call, next(iter(keys)))
    ends = [node for node in nodes if isinstance(terms.get(node), Result) and not succ[node]]
    return tuple(names), tuple(terms[node] for node in graph.graph.get("outputs") or ends)


def parameter_name(written: str, taken: Container[str]) -> str:
    """A name for a value that `where` and `replace` can have as a parameter."""
    name = re.sub(r"\W+|^(?=\d|$)", "_", written)
    name = name if name.isidentifier() else re.sub(r"\W", "_", name, flags=re.ASCII)
    while name in taken or name == MATCH or iskeyword(name):
        name += "_"
    return name


def _input_term(node: Node, data: NodeData, names: dict[str, None]) -> object:
    if data.get("value") is not None:
        array = np.asarray(data["value"])
        return array if array.ndim else array.item()
    written = str(data.get("name", node))
    name = parameter_name(written.removeprefix("*"), names)
    names[name] = None
    return Rest(name) if written.startswith("*") else Param(name, bool(data.get("optional")))


def _call(data: NodeData, inputs: dict[Port, object]) -> Call:
    """Edge keys become arguments again, so that the dialect resolves them as it would a rule's."""
    positions = {port: term for port, term in inputs.items() if isinstance(port, int)}
    args = [positions.get(port) for port in range(max(positions, default=-1) + 1)]
    slots: dict[str, list[object]] = {}
    named = {
        (p, 0) if isinstance(p, str) else p: t for p, t in inputs.items() if not isinstance(p, int)
    }
    for port in sorted(named):
        slots.setdefault(port[0], []).append(named[port])
    keywords = {slot: items[0] if len(items) == 1 else items for slot, items in slots.items()}
    call = Call(data["op"], args, keywords | data.get("attrs", {}))
    return call.named(data["name"]) if data.get("name") else call


def cut_pattern(graph: Graph, ops: Iterable[Node | str]) -> Program:
    """A pattern graph made of some ops of a program, given by id or name.

    What they read becomes the parameters, under the values' own names, and what the rest of the
    program uses becomes the outputs. Attributes must be equal in a match.

    >>> import graphlab as gl
    >>> model = gl.examples.transformer(3)
    >>> piece = cut_pattern(model, ["layer0.gelu.scaled", "layer0.gelu.erf"])
    >>> len(gl.find(model, gl.Rule("twins", piece)))
    3

    Raises GraphlabError unless all are ops of one block.
    """
    wanted = list(ops)
    for block in Block(graph).walk():
        known = {key: op for op in block.ops() for key in (op, block.nodes[op].get("name"))}
        if wanted and all(item in known for item in wanted):
            chosen = {known[item] for item in wanted}
            break
    else:
        raise GraphlabError(f"{wanted} are not all ops of one block of this program")
    discardable = block.dialect.discardable_attrs
    pattern = Program(pattern=True)
    outputs = []
    for op in (op for op in block.ops() if op in chosen):
        data = block.nodes[op]
        attrs = {name: value for name, value in data["attrs"].items() if name not in discardable}
        pattern.add_node(op, kind="op", op=data["op"], attrs=attrs, order=len(pattern))
        results = block.results(op)
        used = [v for v in results if v in block.protected or block.succ[v].keys() - chosen]
        is_end = not any(block.succ[var] for var in results)
        outputs += used or results[:is_end]
        for port, var in block.inputs(op).items():
            pattern.add_edge(var, op, port)
        for port, var in block.outputs(op).items():
            if var in outputs or block.succ[var]:
                pattern.add_edge(op, var, port)
    for node, data in pattern.nodes(data=True):
        if not data:
            pattern.add_node(
                node, kind="var", name=block.nodes[node]["name"], dtype=None, shape=None
            )
    inputs = [node for node in pattern if not pattern.pred[node] and node not in chosen]
    pattern.graph.update(inputs=tuple(inputs), outputs=tuple(outputs))
    return pattern
