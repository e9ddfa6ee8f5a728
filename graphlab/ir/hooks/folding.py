"""What constant folding asks a format, and how a format checks that the result still loads."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np

    from graphlab.ir.adjacency import Node, Port
    from graphlab.ir.block import Block
    from graphlab.ir.edit.editor import Editor
    from graphlab.ir.graph import Program


class Refusal(NamedTuple):
    """What is wrong with how a program now loads, and the ops that the loader names."""

    why: str
    ops: list[Node]


class LoadCheck(Protocol):
    """Compares a program with what it was when the check was made."""

    def refusal(self) -> Refusal | None:
        """An objection that the format's loader did not have before."""

    def hides_sizes(self, block: Block, op: Node) -> bool:
        """Whether an op may be what kept the loader from seeing a size."""


class FoldHooks:
    """`Dialect.folding`. By default every deterministic op of constants is run and replaced."""

    lifts_literals = False  # ops that only state a constant become weights
    metadata_outputs: Collection[Port] = ()  # results with no elements, which are not computed

    def may_fold(self, block: Block, op: Node) -> bool:
        """Whether a deterministic op of constants may be run and replaced."""
        return True

    def static_value(self, block: Block, var: Node) -> np.ndarray | None:
        """The elements of a value that follow without running anything, such as a fixed shape."""
        return None

    def may_round(self, block: Block, op: Node) -> bool:
        """Whether to ask `is_faithful` about this op."""
        return False

    def is_faithful(
        self, program: Program, inputs: Mapping[str, np.ndarray], outputs: Sequence[np.ndarray]
    ) -> bool:
        """Whether readers get the same numbers once the outputs of a one-op program are stored."""
        return True

    def refresh(self, block: Block) -> None:
        """Forget what was inferred of a block, whose values may have become constants."""

    def after_folding(self, edit: Editor) -> None:
        """Make the edits that new constants call for."""

    def load_check(self, root: Editor, asked: bool, rules: Sequence[object]) -> LoadCheck | None:
        """A check for a pass of these rules, or None. `asked` is its `keeps_loadable`."""
        return None
