"""Builds the panel of a block: its ops, folds and nested blocks, and the edges between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphlab._support.formatting import counted
from graphlab.draw.figures.coloring import Coloring
from graphlab.draw.layout.columns import in_columns
from graphlab.draw.panels import labels
from graphlab.draw.panels.edges import Placement, Wiring
from graphlab.draw.panels.repeats import (
    Item,
    Repeat,
    Sources,
    common_name,
    fold_repeats,
    shown_size,
)
from graphlab.draw.panels.sections import Section, in_sections
from graphlab.draw.panels.shape_ops import find_asides
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.scene import Box, Cluster, Panel, Role, key_of
from graphlab.draw.style import WEIGHTED
from graphlab.draw.text import shorten, tally
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, Shape

FOLD_STATES = ("closed", "first", "open")
_FEWEST_OPS_TO_FOLD = 24
_FEWEST_OPS_WITH_ASIDES = 60
_DEEPEST_BLOCK = 8


@dataclass
class Settings:
    """The options of one figure, and what its panels have used up and left out so far."""

    vars: bool
    names: bool
    fold: bool | str
    folds: Mapping[str, str]
    room: int  # how many more ops may be drawn
    coloring: Coloring
    groups: Mapping[Node, str]
    highlight: set[Node]
    group_colors: Mapping[str, str] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def is_plain(self) -> bool:
        """Whether no option gives colour a meaning."""
        return not (self.groups or self.highlight or self.coloring.values or self.coloring.name)

    def remarks(self) -> list[str]:
        """What the reader must know to take the picture at its word."""
        texts = {
            "repeats": "A block marked × stands for that many copies, which may differ in weights.",
            "sections": "Too many ops to draw. See a part with around= or between=, or set limit=.",
            "constants": "Shown as values in their readers: {}.",
            "asides": "Shown as “via” in their readers: {} on shapes and weights alone.",
            "ends": "Shown as inputs and outputs: {}.",
            "shapes": "An edge with no label has the same shape as those before it.",
            "orderings": "Not shown: {} that other edges imply.",
            "far": "↓ and ↑ mark the two ends of an edge that is too long to draw.",
        }
        nouns = {
            "constants": "constant op",
            "asides": "op",
            "orderings": "ordering edge",
            "ends": "feed or fetch op",
        }
        return [
            text.format(counted(self.left_out[topic], nouns.get(topic, "")))
            for topic, text in texts.items()
            if self.left_out[topic]
        ]


class Overview:
    """Places each op in a box. `Wiring` then joins the boxes."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.placed = Placement()
        self._served: dict[Node, list[Node]] = {}  # for an op, the asides that its box stands for
        self._with_notes = settings.vars or settings.names

    def panels(self, block: Block, only: Collection[Node] | None, columns: int = 1) -> list[Panel]:
        """A block, or only some of its ops, as one panel for each column."""
        self._add_block(block, only, None, 0)
        settings = self.settings
        wiring = Wiring(self.placed, settings.vars, settings.names, settings.highlight)
        panel = wiring.panel()
        settings.left_out["shapes"] += wiring.has_bare_edges
        settings.left_out["orderings"] += wiring.implied_orderings
        panels = in_columns(panel, columns, wiring.far_name)
        settings.left_out["far"] += wiring.has_far_values or len(panels) > 1
        if not panel.boxes:
            panel.notes.append("no ops")
        return panels

    def _add_block(
        self, block: Block, only: Collection[Node] | None, cluster: str | None, depth: int
    ) -> None:
        settings = self.settings
        self.placed.blocks.append((block, cluster, only is None))
        sources = self._sources(block, only)
        items: Sequence[Item] = list(sources)
        if settings.fold and len(sources) >= _FEWEST_OPS_TO_FOLD:
            items = fold_repeats(sources, lambda op: self._token(block, op))
        self._add_items(block, items, sources, cluster, depth, 0)

    def _sources(self, block: Block, only: Collection[Node] | None) -> Sources:
        """The ops that get a place, each with those of them that it needs."""
        settings, sources = self.settings, {}
        ops = [op for op in block.ops() if only is None or op in only]
        marked = {op for op in ops if self._is_marked(block, op)}
        if settings.fold and not self._with_notes and len(ops) >= _FEWEST_OPS_WITH_ASIDES:
            for aside, served in find_asides(block, ops, marked).items():
                if only is None or served in only:
                    self.placed.asides.add(aside)
                    self._served.setdefault(served, []).append(aside)
        for op in ops:
            is_marked = op in marked
            if not is_marked and labels.is_literal(block, op) and self._is_only_read(block, op):
                settings.left_out["constants"] += 1
            elif op in self.placed.asides:
                settings.left_out["asides"] += 1
            elif not is_marked and labels.is_end(block, op):
                settings.left_out["ends"] += 1
                self.placed.ends.add(op)
            else:
                earlier = (
                    other
                    for source, keys in sorted(block.pred[op].items(), key=labels.port_order)
                    for other in ((source,) if AFTER in keys else block.pred[source])
                )
                sources[op] = [other for other in earlier if other in sources]
        return sources

    def _is_marked(self, block: Block, op: Node) -> bool:
        settings = self.settings
        return op in settings.groups or not settings.highlight.isdisjoint((op, *block.succ[op]))

    @staticmethod
    def _is_only_read(block: Block, op: Node) -> bool:
        (var,) = block.succ[op]
        return bool(block.succ[var]) and var not in block.protected

    def _token(self, block: Block, op: Node) -> Hashable:
        data, settings = block.nodes[op], self.settings
        reads = sorted(block.inputs(op).items(), key=lambda item: str(item[0]))
        shapes = [(port, shape) for port, var in reads if (shape := self._weight_shape(block, var))]
        inner = [
            tuple(self._token(child, each) for each in child.ops())
            for child in block.children(op).values()
        ]
        is_marked = not settings.highlight.isdisjoint((op, *block.succ[op]))
        marks = settings.groups.get(op), is_marked and op, settings.coloring.token(op)
        return data["op"], *labels.attribute_phrases(block, op), *shapes, *inner, marks

    def _weight_shape(self, block: Block, var: Node) -> Shape | None:
        """The shape of a weight, whether it is stored or prepared; None for all else."""
        if (tensor := block.stored(var)) is not None:
            return None if labels.is_small(tensor) else tuple(tensor.shape)
        if block.producer(var) in self.placed.asides:
            dtype, shape = known_type(block, var)
            is_fixed = shape is not None and all(type(size) is int for size in shape)
            return (
                shape if is_fixed and "float" in (dtype or "") and set(shape or ()) - {1} else None
            )
        return None

    def _add_items(
        self,
        block: Block,
        items: Sequence[Item],
        sources: Sources,
        cluster: str | None,
        depth: int,
        first: int,
    ) -> None:
        settings = self.settings
        room = max(settings.room, 1)
        parts = in_sections(items, sources, room, first)
        settings.room -= shown_size([part for part in parts if not isinstance(part, Section)])
        for part in parts:
            if isinstance(part, Repeat):
                self._add_repeat(block, part, sources, cluster, depth, len(part.copies[0]) <= room)
            elif not isinstance(part, Section):
                self._add_op(block, part, cluster, depth)
            elif settings.folds.get(part.key, "closed") == "closed":
                settings.left_out["sections"] += 1
                self._add_fold(block, part.key, _section_title(part), part.ops, cluster)
            else:
                self.placed.clusters.append(Cluster(part.key, _section_title(part), parent=cluster))
                settings.room = room
                self._add_items(block, part.items, sources, part.key, depth, part.first)

    def _add_repeat(
        self,
        block: Block,
        repeat: Repeat,
        sources: Sources,
        cluster: str | None,
        depth: int,
        fits: bool,
    ) -> None:
        settings, key, copies = self.settings, repeat.key, repeat.copies
        usual = "first" if settings.fold is True and fits else "closed"
        state = settings.folds.get(key, usual)
        name = _repeat_name(block, repeat)
        title = f"{name} × {len(copies):,}"
        settings.left_out["repeats"] += state != "open"
        if state == "closed":
            each = f"{counted(len(repeat.ops), 'op')} in all"
            self._add_fold(block, key, title, repeat.ops, cluster, each)
            boxes, held = self.placed.boxes, tuple(map(self._with_asides, copies))
            boxes[key] = replace(boxes[key], copies=held, copy_name=name)
            return
        cluster = self._group_cluster(copies[0], cluster)
        self.placed.clusters.append(Cluster(key, title, "repeat", cluster))
        if state == "open":
            for number, copy in enumerate(copies, 1):
                inner = Cluster(f"{key}_{number}", f"{name} {number}", parent=key)
                self.placed.clusters.append(inner)
                for op in copy:
                    self._add_op(block, op, inner.key, depth)
            return
        for op in copies[0]:
            self._add_op(block, op, key, depth)
        for number, copy in enumerate(copies):
            for op, shown in zip(copy, copies[0]):
                self.placed.homes[op] = key_of(shown)
                self.placed.copies[op] = key, number

    def _add_fold(
        self,
        block: Block,
        key: str,
        title: str,
        ops: tuple[Node, ...],
        cluster: str | None,
        *lines: str,
    ) -> None:
        lines += (tally(labels.op_title(block, op) for op in ops),)
        nodes = self._with_asides(ops)
        lines += self.settings.coloring.lines(nodes)
        role, cluster = self._role(ops), self._group_cluster(ops, cluster)
        self.placed.boxes[key] = Box(key, "fold", title, lines, role, nodes, cluster)
        self.placed.homes |= dict.fromkeys(ops, key)

    def _add_op(self, block: Block, op: Node, cluster: str | None, depth: int) -> None:
        settings, key, data = self.settings, key_of(op), block.nodes[op]
        lines = labels.op_lines(block, op)
        if not self._with_notes:
            lines += labels.packed(labels.operand_phrases(block, op, self.placed.asides), 3)
        if settings.names and data.get("name"):
            lines = (shorten(data["name"]), *lines)
        cluster = self._group_cluster([op], cluster)
        children = block.children(op)
        if children and (depth >= _DEEPEST_BLOCK or settings.room <= 0):
            inside = sum(len(child.ops()) for each in children.values() for child in each.walk())
            lines += (f"holds {counted(inside, 'op')}, not shown",)
            children = {}
        nodes = self._with_asides([op])
        lines += settings.coloring.lines(nodes)
        title, tooltip = labels.op_title(block, op), labels.tooltip(block, op)
        group = settings.groups.get(op)
        fill = None if group is None else settings.group_colors[group]
        if settings.is_plain and not children and self._has_matrix(block, op):
            fill = WEIGHTED
        box = Box(key, "op", title, lines, self._role([op]), nodes, cluster, fill, tooltip)
        self.placed.boxes[key], self.placed.homes[op] = box, key
        for index, (name, child) in enumerate(children.items()):
            frame = Cluster(f"block_{key}_{index}", shorten(name), parent=cluster)
            self.placed.clusters.append(frame)
            self._add_block(child, None, frame.key, depth + 1)
        if children:
            end = Box(f"end_{key}", "var", f"end of {title}", nodes=(op,), cluster=cluster)
            self.placed.boxes[end.key], self.placed.exits[key] = end, end.key

    def _has_matrix(self, block: Block, op: Node) -> bool:
        shapes = (self._weight_shape(block, var) or () for var in block.operands(op))
        return any(sum(size != 1 for size in shape) > 1 for shape in shapes)

    def _with_asides(self, ops: Sequence[Node]) -> tuple[Node, ...]:
        return (*ops, *(aside for op in ops for aside in self._served.get(op, ())))

    def _role(self, ops: Iterable[Node]) -> Role:
        return "plain" if self.settings.highlight.isdisjoint(ops) else "highlight"

    def _group_cluster(self, ops: Iterable[Node], cluster: str | None) -> str | None:
        """The frame of the group that all these ops are in, made on first need."""
        groups = {self.settings.groups.get(op) for op in ops}
        name = groups.pop()
        if groups or name is None or self.placed.is_within(cluster, name):
            return cluster
        if (cluster, name) not in self.placed.groups:
            key = self.placed.groups[cluster, name] = f"group_{len(self.placed.groups)}"
            color = self.settings.group_colors[name]
            self.placed.clusters.append(Cluster(key, shorten(name, 60), "group", cluster, color))
        return self.placed.groups[cluster, name]


def _section_title(section: Section) -> str:
    return f"ops {section.first + 1:,} to {section.first + len(section.ops):,}"


def _repeat_name(block: Block, repeat: Repeat) -> str:
    """What the model calls the block, if its names tell; else by the block's ops."""

    def op_names(ops: Iterable[Node]) -> list[str]:
        return [block.nodes[op].get("name") or "" for op in ops]

    def weight_names(ops: Iterable[Node]) -> list[str]:
        read = (var for op in ops for var in block.operands(op))
        return [block.nodes[v]["name"] for v in read if block.nodes[v].get("value") is not None]

    for names in (op_names, weight_names):
        if name := common_name(names(repeat.copies[-2]), names(repeat.copies[-1])):
            return shorten(name, 30)
    first = repeat.copies[0]
    if len(first) <= 3:
        return " + ".join(shorten(labels.op_title(block, op), 16) for op in first)
    return f"block of {len(first):,} ops"
