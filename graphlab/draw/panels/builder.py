"""Builds a panel: places a program's ops and values in boxes, and joins them as values flow.

Each kind of picture chooses what to place. `neighborhood.py` and `overview.py` are two.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from graphlab._support.formatting import counted
from graphlab.draw.panels import labels
from graphlab.draw.scene import Arrow, ArrowKind, Box, BoxKind, Cluster, Panel, Role, key_of
from graphlab.draw.text import shorten
from graphlab.ir.adjacency import Neighbours, Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, is_outer

_MAX_ENDS_OF_MANY = 3  # inputs or outputs with a box of their own, at a box of many ops


class PanelBuilder:
    """Place ops with `add_op` and `add_collapsed`, join each of them, then call `add_arrows`.

    It reads only the placed ops and their own edges, and counts what these lead to outside.
    A subclass words things its own way in `value_text`, `edge_label` and `is_side`.
    """

    usual_role: Role = "plain"
    max_ends = 12  # inputs or outputs with a box of their own, for one op
    bundles_edges = True  # whether all values between two boxes share an arrow

    def __init__(self, roles: Mapping[Node, Role] = {}, all_values: bool = False) -> None:
        self.roles, self.all_values = roles, all_values
        self.boxes: dict[str, Box] = {}
        self.arrows: list[Arrow] = []
        self.clusters: list[Cluster] = []
        self.frames: dict[Block, str | None] = {}  # the cluster of each block that is drawn
        self.homes: dict[Node, str] = {}  # the box that shows each op
        self.copies: dict[Node, tuple[str, int]] = {}  # an op's repeat, and which copy it is in
        self.exits: dict[str, str] = {}  # where an op's blocks, if drawn, end
        self.values: set[Node] = set()  # values that get a box, where an arrow would do
        self.bare: set[Node] = set()  # ops that show only their edges to what is placed
        self.inner: set[Node] = set()  # ops in a collapsed box that no arrow can lead to
        self.ends: set[Node] = set()  # ops that an input's or output's box stands for
        self.shape_ops: set[Node] = set()  # ops that are named inside their readers
        self.flows: dict[tuple[str, str], dict[Node, Block]] = defaultdict(dict)
        self._orderings: dict[tuple[str, str], str] = {}
        self._ends_at: dict[tuple[str, BoxKind], int] = defaultdict(int)
        # By the box that they join and by what they are: how many edges each value has left out.
        self._hidden: dict[tuple[str, str], dict[Node, int]] = defaultdict(dict)

    def value_text(self, block: Block, var: Node, kind: BoxKind) -> tuple[BoxKind, list[str]]:
        """The kind of a value's box, and its title and lines."""
        name = shorten(block.nodes[var]["name"])
        return kind, [name, labels.type_text(block, var, always_dtype=kind != "var")]

    def edge_label(self, block: Block, var: Node, source: Box, target: Box) -> str:
        """What stands on the arrow of a value that has no box."""
        return labels.type_text(block, var)

    def is_side(self, block: Block, op: Node) -> bool:
        """Whether an op's results come in from the side, as weights do."""
        return all(block.stored(var) is not None for var in block.inputs(op).values())

    def role_of(self, nodes: Iterable[Node]) -> Role:
        """The role of the first of these nodes that has one."""
        for node in nodes:
            if node in self.roles:
                return self.roles[node]
        return self.usual_role

    def add_op(
        self, block: Block, op: Node, lines: tuple[str, ...] = (), cluster: str | None = None
    ) -> Box:
        """A box for one op."""
        key, title, role = key_of(op), labels.op_title(block, op), self.role_of([op])
        box = Box(key, "op", title, lines, role, (op,), cluster, None, labels.tooltip(block, op))
        self.boxes[key], self.homes[op] = box, key
        return box

    def add_collapsed(
        self, block: Block, key: str, title: str, ops: Sequence[Node], *lines: str
    ) -> Box:
        """One box for many ops. Its last line counts their types."""
        lines += (labels.types_tally(block, ops),)
        self.boxes[key] = Box(key, "fold", title, lines, self.role_of(ops), tuple(ops))
        self.homes |= dict.fromkeys(ops, key)
        self.inner.update(_fed_from_within(block, ops, self.values))
        return self.boxes[key]

    def add_value(self, block: Block, var: Node, kind: BoxKind, cluster: str | None = None) -> str:
        """The key of a value's box, which is made on first need."""
        key = key_of(var)
        if key not in self.boxes:
            kind, (title, *rest) = self.value_text(block, var, kind)
            lines, role = tuple(filter(None, rest)), self.role_of([var])
            tooltip = labels.tooltip(block, var)
            self.boxes[key] = Box(key, kind, title, lines, role, (var,), cluster, None, tooltip)
        return key

    def add_note(
        self,
        block: Block,
        key: str,
        slots: Mapping[Node, str],
        readers: Sequence[Node],
        stating: Sequence[Node] = (),
    ) -> None:
        """A note of the weights in `slots`. It stands for the constant ops in `stating` too."""
        weights, cluster = tuple(slots), self.boxes[key_of(readers[0])].cluster
        title, *lines = labels.weight_lines(block, weights, list(slots.values()), stating)
        tooltip = "\n".join(labels.tooltip(block, var) for var in weights[:20])
        role, nodes = self.role_of((*stating, *weights)), (*weights, *stating)
        self.boxes[key] = Box(key, "weight", title, (*lines,), role, nodes, cluster, None, tooltip)
        self.arrows += (Arrow(key, key_of(op), "", "operand", nodes=weights) for op in readers)

    def add_gap(self, key: str, text: str, neighbours: Sequence[str], above: bool) -> None:
        """Say what is left out above or below these boxes."""
        cluster = self.boxes[neighbours[0]].cluster if neighbours else None
        self.boxes[key] = Box(key, "gap", f"… {text}", role="context", cluster=cluster)
        for other in neighbours:
            self.arrows.append(Arrow(*((key, other) if above else (other, key)), "", "gap"))

    def sources(self, block: Block, op: Node) -> Neighbours:
        """The part of an op's row of predecessors that `join_inputs` looks at one by one."""
        return block.pred[op]

    def join_inputs(self, block: Block, op: Node) -> dict[Node, str]:
        """Join a placed op to what it reads. Returns its weights and their slots, for a note."""
        homes, target, weights = self.homes, self.homes[op], {}
        for source, keys in labels.by_port(self.sources(block, op)):
            if AFTER in keys:
                if source in homes and self._are_apart(source, op):
                    storage = keys[AFTER].get("storage")  # the memory that the edge guards
                    guarded = f" ({shorten(storage, 20)})" if isinstance(storage, str) else ""
                    self._orderings[self._exit(source), target] = f"after{guarded}"
                continue
            if target in self.exits and _is_only_passed_in(block, source, keys):
                continue  # the op inside the block that reads it gets the edge
            home, var = self._origin(block, source)
            producer = home.producer(var)
            if producer in homes:
                if home is not block or self._are_apart(producer, op):
                    self._flow(home, var, target)
            elif self._has_box(var):
                self.flows[key_of(var), target][var] = home
            elif op in self.bare and self.role_of([var]) == self.usual_role:
                continue
            elif home.stored(var) is not None:
                weights[source] = labels.slot_name(block, op, next(iter(keys)))
            elif producer is None or producer in self.ends:
                if key := self._end(home, var, "input", target):
                    self.flows[key, target][var] = home
            elif producer not in self.shape_ops and op not in self.bare:
                self._hidden[target, "more input"][var] = 1
        return weights

    def join_outputs(self, block: Block, op: Node, is_whole: bool = False) -> None:
        """Join a placed op to its results. Those of a whole block are left to `join_ends`."""
        source = self._exit(op)
        for var, keys in block.succ[op].items():
            if AFTER in keys:
                continue
            is_wanted = self.all_values and not block.nodes[var].get("phantom")
            if (is_wanted or self._has_box(var)) and self.is_shown(op):
                self._result(block, var, source)
            if is_whole:
                continue
            if var in block.protected and (op in self.roles or op not in self.bare):
                self._join_output(block, var)
            if op not in self.bare:
                self.count_readers(block, var, source)

    def count_readers(self, block: Block, var: Node, key: str) -> None:
        """Count, below a box, the readers of a value that are not placed."""
        readers = block.succ[var].keys()
        if unseen := len(readers) - len(readers & self.homes.keys()) - len(readers & self.ends):
            self._hidden[key, "more use"][var] = unseen

    def join_ends(self, block: Block) -> None:
        """A whole block's outputs, and the inputs that nothing reads."""
        cluster = self.frames[block]
        for var in block.info.get("inputs", ()):
            if not block.succ[var] and block.stored(var) is None:
                self._end(block, var, "input", f"unused_{cluster}")
        if cluster is None or block.owner is None:
            for var in block.info.get("outputs", ()):
                self._join_output(block, var)
            return
        owner = self._exit(block.owner)  # what a nested block gives or writes leaves by its op
        for home, var in (self._origin(block, var) for var in block.info.get("outputs", ())):
            if home.producer(var) in self.homes:
                self._flow(home, var, owner)
            else:
                kind: BoxKind = "input" if home.stored(var) is None else "var"
                self.flows[self.add_value(home, var, kind, self.frames[home]), owner][var] = home
        for var in block.info.get("state", ()):
            if block.producer(var) in self.homes:
                self._flow(block, var, owner)
        if not any(op in self.homes for op in block.ops()):
            key = f"empty_{cluster}"
            self.boxes[key] = Box(key, "gap", "no ops", cluster=cluster)

    def add_arrows(self) -> None:
        """Draw all that was joined, and say what was counted."""
        for (neighbour, noun), counts in self._hidden.items():
            key, text = f"{noun.replace(' ', '_')}_{neighbour}", counted(sum(counts.values()), noun)
            self.add_gap(key, text, [neighbour] * (neighbour in self.boxes), noun == "more input")
        self.arrows[:0] = (
            self._arrow(self.boxes[source], self.boxes[target], bundle)
            for (source, target), values in self.flows.items()
            for bundle in ([values] if self.bundles_edges else [{v: values[v]} for v in values])
        )
        for ends, label in self._orderings.items():
            if ends not in self.flows:
                self.arrows.append(Arrow(*ends, label, "after"))
        if len(self.frames) > 1:
            self._add_entrances()

    def panel(self, title: str = "") -> Panel:
        """All that has been added."""
        return Panel(title, list(self.boxes.values()), self.arrows, self.clusters)

    def is_shown(self, op: Node) -> bool:
        """Whether the op has a box of its own, and is not just a copy of one that has."""
        return self.homes.get(op) == key_of(op)

    def _has_box(self, var: Node) -> bool:
        return var in self.values and key_of(var) in self.boxes

    def _are_apart(self, first: Node, second: Node) -> bool:
        """Whether an edge between two ops shows: not inside a box, nor between copies."""
        homes, copies = self.homes, self.copies
        if first in copies and second in copies and copies[first][0] == copies[second][0]:
            return copies[first][1] == copies[second][1] == 0
        return homes[first] != homes[second]

    def _origin(self, block: Block, var: Node) -> tuple[Block, Node]:
        if block.parent is None:
            return block, var
        home, outside = block.source(var)
        return (home, outside) if home in self.frames else (block, var)

    def _exit(self, op: Node) -> str:
        """The box from which an op's results leave."""
        return self.exits.get(self.homes[op], self.homes[op])

    def _result(self, block: Block, var: Node, source: str) -> str:
        key = self.add_value(block, var, "var", self.boxes[source].cluster)
        self.flows[source, key][var] = block
        return key

    def _flow(self, block: Block, var: Node, target: str) -> None:
        producer, ports = next(iter(block.pred[var].items()))
        source = self._exit(producer)
        if (self.all_values or var in self.values) and self.is_shown(producer):
            source = self._result(block, var, source)
        elif self.all_values and self.boxes[source].kind == "op":
            # The value that stands for this one in the copy that is drawn
            twin = block.outputs(self.boxes[source].nodes[0]).get(next(iter(ports)))
            source = source if twin is None else self._result(block, twin, source)
        self.flows[source, target][var] = block

    def _join_output(self, block: Block, var: Node) -> None:
        producer = block.producer(var)
        source = self._exit(producer) if producer in self.homes else None
        key = self._end(block, var, "output", source or "unwritten")
        if key and source:
            self.flows[source, key][var] = block

    def _end(self, block: Block, var: Node, kind: BoxKind, neighbour: str) -> str | None:
        """The box of an input or output, unless its neighbour has too many already."""
        key = key_of(var)
        if key not in self.boxes:
            box = self.boxes.get(neighbour)
            is_op = box is not None and box.kind == "op" and box.nodes[0] not in self.copies
            self._ends_at[neighbour, kind] += 1
            if self._ends_at[neighbour, kind] > (self.max_ends if is_op else _MAX_ENDS_OF_MANY):
                self._hidden[neighbour, f"more {kind}"][var] = 1
                return None
        elif kind == "output" and self.boxes[key].kind == "var":
            self.boxes[key] = replace(self.boxes[key], kind=kind)
        return self.add_value(block, var, kind, self.frames.get(block))

    def _arrow(self, source: Box, target: Box, values: dict[Node, Block]) -> Arrow:
        var, block = next(iter(values.items()))
        label = counted(len(values), "value") if len(values) > 1 else ""
        if not label and key_of(var) not in (source.key, target.key):
            label = self.edge_label(block, var, source, target)
        if target.kind == "op" and target.key not in self.exits:
            if (times := len(block.succ[var].get(target.nodes[0], ()))) > 1:
                label = f"{label} ({'twice' if times == 2 else f'{times:,} times'})".lstrip()
        producer = block.producer(var) if source.kind == "op" else None
        is_side = source.kind == "weight" if producer is None else self.is_side(block, producer)
        kind: ArrowKind = "operand" if is_side else "data"
        return Arrow(source.key, target.key, label, kind, nodes=tuple(values))

    def _add_entrances(self) -> None:
        """From an op to the start of each of its blocks, and from a block's last op to the end."""
        inside: dict[str | None, list[Box]] = defaultdict(list)
        parents = {each.key: each.parent for each in self.clusters if each.kind != "block"}
        for box in self.boxes.values():
            frame = box.cluster
            while frame in parents:
                frame = parents[frame]
            inside[frame].append(box)
        joined = {(self.boxes[arrow.source].cluster, arrow.target) for arrow in self.arrows}
        for block, cluster in self.frames.items():
            if cluster is None or block.owner is None:
                continue
            owner, boxes = key_of(block.owner), inside[cluster]
            inputs = [box for box in boxes if box.kind == "input"]
            for box in inputs or boxes[:1]:
                self.arrows.append(Arrow(owner, box.key, "", "data" if inputs else "gap"))
            ops = [box for box in boxes if box.kind in ("op", "fold")] or boxes
            if (cluster, self.exits[owner]) not in joined:
                last = self.exits.get(ops[-1].key, ops[-1].key)
                self.arrows.append(Arrow(last, self.exits[owner], "", "gap"))


def _fed_from_within(block: Block, ops: Sequence[Node], shown: set[Node]) -> set[Node]:
    """Those of these ops that read only each other's results, and weights that are not shown."""
    read, made = (set().union(*map(rows.__getitem__, ops)) for rows in (block.pred, block.succ))
    all_ops, weights = block.analysis(_ops_and_weights)
    outside = (read - made - weights) | (read & all_ops) | (read & shown)
    return {op for op in ops if outside.isdisjoint(block.pred[op])}


def _ops_and_weights(block: Block) -> tuple[set[Node], set[Node]]:
    weights = {var for var, data in block.nodes.items() if data.get("value") is not None}
    return {op for op, data in block.nodes.items() if "op" in data}, weights


def _is_only_passed_in(block: Block, var: Node, ports: Collection[Port]) -> bool:
    """Whether an op reads a value just for its blocks, and not as its condition."""
    is_listed = any(map(is_outer, ports)) and block.nodes[var].get("dtype") != "bool"
    return is_listed or all(map(is_outer, ports))
