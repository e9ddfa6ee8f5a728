"""Moves a padding with zeros into the convolution or pool after it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from graphlab.ir.terms import Term
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.predicates import rank, require
from graphlab.rewrite.match.result import Match


class Padding(ABC):
    """How a format spells paddings. Here each is an array with a row [before, after] an axis."""

    @abstractmethod
    def added(self, match: Match, rank: int) -> np.ndarray:
        """What the matched padding adds to every axis. Declines unless that is zeros."""

    @abstractmethod
    def own(self, window: Op, rank: int) -> np.ndarray:
        """What a convolution or a pool adds to its spatial axes. Declines if that varies."""

    @abstractmethod
    def padded(self, window: Op, x: Value, sides: np.ndarray) -> Term:
        """The same op on another value, with this padding."""

    def channel_axis(self, window: Op, rank: int) -> int:
        return 1

    def joint(self, match: Match, rank: int) -> np.ndarray:
        """The padding of a match's last op, once it also adds the zeros of the op before it."""
        added, own = self.added(match, rank), self.own(match.root, rank)
        others = [0, self.channel_axis(match.root, rank)]
        require(len(added) == len(own) + 2, "the two paddings are of different ranks")
        require(not added[others].any(), "it pads the batch or the channels")
        require((added >= 0).all(), "it crops")
        total: np.ndarray = own + np.delete(added, others, axis=0)
        return total


@rule_spec
def fold_pad(v: Padding, pattern: Callable[..., Term]) -> RuleSpec:
    """A convolution can put zeros around its input by itself.
    A padding of only the spatial axes with zeros is added to its own."""
    return RuleSpec(pattern, lambda x, w, match: v.padded(match.root, x, v.joint(match, rank(w))))
