"""`gl.explain`: why a rule did not fire, from the same code that matches."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from math import inf
from typing import Any

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Graph, Type, shape_text
from graphlab.ir.schedule import position
from graphlab.ir.terms import ANY
from graphlab.ir.values import Value
from graphlab.rewrite.api import editing, rules_of
from graphlab.rewrite.match.codegen import matcher_for
from graphlab.rewrite.match.probe import Probe
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.safety import FalseCondition, acceptor
from graphlab.rewrite.match.variant import Variant
from graphlab.rewrite.miss import (
    TYPE_REASONS,
    Explanation,
    Failure,
    NearMiss,
    SpellingHints,
    brief,
    sentence,
)
from graphlab.rewrite.registry import PassLike
from graphlab.rewrite.rule import Rule

# Among failures with equally many ops matched, a later one here is the closer miss.
STAGES = (
    *("same_op", "no_producer", "no_reader", "op_type", "result", "outputs", "inputs"),
    *("same_value", "operand_order", "computed", "constant", "attribute", "input_inside"),
)
MAX_FAILURES = 2000  # for one anchor: a value with many readers would make the search quadratic
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|#\d+""")


class _Enough(Exception):
    pass


class _Search:
    """Matches from every op of the pattern, and keeps the closest failure of each run."""

    def __init__(self, rule: Rule, edit: Editor) -> None:
        self.rule, self.edit = rule, edit
        self.probe = Probe(edit)
        self.matches: set[frozenset[Node]] = set()
        self.failures: list[Failure] = []
        self.seen: dict[tuple[Node, str], object] = {}
        self.value = _watched_value(self.seen)
        self.best: Failure | None = None
        self.progress: tuple[float, int] = (0, 0)
        self.budget = 0
        self.by_type: dict[str, list[Node]] = {}
        for op in edit.ops():
            self.by_type.setdefault(edit.nodes[op]["op"], []).append(op)
        for variant in rule.variants(edit):
            self.search(variant)

    def search(self, variant: Variant) -> None:
        def miss(
            line: int, reason: str, part: int, matched: dict[int, Node], found: Any, wanted: object
        ) -> None:
            is_computed = reason == "constant" and self.edit.weight(found) is None
            stage = STAGES.index("computed" if is_computed else reason)
            self.offer(Failure(variant, stage, reason, part, matched, found, wanted), line)

        accept = acceptor(self.rule, variant, self.edit, self.judged)
        for anchor, part in enumerate(variant.ops):
            if part.type is None and anchor != variant.anchor:
                continue
            match = matcher_for(variant, anchor, "explain", self.probe, accept, miss, self.value)
            for op in self.by_type.get(part.type, ()) if part.type else self.edit.ops():
                self.best, self.budget = None, MAX_FAILURES
                with suppress(_Enough):
                    match(op)
                if self.best is not None and self.best.matched:
                    self.failures.append(self.best)

    def offer(self, failure: Failure, line: float = inf) -> None:
        """Within one run, the try that passed the most checks is the one that was meant."""
        if self.best is None or (line, failure.stage) > self.progress:
            self.best, self.progress = failure, (line, failure.stage)
        self.budget -= 1
        if self.budget < 0:
            raise _Enough

    def judged(self, match: Match, declined: Decline | None) -> bool:
        if declined is not None and declined.reason == "where":
            declined = Decline(self.condition_sentence(match, declined), node=declined.node)
        self.seen.clear()
        if declined is None:
            self.matches.add(frozenset(match.nodes))
            return True
        reason, node, matched = declined.reason, declined.node, dict(enumerate(match.nodes))
        near = (i for i, op in matched.items() if node == op or node in self.edit.succ[op])
        part = next(near, match.variant.anchor)
        stage = STAGES.index(reason) if reason in STAGES else len(STAGES)
        self.offer(Failure(match.variant, stage, reason, part, matched, declined=declined))
        return False

    def condition_sentence(self, match: Match, declined: Decline) -> str:
        place, seen = self.edit.describe(match.nodes[match.variant.anchor]), self.seen
        if not isinstance(declined, FalseCondition):
            return f"at {place}, {declined}"
        facts = []
        asked = match.rule.condition.names if match.rule.condition else ()
        for name, bound in match.bound.items():
            if not isinstance(bound, Value):
                facts += [f"{name} = {brief(bound)}"] if name in asked else []
            elif found := [_fact(q, answer) for (v, q), answer in seen.items() if v == bound.node]:
                facts.append(f"{name} ({self.edit.describe(bound.node)}) {' and '.join(found)}")
        return f"the condition is false at {place}{': ' if facts else ''}{', '.join(facts)}"

    def misses(self) -> Iterator[tuple[tuple[int, ...], NearMiss]]:
        """One miss for each place, leaving out what is part of a match or of a closer miss."""
        covering: dict[Node, list[frozenset[Node]]] = defaultdict(list)
        for ops in self.matches:
            for op in ops:
                covering[op].append(ops)
        for failure in sorted(self.merged(), key=lambda f: f.closeness, reverse=True):
            ops = frozenset(failure.matched.values())
            if not any(ops <= other for other in min((covering[op] for op in ops), key=len)):
                for op in ops:
                    covering[op].append(ops)
                reason, message, node = sentence(self.edit, failure)
                place = failure.matched, failure.part, node
                miss = NearMiss(self.rule, failure.variant, self.edit, reason, message, *place)
                yield failure.closeness, miss

    def merged(self) -> list[Failure]:
        """One wrong op is met from its producers and from its readers: that is a single miss."""
        kept: dict[Hashable, Failure] = {}
        self.failures.sort(key=lambda f: position(self.edit.nodes, min(f.matched.items())[1]))
        for failure in self.failures:
            key: Hashable = failure
            if failure.reason in TYPE_REASONS:
                failure.types = [failure.variant.ops[failure.part].type or f"{ANY} plain op"]
                if failure.reason == "op_type":
                    key = failure.variant, failure.part, failure.found
            first = kept.setdefault(key, failure)
            if first is not failure:
                if all(first.matched.get(i, op) == op for i, op in failure.matched.items()):
                    first.matched = failure.matched | first.matched
                else:
                    kept[failure] = failure
        alike: dict[Hashable, Failure] = {}
        for failure in kept.values():
            if failure.types:
                place = failure.reason, failure.found, frozenset(failure.matched.values())
                types = alike.setdefault(place, failure).types
                types += [name for name in failure.types if name not in types]
        return list(kept.values())

    def misspellings(self) -> Iterator[NearMiss]:
        """A pattern whose op types are all misspelt is near nothing, yet deserves an answer."""
        variant = self.rule.variants(self.edit)[0]
        for part, op in enumerate(variant.ops):
            if hint := self.edit.analysis(SpellingHints)[op.type]:
                message = f"there is no op type {op.type}{hint}"
                yield NearMiss(self.rule, variant, self.edit, "op_type", message, {}, part, None)


