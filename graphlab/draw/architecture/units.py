"""Units, each of which can be a box, and the graph in which small ones merge into larger ones."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from graphlab.draw.panels.repeats import postorder
from graphlab.ir.adjacency import Node

Path = tuple[str, ...]


@dataclass(eq=False, repr=False)
class Unit:
    """One op with those that only serve it, or a group of units."""

    kind: str
    title: str
    lines: tuple[str, ...] = ()
    children: list[Unit] = field(default_factory=list)  # of a repeat: its copies
    own: list[Node] = field(default_factory=list)  # the ops of a leaf, the main one first
    role: str = ""  # of a leaf; "parallel" for a repeat whose copies stand side by side
    path: Path = ()
    first: int = 0  # the places of its first and last leaf in the schedule
    last: int = 0
    width: int | None = None  # the channels or features that it gives
    step: int = 0  # -1 if it lowers the resolution, 1 if it raises it

    @cached_property
    def leaves(self) -> list[Unit]:
        return [leaf for child in self.children for leaf in child.leaves] or [self]

    @cached_property
    def ops(self) -> list[Node]:
        return [op for leaf in self.leaves for op in leaf.own]

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Its own kind and that of everything in it."""
        return frozenset({self.kind}).union(*(child.kinds for child in self.children))

    @cached_property
    def height(self) -> int:
        """How many levels lie below it."""
        return max((child.height + 1 for child in self.children), default=0)

    @cached_property
    def roles(self) -> frozenset[str]:
        return frozenset(leaf.role for leaf in self.leaves)

    @property
    def is_group(self) -> bool:
        """Whether it holds layers, where an idiom holds the ops of one."""
        kinds = ("module", "block", "stage", "repeat", "copy", "control")
        return self.kind in kinds and bool(self.children)

    def walk(self) -> Iterator[Unit]:
        yield self
        for child in self.children:
            yield from child.walk()


Rows = dict[Unit, dict[Unit, None]]


def shared_path(paths: Iterable[Path]) -> Path:
    """The innermost module that holds all of these, leaving aside those that are not known."""
    levels = map(set, zip(*filter(None, paths)))
    return tuple(names.pop() for names in takewhile(lambda names: len(names) == 1, levels))


class Net:
    """The outermost units so far, and the data flow between them. Inputs are units too."""

    def __init__(self) -> None:
        self.pred: Rows = {}
        self.succ: Rows = {}
        self.made: set[str] = set()  # the kinds that merging has given

    def add(self, unit: Unit) -> None:
        self.pred[unit], self.succ[unit] = {}, {}

    def link(self, source: Unit, target: Unit) -> None:
        self.succ[source][target] = self.pred[target][source] = None

    def units(self, *kinds: str) -> Iterator[Unit]:
        """Those of these kinds, in order. The caller may merge them as they come."""
        for unit in sorted(self.pred, key=lambda unit: unit.last):
            if unit in self.pred and unit.kind in kinds:
                yield unit

    def merge(self, members: Iterable[Unit], kind: str, title: str, *lines: str) -> Unit:
        """Put a new unit in the place of these."""
        inside = self.ordered(list(dict.fromkeys(members)))
        unit = Unit(kind, title, tuple(filter(None, lines)), inside)
        unit.path = shared_path(member.path for member in inside)
        unit.first, unit.last = min(m.first for m in inside), max(m.last for m in inside)
        unit.width = next((m.width for m in reversed(inside) if m.width), None)
        steps = {member.step for member in inside} - {0}
        unit.step = steps.pop() if len(steps) == 1 else 0
        self.add(unit)
        self.made.add(kind)
        for rows, back in ((self.pred, self.succ), (self.succ, self.pred)):
            for member in inside:
                for other in rows[member]:
                    back[other].pop(member, None)
                    back[other][unit] = rows[unit][other] = None
        for member in (*inside, unit):
            self.pred[unit].pop(member, None)
            self.succ[unit].pop(member, None)
        for member in inside:
            del self.pred[member], self.succ[member]
        return unit

    def absorb(self, host: Unit, guest: Unit) -> None:
        """Merge a unit into a neighbour, which looks as it did."""
        merged = self.merge([host, guest], host.kind, host.title, *host.lines)
        merged.role, merged.path = host.role, host.path

    def next(self, unit: Unit, *kinds: str) -> Unit | None:
        """The only reader of a unit, if it reads nothing else and is of one of these kinds."""
        after = only(self.succ[unit])
        return after if after and after.kind in kinds and len(self.pred[after]) == 1 else None

    def between(self, starts: Collection[Unit], ends: Collection[Unit]) -> list[Unit]:
        """These units and all on the paths from the first to the second."""
        last = max(unit.last for unit in ends)
        below = reach(self.succ, starts, lambda unit: unit.first <= last)
        return [*reach(self.pred, ends, below.__contains__) | dict.fromkeys(starts)]

    def is_convex(self, members: Collection[Unit]) -> bool:
        """Whether no path leaves these units and comes back, so that they can be one box."""
        return len(self.between(members, members)) == len(members)

    def ordered(self, members: Collection[Unit]) -> list[Unit]:
        """A topological order that keeps each branch together, whatever the file's order is."""
        inside = set(members)
        by_end = sorted(members, key=lambda unit: unit.last)
        depth: dict[Unit, int] = {}
        for unit in by_end:
            before_it = (depth.get(p, 0) for p in self.pred[unit])
            depth[unit] = len(unit.leaves) + max(before_it, default=0)
        ends = [unit for unit in by_end if inside.isdisjoint(self.succ[unit])]

        def before(unit: Unit) -> list[Unit]:
            earlier = (p for p in self.pred[unit] if p in inside)
            return sorted(earlier, key=lambda p: (depth[p], -p.last))[::-1]

        return postorder([*ends, *by_end], before)


def only(units: Collection[Unit]) -> Unit | None:
    """The one unit, if there is just one."""
    return next(iter(units)) if len(units) == 1 else None


def reach(rows: Rows, starts: Iterable[Unit], enters: Callable[[Unit], bool]) -> dict[Unit, None]:
    """These units and those that can be reached from them through units that `enters` allows."""
    seen = dict.fromkeys(starts)
    waiting = list(seen)
    while waiting:
        for other in rows[waiting.pop()]:
            if other not in seen and enters(other):
                seen[other] = None
                waiting.append(other)
    return seen
