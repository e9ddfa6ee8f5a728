"""Which values of a PIR file may share memory, and which of that memory is overwritten."""

from __future__ import annotations

from collections.abc import Iterator

from networkx.utils import UnionFind

from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.tree import TreeBlock, TreeOp
from graphlab.dialects.paddle.table import PIR_OPS, UNKNOWN


def overwritten_values(op: TreeOp) -> list[int]:
    """The operands that the op itself writes over."""
    if op.type.endswith("_") and PIR_OPS[op.type] is UNKNOWN:
        return [number for number in op.operands if number]  # it could be any of them
    indexes = ops.overwritten(op.type, op.attrs).values()
    return [op.operands[i] for i in indexes if i < len(op.operands) and op.operands[i]]


def _shared(op: TreeOp) -> Iterator[tuple[int, int]]:
    pairs = ops.viewed(op.type, len(op.operands), len(op.results))
    pairs += ops.overwritten(op.type, op.attrs).items()
    for result, operand in pairs:
        if result < len(op.results) and operand < len(op.operands):
            yield op.results[result], op.operands[operand]
    # Control flow hands values on without copying them. A loop's first value is its condition.
    skip = int(op.type == ops.WHILE)
    for block in op.blocks.values():
        yield from zip(op.results, block.yields[skip:])
        yield from zip(block.args, op.operands[skip:])
        if skip:
            yield from zip(block.args, op.results)


def overwritten_memory(root: TreeBlock) -> dict[int, int]:
    """For each value whose memory some op overwrites, the first value that lives there."""
    written = [number for op in root.walk() for number in overwritten_values(op)]
    if not written:
        return {}
    groups = UnionFind(written)
    for op in root.walk():
        for first, second in _shared(op):
            if first and second:
                groups.union(first, second)
    leaders = {groups[number] for number in written}
    memory: dict[int, int] = {}
    for group in groups.to_sets():
        first = min(group, key=lambda number: (number < 0, abs(number)))
        if groups[first] in leaders:
            memory |= dict.fromkeys(group, first)
    return memory
