"""What `merge`, `dump` and `add_block_dependencies` ask a format."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from graphlab.ir.graph import Graph, Program, copy_program

if TYPE_CHECKING:
    from google.protobuf.message import Message


class UtilityHooks:
    """`Dialect.utilities`. The defaults suit a format in which each value has a name of its own."""

    named_outputs = True  # False if an output's name is a mere label, which `merge` may change

    def merge(self, programs: list[Graph], main: int, join: Callable[[], Program]) -> Program:
        """The programs as one, with the metadata of `programs[main]`. `join` joins the graphs."""
        return join()

    def as_message(self, graph: Graph) -> Message | None:
        """The program as a protobuf message, if the format is one."""
        return None

    def add_block_dependencies(self, graph: Graph) -> Program:
        """A copy in which each op lists the outside names that its blocks read and write."""
        return copy_program(graph)
