"""Keeps a block free of cycles, and its effects and hazards in order, through an edit."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Unpack

from graphlab.errors import Decline
from graphlab.ir.adjacency import EdgeData, Node
from graphlab.ir.edit.journal import REMOVE, Entry
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import AFTER, is_effect_edge
from graphlab.ir.schedule import ops_after, ops_before
from graphlab.ir.storage import Versions


class Dependencies:
    """The indexes behind cycle and hazard checks. They are built only once an edit needs them.

    Each op has a rank, which never falls along an edge: an incremental topological order.
    """

    def __init__(self, block: Recorder) -> None:
        self.block = block
        self.rank = {op: index for index, op in enumerate(block.ops())}
        self.versions = Versions(block.nodes, block.pred, block.succ)

    def update(
        self, mark: int, new: Iterable[Node], rewired: list[tuple[Node, Node]], old: Iterable[Node]
    ) -> None:
        """Account for the edit that began at journal entry `mark`. Raises Decline.

        `new` are its ops in topological order, which would like to stand where the first of `old`
        did. `rewired` are the (value, op) edges that it gave to older ops.
        """
        block, rank, pred, succ = self.block, self.rank, self.block.pred, self.block.succ
        name, level = block.describe, min((rank[op] for op in old), default=0)
        added = [op for op in new if op in pred]
        rewired = [(var, op) for var, op in rewired if op in succ.get(var, ())]
        flows = [(first, op) for op in added for first in ops_before(pred, op)]
        for op in added:
            rank[op] = max([level, *(rank.get(first, level) for first in ops_before(pred, op))])
        flows += [(op, later) for op in added for later in ops_after(succ, op)]
        flows += [(first, op) for var, op in rewired for first in pred[var]]
        for first, second in flows:
            if not self._admit(first, second):
                message = f"the result would be needed to compute itself, by {name(second)}"
                raise Decline(message, "cycle", second if second not in added else first)
        removed = [entry for entry in block.entries_since(mark) if entry[0] == REMOVE]
        self._inherit_effects(removed, added)
        if self.versions.values or block.dialect.has_storage:
            touched = added + [op for _, op in rewired] + [op for v, _ in rewired for op in pred[v]]
            self._update_hazards(removed, list(dict.fromkeys(touched)), added)

    def _admit(self, source: Node, target: Node) -> bool:
        """Account for an edge that the graph now has. False if it closes a cycle.

        One that climbs cannot. For any other, only ops ranked at or below its source need a look,
        and they are lifted.
        """
        rank, level = self.rank, self.rank[source]
        if level < rank[target]:
            return True
        lifted, stack = {target: rank[target]}, [target]
        while stack:
            op = stack.pop()
            if op == source:
                return False
            for later in ops_after(self.block.succ, op):
                if later not in lifted and rank[later] <= level:
                    lifted[later] = rank[later]
                    stack.append(later)
        self.block.on_rollback(partial(rank.update, lifted))
        rank.update(dict.fromkeys(lifted, level))
        return True

    def _order(self, first: Node, second: Node, **data: Unpack[EdgeData]) -> None:
        """Add an `after` edge. Raises Decline if the two ops must also run the other way round."""
        self.block.link(first, second, AFTER, **data)
        if not self._admit(first, second):
            cause = f"to use the right version of {data['storage']!r}" if data else "for its effect"
            name = self.block.describe
            message = f"{name(first)} must run before {name(second)} {cause}"
            raise Decline(f"{message}, and would also have to run after it", "ordering", second)

    def _inherit_effects(self, removed: list[Entry], added: list[Node]) -> None:
        """The replacement inherits the orderings of effects; hazards are worked out afresh."""
        earlier: dict[Node, None] = {}
        later: dict[Node, None] = {}
        for entry in removed:
            for found, row in ((earlier, entry[4]), (later, entry[5])):
                for op, keys in row.items():
                    if op in self.block.nodes and is_effect_edge(keys):
                        found[op] = None
        if not earlier and not later:
            return
        pairs = [(first, second) for first in earlier for second in added or later]
        for first, second in pairs + [(first, second) for first in added for second in later]:
            self._order(first, second)

    def _update_hazards(self, removed: list[Entry], touched: list[Node], added: list[Node]) -> None:
        block, versions = self.block, self.versions
        gone = [(entry[2], entry[3]) for entry in removed if "storage" in entry[3]]
        for var, data in gone:
            versions.discard(var, data["storage"], data["version"])
            block.on_rollback(partial(versions.add, var, data["storage"], data["version"]))
        for op in touched:
            self._check_aliasing(op, op in added)
            for later, keys in list(block.succ[op].items()):
                if AFTER in keys and not is_effect_edge(keys):
                    block.unlink(op, later, AFTER)
        successors = [w for _, d in gone for w in versions.next_writers(d["storage"], d["version"])]
        hazards = [hazard for op in touched for hazard in versions.hazards_from(op)]
        hazards += [hazard for op in touched + successors for hazard in versions.hazards_into(op)]
        for first, second, storage in hazards:
            self._order(first, second, storage=storage)

    def _check_aliasing(self, op: Node, is_new: bool) -> None:
        """An op whose result lives in an operand's memory must be on record as doing so."""
        block = self.block
        overwrites = block.dialect.overwrites(block, op)
        shared = {**block.dialect.views(block, op), **overwrites}
        if not shared:
            return
        inputs, outputs = block.inputs(op), block.outputs(op)
        for out_port, in_port in shared.items():
            if in_port not in inputs or out_port not in outputs:
                continue
            operand, result = inputs[in_port], outputs[out_port]
            before, after = block.nodes[operand], block.nodes[result]
            if before.get("storage") == after.get("storage"):
                if out_port not in overwrites:
                    if before.get("version") == after.get("version"):
                        continue
                elif "storage" in before:
                    if op in self.versions.next_writers(before["storage"], before["version"]):
                        continue
                elif is_new and self._is_private(operand):
                    self._share(operand, result)
                    continue
            message = f"{block.describe(op)} would share the memory of {block.describe(operand)}"
            raise Decline(f"{message}, which changes what other ops read", "ordering", operand)

    def _is_private(self, var: Node) -> bool:
        block = self.block
        producer = block.producer(var)
        alone = len(block.succ[var]) == 1 and var not in block.protected
        if producer is None or not alone or not block.is_pure(producer):
            return False
        return not block.dialect.views(block, producer)

    def _share(self, operand: Node, result: Node) -> None:
        nodes, storage = self.block.nodes, self.block.nodes[operand]["name"]
        for version, var in enumerate((operand, result)):
            self.block.set_data(var, nodes[var] | {"storage": storage, "version": version})
            self.versions.add(var, storage, version)
            self.block.on_rollback(partial(self.versions.discard, var, storage, version))
