"""Finds what a choice of layout bears on: families of values, and the ops between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Shape
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import AFTER
from graphlab.ir.hooks.layout import LayoutHooks
from graphlab.ir.values import Op, Value
from graphlab.ir.weights import MissingWeight
from graphlab.ops.layout import Changes, Movable, Pin
from graphlab.ops.perms import (
    Perm,
    as_perm,
    identity,
    inverse,
    is_identity,
    permuted,
    restricted,
)
from graphlab.passes.cse import may_quantize


class Transfer(NamedTuple):
    """An op that only permutes axes."""

    source: Node
    result: Node
    perm: Perm


class Broadcast(NamedTuple):
    """An operand that is adapted for one op alone: a constant, or one of lower rank."""

    pin: Pin
    start: int  # the op's axis that its first axis lines up with
    shape: Shape
    is_constant: bool

    def places(self, perm: Perm) -> Perm:
        """The op's axes that its own line up with, after a permutation."""
        return inverse(perm)[self.start : self.start + len(self.shape)]

    def stays(self, perm: Perm) -> bool:
        """Whether every axis that is longer than 1 stays where it is."""
        places = enumerate(zip(self.places(perm), self.shape), self.start)
        return all(old == new or size == 1 for old, (new, size) in places)

    def needs_transfer(self, perm: Perm) -> bool:
        """Whether its elements change order, or it has too many unknown sizes for a reshape."""
        if self.is_constant or self.stays(perm):
            return False
        places = list(self.places(perm))
        if 0 not in self.shape and sum(type(size) is not int for size in self.shape) < 2:
            places = [place for place, size in zip(places, self.shape) if size != 1]
        return places != sorted(places)


class Mover:
    """A `Movable` in its place: which values follow its layout, and which are adapted."""

    def __init__(self, movable: Movable) -> None:
        self.movable = movable
        self.follows: dict[Pin, Node] = {}
        self.results: dict[Pin, Node] = {}
        self.broadcasts: list[Broadcast] = []
        self._changes: dict[Perm, Changes | None] = {}

    def changes(self, perm: Perm) -> Changes | None:
        """What changes if it runs in this layout; None if it cannot."""
        if perm not in self._changes:
            try:
                self._changes[perm] = {} if is_identity(perm) else self.movable.changes(perm)
            except Decline:
                self._changes[perm] = None
        return self._changes[perm]

    def extra_transfers(self, perm: Perm) -> int:
        return sum(operand.needs_transfer(perm) for operand in self.broadcasts)

    def result_layout(self, perm: Perm) -> Perm:
        kept = self.movable.kept
        return perm if kept is None else restricted(perm, kept)


Choice = dict[Mover, Perm]  # how each op is permuted


@dataclass(eq=False)
class Family:
    """One value and those that transfers make of it. A layout is a permutation of the root."""

    root: Node
    layouts: dict[Node, Perm]  # each member comes after the one that it is made from
    transfers: dict[Node, Transfer] = field(default_factory=dict)
    maker: Mover | None = None
    readers: list[tuple[Mover, Pin]] = field(default_factory=list)
    fixed: dict[Perm, None] = field(default_factory=dict)  # what everything else makes or reads

    def wanted(self, mover: Mover, pin: Pin, perm: Perm) -> Perm:
        """The layout that a reader needs when it runs permuted by `perm`."""
        return permuted(self.layouts[mover.follows[pin]], perm)

    @property
    def movers(self) -> list[Mover]:
        return [*([self.maker] if self.maker else []), *(mover for mover, _ in self.readers)]

    def demands(self, choice: Choice) -> Iterator[tuple[Mover, Perm]]:
        """The layout in which each of its movers makes or reads it."""
        if self.maker:
            yield self.maker, self.maker.result_layout(choice[self.maker])
        for mover, pin in self.readers:
            yield mover, self.wanted(mover, pin, choice[mover])

    def needed(self, choice: Choice) -> int:
        """The transfers that it needs: one for each layout but that in which it is made."""
        return len(self.fixed.keys() | {layout for _, layout in self.demands(choice)}) - 1


