"""Lets a value that exists already, or a constant, stand for an old one."""

from __future__ import annotations

from typing import Any

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.growth import Growth
from graphlab.ir.handles import Value
from graphlab.ir.literals import constant_data, constant_for
from graphlab.ir.terms import Call, Term


class Forwarding(Growth):
    """Moves readers. A protected value stays: it is written directly, or else by a copy."""

    def _forward_all(self) -> None:
        """Let existing values and constants stand for old ones."""
        moved: dict[Node, Node] = {}
        for old, new in self.forwards:  # grows while it is walked
            if not isinstance(new, Term):
                new = constant_for(self.block, old, new)
                if self._become_constant(old, new):
                    continue
            if isinstance(new, Value) and new.node in moved:
                new = Value(self.block, moved[new.node])
            var = self.value_of(new)
            if var == old:
                continue
            if old not in self.protected:
                self.move_readers(old, var)
                moved[old] = var
                if not self.pred[old]:
                    self._drop_if_unused(old)
            elif self._take_name(old, var):
                moved[var] = old
            else:
                self._copy_into(old, var)

    def _become_constant(self, old: Node, value: Any) -> bool:
        data = self.nodes[old]
        if old in self.protected or "storage" in data or not self.pred[old]:
            return False
        self.superseded[old] = next(iter(self.pred[old]))
        self.block.set_data(old, data | constant_data(value))
        self.block.types.pop(old, None)
        return True

    def move_readers(self, old: Node, new: Node) -> None:
        """Point the readers of `old` at `new`, but for the replacement's own ops."""
        block, own = self.block, set(self.built.values())
        for reader, keys in list(self.succ[old].items()):
            if reader not in own or self.pred[old]:
                for port in keys:
                    self.rewire(reader, port, old, new)
        if "storage" in block.nodes[old]:
            self.delicate = True

    def rewire(self, reader: Node, port: Port, old: Node, new: Node) -> None:
        """Move one edge."""
        block, storage = self.block, self.nodes[old].get("storage")
        if storage is not None and any(
            self.nodes[result].get("storage") == storage for result in self.succ[reader]
        ):
            message = f"{block.describe(reader)} writes over {block.describe(old)}"
            raise Decline(f"{message}, so it cannot read another value", "ordering", reader)
        if "blocks" in self.nodes[reader] and "storage" in self.nodes[new]:
            written = (self.nodes[result].get("storage") for result in self.succ[reader])
            if self.nodes[new]["storage"] in written:
                message = f"the blocks of {block.describe(reader)} write over {block.describe(new)}"
                raise Decline(f"{message}, so they would read a later version", "ordering", reader)
        block.unlink(old, reader, port)
        block.link(new, reader, port)
        self.rewired.append((new, reader))
        if block.dialect.has_storage:
            self.delicate = True  # an ordering may have rested on the old edge

    def _take_name(self, output: Node, var: Node) -> bool:
        """Have the producer of `var` write a protected value directly, if it can."""
        block, producer = self.block, self.block.producer(var)
        if producer is None or var in self.protected or not self.pred[output]:
            return False
        if "storage" in self.nodes[var] or "storage" in self.nodes[output]:
            return False
        if (
            var in self.superseded
            or "blocks" in self.nodes[producer]
            or not block.is_pure(producer)
        ):
            return False
        if producer in self.pred[output]:
            return False
        self.superseded[output] = next(iter(self.pred[output]))
        ports = list(self.pred[var][producer])
        for reader, keys in list(self.succ[var].items()):
            if reader != self.superseded[output]:
                for port in keys:
                    self.rewire(reader, port, var, output)
        block.remove_node(var)
        for port in ports:
            block.link(producer, output, port)
        self.rewired += [(output, reader) for reader in self.succ[output]]
        self.delicate = True
        return True

    def _copy_into(self, output: Node, var: Node) -> None:
        block, producer = self.block, self.block.producer(output)
        if producer is not None and self.nodes[producer]["op"] == block.dialect.copy_op:
            source = block.operands(producer)[0]
            if source == var or all(block.weight(v) is not None for v in (source, var)):
                producer = None  # it is that copy already
        if producer is None:
            raise Decline(f"{block.describe(output)} is an output of the program", "output", output)
        copy = Call(block.dialect.copy_op, (Value(block, var),), {})
        self.claims[copy] = [(0, output)]
        self.superseded[output] = producer
        self._build(copy)

    def _drop_if_unused(self, var: Node) -> None:
        if "value" in self.nodes[var] and not self.succ[var] and var not in self.protected:
            self.block.remove_node(var)
