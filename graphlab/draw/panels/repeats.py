"""Finds the blocks that a program repeats, from its structure alone.

Ops are put in a row in which each copy of a block lies in one piece. A repeat is then a stretch of
the row that equals itself shifted by one period, and whose copies are wired alike. What is still
too long to draw is cut into sections.
"""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil
from os.path import commonprefix
from typing import TypeVar

import numpy as np

from graphlab.draw.scene import key_of
from graphlab.ir.adjacency import Node

T = TypeVar("T")
Sources = Mapping[Node, Sequence[Node]]  # for each op, in a topological order, the ops it reads

_MAX_PERIOD = 1500
_MIN_SAVING = 6  # ops that a repeat must hide to be worth a frame
_MIN_SIDE_BY_SIDE = 4  # so that query, key and value stay apart
_SHARED_SPREAD = 6
# How frameworks number the members of a list of layers, and not just the ops of one type.
_NUMBERED = re.compile(r"[./]$|(^|[./])(layer|block|stage|cell|unit)s?_?$", re.IGNORECASE)
_MAX_PHASES = 2000
_MAX_SECTIONS = 12


@dataclass(frozen=True)
class Repeat:
    """Copies of one block. Ops at the same index of two copies correspond."""

    copies: tuple[tuple[Node, ...], ...]

    @property
    def key(self) -> str:
        return f"repeat_{key_of(self.copies[0][0])}"

    @property
    def ops(self) -> tuple[Node, ...]:
        return tuple(chain.from_iterable(self.copies))


Item = Node | Repeat


def find_repeats(sources: Sources, token: Callable[[Node], Hashable]) -> list[Item]:
    """The ops in a topological order, with each run of equal blocks as one `Repeat`.

    Two ops can correspond only if their tokens are equal.
    """
    numbers: dict[Hashable, int] = {}
    codes = {op: numbers.setdefault(token(op), len(numbers)) for op in sources}
    rows = dict.fromkeys(tuple(order(sources)) for order in (_structural_order, _just_in_time))
    found = (_Row(list(row), sources, codes).items() for row in rows)
    return min(found, key=lambda items: len(shown_ops(items)))


def shown_ops(items: Sequence[Item]) -> list[Node]:
    """The ops that are left when each repeat shows one copy."""
    return [op for item in items for op in (item.copies[0] if isinstance(item, Repeat) else [item])]


