"""Figures of many changes: a whole pass or run, and the difference between two programs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import SupportsIndex

import networkx as nx

from graphlab._support.formatting import counted
from graphlab.analysis.diff import Diff
from graphlab.draw.figures.architecture import ArchitectureView, is_large
from graphlab.draw.figures.changes import MAX_MARKS, Side, change_panels, step_figure, summary
from graphlab.draw.panels.labels import is_literal
from graphlab.draw.panels.neighborhood import in_order, is_op
from graphlab.draw.panels.selection import check_count
from graphlab.draw.scene import Figure, Panel, key_of
from graphlab.draw.text import shorten, tally
from graphlab.errors import GraphlabError, nearest_or_all
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.rewrite.trace import Step, Trace

MAX_GROUPS = 12
_MAX_PLACES_AFTER_SUMMARY = 4

_Types = tuple[str, ...]


def trace_figure(trace: Trace, *, pass_name: str | None = None, limit: int = MAX_GROUPS) -> Figure:
    """A run, or one pass of it. Steps that swap the same op types are shown once, and counted."""
    check_count("limit", limit)
    steps = [step for step in trace if pass_name in (None, step.pass_name)]
    if pass_name is not None and not steps:
        known = dict.fromkeys(step.pass_name for step in trace)
        hint = nearest_or_all(pass_name, known)
        raise GraphlabError(f"no step of this trace is from a pass {pass_name!r}{hint}")
    alike: dict[tuple[str, _Types, _Types], list[Step]] = defaultdict(list)
    growth = 0
    for step in steps:
        old, new = step.views()
        alike[step.rule, _op_types(old, step.removed), _op_types(new, step.added)].append(step)
        growth += sum(is_op(new, n) for n in step.added) - sum(is_op(old, n) for n in step.removed)
    names = list(dict.fromkeys(step.pass_name for step in steps))
    title = ", ".join(names[:5]) + ", …" * (len(names) > 5)
    rules = counted(len({step.rule for step in steps}), "rule")
    change = f"{counted(abs(growth), 'op')} {'fewer' if growth < 0 else 'more'}"
    subtitle = f"{counted(len(steps), 'step')} by {rules} · {change if growth else 'as many ops'}"
    figure = Figure(title or "No steps", subtitle if steps else "the program is as it was")
    groups = _every_rule_first(_merged(alike))
    totals = Counter(step.rule for step in steps)
    for group in sorted(groups[:limit], key=lambda group: group[0].index):
        example, first = step_figure(group[0], limit=12), f"step {group[0].index + 1:,}"
        total = totals[group[0].rule]
        share = f" × {len(group):,}" + f" of {total:,}" * (len(group) < total)
        example.title = group[0].rule + share * (total > 1)
        example.subtitle = f"{first}{', the first of them' * (len(group) > 1)}: {example.subtitle}"
        figure.parts.append(example)
    if hidden := [step.rule for group in groups[limit:] for step in group]:
        figure.notes.append(f"not shown: {counted(len(hidden), 'step')} ({tally(hidden, 8)})")
    figure.notes += trace.notes[:5]
    return figure


def chosen_steps(trace: Trace, wanted: Iterable[int] | slice | None, most: int) -> list[Step]:
    """The steps that are `wanted`, by index. By default all, or `most` of a longer trace.

    Those are the first wrong step, the first step of each rule, and others spread evenly.
    """
    if isinstance(wanted, slice):
        return trace[wanted]
    if wanted is not None:
        indices = list(wanted) if isinstance(wanted, Iterable) else [wanted]
        if not all(isinstance(index, SupportsIndex) for index in indices):
            raise GraphlabError(f"steps= takes the indices of steps, not {wanted!r}")
        return [trace[index] for index in indices]
    if len(trace) <= most:
        return list(trace)
    firsts: dict[str, int] = {}
    for step in trace:
        firsts.setdefault(step.rule, step.index)
    wrong = None if trace.verdict is None else trace.verdict.step
    needed = list(dict.fromkeys([*([] if wrong is None else [wrong]), *firsts.values()]))[:most]
    room = most - len(needed)
    spread = ((len(trace) - 1) * (number + 1) // room for number in range(room))
    return [trace[index] for index in sorted({*needed, *spread})]


def _op_types(block: Block, nodes: Iterable[Node]) -> _Types:
    """Constant ops do not count: a shared one goes only with the last step that reads it."""
    ops = (node for node in nodes if is_op(block, node) and not is_literal(block, node))
    return tuple(sorted(block.nodes[op]["op"] for op in ops))


def _merged(alike: Mapping[tuple[str, _Types, _Types], list[Step]]) -> list[list[Step]]:
    """Of a rule's equal rewrites, the last also removes the ops that all of them read."""
    groups: list[list[Step]] = []
    usual: dict[tuple[str, _Types], tuple[Counter[str], list[Step]]] = {}
    for (rule, removed, added), steps in sorted(alike.items(), key=lambda item: -len(item[1])):
        types, group = usual.setdefault((rule, added), (Counter(removed), steps))
        if steps[0].definition and types and types < Counter(removed):
            group += steps
            group.sort(key=lambda step: step.index)
        else:
            groups.append(steps)
    return groups


