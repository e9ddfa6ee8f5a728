"""Says whether a graph is a valid program."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from itertools import chain
from numbers import Integral, Real
from reprlib import repr as brief
from typing import cast

import networkx as nx

from graphlab._support.progress import working
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port, collector_paused, tables
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import (
    AFTER,
    ENDS,
    OUTER,
    Graph,
    check_nesting,
    child_graphs,
    describe,
    is_outer,
    outer_ports,
)
from graphlab.ir.schedule import schedule
from graphlab.ir.snapshot import is_edited
from graphlab.ir.storage import Versions
from graphlab.ir.weights import dtype_name, is_array

Fault = tuple[Node, str]


class _Slight(str):
    """A fault that stops a program from running, but leaves its nodes and edges a meaning."""


class _Tangle(_Slight):
    """One that a picture can show, but that no analysis can follow."""


def check(graph: Graph) -> None:
    """Raise GraphlabError, naming the node and the broken invariant, if the program has one.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Relu(x)")
    >>> check(g)
    >>> g.graph["outputs"] = (99,)
    >>> check(g)  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    GraphlabError: ...
    """
    dialect_of(graph)
    with collector_paused(), working("checking"), blaming_edits():
        _check_fields(graph, set(), 0)
        _check_block(Block(graph), set(), 0)


@contextmanager
def checked(*graphs: Graph, whole: bool = True, tangled: bool = False) -> Iterator[None]:
    """Frame work on programs that hands may have edited, so that it raises only GraphlabError.

    Unless they must be `whole`, parts of programs are let through. Only if they may be `tangled`
    can they have cycles, or two values at one port.
    """
    for graph in graphs:
        dialect_of(graph)
    edited = [graph for graph in graphs if is_edited(graph)]
    for graph in edited:
        if whole:
            check(graph)
        else:
            check_readable(graph, tangled)
    with blaming_edits(*edited) if edited else nullcontext():
        yield


@contextmanager
def blaming_edits(*graphs: Graph) -> Iterator[None]:
    """An edited attribute may hold anything, so the code that reads it may raise anything."""
    try:
        yield
    except (GraphlabError, OSError, MemoryError):
        raise
    except Exception as error:
        for graph in graphs:
            check(graph)
        cause = f"{type(error).__name__}: {error}"
        raise GraphlabError(f"a hand edit left a value that makes no sense ({cause})") from error


def check_readable(graph: Graph, tangled: bool = True) -> None:
    """`check` for a part of a program: things may be missing, and it may be `tangled`."""
    dialect_of(graph)
    with blaming_edits():
        _check_fields(graph, set(), 0)
        blocks = [Block(graph)]
        for block in blocks:
            for node, fault in chain(_op_faults(block), _var_faults(block.graph, ())):
                if not isinstance(fault, _Slight) or (type(fault) is _Tangle and not tangled):
                    raise GraphlabError(f"{describe(block.nodes[node], node)} {fault}")
            if not tangled:
                schedule(block.graph)
            blocks += [Block(child, block) for child in child_graphs(block.graph)]


Test = Callable[[object], bool]
Fields = Mapping[str, tuple[Test, str]]  # name: the test, and what it asks for


def _a(*kinds: type) -> Test:
    return lambda value: isinstance(value, kinds)


def _maybe(test: Test) -> Test:
    return lambda value: value is None or test(value)


def _tuple_of(test: Test) -> Test:
    return lambda value: isinstance(value, tuple | list) and all(map(test, value))


def _by_name(test: Test) -> Test:
    return lambda value: (
        isinstance(value, dict) and all(isinstance(k, str) and test(v) for k, v in value.items())
    )


def _is_tensor(value: object) -> bool:
    return value is None or is_array(value) or (hasattr(value, "dtype") and hasattr(value, "flat"))


_ANYTHING = _a(object)
_META = _a(dict), "a dict"
_GRAPHS = _by_name(_a(nx.MultiDiGraph)), "a dict of graphs by name"
_NODES = _tuple_of(_a(Hashable)), "a tuple of node ids"
_INTEGER = _a(int, Integral), "an integer"

_GRAPH_FIELDS: Fields = {
    "dialect": (_a(str), "the name of a format"),
    **dict.fromkeys(ENDS, _NODES),
    "functions": _GRAPHS,
    "opsets": (_by_name(_a(Integral)), "a dict of versions by domain"),
    "next_id": _INTEGER,
    "meta": _META,
}
_OP_FIELDS: Fields = {
    "name": (_maybe(_a(str)), "a string"),
    "attrs": (_by_name(_ANYTHING), "a dict with strings as keys"),
    "order": (_a(int, float, Real), "a number"),
    "blocks": _GRAPHS,
    "meta": _META,
    **dict.fromkeys(("value", "initial", "outer"), (_a(), "absent from an op")),
}
_VAR_FIELDS: Fields = {
    "dtype": (_maybe(_a(str)), "a name such as 'float32'"),
    "shape": (_maybe(_tuple_of(_a(int, str, type(None), Integral))), "a tuple of sizes"),
    **dict.fromkeys(("value", "initial"), (_is_tensor, "an array")),
    "storage": (_a(Hashable), "a name"),
    "outer": _INTEGER,
    "order": _OP_FIELDS["order"],
    "meta": _META,
    **dict.fromkeys(("op", "attrs", "blocks"), (_a(), "absent from a value")),
}


def _field_fault(data: Mapping[str, object], fields: Fields) -> str | None:
    """What is wrong with the first attribute that fails its test. Others are the user's own."""
    for name, value in data.items():
        if name in fields and not fields[name][0](value):
            return f"has {brief(value)} as its {name!r}, which must be {fields[name][1]}"
    return None


