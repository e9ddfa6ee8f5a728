"""Resolves a pattern for one dialect: one variant for each way through its alternatives."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs, Port
from graphlab.ir.block import Block
from graphlab.ir.schema import Signature, holds_terms
from graphlab.ir.terms import ANY, Call, Result, Term
from graphlab.rewrite.pattern import Choice, Param, Rest

MAX_VARIANTS = 1024
MAX_PATTERN_OPS = 200
T = TypeVar("T")
Matcher = Callable[..., object]  # true once it has made a rewrite


@dataclass
class PatternVar:
    """A parameter, a literal, or a result of a pattern op."""

    param: Param | None = None
    literal: object = None
    producer: int | None = None


@dataclass
class PatternOp:
    """One op of a variant. Its edges hold indexes into the variant's vars."""

    type: str | None  # None matches any op; its ports are then positions
    label: str | None
    inputs: dict[Port, int] = field(default_factory=dict)
    outputs: dict[Port, int] = field(default_factory=dict)
    attrs: Attrs = field(default_factory=dict)
    rests: dict[Port, str] = field(default_factory=dict)  # first port: the parameter
    free_ports: frozenset[Port] = frozenset()  # operands that stand for attributes
    results: int = 0  # the exact number of results, if the pattern states it
    commutative: tuple[Port, Port] | None = None


@dataclass(eq=False)
class Variant:
    """A pattern with every alternative decided. Ops are in topological order."""

    ops: list[PatternOp] = field(default_factory=list)
    vars: list[PatternVar] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    params: tuple[str, ...] = ()  # the rule's, also those that only other variants use
    from_table: bool = True  # False if it leans on what one program's ops look like
    compiled: dict[tuple[int, str], Callable[..., Matcher]] = field(default_factory=dict)

    def readers(self, var: int) -> list[int]:
        """The pattern ops that read a pattern var."""
        return [index for index, op in enumerate(self.ops) if var in op.inputs.values()]

    @cached_property
    def anchor(self) -> int:
        """The op where the search starts: one that no other reads, and typed if possible."""
        ends = [
            index
            for index, op in enumerate(self.ops)
            if not any(self.readers(var) for var in op.outputs.values())
        ]
        return next((index for index in ends if self.ops[index].type), ends[0])

    @cached_property
    def before_anchor(self) -> frozenset[str]:
        """The types of the ops that must make the anchor's operands."""
        producers = (self.vars[var].producer for var in self.ops[self.anchor].inputs.values())
        return frozenset(filter(None, (self.ops[op].type for op in producers if op is not None)))


class _Undecided(Exception):
    def __init__(self, point: Hashable, options: int) -> None:
        self.point, self.options = point, options


