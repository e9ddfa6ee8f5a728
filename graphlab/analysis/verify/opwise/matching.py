"""Finds each value's counterpart in a program that was converted, quantised or renamed.

A name is believed if the elements bear it out. Otherwise the search starts from the counterparts
of what the value is computed from, and goes past the ops that only one program has.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice
from math import inf

import numpy as np

from graphlab.analysis.verify.opwise.values import Arrays, is_real, relative_error
from graphlab.analysis.verify.uses import DataFlow
from graphlab.ir.adjacency import Adjacency, Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER

_SAME, _CLOSE, _RELATED, _DIFFERENT = 0.005, 0.1, 0.5, 1.0  # relative errors
_UNDONE = 1e-3  # the share of a difference that is left when readers make up for it
_REACH = 48  # the most values that one search looks at
_SAMPLED = 1024  # elements of a tensor that tell candidates apart


def nearby(rows: Adjacency, starts: Iterable[Node], stops: Container[Node]) -> Iterator[Node]:
    """The values one way from these, nearest first. The search ends at each of `stops`."""
    found = list(starts)
    seen = set(found)
    for var in found:  # grows while it is walked
        for op in islice(rows[var], _REACH):
            for other, keys in rows[op].items():
                if AFTER not in keys and other not in seen:
                    seen.add(other)
                    yield other
                    if other not in stops:
                        found.append(other)


class Matcher:
    """Pairs the values of `a` with those of `b`, in program order, starting from the inputs."""

    def __init__(
        self, a: Block, b: Block, old: Arrays, new: Arrays, inputs: Mapping[Node, Node]
    ) -> None:
        self.a, self.b, self.old, self.new = a, b, old, new
        self.pairs, self.taken = dict(inputs), set(inputs.values())
        self.named = dict(zip(_labels(b, new), new))
        self.flow = DataFlow()
        self.distances: dict[tuple[Node, Node], float] = {}

    def match(self) -> dict[Node, Node]:
        """The counterpart of each computed value that has one."""
        namesakes = dict(zip(self.old, map(self.named.get, _labels(self.a, self.old))))
        # The sure ones go first, or a value that is gone may take another's counterpart.
        for find in (self._if_same, self._counterpart):
            for var, namesake in namesakes.items():
                if var not in self.pairs and (twin := find(var, namesake)) is not None:
                    self.pairs[var] = twin
                    self.taken.add(twin)
        # Outputs answer to each other by position, however far apart they are.
        ends = self.a.info.get("outputs", ()), self.b.info.get("outputs", ())
        for var, twin in zip(*ends) if len(ends[0]) == len(ends[1]) else ():
            if var not in self.pairs and var in self.old and self._fits(var, twin):
                self.pairs[var] = twin
        for var in reversed(self.old):
            if var in self.pairs and var not in ends[0] and self._is_made_up_for(var):
                del self.pairs[var]
        return {var: self.pairs[var] for var in self.old if var in self.pairs}

    def _is_made_up_for(self, var: Node) -> bool:
        """Whether other readers undo the difference, as after a batch norm moved into weights."""
        twin = self.pairs[var]
        ours, theirs = _reader_types(self.a, var), _reader_types(self.b, twin)
        if ours == theirs or (distance := self._distance(var, twin)) <= _SAME:
            return False
        later = islice(nearby(self.a.succ, [var], self.pairs), _REACH)
        gaps = [
            self._distance(x, self.pairs[x]) if is_real(self.old[x]) else inf  # an argmax hides it
            for x in later
            if x in self.pairs and x in self.old
        ]
        return max(gaps, default=inf) <= distance * _UNDONE

    def _if_same(self, var: Node, twin: Node | None) -> Node | None:
        fits = twin is not None and self._fits(var, twin) and self._distance(var, twin) <= _SAME
        return twin if fits else None

    def _counterpart(self, var: Node, namesake: Node | None) -> Node | None:
        if namesake is not None and not self._fits(var, namesake):
            namesake = None
        if namesake is not None and self._distance(var, namesake) <= _CLOSE:
            return namesake
        earlier = islice(nearby(self.a.pred, [var], self.pairs), _REACH)
        sources = [source for source in earlier if source in self.pairs]
        rivals = _unpaired_after(self.a, [var], self.pairs)
        rivals += _unpaired_after(self.a, sources, self.pairs)
        near = _unpaired_after(self.b, [self.pairs[source] for source in sources], self.taken)
        fitting = [x for x in (namesake, *near) if x is not None and self._fits(var, x)]
        by_value = {twin: self._distance(var, twin) for twin in fitting}
        by_op = {twin: self._op_distance(var, twin) for twin in fitting}
        # Names that count ops, as PIR's do, can pass to a like op of another layer.
        if namesake is not None and by_op[namesake] <= _SAME < min(by_value.values()):
            return namesake
        # Past a damaged op no elements are close, and only names and ops tell.
        for distances, limit in (
            ({x: by_value[x] for x in fitting if by_op[x] <= _SAME}, _CLOSE),
            (by_value, _CLOSE),
            (by_op, _SAME),
            ({x: 0.0 for x in fitting if x == namesake}, 0),
            (by_op, _DIFFERENT),
            (by_value, _RELATED),
        ):
            close = (x for x in distances if distances[x] <= limit)
            if free := [x for x in close if not self._has_better(x, by_value[x], rivals)]:
                least = min(map(distances.__getitem__, free))
                return next(x for x in free if distances[x] <= 1.1 * least)  # the nearest of a tie
        return None

    def _fits(self, var: Node, twin: Node) -> bool:
        if twin in self.taken or twin not in self.new:
            return False
        old, new = self.old[var], self.new[twin]
        if old.shape != new.shape or is_real(old) != is_real(new):
            return False
        # Sizes are not rounded: those that differ are other sizes, whatever their names.
        return is_real(old) or self.flow.is_data(self.a, var) or np.array_equal(old, new)

    def _op_distance(self, var: Node, twin: Node) -> float:
        """How far apart the weights of their ops are; infinite unless type and operands agree."""
        (op,), (other,) = self.a.pred[var], self.b.pred[twin]
        if self.a.nodes[op]["op"] != self.b.nodes[other]["op"]:
            return inf
        if self.a.pred[var][op].keys() != self.b.pred[twin][other].keys():
            return inf
        theirs, distance = self.b.inputs(other), 0.0
        for port, operand in self.a.inputs(op).items():
            if (found := theirs.get(port)) is None:
                distance = _DIFFERENT
            elif operand in self.pairs:
                before = () if found in self.taken else nearby(self.b.pred, [found], self.taken)
                if self.pairs[operand] not in (found, *islice(before, _REACH)):
                    return inf
            elif (old := self.a.constant(operand)) is not None and is_real(old):
                new = self.new.get(found, self.b.constant(found))
                gap = inf if new is None or old.shape != new.shape else _sampled_error(old, new)
                distance = max(distance, min(gap, _DIFFERENT))
        return distance

    def _has_better(self, twin: Node, distance: float, rivals: list[Node]) -> bool:
        """Whether it is far closer to another value, as when two ops were fused."""
        fitting = (var for var in rivals if var in self.old and self._fits(var, twin))
        limit = min(distance / 2, _CLOSE)
        return distance > 0 and any(self._distance(var, twin) < limit for var in fitting)

    def _distance(self, var: Node, twin: Node) -> float:
        if (var, twin) not in self.distances:
            self.distances[var, twin] = _sampled_error(self.old[var], self.new[twin])
        return self.distances[var, twin]


def _sampled_error(old: np.ndarray, new: np.ndarray) -> float:
    if old.size > _SAMPLED:  # a prime step, so that no axis is seen at one index only
        places = np.arange(_SAMPLED) * 1_000_003 % old.size
        old, new = old.flat[places], new.flat[places]
    return relative_error(old, new)


def _reader_types(block: Block, var: Node) -> set[str]:
    return {block.nodes[op]["op"] for op in block.succ[var]}


def _unpaired_after(block: Block, starts: list[Node], paired: Container[Node]) -> list[Node]:
    return [var for var in islice(nearby(block.succ, starts, paired), _REACH) if var not in paired]


def _labels(block: Block, values: Iterable[Node]) -> Iterator[tuple[str, int]]:
    """Each value's name, and which write to that name it is."""
    return ((block.nodes[var]["name"], block.nodes[var].get("version", 0)) for var in values)
