"""What `partition` and `inline` ask a format: how one op stands for several."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from graphlab._support.formatting import counted
from graphlab.display import Drawable

if TYPE_CHECKING:
    from graphlab.ir.adjacency import Graph, Node, NodeData, Port
    from graphlab.ir.block import Block
    from graphlab.ir.edit.editor import Editor
    from graphlab.ir.graph import Type


class Part(NamedTuple):
    """Ops that can become one engine op. Everything is a node id, in program order."""

    ops: tuple[Node, ...]
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    kept_apart_by: tuple[Node, ...]  # the other ops on the paths from the part before to this one


class Parts(Drawable, tuple[Part, ...]):
    """The parts that `partition` would make. Its picture shows which ops keep them apart."""

    graph: Graph

    def __repr__(self) -> str:
        held = sum(len(part.ops) for part in self)
        return f"<{counted(len(self), 'part')} of {counted(held, 'op')}>"


class Engine(NamedTuple):
    """The op that stands for a part, and the function that it calls, if it calls one."""

    data: NodeData
    inputs: Mapping[Port, Node]
    outputs: Mapping[Port, Node]
    function: Graph | None = None


class Body(NamedTuple):
    """What is behind a call: the arguments of `graphlab.passes.inline.inline_block`."""

    child: Block
    outputs: Mapping[Port, Node] | None = None
    inputs: Mapping[Node, Node] | None = None


class CallHooks(ABC):
    """`Dialect.calls`. A call is an op of the type `engine_op`, or one that names a function."""

    engine_op: str | None = None

    @abstractmethod
    def engine(self, edit: Editor, part: Part) -> Engine:
        """The op that takes a part's place. `graphlab.passes.partition.bodies` copies the part."""

    @abstractmethod
    def body(self, edit: Editor, op: Node) -> Body:
        """The ops that take a call's place. Raises Decline."""

    def is_call(self, block: Block, op: Node) -> bool:
        """Whether `inline` should replace this op."""
        op_type = block.nodes[op]["op"]
        return op_type == self.engine_op or op_type in block.root.info.get("functions", ())

    def can_hold(self, block: Block, op: Node) -> bool:
        """Whether an engine op may hold this op."""
        return True

    def goes_with(self, block: Block, op: Node) -> Node:
        """The op itself, or the one whose list it packs or unpacks."""
        return op

    def keeps_all_results(self, root: Block) -> bool:
        """Whether every value made in a part is an output of it, read or not."""
        return False

    def types_to_state(self, block: Block) -> Mapping[Node, Type]:
        """The types that the runtime needs and cannot infer past an engine op."""
        return {}

    def drop_imports(self, root: Editor, functions: Collection[str]) -> None:
        """Remove what the program imports only for those of these functions that are gone."""
        return None
