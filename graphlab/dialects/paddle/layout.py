"""How Paddle's ops run in another layout, where their traits do not say it all."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from graphlab.dialects.paddle.effects import LAYOUT_PERMS, keeps_statistics
from graphlab.dialects.paddle.pir.ops import COMBINE, SPLIT
from graphlab.dialects.paddle.spelling import attr, given, is_legacy, kind, own_name
from graphlab.errors import Decline
from graphlab.ir.adjacency import NodeData
from graphlab.ir.graph import slot_of
from graphlab.ir.hooks.layout import LayoutHooks
from graphlab.ir.terms import Call
from graphlab.ir.values import Op, Value
from graphlab.ops.layout import (
    Changes,
    Movable,
    RankOf,
    along_axes,
    following,
    moved_axes,
    pins,
    remaining,
    result_pins,
    setting,
    unary,
)
from graphlab.ops.perms import Perm, inverse, permuted
from graphlab.ops.traits import Trait

_FORMATS: dict[int, tuple[str, ...]] = {4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}
_OVERRIDDEN = {"axis", "dim", "repeat_times"}  # by a legacy op's further inputs


class PaddleLayout(LayoutHooks):
    """Adds `transfer_layout`, and the ops that pack and unpack PIR's lists."""

    def __init__(self, ops: Mapping[str, Trait]) -> None:
        super().__init__(ops)
        self.transfers += ("transfer_layout",)

    def permutation(self, op: Op) -> object:
        if op.type != "transfer_layout":
            return super().permutation(op)
        pair = op.attr("src_layout"), op.attr("dst_layout")
        if pair not in LAYOUT_PERMS or given(op).rank != 4:
            raise Decline("it is no transfer between NCHW and NHWC at rank 4")
        return LAYOUT_PERMS[pair]

    def transfer(self, value: Value, perm: Perm, like: NodeData | None = None) -> Call:
        # A transpose always runs, so a transfer_layout is made only where the program had one.
        if like is not None and like["op"] == "transfer_layout":
            return Call(like["op"], (value,), like["attrs"])
        return super().transfer(value, perm)

    def movable(self, op: Op, rank_of: RankOf) -> Movable | None:
        user = list_user(op) or op  # an op that packs a list answers for its user

        def rank(value: Value) -> int:
            packer = value.producer
            return rank_of(given(packer) if packer and packer.type == COMBINE else value)

        found = None if user.attr("flatten") else super().movable(user, rank)
        return found and replace(found, changes=lambda perm: _needed(user, found.changes(perm)))


def _needed(op: Op, changes: Changes) -> Changes:
    """The changes that give an attribute another value. Declines those that may have no effect."""
    needed = {name: new for name, new in changes.items() if new != op.attr(str(name))}
    if needed.keys() & _OVERRIDDEN and len(set(map(slot_of, op.block.inputs(op.node)))) > 1:
        raise Decline("an input may override the attribute")
    return needed


def list_user(op: Op) -> Op | None:
    """The op whose list this one packs or unpacks, if it serves only one."""
    if op.type not in (COMBINE, SPLIT):
        return None
    block = op.block
    packed = (block.results if op.type == COMBINE else block.operands)(op.node)
    if len(packed) != 1 or len(block.succ[packed[0]]) != 1 or packed[0] in block.protected:
        return None
    ends = (block.succ if op.type == COMBINE else block.pred)[packed[0]]
    return next((Op(block, node) for node in ends), None)


def broadcasting(op: Op, rank: int) -> Movable | None:
    # Comparisons have an `axis` too, but only some versions of Paddle heed it.
    align = "axis" if op.type.startswith("elementwise_") else None
    if not align and op.attr("axis", -1) != -1:
        return None
    return Movable(op.node, rank, pins(op), result_pins(op), align=align)


def of_list(op: Op, rank: int) -> Movable | None:
    """A concat or an add_n: its operands share a slot, or another op packs them."""
    found = along_axes(op, rank) if kind(op) == "concat" else following(op, rank)
    if is_legacy(op):
        found.operands = [pin for pin in pins(op) if slot_of(pin[1]) == "X"]
        return found
    packer = given(op).producer
    if packer is None or list_user(packer) != op:
        return None
    found.operands, found.inner = pins(packer), [given(op).node]
    return found


def split(op: Op, rank: int) -> Movable | None:
    found = along_axes(op, rank)
    if is_legacy(op):
        return found
    unpacker = next(iter(op.out().readers), None)
    if unpacker is None or list_user(unpacker) != op:
        return None
    found.results, found.inner = result_pins(unpacker), [op.out().node]
    return found


def formatted(op: Op, rank: int) -> Movable | None:
    """An op with a data format: its channels come first or last, and it takes nothing else."""
    formats, stated = _FORMATS.get(rank, ()), attr(op, "data_format")
    if stated not in formats:
        return None
    to_last = (0, *range(2, rank), 1)
    flip, other = (to_last, formats[1]) if stated == formats[0] else (inverse(to_last), formats[0])

    def changes(perm: Perm) -> Changes:
        if perm != flip:
            raise Decline(f"{stated} can only become {other}")
        return {own_name(op, "data_format"): other}

    return Movable(op.node, rank, pins(op, 0), result_pins(op, 0), changes)


def pool(op: Op, rank: int) -> Movable | None:
    return formatted(op, rank) if len(op.attr("paddings", ())) <= 2 * (rank - 2) else None


def norm(op: Op, rank: int) -> Movable | None:
    trains = kind(op) == "batch_norm" and not keeps_statistics(op.attrs)
    return formatted(op, rank) if rank == 4 and not trains else None


def prelu(op: Op, rank: int) -> Movable | None:
    describe = {"all": unary, "channel": norm}.get(op.attr("mode"))
    return describe(op, rank) if describe and op.inputs[-1].rank == 1 else None


def sliced(op: Op, rank: int) -> Movable:
    axes, dropped = op.attr("axes"), op.attr("decrease_axis", [])
    if min(axes, default=0) < 0:
        raise Decline("the kernel does not count axes from the end")

    def changes(perm: Perm) -> Changes:
        return {"axes": moved_axes(axes, perm), "decrease_axis": moved_axes(dropped, perm)}

    return replace(following(op, rank, changes), kept=remaining(dropped, rank) if dropped else None)


def pad(op: Op, rank: int) -> Movable:
    paddings = attr(op, "paddings")
    pairs = list(zip(paddings[::2], paddings[1::2]))
    return setting(op, rank, "paddings", lambda p: [n for pair in permuted(pairs, p) for n in pair])
