"""`gl.motifs`: the subgraphs that recur, and so are worth fusing.

Every op starts a cone, which grows towards the inputs one producer at a time and only by ops that
nothing outside it reads. Equal cones grow together, each by the producer that most of them have.
The cones that save most are then taken in turn, and no op is given to two motifs.

Savings alone would make a whole layer the one motif. So a cone ends where a kernel would: at a
matrix product or a convolution, and at a value from which it fans out.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Unpack

from graphlab._support.formatting import counted, visible
from graphlab._support.progress import working
from graphlab.display import Drawable, DrawOptions
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, Port, collector_paused
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ops import traits
from graphlab.rewrite.api import editing, matches_in
from graphlab.rewrite.cutting import pattern_of
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern_graph import Pattern
from graphlab.rewrite.rule import Rule

MAX_OPS = 16  # of one motif
MAX_INPUTS = 32  # of one op in it
ALIKE = 4  # cones that end in this many equal ops count as alike
NEAR_COPY = 0.8  # two motifs are near copies if one covers this share of the other's ops
Cone = tuple[Node, ...]  # its last op first, and then the others as they joined


@dataclass(frozen=True, eq=False, repr=False)
class Motif:
    """A subgraph that recurs. Its `matches` have no op in common."""

    pattern: Pattern
    matches: list[Match]

    @property
    def count(self) -> int:
        """How often it occurs."""
        return len(self.matches)

    @property
    def ops(self) -> list[str]:
        """The types of its ops, in program order."""
        return [data["op"] for data in self.pattern.nodes.values() if "op" in data]

    @property
    def saves(self) -> int:
        """How many ops fewer the program would have if each match became one op."""
        return self.count * (len(self.ops) - 1)

    def source(self) -> str:
        """A `gl.Rule(...)` expression that needs only `gl` and `op`."""
        return self.pattern.source()

    def draw(self, path: str | PathLike[str], **options: Unpack[DrawOptions]) -> Path:
        """Write the picture of its pattern."""
        return self.pattern.draw(path, **options)

    def _repr_mimebundle_(self, **_: object) -> object:
        return Drawable._repr_mimebundle_(self.pattern)  # its picture, where it would show source

    def __repr__(self) -> str:
        return f"<motif × {self.count:,}: {visible(' '.join(self.ops))}>"


class Motifs(list[Motif]):
    """A list of motifs, best first. It prints as a table."""

    def __repr__(self) -> str:
        rows = [
            f"{number:3} {each.saves:6,} {each.count:6,}  {visible(' '.join(each.ops))}"
            for number, each in enumerate(self)
        ]
        return "\n".join(["     saves  count  ops", *rows]) if rows else "no subgraph recurs"


class _Dataflow:
    """The ops that a motif may hold, in all blocks, with their edges in a form that is quick."""

    def __init__(self, root: Block) -> None:
        self.homes: dict[Node, Block] = {}
        self.kinds: dict[Node, Hashable] = {}
        self.reads: dict[Node, list[tuple[Port, Node]]] = {}  # commutative operands share a port
        self.makers: dict[Node, tuple[Node, Port]] = {}
        self.readers: dict[Node, set[Node] | None] = {}  # of an op's results; None if one is kept
        self.constants: set[Node] = set()
        self.heavy: set[Node] = set()
        for block in root.walk():
            for op in block.ops():
                self._add(block, op)

    def _add(self, block: Block, op: Node) -> None:
        data, dialect, inputs = block.nodes[op], block.dialect, block.inputs(op)
        op_type, outputs = data["op"], block.outputs(op)
        if "blocks" in data or op_type in dialect.syntax.feeds_and_fetches:
            return
        if not 0 < len(inputs) <= MAX_INPUTS or not outputs:
            return
        settings = block.signature(op_type).operand_attrs.values()
        pair = dialect.commutative_ports(op_type) or (None,)
        self.constants.update(var for var in inputs.values() if block.stored(var) is not None)
        self.reads[op] = [
            (pair[0] or 0 if port in pair else port, var)
            for port, var in inputs.items()
            if port not in settings or var not in self.constants
        ]
        self.homes[op] = block
        self.kinds[op] = op_type, *sorted(str(port) for port, _ in self.reads[op])
        self.makers |= {var: (op, port) for port, var in outputs.items()}
        is_kept = not block.protected.isdisjoint(outputs.values())
        self.readers[op] = None if is_kept else {r for v in outputs.values() for r in block.succ[v]}
        if isinstance(dialect.trait(block, op_type), traits.MatMul | traits.Conv):
            self.heavy.add(op)

    def uses(self, cone: Cone) -> dict[Node, list[tuple[int, Port]]]:
        """Where in a cone each computed value is read."""
        found: dict[Node, list[tuple[int, Port]]] = {}
        for place, op in enumerate(cone):
            for port, var in self.reads[op]:
                if var not in self.constants:
                    found.setdefault(var, []).append((place, port))
        return found

    def extensions(self, cone: Cone) -> dict[Hashable, Node]:
        """The ops that could join a cone, each under a key that says how."""
        uses, links = self.uses(cone), defaultdict(list)
        for var, where in uses.items():
            if var in self.makers and (made := self.makers[var])[0] not in cone:
                links[made[0]].append((made[1], *where))
        found: dict[Hashable, Node] = {}
        for op, link in links.items():
            if (readers := self.readers[op]) is not None and readers.issubset(cone):
                shared = frozenset((port, *uses[v]) for port, v in self.reads[op] if v in uses)
                found.setdefault((self.kinds[op], frozenset(link), shared), op)
        return found

    def ends_well(self, cone: Cone) -> bool:
        """Whether a cone that fans out inside does so at an input too."""
        forks = [var for var, where in self.uses(cone).items() if where[0][0] != where[-1][0]]
        return not forks or any(self.makers.get(var, (None,))[0] not in cone for var in forks)

    def producers(self, op: Node) -> list[Node]:
        return [self.makers[var][0] for _, var in self.reads[op] if var in self.makers]

    def computed_inputs(self, op: Node) -> int:
        return len({var for _, var in self.reads[op]} - self.constants)

    def is_boundary(self, op: Node) -> bool:
        """Whether a kernel would end with this op: it feeds a product, or fans out one value."""
        readers = self.readers[op] or ()
        fans_out = len(readers) > 1 and self.computed_inputs(op) < 2
        return fans_out or not self.heavy.isdisjoint(readers)


def _grown(flow: _Dataflow, cones: list[Cone], lasts: Container[Node]) -> Iterable[list[Cone]]:
    """Equal cones, each with one op more, in groups that are equal again. None takes `lasts`."""
    offers = [
        {key: op for key, op in found.items() if op not in lasts and not flow.is_boundary(op)}
        for found in map(flow.extensions, cones)
    ]
    support = Counter(key for offer in offers for key in offer)
    rank = {key: place for place, (key, _) in enumerate(support.most_common())}
    groups: dict[Hashable, list[Cone]] = defaultdict(list)
    for cone, offer in zip(cones, offers):
        if offer:
            best = min(offer, key=rank.__getitem__)
            groups[best].append((*cone, offer[best]))
    return groups.values()


def _candidates(flow: _Dataflow) -> Iterator[list[Cone]]:
    """Groups of equal cones."""
    by_kind: dict[Hashable, list[Cone]] = defaultdict(list)
    for op, kind in flow.kinds.items():
        by_kind[kind].append((op,))
    waiting = [(cones, set[Node]()) for cones in by_kind.values()]
    while waiting:
        cones, lasts = waiting.pop()
        if len(cones) < 2:
            continue
        size = len(cones[0])
        if size > 1 and flow.ends_well(cones[0]):
            yield cones
        # A cone that took in the last op of one like it would only repeat itself.
        if 1 < size <= ALIKE:
            lasts = {cone[0] for cone in cones}
        if size < MAX_OPS:
            waiting += ((grown, lasts) for grown in _grown(flow, cones, lasts))


def _disjoint(groups: Iterable[Sequence[Node]], taken: set[Node]) -> Iterator[int]:
    """The positions of the groups that share no op with `taken`, or with an earlier one."""
    used: set[Node] = set()
    for number, ops in enumerate(groups):
        if taken.isdisjoint(ops) and used.isdisjoint(ops):
            used.update(ops)
            yield number


def _chosen(flow: _Dataflow) -> list[list[Cone]]:
    """The groups that save most, best first."""

    def worth(cones: list[Cone]) -> int:
        """Lowest is best. The first cone is not counted, since two may be equal by chance."""
        return (len(cones) - 1) * (1 - len(cones[0]))

    heap = [(worth(cones), -len(cones), age, cones) for age, cones in enumerate(_candidates(flow))]
    # A product and the ops just after it are worth a line, even where larger motifs hold them all.
    epilogues = [cones for *_, cones in heap if len(cones[0]) <= 3 and cones[0][-1] in flow.heavy]
    heapq.heapify(heap)
    chosen, taken = [], set[Node]()
    while heap:
        _, _, age, cones = heapq.heappop(heap)
        free = [cones[number] for number in _disjoint(cones, taken)]
        if len(free) == len(cones):
            taken.update(op for cone in cones for op in cone)
            chosen.append(_with_leftovers(flow, cones, taken))
        elif len(free) > 1:
            heapq.heappush(heap, (worth(free), -len(free), age, free))
    return sorted(chosen + epilogues, key=worth)


def _with_leftovers(flow: _Dataflow, cones: list[Cone], taken: set[Node]) -> list[Cone]:
    """The cones with the free ops that all of them follow, unless these belong to a product."""
    while len(cones[0]) < MAX_OPS:
        offers = [flow.extensions(cone) for cone in cones]
        for key, op in offers[0].items():
            if flow.heavy.isdisjoint([op, *flow.producers(op)]) and flow.computed_inputs(op) < 2:
                if all(key in offer and offer[key] not in taken for offer in offers):
                    cones = [(*cone, offer[key]) for cone, offer in zip(cones, offers)]
                    taken.update(cone[-1] for cone in cones)
                    break
        else:
            break
    return cones


def motifs(graph: Graph, *, limit: int = 20) -> Motifs:
    """The connected subgraphs that recur, ranked by the ops that fusing them would save.

    Attributes and constants that differ between the occurrences are left free in the pattern.

    >>> import graphlab as gl
    >>> best = motifs(gl.examples.transformer(3))[0]
    >>> best, best.saves
    (<motif × 6: ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add>, 48)

    Raises GraphlabError if `limit`, the most motifs to list, is no positive whole number.
    """
    if type(limit) is not int or limit < 1:
        raise GraphlabError(f"limit is a positive whole number, not {limit!r}")
    found = []
    with editing(graph) as edit, working("looking for motifs"), collector_paused():
        flow = _Dataflow(edit)
        # The matcher has the last word, and may find a motif more often than it was grown.
        for first, *rest in _chosen(flow)[: 2 * limit]:
            twins = ((flow.homes[cone[0]], cone) for cone in rest)
            pattern = pattern_of(flow.homes[first[0]], first, twins)
            matches = matches_in(edit, Rule(pattern.title, pattern), every_fit=False)
            pattern.graph["remark"] = counted(len(matches), "match", "matches")
            apart = [matches[n] for n in _disjoint((match.nodes for match in matches), set())]
            found += [Motif(pattern, apart)] * (len(apart) > 1)
    listed: dict[Motif, set[Node]] = {}
    for motif in sorted(found, key=lambda motif: -motif.saves):
        ops = {op for match in motif.matches for op in match.nodes}
        others = listed.values()
        if all(len(ops & other) < NEAR_COPY * min(len(ops), len(other)) for other in others):
            listed[motif] = ops
    return Motifs(list(listed)[:limit])
