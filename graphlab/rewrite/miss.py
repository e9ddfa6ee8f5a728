"""Near misses: the records that `gl.explain` returns, and their sentences."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphlab._support.formatting import counted, visible
from graphlab.display import Drawable
from graphlab.errors import Decline, did_you_mean
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import shape_text
from graphlab.ir.weights import MissingWeight, Weight
from graphlab.rewrite.match.probe import Unknown
from graphlab.rewrite.match.variant import Variant
from graphlab.rewrite.rule import Rule

TYPE_REASONS = ("op_type", "no_producer", "no_reader")


@dataclass(eq=False)
class Failure:
    """A check of the matcher that failed, or a whole match that was `declined`."""

    variant: Variant
    stage: int  # how late the check comes
    reason: str
    part: int
    matched: dict[int, Node]
    found: Any = None  # a node, a pair of them or a pair of attributes, by reason
    wanted: Any = None
    declined: Decline | None = None
    types: list[str] = field(default_factory=list)  # what any alternative would take here

    @property
    def closeness(self) -> tuple[int, int, int]:
        return len(self.matched), self.stage, self.part if self.reason not in TYPE_REASONS else 0


@dataclass(eq=False)
class NearMiss(Drawable):
    """One place where a rule nearly matched. `count` includes the places that miss alike."""

    rule: Rule
    variant: Variant
    block: Block
    reason: str
    message: str
    matched: dict[int, Node]  # pattern op: the model's op
    part: int  # the pattern op at which the two part
    node: Node | None  # the model's node at that place
    others: list[NearMiss] = field(default_factory=list)

    @property
    def count(self) -> int:
        return 1 + len(self.others)

    def __str__(self) -> str:
        more = f" (and {len(self.others)} more like it)" if self.others else ""
        return f"{visible(self.message)}{more}"

    def __repr__(self) -> str:
        return f"<{self.reason}: {self}>"


class Explanation(list[NearMiss]):
    """The near misses of a rule, closest first. `matches` counts the places where it does apply."""

    def __init__(self, name: str, misses: list[NearMiss], matches: int, absent: list[str]) -> None:
        super().__init__(misses)
        self.name, self.matches, self.absent = name, matches, absent

    def __repr__(self) -> str:
        places = sum(miss.count for miss in self)
        found = counted(self.matches, "match", "matches")
        lines = [f"{self.name}: {found}, {counted(places, 'near miss', 'near misses')}"]
        if self.absent and not self.matches:
            lines[0] += f"; the program has no {' and no '.join(self.absent)}"
        lines += [f"{number:3}. [{miss.reason}] {miss}" for number, miss in enumerate(self)]
        return "\n".join(map(visible, lines))


def brief(value: object) -> str:
    """A value short enough for a sentence."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, np.ndarray | np.generic | Weight):
        if value.size > 8:
            return f"an array of {shape_text(value.shape)}"
        return brief(np.asarray(value).tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join([*map(brief, value[:8]), *['...'] * (len(value) > 8)])}]"
    return repr(value)


class SpellingHints(dict[str | None, str]):
    """A "did you mean" for each op type that neither the dialect nor the block has."""

    def __init__(self, block: Block) -> None:
        present = {data["op"] for data in block.nodes.values() if "op" in data}
        self.known = {*block.dialect.op_types(block), *present}

    def __missing__(self, op_type: str | None) -> str:
        hint = did_you_mean(op_type, self.known) if op_type and op_type not in self.known else ""
        return self.setdefault(op_type, hint)