@dataclass
class Region:
    """Families that movers join. Each mover has a frame, which its neighbours share.

    Giving every mover the same layout of its frame needs no transfer between them, unless the
    region is `twisted`: a value meets itself transposed, as in `x + T(x)`.
    """

    families: list[Family] = field(default_factory=list)
    frames: dict[Mover, Perm] = field(default_factory=dict)
    anchors: list[Perm] = field(default_factory=list)  # the layouts of what cannot move
    twisted: bool = False


class Survey:
    """Asks the dialect about the ops of one block, and keeps the answers."""

    def __init__(self, edit: Editor, format_ops: LayoutHooks) -> None:
        self.edit, self.format_ops = edit, format_ops
        self.guards = edit.replacer.review.guards
        self._may_quantize = may_quantize(edit)
        self.ranks: dict[Node, int] = {}  # known from transfers, where types may be unknown
        self.movers: dict[Node, Mover | None] = {}

    def _is_free(self, op: Node) -> bool:
        """Whether an op is in use, and bound by nothing but its data."""
        edit = self.edit
        for row in (edit.pred[op], edit.succ[op]):
            for neighbour, keys in row.items():
                if AFTER in keys or "storage" in edit.nodes[neighbour]:
                    return False
        if not self.guards.is_known(edit.nodes[op]["op"]):
            return False
        if self._may_quantize and self._is_in_integer_kernel(op):
            return False
        return any(map(self.is_used, edit.succ[op])) and edit.is_pure(op)

    def _is_in_integer_kernel(self, op: Node) -> bool:
        """Whether moving an op could cut a quantise or dequantise op from what it fuses with."""
        edit, guards = self.edit, self.guards
        op_type = edit.nodes[op]["op"]
        if op_type in self.format_ops.transfers:
            return guards.reads_dequantized(op) and guards.feeds_quantizer(op)
        if op_type in guards.quantizers:
            beside = [maker for var in edit.operands(op)[:1] for maker in edit.pred[var]]
        elif op_type in guards.dequantizers:
            beside = [reader for var in edit.succ[op] for reader in edit.succ[var]]
        else:
            # A copy counts too: the runtime takes it out before it fuses.
            return any(map(guards.is_dequantized, edit.pred[op])) or guards.feeds_quantizer(op)
        return any(
            edit.nodes[other]["op"] not in self.format_ops.transfers
            or self._is_in_integer_kernel(other)
            for other in beside
        )

    def is_used(self, var: Node) -> bool:
        return bool(self.edit.succ[var]) or var in self.edit.protected

    def transfer(self, op: Node) -> Transfer | None:
        """The op as a transfer that may be removed, if it is one."""
        edit = self.edit
        if edit.nodes[op]["op"] not in self.format_ops.transfers or not self._is_free(op):
            return None
        operands, (result, *others) = edit.operands(op), edit.results(op)
        if len(operands) != 1 or any(map(self.is_used, others)):
            return None
        try:
            perm = as_perm(self.format_ops.permutation(Op(edit, op)))
        except Decline:
            return None
        for var in (operands[0], result):
            shape = edit.nodes[var].get("shape")
            if self.ranks.setdefault(var, len(perm if shape is None else shape)) != len(perm):
                return None
        return Transfer(operands[0], result, perm)

    def _rank(self, value: Value) -> int:
        return self.ranks.get(value.node) or value.rank

    def mover(self, op: Node) -> Mover | None:
        """The op, or the one that it packs a list for, if that can run in another layout."""
        if op not in self.movers:
            try:
                movable = self.format_ops.movable(Op(self.edit, op), self._rank)
                if movable is not None and movable.op not in self.movers:
                    self.movers[movable.op] = self._placed(movable)
                self.movers[op] = None if movable is None else self.movers[movable.op]
            except Decline:
                self.movers[op] = None
        return self.movers[op]

    def _placed(self, movable: Movable) -> Mover | None:
        edit, mover = self.edit, Mover(movable)
        ops = {movable.op, *(op for op, _ in (*movable.operands, *movable.results))}
        if not all(map(self._is_free, ops)):
            return None
        inputs = {op: edit.inputs(op) for op in ops}
        outputs = {op: edit.outputs(op) for op in ops}
        mover.results = {(op, port): outputs[op][port] for op, port in movable.results}
        for op, port in movable.operands:
            value = Value(edit, inputs[op][port])
            weight = edit.weight(value.node)
            sizes = None if weight is None or isinstance(weight, MissingWeight) else weight.shape
            is_constant = sizes is not None
            rank = self._rank(value) if sizes is None else len(sizes)
            if rank == movable.rank and not is_constant:
                mover.follows[op, port] = value.node
                continue
            shape = value.type.shape or (None,) * rank if sizes is None else sizes
            spare = movable.rank - rank
            start = edit.attribute(movable.op, movable.align) if movable.align and rank else -1
            start = spare if start == -1 else start
            if not 0 <= start <= spare:
                return None
            mover.broadcasts.append(Broadcast((op, port), start, tuple(shape), is_constant))
        return mover

    def family(self, member: Node, rank: int) -> Family:
        """All that transfers join to one value."""
        edit, root = self.edit, member
        while (op := edit.producer(root)) is not None and (transfer := self.transfer(op)):
            root = transfer.source
        family = Family(root, {root: identity(rank)})
        members = [root]
        for var in members:  # grows while it is walked
            self.ranks[var] = rank
            for op in edit.succ[var]:
                if transfer := self.transfer(op):
                    family.transfers[op] = transfer
                    family.layouts[transfer.result] = permuted(family.layouts[var], transfer.perm)
                    members.append(transfer.result)
        return family

    def region(self, start: Transfer) -> Region:
        """The families and movers that can be reached from one transfer."""
        self.movers.clear()  # earlier steps may have given them other operands
        region, frames = Region(), dict[Node, Perm]()  # a value, permuted so, is in the frame
        rank = len(start.perm)
        waiting = [(start.source, identity(rank))]
        reduced: list[tuple[Mover, Node]] = []
        while waiting:
            var, frame = waiting.pop()
            if var in frames:
                region.twisted |= frames[var] != frame
                continue
            family = self.family(var, rank)
            region.families.append(family)
            of_root = permuted(family.layouts[var], frame)
            for member, layout in family.layouts.items():
                frames[member] = permuted(inverse(layout), of_root)
            self._attach(family, rank)
            region.anchors += [permuted(inverse(of_root), layout) for layout in family.fixed]
            joined = [(mover, mover.follows[pin]) for mover, pin in family.readers]
            for mover, member in joined + ([(family.maker, family.root)] if family.maker else []):
                if mover not in region.frames:
                    frame = region.frames[mover] = frames[member]
                    waiting += [(operand, frame) for operand in mover.follows.values()]
                    if mover.movable.kept is None:
                        waiting += [(result, frame) for result in mover.results.values()]
                    else:
                        reduced += [(mover, result) for result in mover.results.values()]
        # The region ends where the rank changes: what reads such a result stays as it is.
        for mover, result in reduced:
            family = self.family(result, len(mover.movable.kept or ()))
            family.maker = mover
            self._attach_readers(family, None)
            region.families.append(family)
        return region

    def _attach(self, family: Family, rank: int) -> None:
        op = self.edit.producer(family.root)
        mover = None if op is None else self.mover(op)
        fits = mover and mover.movable.rank == rank and mover.movable.kept is None
        if mover and fits and family.root in mover.results.values():
            family.maker = mover
        else:
            family.fixed[identity(rank)] = None
        self._attach_readers(family, rank)

    def _attach_readers(self, family: Family, rank: int | None) -> None:
        edit = self.edit
        for var, layout in family.layouts.items():
            if var in edit.protected:
                family.fixed[layout] = None
            for op, ports in edit.succ[var].items():
                if op not in family.transfers:
                    mover = None if rank is None else self.mover(op)
                    for port in ports:
                        if mover and (op, port) in mover.follows and mover.movable.rank == rank:
                            family.readers.append((mover, (op, port)))
                        else:
                            family.fixed[layout] = None