def _check_fields(graph: Graph, seen: set[Node], depth: int) -> None:
    check_nesting(depth)
    if fault := _field_fault(graph.graph, _GRAPH_FIELDS):
        raise GraphlabError(f"{'a block' if depth else 'the graph'} {fault}")
    for node, fault in _node_faults(graph, seen):
        raise GraphlabError(f"{describe(graph.nodes[node], node)} {fault}")
    for child in child_graphs(graph):
        _check_fields(child, seen, depth + 1)


def _check_block(block: Block, outside: Container[int], depth: int) -> None:
    graph, nodes, pred = block.graph, block.nodes, block.pred
    for role in ENDS:
        for var in graph.graph.get(role, ()):
            if nodes.get(var, {}).get("kind") != "var":
                if isinstance(var, str):
                    raise GraphlabError(f"the {role} list {var!r}: they take node ids, not names")
                raise GraphlabError(f"node #{var} is listed in the {role} but is not a value")
    for node, fault in chain(_op_faults(block), _var_faults(graph, outside)):
        raise GraphlabError(f"{describe(nodes[node], node)} {fault}")
    schedule(graph)
    untyped = cast("nx.Graph[Node]", graph)
    for first, second, storage in Versions(*tables(graph)).hazards():
        if first not in pred[second] and not nx.has_path(untyped, first, second):
            raise GraphlabError(
                f"{describe(nodes[second], second)} overwrites {storage!r}, but nothing makes it "
                f"run after {describe(nodes[first], first)}, which uses the version before"
            )
    for op, data in nodes.items():
        if "blocks" in data:
            for child in block.children(op).values():
                _check_block(child, outer_ports(pred[op]), depth + 1)
    for function in () if depth else block.functions().values():
        _check_block(function, set(), depth + 1)


