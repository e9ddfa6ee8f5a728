"""Tells whether a step stored a weight a second time, in whatever form."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.edit.journal import ADD, REMOVE, SET, UNLINK, Entry
from graphlab.ir.graph import OUTER
from graphlab.ir.weights import Tensor, is_array

MAX_COPIED = 1024  # bytes
# Exporters share the equal vectors of many layers, and each fused layer needs a bias of its own.
MAX_COPIED_VECTOR = 16384
MAX_VIEWS = 8


def copied_weight(block: Block, entries: list[Entry], new_ops: Collection[Node]) -> Node | None:
    """A weight that a step traded for a constant as large, although other ops still read it."""
    nodes = block.nodes
    changed = {e[2] for e in entries if e[0] == ADD or (e[0] == SET and "value" not in e[3])}
    added = [nodes[var]["value"] for var in changed if "value" in nodes.get(var, ())]
    growth = sum(constant.nbytes for constant in added)
    if growth <= MAX_COPIED:
        return None
    growth -= sum(_stored_bytes(e[3]) for e in entries if e[0] == REMOVE)
    largest = max(constant.size for constant in added)
    kept = changed.union(*(block.pred[op] for op in new_ops))
    for var in _lost_a_reader(entries):
        if growth > MAX_COPIED and var in nodes and var not in kept and _is_read(block, var):
            weight = _weight_behind(block, var)
            if weight is not None and _is_sizeable(weight) and weight.size <= largest:
                return var
    return None


def _is_sizeable(weight: Tensor) -> bool:
    is_vector = weight.size in weight.shape
    return weight.nbytes > (MAX_COPIED_VECTOR if is_vector else MAX_COPIED)


def _stored_bytes(data: NodeData) -> int:
    held = (data.get("value"), *data.get("attrs", {}).values())
    return sum(tensor.nbytes for tensor in held if is_array(tensor))


def _lost_a_reader(entries: list[Entry]) -> Iterator[Node]:
    for entry in entries:
        if entry[0] == UNLINK and entry[3] == entry[-1]:
            yield entry[2]
        elif entry[0] == REMOVE and "op" in entry[3]:
            yield from entry[4]


def _weight_behind(block: Block, var: Node) -> Tensor | None:
    """The constant that a value is, or is a few ops away from, as through a reshape."""
    for _ in range(MAX_VIEWS):
        if "op" in block.nodes[var]:  # the other end of an `after` edge
            break
        if (weight := block.weight(var)) is not None:
            return weight
        block, var = block.source(var)
        op = block.producer(var)
        if op is None or not (operands := block.operands(op)):
            break
        var = operands[0]
    return None


def _is_read(block: Block, var: Node) -> bool:
    """Whether a value is in use. One from outside may be so there, or in a sibling block."""
    index, outside, owner = block.nodes[var].get("outer"), block.parent, block.owner
    if block.succ[var] or var in block.protected:
        return True
    while index is not None and outside is not None and owner is not None:
        for sibling in outside.children(owner).values():
            if sibling is not block and any(
                data.get("outer") == index and (sibling.succ[n] or n in sibling.protected)
                for n, data in sibling.nodes.items()
            ):
                return True
        block, var = outside, outside.inputs(owner)[OUTER, index]
        if sum(map(len, block.succ[var].values())) > 1 or var in block.protected:
            return True
        index, outside, owner = block.nodes[var].get("outer"), block.parent, block.owner
    return False
