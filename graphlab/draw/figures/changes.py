"""Figures of what changed: one step, or the difference between two programs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from graphlab._built_in import BUILT_IN
from graphlab._support.formatting import counted, first_few
from graphlab.draw.panels import labels
from graphlab.draw.panels.neighborhood import COUNT_UP_TO, Neighborhood, in_order, is_op, ring
from graphlab.draw.panels.selection import check_count
from graphlab.draw.panels.value_types import follow_shapes
from graphlab.draw.scene import Figure, Panel, Role
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.edit.history import PastBlock
from graphlab.ir.edit.wide_rows import WideRow
from graphlab.ir.graph import AFTER
from graphlab.ir.weights import Tensor
from graphlab.rewrite.trace import Step

MAX_MARKS = 30  # on each side
_MAX_REWIRED = 6
_MAX_SURVIVORS = 2


@dataclass
class Side:
    """One block on one side of a change."""

    block: Block
    own: Role  # the role of the nodes that only this side has
    only_here: Collection[Node]
    changed: Collection[Node]
    twins: Mapping[Node, Node] | None = None  # ids on the other side; None if they are the same
    lines: dict[Node, tuple[str, ...]] = field(default_factory=dict)
    rewired: set[Node] = field(default_factory=set)  # changed only in what they read or write

    @cached_property
    def roles(self) -> dict[Node, Role]:
        marks: dict[Node, Role] = dict.fromkeys(self.changed, "changed")
        marks |= dict.fromkeys(self.only_here, self.own)
        here = in_order(self.block, (node for node in marks if node in self.block.nodes))
        return {node: marks[node] for node in here}

    def twin(self, node: Node) -> Node | None:
        return node if self.twins is None else self.twins.get(node)

    def twin_of_changed(self, node: Node) -> Node:
        """`twin` for a changed node, which is on both sides."""
        return node if self.twins is None else self.twins[node]

    def new_operands(self, op: Node, other: Side) -> list[Node]:
        """The values that a changed op reads on this side, where it reads others on that."""
        own, far = self.block, other.block
        if isinstance(row := own.pred[op], WideRow) and isinstance(own, PastBlock):
            times = sorted((own.time, cast(PastBlock, far).time))
            moved = dict.fromkeys(own.history.index.rewired(op, *times))
            return [v for v in moved if {*row.get(v, ())} - {AFTER, *far.pred[op].get(v, ())}]
        theirs = other.block.inputs(self.twin_of_changed(op))
        return [v for port, v in self.block.inputs(op).items() if self.twin(v) != theirs.get(port)]

    def marked(self, role: Role, kind: str) -> list[Node]:
        nodes = self.block.nodes
        return [n for n, mark in self.roles.items() if mark == role and nodes[n]["kind"] == kind]


def step_figure(step: Step, *, limit: int = MAX_MARKS, count_up_to: int = COUNT_UP_TO) -> Figure:
    """One rewrite, before and after. `limit` is the most changed nodes to draw on a side."""
    check_count("limit", limit)
    check_count("count_up_to", count_up_to)
    old, new = step.views()
    # What is built in keeps every value's type, so all its steps share one inference.
    if step.pass_name not in BUILT_IN["passes"] or not all(r.guarded for r in step.trace.rules):
        follow_shapes(old)
        follow_shapes(new)
    before = Side(old, "removed", step.removed, step.changed)
    after = Side(new, "added", step.added, step.changed)
    panels = change_panels(before, after, limit=limit, count_up_to=count_up_to)
    for panel, lines in zip(panels, _graph_changes(old, new)):
        panel.notes += lines
    if panels[0].boxes and not (panels[1].boxes or panels[1].notes):
        panels[1].notes.append("nothing takes its place")
    phrases = summary(before, after)
    if (verdict := step.trace.verdict) is not None:
        phrases.append(verdict.describe_step(step.index) or "")
    if not any(panel.boxes or panel.notes for panel in panels):
        phrases.insert(0, "the program is as it was")
    title = f"Step {step.index + 1:,} of {len(step.trace):,}: {step.rule}"
    return Figure(title, " · ".join(filter(None, phrases)), panels)


def change_panels(
    before: Side, after: Side, *, limit: int = MAX_MARKS, count_up_to: int = COUNT_UP_TO
) -> list[Panel]:
    """The two sides. An op that is context on one side is shown on the other too."""
    _compare(before, after)
    _compare(after, before)
    sides = (before, after), (after, before)
    chosen = [_choose(side, other, limit) for side, other in sides]
    survivors = _survivors(before, after)
    panels = []
    for (side, other), (focus, context), theirs in zip(sides, chosen, chosen[::-1]):
        context = [*context, *_counterparts(other, *theirs, side)]
        kept = [pair[side is after] for pair in survivors]
        focus = [*focus, *kept]
        context += (op for op in ring(side.block, kept) if side.roles.get(op) != side.own)
        near = Neighborhood(side.block, side.roles, focus, context, side.lines, count_up_to)
        panel = near.panel("before" if side is before else "after")
        panel.notes += _left_out(side, {node for box in panel.boxes for node in box.nodes})
        panels.append(panel)
    return panels


def _compare(side: Side, other: Side) -> None:
    """Work out what each changed node says about its change."""
    for node, role in list(side.roles.items()):
        twin = side.twin(node)
        if role != "changed" or twin not in other.block.nodes:
            continue
        data, theirs = side.block.nodes[node], other.block.nodes[twin]
        if data["kind"] == "var":
            mine, others = _own_tensor(data), _own_tensor(theirs)
            one_is_computed = bool(side.block.pred[node]) != bool(other.block.pred[twin])
            if one_is_computed and (mine is None) != (others is None):
                # A result that becomes a constant keeps its id, but to the eye it is a new weight.
                side.roles[node] = "context" if mine is None else side.own
            elif not labels.same_value(mine, others):
                side.lines[node] = (f"{'old' if side.own == 'removed' else 'new'} values",)
        elif phrases := _attribute_changes(side.block, data, theirs):
            side.lines[node] = labels.packed(phrases, 4)
        elif data["op"] == theirs["op"]:
            side.rewired.add(node)


def _own_tensor(data: NodeData) -> Tensor | None:
    return data.get("initial") if data.get("value") is None else data["value"]


def _attribute_changes(block: Block, data: NodeData, theirs: NodeData) -> list[str]:
    """This side's value of each attribute that differs, where a missing one has its default."""
    if data["attrs"] is theirs["attrs"]:
        return []
    defaults = block.signature(data["op"]).attrs
    mine, others = {**defaults, **data["attrs"]}, {**defaults, **theirs["attrs"]}
    return [
        f"no {name}" if mine.get(name) is None else f"{name} {labels.value_text(mine[name])}"
        for name in labels.differing(mine, others)
    ]


