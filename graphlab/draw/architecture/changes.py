"""Where in a program a run or a diff changes something."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from graphlab._support.formatting import counted
from graphlab.analysis.diff import Diff
from graphlab.draw.panels.selection import ops_at
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ir.schedule import ops_before
from graphlab.rewrite.trace import Trace


class Changes(NamedTuple):
    """The earlier program, and at each of its ops how many went (−), came (+) or changed (~)."""

    program: Graph
    at: Mapping[Node, Counter[str]]
    title: str
    summary: str


def changes_of(subject: Trace | Diff) -> Changes:
    """What a run or a diff comes to, op by op."""
    changed: Iterable[Node]
    if isinstance(subject, Diff):
        (old, new), changed = subject.views(), subject.changed
        back = {after: before for before, after in subject.pairs.items()}
        title, summary = "Differences" if subject else "No differences", subject.summary()
    else:
        old, new = Block(subject.source), Block(subject.result)
        changed = {node for step in subject for node in step.changed}
        back = {node: node for node in old.homes().keys() & new.homes().keys()}
        title = ", ".join(list(dict.fromkeys(step.pass_name for step in subject))[:5]) or "No steps"
        summary = counted(len(subject), "step")
    homes, kept = old.homes(), set(back.values())
    at: dict[Node, Counter[str]] = defaultdict(Counter)
    for node, block in homes.items():
        if "op" in block.nodes[node] and node not in kept:
            at[node]["−"] = 1
    for node in kept.intersection(changed):
        for op in kept.intersection(ops_at(homes[node], node)):
            at[op]["~"] = 1
    for block in new.walk():
        for op in _places_of_added(block, back, homes):
            at[op]["+"] += 1
    if isinstance(subject, Trace):
        total = sum(at.values(), Counter[str]())
        summary += f" · {counted(total['−'], 'op')} removed, {total['+']:,} added"
    return Changes(old.graph, at, title, summary)


def _places_of_added(
    block: Block, back: Mapping[Node, Node], homes: Mapping[Node, Block]
) -> list[Node]:
    """For each new op, the old one that made its result, or else an old one next to it."""
    added = [op for op in block.ops() if op not in back]
    place: dict[Node, Node] = {}
    for op in reversed(added):
        results = (back[var] for var in block.succ[op] if var in back)
        makers = [p for var in results for p in homes[var].pred[var] if "op" in homes[p].nodes[p]]
        readers = (back.get(r, place.get(r)) for r in ops_before(block.succ, op))
        if (found := next((n for n in (*makers, *readers) if n is not None), None)) is not None:
            place[op] = found
    for op in added:
        writers = (back.get(p, place.get(p)) for p in ops_before(block.pred, op))
        if (found := next((n for n in writers if n is not None), None)) is not None:
            place.setdefault(op, found)
    anywhere = next((node for node, home in homes.items() if "op" in home.nodes[node]), None)
    return [] if anywhere is None else [place.get(op, anywhere) for op in added]
