"""Cuts a step out of its program, and works out the values that really reach it there.

A value keeps its node, and its meaning, through all steps. So one table of values by node, filled
by one run of the source, serves every step, and a step costs a run of its own few ops.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from graphlab.analysis.interface import inputs_by_name
from graphlab.analysis.verify.differential import Version, add_copy
from graphlab.analysis.verify.inputs import Sample
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, Port, tables
from graphlab.ir.block import Block
from graphlab.ir.edit.history import PastBlock
from graphlab.ir.edit.journal import LINK, REMOVE, UNLINK, Entry
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import AFTER, Program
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


def region_of(
    old: Block, new: Block, touched: Iterable[Node], entries: Sequence[Entry] = ()
) -> Region:
    """The region around the nodes that a step added, removed or changed.

    A rule claims that its replacement equals what it replaces, so its region ends before the
    readers of that value: give the journal's `entries` of such a step. A pass may give an op any
    operand that leaves the op's results the same.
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
    for op, moves in _moved_operands(old, new, entries).items():
        if op in ops and all(can_fetch(old, gone) and can_fetch(new, heir) for gone, heir in moves):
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
    read = {v for v in values if any(op not in ops and _matters(new, op) for op in new.succ[v])}
    handed = read | (values & new.protected)
    old_ops, new_ops = ({op for op in ops if op in side.nodes} for side in (old, new))
    boundary = sorted([*handed, *heirs], key=lambda var: old.nodes[var]["name"])
    return Region(old_ops, new_ops, boundary, heirs)


def _moved_operands(
    old: Block, new: Block, entries: Sequence[Entry]
) -> dict[Node, list[tuple[Node, Node]]]:
    """For each op of which nothing else changed, the operands that other values took over.

    It reads the journal and not the op, which may have any number of other operands.
    """
    lost: dict[Node, dict[Port, Node]] = defaultdict(dict)
    gained: dict[Node, dict[Port, Node]] = defaultdict(dict)
    for entry in entries:
        if entry[0] == LINK and entry[4] != AFTER and entry[3] == entry[-1]:
            gained[entry[3]][entry[4]] = entry[2]
        elif entry[0] == UNLINK and entry[4] != AFTER and entry[3] == entry[-1]:
            lost[entry[3]].setdefault(entry[4], entry[2])
            gained[entry[3]].pop(entry[4], None)
        elif entry[0] == REMOVE and entry[3]["kind"] == "var":
            for op, port in ((op, port) for op, ports in entry[5].items() for port in ports):
                lost[op].setdefault(port, entry[2])
                gained[op].pop(port, None)
    found = {}
    for op, after in gained.items():
        if op not in old.nodes or op not in new.nodes or lost[op].keys() != after.keys():
            continue
        stated, now = old.nodes[op]["attrs"], new.nodes[op]["attrs"]
        same_data = stated.keys() == now.keys() and all(stated[key] is now[key] for key in stated)
        moves = [(var, after[port]) for port, var in lost[op].items() if var != after[port]]
        are_gone = all(_gave_way(old, new, *move) for move in moves)
        if moves and same_data and are_gone and old.outputs(op) == new.outputs(op):
            found[op] = moves
    return found


def _gave_way(old: Block, new: Block, var: Node, heir: Node) -> bool:
    """Whether a value is gone, and was computed or else was a constant equal to its heir."""
    if var not in old.nodes or var in new.nodes:
        return False
    if old.pred[var]:
        return True
    gone, kept = old.weight(var), new.weight(heir)
    if gone is None or kept is None or (gone.dtype, gone.shape) != (kept.dtype, kept.shape):
        return False
    with suppress(GraphlabError):  # its file may be missing
        return np.asarray(gone).tobytes() == np.asarray(kept).tobytes()
    return False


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


def as_sample(block: Block, fed: Mapping[Node, object]) -> Sample:
    """These values as the inputs of a cut program."""
    return {input_name(block, var): value for var, value in fed.items()}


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
        own = inputs_by_name(edit)
        taken = {data.get("name") for data in edit.nodes.values() if data["kind"] == "var"}
        for name in [name for name in declared if name not in taken]:
            own[name] = edit.add_node(declared[name].copy())
        inputs = tuple(own[name] for name in declared if name in own)
        program.graph.update(inputs=inputs, next_id=edit.journal.next_id)


class Values:
    """What each value of a program holds for one sample, worked out when it is first asked for.

    In a nested block it is what the value holds when the block first runs, or would hold if it ran.
    """

    is_guessed = False  # whether some values are made up, and so no record of what their ops give

    def __init__(self, source: Block, sample: Sample) -> None:
        self.versions: dict[Hashable, Version] = {}  # the tables of a trace share these for a step
        self.known: dict[Node, object] = {v: sample[n] for n, v in inputs_by_name(source).items()}

    def of(self, block: Block, values: Iterable[Node]) -> dict[Node, object]:
        """The elements of these values. Raises GraphlabError if they cannot be worked out."""
        wanted, known = list(values), self.known
        missing = [var for var in wanted if var not in known and block.weight(var) is None]
        if computed := [var for var in missing if block.pred[var]]:
            ops = ops_behind(block, computed, lambda var: not self.can_feed(var))
            self.compute(block, ops, computed)
        for var in missing:
            if var not in known:
                known[var] = self._handed_in(block, var)
        weights = ((var, block.constant(var)) for var in wanted)
        return {var: known[var] if weight is None else weight for var, weight in weights}

    def compute(self, block: Block, ops: Sequence[Node], wanted: Sequence[Node]) -> None:
        """Run these ops, and keep the `wanted` results and all others that are used."""
        fed = self.of(block, free_values(block, ops, ()))
        outputs = list(dict.fromkeys([*wanted, *used_results(block, ops)]))
        if (key := (block, *ops, None, *outputs)) not in self.versions:
            self.versions[key] = Version(cut(block, ops, outputs, fed))
        self.known.update(zip(outputs, self.versions[key].run(as_sample(block, fed))))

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
    root = body.root
    names = [name for name, graph in root.info["functions"].items() if graph is body.key]
    if not isinstance(root, PastBlock):
        return [(block, op) for block in root.walk() for name in names for op in block.ops(name)]
    # A walk for each step would take quadratic time.
    history, calls = root.history, list[tuple[Block, Node]]()
    for graph, op in (place for name in names for place in history.ops_by_type.get(name, ())):
        block = root if graph is root.key else history.block(graph, root.time)
        if block.holds(op) and block.nodes[op]["op"] in names and block.is_present():
            calls.append((block, op))
    return sorted(calls, key=lambda call: call[0].parent is not None)