def _choose(side: Side, other: Side, limit: int) -> tuple[list[Node], list[Node]]:
    """The nodes to draw in full, and those around them."""
    block = side.block
    marked = [node for node, role in side.roles.items() if role != "context"]
    ops = [node for node in marked if is_op(block, node) and node not in side.rewired]
    # A constant op is a note beside its reader. The last ops are those nearest to what stays.
    ops = [op for op in ops if not _is_note(side, op)]
    values = [node for node in marked if not is_op(block, node) and _stands_alone(side, node)]
    constants = dict.fromkeys(op for op in ops if labels.is_literal(block, op))
    focus = [op for op in ops if op not in constants][-limit:]
    focus += [*constants, *values][: max(min(limit, 4), limit // 5)]  # these stand side by side
    near = dict.fromkeys(ring(block, focus))
    context = [op for op in near if op not in side.rewired and side.roles.get(op) != side.own]
    rewired = sorted(in_order(block, side.rewired), key=lambda op: op not in near)
    for op in rewired[:_MAX_REWIRED]:
        context += (op, *_origins(side, side.new_operands(op, other)[:_MAX_REWIRED]))
    return focus, context


def _survivors(before: Side, after: Side) -> list[tuple[Node, Node]]:
    """The ops and constants from elsewhere that take over readers, by their id on each side.

    Drawn in full beside what they replace, they show why the two are equal.
    """
    if not after.rewired:
        return []
    old, new = before.block, after.block
    rewired = in_order(new, after.rewired)[:_MAX_REWIRED]
    taken = [var for op in rewired for var in after.new_operands(op, before)]
    origins = _origins(after, taken[:_MAX_REWIRED])
    if not after.marked("added", "op"):  # an op that takes over an output is itself rewired
        for op in rewired:
            if [*map(after.twin, new.results(op))] != old.results(after.twin_of_changed(op)):
                origins.append(op)
    gone = before.marked("removed", "op")
    near = {node for op in gone for var in old.pred[op] for node in (var, *old.pred[var])}
    kinds = {old.nodes[op]["op"] for op in gone}
    pairs = [(after.twin(node), node) for node in dict.fromkeys(origins)]
    return [
        (twin, node)
        for twin, node in pairs
        if twin in old.nodes and twin not in near
        if node not in after.rewired or new.nodes[node]["op"] in kinds
    ][:_MAX_SURVIVORS]


def _is_note(side: Side, op: Node) -> bool:
    block = side.block
    if side.roles[op] != side.own or not labels.is_literal(block, op):
        return False
    (var,) = block.succ[op]
    return any(reader in side.roles for reader in block.succ[var])


def _origins(side: Side, values: Iterable[Node]) -> list[Node]:
    """What shows where these values come from: their producers, or they themselves."""
    found = []
    for var in values:
        producer = side.block.producer(var)
        origin = var if producer is None or labels.is_literal(side.block, producer) else producer
        if side.own not in map(side.roles.get, (origin, *side.block.pred[var])):
            found.append(origin)
    return found


def _counterparts(side: Side, focus: list[Node], context: list[Node], other: Side) -> list[Node]:
    """What the other side must show, so that one finds one's way from this side to that."""
    block = side.block

    def twins(nodes: Iterable[Node]) -> list[Node]:
        return [twin for node in nodes if (twin := side.twin(node)) in other.block.nodes]

    ops = [node for node in (*focus, *context) if is_op(block, node)]
    values = [n for n in focus if not is_op(block, n) and side.roles[n] == "changed"]
    results = [var for op in ops if side.roles.get(op) == side.own for var in block.succ[op]]
    kept = [var for var in twins(results[:MAX_MARKS]) if not is_op(other.block, var)]
    read = [var for var in kept if other.block.succ[var] or var in other.block.protected]
    return [*twins(ops), *twins(values), *_origins(other, read)]


def _stands_alone(side: Side, var: Node) -> bool:
    """Whether a marked value needs a box of its own, as no marked op shows it."""
    block = side.block
    if side.roles[var] == "changed":
        return not any(side.roles.get(op) == side.own for op in block.pred[var])
    if var in block.protected and not block.pred[var]:
        return True
    return not any(op in side.roles for op in (*block.pred[var], *block.succ[var]))


def _left_out(side: Side, shown: set[Node]) -> list[str]:
    notes = []
    for role in (side.own, "changed"):
        if ops := [op for op in side.marked(role, "op") if op not in shown]:
            types = labels.types_tally(side.block, ops)
            notes.append(f"not shown: {counted(len(ops), f'more {role} op')} ({types})")
        if weights := [var for var in _weights(side, role) if var not in shown]:
            notes.append(f"not shown: {counted(len(weights), f'more {role} weight')}")
    return notes


def _weights(side: Side, role: Role) -> list[Node]:
    nodes = side.block.nodes
    return [var for var in side.marked(role, "var") if _own_tensor(nodes[var]) is not None]


def summary(before: Side, after: Side) -> list[str]:
    """What a change comes to and where, as in "2 ops become 1" and "3 weights fewer"."""
    removed, added = len(before.marked("removed", "op")), len(after.marked("added", "op"))
    phrases = []
    lost, gained = len(_weights(before, "removed")), len(_weights(after, "added"))
    if removed and added:
        phrases.append(f"{counted(removed, 'op')} become{'s' * (removed == 1)} {added:,}")
    elif removed or added:
        phrases.append(f"{counted(removed or added, 'op')} {'removed' if removed else 'added'}")
    if changed := len(after.marked("changed", "op")) - len(after.rewired):
        phrases.append(f"{counted(changed, 'op')} changed")
    if after.rewired:
        phrases.append(f"{counted(len(after.rewired), 'op')} rewired")
    if lost != gained:
        amount = counted(abs(lost - gained), "weight")
        phrases.append(f"{amount} {'fewer' if lost > gained else 'more'}")
    elif lost:
        phrases.append(f"{counted(lost, 'weight')} replaced")
    if not phrases and (values := max(len(before.roles), len(after.roles))):
        phrases.append(f"{counted(values, 'value')} changed")
    return [*phrases, *filter(None, [_place(after.block)])]


def _place(block: Block) -> str:
    """Where a nested block lies, as in "in If › then_branch". Empty for the main graph."""
    path: list[str] = []
    while (parent := block.parent) is not None:
        graph = block.key if isinstance(block, PastBlock) else block.graph
        held, owner = parent.info.get("functions", {}), "function"
        if block.owner is not None and block.owner in parent.nodes:
            held = parent.nodes[block.owner]["blocks"]
            owner = f"{labels.op_title(parent, block.owner)} ›"
        name = next((name for name, child in held.items() if child is graph), "block")
        path.insert(0, f"{owner} {shorten(name)}")
        block = parent
    return f"in {' › '.join(path)}" if path else ""


def _graph_changes(old: Block, new: Block) -> tuple[list[str], list[str]]:
    """For each side, a line on each attribute of the graph that differs."""
    sides: tuple[list[str], list[str]] = [], []
    for name in () if old.info is new.info else {**old.info, **new.info}:
        if name == "next_id" or old.info.get(name) is new.info.get(name):
            continue
        entries = [_entries(block, name) for block in (old, new)]
        for lines, sign, mine, theirs in zip(sides, "−+", entries, entries[::-1]):
            if own := [entry for entry in mine if entry not in theirs]:
                lines.append(f"{sign} {name}: {first_few(own, 4)}")
    return sides


def _entries(block: Block, name: str) -> dict[str, None]:
    value: Any = block.info.get(name)
    if value is None:
        return {}
    if name in ("inputs", "outputs", "state"):
        texts = [block.nodes[var]["name"] for var in value]
    elif name == "functions":
        texts = value
    elif isinstance(value, dict):
        texts = [f"{key} {item!s:.200}" for key, item in value.items()]
    else:
        texts = [str(value)]
    return dict.fromkeys(shorten(text, 80) for text in texts)
