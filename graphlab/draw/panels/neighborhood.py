"""A panel of a few marked nodes and the ring of ops around them.

It reads only near the marks, so it costs the same in a model of any size.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from graphlab._support.formatting import counted
from graphlab.draw.panels import labels
from graphlab.draw.panels.builder import PanelBuilder
from graphlab.draw.panels.labels import is_literal
from graphlab.draw.panels.purposes import purpose_of
from graphlab.draw.panels.selection import ops_beyond
from graphlab.draw.scene import Box, BoxKind, Role, key_of
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Neighbours, Node
from graphlab.ir.block import Block
from graphlab.ir.edit.wide_rows import first_edges
from graphlab.ir.graph import AFTER
from graphlab.ir.schedule import ops_before, position

MAX_NEIGHBOURS = 4  # of one value or op
MAX_OPERANDS = 8
COUNT_UP_TO = 100
_WIDE = 32  # operands


def is_op(block: Block, node: Node) -> bool:
    """Whether the node is an op of this block."""
    return node in block.nodes and block.nodes[node]["kind"] == "op"


def in_order(block: Block, nodes: Iterable[Node]) -> list[Node]:
    """Nodes in program order, whatever order a set gave them in."""
    if len(listed := list(nodes)) > 1:
        listed.sort(key=lambda node: (position(block.nodes, node), key_of(node)))
    return listed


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


class Neighborhood(PanelBuilder):
    """Ops in `focus` show their operands and results; those of the `context` are bare.

    `roles` marks ops and values, and `lines` gives some of them other text than their own.
    """

    usual_role = "context"
    max_ends = MAX_OPERANDS
    bundles_edges = False

    def __init__(
        self,
        block: Block,
        roles: Mapping[Node, Role],
        focus: Collection[Node],
        context: Iterable[Node],
        lines: Mapping[Node, tuple[str, ...]] = {},
        count_up_to: int = COUNT_UP_TO,
    ) -> None:
        super().__init__(roles)
        self.block, self.lines, self.focus = block, lines, set(focus)
        nodes = in_order(block, filter(block.nodes.__contains__, {*focus, *context}))
        ops = [node for node in nodes if "op" in block.nodes[node]]
        self.ends = {op for op in ops if op not in roles and labels.is_end(block, op)}
        self.bare = set(ops) - self.focus
        values = [node for node in nodes if "op" not in block.nodes[node]]
        for op in ops:
            if op not in self.ends:
                self.add_op(block, op, self._details(op))
            elif not block.operands(op):
                values += block.results(op)
        self.values = set(values)
        for var in values:
            self.add_value(block, var, "var")
            if var in self.focus and block.producer(var) not in self.focus:
                self.count_readers(block, var, key_of(var))
        readers: dict[Node, dict[Node, str]] = defaultdict(dict)  # of each weight, with its slot
        for op in self.homes:
            for var, slot in self.join_inputs(block, op).items():
                readers[var][op] = slot
            self.join_outputs(block, op)
        self.add_arrows()
        self._add_weights(readers)
        # Layout puts edges in any order, so `Sub(a, b)` would look like `Sub(b, a)`.
        entering = Counter(arrow.target for arrow in self.arrows if arrow.nodes)
        for op, key in self.homes.items():
            if roles.get(op) in ("removed", "added", "changed") and entering[key] > 1:
                self.name_operands(op, labels.operand_names(block, op, self.sources(block, op)))
        self._drop_strays()
        self._count_beyond(count_up_to)

    def sources(self, block: Block, op: Node) -> Neighbours:
        """Of a very wide op, its first operands and those in the picture. The rest are counted."""
        row = block.pred[op]
        if len(row) <= _WIDE:
            return row
        made = (var for placed in self.homes for var in islice(block.succ[placed], _WIDE))
        first = first_edges(row, _WIDE)
        near = (*first, *made, *self.values, *self.homes)
        shown = {node: row[node] for node in near if node in row}
        if op not in self.bare and len(shown) < len(row):
            self._hidden[self.homes[op], "more input"][op] = len(row) - len(shown)
        return shown

    def name_operands(self, op: Node, names: Mapping[Node, list[str]]) -> None:
        """Write what an op calls its operands on the arrows that bring them."""
        for arrow in self.arrows if names else ():
            own = [name for var in arrow.nodes for name in names.get(var, ())]
            if own and arrow.target == key_of(op):
                label = ": ".join(filter(None, (shorten(", ".join(own), 28), arrow.label)))
                arrow.label = label

    def value_text(self, block: Block, var: Node, kind: BoxKind) -> tuple[BoxKind, list[str]]:
        data, more = block.nodes[var], self.lines.get(var, ())
        if var in block.protected:
            kind = "output"
        elif block.producer(var) not in self.homes and block.stored(var) is not None:
            reads = ((op, port) for op in self.homes for port in block.pred[op].get(var, ()))
            slot = next((labels.slot_name(block, *read) for read in reads), "")
            return "weight", [*labels.weight_lines(block, [var], [slot]), *more]
        elif block.pred[var].keys() <= self.ends:
            kind = "far" if "outer" in data else "input"
        return kind, [shorten(data["name"]), labels.type_text(block, var), *more]

    def edge_label(self, block: Block, var: Node, source: Box, target: Box) -> str:
        ops = source.nodes[0], target.nodes[0]
        is_near = any(op in self.focus or op in self.roles for op in ops)
        return labels.type_text(block, var) if is_near and not is_literal(block, ops[0]) else ""

    def is_side(self, block: Block, op: Node) -> bool:
        return is_literal(block, op)

    def _details(self, op: Node) -> tuple[str, ...]:
        if op in self.lines:
            return self.lines[op]
        if op in self.bare:
            return tuple(filter(None, [purpose_of(self.block, op)]))
        held = [shorten(name, 20) for name in self.block.nodes[op].get("blocks", ())]
        lines = labels.op_lines(self.block, op)
        return (*lines, f"holds {', '.join(held[:3])}") if held else lines

    def _add_weights(self, readers: dict[Node, dict[Node, str]]) -> None:
        """One note for all weights that have the same readers and the same role."""
        block = self.block
        notes: dict[tuple[Role, tuple[Node, ...]], dict[Node, str]] = defaultdict(dict)
        for var, slots in readers.items():
            role = self.role_of((*block.pred[var], var))
            notes[role, tuple(slots)][var] = next(iter(slots.values()))
        for (_, ops), slots in notes.items():
            stating = [op for var in slots for op in block.pred[var] if op in self.roles]
            self.add_note(block, key_of(next(iter(slots))), slots, ops, stating)

    def _drop_strays(self) -> None:
        """Context that touches nothing here only distracts, unless there is nothing else."""
        joined = {end for arrow in self.arrows for end in (arrow.source, arrow.target)}
        for op, key in list(self.homes.items()):
            if joined and key not in joined and op not in self.roles:
                del self.homes[op], self.boxes[key]

    def _count_beyond(self, most: int) -> None:
        """Count what lies beyond the ops at the top and at the bottom."""
        homes = self.homes
        main = [(a.source, a.target) for a in self.arrows if a.kind != "operand"]
        weighted = {arrow.target for arrow in self.arrows if arrow.kind == "operand"}
        marked = {key for key, box in self.boxes.items() if box.role != "context"}
        for word, rows, edges in (
            ("above", self.block.pred, [edge[::-1] for edge in main]),
            ("below", self.block.succ, main),
        ):
            inner = {near for near, _ in edges}
            reached = marked | {far for near, far in edges if near in marked}
            rim = [op for op, key in homes.items() if key not in inner and op not in self.focus]
            rim = [op for op in rim if homes[op] in reached] or rim
            if len(rim) > 1:
                rim = [op for op in rim if ops_beyond(rows, [op], homes, 0)]
            if word == "above" and len(rim) > 1:  # these would cross the edges of the weights
                rim = [op for op in rim if homes[op] not in weighted]
            if count := len(ops_beyond(rows, rim, homes, most)):
                amount = f"over {most:,} ops" if count > most else counted(count, "op")
                self.add_gap(word, f"{amount} {word}", [*map(key_of, rim)], word == "above")
