"""Finds the ops that only work out shapes or prepare weights.

Exporters write more of them than of the ops that do the work, so a big picture names them inside
the ops that they serve.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from graphlab.draw.panels import labels
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER


def find_shape_ops(block: Block, ops: Iterable[Node], keep: Collection[Node]) -> dict[Node, Node]:
    """Each such op among `ops`, which are in program order, with the first op that it serves."""
    measuring = block.dialect.syntax.shape_readers
    from_shapes: dict[Node, bool] = {}  # for each result of such an op
    heavy: set[Node] = set()  # those made of more than a few numbers
    found = []
    for op in ops:
        data, made = block.nodes[op], block.succ[op]
        if op in keep or "blocks" in data or any(AFTER in keys for keys in made.values()):
            continue
        if not block.protected.isdisjoint(made) or not any(map(block.succ.get, made)):
            continue
        uses_shapes, uses_weights = data["op"] in measuring, False
        if not uses_shapes:
            read = list(block.inputs(op).values())
            others = [block.weight(var) for var in read if var not in from_shapes]
            weights = [weight for weight in others if weight is not None]
            if len(weights) < len(others) or not block.is_deterministic(op):
                continue
            uses_shapes = any(from_shapes.get(var) for var in read)
            learnt = (w.dtype.kind not in "iub" and not labels.is_small(w) for w in weights)
            uses_weights = not heavy.isdisjoint(read) or any(learnt)
            if uses_shapes and uses_weights:
                continue  # such as the look-up of a position embedding
        elif all(block.weight(var) is not None for var in block.inputs(op).values()):
            uses_shapes = False
        found.append(op)
        from_shapes |= dict.fromkeys(made, uses_shapes)
        heavy.update(made if uses_weights else ())
    served: dict[Node, Node] = {}
    for op in reversed(found):
        reader = next(reader for var in block.succ[op] for reader in block.succ[var])
        served[op] = served.get(reader, reader)
    return served
