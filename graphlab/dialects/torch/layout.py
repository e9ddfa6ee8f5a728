"""Transposes for the pass `layout`. They are views, so the guards judge a step by its strides."""

from __future__ import annotations

from graphlab.dialects.torch.ops import TRANSPOSES, permutation, table
from graphlab.dialects.torch.schemas import packet
from graphlab.ir.hooks.layout import LayoutHooks
from graphlab.ir.terms import Call, Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.layout import Movable, RankOf


class TorchLayout(LayoutHooks):
    def __init__(self) -> None:
        super().__init__(table())
        self.transfers = tuple(name for name in table() if packet(name) in TRANSPOSES)

    def permutation(self, transfer: Op) -> list[int]:
        return permutation(transfer, transfer.inputs[0].rank)

    def unsqueeze(self, value: Term, axes: list[int]) -> Call:
        *inner, last = axes
        return op.unsqueeze(self.unsqueeze(value, inner) if inner else value, last)

    def reshape(self, value: Value, sizes: list[int]) -> Call:
        return op.reshape(value, sizes)

    def movable(self, moved: Op, rank_of: RankOf) -> Movable | None:
        trait = table().get(moved.type)
        if trait is None or moved.attr("memory_format", "preserve_format") != "preserve_format":
            return None
        found = trait.movable(moved, rank_of)
        # The guards know an op that has moved by its new results.
        return found if found and found.results and found.kept is None else None
