"""Carries out a choice of layouts as one step.

A value never changes what it holds: an op that moves writes another value, and every value that
is still wanted keeps its node and its name. Only pure ops on unshared memory are touched, and data
flows along the same paths as before, so no cycle or hazard can arise.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from graphlab.ir.adjacency import Node
from graphlab.ir.edit.journal import Origin
from graphlab.ir.edit.literals import checked_attrs
from graphlab.ir.edit.raw import build, copy_into, move_input, move_readers
from graphlab.ir.graph import Type
from graphlab.ir.terms import Term
from graphlab.ir.values import Value
from graphlab.ops.layout import Changes, Pin
from graphlab.ops.perms import Perm, inverse, is_identity, permuted
from graphlab.passes.layout.regions import Broadcast, Family, Mover, Survey

_SUFFIXES: dict[Perm, str] = {(0, 2, 3, 1): "nhwc", (0, 3, 1, 2): "nchw"}


def rebuild(
    survey: Survey,
    families: list[Family],
    moves: Mapping[Mover, Perm],
    counts: Counter[str],
    name: str | None = None,
) -> None:
    """Permute these ops, and leave each family with only the transfers that it then needs."""
    edit = survey.edit
    with edit.step(name or _name_of_tidying(families[0]), raw=True) as outcome:
        made = _Rebuild(survey, families, moves).run()
    if outcome:
        counts.update(made)


def _name_of_tidying(family: Family) -> str:
    transfers = family.transfers.values()
    if any(is_identity(family.layouts[t.result]) and not is_identity(t.perm) for t in transfers):
        return "cancel_transfers"
    if any(is_identity(transfer.perm) for transfer in transfers):
        return "drop_identity_transfer"
    is_chain = any(transfer.source != family.root for transfer in transfers)
    return "compose_transfers" if is_chain else "merge_transfers"


def _suffix(perm: Perm) -> str:
    return _SUFFIXES.get(perm) or "t" + "".join(map(str, perm))


class _Rebuild:
    def __init__(self, survey: Survey, families: list[Family], moves: Mapping[Mover, Perm]) -> None:
        self.survey, self.edit, self.format_ops = survey, survey.edit, survey.format_ops
        self.families, self.moves = families, moves
        self.counts = Counter(sinks=len(moves))
        self.adapted: dict[tuple[Node, Perm, tuple[int, ...]], Node] = {}
        self.released: list[Node] = []
        self.fresh: list[Node] = []
        # A new transfer is spelled like an old one that did the same.
        self.spellings = {
            transfer.perm: self.edit.nodes[op]
            for family in families
            for op, transfer in family.transfers.items()
        }

    def run(self) -> Counter[str]:
        edit = self.edit
        types = {family: self._root_type(family) for family in self.families}
        for mover, perm in self.moves.items():
            self._adapt(mover, perm)
        for family in self.families:
            self._rebuild(family, types[family])
        for mover in self.moves:
            for var in mover.movable.inner:
                # A list of permuted values is another value than it was.
                new = edit.add_var(edit.nodes[var]["name"])
                self._move_producer(var, new)
                move_readers(edit, var, new)
                edit.remove_node(var)
        for var in self.released:
            if var in edit.nodes:
                edit.replacer.release(var)
        edit.replacer.fresh = self.fresh
        edit.replacer.type_fresh_values()
        return self.counts

    def _build(
        self, term: object, order: float, hint: str, origin: Origin | None, into: Node | None = None
    ) -> Node:
        var = build(self.edit, term, order, hint[:80], into, origin)
        self.fresh += self.edit.replacer.fresh
        return var

    def _root_type(self, family: Family) -> Type:
        known = self.edit.proved.declaration(self.edit, family.root) if self.moves else Type()
        fits = known.shape is None or len(known.shape) == len(family.layouts[family.root])
        return known if fits else Type(known.dtype)

    def _order(self, op: Node) -> float:
        return self.edit.nodes[op].get("order", 0)

    def _adapt(self, mover: Mover, perm: Perm) -> None:
        """Change an op's attributes, and the operands that belong to no family."""
        edit, op = self.edit, mover.movable.op
        signature = edit.signature(edit.nodes[op]["op"])
        changes = dict(mover.changes(perm) or {})
        for operand in mover.broadcasts:
            if not operand.stays(perm):
                changes |= self._broadcast(mover, operand, perm)
        attrs = {}
        for key, new in changes.items():
            if key in signature.operand_attrs:
                port = signature.input_port(key)
                self._feed((op, port), edit.dialect.operand(signature, key, new))
            elif isinstance(key, str):
                attrs[key] = new
            else:
                self._feed(key, new)
        data = edit.nodes[op]
        if (attrs := data["attrs"] | checked_attrs(signature, attrs)) != data["attrs"]:
            edit.set_data(op, data | {"attrs": attrs})

    def _feed(self, pin: Pin, term: object) -> None:
        edit, (op, port) = self.edit, pin
        old = edit.inputs(op).get(port)
        hint = edit.nodes[edit.results(op)[0] if old is None else old]["name"]
        new = self._build(term, self._order(op), hint, (op, edit.nodes[op]))
        if old is None:
            edit.link(new, op, port)
        elif old != new:
            move_input(edit, op, port, old, new)
            self.released.append(old)

    def _broadcast(self, mover: Mover, operand: Broadcast, perm: Perm) -> Changes:
        """Line an operand up with the axes that its own went to."""
        edit, (op, port), align = self.edit, operand.pin, mover.movable.align
        var, places = edit.inputs(op)[port], operand.places(perm)
        start = min(places)
        end = max(places) + 1 if align else len(perm)
        own_perm = tuple(sorted(range(len(places)), key=places.__getitem__))
        gaps = tuple(axis - start for axis in range(start, end) if axis not in places)
        key = (var, own_perm, gaps)
        if key not in self.adapted:
            term = self._lined_up(Value(edit, var), operand, own_perm, gaps, perm)
            hint = f"{edit.nodes[var]['name'][:80]}_{_suffix(perm)}"
            self.adapted[key] = self._build(term, self._order(op), hint, (op, edit.nodes[op]))
        changes: Changes = {operand.pin: Value(edit, self.adapted[key])}
        if align and len(places) < len(perm):
            changes[align] = start if end - start < len(perm) else -1
        return changes

    def _lined_up(
        self, value: Value, operand: Broadcast, own_perm: Perm, gaps: tuple[int, ...], perm: Perm
    ) -> object:
        """The operand with its axes permuted, and new axes of size 1 in the gaps."""
        if is_identity(own_perm) and not gaps:
            return value
        if operand.is_constant:
            return np.ascontiguousarray(np.expand_dims(value.value.transpose(own_perm), gaps))
        term: Term = value
        if operand.needs_transfer(perm):
            term = self.format_ops.transfer(value, own_perm)
            self.counts["saved"] -= 1
        elif not is_identity(own_perm):
            sizes = [n if type(n) is int else -1 for n in permuted(operand.shape, own_perm)]
            for gap in gaps:
                sizes.insert(gap, 1)
            return self.format_ops.reshape(value, sizes)
        return self.format_ops.unsqueeze(term, list(gaps)) if gaps else term

    def _rebuild(self, family: Family, root_type: Type) -> None:
        edit, root = self.edit, family.root
        wanted: list[tuple[Pin, Perm]] = []
        for mover, pin in family.readers:
            if mover in self.moves:
                wanted.append((pin, family.wanted(mover, pin, self.moves[mover])))
                edit.unlink(mover.follows[pin], *pin)
        made = family.layouts[root]
        if family.maker and family.maker in self.moves:
            made = family.maker.result_layout(self.moves[family.maker])
        holders, twins = self._holders(family, made, {layout for _, layout in wanted})
        order = min(map(self._order, (*family.transfers, *edit.pred[root])), default=0)
        if not family.transfers and not edit.pred[root]:
            order = min(self._order(op) for (op, _), _ in wanted)
        for layout in (made, *(layout for _, layout in wanted)):
            if layout not in holders:
                dtype, shape = root_type
                holders[layout] = edit.add_var(
                    f"{edit.nodes[root]['name'][:80]}_{_suffix(layout)}",
                    dtype=dtype,
                    shape=shape and permuted(shape, layout),
                )
        # A new transfer takes after the old one that made its value, or else after a neighbour.
        origins = {t.result: (op, edit.nodes[op]) for op, t in family.transfers.items()}
        near = (*family.transfers, *edit.pred[root], *(op for (op, _), _ in wanted))
        nearest = next(((op, edit.nodes[op]) for op in near), None)
        self._remove_transfers(family, holders, made)
        source = holders[made]
        if source != root:
            self._move_producer(root, source)
        for layout, var in holders.items():
            if var != source and not edit.pred[var]:
                perm = permuted(inverse(made), layout)
                term = self.format_ops.transfer(Value(edit, source), perm, self.spellings.get(perm))
                self._build(term, order, edit.nodes[var]["name"], origins.get(var, nearest), var)
                self.counts["saved"] -= 1
        for var in twins:
            holder = holders[family.layouts[var]]
            if var in edit.protected:
                copy_into(edit, holder, var, order, origins.get(var, nearest))
            else:
                move_readers(edit, var, holder)
        for (op, port), layout in wanted:
            edit.link(holders[layout], op, port)
        for var, layout in family.layouts.items():
            if holders.get(layout) != var and var not in edit.protected:
                edit.remove_node(var)

    def _holders(
        self, family: Family, made: Perm, wanted: set[Perm]
    ) -> tuple[dict[Perm, Node], list[Node]]:
        """The member that holds each layout from now on, and the others that are in use."""
        edit, root = self.edit, family.root
        used = [
            var
            for var in family.layouts
            if var in edit.protected or any(op not in family.transfers for op in edit.succ[var])
        ]
        needed = {made, *wanted, *(family.layouts[var] for var in used)}
        holders: dict[Perm, Node] = {}
        if family.maker not in self.moves and not self._can_rename(root):
            holders[made] = root
        for var in (*filter(edit.protected.__contains__, used), root, *used, *family.layouts):
            if family.layouts[var] in needed:
                holders.setdefault(family.layouts[var], var)
        return holders, [var for var in used if holders[family.layouts[var]] != var]

    def _can_rename(self, var: Node) -> bool:
        """Whether a value's producer may write a protected twin of it instead."""
        edit, op = self.edit, self.edit.producer(var)
        if op is None or "storage" in edit.nodes[var] or "blocks" in edit.nodes[op]:
            return False
        return edit.is_pure(op) and not self.survey.guards.is_dequantized(var)

    def _remove_transfers(self, family: Family, holders: dict[Perm, Node], made: Perm) -> None:
        """All but those that already make one holder from another."""
        edit = self.edit
        for op, (source, result, perm) in family.transfers.items():
            is_made = family.layouts[result] == made
            if is_made or any(holders.get(family.layouts[v]) != v for v in (source, result)):
                spare = [var for var in edit.succ[op] if var != result]
                for node in (op, *spare):
                    edit.remove_node(node)
                self.counts["saved"] += 1
                self.counts["pairs"] += is_made and not is_identity(perm)

    def _move_producer(self, old: Node, new: Node) -> None:
        ((op, ports),) = self.edit.pred[old].items()
        for port in ports:
            self.edit.unlink(op, old, port)
            self.edit.link(op, new, port)
