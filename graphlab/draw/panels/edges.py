"""Joins the boxes of a program's picture, and adds those of its inputs, outputs and weights."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from graphlab._support.formatting import counted
from graphlab.draw.panels import labels
from graphlab.draw.panels.long_edges import (
    long_arrows,
    repeat_values,
    with_gates,
    without_implied_orderings,
    without_repeated_labels,
)
from graphlab.draw.scene import Arrow, ArrowKind, Box, BoxKind, Cluster, Panel, Role, key_of
from graphlab.draw.text import short_name, shorten
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, is_outer

_MAX_ENDS = 12  # inputs or outputs with a box of their own, for one op
_MAX_ENDS_OF_FOLD = 3


@dataclass
class Placement:
    """Which box shows each op."""

    boxes: dict[str, Box] = field(default_factory=dict)
    clusters: list[Cluster] = field(default_factory=list)
    blocks: list[tuple[Block, str | None, bool]] = field(default_factory=list)  # frame; is it whole
    homes: dict[Node, str] = field(default_factory=dict)
    copies: dict[Node, tuple[str, int]] = field(default_factory=dict)  # the repeat, and which copy
    exits: dict[str, str] = field(default_factory=dict)  # where an op's blocks, if drawn, end
    asides: set[Node] = field(default_factory=set)  # ops that are named inside their readers
    ends: set[Node] = field(default_factory=set)  # ops that an input's or output's box stands for
    groups: dict[tuple[str | None, str], str] = field(default_factory=dict)

    def is_within(self, cluster: str | None, group: str) -> bool:
        """Whether a cluster lies inside the frame of a group."""
        frames = {key for (_, name), key in self.groups.items() if name == group}
        parents = {each.key: each.parent for each in self.clusters}
        while cluster is not None and cluster not in frames:
            cluster = parents[cluster]
        return cluster is not None


class Wiring:
    """One arrow for each pair of boxes that values flow between."""

    def __init__(
        self, placed: Placement, vars: bool, names: bool, marked: Collection[Node]
    ) -> None:
        self.placed, self.boxes = placed, placed.boxes
        self.vars, self.names, self.marked = vars, names, marked
        self.flows: dict[tuple[str, str], dict[Node, Block]] = defaultdict(dict)
        self.orderings: dict[tuple[str, str], str] = {}
        self.arrows: list[Arrow] = []
        self.frames = {id(block): cluster for block, cluster, _ in placed.blocks}
        self.names_of: dict[Node, str] = {}
        self.ends_at: Counter[tuple[str, BoxKind]] = Counter()
        # What is left out, by the box that it joins and by what it is.
        self.beyond: dict[tuple[str, str], set[Node]] = defaultdict(set)
        self.implied_orderings = 0
        self.has_far_values = self.has_bare_edges = False

    def panel(self) -> Panel:
        for block, cluster, is_whole in self.placed.blocks:
            for op in block.ops():
                if op in self.placed.homes:
                    self._join_inputs(block, op)
                    self._join_outputs(block, op, is_whole)
            if is_whole:
                self._add_ends(block, cluster)
        self._add_gaps()
        arrows = [self._arrow(*ends, values) for ends, values in self.flows.items()] + self.arrows
        arrows += (
            Arrow(*ends, label, "after")
            for ends, label in self.orderings.items()
            if ends not in self.flows
        )
        arrows += self._entrances(arrows)
        panel = Panel("", list(self.boxes.values()), arrows, self.placed.clusters)
        if not self.names:
            plain = without_repeated_labels(panel)
            self.has_bare_edges, panel = plain.arrows != panel.arrows, plain
        count = len(panel.arrows)
        panel = without_implied_orderings(panel)
        self.implied_orderings = count - len(panel.arrows)
        panel = with_gates(panel)
        far = long_arrows(panel)
        self.has_far_values = bool(far)
        return repeat_values(panel, far, self.far_name)

    def _entrances(self, arrows: list[Arrow]) -> Iterator[Arrow]:
        """From an op to the start of each of its blocks, and from a block's last op to the end."""
        inside: dict[str | None, list[Box]] = defaultdict(list)
        parents = {each.key: each.parent for each in self.placed.clusters if each.kind != "block"}
        for box in self.boxes.values():
            frame = box.cluster
            while frame in parents:
                frame = parents[frame]
            inside[frame].append(box)
        joined = {(self.boxes[arrow.source].cluster, arrow.target) for arrow in arrows}
        for block, cluster, _ in self.placed.blocks[1:]:
            assert block.owner is not None
            owner, boxes = key_of(block.owner), inside[cluster]
            inputs = [box for box in boxes if box.kind == "input"]
            for box in inputs or boxes[:1]:
                yield Arrow(owner, box.key, "", "data" if inputs else "gap")
            ops = [box for box in boxes if box.kind in ("op", "fold")] or boxes
            if (cluster, self.placed.exits[owner]) not in joined:
                last = self.placed.exits.get(ops[-1].key, ops[-1].key)
                yield Arrow(last, self.placed.exits[owner], "", "gap")

    def _is_shown(self, op: Node) -> bool:
        """Whether the op has a box of its own, and is not just a copy of one that has."""
        return self.placed.homes.get(op) == key_of(op)

    def _are_apart(self, first: Node, second: Node) -> bool:
        """Whether an edge between two ops shows: not inside a fold, nor between its copies."""
        homes, copies = self.placed.homes, self.placed.copies
        if first in copies and second in copies and copies[first][0] == copies[second][0]:
            return copies[first][1] == copies[second][1] == 0
        return homes[first] != homes[second]

    def _join_inputs(self, block: Block, op: Node) -> None:
        homes, target = self.placed.homes, self.placed.homes[op]
        weights: list[tuple[Node, str]] = []
        for source, keys in sorted(block.pred[op].items(), key=labels.port_order):
            if AFTER in keys:
                if source in homes and self._are_apart(source, op):
                    self.orderings[self._exit(source), target] = labels.ordering_text(keys[AFTER])
                continue
            if target in self.placed.exits and _is_only_passed_in(block, source, keys):
                continue  # the op inside the block that reads it gets the edge
            home, var = self._origin(block, source)
            producer = home.producer(var)
            if producer in homes:
                if home is not block or self._are_apart(producer, op):
                    self._flow(home, var, target)
            elif home.stored(var) is not None:
                weights.append((source, labels.slot_name(block, op, next(iter(keys)))))
            elif producer in self.placed.asides:
                continue
            elif producer is None or producer in self.placed.ends:
                if key := self._end(home, var, "input", target):
                    self.flows[key, target][var] = home
            else:
                self.beyond[target, "op above"].add(producer)
        is_marked = any(var in self.marked for var, _ in weights)
        if weights and (self.vars or self.names or is_marked) and self._is_shown(op):
            self._add_note(block, op, weights)

    def _origin(self, block: Block, var: Node) -> tuple[Block, Node]:
        home, outside = block.source(var)
        return (home, outside) if id(home) in self.frames else (block, var)

    def _exit(self, op: Node) -> str:
        """The box from which an op's results leave."""
        home = self.placed.homes[op]
        return self.placed.exits.get(home, home)

    def _flow(self, block: Block, var: Node, target: str) -> None:
        producer = next(iter(block.pred[var]))
        source = self._exit(producer)
        if (self.vars or var in self.marked) and self._is_shown(producer):
            key = self._value(block, var, "var", self.boxes[source].cluster)
            self.flows[source, key][var] = block
            source = key
        elif self.vars and self.boxes[source].kind == "op":
            source = self._twin_value(block, var, self.boxes[source].nodes[0])
        self.flows[source, target][var] = block

    def _twin_value(self, block: Block, var: Node, shown: Node) -> str:
        """The box of the value that stands for `var` in the copy that is drawn."""
        ports = next(iter(block.pred[var].values()))
        port = next(iter(ports))
        twin, home = block.outputs(shown).get(port), key_of(shown)
        if twin is None:
            return home
        self.flows[home, self._value(block, twin, "var", self.boxes[home].cluster)][twin] = block
        return key_of(twin)

    def _join_outputs(self, block: Block, op: Node, is_whole: bool) -> None:
        source = self._exit(op)
        for var, keys in block.succ[op].items():
            if AFTER in keys:
                continue
            if self.vars and self._is_shown(op) and not block.nodes[var].get("phantom"):
                cluster = self.boxes[source].cluster
                self.flows[source, self._value(block, var, "var", cluster)][var] = block
            if not is_whole:
                if var in block.protected:
                    self._join_output(block, var)
                if unseen := [n for n in block.succ[var] if n not in self.placed.homes]:
                    self.beyond[source, "op below"].update(unseen)

    def _add_ends(self, block: Block, cluster: str | None) -> None:
        """Inputs that nothing reads, and outputs. Those of a nested block go to its op."""
        for var in block.info.get("inputs", ()):
            if not block.succ[var] and block.stored(var) is None:
                self._end(block, var, "input", f"unused_{cluster}")
        owner = self._exit(block.owner) if cluster and block.owner is not None else None
        for var in block.info.get("outputs", ()):
            if owner is None:
                self._join_output(block, var)
                continue
            home, origin = self._origin(block, var)
            if home.producer(origin) in self.placed.homes:
                self._flow(home, origin, owner)
            else:
                kind: BoxKind = "input" if home.stored(origin) is None else "var"
                key = self._value(home, origin, kind, self.frames[id(home)])
                self.flows[key, owner][origin] = home
        if owner is not None:
            self._tie_to_owner(block, owner)
        if cluster and not any(op in self.placed.homes for op in block.ops()):
            self.boxes[f"empty_{cluster}"] = Box(
                f"empty_{cluster}", "gap", "no ops", cluster=cluster
            )

    def _tie_to_owner(self, block: Block, owner: str) -> None:
        """What a block writes outside leaves it through its op too."""
        for var in block.info.get("state", ()):
            if block.producer(var) in self.placed.homes:
                self._flow(block, var, owner)

    def _join_output(self, block: Block, var: Node) -> None:
        producer = block.producer(var)
        source = self._exit(producer) if producer in self.placed.homes else None
        key = self._end(block, var, "output", source or "unwritten")
        if key and source:
            self.flows[source, key][var] = block

    def _end(self, block: Block, var: Node, kind: BoxKind, neighbour: str) -> str | None:
        """The box of an input or output, unless its neighbour has too many already."""
        key = key_of(var)
        if key not in self.boxes:
            box = self.boxes.get(neighbour)
            is_op = box is not None and box.kind == "op" and box.nodes[0] not in self.placed.copies
            self.ends_at[neighbour, kind] += 1
            if self.ends_at[neighbour, kind] > (_MAX_ENDS if is_op else _MAX_ENDS_OF_FOLD):
                self.beyond[neighbour, f"more {kind}"].add(var)
                return None
            self._value(block, var, kind, self.frames[id(block)])
        elif kind == "output" and self.boxes[key].kind == "var":
            self.boxes[key] = replace(self.boxes[key], kind=kind)
        return key

    def _value(self, block: Block, var: Node, kind: BoxKind, cluster: str | None) -> str:
        key = key_of(var)
        if key not in self.boxes:
            name, role = shorten(block.nodes[var]["name"]), self._role([var])
            lines = tuple(filter(None, [labels.type_text(block, var, kind != "var")]))
            tooltip = labels.tooltip(block, var)
            self.boxes[key] = Box(key, kind, name, lines, role, (var,), cluster, None, tooltip)
        return key

    def _role(self, values: Collection[Node]) -> Role:
        return "highlight" if any(var in self.marked for var in values) else "plain"

    def _add_note(self, block: Block, op: Node, weights: list[tuple[Node, str]]) -> None:
        values, slots = zip(*weights)
        title, *lines = labels.weight_lines(block, values, slots)
        key, cluster = f"weights_{key_of(op)}", self.boxes[key_of(op)].cluster
        tooltip = "\n".join(labels.tooltip(block, var) for var in values[:20])
        role = self._role(values)
        self.boxes[key] = Box(
            key, "weight", title, tuple(lines), role, values, cluster, None, tooltip
        )
        self.arrows.append(Arrow(key, key_of(op), "", "operand", nodes=values))

    def _add_gaps(self) -> None:
        for (neighbour, what), nodes in self.beyond.items():
            is_above = what in ("op above", "more input")
            noun = {"op above": "source op", "op below": "reader"}.get(what, what)
            key = f"{what.replace(' ', '_')}_{neighbour}"
            cluster = self.boxes[neighbour].cluster if neighbour in self.boxes else None
            text = f"… {counted(len(nodes), noun)}"
            self.boxes[key] = Box(key, "gap", text, role="context", cluster=cluster)
            if neighbour in self.boxes:
                ends = (key, neighbour) if is_above else (neighbour, key)
                self.arrows.append(Arrow(*ends, "", "gap"))

    def _arrow(self, source: str, target: str, values: dict[Node, Block]) -> Arrow:
        var, block = next(iter(values.items()))
        self.names_of[var] = block.nodes[var]["name"]
        label, kinds = "", (self.boxes[source].kind, self.boxes[target].kind)
        if len(values) > 1:
            label = counted(len(values), "value")
        elif {source, target}.isdisjoint(map(key_of, values)):
            label = labels.type_text(block, var) or "?" * (not self.names)
            if self.names:
                label = f"{shorten(self.names_of[var], 28)}  {label}".rstrip()
        reader = self.boxes[target].nodes[0]
        if (
            kinds[1] == "op"
            and target not in self.placed.exits
            and len(block.succ[var].get(reader, ())) > 1
        ):
            label = labels.with_times(label, len(block.succ[var][reader]))
        producer = block.producer(var) if kinds[0] == "op" else None
        is_side = producer is not None and labels.reads_only_weights(block, producer)
        kind: ArrowKind = "operand" if is_side else "data"
        return Arrow(source, target, label, kind, nodes=tuple(values))

    def far_name(self, arrow: Arrow) -> str:
        """What stands at both ends of an edge that is cut."""
        if arrow.nodes and arrow.nodes[0] in self.names_of:
            others = f" and {len(arrow.nodes) - 1:,} more" * (len(arrow.nodes) > 1)
            return short_name(self.names_of[arrow.nodes[0]]) + others
        return f"{self.boxes[arrow.source].title}, then {self.boxes[arrow.target].title}"


def _is_only_passed_in(block: Block, var: Node, ports: Collection[Port]) -> bool:
    """Whether an op reads a value just for its blocks, and not as its condition."""
    is_listed = any(map(is_outer, ports)) and block.nodes[var].get("dtype") != "bool"
    return is_listed or all(map(is_outer, ports))
