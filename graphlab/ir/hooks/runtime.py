"""What the verifier needs to know about a format, beyond how to run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.dialect import Dialect
from graphlab.ir.graph import Graph, Program


class Reference:
    """A dialect's module `reference` holds one of these as `REFERENCE`."""

    def index_limit(self, block: Block, op: Node, var: Node) -> int | None:
        """If the op looks something up by `var`, the size of what it looks in."""
        return None

    def can_fetch(self, block: Block, var: Node) -> bool:
        """Whether the runtime can hand out this value."""
        return True

    def condition(self, block: Block, op: Node, name: str) -> tuple[Node, bool] | None:
        """If this block of the op is a branch: the value that decides, and when the branch runs."""
        return None

    def block_inputs(
        self, block: Block, op: Node, child: Block, value: Callable[[Node], Any]
    ) -> list[Any]:
        """What a block's inputs hold when its op first runs it. `value` reads an operand."""
        return []

    def make_runnable(self, program: Program, twins: Mapping[Node, Node]) -> Program:
        """The program with a definition for each op that has no kernel. It may be edited.

        A random op is seeded with its id, or with its twin's, so that both versions draw alike.
        """
        return program

    def defining_passes(self, block: Block, op: Node) -> set[str]:
        """The passes that `make_runnable` relies on for this op, and that it cannot judge."""
        return set()

    def check(self, graph: Graph) -> None:
        """Raise GraphlabError if the format's writer or its own checker refuses the program."""

    def open_in_runtime(self, graph: Graph) -> None:
        """Raise GraphlabError if the runtime, with its usual optimisations, cannot load it."""

    def lacks_kernel(self, message: str) -> bool:
        """Whether this error of the runtime says only that it does not know some op."""
        return False


def reference_of(dialect: Dialect) -> Reference:
    """The dialect's own answers, or the defaults."""
    part = dialect.part("reference")
    return part.REFERENCE if part else Reference()
