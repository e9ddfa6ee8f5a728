"""Lays a panel out along one straight main line, which may wrap. It takes milliseconds.

Items stand in columns. An arrow bends only in the gaps between columns, and passes a column in a
lane that nothing else takes, so it crosses no box. A frame is laid out first and is then an item.
All is worked out from left to right; a layout that runs down is its mirror image.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

import networkx as nx

from graphlab.draw.layout.geometry import Layout, Point, Rect, Route, route_through
from graphlab.draw.scene import Flow, Panel
from graphlab.draw.style import ARROW_FONT, CLUSTER_FONT
from graphlab.draw.text import text_width

_GAP = 24  # between columns
_CLEAR = 8  # around a box or a lane
_PAD = 12  # inside a frame
_TITLE = 20
_HEAVY = 150  # the weight of a layer, as against a mask or an input
_TURN = 12  # between the arrows that go from one row to the next


@dataclass(eq=False)
class _Item:
    """A box, a frame or a row. `x` and `y` are its corner within its parent."""

    width: float = 0
    height: float = 0
    axis: float = 0  # where its main line runs
    x: float = 0
    y: float = 0
    weight: float = 0  # the main line is the heaviest path
    is_round: bool = False
    is_row: bool = False
    # Of a row: how far off the main line each box's arrows arrive.
    sides: dict[_Item, float] = field(default_factory=dict)
    parent: _Item | None = None
    items: list[_Item] = field(default_factory=list)
    hops: dict[_Hop, list[Point]] = field(default_factory=dict)
    labels: dict[tuple[_Item, _Item | None], Point] = field(default_factory=dict)
    label_sizes: dict[_Item, float] = field(default_factory=dict)  # by the box that they leave
    entries: dict[_Item, float] = field(default_factory=dict)  # where each box's arrows come in
    exits: dict[_Item, float] = field(default_factory=dict)

    def corner(self) -> Point:
        x, y = self.parent.corner() if self.parent else (0, 0)
        return x + self.x, y + self.y

    def lineage(self) -> list[_Item]:
        return [*(self.parent.lineage() if self.parent else ()), self]


# Part of an arrow, within one frame: the box that it leaves, and the items that it joins here.
# None is the frame's edge.
_Hop = tuple[_Item, _Item | None, _Item | None]


def lay_out_lanes(panel: Panel, flow: Flow, sizes: list[tuple[int, int]]) -> Layout:
    """Where everything goes, given the size of each box."""
    root = _Item()
    frames: dict[str | None, _Item] = {None: root}
    for cluster in panel.clusters:
        frames[cluster.key] = _Item(parent=frames[cluster.parent])
    boxes = {}
    for box, size in zip(panel.boxes, sizes):
        width, height = size[::-1] if flow.down else size
        weight = 1 if box.kind in ("input", "output", "weight") else 60 if box.is_minor else _HEAVY
        item = _Item(width, height, height / 2, weight=weight, is_round=box.kind == "join")
        item.parent, boxes[box.key] = frames[box.cluster], item
        for outer, inner in pairwise(item.lineage()):
            if not inner.items or inner not in outer.items:
                outer.items.append(inner)
    ends = [(boxes[arrow.source], boxes[arrow.target]) for arrow in panel.arrows]
    for arrow, (source, target) in zip(panel.arrows, ends):
        for frame, hop in _hops(source, target):
            frame.hops[hop] = []
            if arrow.label and hop[1] and hop[2]:
                size_so_far = frame.label_sizes.get(source, 0)
                frame.label_sizes[source] = max(size_so_far, text_width(arrow.label, *ARROW_FONT))
    for cluster in reversed(panel.clusters):
        if frames[cluster.key].items:
            _fill_frame(frames[cluster.key], text_width(cluster.title, *CLUSTER_FONT), flow.down)
    rows = _wrap(root, flow)

    def turned(point: Point) -> Point:
        return (point[1], point[0]) if flow.down else point

    def rect(item: _Item) -> Rect:
        return Rect(*turned(item.corner()), *turned((item.width, item.height)))

    routes, labelled = [], list[Point]()
    for arrow, (source, target) in zip(panel.arrows, ends):
        points, spot = _way(source, target, rows, root)
        route = route_through(points, None)
        label = None
        if arrow.label and spot and not any(_clash(spot, other, flow.down) for other in labelled):
            labelled.append(spot)
            label = (spot[1] + 5, spot[0] + 11) if flow.down else (spot[0] + 8, spot[1] - 9)
        routes.append(Route(tuple(map(turned, route.points)), turned(route.tip), label))
    clusters = tuple(rect(f) if (f := frames[c.key]).items else None for c in panel.clusters)
    whole = turned((root.width, root.height))
    return Layout(*whole, tuple(map(rect, boxes.values())), tuple(routes), clusters, len(root.hops))


def _clash(spot: Point, other: Point, down: bool) -> bool:
    """Whether two labels would overlap. Arrows that start together share one."""
    return abs(spot[0] - other[0]) < 1 and abs(spot[1] - other[1]) < (110 if down else 8)


def _hops(source: _Item, target: _Item) -> list[tuple[_Item, _Hop]]:
    """The parts of an arrow: out of the frames around its source, across, and in again."""
    up, down = source.lineage(), target.lineage()
    shared = sum(a is b for a, b in zip(up[:-1], down[:-1]))
    hops: list[tuple[_Item, _Hop]] = []
    hops += reversed([(a, (source, b, None)) for a, b in pairwise(up[shared:])])
    hops.append((up[shared - 1], (source, up[shared], down[shared])))
    hops += ((a, (source, None, b)) for a, b in pairwise(down[shared:]))
    return hops


def _way(
    source: _Item, target: _Item, rows: list[_Item], root: _Item
) -> tuple[list[Point], Point | None]:
    """An arrow's points on the page, and where its label starts."""
    points: list[Point] = []
    spot = None
    for frame, hop in _hops(source, target):
        parts = [(frame, hop)]
        if frame is root and hop[1] and hop[2]:
            parts = []
            for row, following in pairwise(rows[rows.index(hop[1]) : rows.index(hop[2]) + 1]):
                if row is not hop[1]:
                    parts.append((row, (source, None, None)))
                parts.append((root, (source, row, following)))
        for part, (box, start, end) in parts:
            x, y = part.corner()
            points += ((x + a, y + b) for a, b in part.hops[box, start, end])
            if found := part.labels.get((box, start)):
                spot = x + found[0], y + found[1]
    if not points:  # against the order of the rows, which only a cycle brings about
        points = [source.corner(), target.corner()]
    return points, spot


