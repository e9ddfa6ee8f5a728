"""Which branches of a program a set of inputs leaves unrun."""

from __future__ import annotations

from collections.abc import Iterator

from graphlab.analysis.diff import diff
from graphlab.analysis.verify.inputs import Sample
from graphlab.analysis.verify.replay import Values
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.runtime import runtime_of


def changed_branches(old: Graph, new: Block) -> set[Block]:
    """The branches of `new` that hold something other than `old` has there."""
    condition = runtime_of(new).condition
    branches = [
        child
        for block in new.walk()
        if _is_reached_by_ops(block)
        for op in block.owners()
        for name, child in block.children(op).items()
        if (found := condition(block, op, name)) and block.weight(found[0]) is None
    ]
    if not branches:
        return set()
    difference = diff(old, new.graph)
    differing = difference.added | {difference.pairs[node] for node in difference.changed}
    return {child for child in branches if not differing.isdisjoint(child.nodes)}


def _is_reached_by_ops(block: Block) -> bool:
    """False in loops and functions, where one run takes a branch many times."""
    if block.parent is None or block.owner is None:
        return block.parent is None
    is_branch = runtime_of(block).condition(block.parent, block.owner, _name(block))
    return bool(is_branch) and _is_reached_by_ops(block.parent)


def branches_taken(root: Block, sample: Sample) -> set[Block]:
    """The branches that run on one sample."""
    values, condition = Values(root, sample), runtime_of(root).condition

    def taken(block: Block) -> Iterator[Block]:
        for op in block.owners():
            for name, child in block.children(op).items():
                if found := condition(block, op, name):
                    var, wanted = found
                    if bool(values.of(block, [var])[var].all()) == wanted:
                        yield child
                        yield from taken(child)

    try:
        return set(taken(root))
    except GraphlabError:
        return set()


def describe_branch(branch: Block) -> str:
    """A branch as messages name it."""
    assert branch.parent is not None and branch.owner is not None
    return f"the block {_name(branch)!r} of {branch.parent.describe(branch.owner)}"


def _name(branch: Block) -> str:
    assert branch.parent is not None and branch.owner is not None
    return next(n for n, child in branch.parent.children(branch.owner).items() if child is branch)
