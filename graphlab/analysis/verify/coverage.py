"""Which branches of a program a set of inputs leaves unrun."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from graphlab.analysis.diff import diff
from graphlab.analysis.verify.inputs import Sample
from graphlab.analysis.verify.replay import Values
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.runtime import runtime_of


def changed_branches(old: Graph, new: Block) -> dict[Block, str]:
    """The branches of `new` that hold something other than `old` has there, with their names."""
    branches = dict(_branches(new, lambda block, var, wanted: True))
    if not any(branches.values()):
        return {}
    difference = diff(old, new.graph)
    differing = difference.added | {difference.pairs[node] for node in difference.changed}
    return {b: name for b, name in branches.items() if name and not differing.isdisjoint(b.nodes)}


def branches_taken(root: Block, sample: Sample) -> set[Block]:
    """The branches that run on one sample."""
    values = Values(root, sample)

    def is_taken(block: Block, var: Node, wanted: bool) -> bool:
        return bool(np.asarray(values.of(block, [var])[var]).all()) == wanted

    try:
        return {branch for branch, _ in _branches(root, is_taken)}
    except GraphlabError:
        return set()


def _branches(
    block: Block, enters: Callable[[Block, Node, bool], bool]
) -> Iterator[tuple[Block, str | None]]:
    """Each branch that `enters` lets in, with its name unless a constant decides on it.

    Loops and functions are left out, since one run takes a branch there many times.
    """
    for op in block.owners():
        for name, child in block.children(op).items():
            if (found := runtime_of(block).condition(block, op, name)) and enters(block, *found):
                is_open = block.weight(found[0]) is None
                yield child, f"the block {name!r} of {block.describe(op)}" if is_open else None
                yield from _branches(child, enters)
