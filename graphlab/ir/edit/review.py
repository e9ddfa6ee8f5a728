"""The last look at a step, which passes on names and declines what would do harm.

In every step, a new op takes the name and metadata of the op that it replaces, and must take the
element types that it is given. A *guarded* step, which a built-in rule or a pass that knows op
types makes, also must not:

1. rewrite or add an op of a newer version than it knows;
2. change an op that the runtime may fuse into an integer kernel;
3. copy a weight that others still read.
"""

from __future__ import annotations

from collections.abc import Iterable

from graphlab.errors import Decline
from graphlab.ir.adjacency import Attrs, Node, NodeData
from graphlab.ir.edit.journal import REMOVE, SET, UNLINK, Entry, Origin
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.edit.weight_copies import copied_weight
from graphlab.ir.hooks.guards import LinkedOp


class Review:
    """Reviews the steps of one block, from the journal."""

    def __init__(self, block: Recorder) -> None:
        self.block, self.nodes, self.pred = block, block.nodes, block.pred
        self.guards = block.dialect.guards(block)
        # The ops of the step under way, each with its origin and whether it stands in for that.
        self.made: list[tuple[Node, Origin | None, bool]] = []

    def finish(self, start: int, guarded: bool, raw: bool = False) -> None:
        """Review the step that began at journal entry `start`. Raises Decline.

        A `raw` step vouches for integer kernels itself, as it does for order.
        """
        nodes, guards, made = self.nodes, self.guards, self.made
        if guarded:
            self._guard(self.block.entries_since(start), raw)
        inherited, doubtful = set(), []
        for op, origin, stands_in in made:
            if (data := nodes.get(op)) is None:
                continue
            if not guards.surely_takes(data["op"], self.pred[op]):
                doubtful.append(op)
            if origin is not None:
                node, old = origin
                if stands_in and "name" in old and node not in nodes and node not in inherited:
                    data.setdefault("name", old["name"])
                    inherited.add(node)
                    if "meta" not in old and not guards.provenance_attrs:
                        continue
                self.take_after(data, old)
        if doubtful:
            self._check_types(doubtful, start, guarded)
        made.clear()
        guards.review(start, guarded)

    def take_after(self, new: NodeData, old: NodeData) -> None:
        """Fill in a new op's provenance, and if it has no name, one made from the old op's."""
        if old.get("name") and "name" not in new:
            # Rewrites of rewrites would otherwise grow names without end.
            title = self.block.dialect.syntax.title(new["op"])
            hint = f"{old['name'][:200]}_{title.rpartition(':')[2]}"
            new["name"] = self.block.journal.fresh_name(hint)
        guards = self.guards
        if "meta" in old and (kept := _kept(guards.provenance_meta, old["meta"], new.get("meta"))):
            new["meta"] = kept
        attrs = old.get("attrs")
        if attrs and (kept := _kept(guards.provenance_attrs, attrs, new.get("attrs"))):
            new["attrs"] = kept

    def require_known(self, op_types: Iterable[str]) -> None:
        """Decline unless the built-in rules know the versions of these ops."""
        for op_type in op_types:
            if not self.guards.is_known(op_type):
                message = f"this model's version of {op_type} is newer than graphlab knows"
                raise Decline(message, "opset")

    def _new_ops(self) -> list[Node]:
        return [op for op, _, _ in self.made if op in self.nodes]

    def _check_types(self, ops: list[Node], start: int, guarded: bool) -> None:
        new, removed = set(self._new_ops()), _removed_ops(self.block.entries_since(start))
        for op in ops:
            self.guards.admit(self.block, op)
            if problem := self.guards.why_mistyped(op, new, removed, guarded):
                raise Decline(problem, "opset")

    def _guard(self, entries: list[Entry], raw: bool) -> None:
        nodes, new, removed = self.nodes, self._new_ops(), _removed_ops(entries)
        # The source of an edge is an op if that op writes elsewhere now.
        edited = [e[2] for e in entries if e[0] in (SET, UNLINK) and "op" in nodes.get(e[2], ())]
        self.require_known(nodes[op]["op"] for op in (*new, *edited))
        self.require_known(op.data["op"] for op in removed)
        if not raw and not self.block.by_type.keys().isdisjoint(self.guards.dequantizers):
            self._keep_integer_kernels(new, edited, removed)
            self._keep_dequantized_values(entries)
        if (weight := copied_weight(self.block, entries, new)) is not None:
            message = f"other ops read {self.block.describe(weight)} too"
            raise Decline(f"{message}, so it would be stored twice", "read_outside", weight)

    def _keep_integer_kernels(
        self, new: list[Node], edited: list[Node], removed: list[LinkedOp]
    ) -> None:
        """A reader of a dequantise op may only give way to its like, as a Reshape to a Reshape."""
        nodes, pred, succ = self.nodes, self.pred, self.block.succ
        before = self._kernels(removed)
        after = self._kernels(LinkedOp(op, nodes[op], pred[op], succ[op]) for op in new)
        changed = [op_type for op_type, _ in before ^ after]
        changed += [nodes[op]["op"] for op in edited if self.guards.reads_dequantized(op)]
        if changed:
            message = f"the {min(changed)} reads a dequantised value"
            raise Decline(f"{message}, and the runtime may run it in integers", "quantized")

    def _keep_dequantized_values(self, entries: list[Entry]) -> None:
        """A dequantise op that came to write an output directly might be fused no more."""
        for entry in entries:
            for op in entry[4] if entry[0] == REMOVE else ():
                if op in self.nodes and self.nodes[op].get("op") in self.guards.dequantizers:
                    message = f"{self.block.describe(op)} would write an output of the program"
                    raise Decline(message, "quantized", op)

    def _kernels(self, ops: Iterable[LinkedOp]) -> set[tuple[str, object]]:
        """Each op that reads dequantised values, as its type, those values and its results."""
        guards, found = self.guards, set[tuple[str, object]]()
        for _, data, reads, writes in ops:
            operands = {(v, *ports) for v, ports in reads.items() if guards.is_dequantized(v)}
            if operands and data["op"] not in guards.bystanders:
                found.add((data["op"], frozenset((*operands, *writes))))
        return found


def _kept(keys: Iterable[str], given: Attrs, own: Attrs | None) -> Attrs | None:
    """`own` with those of the keys that only `given` has; None if there are none."""
    more = {}
    for key in keys:
        if key in given and given[key] and not (own and key in own):
            more[key] = given[key]
    return (own or {}) | more if more else None


def _removed_ops(entries: list[Entry]) -> list[LinkedOp]:
    return [LinkedOp(*e[2:]) for e in entries if e[0] == REMOVE and "op" in e[3]]