def _every_rule_first(groups: list[list[Step]]) -> list[list[Step]]:
    """The largest group of each rule, then the second largest of each, and so on."""
    seen: Counter[str] = Counter()

    def turn(group: list[Step]) -> int:
        seen[group[0].rule] += 1
        return seen[group[0].rule]

    return sorted(sorted(groups, key=len, reverse=True), key=turn)


def diff_figure(diff: Diff, *, limit: int | None = None) -> Figure:
    """Each place where two programs differ. Places that differ alike are shown once.

    For large programs, the architecture comes first, and says which modules differ.
    """
    has_summary = bool(diff) and is_large(diff.a)
    if limit is None:
        limit = _MAX_PLACES_AFTER_SUMMARY if has_summary else MAX_GROUPS
    check_count("limit", limit)
    back = {new: old for old, new in diff.pairs.items()}
    alike: dict[object, list[tuple[Side, Side]]] = defaultdict(list)
    for sides in _places(diff, back):
        ops = [
            sorted((role, side.block.nodes[n].get("op", "")) for n, role in side.roles.items())
            for side in sides
        ]
        aspects = {line.split(":")[0] for node in sides[0].changed for line in diff.details[node]}
        alike[repr((ops, sorted(aspects)))].append(sides)
    groups = sorted(alike.values(), key=_interest, reverse=True)
    figure = Figure("Differences" if diff else "No differences", diff.summary() if diff else "")
    if has_summary:
        figure = ArchitectureView(diff).figure()
    for (before, after), *others in groups[:limit]:
        panels = change_panels(before, after, limit=8 if has_summary else MAX_MARKS)
        _take_keys(panels[1], back)
        panels = [panel for panel in panels if panel.boxes or panel.notes]
        title = " · ".join(summary(before, after))
        subtitle = f"and {counted(len(others), 'more place')} like it" if others else ""
        notes = [
            f"{shorten(before.block.describe(node), 70)}: {'; '.join(diff.details[node][:3])}"
            for node in in_order(before.block, before.changed)
            if node not in before.rewired  # the edges show that
        ]
        figure.parts.append(Figure(title, subtitle, panels, notes=notes[:4]))
    if hidden := sum(map(len, groups[limit:])):
        figure.notes.append(f"not shown: {counted(hidden, 'more place')}; print the diff for all")
    return figure


def _interest(places: list[tuple[Side, Side]]) -> int:
    """How many ops these places change, leaving aside those that only state a constant."""
    return sum(len(_op_types(side.block, side.roles)) for sides in places for side in sides)


def _places(diff: Diff, back: Mapping[Node, Node]) -> Iterator[tuple[Side, Side]]:
    """The differences, in groups that touch each other in either program."""
    homes = [root.homes() for root in diff.views()]
    changed = [diff.changed, {diff.pairs[node] for node in diff.changed}]
    marked = [diff.removed | changed[0], diff.added | changed[1]]

    def name(side: int, node: Node) -> tuple[int, Node]:
        return (0, back[node]) if side and node in back else (side, node)

    touching: nx.Graph[tuple[int, Node]] = nx.Graph()
    for side in (0, 1):
        for node, block in homes[side].items():
            if node not in marked[side]:
                continue
            touching.add_node(name(side, node))
            if _is_shared(block, node):
                continue
            tied = [n for n in block.pred[node] if n in marked[side] and not _is_shared(block, n)]
            # An op's result stays in most rewrites, and ties what went to what came.
            tied += (n for n in block.succ[node] if n in marked[side] or is_op(block, node))
            touching.add_edges_from((name(side, node), name(side, n)) for n in tied)
    rank = {node: index for index, node in enumerate(touching)}
    for group in nx.connected_components(touching):
        members = sorted(group, key=rank.__getitem__)
        old = [node for side, node in members if not side]
        twins = (node if side else diff.pairs.get(node) for side, node in members)
        new = [node for node in twins if node is not None]
        first = homes[0][old[0]] if old else _twin_block(homes[1][new[0]], back, homes[0])
        second = homes[1][new[0]] if new else _twin_block(first, diff.pairs, homes[1])
        yield (
            Side(first, "removed", diff.removed & {*old}, changed[0] & {*old}, diff.pairs),
            Side(second, "added", diff.added & {*new}, changed[1] & {*new}, back),
        )


def _is_shared(block: Block, node: Node) -> bool:
    return not is_op(block, node) and len(block.succ[node]) > 4


def _twin_block(block: Block, twins: Mapping[Node, Node], homes: Mapping[Node, Block]) -> Block:
    """The other program's block in which this one's nodes are, or else its main graph."""
    twin = next((twins[node] for node in block.nodes if node in twins), None)
    return next(iter(homes.values())).root if twin is None else homes[twin]


def _take_keys(panel: Panel, twins: Mapping[Node, Node]) -> None:
    """Put each box under the key of its twin, or under a key that no twin has."""
    keys = {box.key: box.key for box in panel.boxes}
    for key, node in ((box.key, box.nodes[0]) for box in panel.boxes if box.nodes):
        keys[key] = key_of(twins[node]) if node in twins else f"{key}b"
    panel.boxes = [replace(box, key=keys[box.key]) for box in panel.boxes]
    panel.arrows = [replace(a, source=keys[a.source], target=keys[a.target]) for a in panel.arrows]
