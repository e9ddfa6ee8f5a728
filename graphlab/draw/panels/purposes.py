"""Says what an op computes and what it is for, in words that hold for every format."""

from __future__ import annotations

from itertools import islice

from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.schedule import ops_before
from graphlab.ops import traits

_BETWEEN = ("move", "concat", "add", "mul", "div", "scale", "where", "neg")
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
    if part := _part_in_attention(block, op):
        return part
    path = block.dialect.syntax.module_path(block, op)
    return shorten(".".join(path[-2:]), 26)


def _part_in_attention(block: Block, op: Node) -> str:
    """Follows the op's result to the products around a softmax. It reads only a few ops."""
    if role_of(block, op) not in (*_BETWEEN, "matmul", "linear"):
        return ""
    parts, rim = set[str](), [op]
    for _ in range(_MAX_STEPS):
        onward = []
        for var in (var for writer in rim for var in block.results(writer)[:1]):
            for reader in islice(block.succ[var], _MAX_READERS):
                if len(block.pred[reader]) > _MAX_OPERANDS:
                    continue
                role, operands = role_of(block, reader), block.operands(reader)
                if var not in operands or block.weight(var) is not None or _is_sizes(block, reader):
                    continue
                if role in _BETWEEN and (role != "move" or var == operands[0]):
                    onward.append(reader)
                elif role in ("attention", "matmul"):
                    parts.add(_part(block, reader, role, operands.index(var)))
        rim = list(dict.fromkeys(onward))[:_MAX_READERS]
    return parts.pop() if len(parts) == 1 and _is_projected(block, op) else ""


def _is_sizes(block: Block, op: Node) -> bool:
    return block.nodes[op]["op"] in block.dialect.syntax.shape_readers


def _part(block: Block, product: Node, role: str, position: int) -> str:
    if role == "attention":
        return ("query", "key", "value", "")[min(position, 3)]
    if position < 2 and _is_near(block, product, "softmax", forward=True):
        return ("query", "key")[position]
    return "value" * (position == 1 and _is_near(block, product, "softmax", forward=False))


def _is_projected(block: Block, op: Node) -> bool:
    """Whether it carries data from a projection, and not a size or a scale."""
    roles = ("matmul", "linear", "conv")
    return role_of(block, op) in roles or _is_near(block, op, *roles, forward=False)


def _is_near(block: Block, op: Node, *roles: str, forward: bool) -> bool:
    rows, rim = block.succ if forward else block.pred, [op]
    for _ in range(_MAX_STEPS):
        near = [other for one in rim for other in islice(ops_before(rows, one), _MAX_READERS)]
        found = {other: role_of(block, other) for other in near if not _is_sizes(block, other)}
        if any(role in roles for role in found.values()):
            return True
        rim = [other for other, role in found.items() if role in _BETWEEN][:_MAX_READERS]
    return False