def _fact(question: str, answer: object) -> str:
    if question == "is_constant" or (question == "value" and answer is None):
        return "is a constant" if answer else "is not a constant"
    if isinstance(answer, Type):
        return f"is {answer.dtype} {shape_text(answer.shape)}"
    if isinstance(answer, tuple):
        return f"has shape {shape_text(answer)}"
    return f"has {question} {answer if question == 'dtype' else brief(answer)}"


def _watched_value(seen: dict[tuple[Node, str], object]) -> type[Value]:
    """A kind of `Value` that notes what a condition asks of it."""

    def watching(question: str) -> property:
        def answer(self: Value) -> object:
            found = seen[self.node, question] = getattr(Value(self.block, self.node), question)
            return found

        return property(answer)

    questions = ("rank", "shape", "dtype", "type", "value", "is_constant", "name")
    return type("Value", (Value,), {"__slots__": (), **{q: watching(q) for q in questions}})


def explain(graph: Graph, rule: PassLike) -> Explanation:
    """Every place where a rule nearly matched, closest first, with equal ones grouped.

    >>> import graphlab as gl
    >>> rule = Rule("big", lambda x: gl.op.Relu(x), where=lambda x: x.rank == 4)
    >>> [(miss.reason, miss.count) for miss in explain(gl.examples.mlp(), rule)]
    [('where', 2)]

    Raises GraphlabError if the rule raises, or is a pass with no pattern.
    """
    with editing(graph) as edit:
        rules = rules_of(rule, edit)
        searches = [_Search(each, block) for each in rules for block in edit.walk()]
        ranked = [miss for search in searches for miss in search.misses()]
        matches = sum(len(search.matches) for search in searches)
        if not ranked and not matches:
            ranked += [((), m) for s in searches if s.edit is edit for m in s.misspellings()]
    groups: dict[Hashable, NearMiss] = {}
    for _, miss in sorted(ranked, key=lambda item: item[0], reverse=True):
        alike = miss.rule.name, miss.reason, len(miss.matched), _QUOTED.sub("", miss.message)
        values = _QUOTED.findall(miss.message)[1:] if miss.reason == "attribute" else []
        first = groups.setdefault((*alike, *values), miss)
        if first is not miss:
            first.others.append(miss)
    present = {op_type for search in searches for op_type in search.by_type}
    needed = [{op.type for op in v.ops if op.type} for each in rules for v in each.variants(edit)]
    absent = sorted(set.intersection(*needed) - present) if needed else []
    name = ", ".join(each.name for each in rules)
    return Explanation(name, list(groups.values()), matches, absent)
