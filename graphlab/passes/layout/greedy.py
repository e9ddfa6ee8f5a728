"""The step-by-step walk: sink transfers through one op at a time, and cancel those that meet."""

from __future__ import annotations

from collections import Counter

from graphlab.ir.adjacency import Node
from graphlab.ops.perms import identity, inverse, is_identity, permuted
from graphlab.passes.layout.rebuild import rebuild
from graphlab.passes.layout.regions import Family, Mover, Survey, Transfer


def walk_block(survey: Survey, _: list[Node], counts: Counter[str]) -> None:
    """One sweep in program order is enough, as a transfer only ever moves towards later ops."""
    edit = survey.edit
    for op in edit.ops():
        if op not in edit.nodes:
            continue
        if transfer := survey.transfer(op):
            if is_identity(transfer.perm):
                rebuild(survey, [_chain((op, transfer))], {}, counts)
            elif before := _sole_transfer(survey, transfer.source):
                rebuild(survey, [_chain(before, (op, transfer))], {}, counts)
        elif any(_transfer_before(survey, var) for var in edit.inputs(op).values()):
            survey.movers.clear()
            if mover := survey.mover(op):
                _sink(survey, mover, counts)


def _transfer_before(survey: Survey, var: Node) -> tuple[Node, Transfer] | None:
    op = survey.edit.producer(var)
    return (op, transfer) if op is not None and (transfer := survey.transfer(op)) else None


def _sole_transfer(survey: Survey, var: Node) -> tuple[Node, Transfer] | None:
    """The transfer that makes a value, if that has exactly one use."""
    readers = survey.edit.succ[var]
    if var in survey.edit.protected or len(readers) > 1 or len(*readers.values()) > 1:
        return None
    return _transfer_before(survey, var)


def _chain(*links: tuple[Node, Transfer]) -> Family:
    first = links[0][1]
    family = Family(first.source, {first.source: identity(len(first.perm))}, dict(links))
    for _, transfer in links:
        family.layouts[transfer.result] = permuted(family.layouts[transfer.source], transfer.perm)
    return family


def _sink(survey: Survey, mover: Mover, counts: Counter[str]) -> None:
    families, perms = [], set()
    for pin, var in mover.follows.items():
        if (before := _sole_transfer(survey, var)) is None:
            return
        families.append(_chain(before))
        families[-1].readers.append((mover, pin))
        perms.add(inverse(before[1].perm))
    if len(perms) != 1 or mover.changes(perm := perms.pop()) is None:
        return
    layout = mover.result_layout(perm)
    needed = 0 if is_identity(layout) else sum(map(survey.is_used, mover.results.values()))
    if needed + mover.extra_transfers(perm) > len(families):
        return
    for result in mover.results.values():
        survey.ranks[result] = len(layout)
        families.append(Family(result, {result: identity(len(layout))}, maker=mover))
    rebuild(survey, families, {mover: perm}, counts, "sink_transfer")
