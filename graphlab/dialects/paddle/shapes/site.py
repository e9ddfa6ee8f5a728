"""An op as a shape formula sees it, in the vocabulary that both Paddle formats share."""

from __future__ import annotations

from typing import Any, Self

from graphlab.dialects.paddle.spelling import attr, is_legacy, overriding_slot
from graphlab.ir.adjacency import Port
from graphlab.ir.graph import slot_of
from graphlab.ir.values import Op
from graphlab.ops.facts import Fact, Site
from graphlab.ops.inference import site_of
from graphlab.ops.items import Item


class PaddleSite(Site):
    """`site[1]` is the fact of the second input. A PIR list has its items' facts as `container`."""

    @classmethod
    def of(cls, op: Op) -> Self:
        """An op with what is proved of its inputs."""
        site = site_of(op.block, op.node)
        return cls(op, site.facts, site.symbols)

    def attr(self, name: str, otherwise: object = None) -> Any:
        value = attr(self.op, name)
        return otherwise if value is None else value

    def inputs(self, key: Port = 0) -> list[Fact]:
        if is_legacy(self.op):
            slot = key if isinstance(key, str) else slot_of(self.port(key))
            return [self.facts[port] for port in sorted(self.facts) if slot_of(port) == slot]
        items = self[key].container
        return list(items) if isinstance(items, tuple) else [self[key]]

    def sizes(self, name: str) -> list[Item]:
        if slot := overriding_slot(self.op, name):
            return [item for part in self.inputs(slot) for item in part.listed()]
        return super().sizes(name)
