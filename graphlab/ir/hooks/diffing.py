"""What `diff` needs to know of a format, beyond the graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphlab.ir.block import Block


@dataclass(frozen=True)
class DiffHooks:
    """A dialect's `diffing`. By default, ops differ in any attribute that is not discardable."""

    # By op type, the attributes that only repeat a value's name, and so are not compared.
    naming_attrs: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def settings(self, root: Block) -> Mapping[str, object]:
        """What a program states beside its graph and that decides what its ops mean, by label."""
        return {}