def _node_faults(graph: Graph, seen: set[Node]) -> Iterator[Fault]:
    for node, data in tables(graph)[0].items():
        kind = data.get("kind")
        if kind == "op":
            if not isinstance(data.get("op"), str) or not isinstance(data.get("attrs"), dict):
                yield node, "needs a type name in 'op' and a dict in 'attrs'"
        elif kind != "var":
            yield node, "has no 'kind' of 'op' or 'var'"
        elif not isinstance(data.get("name"), str) or not data["name"]:
            yield node, "is a value without a name"
        elif "storage" in data and not isinstance(data.get("version"), int):
            yield node, "has a 'storage' but no 'version'"
        if fault := _field_fault(data, _OP_FIELDS if kind == "op" else _VAR_FIELDS):
            yield node, fault
        if node in seen:
            yield node, "has the id of a node in another block"
        seen.add(node)


def _op_faults(block: Block) -> Iterator[Fault]:
    nodes, pred, succ = block.nodes, block.pred, block.succ
    by_slot = block.dialect.by_slot
    signature_of = cache(partial(block.dialect.signature, block))
    for op, data in nodes.items():
        if data["kind"] != "op":
            continue
        for side, row in (("input", pred[op]), ("output", succ[op])):
            ports = set()
            for neighbour, keys in row.items():
                to_op = nodes[neighbour]["kind"] == "op"
                for port in keys:
                    if to_op != (port == AFTER):
                        yield op, "has a wrong edge: ops are joined by 'after' edges, and only ops"
                    elif to_op:
                        continue
                    elif not _is_port(port, by_slot):
                        yield op, f"has an {side} whose edge key {port!r} is not a port"
                    elif port in ports:
                        yield op, _Tangle(f"has two values at {side} port {port!r}")
                    ports.add(port)
            signature = signature_of(data["op"])
            if signature is None or not signature.closed:
                continue
            if side == "output" and not ports and signature.outputs:
                yield op, _Slight("has no result")
            elif side == "input" and (missing := signature.required_inputs - ports):
                slot = signature.input_slot(min(missing))
                yield op, _Slight(f"lacks its input {slot and slot.name!r}")


def _is_port(port: Port, by_slot: bool) -> bool:
    if type(port) is tuple and len(port) == 2 and (by_slot or is_outer(port)):
        return isinstance(port[0], str) and _is_port(port[1], False)
    return not by_slot and type(port) is int and port >= 0


def _var_faults(graph: Graph, outside: Container[int]) -> Iterator[Fault]:
    nodes, pred, succ = tables(graph)
    inputs, outputs = set(graph.graph.get("inputs", ())), set(graph.graph.get("outputs", ()))
    by_name: dict[str, NodeData] = {}
    for var, data in nodes.items():
        if data["kind"] != "var":
            continue
        producers = pred[var]
        if any(nodes[neighbour]["kind"] != "op" for neighbour in producers):
            yield var, "is joined to another value, with no op between them"
        if len(producers) > 1:
            yield var, f"is written by {len(producers)} ops"
        value = data.get("value")
        if value is not None:
            yield from ((var, fault) for fault in _constant_faults(data, bool(producers)))
        elif "outer" in data:
            if data["outer"] not in outside:
                port = OUTER, data["outer"]
                yield var, _Slight(f"stands for the port {port}, which its op lacks")
        elif not producers and (succ[var] or var in outputs):
            if var not in inputs and "initial" not in data and not data.get("ambient"):
                yield var, _Slight("is used, but it is no input or constant and no op writes it")
        if not data.get("phantom") and "outer" not in data:
            twin = by_name.setdefault(data["name"], data)
            if twin is not data and twin.get("storage", 0) != data.get("storage", 1):
                yield var, _Slight("has the name of another value")


def _constant_faults(data: NodeData, is_written: bool) -> Iterator[str]:
    value, shape, dtype = data["value"], data.get("shape"), data.get("dtype")
    if is_written or "storage" in data:
        yield "is a constant, but an op writes it"
    if shape is not None and tuple(shape) != tuple(value.shape):
        yield _Slight(f"has the shape {list(shape)} but holds an array of {list(value.shape)}")
    elif dtype not in (None, dtype_name(value.dtype)):
        yield _Slight(f"has the type {dtype} but holds an array of {dtype_name(value.dtype)}")
