"""The part of a block that one step touched, and small programs cut from it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from graphlab.analysis.verify.differential import add_copy, copy_outputs
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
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
    same_data = old.nodes[op]["attrs"].keys() == new.nodes[op]["attrs"].keys() and all(
        value is new.nodes[op]["attrs"][name] for name, value in old.nodes[op]["attrs"].items()
    )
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
    inside: Container[Node] = set(ops)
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


def name_outputs(program: Program, names: Sequence[str]) -> None:
    """Have a cut program hand out its outputs under these names, by copies where they differ."""
    own = [program.nodes[var]["name"] for var in program.graph["outputs"]]
    copy_outputs(program, {n: name for n, name in enumerate(names) if name != own[n]})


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
