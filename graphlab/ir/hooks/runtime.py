"""How a format's programs are run, and what `verify` needs to know of its ops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Graph, Node
from graphlab.ir.hooks.timing import Settings, Timer

if TYPE_CHECKING:
    from graphlab.ir.block import Block

Runner = Callable[[Mapping[str, Any]], list[Any]]


class RuntimeUnavailable(Decline):
    """The runtime is not installed, or the format has none."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "no_runtime")


class MissingKernel(GraphlabError):
    """The runtime lacks some op, or some case of it, which says nothing against the program."""


class Runtime(ABC):
    """A dialect's `runtime`. `run` alone gives constant folding and `verify`.

    The other methods serve formats with look-up tables, control flow, random ops or a checker.
    """

    takes_empty_inputs = True  # False if trying one might end the process

    @abstractmethod
    def run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs in order, for inputs by name, with the runtime's own optimisations off.

        Tensors are NumPy arrays. Raises GraphlabError if the runtime refuses: `RuntimeUnavailable`
        or `MissingKernel` where the fault is not the program's.
        """

    def prepare(self, graph: Graph) -> Runner:
        """`run` for one program, with what all its runs share done once. It raises as `run`."""
        return partial(self.run, graph)

    def observations(self, graph: Graph) -> list[str] | None:
        """What else a caller can see of a run, such as which results share memory, by name.

        With a list, `verify` runs the program by `observing`, and copies none of its outputs.
        """
        return None

    def observing(self, graph: Graph) -> Runner:
        """`prepare`, for a runner that gives the outputs and then the `observations`."""
        return self.prepare(graph)

    def sizing_operands(self, block: Block, op: Node) -> list[Node]:
        """The operands whose elements say how large the op's result is, or how long it runs."""
        return []

    def reads_elements(self, block: Block, op: Node) -> bool:
        """False for an op that looks only at the shapes of its operands."""
        return True

    def timer(self, graph: Graph, inputs: Mapping[str, object], settings: Settings) -> Timer:
        """The program, ready for `profile` to time it. By default, only as a whole."""
        return Timer(partial(self.prepare(graph), inputs))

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
    ) -> list[object]:
        """What a block's inputs hold when its op first runs it. `value` reads an operand."""
        return []

    def make_runnable(self, program: Graph, twins: Mapping[Node, Hashable]) -> Graph:
        """The program with a definition for each op that has no kernel. It may be edited.

        A random op is seeded with its id, or with its twin's, so that both versions draw alike.
        """
        return program

    def drop_declared_shapes(self, program: Graph) -> None:
        """Edit out the shapes of computed values, if the runtime starts sooner without them."""
        return None

    def defining_passes(self, block: Block, op: Node) -> set[str]:
        """The passes that `make_runnable` relies on for this op, and that it cannot judge."""
        return set()

    def check(self, graph: Graph) -> None:
        """Raise GraphlabError if the format's writer or its own checker refuses the program."""
        return None

    def open_in_runtime(self, graph: Graph) -> None:
        """Raise GraphlabError if the runtime, with its usual optimisations, cannot load it."""
        return None


class NoRuntime(Runtime):
    """Stands in for a `runtime` that is None."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        raise RuntimeUnavailable(f"there is no runtime for {self.dialect} programs")


def runtime_of(block: Block) -> Runtime:
    """The runtime of a block's dialect, or else one with the default answers that cannot run."""
    return block.dialect.runtime or NoRuntime(block.dialect.name)
