"""A panel of a few marked nodes and the ring of ops around them.

It reads only near the marks, so it costs the same in a model of any size.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import islice

from graphlab._support.formatting import counted
from graphlab.draw.panels import labels
from graphlab.draw.panels.labels import is_literal
from graphlab.draw.scene import Arrow, ArrowKind, Box, BoxKind, Panel, Role, key_of
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Adjacency, Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER
from graphlab.ir.schedule import ops_before, position

MAX_NEIGHBOURS = 4  # of one value or op
MAX_OPERANDS = 8
COUNT_UP_TO = 100


def is_op(block: Block, node: Node) -> bool:
    """Whether the node is an op of this block."""
    return node in block.nodes and block.nodes[node]["kind"] == "op"


def in_order(block: Block, nodes: Iterable[Node]) -> list[Node]:
    """Nodes in program order, whatever order a set gave them in."""
    return sorted(nodes, key=lambda node: (position(block.nodes, node), key_of(node)))


def ring(block: Block, nodes: Iterable[Node]) -> list[Node]:
    """The ops next to these ops and values; only a few of them where there are very many."""
    found: list[Node] = []
    for node in nodes:
        if is_op(block, node):
            before = (op for op in ops_before(block.pred, node) if not is_literal(block, op))
            found += islice(before, MAX_OPERANDS)
            after: list[Node] = []
            for other, keys in islice(block.succ[node].items(), MAX_OPERANDS):
                after += [other] if AFTER in keys else islice(block.succ[other], MAX_NEIGHBOURS)
            found += after[:MAX_OPERANDS]
        else:
            found += (*block.pred[node], *islice(block.succ[node], MAX_NEIGHBOURS))
    return found


def count_beyond(rows: Adjacency, start: list[Node], shown: Collection[Node], most: int) -> int:
    """How many ops that are not shown lie one way from `start`. It stops once past `most`."""
    seen: set[Node] = set()
    waiting = list(start)
    while waiting:
        for neighbour, keys in rows[waiting.pop()].items():
            for op in (neighbour,) if AFTER in keys else rows[neighbour]:
                if op not in seen and op not in shown:
                    seen.add(op)
                    waiting.append(op)
                    if len(seen) > most:
                        return len(seen)
    return len(seen)


class Excerpt:
    """Builds the panel. Ops in `focus` show their operands and results; the others are bare.

    `roles` marks ops and values, and `lines` gives some of them other text than their own.
    """

    def __init__(
        self,
        block: Block,
        roles: Mapping[Node, Role],
        focus: Collection[Node],
        context: Iterable[Node],
        lines: Mapping[Node, tuple[str, ...]] = {},
    ) -> None:
        self.block, self.roles, self.lines = block, roles, lines
        self.focus = set(focus)
        nodes = in_order(block, {node for node in (*focus, *context) if node in block.nodes})
        ops = [node for node in nodes if is_op(block, node)]
        # The box of an input or an output stands for the op that feeds or fetches it.
        self.ends = {op for op in ops if op not in roles and labels.is_end(block, op)}
        self.ops = dict.fromkeys(op for op in ops if op not in self.ends)
        fed = [
            var
            for op in ops
            if op in self.ends and not block.operands(op)
            for var in block.results(op)
        ]
        self.vars = dict.fromkeys([*(node for node in nodes if not is_op(block, node)), *fed])
        self.boxes: dict[str, Box] = {}
        self.arrows: list[Arrow] = []
        self._weights: dict[Node, dict[Node, str]] = defaultdict(dict)  # by reader, its slot

    def panel(self, title: str, count_up_to: int = COUNT_UP_TO) -> Panel:
        """The panel, with the ops above and below it counted up to a limit."""
        for op in self.ops:
            self._add_op(op)
        for var in self.vars:
            self._add_value(var)
        for op in self.ops:
            self._add_inputs(op)
            self._add_outputs(op)
        for var in self.vars:
            is_source = var in self.focus and self.block.producer(var) not in self.focus
            if is_source and (unseen := self._unseen_readers(var)):
                self._gap(f"out_{key_of(var)}", f"… {counted(unseen, 'more use')}", [var], False)
        self._add_weights()
        self._name_operands()
        self._drop_strays()
        self._add_gaps(count_up_to)
        return Panel(title, list(self.boxes.values()), self.arrows)

    def _add_op(self, op: Node) -> None:
        block = self.block
        lines = self.lines.get(op)
        if lines is None and op in self.focus:
            lines = self._details(op)
        title, role = labels.op_title(block, op), self.roles.get(op, "context")
        tooltip = labels.tooltip(block, op)
        box = Box(key_of(op), "op", title, lines or (), role, (op,), tooltip=tooltip)
        self.boxes[box.key] = box

    def _details(self, op: Node) -> tuple[str, ...]:
        block = self.block
        held = [shorten(name, 20) for name in block.nodes[op].get("blocks", ())]
        lines = labels.op_lines(block, op)
        return (*lines, f"holds {', '.join(held[:3])}") if held else lines

    def _add_value(self, var: Node) -> None:
        block, key = self.block, key_of(var)
        if key in self.boxes:
            return
        role, data = self.roles.get(var, "context"), block.nodes[var]
        kind: BoxKind = (
            "var" if block.pred[var].keys() - self.ends else "far" if "outer" in data else "input"
        )
        title, lines = shorten(data["name"]), (labels.type_text(block, var),)
        if var in block.protected:
            kind = "output"
        elif block.producer(var) not in self.ops and block.stored(var) is not None:
            slots = [labels.slot_of(block, var, op) for op in self.ops if op in block.succ[var]]
            kind, title, lines = "weight", labels.weight_lines(block, [var], [*slots, ""])[0], ("",)
        shown = tuple(filter(None, (*lines, *self.lines.get(var, ()))))
        tooltip = labels.tooltip(block, var)
        self.boxes[key] = Box(key, kind, title, shown, role, (var,), tooltip=tooltip)

    def _add_inputs(self, op: Node) -> None:
        block, hidden, drawn = self.block, 0, 0
        for source, keys in sorted(block.pred[op].items(), key=labels.port_order):
            if AFTER in keys:
                if source in self.ops:
                    label = labels.ordering_text(keys[AFTER])
                    self.arrows.append(Arrow(key_of(source), key_of(op), label, "after"))
                continue
            producer = block.producer(source)
            if source in self.vars:
                self._join(source, op, source, "", len(keys))
            elif producer in self.ops:
                is_near = any(n in self.focus or n in self.roles for n in (op, producer))
                label = labels.type_text(block, source) if is_near else ""
                self._join(producer, op, source, label, len(keys))
            elif op not in self.focus and self.roles.get(source, "context") == "context":
                continue
            elif block.stored(source) is not None:
                self._weights[source][op] = labels.slot_name(block, op, next(iter(keys)))
            elif producer is None and drawn < MAX_OPERANDS:
                drawn += 1
                self._add_value(source)
                self._join(source, op, source, "", len(keys))
            else:
                hidden += 1
        if hidden and op in self.focus:
            self._gap(f"in_{key_of(op)}", f"… {counted(hidden, 'more input')}", [op], above=True)

    def _add_outputs(self, op: Node) -> None:
        block, hidden, drawn = self.block, 0, 0
        for var, keys in block.succ[op].items():
            if AFTER in keys:
                continue
            is_near = op in self.focus or op in self.roles
            if var in self.vars or (is_near and var in block.protected and drawn < MAX_OPERANDS):
                drawn += 1
                self._add_value(var)
                self._join(op, var, var, "")
            elif var in block.protected:
                hidden += 1
            if op in self.focus:
                hidden += self._unseen_readers(var)
        if hidden and op in self.focus:
            self._gap(f"out_{key_of(op)}", f"… {counted(hidden, 'more use')}", [op], above=False)

    def _unseen_readers(self, var: Node) -> int:
        readers = self.block.succ[var]
        return len(readers) - sum(other in readers for other in (*self.ops, *self.ends))

    def _join(self, source: Node, target: Node, var: Node, label: str, times: int = 1) -> None:
        is_side = self.boxes[key_of(source)].kind == "weight" or (
            source in self.ops and is_literal(self.block, source)
        )
        label = labels.with_times("" if is_side else label, times)
        kind: ArrowKind = "operand" if is_side else "data"
        self.arrows.append(Arrow(key_of(source), key_of(target), label, kind, nodes=(var,)))

    def _add_weights(self) -> None:
        """One note for all weights that have the same readers and the same role."""
        block = self.block
        notes: dict[tuple[Role, tuple[Node, ...]], list[Node]] = defaultdict(list)
        for var, readers in self._weights.items():
            marks = (self.roles[node] for node in (*block.pred[var], var) if node in self.roles)
            role: Role = next(marks, "context")
            notes[role, tuple(readers)].append(var)
        for (role, ops), weights in notes.items():
            slots = [self._weights[var][ops[0]] for var in weights]
            stating = [op for var in weights for op in block.pred[var] if op in self.roles]
            title, *lines = labels.weight_lines(block, weights, slots, stating)
            names = "\n".join(labels.tooltip(block, var) for var in weights[:20])
            key = key_of(weights[0])
            box = Box(key, "weight", title, tuple(lines), role, (*weights, *stating), tooltip=names)
            self.boxes[key] = box
            self.arrows += (Arrow(key, key_of(op), "", "operand", nodes=(*weights,)) for op in ops)

    def _name_operands(self) -> None:
        """Layout puts edges in any order, so `Sub(a, b)` would look like `Sub(b, a)`."""
        entering: dict[str, list[int]] = defaultdict(list)
        for at, arrow in enumerate(self.arrows):
            if arrow.nodes:
                entering[arrow.target].append(at)
        for op in self.ops:
            places = entering[key_of(op)]
            if self.roles.get(op) not in ("removed", "added", "changed") or len(places) < 2:
                continue
            names = labels.operand_names(self.block, op)
            for at in places:
                arrow = self.arrows[at]
                if own := ", ".join(name for var in arrow.nodes for name in names.get(var, ())):
                    label = ": ".join(filter(None, (shorten(own, 28), arrow.label)))
                    self.arrows[at] = replace(arrow, label=label)

    def _drop_strays(self) -> None:
        """Context that touches nothing here only distracts, unless there is nothing else."""
        joined = {end for arrow in self.arrows for end in (arrow.source, arrow.target)}
        if joined:
            for op in [op for op in self.ops if key_of(op) not in joined and op not in self.roles]:
                del self.ops[op], self.boxes[key_of(op)]

    def _add_gaps(self, most: int) -> None:
        """Count what lies beyond the ops at the top and at the bottom."""
        main = [(a.source, a.target) for a in self.arrows if a.kind != "operand"]
        weighted = {arrow.target for arrow in self.arrows if arrow.kind == "operand"}
        marked = {key for key, box in self.boxes.items() if box.role != "context"}
        for word, rows, edges in (
            ("above", self.block.pred, [edge[::-1] for edge in main]),
            ("below", self.block.succ, main),
        ):
            inner = {near for near, _ in edges}
            reached = marked | {far for near, far in edges if near in marked}
            rim = [op for op in self.ops if key_of(op) not in inner and op not in self.focus]
            rim = [op for op in rim if key_of(op) in reached] or rim
            rim = [op for op in rim if count_beyond(rows, [op], self.ops, 0)]
            if word == "above" and len(rim) > 1:  # these would cross the edges of the weights
                rim = [op for op in rim if key_of(op) not in weighted]
            if rim:
                count = count_beyond(rows, rim, self.ops, most)
                amount = f"over {most:,} ops" if count > most else counted(count, "op")
                self._gap(word, f"… {amount} {word}", rim, above=word == "above")

    def _gap(self, key: str, text: str, ops: list[Node], above: bool) -> None:
        self.boxes[key] = Box(key, "gap", text, role="context")
        for op in map(key_of, ops):
            self.arrows.append(Arrow(key, op, "", "gap") if above else Arrow(op, key, "", "gap"))
