"""Checks a parsed program, and completes one that was typed by hand."""

from __future__ import annotations

from collections.abc import Iterator

from graphlab._support.formatting import counted
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import check
from graphlab.ir.graph import Program, is_outer
from graphlab.ir.terms import Term
from graphlab.text.lexer import ParseError, Tokens


def validated(graph: Program, typed: bool, places: dict[Node, int], tokens: Tokens) -> Program:
    """The finished program. `places` has the token of each op that has a line of its own."""
    root = Block(graph)
    syntax = root.dialect.syntax
    try:
        if typed:
            syntax.prepare(root)
        for block in root.walk():
            place = 1
            # An inner call is built just before the op of its line.
            for op in reversed([n for n, data in block.nodes.items() if data["kind"] == "op"]):
                place = places.get(op, place)
                try:
                    _check_op(block, op, typed)
                except GraphlabError as error:
                    raise tokens.error(str(error), place) from error
        if typed:
            infer_types(Block(graph))
            graph = syntax.complete(graph)
        check(graph)
    except ParseError:
        raise
    except GraphlabError as error:
        raise tokens.error(f"the program is not valid: {error}", 1) from error
    return graph


def _check_op(block: Block, op: Node, typed: bool) -> None:
    data = block.nodes[op]
    for name, value in data["attrs"].items():
        if _holds_terms(value):
            hint = did_you_mean(name, block.signature(data["op"]).input_index)
            raise GraphlabError(f"{data['op']} has no input {name!r}{hint}")
    if typed:
        for fault in table_faults(block, op):
            raise GraphlabError(fault)
        block.dialect.syntax.normalize(block, op)


def table_faults(block: Block, op: Node) -> Iterator[str]:
    """Where an op departs from its entry in the op table."""
    data = block.nodes[op]
    op_type = data["op"]
    if problem := block.dialect.why_unavailable(block, op_type):
        yield problem
    signature = block.signature(op_type)
    if not signature.closed:
        return
    for name in data["attrs"]:
        if name not in signature.attrs:
            hint = did_you_mean(name, [*signature.attrs, *signature.input_index])
            yield f"{op_type} has no attribute {name!r}{hint}"
    inputs = block.inputs(op)
    for port in sorted(signature.required_inputs - inputs.keys()):
        slot = signature.input_slot(port)
        yield f"{op_type} needs its input {slot and slot.name!r}"
    sides = ("input", inputs, signature.inputs), ("result", block.outputs(op), signature.outputs)
    for side, ports, slots in sides:
        given = max((port + 1 for port in ports if type(port) is int), default=0)
        if given > len(slots) and not any(slot.variadic for slot in slots):
            yield f"{op_type} has {counted(len(slots), side)}, not {given}"
        names = [slot.name for slot in slots]
        for port in ports:
            if type(port) is tuple and not is_outer(port) and port[0] not in names:
                yield f"{op_type} has no {side} {port[0]!r}{did_you_mean(port[0], names)}"


def _holds_terms(value: object) -> bool:
    return any(map(_holds_terms, value)) if type(value) is list else isinstance(value, Term)


def infer_types(root: Block) -> None:
    """Declare the type of each result, in place."""
    for block in root.walk():
        for var, data in block.nodes.items():
            if data["kind"] == "var" and block.pred[var]:
                data["dtype"], data["shape"] = block.declared_type(var)