def _fill_frame(frame: _Item, title: float, down: bool) -> None:
    columns = _Columns(frame, down)
    if down:
        columns.place(_PAD + _TITLE, _PAD)
        frame.height = max(frame.height, title + 2 * _PAD)
    else:
        columns.place(_PAD, _PAD + _TITLE, title + 2 * _PAD)


def _wrap(root: _Item, flow: Flow) -> list[_Item]:
    """Break the outermost items into rows, and join each row's end to the next one's start."""
    whole = _Columns(root, flow.down)
    whole.place(0, 0)
    breaks = whole.breaks(flow.length)
    rows = [_Item(parent=root, is_row=True, label_sizes=root.label_sizes) for _ in breaks]
    number = {item: sum(at <= whole.column[item] for at in breaks) - 1 for item in root.items}
    for item in sorted(whole.aside, key=whole.column.__getitem__, reverse=True):
        row_of_reader = min(number[after] for after in whole.graph.succ[item])
        end_of_row = whole.rights[[*breaks, whole.count][row_of_reader + 1] - 1]
        is_too_long = flow.is_strict and end_of_row - whole.lefts[whole.column[item]] > flow.length
        stays = item.items or is_too_long
        number[item] = min(number[item], row_of_reader) if stays else row_of_reader
    used = sorted(set(number.values()))
    rows, number = rows[: len(used)], {item: used.index(at) for item, at in number.items()}
    for item, at in number.items():
        item.parent = rows[at]
        rows[at].items.append(item)
    for box, start, end in root.hops:
        assert start and end
        first, last = number[start], number[end]
        if first > last:
            rows[first].hops[box, start, None] = rows[last].hops[box, None, end] = []
        for at in range(first, last + 1):
            rows[at].hops[box, start if at == first else None, end if at == last else None] = []
    for before, row in zip([_Item(), *rows], rows):
        row.sides = {box: y - before.axis for box, y in before.exits.items()}
        _Columns(row, flow.down).place(0, 0)
    left = max(len(row.entries) for row in rows) * _TURN
    root.hops, root.labels, root.width, top = {}, {}, 0, 0.0
    for row in rows:
        row.x, row.y = left, top
        top += row.height + (len(row.exits) + 2) * _TURN
        root.width = max(root.width, left + row.width + len(row.exits) * _TURN)
    root.height = rows[-1].y + rows[-1].height
    for row, following in pairwise(rows):
        leaving = [box for box in row.exits if box in following.entries]
        leaving.sort(key=lambda box: -row.exits[box])
        for lane, box in enumerate(leaving):
            out, into = row.y + row.exits[box], following.y + following.entries[box]
            right = left + row.width + (lane + 1) * _TURN
            back = left - (len(leaving) - lane) * _TURN
            level = row.y + row.height + (lane + 1.5) * _TURN
            corners = [(right, out), (right, level), (back, level), (back, into)]
            root.hops[box, row, following] = corners
    return rows


