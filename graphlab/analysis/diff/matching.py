"""Finds which nodes of one program stand for which nodes of another, by structure.

Sure pairs come first: ops that compute the same from the inputs, or hold the same weights. Pairs
then spread along the edges, the surest kind of step first. Names count only where they
agree with the pairs found so far.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Literal

from graphlab.analysis.diff.canonical import Codes, Outline
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block

Key = Callable[[Outline, Node], Hashable]

_TELLING_SIZE = 8  # a weight with this many elements identifies the op that reads it
_UNLIKE_HANDICAP = 3  # how much further away an op counts if only its type agrees
_BRIDGE_REACH = 24  # how many ops a search for the far side of a rewritten region looks at


def _label(side: Outline, op: Node) -> int:
    return side.label[op]


def _kind(side: Outline, op: Node) -> int:
    return side.kind[op]


def _weighted(side: Outline, op: Node) -> Hashable:
    stored = (var for var in side.reads[op].values() if var in side.content)
    telling = frozenset(side.content[v] for v in stored if side.stored[v].size >= _TELLING_SIZE)
    return (side.kind[op], telling) if telling else None


def _name(side: Outline, op: Node) -> str | None:
    results = (side.data(var)["name"] for var in side.writes[op].values())
    return side.data(op).get("name") or next(results, None)


def _named(key: Key, side: Outline, op: Node) -> Hashable:
    name = _name(side, op)
    return None if name is None else (key(side, op), name)


class Pairing:
    """`pairs` maps nodes of `a` to nodes of `b`, and `back` is its inverse."""

    def __init__(self, first: Block, second: Block) -> None:
        codes, numbers = Codes(), _number_functions(first, second)
        self.a, self.b = Outline(first, codes, numbers[0]), Outline(second, codes, numbers[1])
        self.pairs: dict[Node, Node] = {}
        self.back: dict[Node, Node] = {}
        self.blocks: list[tuple[Block, Block]] = [(first, second)]
        bodies = {numbers[1][name]: body for name, body in second.functions().items()}
        for name, body in first.functions().items():
            if numbers[0][name] in bodies:
                self.blocks.append((body, bodies[numbers[0][name]]))
        # Values that play one part on both sides, such as the first operands of two paired ops.
        self._links: dict[tuple[Node, Node], None] = {}
        self._agenda: list[tuple[Node, Node]] = []
        self._done = [0] * len(_MOVES)  # how much of the agenda each move has had
        self._crowds: set[Hashable] = set()
        self._paired_ops = 0
        self._pair_ops(codes)
        self._pair_values()

    def _join(self, x: Node, y: Node) -> None:
        if x not in self.pairs and y not in self.back:
            self.pairs[x], self.back[y] = y, x

    def _link(self, x: Node, y: Node) -> None:
        if (x, y) not in self._links:
            self._links[x, y] = None
            self._agenda.append((x, y))

    def _pair(self, x: Node, y: Node) -> None:
        """Pair two ops, with their results."""
        a, b = self.a, self.b
        self._join(x, y)
        self._paired_ops += 1
        for port, var in a.writes[x].items():
            if port in b.writes[y]:
                self._join(var, b.writes[y][port])
                self._link(var, b.writes[y][port])
        for port, var in a.reads[x].items():
            if port in b.reads[y]:
                self._link(var, b.reads[y][port])

    def _match(self, xs: Iterable[Node], ys: Iterable[Node], key: Key, ties: bool = False) -> None:
        """Pair the free ops that are alone with their key, or with `ties` all that share one."""
        groups: dict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
        for index, side, ops, taken in ((0, self.a, xs, self.pairs), (1, self.b, ys, self.back)):
            for op in ops:
                if op not in taken and (found := key(side, op)) is not None:
                    groups[found][index].append(op)
        for left, right in groups.values():
            if len(left) == len(right) == 1 and not ties:
                self._pair(left[0], right[0])
            elif ties:
                free = (y for y in right if y not in self.back)
                for x, y in zip((x for x in left if x not in self.pairs), free):
                    self._pair(x, y)
                    self._spread(2)

    def _pair_ops(self, codes: Codes) -> None:
        a, b = self.a, self.b
        given: tuple[dict[Node, int], ...] = ({}, {})
        for first, second in self.blocks:
            for x, y in interface_pairs(first, second, "inputs"):
                given[0][x] = given[1][y] = codes(("input", x))
                self._join(x, y)
                self._link(x, y)
            for x, y in interface_pairs(first, second, "outputs"):
                self._link(x, y)
        computed = {a: a.computations(given[0]), b: b.computations(given[1])}

        def computation(side: Outline, op: Node) -> int:
            return computed[side][op]

        self._match(a.ops, b.ops, computation)
        self._match(a.ops, b.ops, _weighted)
        if self._names_agree(by_default=False):
            self._match(a.ops, b.ops, partial(_named, _label))
        self._spread(2)
        if self._names_agree(by_default=True):
            self._match(a.ops, b.ops, partial(_named, _kind))
        self._spread(len(_MOVES))
        # What no output depends on can have twins that nothing tells apart.
        self._match(reversed(a.ops), reversed(b.ops), computation, ties=True)
        self._spread(len(_MOVES))

    def _names_agree(self, by_default: bool) -> bool:
        """Whether names tell ops apart, as opposed to being numbers that a tool dealt out."""
        if self._paired_ops == len(self.a.ops):
            return False
        names = {_name(self.b, op) for op in self.b.ops}
        both = ((_name(self.a, x), self.pairs[x]) for x in self.a.ops if x in self.pairs)
        votes = Counter(name == _name(self.b, y) for name, y in both if name in names)
        return votes[True] > 9 * votes[False] if votes else by_default

    def _spread(self, moves: int) -> None:
        """Try the first few moves on every link. A weaker move waits until no surer one is left."""
        done, agenda, level = self._done, self._agenda, 0
        most = min(len(self.a.ops), len(self.b.ops))
        while level < moves and self._paired_ops < most:
            if done[level] == len(agenda):
                level += 1
                continue
            move, key = _MOVES[level]
            x, y = agenda[done[level]]
            done[level] += 1
            before = len(agenda)
            move(self, x, y, key)
            if len(agenda) > before:
                level = 0

    def _up(self, x: Node, y: Node, key: Key) -> None:
        first, second = self.a.maker.get(x), self.b.maker.get(y)
        if first is None or second is None or first in self.pairs or second in self.back:
            return
        if key(self.a, first) == key(self.b, second):
            self._pair(first, second)

    def _down(self, x: Node, y: Node, key: Key) -> None:
        xs, ys = self.a.users.get(x, ()), self.b.users.get(y, ())
        if len(xs) + len(ys) > _BRIDGE_REACH:
            # A value with many readers can be in many links, but is searched only once.
            if not self._crowds.isdisjoint(((0, x, key), (1, y, key))):
                return
            self._crowds.update(((0, x, key), (1, y, key)))
        if x not in self.a.content and any(op not in self.pairs for op in xs):
            self._match(xs, ys, key)

    def _bridge(self, x: Node, y: Node, key: Key, upwards: bool = True) -> None:
        """Look past a region that was rewritten, for the nearest op that both sides have."""
        xs = list(islice(_free_ops(self.a, self.pairs, x, upwards), _BRIDGE_REACH))
        ys = list(islice(_free_ops(self.b, self.back, y, upwards), _BRIDGE_REACH)) if xs else []
        candidates = []
        for by, handicap in ((_label, 0), (key, _UNLIKE_HANDICAP)):
            nearest = {by(self.b, op): index for index, op in reversed(list(enumerate(ys)))}
            for i, op in enumerate(xs):
                if (j := nearest.get(by(self.a, op))) is not None:
                    candidates.append((i + j + handicap, i, j))
        if candidates:
            _, i, j = min(candidates)
            self._pair(xs[i], ys[j])

    def _pair_values(self) -> None:
        a, b = self.a, self.b
        _follow_readers(a, self.pairs, self.back, self._links)
        _follow_readers(b, self.back, self.pairs, [(y, x) for x, y in self._links])
        for x, y in self._links:
            if a.content.get(x) == b.content.get(y):
                self._join(x, y)
        stored = defaultdict(list)
        for y, content in reversed(b.content.items()):
            if y not in self.back:
                stored[content].append(y)
        for x, content in a.content.items():
            if x not in self.pairs and stored[content]:
                self._join(x, stored[content].pop())
        for x, y in self._links:
            self._join(x, y)
        for first, second in self.blocks:  # grows while it is walked
            for op in first.owners():
                twin = self.pairs.get(op)
                twins = {} if twin is None else b.home[twin].children(twin)
                self.blocks += [(c, twins[n]) for n, c in first.children(op).items() if n in twins]
            self._pair_loose_values(first, second)

    def _pair_loose_values(self, first: Block, second: Block) -> None:
        """Pair the stand-ins of two blocks, and the declarations that no op touches."""

        def loose(side: Outline, block: Block) -> Iterator[tuple[Node, Hashable]]:
            for var, data in block.nodes.items():
                if var in side.source:
                    source = side.source[var]
                    yield var, self.pairs.get(source) if side is self.a else source
                elif data["kind"] == "var" and var not in side.maker and not side.users.get(var):
                    yield var, (data.get("dtype"), side.content.get(var))

        free = defaultdict(list)
        for y, key in loose(self.b, second):
            if y not in self.back:
                free[key].append(y)
        for x, key in reversed(list(loose(self.a, first))):
            if x not in self.pairs and free[key]:
                self._join(x, free[key].pop())


_MOVES: list[tuple[Callable[[Pairing, Node, Node, Key], None], Key]] = [
    (Pairing._up, _label),
    (Pairing._down, _label),
    (Pairing._up, _kind),
    (Pairing._down, _kind),
    (Pairing._bridge, _kind),
    (partial(Pairing._bridge, upwards=False), _kind),
]


def _follow_readers(
    side: Outline,
    pairs: dict[Node, Node],
    back: dict[Node, Node],
    links: Iterable[tuple[Node, Node]],
) -> None:
    """Where only one side has ops between two paired ops, the reader's operand is what stays."""
    feeds_a_pair = {var for op in side.ops if op in pairs for var in side.reads[op].values()}
    for var, twin in links:
        first = back.get(twin)
        if var not in pairs and first in side.maker and first not in feeds_a_pair:
            home = side.home[first]
            if var in side.maker and first not in home.protected and side.home[var] is home:
                del pairs[first]
                pairs[var], back[twin] = twin, var


