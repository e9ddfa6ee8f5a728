"""Says what an op computes and what it is for, in words that hold for every format."""

from __future__ import annotations

from functools import cache, partial
from itertools import islice

from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.schedule import ops_before
from graphlab.ops import traits

_BETWEEN = ("move", "concat", "add", "mul", "div", "scale", "where", "neg")
_PROJECTIONS = ("matmul", "linear", "conv")
_MAX_STEPS = 8
_MAX_READERS = 4
_MAX_OPERANDS = 32  # a wider op is no part of an attention, and costly to read at each step


def role_of(block: Block, op: Node) -> str:
    """What an op computes, in neutral words."""
    dialect, op_type = block.dialect, block.nodes[op]["op"]
    trait = dialect.ops.get(op_type) or dialect.trait(block, op_type)
    word = dialect.syntax.role(block, op)
    if word in ("embedding", "linear", "global_pool"):
        return word
    if isinstance(trait, traits.GlobalPool):
        return "global_pool"
    if isinstance(trait, traits.Concat):
        return "concat"
    if isinstance(trait, traits.Movement | traits.Copy | traits.Cast | traits.Dropout):
        return "move"
    return (trait and trait.role) or word


def purpose_of(block: Block, op: Node) -> str:
    """Its part in an attention, such as "query"; else its module; else nothing."""
    if part := block.analysis(_Attentions).part_of(op):
        return part
    path = block.dialect.syntax.module_path(block, op)
    return shorten(".".join(path[-2:]), 26)


class _Attentions:
    """Follows results to the products around a softmax. Each walk reads only a few ops."""

    def __init__(self, block: Block) -> None:
        self.block = block
        # The walks from the ops of one picture mostly meet.
        self.role = cache(partial(role_of, block))
        self.uses, self.is_near = cache(self._uses), cache(self._is_near)

    def part_of(self, op: Node) -> str:
        """Whether an op carries the query, the key or the value, and not a size or a scale."""
        if self.role(op) not in (*_BETWEEN, "matmul", "linear"):
            return ""
        parts, rim = set[str](), [op]
        for _ in range(_MAX_STEPS):
            onward: list[Node] = []
            for found, readers in map(self.uses, rim):
                parts.update(found)
                onward += readers
            if not (rim := list(dict.fromkeys(onward))[:_MAX_READERS]):
                break
        if len(parts) != 1:
            return ""
        is_projected = self.role(op) in _PROJECTIONS or self.is_near(op, _PROJECTIONS, False)
        return parts.pop() if is_projected else ""

    def _uses(self, op: Node) -> tuple[list[str], list[Node]]:
        """For an op's result: its part in each product that reads it, and the ops that pass it."""
        block, parts, onward = self.block, list[str](), list[Node]()
        for var in block.results(op)[:1]:
            for reader in islice(block.succ[var], _MAX_READERS):
                if len(block.pred[reader]) > _MAX_OPERANDS or self._is_sizes(reader):
                    continue
                role, operands = self.role(reader), block.operands(reader)
                if var not in operands or block.weight(var) is not None:
                    continue
                if role in _BETWEEN and (role != "move" or var == operands[0]):
                    onward.append(reader)
                elif role in ("attention", "matmul"):
                    parts.append(self._part(reader, operands.index(var)))
        return parts, onward

    def _is_sizes(self, op: Node) -> bool:
        return self.block.nodes[op]["op"] in self.block.dialect.syntax.shape_readers

    def _part(self, product: Node, position: int) -> str:
        if self.role(product) == "attention":
            return ("query", "key", "value", "")[min(position, 3)]
        if position < 2 and self.is_near(product, ("softmax",), True):
            return ("query", "key")[position]
        return "value" * (position == 1 and self.is_near(product, ("softmax",), False))

    def _is_near(self, op: Node, roles: tuple[str, ...], forward: bool) -> bool:
        rows, rim = self.block.succ if forward else self.block.pred, [op]
        for _ in range(_MAX_STEPS):
            near = [other for one in rim for other in islice(ops_before(rows, one), _MAX_READERS)]
            found = {other: self.role(other) for other in near if not self._is_sizes(other)}
            if any(role in roles for role in found.values()):
                return True
            if not (rim := [o for o, role in found.items() if role in _BETWEEN][:_MAX_READERS]):
                break
        return False