def postorder(roots: Iterable[T], before: Callable[[T], Iterable[T]]) -> list[T]:
    """Each root after all that it needs, depth first."""
    order, seen = [], set[T]()
    path: list[T] = []
    waiting = [iter(roots)]
    while waiting:
        for item in waiting[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                waiting.append(iter(before(item)))
                break
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order


def _structural_order(sources: Sources) -> list[Node]:
    """An order that owes nothing to the file's: along the longest path, side branches last."""
    depth: dict[Node, int] = {}
    read_at: dict[Node, list[int]] = {op: [] for op in sources}
    for op, earlier in sources.items():
        depth[op] = 1 + max(map(depth.__getitem__, earlier)) if earlier else 1
        for other in earlier:
            read_at[other].append(depth[op])
    # What many layers share, such as a mask, must not end up inside the first of them.
    roots = [op for op, at in read_at.items() if not at or max(at) - min(at) >= _SHARED_SPREAD]
    roots.sort(key=depth.__getitem__)
    return postorder(roots, lambda op: sorted(sources[op], key=depth.__getitem__, reverse=True))


def _just_in_time(sources: Sources) -> list[Node]:
    """The file's order, but an op that only prepares a weight stands next to its one reader."""
    uses = Counter(chain.from_iterable(sources.values()))
    roots = (op for op, earlier in sources.items() if earlier or uses[op] != 1)
    return postorder(roots, sources.__getitem__)


def crossings(row: Sequence[T], sources: Mapping[T, Iterable[T]]) -> np.ndarray:
    """For each gap of the row, from before its first op on, how many ops are read across it."""
    index = {op: at for at, op in enumerate(row)}
    last_read = {s: at for at, op in enumerate(row) for s in sources[op] if index.get(s, at) < at}
    change = [0] * (len(row) + 2)
    for op, at in last_read.items():
        change[index[op] + 1] += 1
        change[at + 1] -= 1
    return np.cumsum(change)[:-1]


class _Row:
    """The search for repeats in one order of the ops."""

    def __init__(self, row: list[Node], sources: Sources, codes: Mapping[Node, int]) -> None:
        self.row = row
        index = {op: at for at, op in enumerate(row)}
        self.reads = [[index[other] for other in sources[op]] for op in row]
        self.codes = np.array([codes[op] for op in row], np.int32)
        self.crossings = crossings(row, sources)
        self.uses = Counter(chain.from_iterable(self.reads))
        self.taken = np.zeros(len(row), bool)

    def items(self) -> list[Item]:
        repeats = {start: (period, count) for start, period, count in self._choose()}
        items: list[Item] = []
        at = 0
        while at < len(self.row):
            period, count = repeats.get(at, (1, 1))
            starts = range(at, at + period * count, period)
            copies = tuple(tuple(self.row[start : start + period]) for start in starts)
            items.append(Repeat(copies) if count > 1 else self.row[at])
            at += period * count
        return items

    def _choose(self) -> Iterator[tuple[int, int, int]]:
        """Each (start, period, count), taking first what hides the most ops."""
        waiting: list[tuple[int, int, int, int, bool]] = []

        def offer(period: int, start: int, end: int, is_checked: bool = False) -> None:
            saving = ((end - start) // period - 1) * period
            if saving >= _MIN_SAVING:
                heapq.heappush(waiting, (-saving, period, start, end, is_checked))

        # Begin with each stretch over which the codes repeat at least twice.
        for period in range(1, min(len(self.row) // 2, _MAX_PERIOD) + 1):
            for start, end in _runs(self.codes[period:] == self.codes[:-period], period):
                offer(period, start, end + period)
        effort = 30 * len(self.row)  # keeps the search linear where only the wiring differs
        while waiting:
            _, period, start, end, is_checked = heapq.heappop(waiting)
            if self.taken[start:end].any():
                for first, last in _runs(~self.taken[start:end], 2 * period):
                    offer(period, start + first, start + last)
            elif is_checked:
                self.taken[start:end] = True
                yield start, period, (end - start) // period
            elif effort > 0:
                effort -= end - start
                for first, last in self._wired_alike(period, start, end):
                    offer(period, first, last, is_checked=True)

    def _wired_alike(self, period: int, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The pieces of a stretch in which the copies have the same edges."""
        count, slack = divmod(end - start, period)
        # A block begins where the least flows in, and best after a value that many ops read.
        begin = min(
            range(start, start + min(slack, _MAX_PHASES) + 1),
            key=lambda at: (self.crossings[at + period], -self.uses[at + period - 1]),
        )
        first, wiring, links = begin, None, None
        for at in range(begin, begin + count * period, period):
            reads = [
                (index, other - at)
                for index, sources in enumerate(self.reads[at : at + period])
                for other in sources
            ]
            inner = [edge for edge in reads if edge[1] >= 0]
            # Each copy reads the same ops of the one before it, and the same ops from outside.
            outer = [
                (index, offset if at + offset >= max(first, at - period) else at + offset)
                for index, offset in reads
                if offset < 0
            ]
            is_chain = any(offset < 0 for _, offset in outer)
            is_second = at == first + period
            if inner == wiring and (outer == links or (is_second and is_chain)):
                links = outer
                continue
            yield from _worth_a_frame(first, at, period, links)
            first, wiring = at, inner
            links = [(index, at + offset) for index, offset in reads if offset < 0]
        yield from _worth_a_frame(first, begin + count * period, period, links)


def _worth_a_frame(
    start: int, end: int, period: int, links: list[tuple[int, int]] | None
) -> Iterator[tuple[int, int]]:
    is_chain = any(source < 0 for _, source in links or ())
    if end - start >= period * (2 if is_chain else _MIN_SIDE_BY_SIDE):
        yield start, end


def _runs(flags: np.ndarray, shortest: int) -> Iterator[tuple[int, int]]:
    """The (start, end) of each run of true flags that is long enough."""
    row, run, end = flags.tobytes() + b"\0", b"\1" * shortest, 0
    while (start := row.find(run, end)) >= 0:
        end = row.index(0, start)
        yield start, end


@dataclass(frozen=True)
class Section:
    """A stretch of a block that is too long to draw."""

    ops: tuple[Node, ...]
    first: int  # the number of ops before it

    @property
    def key(self) -> str:
        return f"section_{key_of(self.ops[0])}_{len(self.ops)}"


def in_sections(items: Sequence[Item], sources: Sources, limit: int) -> list[Item | Section]:
    """The items as they are if they fit the limit, and otherwise cut where the least crosses."""
    shown = shown_ops(items)
    # Graphviz slows down with the edges as it does with the ops.
    load = max(len(shown), sum(len(set(sources[op])) for op in shown) // 2)
    if load <= limit or len(items) == 1:
        return list(items)
    held = [item.ops if isinstance(item, Repeat) else (item,) for item in items]
    starts, ops = np.cumsum([0, *map(len, held)]), [op for each in held for op in each]
    widths = crossings(ops, sources)[starts]
    count = min(_MAX_SECTIONS, len(items), max(2, ceil(3 * load / limit)))
    step = len(items) / count
    cuts = [0]
    for number in range(1, count):
        aim, reach = round(number * step), int(step / 4)
        near = range(aim - reach, aim + reach + 1)
        cuts.append(min(near, key=lambda at: (widths[at], abs(at - aim))))
    return [
        Section(tuple(ops[starts[start] : starts[end]]), int(starts[start]))
        if end > start + 1
        else items[start]
        for start, end in zip(cuts, [*cuts[1:], len(items)])
        if end > start
    ]


def common_name(first: Sequence[str], second: Sequence[str]) -> str:
    """What most names of two copies share, up to the number in which they differ.

    >>> common_name(["/encoder/layer.0/Add", "x"], ["/encoder/layer.1/Add", "y"])
    'encoder layer'
    >>> common_name(["Add_7"], ["Add_19"])
    ''
    """
    stems: Counter[str] = Counter()
    for one, other in zip(first, second):
        stem = commonprefix([one, other]).rstrip("0123456789")  # noqa: RUF071 - not paths
        if _NUMBERED.search(stem) and re.match(r"\d+[./][^.]*[A-Za-z]", one[len(stem) :]):
            words = re.findall(r"[^\W_]+", stem)[-2:]
            stems[" ".join(word for word in words if not word.isdigit())] += 1
    name, votes = max(stems.items(), key=lambda item: item[1], default=("", 0))
    return name if votes >= max(0.8 * stems.total(), len(first) / 8) else ""
