"""Checks each step of a trace at its own boundary, on the values that really reach it there.

A value keeps its node, and its meaning, through all steps. So one table of values by node, filled
by one run of the source, serves every step, and a step costs a run of its own few ops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphlab.analysis.verify.differential import (
    Finding,
    Version,
    add_copy,
    combined,
    copy_outputs,
    judge,
    refusal,
)
from graphlab.analysis.verify.inputs import Sample
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
from graphlab.ir.edit.history import PastBlock
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import Program
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.storage import add_hazard_edges
from graphlab.ir.subgraph import extract
from graphlab.ir.weights import dtype_name


class Region(NamedTuple):
    """What a step did, as the rest of its block sees it."""

    old_ops: set[Node]
    new_ops: set[Node]
    boundary: list[Node]  # the values that these ops hand to the rest, on both sides
    heirs: dict[Node, Node]  # for those of them that are gone, what their readers read now


def region_of(old: Block, new: Block, touched: Iterable[Node], by_rule: bool) -> Region:
    """The region around the nodes that a step added, removed or changed.

    A rule claims that its replacement equals what it replaces, so its region ends before the
    readers of that value. A pass may give an op any operand that leaves the op's results the same.
    """
    can_fetch = runtime_of(new).can_fetch
    ops: set[Node] = set()
    values: set[Node] = set()
    for node in touched:
        sides = [side for side in (old, new) if node in side.nodes]
        if sides and sides[0].nodes[node]["kind"] == "op":
            ops.add(node)
        elif len(sides) == 2 and not old.pred[node] and not new.pred[node]:
            if old.weight(node) is not new.weight(node):  # a constant with other elements
                ops.update(new.succ[node])
                values.update({node} & new.protected)
    heirs: dict[Node, Node] = {}
    for op in [op for op in ops if by_rule and op in old.nodes and op in new.nodes]:
        moves = _moved_operands(old, new, op)
        if moves and all(can_fetch(old, gone) and can_fetch(new, heir) for gone, heir in moves):
            if all(heirs.setdefault(gone, heir) == heir for gone, heir in moves):
                ops.remove(op)
    waiting = list(ops)
    while waiting:
        op = waiting.pop()
        for side in (old, new):
            for var in side.outputs(op).values() if op in side.nodes else ():
                if var in old.nodes and var in new.nodes:
                    if can_fetch(new, var) or var in new.protected:
                        values.add(var)
                    else:  # its readers have to speak for it
                        waiting += new.succ[var].keys() - ops
                        ops.update(new.succ[var])
    boundary = [
        var
        for var in values
        if var in new.protected or any(op not in ops and _matters(new, op) for op in new.succ[var])
    ]
    old_ops, new_ops = ({op for op in ops if op in side.nodes} for side in (old, new))
    boundary = sorted([*boundary, *heirs], key=lambda var: old.nodes[var]["name"])
    return Region(old_ops, new_ops, boundary, heirs)


def _moved_operands(old: Block, new: Block, op: Node) -> list[tuple[Node, Node]]:
    """The operands that other values took over, if nothing else about the op changed."""
    before, after = old.inputs(op), new.inputs(op)
    stated, now = old.nodes[op]["attrs"], new.nodes[op]["attrs"]
    same_data = stated.keys() == now.keys() and all(stated[name] is now[name] for name in stated)
    if not same_data or before.keys() != after.keys() or old.outputs(op) != new.outputs(op):
        return []
    moves = [(var, after[port]) for port, var in before.items() if var != after[port]]
    return moves if all(old.pred[var] and var not in new.nodes for var, _ in moves) else []


def _matters(block: Block, op: Node) -> bool:
    """False for an op that is plainly dead, such as one that a step left for `dce`."""
    results = block.outputs(op).values()
    is_used = any(block.succ[var] or var in block.protected for var in results)
    return is_used or not block.is_pure(op)


def ops_behind(block: Block, values: Iterable[Node], goes_on: Callable[[Node], bool]) -> list[Node]:
    """The ops that make these values, back to the values at which `goes_on` is false."""
    found: dict[Node, None] = {}
    waiting = list(values)
    while waiting:
        var = waiting.pop()
        op = block.producer(var)
        # A stated constant comes with its op, since some formats want attributes spelled so.
        if op is not None and op not in found and (block.weight(var) is not None or goes_on(var)):
            found[op] = None
            waiting += block.inputs(op).values()
    return list(found)


def used_results(block: Block, ops: Iterable[Node]) -> list[Node]:
    """The results of these ops that something uses, and that take a run to know."""
    can_fetch = runtime_of(block).can_fetch
    return [
        var
        for op in ops
        for var in dict.fromkeys(block.outputs(op).values())
        if (block.succ[var] or var in block.protected)
        and block.weight(var) is None
        and can_fetch(block, var)
    ]


def free_values(block: Block, ops: Sequence[Node], outputs: Iterable[Node]) -> list[Node]:
    """What has to be fed to a program of these ops."""
    inside = set(ops)
    read = dict.fromkeys([*(var for op in ops for var in block.inputs(op).values()), *outputs])
    return [var for var in read if block.producer(var) not in inside and block.weight(var) is None]


def input_name(block: Block, var: Node) -> str:
    """The name under which a cut program takes a value. Versions of one name are told apart."""
    data = block.nodes[var]
    return f"{data['name']}.{var}" if "storage" in data else str(data["name"])


def cut(
    block: Block, ops: Sequence[Node], outputs: Sequence[Node], fed: dict[Node, object]
) -> Program:
    """A program of these ops. `fed` has an example of each input, for the types it lacks."""
    program = extract(block, ops, outputs)
    nodes = tables(program)[0]
    edit, inputs = Recorder(program), []
    for var in program.graph["inputs"]:
        data, example = nodes[var], fed[var]
        if isinstance(example, np.ndarray):
            data.pop("meta", None)
            data["dtype"] = dtype_name(example.dtype)
            if data["shape"] is None and block.dialect.has_storage:
                data["shape"] = (None,) * example.ndim
        if "storage" in data:
            inputs.append(edit.add_var(input_name(block, var), **edit.declared_type(var)._asdict()))
            add_copy(edit, inputs[-1], var)
        else:
            data["name"] = input_name(block, var)
            inputs.append(var)
    program.graph.update(inputs=tuple(inputs), next_id=edit.journal.next_id)
    if block.dialect.has_storage:
        add_hazard_edges(program)
    return program


def share_inputs(first: Program, second: Program) -> None:
    """Give each of two cut programs the inputs that only the other reads, in one order."""
    declared = {g.nodes[v]["name"]: g.nodes[v] for g in (first, second) for v in g.graph["inputs"]}
    for program in (first, second):
        edit = Recorder(program)
        own = {program.nodes[var]["name"]: var for var in program.graph["inputs"]}
        taken = {data.get("name") for data in edit.nodes.values() if data["kind"] == "var"}
        for name in [name for name in declared if name not in taken]:
            own[name] = edit.add_node(declared[name].copy())
        inputs = tuple(own[name] for name in declared if name in own)
        program.graph.update(inputs=inputs, next_id=edit.journal.next_id)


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

    def one(self, block: Block, var: Node) -> object:
        return self.of(block, [var])[var]

    def _handed_in(self, block: Block, var: Node) -> object:
        data, parent, owner = block.nodes[var], block.parent, block.owner
        if data.get("initial") is not None:
            return np.asarray(data["initial"])
        if "outer" in data:
            return self.one(*block.source(var))
        formal, actual = block.info.get("inputs", ()), []
        if parent and owner is not None and var in formal:
            block_inputs = runtime_of(block).block_inputs
            actual = block_inputs(parent, owner, block, lambda read: self.one(parent, read))
        elif parent and var in formal:
            for caller, op in calls_of(block)[:1]:
                operands = caller.inputs(op)
                ports = (operands.get(port) for port in range(len(formal)))
                actual = [None if read is None else self.one(caller, read) for read in ports]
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
        # Both must hand out their outputs under the same names.
        names = [self.old.nodes[var]["name"] for var in self.region.boundary]
        own = [new.nodes[var]["name"] for var in new.graph["outputs"]]
        copy_outputs(new, {n: name for n, name in enumerate(names) if name != own[n]})
        share_inputs(old, new)
        return Version(old), Version(new)


def _identical(old: object, new: object) -> bool:
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return False
    return old.dtype == new.dtype and np.array_equal(old, new)
