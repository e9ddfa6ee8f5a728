"""Runs a list of rules over a block until none applies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import starmap

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.ir.schedule import in_program_order
from graphlab.rewrite.match.codegen import matcher_for
from graphlab.rewrite.match.probe import Probe
from graphlab.rewrite.match.safety import Listener, Ops, acceptor
from graphlab.rewrite.match.variant import Matcher, Variant
from graphlab.rewrite.match.vf2 import vf2_matcher
from graphlab.rewrite.rule import Rule

MATCHERS = ("anchored", "vf2")
REWRITES_PER_NODE = 10
SPARE_REWRITES = 1000


@dataclass
class Matching:
    """How one run matches. The outermost block keeps it, as an analysis."""

    edit: Editor
    matcher: str = "anchored"
    read_only: bool = False


class RuleIndex(dict[str, Matcher]):
    """For each op type, a matcher that tries the rules which could start there, best first.

    Each variant is compiled when first met, unless the block lacks one of its op types.
    """

    def __init__(
        self,
        edit: Editor,
        rules: Sequence[Rule],
        listener: Listener | None = None,
        guard: Callable[[Matcher], Matcher] | None = None,
        matcher: str | None = None,
    ) -> None:
        self.edit, self.listener, self.guard, self.matcher = edit, listener, guard, matcher
        self.probe = Probe(edit)
        self.variants = [
            (variant.ops[variant.anchor].type, rule, variant)
            for rule in sorted(rules, key=lambda rule: -rule.benefit)
            for variant in rule.variants(edit)
        ]
        self.types = {op_type for op_type, _, _ in self.variants}
        self._matchers: dict[Variant, Matcher] = {}
        self.known_types = len(edit.by_type)

    def __missing__(self, op_type: str) -> Matcher:
        present = self.edit.by_type
        fitting = [
            (rule, variant)
            for anchor, rule, variant in self.variants
            if anchor in (None, op_type)
            and all(op.type in present for op in variant.ops if op.type)
        ]
        if len(fitting) > 1:
            self[op_type] = self._by_producers(fitting)
        else:
            self[op_type] = self._matcher(*fitting[0]) if fitting else lambda _: False
        return self[op_type]

    def _by_producers(self, fitting: list[tuple[Rule, Variant]]) -> Matcher:
        """A matcher that tries only the variants which suit the producers of an op's operands."""
        nodes, pred = self.edit.nodes, self.edit.pred
        suiting: dict[tuple[str | None, ...], list[Matcher]] = {}

        def match(op: Node) -> bool:
            types = []
            for var in pred[op]:
                for producer in pred[var]:
                    types.append(nodes[producer].get("op"))  # none behind an `after` edge
            if (matchers := suiting.get(key := tuple(types))) is None:
                chosen = [(r, v) for r, v in fitting if v.before_anchor.issubset(key)]
                matchers = suiting[key] = [*starmap(self._matcher, chosen)]
            for matcher in matchers:  # noqa: SIM110 - `any` takes twice as long
                if matcher(op):
                    return True
            return False

        return match

    def follow_types(self) -> None:
        """Reconsider the patterns that were left out, since a rewrite brought a new op type."""
        self.known_types = len(self.edit.by_type)
        self.clear()

    def _matcher(self, rule: Rule, variant: Variant) -> Matcher:
        if variant not in self._matchers:
            settings = self.edit.root.analysis(Matching)
            accept = acceptor(rule, variant, self.edit, self.listener, settings.read_only)
            accept = self.guard(accept) if self.guard else accept
            self._matchers[variant] = (
                vf2_matcher(variant, self.probe, accept, static=self.listener is not None)
                if (self.matcher or settings.matcher) == "vf2"
                else matcher_for(variant, variant.anchor, "search", self.probe, accept)
            )
        return self._matchers[variant]

    def anchors(self, among: list[Node] | None = None) -> list[Node]:
        """The ops at which some rule could start, in program order."""
        nodes, types = self.edit.nodes, self.types
        self.probe.new_sweep()
        if None in types:
            return self.edit.ops()
        if among is None:
            return self.edit.ops(*filter(None, types)) if types else []
        return in_program_order(nodes, [n for n in among if n in nodes and nodes[n]["op"] in types])


def require_replacement(rule: Rule) -> None:
    """Raise GraphlabError if the rule has nothing to put in the place of a match."""
    if rule.builder is None:
        raise GraphlabError(f"rule {rule.name!r} has no `replace`: it can only be searched for")


def run_rules(
    edit: Editor, rules: Sequence[Rule], *, max_sweeps: int | None = None, once: bool = False
) -> int:
    """Apply rules to one block until none applies, and return the number of rewrites.

    After `max_sweeps` sweeps it stops, and the trace says that it did not converge. With `once`
    there is one sweep, in which no rule sees the ops that another made.
    """
    for rule in rules:
        require_replacement(rule)
    edit.journal.rules.update(dict.fromkeys(rules))
    steps, nodes, replacer = edit.journal.steps, edit.nodes, edit.replacer
    first_step, op_types = len(steps), edit.by_type
    index = RuleIndex(edit, rules, guard=_only_present_ops(edit) if once else None)
    patience = len(nodes) + SPARE_REWRITES
    limit = first_step + REWRITES_PER_NODE * len(nodes) + SPARE_REWRITES
    sweeps, anchors = 0, index.anchors()
    while True:
        before = len(steps)
        made: list[Node] = []
        waiting = anchors[::-1]
        untried, streak = len(waiting), 0  # a streak: the rewrites that follow from one anchor
        while waiting:
            op = waiting.pop()
            if op not in nodes or not index[nodes[op]["op"]](op):
                continue
            if len(waiting) < untried:
                untried, streak = len(waiting), 0
            streak += 1
            if streak >= patience or len(steps) > limit:
                return _stop_short(edit, first_step, strict=max_sweeps is None)
            if len(op_types) != index.known_types:
                index.follow_types()
            if not once:
                made += (built := replacer.built.values())
                waiting += reversed(built)
        sweeps += 1
        if index.probe.skipped:
            edit.note(f"skipped rules that compare a constant, because {index.probe.skipped}")
        if once or len(steps) == before:
            return len(steps) - first_step
        if sweeps == max_sweeps:
            return _stop_short(edit, first_step, strict=False)
        anchors = index.anchors(anchors + made)


def _only_present_ops(edit: Editor) -> Callable[[Matcher], Matcher]:
    """Admits only matches that were there at the start: the same ops, linked in the same way."""
    pred, succ = edit.pred, edit.succ
    read = {op: set(pred[op]) for op, data in edit.nodes.items() if data["kind"] == "op"}

    def guard(accept: Matcher) -> Matcher:
        def guarded(ops: Ops, *binding: object) -> object:
            if not all(op in read for op in ops):
                return False
            made = {var for op in ops for var in succ[op]}
            is_old = all(made.intersection(pred[op]) <= read[op] for op in ops)
            return is_old and accept(ops, *binding)

        return guarded

    return guard


def _stop_short(edit: Editor, first_step: int, strict: bool) -> int:
    steps = edit.journal.steps[first_step:]
    names = [repr(name) for name in Counter(step[0] for step in steps[-SPARE_REWRITES // 10 :])]
    if strict:
        cause = "matches its own result" if len(names) == 1 else "undo each other"
        raise GraphlabError(
            f"no fixed point after {len(steps)} rewrites: {' and '.join(sorted(names))} {cause}"
        )
    edit.journal.converged = False
    edit.note(f"not converged: stopped at the limit, after {len(steps)} rewrites")
    return len(steps)
