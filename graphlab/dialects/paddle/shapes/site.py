"""An op as a shape formula sees it, in the vocabulary that both Paddle formats share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from graphlab.dialects.paddle.spelling import attr, is_legacy, kind, overriding_slot
from graphlab.ir.values import Op
from graphlab.ops.facts import Fact, Site, fixed
from graphlab.ops.inference import site_of
from graphlab.ops.items import Item


class PaddleSite:
    """`site[1]` is the fact of the second input. A PIR list has its items' facts as `container`."""

    def __init__(self, site: Site) -> None:
        self.op = Op(site.block, site.op)
        self.kind, self.facts, self.symbols = kind(self.op), site.facts, site.symbols
        self._port = site.block.signature(site.type).input_port

    @classmethod
    def of(cls, op: Op) -> Self:
        """An op with what is proved of its inputs."""
        return cls(site_of(op.block, op.node))

    def __getitem__(self, key: int | str) -> Fact:
        return self.facts[self._port(key)]

    def attr(self, name: str) -> Any:
        """See `spelling.attr`."""
        return attr(self.op, name)

    def listed(self, key: int | str = 0) -> list[Fact]:
        """The facts of a list input."""
        if is_legacy(self.op):
            slot = key if isinstance(key, str) else self._port(key)[0]
            return [self.facts[port] for port in sorted(self.facts) if port[0] == slot]
        items = self[key].container
        return list(items) if isinstance(items, tuple) else [self[key]]

    def sizes(self, name: str) -> list[Item]:
        """An attribute as a list of whole numbers, or the items of the inputs that override it."""
        if slot := overriding_slot(self.op, name):
            return [item for part in self.listed(slot) for item in part.listed()]
        stated = self.attr(name)
        return [stated] if isinstance(stated, int) else list(stated or ())

    def axis(self) -> int:
        """The one axis that the op works along."""
        (axis,) = fixed(self.sizes("axis"))
        return axis


Formula = Callable[[PaddleSite], Fact | list[Fact]]
