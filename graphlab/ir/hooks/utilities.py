"""What surgery, `merge`, `dump` and `add_block_dependencies` ask a format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.graph import Graph, Program, copy_program

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from graphlab.ir.block import Block
    from graphlab.ir.edit.editor import Editor
    from graphlab.ir.values import Op, Value


class SizeOf(NamedTuple):
    """A size that is read at run time: that of an axis and any `others`, times a fraction."""

    value: Value
    axis: int
    others: tuple[int, ...] = ()
    times: int = 1
    over: int = 1


Target = Sequence[int | SizeOf]


class UtilityHooks:
    """`Dialect.utilities`. The defaults suit a format in which each value has a name of its own."""

    named_outputs = True  # False if an output's name is a mere label, which `merge` may change
    fetch_ops: frozenset[str] = frozenset()  # they hand out an output, and go when it does
    range_ops: frozenset[str] = frozenset()  # they count up, as far as `set_sizes` tells them

    def mergeable(self, programs: list[Graph]) -> list[Graph]:
        """The programs, or copies of them, in one version of the format."""
        return programs

    def merge(self, programs: list[Graph], main: int, join: Callable[[], Program]) -> Program:
        """The programs as one, with the metadata of `programs[main]`. `join` joins the graphs."""
        return join()

    def as_message(self, graph: Graph) -> Message | None:
        """The program as a protobuf message, if the format is one."""
        return None

    def add_block_dependencies(self, graph: Graph) -> Program:
        """A copy in which each op lists the outside names that its blocks read and write."""
        return copy_program(graph)

    def is_tensor(self, block: Block, var: Node) -> bool:
        """False for a value whose type the format states in its own way, such as a list."""
        return True

    def renamed(self, root: Block, names: Mapping[str, str]) -> None:
        """Bring whatever else holds the names of these values up to date, in place."""

    def reshaped(self, root: Block) -> None:
        """Bring whatever else holds the shapes of values up to date, in place."""

    def retraced(self, result: Program, source: Graph) -> Program:
        """The last word on a program whose inputs have other shapes than those of `source`."""
        return result

    def listed(self, op: Op) -> list[Value]:
        """The tensors that a `Concat` joins."""
        return op.inputs

    def takes_sizes(self, op: Op) -> bool:
        """Whether the op is told the shape of its result: a reshape, expand, resize or fill."""
        trait = op.block.dialect.trait(op.block, op.type)
        return trait is not None and "target" in vars(trait)

    def set_sizes(self, edit: Editor, op: Op, target: Target) -> None:
        """Tell such an op another shape, in which a reshape may have one -1. May raise Decline."""
        if not all(isinstance(size, int) for size in target):
            raise Decline("the format cannot read a size at run time")
        name = vars(edit.dialect.trait(edit, op.type))["target"]
        signature = edit.signature(op.type)
        if name in signature.input_index and name not in signature.operand_attrs:
            edit.set_input(op, name, np.array(target, np.int64))
        else:
            edit.set_attrs(op, **{name: list(target)})

    def expanded(self, edit: Editor, x: Value | np.ndarray, target: Target) -> object:
        """A term that broadcasts a tensor to this shape. May raise Decline."""
        raise Decline("the format cannot read a size at run time")


def with_copied_sizes(op: Op, target: Target) -> Target:
    """A reshape's target with a 0 for each size that its operand has in the same axis."""
    return [0 if size == SizeOf(op.inputs[0], axis) else size for axis, size in enumerate(target)]
