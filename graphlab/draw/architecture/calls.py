"""Opens the calls of a program's functions, so that idioms are found in and across them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from graphlab.draw.architecture.units import Path
from graphlab.draw.panels.labels import op_title
from graphlab.draw.panels.selection import Finder
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.hooks.calls import CallHooks
from graphlab.passes.inline import inline_block
from graphlab.rewrite.api import editing

_MAX_OPS = 30_000  # calls nest, so a small file can stand for any number of ops
_MAX_DEPTH = 12


class Inlined:
    """A copy of a program with its calls inlined, and the way back to the program's own nodes."""

    def __init__(self, given: Finder, opens_calls: bool = True) -> None:
        self.given = self.finder = given
        self.paths: dict[Node, Path] = {}
        # Of an inlined node: the calls that led to it, and last its node in the function's body.
        self.origins: dict[Node, tuple[Node, ...]] = {}
        self._counts = Counter[str]()
        root, calls = given.root, given.root.dialect.calls
        if opens_calls and calls and root.info.get("functions"):
            with editing(root.graph) as edit:
                blocks = [edit]
                for block in blocks:  # grows while it is walked
                    self._inline(block, calls)
                    blocks += [b for op in block.owners() for b in block.children(op).values()]
            self.finder = Finder(Block(edit.graph))

    def _inline(self, edit: Editor, calls: CallHooks) -> None:
        waiting = edit.ops()
        for op in waiting:
            name, origin = edit.nodes[op]["op"], self.origins.get(op, (op,))
            is_call = name in edit.root.info["functions"]
            if not is_call or len(origin) > _MAX_DEPTH or len(self.paths) > _MAX_OPS:
                continue
            outer = self.paths.get(op) or edit.dialect.syntax.module_path(edit, op)[:-1]
            path = (*outer, f"{op_title(edit, op).rpartition('::')[2]}.{self._counts[name]}")
            self._counts[name] += 1
            with edit.step("inline", raw=True) as outcome:
                body = calls.body(edit, op)
                added = inline_block(edit, op, *body)
            for new, old in zip(added if outcome else (), body.child.ops() if outcome else ()):
                self.paths[new] = path
                for made, inner in ((new, old), *zip(edit.results(new), body.child.results(old))):
                    if made not in self.given.homes:
                        self.origins[made] = (*origin, inner)
                waiting.append(new)

    def sources(self, node: Node) -> tuple[Node, ...]:
        """The nodes of the given program that a node comes from, the nearest last."""
        return tuple(n for n in self.origins.get(node, (node,)) if n in self.given.homes)

    def homes(self, ops: Iterable[Node]) -> dict[Node, list[Node]]:
        """Shares the given program's ops out among these: each goes to the first that needs it."""
        left, found = dict(self.given.ops), dict[Node, list[Node]]()
        bodies = self.given.root.functions()
        for op in ops:
            found[op] = [node for node in self.sources(op)[::-1] if left.pop(node, None)]
        for op, own in found.items():
            names = [self.finder.ops[op]["op"]]
            for name in names:  # the body of a call that stayed, with the calls in it
                for block in bodies.pop(name).walk() if name in bodies else ():
                    own += (node for node in block.ops() if left.pop(node, None))
                    names += (block.nodes[node]["op"] for node in block.ops())
        next(iter(found.values()), []).extend(left)
        return found