def _free_ops(side: Outline, taken: dict[Node, Node], start: Node, upwards: bool) -> Iterator[Node]:
    """The unpaired ops that lead to a value, or on from it, nearest first."""
    values, seen = [start], set()
    for var in values:  # grows while it is walked
        if var in side.content:
            continue
        makers = [side.maker[var]] if var in side.maker else []
        for op in makers if upwards else islice(side.users.get(var, ()), _BRIDGE_REACH):
            if op not in taken and op not in seen:
                seen.add(op)
                yield op
                values += islice((side.reads if upwards else side.writes)[op].values(), 8)


def interface_pairs(
    first: Block, second: Block, role: Literal["inputs", "outputs"]
) -> list[tuple[Node, Node]]:
    """Two blocks' inputs or outputs, paired by name where that is plain, and else by position."""
    xs, ys = first.info.get(role, ()), second.info.get(role, ())
    names = [first.nodes[x]["name"] for x in xs]
    by_name = {second.nodes[y]["name"]: y for y in ys}
    if len(xs) == len(ys) and (first.parent or sorted(names) != sorted(by_name)):
        return list(zip(xs, ys))
    found = [(x, by_name.pop(name)) for x, name in zip(xs, names) if name in by_name]
    named = {x for x, _ in found}
    return found + list(zip((x for x in xs if x not in named), by_name.values()))


def _number_functions(first: Block, second: Block) -> tuple[dict[str, int], dict[str, int]]:
    """A number for each function of each side. Equal names, and then like bodies, share one."""
    bodies = first.functions(), second.functions()
    numbers: dict[Hashable, int] = {}
    found: tuple[dict[str, int], dict[str, int]] = ({}, {})
    for own, other, result in ((*bodies, found[0]), (*bodies[::-1], found[1])):
        seen: Counter[Hashable] = Counter()
        for name, body in own.items():
            key: Hashable = name
            if name not in other:
                types = (body.nodes[op]["op"] for op in body.ops())
                op_types = frozenset(Counter("" if t in own else t for t in types).items())
                seen[op_types] += 1
                key = op_types, seen[op_types]
            result[name] = numbers.setdefault(key, len(numbers))
    return found
