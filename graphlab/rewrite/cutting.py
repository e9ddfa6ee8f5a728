"""From example to rule: `gl.cut_pattern` makes a pattern of some ops of a program."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Sequence
from contextlib import suppress
from itertools import chain, count
from typing import NamedTuple, cast

import networkx as nx
import numpy as np

from graphlab._support.formatting import counted
from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Attrs, Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, is_outer
from graphlab.ir.schedule import in_program_order
from graphlab.ir.weights import is_array
from graphlab.rewrite.api import find
from graphlab.rewrite.match.comparisons import acts_as_scalar, same_attribute
from graphlab.rewrite.pattern import parameter_name
from graphlab.rewrite.pattern_graph import Pattern
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.source import literal

MAX_LITERAL = 8  # elements of a tensor that a pattern spells out
_WORD = re.compile(r"[a-z][a-z_]{0,10}[a-z0-9]?")
_VAGUE = {"input", "output", "data", "tmp", "val", "const", "constant"}


class _Settings(NamedTuple):
    """What a pattern asks of one op, besides its type and its links."""

    attrs: Attrs
    literals: dict[Port, np.ndarray]


def _settings(block: Block, op: Node, inside: Container[Node]) -> _Settings:
    data, inputs = block.nodes[op], block.inputs(op)
    names = [name for name in data["attrs"] if name not in block.dialect.discardable_attrs]
    outside = {port: var for port, var in inputs.items() if block.producer(var) not in inside}
    for name, port in block.signature(data["op"]).operand_attrs.items():
        names += [name] * (outside.pop(port, None) is not None)
    attrs, literals = {}, {}
    for name in names:
        with suppress(Decline):  # it is computed, so the pattern leaves it free
            if _is_plain(value := block.attribute(op, name)):
                attrs[name] = np.asarray(value).tolist() if is_array(value) else value
    for port, var in outside.items():
        if (weight := block.weight(var)) is None or not _is_plain(weight):
            continue
        array = np.asarray(weight)
        if array.ndim == 1 and array.dtype.name == "int64":  # sizes or axes, and not a weight
            literals[port] = array
        elif array.size == 1 and (not array.ndim or acts_as_scalar(block, op, var, array.ndim)):
            literals[port] = array.reshape(())
    return _Settings(attrs, literals)


def _is_plain(value: object) -> bool:
    """Whether source can spell it out, in few words and so that it equals itself."""
    with suppress(GraphlabError):
        if is_array(value):
            if not 0 < value.size <= MAX_LITERAL or value.dtype.kind in "OSUT":
                return False
            value = np.asarray(value)
        return value is not None and 'float("nan")' not in literal(value)
    return False


def _shared(block: Block, op: Node, own: _Settings, other: _Settings) -> _Settings:
    """What two ops in the same place of a pattern agree on."""
    pair = block.dialect.commutative_ports(block.nodes[op]["op"]) or ()
    attrs = {k: v for k, v in own.attrs.items() if same_attribute(v, other.attrs.get(k))}
    literals = {
        port: array
        for port, array in own.literals.items()
        for theirs in (pair if port in pair else [port])
        if theirs in other.literals and np.array_equal(array, other.literals[theirs])
    }
    return _Settings(attrs, literals)


def pattern_of(
    block: Block, ops: Sequence[Node], twins: Iterable[tuple[Block, Sequence[Node]]] = ()
) -> Pattern:
    """The pattern of some ops. It leaves free whatever differs in `twins`, op for op."""
    chosen = set(ops)
    settings = {op: _settings(block, op, chosen) for op in ops}
    for home, others in twins:
        for op, other in zip(ops, others):
            if any(settings[op]):
                settings[op] = _shared(block, op, settings[op], _settings(home, other, others))
    pattern, outputs = Pattern(pattern=True), []
    inputs: dict[Node, str] = {}
    fresh = count(-1, -1)  # each literal gets a node of its own
    for op in in_program_order(block.nodes, list(ops)):
        data, (attrs, literals) = block.nodes[op], settings[op]
        pattern.add_node(op, kind="op", op=data["op"], attrs=attrs, order=len(pattern))
        operand_attrs = block.signature(data["op"]).operand_attrs
        stated = {port for name, port in operand_attrs.items() if name in attrs}
        for port, var in sorted(block.inputs(op).items(), key=lambda item: str(item[0])):
            if port in stated or is_outer(port):
                continue
            if port in literals:
                var = next(fresh)
                pattern.add_node(var, name=literal(literals[port]), value=literals[port])
            elif block.producer(var) not in chosen and var not in inputs:
                inputs[var] = _parameter(block, op, port, var, {*inputs.values()})
            pattern.add_edge(var, op, port)
        results = block.results(op)
        used = [var for var in results if _is_used_outside(block, var, chosen)]
        outputs += used or results[: not any(block.succ[var] for var in results)]
        for port, var in block.outputs(op).items():
            if var in outputs or (block.succ[var] and not is_outer(port)):
                pattern.add_edge(op, var, port)
    for var in pattern.nodes.keys() - chosen:
        name = inputs.get(var) or pattern.nodes[var].get("name") or block.nodes[var]["name"]
        pattern.add_node(var, kind="var", name=name, dtype=None, shape=None)
    pattern.graph.update(inputs=tuple(inputs), outputs=tuple(outputs))
    pattern.write_for(block)
    return pattern


def _is_used_outside(block: Block, var: Node, chosen: Container[Node]) -> bool:
    reads = block.succ[var].items()
    is_read = any(op not in chosen or any(map(is_outer, ports)) for op, ports in reads)
    return is_read or var in block.protected


def _parameter(block: Block, op: Node, port: Port, var: Node, taken: Collection[str]) -> str:
    """A short name: the value's own if it has one, else a weight's role, or x, y and z."""
    own = block.nodes[var]["name"]
    slot = block.signature(block.nodes[op]["op"]).input_slot(port)
    role = slot.name.lower() if slot else ""
    if block.stored(var) is not None:
        trait = block.dialect.trait(block, block.nodes[op]["op"])
        usual = {"add": "bias", "mul": "scale"}.get(trait.role if trait else "", "w")
        words = [re.split(r"[./:]", own)[-1].lower(), role, usual]
    else:
        words = [own, role] if slot and slot.attribute else [own]
    telling = [word for word in words if _WORD.fullmatch(word) and len(word) > 2]
    telling = [word for word in telling if word not in _VAGUE and not re.search(r"_\d", word)]
    stem = next(iter(telling), "x" if block.stored(var) is None else "w")
    numbered = (f"{stem}{number}" for number in count(2))
    choices = chain([own] * (own in list("abcwxyz")), "xyz" if stem == "x" else [stem], numbered)
    return parameter_name(next(name for name in choices if name not in taken), taken)


def _only_passes_on(block: Block, op: Node) -> bool:
    is_end = block.nodes[op]["op"] in block.dialect.syntax.feeds_and_fetches
    return is_end or block.dialect.literal(block, op) is not None


def cut_pattern(graph: Graph, ops: Iterable[Node | str]) -> Pattern:
    """A pattern graph made of some ops of a program, given by id or name. It prints as a rule.

    What they read becomes the parameters, which `.params` lists, except for single numbers and
    short lists of integers. These and the attributes must be equal in a match. What the rest of
    the program uses becomes the outputs.

    >>> import graphlab as gl
    >>> model = gl.examples.transformer(3)
    >>> piece = cut_pattern(model, ["layer0.gelu.scaled", "layer0.gelu.erf"])
    >>> print(piece)
    gl.Rule(  # 3 matches
        "div_erf",
        pattern=lambda x: op.Erf(op.Div(x, 1.4142135)),
        # replace=lambda x: ...,
    )
    >>> len(gl.find(model, gl.Rule("twins", piece)))
    3

    Raises GraphlabError unless all are ops of one block.
    """
    wanted, names = [ops] if isinstance(ops, str) else list(ops), set()
    for block in Block(graph).walk():
        known = {key: op for op in block.ops() for key in (op, block.nodes[op].get("name"))}
        if wanted and all(item in known for item in wanted):
            break
        names |= {key for key in known if isinstance(key, str)}
    else:
        unknown = [item for item in wanted if isinstance(item, str) and item not in names]
        hint = did_you_mean(unknown[0], names) if unknown else ""
        raise GraphlabError(f"{wanted} are not all ops of one block of this program{hint}")
    chosen = list(dict.fromkeys(known[item] for item in wanted))
    # An op that only states a constant, feeds or fetches is one of several ways to store a program.
    working = [op for op in chosen if not _only_passes_on(block, op)] or chosen
    pattern = pattern_of(block, working)
    if not pattern.graph["outputs"]:
        raise GraphlabError(f"{block.describe(working[-1])} has no result for a pattern to give")
    # Ops that have nothing in common match in every combination, which is too many to count.
    if nx.is_weakly_connected(cast(nx.DiGraph, pattern)):
        found = find(graph, Rule(pattern.title, pattern))
        pattern.graph["remark"] = counted(len(found), "match", "matches")
    else:
        pattern.graph["remark"] = "not connected, so its matches are not counted"
    return pattern
