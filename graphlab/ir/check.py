"""Says whether a graph is a valid program."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from itertools import chain

import networkx as nx

from graphlab._support.progress import working
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port, collector_paused, tables
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.fields import GRAPH_FIELDS, OP_FIELDS, VAR_FIELDS, field_fault
from graphlab.ir.graph import (
    AFTER,
    OUTER,
    Graph,
    check_nesting,
    child_graphs,
    describe,
    is_outer,
)
from graphlab.ir.schedule import schedule
from graphlab.ir.snapshot import is_edited
from graphlab.ir.storage import Versions
from graphlab.ir.weights import dtype_name

Fault = tuple[Node, str]


class _Slight(str):
    """A fault that stops a program from running, but leaves its nodes and edges a meaning."""


class _Tangle(_Slight):
    """One that a picture can show, but that no analysis can follow."""


def check(graph: Graph) -> None:
    """Raise GraphlabError, naming the node and the broken invariant, if the program has one."""
    dialect_of(graph)
    with collector_paused(), working("checking"), blaming_edits():
        _check_fields(graph, set(), 0)
        _check_block(Block(graph), set(), 0)


def check_if_edited(graph: Graph) -> None:
    """`check`, skipped for a program that is as a loader or a pass left it."""
    with checked(graph):
        pass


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


def _check_fields(graph: Graph, seen: set[Node], depth: int) -> None:
    check_nesting(depth)
    if fault := field_fault(graph.graph, GRAPH_FIELDS):
        raise GraphlabError(f"{'a block' if depth else 'the graph'} {fault}")
    for node, fault in _node_faults(graph, seen):
        raise GraphlabError(f"{describe(graph.nodes[node], node)} {fault}")
    for child in child_graphs(graph):
        _check_fields(child, seen, depth + 1)


def _check_block(block: Block, outer_ports: set[int], depth: int) -> None:
    graph, nodes, pred = block.graph, block.nodes, block.pred
    for role in ("inputs", "outputs", "state"):
        for var in graph.graph.get(role, ()):
            if nodes.get(var, {}).get("kind") != "var":
                if isinstance(var, str):
                    raise GraphlabError(f"the {role} list {var!r}: they take node ids, not names")
                raise GraphlabError(f"node #{var} is listed in the {role} but is not a value")
    for node, fault in chain(_op_faults(block), _var_faults(graph, outer_ports)):
        raise GraphlabError(f"{describe(nodes[node], node)} {fault}")
    schedule(graph)
    for first, second, storage in Versions(*tables(graph)).hazards():
        if first not in pred[second] and not nx.has_path(graph, first, second):
            raise GraphlabError(
                f"{describe(nodes[second], second)} overwrites {storage!r}, but nothing makes it "
                f"run after {describe(nodes[first], first)}, which uses the version before"
            )
    for op, data in nodes.items():
        if "blocks" in data:
            ports = {port[1] for keys in pred[op].values() for port in keys if is_outer(port)}
            for child in block.children(op).values():
                _check_block(child, ports, depth + 1)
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
        if fault := field_fault(data, OP_FIELDS if kind == "op" else VAR_FIELDS):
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


def _var_faults(graph: Graph, outer_ports: Container[int]) -> Iterator[Fault]:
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
            if data["outer"] not in outer_ports:
                yield (
                    var,
                    _Slight(f"stands for the port {(OUTER, data['outer'])}, which its op lacks"),
                )
        elif not producers and (succ[var] or var in outputs):
            if var not in inputs and "initial" not in data and not data.get("ambient"):
                yield var, _Slight("is used, but it is no input or constant and no op writes it")
        if not data.get("phantom") and "outer" not in data:
            twin = by_name.setdefault(data["name"], data)
            if twin is not data and twin.get("storage", 0) != data.get("storage", 1):
                yield var, _Slight("has the name of another value")


def _constant_faults(data: NodeData, is_written: bool) -> Iterator[str]:
    value = data["value"]
    if is_written or "storage" in data:
        yield "is a constant, but an op writes it"
    if data.get("shape") is not None and tuple(data["shape"]) != tuple(value.shape):
        yield _Slight(
            f"has the shape {list(data['shape'])} but holds an array of {list(value.shape)}"
        )
    elif data.get("dtype") not in (None, dtype_name(value.dtype)):
        yield _Slight(
            f"has the type {data['dtype']} but holds an array of {dtype_name(value.dtype)}"
        )