class _Columns:
    """The items of one frame in columns, and the lanes between them."""

    def __init__(self, frame: _Item, down: bool) -> None:
        self.frame, self.down = frame, down
        graph: nx.DiGraph[_Item] = nx.DiGraph()
        graph.add_nodes_from(frame.items)
        graph.add_edges_from((a, b) for _, a, b in frame.hops if a and b and a is not b)
        while not nx.is_directed_acyclic_graph(graph):
            graph.remove_edge(*nx.find_cycle(graph)[-1][:2])
        self.graph, order = graph, list(nx.topological_sort(graph))
        self.column: dict[_Item, int] = {}
        load: dict[_Item, float] = {}
        straight = {(a, b) for box, a, b in frame.hops if b and b.entries.get(box) == b.axis}
        best: dict[_Item, _Item] = {}
        for item in order:
            self.column[item] = max((self.column[p] + 1 for p in graph.pred[item]), default=0)
            loads = {p: load[p] + _HEAVY * ((p, item) in straight) for p in graph.pred[item]}
            load[item] = item.weight + max(loads.values(), default=0)
            if loads:
                best[item] = max(loads, key=loads.__getitem__)
        self.main = [max(order, key=load.__getitem__)]
        while before := best.get(self.main[-1]):
            self.main.append(before)
        self.main.reverse()
        entered = {b for _, a, b in frame.hops if not a}
        start = next((at for at, item in enumerate(self.main) if item.weight >= _HEAVY), 0)
        if self.main[start] in entered and self.main[0] not in entered:
            del self.main[:start]
        frame.weight = load[self.main[-1]]
        fed = {*self.main, *(b for _, a, b in frame.hops if b and not a)}
        for item in order:
            if not fed.isdisjoint(graph.pred[item]):
                fed.add(item)
        # What only comes in from the side stands near its reader.
        self.aside = [item for item in reversed(order) if item not in fed and graph.succ[item]]
        for item in self.aside:
            self.column[item] = min(self.column[after] for after in graph.succ[item]) - 1
        self.count = max(self.column.values()) + 1
        self.taken: list[list[tuple[float, float]]] = [[] for _ in range(self.count)]
        self.line: dict[_Item, float] = {}  # where each item's axis is
        self.lanes: dict[_Item, float] = {}  # by the box whose arrows run in it
        self.lefts: list[float] = []
        self.rights: list[float] = []
        self.bends: list[float] = []  # where arrows start to bend, after each column
        self.fans: dict[_Item, list[_Hop]] = defaultdict(list)
        for hop in frame.hops:
            self.fans[hop[0]].append(hop)

    def _span(self, hop: _Hop) -> range:
        """The columns that an arrow passes."""
        _, start, end = hop
        first = self.column[start] + 1 if start else 0
        return range(first, self.column[end] if end else self.count)

    def _port(self, item: _Item, ports: dict[_Item, float], box: _Item) -> float:
        return self.line[item] + ports.get(box, item.axis) - item.axis

    def _take(
        self, columns: range, wanted: list[float], above: float, below: float, up: bool
    ) -> float:
        """Reserve the first wanted place that is free, or else the nearest one."""
        busy = [part for column in columns for part in self.taken[column]]
        near = [y for top, bottom in busy for y in (top - below, bottom + above)]
        near.sort(key=lambda y: abs(y - wanted[0]) + 90 * ((y > wanted[0]) == up))
        y = next(
            y
            for y in (*wanted, *near)
            if all(y + below <= top + 0.01 or y - above >= bottom - 0.01 for top, bottom in busy)
        )
        for column in columns:
            self.taken[column].append((y - above, y + below))
        return y

    def _put(self, item: _Item, wanted: float) -> None:
        below, at = item.height - item.axis, self.column[item]
        for box, size in self.frame.label_sizes.items() if self.down else ():
            if box is item or box in item.exits:
                below = max(below, item.exits.get(box, item.axis) - item.axis + size)
        room = item.axis + _CLEAR, below + _CLEAR
        self.line[item] = self._take(range(at, at + 1), [wanted], *room, up=False)

    def _levels(self) -> list[int]:
        """How deep each item of the main line sinks. Skips that nest make a U."""
        at = {item: number for number, item in enumerate(self.main)}
        skips = {(at[a], at[b]) for a, b in self.graph.edges if a in at and b in at}
        skips = {(a, b) for a, b in skips if b - a > 1 and self.main[a].weight >= _HEAVY}
        nested = {s for s in skips for a, b in skips if a < s[0] < s[1] < b or s[0] < a < b < s[1]}
        share_a_start = len({a for a, _ in nested}) < len(nested)
        overlap = any(a < c < b < d for a, b in nested for c, d in nested)
        if self.frame.sides or share_a_start or overlap:
            nested = set()
        return [sum(a < number < b for a, b in nested) for number in range(len(self.main))]

    def _stack(self) -> None:
        """Find each item's and each lane's place across the line."""
        step = max(item.axis for item in self.main) + 4 * _CLEAR
        for item, level in zip(self.main, self._levels()):
            self._put(item, level * step)
        longest = [max(fan, key=lambda hop: len(self._span(hop))) for fan in self.fans.values()]
        steps = set(pairwise(self.main))
        for hop in longest:  # the main line keeps its way free
            is_way_in = hop[2] is self.main[0] and not hop[1] and not self._side(hop[0])
            if is_way_in or hop[1:] in steps:
                self._add_lane(hop)
        waiting = deque(self.main)
        for start in (None, *self.frame.items):
            if start and start not in self.line:
                self._put(start, 0)
                waiting.append(start)
            while waiting:
                item = waiting.popleft()
                for other in (*self.graph.pred[item], *self.graph.succ[item]):
                    if other not in self.line:
                        ports = [y for box, y in item.entries.items() if box is other]
                        self._put(other, self.line[item] + (ports[0] - item.axis if ports else 0))
                        waiting.append(other)
        for hop in sorted(longest, key=lambda hop: len(self._span(hop))):
            self._add_lane(hop)

    def _add_lane(self, hop: _Hop) -> None:
        box, start, end = hop
        if box in self.lanes:
            return
        wanted = [self._port(start, start.exits, box)] if start else []
        wanted += [self._port(end, end.entries, box)] if end else []
        is_skip = start in self.main and (bool(end) or self.frame.is_row)
        up = is_skip if start else self._side(box) <= 0
        self.lanes[box] = self._take(self._span(hop), wanted or [0], _CLEAR, _CLEAR, up)

    def _side(self, box: _Item) -> float:
        """Whether a box's arrows come into the frame above its main line (< 0), on it, or below."""
        is_main = box.weight >= _HEAVY or len(self.fans[box]) > 1
        return self.frame.sides.get(box, float(not is_main))

    def _entry(self, box: _Item, item: _Item) -> float:
        """Where a box's arrows come into the frame, to an item of the first column."""
        boxes = sorted((h[0] for h in self.frame.hops if h[2] is item), key=self._side)
        if item.items or item.is_round:
            return self._port(item, item.entries, box)
        middle = min(range(len(boxes)), key=lambda at: abs(self._side(boxes[at])))
        step = min(_TURN, (item.height / 2 - 5) / max(1, middle, len(boxes) - 1 - middle))
        return self.line[item] + (boxes.index(box) - middle) * step

    def _heights(self, hop: _Hop) -> tuple[float, float, float]:
        """Where an arrow starts, runs and ends, across the line."""
        box, start, end = hop
        lane = self.lanes[box]
        if start:
            first = self._port(start, start.exits, box)
        else:
            near = [h[2] for h in self.fans[box] if h[2] and not self.column[h[2]]]
            first = self._entry(box, near[0]) if near else lane
        if not end:
            return first, lane, lane if self._span(hop) else first
        if not start and not self.column[end]:
            return first, lane, self._entry(box, end)
        last = self._port(end, end.entries, box)
        if not end.items and not end.is_round and sum(h[2] is end for h in self.frame.hops) > 1:
            off, most = (lane if self._span(hop) else first) - last, end.height * 0.3
            last += max(-most, min(most, off * 0.25))
        return first, lane, last

    def _drops_in(self, hop: _Hop, y: float) -> bool:
        """Whether an arrow can enter a round box from above or below."""
        end = hop[2]
        if not end or not end.is_round or abs(y - self.line[end]) < end.height:
            return False
        low, high = sorted((y, self.line[end]))
        taken = self.taken[self.column[end]]
        return sum(top < high + 2 and bottom > low - 2 for top, bottom in taken) == 1

    def place(self, left: float, top: float, least_width: float = 0) -> None:
        """Fill in the frame's size, ports and hops, and its items' corners."""
        self._stack()
        frame, pad = self.frame, _PAD if left else 0
        heights = {hop: self._heights(hop) for hop in frame.hops}
        widths, labels = [0.0] * self.count, [0.0] * (self.count + 1)
        swings = [0.0] * (self.count + 1)  # how far arrows bend before each column
        for item, column in self.column.items():
            widths[column] = max(widths[column], item.width)
        for hop, (first, lane, last) in heights.items():
            span, run = self._span(hop), lane if self._span(hop) else first
            swings[span.start] = max(swings[span.start], abs(first - run))
            if not self._drops_in(hop, run):
                swings[span.stop] = max(swings[span.stop], abs(run - last))
            if hop[1] and (hop[2] or not left) and (size := frame.label_sizes.get(hop[0])):
                labels[span.start] = max(labels[span.start], 10 if self.down else size)
        if swings[0]:
            x = left + min(24 if self.down else 44, 20 + swings[0] / 4)
        else:
            x = left + 10 * any(not start for _, start, _ in heights)
        for column, width in enumerate(widths):
            swing, label = swings[column + 1], labels[column + 1]
            self.lefts.append(x)
            self.rights.append(x + width)
            self.bends.append(x + width + (label + 10 if label else 0))
            gap = min(56, _GAP + swing / 4) if swing else 14 if label else _GAP
            if self.down:  # a page is short, and arrows have more room across it
                gap = max(14, gap * 0.65)
            x = self.bends[-1] + (gap if swing or column + 1 < self.count else 0)
        frame.width = max(x + pad, least_width)
        extents = [y for column in self.taken for part in column for y in part]
        shift = top - min(extents) - _CLEAR
        frame.height = max(extents) - _CLEAR + shift + pad
        frame.axis = self.line[self.main[0]] + shift
        for item, column in self.column.items():
            item.x = self.lefts[column] + (widths[column] - item.width) / 2
            item.y = self.line[item] - item.axis + shift
        for hop, (first, lane, last) in heights.items():
            frame.hops[hop] = [(x, y + shift) for x, y in self._points(hop, first, lane, last)]
            box, start, end = hop
            if not start:
                frame.entries[box] = first + shift
            elif box in frame.label_sizes and (end or not left):
                frame.labels[box, start] = start.x + start.width, first + shift
            if not end:
                frame.exits[box] = last + shift

    def _points(self, hop: _Hop, first: float, lane: float, last: float) -> list[Point]:
        _, start, end = hop
        span = self._span(hop)
        points = [(start.x + start.width if start else 0.0, first)]
        if start:
            points.append((self.bends[span.start - 1], first))
        if span:
            points += (self.lefts[span.start], lane), (self.bends[span.stop - 1], lane)
        if not end:
            return [*points, (self.frame.width, last)]
        y = points[-1][1]
        if self._drops_in(hop, y):
            middle, edge = end.x + end.width / 2, end.height / 2 * (1 if y > last else -1)
            return [*points, (middle, y), (middle, last + edge)]
        return [*points, (self.lefts[span.stop] - 8, last), (end.x, last)]

    def breaks(self, length: float) -> list[int]:
        """The first column of each row: few rows, of like length, cut where few arrows cross."""
        crossing: list[set[_Item]] = [set() for _ in range(self.count + 1)]
        for hop in self.frame.hops:
            for column in range(self._span(hop).start, self._span(hop).stop + 1):
                crossing[column].add(hop[0])
        layers = [column for item, column in self.column.items() if item.weight >= _HEAVY] or [0]
        best: list[tuple[float, list[int]]] = [(0, [])]
        for end in range(1, self.count + 1):
            best.append((inf, []))
            for start in reversed(range(end)):
                turns = len(crossing[start]) + len(crossing[end])
                used = self.bends[end - 1] - self.lefts[start] + turns * 2 * _TURN
                if used > 2 * length and start < end - 1:
                    break
                cost = best[start][0] + 3 + len(crossing[start]) + 2 * (1 - used / length) ** 2
                cost += (used > length) * 100 * used / length
                has_no_layer = end <= min(layers) or start > max(layers)
                if len(layers) > 1 and has_no_layer and end - start < 3:
                    cost += 150  # inputs and outputs get no row of their own
                best[end] = min(best[end], (cost, [*best[start][1], start]))
        return best[-1][1]
