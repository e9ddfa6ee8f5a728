"""Patterns as graphs: for looking at a rule, and for making one from a graph or writing it out."""

from __future__ import annotations

from typing import cast

import networkx as nx
import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, Graph, Program, describe, is_outer
from graphlab.ir.terms import ANY, Call, Result
from graphlab.rewrite.match.variant import Variant
from graphlab.rewrite.pattern import Param, Rest, Scalar, parameter_name
from graphlab.rewrite.source import INDENT, layout, literal, pattern_code, word_for, wrapped

_OPS_IN_A_TITLE = 4
_TABLE_KEYS = ("dialect", "opsets")  # what chooses an op table


class Pattern(Program):
    """A pattern graph cut from a program. It prints, and shows in a notebook, as a rule."""

    @property
    def params(self) -> tuple[str, ...]:
        """The names that `where` and `replace` can take."""
        return from_graph(self)[0]

    @property
    def title(self) -> str:
        """A name for its rule, made of its op types."""
        types, table = [d["op"] for d in tables(self)[0].values() if "op" in d], self._table()
        words = [word_for(op_type, table) for op_type in types]
        if len(words) > _OPS_IN_A_TITLE:
            words[2:-1] = ["to"]
        return parameter_name("_".join(words), ())

    def source(self) -> str:
        """A `gl.Rule(...)` expression that needs only `gl` and `op`."""
        params, outputs = from_graph(self)
        code = wrapped("pattern=", pattern_code(params, outputs, self._table()))
        remark = f"  # {self.graph['remark']}" if "remark" in self.graph else ""
        replace = f"# replace={' '.join(['lambda', ', '.join(params)]).rstrip()}: ..."
        lines = literal(self.title), layout(code, INDENT), replace
        return "".join([f"gl.Rule({remark}\n", *(f"{INDENT}{line},\n" for line in lines), ")"])

    def write_for(self, block: Block) -> None:
        """Have the source leave out what this block's dialect assumes."""
        self.graph["written_for"] = {k: v for k, v in block.root.info.items() if k in _TABLE_KEYS}

    def _table(self) -> Block | None:
        known = self.graph.get("written_for")
        return Block(Program(**known)) if known else None

    def copy(self, as_view: bool = False) -> Pattern:
        twin = super().copy(as_view)
        twin.__class__ = Pattern
        return cast(Pattern, twin)

    def __repr__(self) -> str:
        return self.source()

    __str__ = __repr__

    def _repr_mimebundle_(self, **options: object) -> object:
        return {"text/plain": self.source()}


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
