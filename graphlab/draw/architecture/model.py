"""The architecture of one program, and which of its units a picture opens."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import prod

from graphlab.draw.architecture.dataflow import Dataflow
from graphlab.draw.architecture.hierarchy import build_tree
from graphlab.draw.architecture.idioms import find_idioms
from graphlab.draw.architecture.units import Unit
from graphlab.draw.panels.selection import Finder
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER

_MAX_BOXES = 22  # more than an audience takes in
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

    def __init__(self, root: Block, idioms: Iterable[tuple[str, Iterable[Node]]] = ()) -> None:
        self.finder, self.flow = Finder(root), Dataflow(root)
        find_idioms(self.flow, idioms)
        self.top = build_tree(self.flow.net)
        self._adopt_functions(root.functions())

    def _adopt_functions(self, bodies: Mapping[str, Block]) -> None:
        """The body of a function is in the box of its first call, or else in the first box."""
        left = {name: [op for b in body.walk() for op in b.ops()] for name, body in bodies.items()}
        leaves = list(dict.fromkeys(self.flow.leaf.values()))
        for leaf in leaves:
            for op in leaf.own:  # it grows, so calls within calls are met too
                leaf.own += left.pop(self.finder.ops[op]["op"], ())
        for leaf in leaves[:1]:
            leaf.own += (op for ops in left.values() for op in ops)

    @cached_property
    def keys(self) -> dict[Unit, str]:
        """A name for each unit's box or frame, which is the same at every level of detail."""
        units = (unit for top in self.top for unit in top.walk())
        return {unit: f"u{number}" for number, unit in enumerate(units)}

    def parameters(self, ops: list[Node]) -> int:
        """How many parameters these ops read. Shapes, scalars and statistics do not count."""
        found: dict[Node, int] = {}
        for op in ops:
            block = self.finder.homes[op]
            skipped = {AFTER, *block.dialect.costs.statistics.get(block.nodes[op]["op"], ())}
            for var, ports in block.pred[op].items():
                is_own = skipped.isdisjoint(ports) and "outer" not in block.nodes[var]
                tensor = block.stored(var) if is_own else None
                if tensor is not None and str(tensor.dtype) not in ("int64", "int32", "bool"):
                    found[var] = prod(tensor.shape)
        return sum(size for size in found.values() if size > 1)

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

        while any(add([u], 2 * _MAX_BOXES) for u, *_ in groups() if "attention" in u.kinds):
            pass
        while True:
            alike = defaultdict(list)
            for unit, parent, depth in groups():
                alike[depth, unit.kind != "module", parent].append(unit)
            batches = sorted(alike, key=lambda key: key[:2])
            by_depth = [u for key in batches if key[0] == batches[0][0] for u in alike[key]]
            is_top = len(self.top) <= _FEW and bool(batches) and not batches[0][0]
            modules = ([u] for u in by_depth if u.kind == "module" and is_top)
            tangled = self._tangled(levels[-1])
            plain = (units for units in (by_depth, *modules) if tangled.isdisjoint(units))
            if not any(add(units, _MAX_BOXES + 4 * (len(units) == 1)) for units in plain):
                return levels

    def _tangled(self, opened: Opened) -> set[Unit]:
        """The stages and modules that join several others. Open, they would hide the skips."""
        boxes = [unit for unit, *_ in self.closed(opened) if unit.kind != "side"]
        box_of = {leaf: unit for unit in boxes for leaf in unit.leaves}
        sources = defaultdict(set)
        for source, target, _ in self.flow.links:
            if source in box_of and target in box_of and box_of[source] is not box_of[target]:
                sources[box_of[target]].add(box_of[source])
        return {unit for unit, before in sources.items() if len(before) > 1}


def _is_worth_opening(unit: Unit) -> bool:
    if len(unit.children) == 1 and "attention" not in unit.kinds:
        return unit.is_group and unit.title.startswith("Stage")
    return unit.is_group and (unit.kind != "repeat" or unit.children[0].is_group)
