"""How a dialect tells `gl.stats` what its ops cost."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from graphlab.ir.adjacency import Port
from graphlab.ir.values import Op, Value


class Cost(NamedTuple):
    """The work of one op."""

    flops: int = 0  # of matrix products and convolutions: two for each multiply-add
    other: int = 0  # of everything else: about one for each element and operation

    def plus(self, cost: Cost) -> Cost:
        return Cost(self.flops + cost.flops, self.other + cost.other)


class Sizes(Protocol):
    """The plain sizes of values. Both methods raise Decline for what is not known."""

    def shape(self, value: Value | None) -> tuple[int, ...]: ...

    def elements(self, value: Value | None) -> int: ...


class CostModel:
    """The costs of a dialect's ops. By default, what their traits say."""

    loops: Collection[str] = ()  # the op types that run their blocks many times
    statistics: Mapping[str, Collection[Port]] = {}  # where op types read running statistics

    def cost(self, op: Op, sizes: Sizes) -> Cost | None:
        """None for an op with no formula. Raises Decline if a shape is not known."""
        dialect = op.block.dialect
        # An estimate may use a trait that is not sure to hold, as in a version that is too new.
        trait = dialect.ops.get(op.type) or dialect.trait(op.block, op.type)
        return trait.count(op, sizes) if trait else None

    def evaluate(self, op: Op, sizes: Sizes) -> np.ndarray | None:
        """The result of an op that computes sizes in a way that shape inference does not follow."""
        return None
