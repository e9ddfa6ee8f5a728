"""`gl.explain`: why a rule did not fire, from the same code that matches."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import Any

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Graph, shape_text
from graphlab.ir.schedule import position
from graphlab.ir.terms import ANY
from graphlab.ir.values import Value
from graphlab.rewrite.api import editing, rules_of
from graphlab.rewrite.match.codegen import matcher_for
from graphlab.rewrite.match.probe import Probe
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.safety import FALSE_CONDITION, acceptor
from graphlab.rewrite.match.variant import Variant
from graphlab.rewrite.miss import (
    TYPE_REASONS,
    Explanation,
    NearMiss,
    brief,
    sentence,
    spelling_hint,
)
from graphlab.rewrite.rule import Rule

# Among failures with equally many ops matched, a later one here is the closer miss.
STAGES = (
    *("same_op", "no_producer", "no_reader", "op_type", "result", "outputs", "inputs"),
    *("same_value", "operand_order", "computed", "constant", "attribute", "input_inside"),
)
MAX_FAILURES = 2000  # for one anchor: a value with many readers would make the search quadratic
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|#\d+""")


@dataclass
class _Failure:
    variant: Variant
    reason: str
    part: int
    matched: dict[int, Node]
    found: Any = None
    wanted: Any = None
    declined: Decline | None = None
    stage: int = len(STAGES)
    types: list[str] = field(default_factory=list)  # what any alternative would take here

    @property
    def closeness(self) -> tuple[int, int, int]:
        return len(self.matched), self.stage, self.part if self.reason not in TYPE_REASONS else 0


class _Enough(Exception):
    pass


class _Search:
    """Matches from every op of the pattern, and keeps the closest failure of each run."""

    def __init__(self, rule: Rule, edit: Editor) -> None:
        self.rule, self.edit = rule, edit
        self.probe = Probe(edit)
        self.matches: set[frozenset[Node]] = set()
        self.failures: list[_Failure] = []
        self.seen: dict[tuple[Node, str], Any] = {}
        self.best: _Failure | None = None
        self.progress: tuple[float, int] = (0, 0)
        self.budget = 0
        by_type = defaultdict(list)
        for op in edit.ops():
            by_type[edit.nodes[op]["op"]].append(op)
        self.by_type = dict(by_type)
        for variant in rule.variants(edit):
            self.search(variant)

    def search(self, variant: Variant) -> None:
        def miss(line: int, reason: str, part: int, matched: Any, found: Any, wanted: Any) -> None:
            is_computed = reason == "constant" and self.edit.weight(found) is None
            stage = STAGES.index("computed" if is_computed else reason)
            self.offer(_Failure(variant, reason, part, matched, found, wanted, None, stage), line)

        accept = acceptor(self.rule, variant, self.edit, self.verdict)
        for anchor, part in enumerate(variant.ops):
            if part.type is None and anchor != variant.anchor:
                continue
            make = matcher_for(variant, anchor, "explain", self.rule.params, self.probe)
            match = make(accept, miss, _watched_value(self.seen))
            for op in self.by_type.get(part.type, ()) if part.type else self.edit.ops():
                self.best, self.budget = None, MAX_FAILURES
                with suppress(_Enough):
                    match(op)
                if self.best is not None and self.best.matched:
                    self.failures.append(self.best)

    def offer(self, failure: _Failure, line: float = inf) -> None:
        """Within one run, the try that passed the most checks is the one that was meant."""
        if self.best is None or (line, failure.stage) > self.progress:
            self.best, self.progress = failure, (line, failure.stage)
        self.spend()

    def spend(self) -> None:
        self.budget -= 1
        if self.budget < 0:
            raise _Enough

    def verdict(self, match: Match, declined: Decline | None) -> bool:
        seen = dict(self.seen)
        self.seen.clear()
        if declined is None:
            self.matches.add(frozenset(match.nodes))
            return True
        if declined.reason == "where":
            declined = Decline(self.condition_sentence(match, declined, seen), node=declined.node)
        near = [i for i, op in enumerate(match.nodes) if _touches(self.edit, op, declined.node)]
        part = near[0] if near else match.variant.anchor
        failure = _Failure(match.variant, declined.reason, part, dict(enumerate(match.nodes)))
        failure.declined = declined
        if declined.reason in STAGES:
            failure.stage = STAGES.index(declined.reason)
        self.offer(failure)
        return False

    def condition_sentence(self, match: Match, declined: Decline, seen: dict[Any, Any]) -> str:
        place = self.edit.describe(match.nodes[match.variant.anchor])
        if str(declined) != FALSE_CONDITION:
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
                yield failure.closeness, self.near_miss(failure)

    def merged(self) -> list[_Failure]:
        """One wrong op is met from its producers and from its readers: that is a single miss."""
        kept: dict[Any, _Failure] = {}
        nodes = self.edit.nodes
        for failure in sorted(
            self.failures, key=lambda f: position(nodes, min(f.matched.items())[1])
        ):
            key: Any = id(failure)
            if failure.reason in TYPE_REASONS:
                failure.types = [failure.variant.ops[failure.part].type or f"{ANY} plain op"]
                if failure.reason == "op_type":
                    key = id(failure.variant), failure.part, failure.found
            first = kept.setdefault(key, failure)
            if first is not failure:
                if all(first.matched.get(i, op) == op for i, op in failure.matched.items()):
                    first.matched = failure.matched | first.matched
                else:
                    kept[id(failure)] = failure
        alike: dict[Any, _Failure] = {}
        for failure in kept.values():
            if failure.types:
                place = failure.reason, failure.found, frozenset(failure.matched.values())
                types = alike.setdefault(place, failure).types
                types += [name for name in failure.types if name not in types]
        return list(kept.values())

    def near_miss(self, failure: _Failure) -> NearMiss:
        variant, part, matched = failure.variant, failure.part, failure.matched
        if failure.declined is None:
            wanted = failure.types or failure.wanted
            details = failure.reason, part, matched, failure.found, wanted
            reason, message, node = sentence(self.edit, variant, *details)
        else:
            reason, message, node = failure.reason, str(failure.declined), failure.declined.node
            node = node if node in self.edit.nodes else matched[part]
        return NearMiss(self.rule, variant, self.edit, reason, message, matched, part, node)

    def misspelling(self) -> Iterator[NearMiss]:
        """A pattern whose op types are all misspelt is near nothing, yet deserves an answer."""
        for variant in self.rule.variants(self.edit)[:1]:
            for part, op in enumerate(variant.ops):
                if hint := spelling_hint(self.edit, op.type):
                    message = f"there is no op type {op.type}{hint}"
                    yield NearMiss(
                        self.rule, variant, self.edit, "op_type", message, {}, part, None
                    )


