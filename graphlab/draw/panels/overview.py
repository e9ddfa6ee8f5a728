"""The panel of a whole block: its ops, its repeats and its nested blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from graphlab._support.formatting import counted
from graphlab.draw.panels import labels, long_edges
from graphlab.draw.panels.builder import PanelBuilder
from graphlab.draw.panels.coloring import Coloring
from graphlab.draw.panels.repeats import (
    Item,
    Repeat,
    Section,
    Sources,
    common_name,
    find_repeats,
    in_sections,
    shown_ops,
)
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.scene import Arrow, Box, Cluster, Copies, Panel, key_of
from graphlab.draw.style import WEIGHTED
from graphlab.draw.text import short_name, shorten
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, Shape
from graphlab.ir.schedule import ops_before

_MIN_OPS_FOR_REPEATS = 24
_MIN_OPS_FOR_SHAPE_OPS = 60
_MAX_DEPTH = 8  # of nested blocks
_REMARKS = {
    "repeats": ("A block marked × stands for that many copies, which may differ in weights.", ""),
    "sections": ("Too many ops to draw. See a part with around= or between=, or set limit=.", ""),
    "constants": ("Shown as values in their readers: {}.", "constant op"),
    "shape ops": ("Shown as “via” in their readers: {} on shapes and weights alone.", "op"),
    "ends": ("Shown as inputs and outputs: {}.", "feed or fetch op"),
    "shapes": ("An edge with no label has the same shape as those before it.", ""),
    "orderings": ("Not shown: {} that other edges imply.", "ordering edge"),
    "far": ("↓ and ↑ mark the two ends of an edge that is too long to draw.", ""),
}


@dataclass
class Settings:
    """The options of one figure, and what its panels have used up and left out so far."""

    vars: bool
    names: bool
    fold: bool | str
    room: int  # how many more ops may be drawn
    coloring: Coloring
    groups: Mapping[Node, str]
    group_colors: Mapping[str, str]
    highlight: set[Node]
    left_out: Counter[str] = field(default_factory=Counter)

    @cached_property
    def is_plain(self) -> bool:
        """Whether no option gives colour a meaning."""
        return not (self.groups or self.highlight or self.coloring.values or self.coloring.name)

    def remarks(self) -> list[str]:
        """What the reader must know to take the picture at its word."""
        return [
            text.format(counted(self.left_out[topic], noun))
            for topic, (text, noun) in _REMARKS.items()
            if self.left_out[topic]
        ]


class Overview(PanelBuilder):
    """A block with all that is nested in it, or `only` some of its ops."""

    def __init__(self, block: Block, settings: Settings, only: set[Node] | None = None) -> None:
        super().__init__(dict.fromkeys(settings.highlight, "highlight"), settings.vars)
        self.settings, self.values = settings, settings.highlight
        self._served: dict[Node, list[Node]] = {}  # for an op, the shape ops named in its box
        self._groups: dict[tuple[str | None, str], str] = {}  # clusters, by parent and name
        self._orders: dict[Block, list[Node]] = {}
        self._with_notes = settings.vars or settings.names
        self._add_block(block, only, None, 0)
        for each in self.frames:
            self._join_block(each, is_whole=only is None or each is not block)
        self.add_arrows()

    def panels(self, columns: int = 1) -> list[Panel]:
        """One panel for each column, with the edges thinned out."""
        whole, left_out = self.panel(), self.settings.left_out
        plain = whole if self.settings.names else long_edges.without_repeated_labels(whole)
        left_out["shapes"] += plain.arrows != whole.arrows
        panel = long_edges.without_implied_orderings(plain)
        left_out["orderings"] += len(plain.arrows) - len(panel.arrows)
        panel = long_edges.with_gates(panel)
        far = long_edges.long_arrows(panel)
        names = {v: b.nodes[v]["name"] for flow in self.flows.values() for v, b in flow.items()}

        def name_of(arrow: Arrow) -> str:
            """What stands at both ends of an edge that is cut."""
            if arrow.nodes and arrow.nodes[0] in names:
                others = f" and {len(arrow.nodes) - 1:,} more" * (len(arrow.nodes) > 1)
                return short_name(names[arrow.nodes[0]]) + others
            return f"{self.boxes[arrow.source].title}, then {self.boxes[arrow.target].title}"

        panel = long_edges.cut_arrows(panel, far, name_of)
        panels = long_edges.in_columns(panel, columns, name_of)
        left_out["far"] += bool(far) or len(panels) > 1
        if not panel.boxes:
            panel.notes.append("no ops")
        return panels

    def edge_label(self, block: Block, var: Node, source: Box, target: Box) -> str:
        label, name = labels.type_text(block, var), block.nodes[var]["name"]
        return f"{shorten(name, 28)}  {label}".rstrip() if self.settings.names else label or "?"

    def _join_block(self, block: Block, is_whole: bool) -> None:
        for op in self._orders[block]:
            if op not in self.homes or (is_whole and op in self.inner):
                continue
            weights = self.join_inputs(block, op)
            is_wanted = self._with_notes or not self.values.isdisjoint(weights)
            if weights and is_wanted and self.is_shown(op):
                self.add_note(block, f"weights_{key_of(op)}", weights, [op])
            self.join_outputs(block, op, is_whole)
        if is_whole:
            self.join_ends(block)

    def _add_block(
        self, block: Block, only: Collection[Node] | None, cluster: str | None, depth: int
    ) -> None:
        settings, room = self.settings, max(self.settings.room, 1)
        self.frames[block] = cluster
        sources = self._sources(block, only)
        found: Sequence[Item] = list(sources)
        if settings.fold and len(sources) >= _MIN_OPS_FOR_REPEATS:
            found = find_repeats(sources, lambda op: self._token(block, op))
        items = in_sections(found, sources, room)
        settings.room -= len(shown_ops([item for item in items if not isinstance(item, Section)]))
        for item in items:
            if isinstance(item, Section):
                settings.left_out["sections"] += 1
                title = f"ops {item.first + 1:,} to {item.first + len(item.ops):,}"
                self._add_closed(block, item, title)
            elif not isinstance(item, Repeat):
                self._add_single(block, item, cluster, depth)
            else:
                settings.left_out["repeats"] += 1
                is_open = settings.fold is True and len(item.copies[0]) <= room
                self._add_repeat(block, item, depth, is_open)

    def _sources(self, block: Block, only: Collection[Node] | None) -> Sources:
        """The ops that get a place, each with those of them that it needs."""
        settings, sources = self.settings, dict[Node, list[Node]]()
        ops = self._orders[block] = [op for op in block.ops() if only is None or op in only]
        marked = {op for op in ops if op in settings.groups or self._is_highlighted(block, op)}
        if settings.fold and not self._with_notes and len(ops) >= _MIN_OPS_FOR_SHAPE_OPS:
            for shape_op, served in _find_shape_ops(block, ops, marked).items():
                if only is None or served in only:
                    self.shape_ops.add(shape_op)
                    self._served.setdefault(served, []).append(shape_op)
        for op in ops:
            if op not in marked and _is_operand(block, op):
                settings.left_out["constants"] += 1
            elif op in self.shape_ops:
                settings.left_out["shape ops"] += 1
            elif op not in marked and labels.is_end(block, op):
                settings.left_out["ends"] += 1
                self.ends.add(op)
            else:
                earlier = ops_before(block.pred, op)
                if len(earlier) > 1:  # in the order of the ports, which is that of every copy
                    earlier = [
                        other
                        for source, keys in labels.by_port(block.pred[op])
                        for other in ((source,) if AFTER in keys else block.pred[source])
                    ]
                sources[op] = list(filter(sources.__contains__, earlier))
        return sources

    def _is_highlighted(self, block: Block, op: Node) -> bool:
        marked = self.settings.highlight
        return bool(marked) and not marked.isdisjoint((op, *block.succ[op]))

    def _token(self, block: Block, op: Node) -> Hashable:
        """Ops that differ in it may not be shown as copies of each other."""
        data, settings = block.nodes[op], self.settings
        shapes = []
        for var, ports in block.pred[op].items():
            if AFTER not in ports and (shape := self._weight_shape(block, var)):
                shapes += [(port, shape) for port in ports]
        phrases = labels.attribute_phrases(block, op)
        token: list[Hashable] = [data["op"], *phrases, frozenset(shapes)]
        for child in block.children(op).values() if "blocks" in data else ():
            token.append(tuple(self._token(child, each) for each in child.ops()))
        if not settings.is_plain:
            highlighted = op if self._is_highlighted(block, op) else None
            token += settings.groups.get(op), highlighted, settings.coloring.mark(op)
        return tuple(token)

    def _weight_shape(self, block: Block, var: Node) -> Shape | None:
        """The shape of a weight, whether it is stored or prepared; None for all else."""
        if (tensor := block.stored(var)) is not None:
            return None if labels.is_small(tensor) else tuple(tensor.shape)
        if self.shape_ops and block.producer(var) in self.shape_ops:
            dtype, shape = known_type(block, var)
            if shape and "float" in (dtype or "") and all(type(size) is int for size in shape):
                return shape if set(shape) != {1} else None
        return None

    def _add_repeat(self, block: Block, repeat: Repeat, depth: int, is_open: bool) -> None:
        key, copies, name = repeat.key, repeat.copies, _repeat_name(block, repeat)
        title = f"{name} × {len(copies):,}"
        held = Copies(tuple(map(self._with_shape_ops, copies)), name)
        if not is_open:
            self._add_closed(block, repeat, title)
            self.boxes[key].copies = held
            return
        parent = self._group_cluster(copies[0], self.frames[block])
        self.clusters.append(Cluster(key, title, "repeat", parent, copies=held))
        for op in copies[0]:
            self._add_single(block, op, key, depth)
        for number, copy in enumerate(copies):
            for op, shown in zip(copy, copies[0]):
                self.homes[op], self.copies[op] = key_of(shown), (key, number)

    def _add_closed(self, block: Block, item: Repeat | Section, title: str) -> None:
        nodes = self._with_shape_ops(item.ops)  # all that the box opens as
        count = f"{counted(len(nodes), 'op')} in all"
        box = self.add_collapsed(block, item.key, title, item.ops, count)
        box.lines += self.settings.coloring.lines(nodes)
        box.cluster, box.nodes = self._group_cluster(box.nodes, self.frames[block]), nodes

    def _add_single(self, block: Block, op: Node, cluster: str | None, depth: int) -> None:
        settings, key, data = self.settings, key_of(op), block.nodes[op]
        lines = labels.op_lines(block, op)
        if not self._with_notes:
            lines += labels.packed(labels.operand_phrases(block, op, self.shape_ops), 3)
        if settings.names and data.get("name"):
            lines = (shorten(data["name"]), *lines)
        cluster = self._group_cluster([op], cluster)
        children = block.children(op)
        if children and (depth >= _MAX_DEPTH or settings.room <= 0):
            inside = sum(len(child.ops()) for each in children.values() for child in each.walk())
            lines += (f"holds {counted(inside, 'op')}, not shown",)
            children = {}
        nodes = self._with_shape_ops([op])
        lines += settings.coloring.lines(nodes)
        fill = settings.group_colors[settings.groups[op]] if op in settings.groups else None
        shapes = (self._weight_shape(block, var) or () for var in block.operands(op))
        matrices = (sum(size != 1 for size in shape) > 1 for shape in shapes)
        if settings.is_plain and not children and any(matrices):
            fill = WEIGHTED
        box = self.add_op(block, op, lines, cluster)
        box.nodes, box.fill = nodes, fill
        for index, (name, child) in enumerate(children.items()):
            frame = Cluster(f"block_{key}_{index}", shorten(name), parent=cluster)
            self.clusters.append(frame)
            self._add_block(child, None, frame.key, depth + 1)
        if children:
            end = Box(f"end_{key}", "var", f"end of {box.title}", nodes=(op,), cluster=cluster)
            self.boxes[end.key], self.exits[key] = end, end.key

    def _with_shape_ops(self, ops: Sequence[Node]) -> tuple[Node, ...]:
        return (*ops, *[shape_op for op in ops for shape_op in self._served.get(op, ())])

    def _group_cluster(self, ops: Iterable[Node], cluster: str | None) -> str | None:
        """The frame of the group that all these ops are in, made on first need."""
        groups = set(map(self.settings.groups.get, ops))
        name = groups.pop()
        if groups or name is None:
            return cluster
        frames = {key for (_, other), key in self._groups.items() if other == name}
        parents, outer = {each.key: each.parent for each in self.clusters}, cluster
        while outer is not None and outer not in frames:
            outer = parents[outer]
        if outer is not None:  # it lies in a frame of this group already
            return cluster
        if (cluster, name) not in self._groups:
            key = self._groups[cluster, name] = f"group_{len(self._groups)}"
            color = self.settings.group_colors[name]
            self.clusters.append(Cluster(key, shorten(name, 60), "group", cluster, color))
        return self._groups[cluster, name]


def _find_shape_ops(block: Block, ops: Iterable[Node], keep: Collection[Node]) -> dict[Node, Node]:
    """The ops that only work out shapes or prepare weights, each with the first op that it serves.

    Exporters write more of them than of the ops that do the work, so a big picture names them
    inside the ops that they serve. `ops` are in program order.
    """
    measuring = block.dialect.syntax.shape_readers
    from_shapes: dict[Node, bool] = {}  # for each result of such an op
    heavy: set[Node] = set()  # those made of more than a few numbers
    found = []
    for op in ops:
        data, made = block.nodes[op], block.succ[op]
        uses_shapes, uses_weights = data["op"] in measuring, False
        if not uses_shapes and _reads_data(block, op, from_shapes):
            continue
        if op in keep or "blocks" in data or any(AFTER in keys for keys in made.values()):
            continue
        if not block.protected.isdisjoint(made) or not any(map(block.succ.get, made)):
            continue
        if not uses_shapes:
            if not block.is_deterministic(op):
                continue
            read = list(block.inputs(op).values())
            others = (block.weight(var) for var in read if var not in from_shapes)
            weights = [weight for weight in others if weight is not None]
            uses_shapes = any(from_shapes.get(var) for var in read)
            learnt = (w.dtype.kind not in "iub" and not labels.is_small(w) for w in weights)
            uses_weights = not heavy.isdisjoint(read) or any(learnt)
            if uses_shapes and uses_weights:
                continue  # such as the look-up of a position embedding
        elif all(block.weight(var) is not None for var in block.inputs(op).values()):
            uses_shapes = False
        found.append(op)
        from_shapes |= dict.fromkeys(made, uses_shapes)
        heavy.update(made if uses_weights else ())
    served: dict[Node, Node] = {}
    for op in reversed(found):
        reader = next(reader for var in block.succ[op] for reader in block.succ[var])
        served[op] = served.get(reader, reader)
    return served


def _reads_data(block: Block, op: Node, prepared: Container[Node]) -> bool:
    for var, ports in block.pred[op].items():
        if AFTER not in ports and var not in prepared and block.weight(var) is None:
            return True
    return False


def _is_operand(block: Block, op: Node) -> bool:
    """Whether an op only states a constant for other ops to read."""
    return labels.is_literal(block, op) and all(
        block.succ[var] and var not in block.protected for var in block.succ[op]
    )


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
