"""Puts the ops of a function, an engine op or a block in the place of the op that holds them."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Neighbours, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.journal import ADD, StepRecord
from graphlab.ir.edit.literals import constant_data
from graphlab.ir.edit.raw import captured, copy_into, stand_in_for
from graphlab.ir.edit.weight_copies import MAX_COPIED
from graphlab.ir.graph import AFTER, OUTER, is_effect_edge
from graphlab.ir.hooks.calls import CallHooks
from graphlab.ir.storage import Versions
from graphlab.ir.subgraph import copied_data
from graphlab.passes.cse import Contents
from graphlab.passes.dce import op_types_by_function, used_functions
from graphlab.rewrite.registry import graph_pass

MAX_INLINED_OPS = 5_000_000


@graph_pass(each_block=False, trusted=True)
def inline(edit: Editor) -> None:
    """Replace each engine op and each call of a local function by the ops inside it.

    It undoes `partition`, also after the program was saved and loaded.
    """
    calls, functions = edit.dialect.calls, list(edit.info.get("functions", ()))
    if calls is None:
        edit.note(f"skipped, because {edit.dialect.name} programs have no calls to inline")
        return
    if functions:
        _check_expansion(edit)
    steps, taken = edit.journal.steps, _names_outside_calls(edit, calls)
    first_step, first_entry = len(steps), len(edit.journal.entries)
    blocks = [edit]
    while blocks:
        block = blocks.pop()
        _inline_calls(block, calls, taken)
        blocks += [child for op in block.owners() for child in block.children(op).values()]
    if functions and len(steps) > first_step and not edit.journal.open_steps:
        # Dropping the definitions changes no node, so it belongs to the last step.
        edit.set_info(functions=used_functions(edit))
        if not edit.info["functions"]:
            del edit.info["functions"]
        calls.drop_imports(edit, functions)
        steps[-1] = StepRecord(*steps[-1])._replace(end=len(edit.journal.entries))
    added = {entry[2] for entry in edit.journal.entries[first_entry:] if entry[0] == ADD}
    _share_weights(edit, added)


def _check_expansion(root: Block) -> None:
    """A few nested functions can stand for more ops than fit in memory."""
    held, sizes = op_types_by_function(root), Counter[str]()
    try:
        for name in TopologicalSorter(held).static_order():
            sizes[name] = sum(n * (1 + sizes[op]) for op, n in held.get(name, Counter()).items())
    except CycleError as cycle:
        raise GraphlabError(f"the function {cycle.args[1][0]!r} calls itself") from None
    if sizes[""] - sum(ops.total() for ops in held.values()) > MAX_INLINED_OPS:
        raise GraphlabError(f"inlining would add more than {MAX_INLINED_OPS:,} ops")


def _share_weights(root: Editor, added: Container[Node]) -> None:
    """Store once, in the outermost block, each weight that several calls brought along."""
    contents, copies = Contents(), dict[Hashable, list[tuple[Editor, Node]]]()
    blocks = [(root, False)]
    for block, is_new in blocks:  # grows while it is walked
        for op in block.owners():
            blocks += [(child, is_new or op in added) for child in block.children(op).values()]
        for var, data in block.nodes.items():
            if data["kind"] == "var" and "outer" not in data:
                if is_new or var in added or block.producer(var) in added:
                    weight = block.weight(var)
                    if weight is not None and weight.nbytes > MAX_COPIED:
                        copies.setdefault(contents.key(weight), []).append((block, var))
    for group in copies.values():
        if len(group) > 1:
            with root.step("share_weight", raw=True):
                block, var = group[0]
                shared = root.add_var(block.nodes[var]["name"], **constant_data(block.weight(var)))
                for block, var in group:
                    stand_in_for(block, var, captured(block, shared))


def _names_outside_calls(block: Block, calls: CallHooks) -> set[str]:
    names = {data["name"] for data in block.nodes.values() if data["kind"] == "var"}
    for op in block.owners():
        if not calls.is_call(block, op):
            for child in block.children(op).values():
                names |= _names_outside_calls(child, calls)
    return names


def _inline_calls(edit: Editor, calls: CallHooks, taken: set[str]) -> None:
    waiting = [op for op in reversed(edit.ops()) if calls.is_call(edit, op)]
    versions = Versions(edit.nodes, edit.pred, edit.succ)
    while waiting:
        op = waiting.pop()
        with edit.step("inline", raw=True) as outcome:
            added = inline_block(edit, op, *calls.body(edit, op), taken=taken, versions=versions)
            waiting += [new for new in reversed(added) if calls.is_call(edit, new)]
        if outcome.declined:
            edit.note(f"kept {edit.describe(op)}, because {outcome.declined}")


def inline_block(
    edit: Editor,
    op: Node,
    child: Block,
    outputs: Mapping[Port, Node] | None = None,
    inputs: Mapping[Node, Node] | None = None,
    *,
    taken: set[str] | None = None,
    versions: Versions | None = None,
) -> list[Node]:
    """Replace `op` by a copy of the ops of `child`, and return them. Call it inside a step.

    `outputs` gives the child's value for each result port of the op; by default its outputs, by
    position. `inputs` gives the value outside for each input of the child; stand-ins need no
    entry. Inner values keep those names that are not in `taken`, or else get fresh ones. What
    only the op read is left for the caller to release. Raises Decline.
    """
    edit.replacer.invalidate_dependencies()
    if outputs is None:
        outputs = dict(enumerate(child.info.get("outputs", ())))
    return _Inlining(edit, op, child, taken).run(outputs, inputs or {}, versions)


class _Inlining:
    def __init__(self, edit: Editor, op: Node, child: Block, taken: set[str] | None) -> None:
        self.edit, self.op, self.child, self.taken = edit, op, child, taken
        self.order, self.origin = edit.nodes[op].get("order", 0), (op, edit.nodes[op])
        self.outside: dict[Node, Node] = {}  # a node of the child: the node that it becomes

    def run(
        self, outputs: Mapping[Port, Node], inputs: Mapping[Node, Node], versions: Versions | None
    ) -> list[Node]:
        edit, child, outside = self.edit, self.child, self.outside
        reads = edit.inputs(self.op)
        outside.update(inputs)
        for var, data in child.nodes.items():
            if "outer" in data:
                outside[var] = reads[OUTER, data["outer"]]
        copies, unused = self._claim_results(outputs)
        earlier, later = (_effect_neighbours(row[self.op]) for row in (edit.pred, edit.succ))
        stored = [v for v in (*reads.values(), *edit.succ[self.op]) if "storage" in edit.nodes[v]]
        groups = self._overwritten()
        edit.remove_node(self.op)
        for var in unused:
            edit.remove_node(var)
        if versions is None:
            versions = Versions(edit.nodes if stored or groups else {}, edit.pred, edit.succ)
        for group in groups:
            self._number(group, versions)
        added = [self._add_op(inner) for inner in child.ops()]
        for inner, result in copies:
            copy_into(edit, self._value(inner), result, self.order, self.origin)
            added += edit.pred[result]
        self._order_effects(earlier, added, later)
        for op in added if stored or groups else ():
            for first, second, storage in (*versions.hazards_into(op), *versions.hazards_from(op)):
                edit.link(first, second, AFTER, storage=storage)
        return added

    def _claim_results(
        self, outputs: Mapping[Port, Node]
    ) -> tuple[list[tuple[Node, Node]], list[Node]]:
        """Let the child's ops write the op's results. Returns those to copy, and those to drop."""
        edit, copies, unused = self.edit, [], []
        for result, ports in edit.succ[self.op].items():
            if AFTER in ports:
                continue
            inner = next((outputs[port] for port in ports if port in outputs), None)
            if inner is None:
                if edit.succ[result] or result in edit.protected or "storage" in edit.nodes[result]:
                    message = f"nothing inside it gives {edit.describe(result)}"
                    raise Decline(message, "outputs", self.op)
                unused.append(result)
            elif inner in self.outside or not self.child.pred[inner]:
                copies.append((inner, result))
            else:
                self.outside[inner] = result
        return copies, unused

    def _overwritten(self) -> list[list[Node]]:
        """The values that the child writes to each storage, oldest first."""
        child, groups = self.child, dict[str, list[Node]]()
        for var, data in child.nodes.items():
            if "storage" in data and child.pred[var]:
                groups.setdefault(data["storage"], []).append(var)
        return [sorted(group, key=lambda v: child.nodes[v]["version"]) for group in groups.values()]

    def _number(self, group: list[Node], versions: Versions) -> None:
        """Make room for the inner versions of a storage, just before the one that is a result."""
        edit, nodes = self.edit, self.child.nodes
        inner = [var for var in group if var not in self.outside]
        result = next((self.outside[var] for var in reversed(group) if var in self.outside), None)
        if not inner:
            return
        if result is None:
            name = storage = self._name(nodes[inner[0]]["name"])
            first = 0
        else:
            if "storage" not in edit.nodes[result]:
                data = edit.nodes[result]
                edit.set_data(result, data | {"storage": data["name"], "version": 0})
                versions.add(result, data["name"], 0)
            name, storage = edit.nodes[result]["name"], edit.nodes[result]["storage"]
            first = _room_before(edit, result, len(inner), versions)
        for number, var in enumerate(inner, first):
            place: NodeData = {"name": name, "storage": storage, "version": number}
            self.outside[var] = edit.add_node(nodes[var] | place)
            versions.add(self.outside[var], storage, number)

    def _name(self, wanted: str) -> str:
        fresh = self.edit.journal.fresh_name(wanted)
        if self.taken is None:
            return fresh
        name = fresh if wanted in self.taken else wanted
        while name in self.taken:
            name = self.edit.journal.fresh_name(wanted)
        self.taken.add(name)
        return name

    def _value(self, var: Node) -> Node:
        if var not in self.outside:
            data = self.child.nodes[var].copy()
            if not data.get("phantom"):  # a phantom repeats the name of an operand
                data["name"] = self._name(data["name"])
            self.outside[var] = self.edit.add_node(data)
        return self.outside[var]

    def _add_op(self, inner: Node) -> Node:
        edit, child = self.edit, self.child
        data = copied_data(child, inner, edit.new_id) | {"order": self.order}
        edit.replacer.review.take_after(data, self.origin[1])
        inputs, outputs = (
            {port: self._value(var) for port, var in edges.items()}
            for edges in (child.inputs(inner), child.outputs(inner))
        )
        op = self.outside[inner] = edit.add_node(data, inputs, outputs)
        for first in _effect_neighbours(child.pred[inner]):
            edit.link(self.outside[first], op, AFTER)
        return op

    def _order_effects(self, earlier: list[Node], added: list[Node], later: list[Node]) -> None:
        """The ops with effects take the op's place among those around it."""
        if earlier or later:
            own = [[op] for op in added if not self.edit.is_pure(op)]
            for firsts, seconds in pairwise([earlier, *own, later]):
                for first, second in product(firsts, seconds):
                    self.edit.link(first, second, AFTER)


def _room_before(edit: Editor, var: Node, count: int, versions: Versions) -> int:
    """The first of `count` free version numbers just below that of a value."""
    storage, own = edit.nodes[var]["storage"], edit.nodes[var]["version"]
    numbers = versions.numbers[storage]
    place = bisect_left(numbers, own)
    first = numbers[place - 1] + 1 if place else 0
    if own - first < count:
        # All later versions move apart, so that the next engine op need not move them again.
        later = [list(versions.values[storage, number]) for number in numbers[place:]]
        for moved in (var for members in reversed(later) for var in members):
            versions.discard(moved, storage, edit.nodes[moved]["version"])
        for index, members in enumerate(later):
            number = first + count + index * (2 * count + 1)
            for moved in members:
                edit.set_data(moved, edit.nodes[moved] | {"version": number})
                versions.add(moved, storage, number)
    return first


def _effect_neighbours(row: Neighbours) -> list[Node]:
    return [op for op, keys in row.items() if is_effect_edge(keys)]