def _touches(edit: Editor, op: Node, node: Node | None) -> bool:
    return node == op or node in edit.succ[op]


def _fact(question: str, answer: Any) -> str:
    if question == "is_constant" or (question == "value" and answer is None):
        return "is a constant" if answer else "is not a constant"
    if question == "type":
        return f"is {answer.dtype} {shape_text(answer.shape)}"
    text = shape_text(answer) if question == "shape" else answer if question == "dtype" else None
    return f"has {question} {text or brief(answer)}"


def _watched_value(seen: dict[tuple[Node, str], Any]) -> type[Value]:
    """A kind of `Value` that notes what a condition asks of it."""

    def watching(question: str) -> property:
        def answer(self: Value) -> Any:
            found = seen[self.node, question] = getattr(Value(self.block, self.node), question)
            return found

        return property(answer)

    questions = ("rank", "shape", "dtype", "type", "value", "is_constant", "name")
    return type("Value", (Value,), {"__slots__": (), **{q: watching(q) for q in questions}})


def explain(graph: Graph, rule: Rule | Sequence[Rule] | str) -> Explanation:
    """Every place where a rule nearly matched, closest first, with equal ones grouped."""
    ranked: list[tuple[tuple[int, ...], NearMiss]] = []
    with editing(graph) as edit:
        rules = rules_of(rule, edit)
        searches = [_Search(each, block) for each in rules for block in edit.walk()]
        for search in searches:
            ranked += search.misses()
        matches = sum(len(search.matches) for search in searches)
        if not ranked and not matches:
            ranked += [((), m) for s in searches if s.edit is edit for m in s.misspelling()]
    groups: dict[Any, NearMiss] = {}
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