class _Resolver:
    """Builds one variant. Without a block it keeps the names as they were written."""

    def __init__(self, block: Block | None, decisions: dict[Hashable, int]) -> None:
        self.block, self.decisions = block, decisions
        self.variant = Variant()
        self.ops: dict[Call, tuple[int, Signature]] = {}
        self.params: dict[str, int] = {}
        self.calls = 0

    def decide(self, point: Hashable, options: Sequence[T]) -> T:
        if len(options) > 1 and point not in self.decisions:
            raise _Undecided(point, len(options))
        return options[self.decisions.get(point, 0)]

    def pick(self, argument: object) -> object:
        while isinstance(argument, Choice):
            argument = self.decide(argument, argument.options)
        if isinstance(argument, list | tuple) and holds_terms(argument):
            return [self.pick(item) for item in argument]
        return argument

    def add_var(self, var: PatternVar) -> int:
        self.variant.vars.append(var)
        return len(self.variant.vars) - 1

    def var(self, term: object) -> int:
        if isinstance(term, Param):
            if term.name not in self.params:
                self.params[term.name] = self.add_var(PatternVar(param=term))
            return self.params[term.name]
        if not isinstance(term, Term):
            return self.add_var(PatternVar(literal=term))
        if not isinstance(term, Call | Result):
            raise GraphlabError(f"{term!r} cannot stand here in a pattern")
        call, key = (term, 0) if isinstance(term, Call) else (term.call, term.key)
        index, signature = self.ops.get(call) or self.op(call)
        outputs = self.variant.ops[index].outputs
        port = signature.output_port(key) if self.block and signature.type != ANY else key
        if port not in outputs:
            outputs[port] = self.add_var(PatternVar(producer=index))
        return outputs[port]

    def op(self, written: Call) -> tuple[int, Signature]:
        self.calls += 1
        if self.calls > MAX_PATTERN_OPS:
            raise GraphlabError(f"a pattern may have at most {MAX_PATTERN_OPS} ops")
        block = self.block
        call = Call(
            self.decide(written, written.type.split("|")) if block else written.type,
            [self.pick(argument) for argument in written.args],
            {name: self.pick(argument) for name, argument in written.keywords.items()},
            written.ports and {port: self.pick(arg) for port, arg in written.ports.items()},
            written.results,
        )
        signature = Signature(call.type)
        if block and call.type != ANY:
            call = self.decide((written, call.type), block.dialect.pattern_forms(block, call))
            signature = block.signature(call.type)
            if signature.by_slot and not block.dialect.signature(block, signature.type):
                self.variant.from_table = False
        inputs, attrs = signature.place(call)
        if not block or not (signature.inputs or signature.closed):
            inputs = {**inputs, **_keyword_inputs(attrs, with_params=not block)}
        op = PatternOp(None if call.type == ANY else signature.type, written.label, attrs=attrs)
        for port, argument in inputs.items():
            if isinstance(argument, Rest):
                op.rests[port] = argument.name
            else:
                op.inputs[port] = self.var(argument)
        for name, value in attrs.items():
            if holds_terms(value) and not isinstance(value, Param):
                raise GraphlabError(
                    f"{name} of {call.type} is an attribute, but is given {value!r}"
                )
        op.free_ports = signature.free_ports
        op.results = call.results if isinstance(call.results, int) else 0
        pair = block.dialect.commutative_ports(op.type) if block and op.type else None
        if pair and all(port in op.inputs for port in pair):
            op.commutative = pair
        self.variant.ops.append(op)
        self.ops[written] = len(self.variant.ops) - 1, signature
        return self.ops[written]


def _keyword_inputs(attrs: Attrs, with_params: bool) -> dict[Port, object]:
    """With no op table to ask, a keyword that is given terms counts as an input."""
    inputs: dict[Port, object] = {}
    for name in [name for name, value in attrs.items() if holds_terms(value)]:
        if isinstance(attrs[name], Param) and not with_params:
            continue
        value = attrs.pop(name)
        items = value if isinstance(value, list) else [value]
        inputs |= {(name, index): item for index, item in enumerate(items)}
    return inputs


def resolve(
    outputs: Sequence[object], block: Block | None, params: tuple[str, ...] = (), bare: bool = False
) -> list[Variant]:
    """Every variant of the pattern with these outputs, in the order in which they are tried.

    Only with `bare` may an output be something that no op makes, as in a replacement.
    """
    variants: list[Variant] = []
    pending: list[dict[Hashable, int]] = [{}]
    while pending:
        decisions = pending.pop()
        resolver = _Resolver(block, decisions)
        try:
            chosen = [resolver.pick(output) for output in outputs]
            if bare or all(isinstance(output, Call | Result) for output in chosen):
                resolver.variant.outputs = [resolver.var(output) for output in chosen]
                resolver.variant.params = params
                variants.append(resolver.variant)
        except _Undecided as open_point:
            options = reversed(range(open_point.options))
            pending += [decisions | {open_point.point: option} for option in options]
        if len(variants) > MAX_VARIANTS:
            raise GraphlabError(f"the alternatives combine in more than {MAX_VARIANTS} ways")
    if not variants:
        raise GraphlabError("a pattern must return an op, or a tuple of ops' results")
    return variants
