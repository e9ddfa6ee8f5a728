"""Runs graphlab's matcher on a net of units, so that an idiom is a pattern like a rule's.

There an op's type is a unit's kind, or else its role. Reshapes, biases and scales are inside
the units, so one pattern serves every format and every exporter.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple, NoReturn

from graphlab.draw.architecture.units import Net, Unit
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.dialect import Dialect
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Graph
from graphlab.ir.schema import Signature, Slot
from graphlab.rewrite.api import matches_in
from graphlab.rewrite.rule import Rule

Text = tuple[str, ...]  # a box's title and lines; empty for no box


class Idiom(NamedTuple):
    """`describe` gets the net and the units that the pattern names. No `kind` keeps the first's."""

    kind: str
    rule: Rule
    describe: Callable[..., Text]


def idiom(kind: str, pattern: Callable[..., object]) -> Callable[[Callable[..., Text]], Idiom]:
    """Make an idiom of the function that describes a match."""
    return lambda describe: Idiom(kind, Rule(describe.__name__, pattern), describe)


class _Units(Dialect):
    """The op set of a net. A unit's sources have no order."""

    name, suffix = "units", ""

    def load(self, source: object) -> NoReturn:
        raise NotImplementedError("a net has no file")

    def save(self, graph: Graph, path: Path) -> None:
        raise NotImplementedError("a net has no file")

    def signature(self, block: Block, op_type: str) -> Signature:
        return Signature(op_type, (Slot("sources", variadic=True),), (Slot("result"),))

    def commutative_ports(self, op_type: str) -> tuple[int, int] | None:
        return (0, 1) if op_type in ("add", "sub", "mul", "div") else None


_UNITS = _Units()


def _type_of(unit: Unit) -> str:
    return unit.role if unit.kind in ("op", "pointwise", "pool", "sum") else unit.kind


def _editor(build: Builder) -> Editor:
    edit = Editor(build.finish((), ()))
    edit.dialect = _UNITS
    return edit


@cache
def _needs(rule: Rule, dialect: str) -> set[frozenset[str]]:
    """The op types on each way through a pattern."""
    variants = rule.variants(_editor(Builder(dialect)))
    return {frozenset(op.type for op in variant.ops if op.type) for variant in variants}


def merge_matches(net: Net, dialect: str, *idioms: Idiom) -> None:
    """Make one unit of each match. Where matches overlap, the largest wins, and then the first."""
    present = set(map(_type_of, net.pred))
    possible = (i for i in idioms if any(map(present.issuperset, _needs(i.rule, dialect))))
    by_rule = {each.rule: each for each in possible}
    if not by_rule:
        return
    build = Builder(dialect)
    values = {unit: build.var("") for unit in sorted(net.pred, key=lambda unit: unit.last)}
    units = {}
    for unit, var in values.items():
        sources = enumerate(values[source] for source in net.pred[unit])
        units[build.op(_type_of(unit), {}, sources, [(0, var)])] = unit
    matches = matches_in(_editor(build), list(by_rule))
    for match in sorted(matches, key=lambda match: -len(match.nodes)):
        members, found = [units[node] for node in match.nodes], by_rule[match.rule]
        if all(member in net.pred for member in members):
            named = {op.label: unit for op, unit in zip(match.variant.ops, members) if op.label}
            if text := found.describe(net, **named):
                net.merge(members, found.kind or members[0].kind, *text)
