"""Keeps a program loadable through the built-in passes.

A loader checks the sizes that it can see, even in a branch that never runs, and does not always
count as its kernels do. So a right rewrite that lets it see more can make it refuse the program.
Such a pass is taken back and run again, with the ops that hid those sizes pinned.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.history import restore_node_order
from graphlab.ir.hooks.folding import Refusal
from graphlab.rewrite.rule import Rule


def keep_loadable(
    edit: Editor, asked: bool, rules: Sequence[Rule], run: Callable[[], None]
) -> None:
    """Call `run`, which runs a pass. Passes inside that one are checked along with it."""
    root, journal = edit.root, edit.journal
    check = None if journal.checks_loading else edit.dialect.folding.load_check(root, asked, rules)
    if check is None:
        return run()
    journal.checks_loading = True
    start = _Checkpoint(root)

    def attempt() -> Refusal | None:
        run()
        return check.refusal() if len(journal.steps) > start.steps else None

    try:
        first = refusal = attempt()
        for everywhere, whole in ((False, False), (True, False), (False, True)):
            if refusal is None:
                break
            named = {node for node, _ in _upstream(root, refusal.ops)}
            start.restore()
            found = root.homes().items() if everywhere else _upstream(root, named)
            journal.pinned.update(
                node
                for node, block in found
                if "op" in block.nodes[node] and (whole or check.hides_sizes(block, node))
            )
            refusal = attempt()
        if refusal is not None:
            start.restore()
        if first is not None:
            left = "skipped" if refusal else "kept the ops that hide some sizes"
            edit.note(f"{left}, because {first.why}")
    finally:
        journal.checks_loading = False
        journal.pinned.clear()


def _upstream(root: Block, nodes: Iterable[Node]) -> Iterator[tuple[Node, Block]]:
    """Those of the nodes that exist, all that they depend on, and all inside their blocks."""
    homes = root.homes()
    waiting = [node for node in nodes if node in homes]
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        block = homes[node]
        yield node, block
        inside = (n for child in block.children(node).values() for n in child.nodes)
        # An op's results outlast it when it is replaced, so they lead to the op before it.
        results = block.succ[node] if "op" in block.nodes[node] else ()
        fresh = {*block.pred[node], *results, *inside} - seen
        seen |= fresh
        waiting += fresh


class _Checkpoint:
    """A state of the editor to return to, across finished steps."""

    def __init__(self, root: Editor) -> None:
        journal = root.journal
        self.root, self.entries, self.steps = root, len(journal.entries), len(journal.steps)
        self.notes, self.converged = dict(journal.notes), journal.converged
        self.blocks = [
            (block, set(block.protected), {key: copy(kept) for key, kept in block.analyses.items()})
            for block in root.walk()
        ]

    def restore(self) -> None:
        journal = self.root.journal
        journal.rollback(self.entries)
        del journal.steps[self.steps :]
        journal.notes, journal.converged = dict(self.notes), self.converged
        for block, protected, analyses in self.blocks:
            restore_node_order(block.graph)
            block.replacer.invalidate_dependencies()
            block.types.clear()
            block.protected.clear()
            block.protected.update(protected)
            block.analyses = {key: copy(kept) for key, kept in analyses.items()}
        self.root.dialect.folding.refresh(self.root)
