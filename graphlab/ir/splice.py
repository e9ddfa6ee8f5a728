"""Puts new ops in the place of old values, and removes what that leaves unused.

A replaced value keeps its node, and with it its name, type and readers: only its producer changes.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.forwarding import Forwarding
from graphlab.ir.graph import AFTER
from graphlab.ir.ordering import Ordering
from graphlab.ir.terms import Call, Result


class Splice(Forwarding):
    """Carries out the replacements in one block, one at a time."""

    ordering: Ordering | None = None

    def replace(
        self,
        olds: Sequence[Node],
        news: Sequence[Any],
        matched: Container[Node],
        upstream: Container[Node] = (),
    ) -> None:
        """Let each of `news` stand for the old value beside it; None leaves one as it is.

        Raises Decline and leaves the rollback to the caller. Ops in `matched` may go even if
        they have effects.
        """
        nodes, pred = self.nodes, self.pred
        mark = len(self.block.journal.entries)
        producers: list[Node] = []
        self.begin(upstream, 0, nodes[olds[0]]["name"])
        for old, new in zip(olds, news):
            if new is None:
                continue
            producers += pred[old]
            if "storage" in nodes[old]:
                self.delicate = True
            if pred[old] and (type(new) is Call or type(new) is Result):
                call, key = (new, 0) if isinstance(new, Call) else (new.call, new.key)
                self.claims.setdefault(call, []).append((key, old))
                self.superseded[old] = producers[-1]
            else:
                self.forwards.append((old, new))
        if producers:
            self.origin = producers[0], nodes[producers[0]]
        if len(olds) > 1:
            self.delicate = True
            self.order = min((nodes[op].get("order", 0) for op in producers), default=0)
        elif producers:
            self.order = nodes[producers[0]].get("order", 0)
        for call in self.claims:
            if call not in self.built:
                self._build(call)
        if self.forwards:
            self._forward_all()
        self.sweep(producers[:], matched)
        for old, producer in self.superseded.items():
            if producer in pred.get(old, ()):
                if not self.rewired and not any(map(self._is_used, self.superseded)):
                    # Or the result that it is left with would be replaced again, for ever.
                    message = f"{self.block.describe(producer)} is needed for its other results"
                    raise Decline(message, "read_outside", producer)
                self._give_spare_result(producer, old)
        if self.delicate or self.ordering:
            if self.ordering is None:
                self.block.journal.rollback(mark)
                self.ensure_ordering()
                return self.replace(olds, news, matched, upstream)
            self.ordering.settle(
                mark, list(self.built.values()), self.rewired, self.ordering.level_of(producers)
            )
        if self.fresh:
            self.type_fresh_values()

    def ensure_ordering(self) -> Ordering:
        """Build the ordering indexes. Call it between edits, while the graph is valid."""
        if self.ordering is None:
            self.ordering = Ordering(self.block)
            self.block.on_rollback(self.forget_ordering)
        return self.ordering

    def forget_ordering(self) -> None:
        """Drop the indexes, after changes that went past them."""
        self.ordering = None

    def _is_used(self, var: Node) -> bool:
        return bool(self.succ.get(var)) or var in self.protected

    def _give_spare_result(self, producer: Node, old: Node) -> None:
        """An op that stays for its other results still has to write this one somewhere."""
        block = self.block
        if "storage" in self.nodes[old] or not block.is_pure(producer):
            message = f"{block.describe(producer)} has effects and is still needed"
            raise Decline(message, "read_outside", producer)
        if not self.pred[producer].keys().isdisjoint(self.superseded) or self.rewired:
            self.delicate = True
        spare = self._fresh_value(self.nodes[producer]["op"])
        for port in self.pred[old][producer]:
            block.unlink(producer, old, port)
            block.link(producer, spare, port)

    def sweep(self, stack: list[Node], matched: Container[Node]) -> None:
        """Remove each of these ops if it is unused, then whatever only they kept alive."""
        nodes, pred, succ, protected = self.nodes, self.pred, self.succ, self.protected
        superseded, remove = self.superseded, self.block.remove_node
        while stack:
            op = stack.pop()
            if (results := succ.get(op)) is None:
                continue
            for var in results:
                if succ[var] or var in protected:
                    if superseded.get(var) != op and AFTER not in results[var]:
                        break
            else:
                if op not in matched and not self.block.is_pure(op):
                    continue
                operands = pred[op]
                remove(op)
                for var, keys in results.items():
                    if AFTER in keys:
                        self.delicate = True
                    elif superseded.get(var) != op:
                        if "storage" in nodes[var]:
                            self.delicate = True
                        remove(var)
                for var, keys in operands.items():
                    if AFTER in keys:
                        self.delicate = True
                    elif var in succ and not succ[var]:
                        if pred[var]:
                            stack += pred[var]
                        else:
                            self._drop_if_unused(var)

    def release(self, var: Node) -> None:
        """Remove a value that lost a reader, with its producers, if that was the last one."""
        if self.pred[var]:
            self.sweep(list(self.pred[var]), ())
        else:
            self._drop_if_unused(var)
