"""The architecture of one program, and which of its units a picture opens."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from math import prod

from graphlab.draw.architecture.calls import Inlined
from graphlab.draw.architecture.control import open_blocks
from graphlab.draw.architecture.dataflow import Dataflow
from graphlab.draw.architecture.hierarchy import build_tree
from graphlab.draw.architecture.idioms import LAYERS, find_idioms
from graphlab.draw.architecture.sizes import Sizes
from graphlab.draw.architecture.units import Unit
from graphlab.ir.adjacency import Node
from graphlab.ir.graph import AFTER, is_outer
from graphlab.ir.weights import dtype_name

_MAX_BOXES = 22  # more than an audience takes in
_MAX_LAYER_BOXES = 36  # the layers of transformers are alike, so more of these can be read
_FEW = 6  # with more outermost units, opening only some of them looks arbitrary

Opened = frozenset[Unit]


def parts_of(unit: Unit) -> list[Unit]:
    """What an open unit shows. A repeat shows its first copy."""
    if unit.kind != "repeat":
        return unit.children
    return parts_of(unit.children[0]) if opens_copy(unit) else unit.children[:1]


def opens_copy(repeat: Unit) -> bool:
    """Whether the frame of a repeat is that of its first copy too."""
    return repeat.children[0].is_group and repeat.children[0].kind != "repeat"


class Architecture:
    """A tree of units over all ops of a program. It leaves the program as it is."""

    def __init__(self, program: Inlined, idioms: Iterable[tuple[str, Iterable[Node]]] = ()) -> None:
        self.program, self.finder, self._idioms = program, program.finder, list(idioms)
        root = self.finder.root
        self.sizes = Sizes(root, self.finder.homes)
        self.flow = Dataflow(root, root.info.get("inputs", ()), self.sizes, program.paths)
        self.top = self._units(self.flow)
        self.has_layers = any(not unit.kinds.isdisjoint(LAYERS) for unit in self.top)
        self.ops = [op for unit in self.top for op in unit.ops]

    def _units(self, flow: Dataflow) -> list[Unit]:
        open_blocks(flow, self._units)
        find_idioms(flow, self._idioms)
        return build_tree(flow.net, is_top=flow is self.flow)

    @cached_property
    def keys(self) -> dict[Unit, str]:
        """A name for each unit's box or frame, which is the same at every level of detail."""
        units = (unit for top in self.top for unit in top.walk())
        return {unit: f"u{number}" for number, unit in enumerate(units)}

    def parameters(self, ops: list[Node]) -> int:
        """How many parameters these ops read. Shapes, scalars and statistics do not count."""
        return sum(dict(chain.from_iterable(map(self._weights.__getitem__, ops))).values())

    @cached_property
    def _weights(self) -> dict[Node, list[tuple[Node, int]]]:
        """For each op, the weights that count, with their sizes."""
        found: dict[Node, list[tuple[Node, int]]] = {op: [] for op in self.finder.ops}
        for op, weights in found.items():
            block = self.finder.homes[op]
            skipped = {AFTER, *block.dialect.costs.statistics.get(block.nodes[op]["op"], ())}
            for var, ports in block.pred[op].items():
                if not skipped.isdisjoint(ports) or all(map(is_outer, ports)):
                    continue
                home, stored = block.source(var)
                tensor = home.stored(stored)
                if tensor is not None and (size := prod(tensor.shape)) > 1:
                    if dtype_name(tensor.dtype) not in ("int64", "int32", "bool"):
                        weights.append((stored, size))
        return found

    def closed(self, opened: Opened) -> Iterator[tuple[Unit, Unit | None, int]]:
        """The units that are boxes, each with its parent and its depth."""
        waiting: list[tuple[Unit, Unit | None, int]] = [(unit, None, 0) for unit in self.top]
        for unit, parent, depth in waiting:
            if unit in opened:
                waiting += ((part, unit, depth + 1) for part in parts_of(unit))
            else:
                yield unit, parent, depth

    def to_depth(self, depth: int) -> list[Opened]:
        """What is open at each depth up to this one, the deepest last. At depth 1 nothing is."""
        levels = [Opened()]
        while len(levels) < depth:
            if not (more := [unit for unit, *_ in self.closed(levels[-1]) if unit.children]):
                break
            levels.append(levels[-1].union(more))
        return levels

    def by_interest(self) -> list[Opened]:
        """More and more detail, up to what a figure should hold.

        First the way to each attention opens, then whole levels of groups while they are few.
        """
        levels = [Opened()]

        def groups() -> list[tuple[Unit, Unit | None, int]]:
            return [entry for entry in self.closed(levels[-1]) if _is_worth_opening(entry[0])]

        def add(units: Iterable[Unit], most: int) -> bool:
            wider = levels[-1].union(units)
            fits = wider != levels[-1] and sum(1 for _ in self.closed(wider)) <= most
            levels.extend([wider] * fits)
            return fits

        def attending() -> list[Unit]:
            return [unit for unit, *_ in groups() if "attention" in unit.kinds]

        while any(add([unit], _MAX_LAYER_BOXES) for unit in attending()):
            pass
        if attending():  # there are too many, so the first stands for all
            del levels[1:]
            is_u = len(self._tangled(levels[0]).intersection(attending())) > 1
            inside = [] if is_u else self.top  # an open level would hide the U
            while unit := next((u for u in attending() if u in inside), None):
                inside = parts_of(unit)
                add([unit], 2 * _MAX_LAYER_BOXES)
        while True:
            alike = defaultdict(list)
            for unit, parent, depth in groups():
                alike[depth, unit.kind != "module", parent].append(unit)
            batches = sorted(alike, key=lambda key: key[:2])
            by_depth = [u for key in batches if key[0] == batches[0][0] for u in alike[key]]
            is_top = len(self.top) <= _FEW and bool(batches) and not batches[0][0]
            named = [unit for unit in by_depth if unit.kind == "module" and is_top]
            modules = ([u] for u in sorted(named, key=lambda u: -self.parameters(u.ops)))
            tangled = self._tangled(levels[-1])
            plain = (units for units in (by_depth, *modules) if tangled.isdisjoint(units))
            if not any(add(units, _MAX_BOXES) for units in plain):
                break
        if not self.has_layers:
            add((unit for unit in self.top if unit.kind == "ops"), _MAX_BOXES)
        return levels

    def _tangled(self, opened: Opened) -> set[Unit]:
        """The stages and modules that join several others. Open, they would hide the skips."""
        boxes = [unit for unit, *_ in self.closed(opened) if unit.kind != "side"]
        box_of = {leaf: unit for unit in boxes for leaf in unit.leaves}
        sources = defaultdict(set)
        for source, target, _ in self.flow.links:
            if source in box_of and target in box_of and box_of[source] is not box_of[target]:
                sources[box_of[target]].add(box_of[source])
        return {
            unit for unit, before in sources.items() if len(before) > 1 and unit.kind != "control"
        }


def _is_worth_opening(unit: Unit) -> bool:
    if len(unit.children) == 1 and "attention" not in unit.kinds:
        return unit.is_group and unit.title.startswith("Stage")
    return unit.is_group and (unit.kind != "repeat" or unit.children[0].is_group)