def sentence(block: Block, failure: Failure) -> tuple[str, str, Node | None]:
    """The public reason, the sentence and the node of a failure."""
    variant, reason, part, matched = failure.variant, failure.reason, failure.part, failure.matched
    name, op, found, wanted = block.describe, variant.ops[part], failure.found, failure.wanted
    if (why := failure.declined) is not None:
        return reason, str(why), why.node if why.node in block.nodes else matched[part]
    expected = " or ".join(failure.types)
    hint = block.analysis(SpellingHints)[op.type] if reason in TYPE_REASONS else ""
    if reason == "op_type":
        for other in matched.values():
            feeds = not block.succ[found].keys().isdisjoint(block.pred[other])
            if feeds or not block.pred[found].keys().isdisjoint(block.succ[other]):
                place = f"{name(other)} {'is fed by' if feeds else 'feeds'} {name(found)}"
                break
        else:
            place = f"the program has {name(found)}"
        return reason, f"{place}, where the pattern has {expected}{hint}", found
    if reason == "no_producer":
        role = "a constant" if block.weight(found) is not None else "an input"
        message = f"{name(found)} is {role}, where the pattern has the result of {expected}{hint}"
        return "op_type", message, found
    if reason == "no_reader":
        return "op_type", f"no {expected} reads {name(found)}, as the pattern asks{hint}", found
    if reason == "same_op":
        return "op_type", f"{name(found)} would have to stand for two ops of the pattern", found
    here = matched[part]
    if reason == "inputs":
        return reason, _inputs_sentence(block, variant, part, here), here
    if reason == "operand_order":
        message = f"{name(here)} has its operands the other way round, and they cannot trade places"
        return "inputs", message, here
    if reason == "outputs":
        asked = str(op.results) if wanted is None else f"its output {_port(wanted)}"
        has = counted(len(block.results(here)), "output")
        return reason, f"{name(here)} has {has}, but the pattern wants {asked}", here
    if reason == "result":
        port = next(iter(block.succ[here][found]))
        message = f"{name(found)} is output {_port(port)} of {name(here)}"
        return "outputs", f"{message}, but the pattern wants output {_port(wanted)}", here
    if reason == "same_value":
        param = variant.vars[wanted].param
        role = f"`{param.name}`" if param else "one inner value"
        both = " and ".join("nothing" if var is None else name(var) for var in found[::-1])
        return reason, f"{role} would have to be both {both}, at {name(here)}", here
    if reason == "constant":
        return reason, f"{name(here)} reads {_constant(block, found)}, not {brief(wanted)}", here
    return reason, _attribute_sentence(block, here, wanted, *found), here


def _port(port: Port) -> str:
    return port[0] + (f"[{port[1]}]" if port[1] else "") if type(port) is tuple else str(port)


def _inputs_sentence(block: Block, variant: Variant, part: int, op: Node) -> str:
    wanted = variant.ops[part]
    operands = set(block.operands(op))
    ports = {port for port, var in block.inputs(op).items() if var in operands}
    ports -= wanted.free_ports - wanted.inputs.keys()
    if len(ports) == len(wanted.inputs) and not wanted.rests:
        has, asked = (", ".join(sorted(map(_port, side))) for side in (ports, wanted.inputs))
        return f"{block.describe(op)} has the inputs {has}, but the pattern has {asked}"
    slots = block.signature(block.nodes[op]["op"]).input_index
    for name in wanted.attrs:
        if name not in slots and name.lower() in map(str.lower, slots):
            return f"{block.describe(op)} has no input `{name}`{did_you_mean(name, slots)}"
    asked = f"{len(wanted.inputs)}{' and a list' if wanted.rests else ''}"
    return f"{block.describe(op)} has {counted(len(ports), 'input')}, but the pattern has {asked}"


def _constant(block: Block, var: Node) -> str:
    weight = block.weight(var)
    if weight is None:
        return f"{block.describe(var)}, which is computed"
    if isinstance(weight, MissingWeight):
        return f"{block.describe(var)}, which cannot be read ({weight.why})"
    return f"{block.describe(var)} = {brief(weight)}"


def _attribute_sentence(
    block: Block, op: Node, attribute: str, found: object, wanted: object
) -> str:
    if isinstance(found, Unknown):
        return str(found.why)
    if found is None:
        signature = block.signature(block.nodes[op]["op"])
        known = {*signature.attrs, *signature.input_index, *block.nodes[op]["attrs"]}
        hint = "" if attribute in known else did_you_mean(attribute, known)
        return f"{block.describe(op)} has no attribute `{attribute}`{hint}"
    asked = "none" if wanted is None else brief(wanted)
    return f"{block.describe(op)} has {attribute}={brief(found)}, but the pattern wants {asked}"
