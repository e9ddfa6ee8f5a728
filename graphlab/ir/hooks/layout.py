"""What the pass `layout` asks of a dialect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from graphlab.ir.adjacency import NodeData
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value

if TYPE_CHECKING:
    from graphlab.ops.layout import Movable, RankOf
    from graphlab.ops.perms import Perm
    from graphlab.ops.traits import Trait


class LayoutHooks:
    """Reads and makes transfers, and says which ops can run in another layout, by their traits.

    A new op gets the first type in the table that has the trait. A question about an op may raise
    Decline, which leaves the op where it is.
    """

    def __init__(self, ops: Mapping[str, Trait]) -> None:
        self._ops = ops
        self._first = {trait.role: op_type for op_type, trait in reversed([*ops.items()])}
        # The op types that may be transfers.
        self.transfers = tuple(name for name, trait in ops.items() if trait.role == "permute")

    def permutation(self, op: Op) -> object:
        """The order of axes that one of the `transfers` states."""
        return op.attr(self._ops[op.type].argument)

    def transfer(self, value: Value, perm: Perm, like: NodeData | None = None) -> Call:
        """A new transfer, spelled like the old node `like` where that matters."""
        return self._make("permute", value, list(perm))

    def unsqueeze(self, value: Term, axes: list[int]) -> Call:
        """A term with new axes of size 1."""
        return self._make("unsqueeze", value, axes)

    def reshape(self, value: Value, sizes: list[int]) -> Call:
        """A term with other sizes."""
        return self._make("reshape", value, sizes)

    def movable(self, op: Op, rank_of: RankOf) -> Movable | None:
        """How the op runs in another layout, if it can."""
        trait = op.block.dialect.trait(op.block, op.type)
        found = trait.movable(op, rank_of) if trait else None
        if found and not self._first.keys() >= {"reshape", "unsqueeze"}:
            # Without these, nothing could line up a computed operand of lower rank.
            operands = (op.input(port) for _, port in found.operands)
            if any(x and not x.is_constant and 0 < rank_of(x) < found.rank for x in operands):
                return None
        return found

    def _make(self, role: str, value: Term, argument: list[int]) -> Call:
        op_type = self._first[role]
        return Call(op_type, (value,), {self._ops[op_type].argument: argument})
