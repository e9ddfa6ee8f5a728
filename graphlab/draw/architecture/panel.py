"""Turns an architecture, with some of its units open, into boxes and arrows."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace
from math import isclose
from typing import Literal

from graphlab._support.formatting import counted
from graphlab.draw.architecture.model import Architecture, Opened, opens_copy
from graphlab.draw.architecture.units import Unit, shared_path
from graphlab.draw.scene import Arrow, Box, BoxKind, Cluster, Flow, Panel, key_of
from graphlab.draw.style import LAYERS
from graphlab.draw.text import rounded, shorten, tally
from graphlab.ir.adjacency import Node

_MAX_ENDS = 6  # inputs, or outputs, to draw one by one
_TELLING = ("attention", "recurrent", "conv", "feed_forward", "linear", "embedding")


class Cut:
    """One level of detail. A box in a repeat stands for its twins in all copies."""

    def __init__(self, model: Architecture, opened: Opened) -> None:
        self.model, self.opened = model, opened
        self.panel = Panel(flow=Flow())
        self.box_of: dict[Unit, str] = {}  # for each leaf, input and output
        self.copy_of: dict[Unit, dict[Unit, int]] = defaultdict(dict)  # by leaf, then by repeat
        self.run_time_sizes: dict[str, str] = {}
        self.keeps_shape: set[str] = set()
        for unit in model.top:
            self._add([unit], None)
        flow = model.flow
        readers, writers = defaultdict(set), defaultdict(set)
        for source, target, _ in flow.links:
            readers[source].add(self.box_of.get(target))
            writers[target].add(self.box_of.get(source))
        self.panel.boxes[:0] = self._ends("input", flow.inputs, readers)
        self.panel.boxes += self._ends("output", flow.outputs, writers)
        self._add_arrows()

    def _named(self, shape: str) -> str:
        """A shape in which each size that only a run tells has a name of its own."""
        names = self.run_time_sizes
        return re.sub(r"\?\d+", lambda size: names.setdefault(size[0], f"n{len(names) + 1}"), shape)

    def _add(self, twins: list[Unit], cluster: str | None, prefix: str = "") -> None:
        unit, key = twins[0], self.model.keys[twins[0]]
        if unit not in self.opened:
            self.panel.boxes.append(self._box(twins, key, cluster))
            if unit.kind in ("norm", "attention", "feed_forward", "sum", "activation", "excite"):
                self.keeps_shape.add(key)
            self.box_of |= {leaf: key for twin in twins for leaf in twin.leaves}
            return
        title, is_repeat = prefix + unit.title, unit.kind == "repeat"
        if len(unit.children) == 1 and unit.children[0] in self.opened:  # one frame for both
            inner = [part for twin in twins for part in twin.children or [twin]]
            self._add(inner, cluster, f"{title} › ")
            return
        if is_repeat:
            title += " in parallel" * (unit.role == "parallel")
            for repeat in twins:
                for number, copy in enumerate(repeat.children):
                    for leaf in copy.leaves:
                        self.copy_of[leaf][repeat] = number
            twins = [copy for repeat in twins for copy in repeat.children]
        if count := self.model.parameters(twins[0].ops):
            total = self.model.parameters(unit.ops)
            word = "shared" if count == total else "each"
            is_even = count == total or isclose(count * len(unit.children), total, rel_tol=0.1)
            is_even &= is_repeat and not unit.lines
            title += f" · {rounded(count)} {word}" if is_even else f" · {self._parameters(unit)}"
        kind: Literal["repeat", "block"] = "repeat" if is_repeat else "block"
        if self.model.has_layers or unit.kind != "ops" or cluster:
            self.panel.clusters.append(Cluster(key, title, kind, cluster, LAYERS.get(unit.kind)))
            cluster = key
        if is_repeat and not opens_copy(unit):
            self._add(twins, cluster)
            return
        for parts in _aligned(twins):
            self._add(parts, cluster)

    def _parameters(self, unit: Unit) -> str:
        count = self.model.parameters(unit.ops)
        return f"{rounded(count)} params" if count and unit.role not in ("result", "resize") else ""

    def _box(self, twins: list[Unit], key: str, cluster: str | None) -> Box:
        unit = twins[0]
        ops = tuple(op for twin in twins for op in twin.ops)
        types = tally((self.model.finder.ops[op]["op"] for op in unit.ops), 6)
        tooltip = "\n".join(filter(None, (".".join(unit.path), types)))
        if unit.kind == "sum":
            return Box(key, "join", "+", nodes=ops, cluster=cluster, tooltip=tooltip)
        lines = (*_contents(unit), self._parameters(unit))
        if unit.kind in ("side", "custom", "ops", "align") or (
            len(lines) < 2 and (unit.is_group or unit.kind == "control")
        ):
            lines = (*lines[:-1], counted(len(unit.ops), "op"), lines[-1])
        telling = next((kind for kind in _TELLING if kind in unit.kinds), "")
        fill = LAYERS.get(telling if unit.is_group else unit.kind)
        kind: BoxKind = "fold" if unit.kind == "repeat" else "op"
        shown = tuple(filter(None, lines))
        box = Box(key, kind, shorten(unit.title), shown, "plain", ops, cluster, fill, tooltip)
        return replace(box, is_minor=not fill and unit.kind in ("side", "op", "ops"))

    def _ends(
        self, kind: BoxKind, ends: dict[Node, Unit], neighbours: dict[Unit, set[str | None]]
    ) -> list[Box]:
        """Many inputs or outputs at the same boxes, as of a key-value cache, share one box."""
        groups: dict[object, list[Node]] = defaultdict(list)
        for var, unit in ends.items():
            groups[frozenset(neighbours[unit]) if len(ends) > _MAX_ENDS else var].append(var)
        boxes = []
        for values in (part for g in groups.values() for part in ([g] if len(g) > 2 else zip(g))):
            names = [ends[var].title for var in values]
            key, title = f"{kind[0]}{key_of(values[0])}", names[0]
            shapes = {self.model.flow.sizes.text(var) for var in values}
            lines = [self._named(shapes.pop())] if len(shapes) == 1 else []
            if len(values) > 1:
                stem = "".join(shared_path(map(tuple, names)))
                title = f"{stem}*" if len(stem) > 2 else f"{names[0]}, …"
                lines.append(counted(len(values), kind))
            box = Box(key, kind, shorten(title, 28), tuple(filter(None, lines)))
            boxes.append(replace(box, nodes=tuple(values), tooltip="\n".join(names[:12])))
            self.box_of |= {ends[var]: key for var in values}
        return boxes

    def _add_arrows(self) -> None:
        """An arrow states its shape where that is news: not what went into the box it leaves."""
        flow, panel = self.model.flow, self.panel
        values: dict[tuple[str, str], dict[Node, None]] = defaultdict(dict)
        for source, target, var in flow.links:
            mine, theirs = self.copy_of[source], self.copy_of[target]
            is_shown = not any(mine[r] or theirs[r] for r in mine if r in theirs)
            if is_shown and self.box_of[source] != self.box_of[target]:
                values[self.box_of[source], self.box_of[target]][var] = None
        shapes = {ends: flow.sizes.text(next(iter(told))) for ends, told in values.items()}
        boxes = {box.key: box for box in panel.boxes}
        entering: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        leaving: dict[str, set[str]] = defaultdict(set)
        for (start, end), told in values.items():
            entering[end].add(_sorted(shapes[start, end]))
            if boxes[end].kind != "output":
                leaving[start].update(map(flow.sizes.text, told))
        for (start, end), told in values.items():
            shape, arrow = shapes[start, end], Arrow(start, end, nodes=tuple(told))
            is_told = boxes[start].kind == "input" or boxes[end].kind == "output"
            is_one = len(leaving[start]) == 1  # arrows from one box share their start, and label
            is_news = start not in self.keeps_shape and entering[start] != {_sorted(shape)}
            if is_one and is_news and not is_told:
                arrow = replace(arrow, label=shorten(self._named(shape), 28))
            panel.arrows.append(arrow)


def _sorted(shape: str) -> tuple[str, ...]:
    return tuple(sorted(shape.split("×")))


def _aligned(twins: list[Unit]) -> list[list[Unit]]:
    """Each part of the first unit with its twins. A part that it lacks goes with its neighbour."""
    parts = [[child] for child in twins[0].children]
    for twin in twins[1:]:
        at = -1
        children = twin.children or [twin]
        for number, child in enumerate(children):
            later = (n for n in range(at + 1, len(parts)) if parts[n][0].title == child.title)
            at = number if len(children) == len(parts) else next(later, max(at, 0))
            parts[at].append(child)
    return parts


def _contents(unit: Unit) -> tuple[str, ...]:
    """What a closed unit says of its inside."""
    if not unit.is_group:
        return unit.lines
    if unit.kind == "repeat":
        how = ("in parallel",) * (unit.role == "parallel")
        return how + (unit.lines or _contents(unit.children[0]))
    counts = Counter[str]()
    waiting = list(unit.children)
    for part in waiting:
        if part.kind == "block":
            counts[part.title.lower() if part.title == "Residual block" else "block"] += 1
        elif part.is_group:
            waiting += part.children
        elif part.kind in _TELLING or part.kind == "excite":
            word = part.title.partition(" ")[0].replace("DW", "conv").replace("Patch", "embedding")
            counts[word if part.kind == "recurrent" else word.lower()] += 1
    if any("attention" in word for word in counts):  # of many parts, these tell the most
        words = [word for word in counts if word.endswith(("attention", "forward", "block"))]
        counts = Counter({word: counts[word] for word in words})
    phrases = [
        counted(n, word) if word.endswith(("block", "conv")) else f"{n} {word}" if n > 1 else word
        for word, n in counts.most_common(4)
    ]
    joined = ", ".join(phrases)
    return (joined,) if 0 < len(joined) <= 22 else tuple(phrases)
