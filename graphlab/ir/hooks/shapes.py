"""What the core asks of shape inference. `graphlab.ops.inference` has the engine that answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from graphlab.ir.adjacency import Node
from graphlab.ir.graph import Type

if TYPE_CHECKING:
    from graphlab.ops.inference import Scope
    from graphlab.ops.sizes import Extent, Symbols

B = TypeVar("B", contravariant=True)  # a block


class Facts(Protocol[B]):
    """What inference knows of the values of one program."""

    symbols: Symbols

    def type(self, block: B, var: Node) -> Type: ...
    def declaration(self, block: B, var: Node) -> Type: ...
    def sizes(self, block: B, var: Node) -> tuple[Extent | None, ...] | None: ...
    def keep(self, block: B, var: Node) -> None: ...
    def forget(self, block: B) -> None: ...
    def for_another_view(self) -> Self: ...
    def scope(self, block: B) -> Scope: ...
