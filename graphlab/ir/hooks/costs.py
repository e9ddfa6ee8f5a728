"""The terms in which a dialect's module `costs` tells `gl.stats` what its ops cost.

That module has `cost(op, sizes)`, the op types in `LOOPS`, and in `STATISTICS` the ports at which
each op type reads running statistics. If the dialect's type inference does not follow sizes through
shape tensors, `evaluate(op, sizes)` gives the result of an op that computes with them.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

from graphlab.ir.values import Value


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
