"""Checks each step of a trace at its own boundary, on the values that really reach it there.

A value keeps its node, and its meaning, through all steps. So one table of values by node, filled
by one run of the source, serves every step, and a step costs a run of its own few ops.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from graphlab.analysis.verify.differential import Finding, Version, combined, judge, refusal
from graphlab.analysis.verify.fragments import (
    Region,
    cut,
    free_values,
    input_name,
    name_outputs,
    ops_behind,
    region_of,
    share_inputs,
    used_results,
)
from graphlab.analysis.verify.inputs import Sample
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.history import PastBlock
from graphlab.ir.hooks.runtime import runtime_of


class Values:
    """What each value of a program holds for one sample, worked out when it is first asked for.

    In a nested block it is what the value holds when the block first runs, or would hold if it ran.
    """

    def __init__(self, source: Block, sample: Sample) -> None:
        inputs = source.info.get("inputs", ())
        self.known: dict[Node, object] = {var: sample[source.nodes[var]["name"]] for var in inputs}

    def of(self, block: Block, values: Iterable[Node], keep_all: bool = True) -> dict[Node, object]:
        """The elements of these values. Raises GraphlabError if they cannot be worked out."""
        wanted, known = list(values), self.known
        missing = [var for var in wanted if var not in known and block.weight(var) is None]
        if computed := [var for var in missing if block.pred[var]]:
            ops = ops_behind(block, computed, lambda var: not self.can_feed(var))
            fed = self.of(block, free_values(block, ops, ()))
            outputs = list(dict.fromkeys(computed + (used_results(block, ops) if keep_all else [])))
            sample = {input_name(block, var): value for var, value in fed.items()}
            found = Version(cut(block, ops, outputs, fed)).run(sample)
            known.update(zip(outputs, found))
        for var in missing:
            if var not in known:
                known[var] = self._handed_in(block, var)
        weights = ((var, block.constant(var)) for var in wanted)
        return {var: known[var] if weight is None else weight for var, weight in weights}

    def can_feed(self, var: Node) -> bool:
        return isinstance(self.known.get(var), np.ndarray)

    def _one(self, block: Block, var: Node) -> object:
        return self.of(block, [var])[var]

    def _handed_in(self, block: Block, var: Node) -> object:
        data, parent, owner = block.nodes[var], block.parent, block.owner
        if data.get("initial") is not None:
            return np.asarray(data["initial"])
        if "outer" in data:
            return self._one(*block.source(var))
        formal, actual = block.info.get("inputs", ()), []
        if parent and owner is not None and var in formal:
            block_inputs = runtime_of(block).block_inputs
            actual = block_inputs(parent, owner, block, lambda read: self._one(parent, read))
        elif parent and var in formal:
            for caller, op in calls_of(block)[:1]:
                operands = caller.inputs(op)
                ports = (operands.get(port) for port in range(len(formal)))
                actual = [None if read is None else self._one(caller, read) for read in ports]
        value = dict(zip(formal, actual)).get(var)
        if value is None:
            raise GraphlabError(f"nothing is known of what {block.describe(var)} holds")
        return value


def calls_of(body: Block) -> list[tuple[Block, Node]]:
    """The ops that call a function, those of the main block first."""
    key = body.key if isinstance(body, PastBlock) else body.graph
    names = [name for name, graph in body.root.info["functions"].items() if graph is key]
    return [(block, op) for block in body.root.walk() for name in names for op in block.ops(name)]


class Replay:
    """Judges the changes of one trace, which must be given in order."""

    def __init__(
        self, source: Block, samples: list[Sample], tolerances: Mapping[str, float]
    ) -> None:
        self.tables = [Values(source, sample) for sample in samples]
        self.tolerances = tolerances

    def prefetch(self, source: Block, values: list[Node]) -> None:
        """Work out in one run the values of the source that steps will ask for."""
        for table in self.tables:
            try:
                table.of(source, values, keep_all=False)
            except GraphlabError:
                return  # each step then asks for its own

    def check(
        self, old: Block, new: Block, touched: Iterable[Node], by_rule: bool = False
    ) -> Finding:
        """Whether a change to one block leaves the values at its boundary as they were."""
        region = region_of(old, new, touched, by_rule)
        change = _Change(old, new, region, self.tolerances)
        finding = Finding(True, "it touches nothing that is used")
        if region.boundary:
            finding = combined(map(change.judge, self.tables))
        # What only these ops read may have changed its meaning along with them.
        inner = {var for op in region.old_ops for var in old.outputs(op).values()}
        for table in self.tables:
            for var in inner.difference(region.boundary).union(region.heirs):
                table.known.pop(var, None)
            for var, value in change.made.get(table, {}).items():
                table.known.setdefault(var, value)
        return finding


class _Change:
    """The two versions of a region, as programs. The first sample that reaches it shapes them."""

    def __init__(
        self, old: Block, new: Block, region: Region, tolerances: Mapping[str, float]
    ) -> None:
        self.old, self.new, self.region, self.tolerances = old, new, region, tolerances
        self.ends = {old: region.boundary, new: [region.heirs.get(v, v) for v in region.boundary]}
        self.made: dict[Values, dict[Node, object]] = {}
        self.ops: dict[Block, list[Node]] = {}
        self.free: dict[Block, list[Node]] = {}
        self.examples: dict[Node, object] = {}

    def judge(self, table: Values) -> Finding:
        try:
            return self._compare(table)
        except GraphlabError as error:
            return Finding(None, str(error), error=error)

    def _compare(self, table: Values) -> Finding:
        sample: Sample = {}
        expected = list(table.of(self.old, self.region.boundary).values())
        for block, touched in ((self.old, self.region.old_ops), (self.new, self.region.new_ops)):
            if block not in self.ops:
                self.ops[block] = self._ops(block, touched, table)
                self.free[block] = free_values(block, self.ops[block], self.ends[block])
            fed = table.of(block, self.free[block])
            sample |= {input_name(block, var): value for var, value in fed.items()}
            self.examples |= fed
        try:
            probe = self.probe
            made = self.made[table] = dict(zip(probe.results, probe.run(sample))) if probe else {}
        except GraphlabError as error:
            self.versions[0].run(sample)
            return refusal(*self.versions, sample, error)
        at_hand = table.of(self.new, [var for var in self.ends[self.new] if var not in made]) | made
        found = [at_hand[var] for var in self.ends[self.new]]
        if all(map(_identical, expected, found)):
            return Finding(True)
        return judge(*self.versions, sample, expected, found, self.tolerances)

    def _ops(self, block: Block, touched: set[Node], table: Values) -> list[Node]:
        """The touched ops, with those that make what they read and what cannot be fed."""
        can_fetch = runtime_of(block).can_fetch

        def goes_on(var: Node) -> bool:
            if block.producer(var) in touched or not can_fetch(block, var):
                return True
            table.of(self.old if var in self.old.nodes else block, [var])
            return not table.can_feed(var)

        return ops_behind(block, self.ends[block], goes_on)

    @cached_property
    def probe(self) -> Version | None:
        """The new version with all that later steps may ask for; None if nothing is to run."""
        new, ops = self.new, self.ops[self.new]
        computed = [var for var in self.ends[new] if new.weight(var) is None]
        computed = [var for var in computed if var not in self.free[new]]
        outputs = list(dict.fromkeys([*computed, *used_results(new, ops)]))
        return Version(cut(new, ops, outputs, self.examples)) if computed else None

    @cached_property
    def versions(self) -> tuple[Version, Version]:
        sides = self.ops.items()
        old, new = (cut(block, ops, self.ends[block], self.examples) for block, ops in sides)
        name_outputs(new, [self.old.nodes[var]["name"] for var in self.region.boundary])
        share_inputs(old, new)
        return Version(old), Version(new)


def _identical(old: object, new: object) -> bool:
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return False
    return old.dtype == new.dtype and np.array_equal(old, new)
