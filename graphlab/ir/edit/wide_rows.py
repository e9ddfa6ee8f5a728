"""The past edges of a node that has very many.

Every step of a trace may touch one wide Concat or one shared weight. A look at a few of its edges
must then not cost the number of all.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from functools import cached_property
from heapq import nsmallest
from itertools import accumulate, islice
from operator import itemgetter

from graphlab.ir.adjacency import Edges, Neighbours, Node, Port

Span = tuple[int, float, Node, Edges]  # when an edge came and went, whither, and its one key


def row_at(spans: Iterable[Span], time: int) -> Neighbours:
    """The edges that were there at that time."""
    found: Neighbours = {}
    for start, end, other, keys in spans:
        if start < time <= end:
            found.setdefault(other, {}).update(keys)
    return found


def port_order(edge: tuple[Node, Iterable[Port]]) -> tuple[str, int]:
    """A sort key for the items of an op's row of neighbours."""
    port = next(iter(edge[1]))
    if type(port) is tuple:
        return str(port[0]), port[1]
    return "", port if type(port) is int else -1


def first_edges(row: Mapping[Node, Edges], count: int) -> Neighbours:
    """So many neighbours of an op's row, those at its first ports."""
    if not isinstance(row, WideRow):
        return dict(nsmallest(count, row.items(), key=port_order))
    return {other: row[other] for other in islice(row.among(row.spans.by_port), count)}


class Spans:
    """All edges that one side of a node ever had, in the order in which they went."""

    def __init__(self, spans: list[Span]) -> None:
        self.all = spans
        self.by_neighbour: dict[Node, list[Span]] = defaultdict(list)
        for span in spans:
            self.by_neighbour[span[2]].append(span)

    @cached_property
    def by_port(self) -> list[Span]:
        return sorted(self.all, key=lambda span: port_order(span[2:]))

    @cached_property
    def counts(self) -> tuple[list[float], list[int]]:
        """The times at which the number of neighbours changes, and that number before each."""
        changes: list[tuple[float, int]] = []
        for spans in self.by_neighbour.values():
            reached = -2.0
            for start, end, *_ in sorted(spans, key=itemgetter(0)):
                if end > (start_anew := max(start, reached)):
                    changes += (start_anew, 1), (end, -1)
                    reached = end
        changes.sort()
        return [time for time, _ in changes], [*accumulate((n for _, n in changes), initial=0)]


class WideRow(Mapping[Node, Edges]):
    """Such a row at one time. Only `items` and a whole iteration cost its size."""

    def __init__(self, spans: Spans, time: int) -> None:
        self.spans, self.time = spans, time
        self._read: Neighbours = {}

    def __getitem__(self, other: Node) -> Edges:
        if other not in self._read:
            self._read |= row_at(self.spans.by_neighbour.get(other, ()), self.time)
        return self._read[other]

    def __len__(self) -> int:
        times, counts = self.spans.counts
        return counts[bisect_left(times, self.time)]

    def __iter__(self) -> Iterator[Node]:
        spans = self.spans.all
        first = bisect_left(spans, self.time, key=itemgetter(1))
        return self.among(map(spans.__getitem__, range(first, len(spans))))

    def among(self, spans: Iterable[Span]) -> Iterator[Node]:
        """The neighbours, in the order of these spans."""
        seen, time = set(), self.time
        for start, end, other, _ in spans:
            if start < time <= end and other not in seen:
                seen.add(other)
                yield other

    @cached_property
    def _whole(self) -> Neighbours:
        return row_at(self.spans.all, self.time)

    def items(self) -> ItemsView[Node, Edges]:
        return self._whole.items()
