"""Applies a rule at chosen places only: at matches from `gl.find`, or as `gl.at` names them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.rewrite.driver import RuleIndex, require_replacement
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.safety import Listener, Ops
from graphlab.rewrite.match.variant import Matcher
from graphlab.rewrite.registry import Pass, look_up
from graphlab.rewrite.rule import Rule

# The name of the value that a match's last op makes. With a number, it is not the first of the
# fits that end at a value of that name.
Place = str | tuple[str, int]


class Fit(NamedTuple):
    """Ops that have the form of a pattern, whether or not it is safe to rewrite them."""

    block: Editor
    anchor: Node
    ops: frozenset[Node]


class Places:
    """Turns a rule's matches and places into its fits in one program, and applies it there."""

    def __init__(self, root: Editor, rule: Rule) -> None:
        require_replacement(rule)
        self.rule, self.homes = rule, root.homes()
        self.values: dict[str, list[Node]] = {}
        for node, block in self.homes.items():
            if block.pred[node] and (data := block.nodes[node])["kind"] == "var":
                self.values.setdefault(data["name"], []).append(node)

    def fits(self, name: str) -> list[Fit]:
        """The fits that end at a value of this name."""
        found: dict[Fit, None] = {}
        for var in self.values.get(name, ()):
            block = self.homes[var]
            for op in block.pred[var]:
                self._search(block, op, partial(_collector, found, block, op))
        return list(found)

    def fit_at(self, place: Place) -> Fit:
        """Raises GraphlabError if the pattern does not fit there."""
        name, number = (place, 0) if isinstance(place, str) else place
        if name not in self.values:
            hint = did_you_mean(name, self.values)
            raise GraphlabError(f"no op makes a value named {name!r}{hint}")
        if not 0 <= number < len(fits := self.fits(name)):
            raise GraphlabError(f"the pattern of {self.rule.name!r} does not fit at {place!r}")
        return fits[number]

    def place_of(self, match: Match) -> Place:
        """Raises GraphlabError if the match is not one of this program as it is now."""
        anchor = match.nodes[match.variant.anchor]
        var = next((old for old in match.olds if anchor in match.block.pred.get(old, ())), None)
        name = "" if var is None else match.block.nodes[var]["name"]
        for number, fit in enumerate(self.fits(name)):
            if fit.ops == frozenset(match.nodes):
                return (name, number) if number else name
        where = f" at {name!r}" * bool(name)
        raise GraphlabError(
            f"the match of {self.rule.name!r}{where} is not in this program: it was found in "
            "another, or a rewrite has changed its ops since"
        )

    def apply(self, fit: Fit) -> None:
        """Make one step. Raises Decline if the rule does not apply there."""
        block, journal = fit.block, fit.block.journal
        journal.rules[self.rule] = None
        if not all(op in block.nodes for op in fit.ops):
            raise Decline("an earlier rewrite has replaced some of its ops")

        def only_here(accept: Matcher) -> Matcher:
            return lambda ops, *binding: fit.ops == frozenset(ops) and accept(ops, *binding)

        if self._search(block, fit.anchor, only_here):
            return
        # A match that was found after earlier steps may rest on shapes that they brought to light.
        block.dialect.folding.refresh(block.root)
        if not self._search(block, fit.anchor, only_here):
            reasons: list[Decline | None] = []
            self._search(block, fit.anchor, only_here, lambda _, why: reasons.append(why))
            raise next(filter(None, reasons), Decline("its ops no longer fit the pattern"))

    def _search(
        self,
        block: Editor,
        anchor: Node,
        guard: Callable[[Matcher], Matcher],
        listener: Listener | None = None,
    ) -> bool:
        index = RuleIndex(block, [self.rule], listener, guard, matcher="anchored")
        return bool(index[block.nodes[anchor]["op"]](anchor))


def _collector(found: dict[Fit, None], block: Editor, anchor: Node, _: Matcher) -> Matcher:
    def collect(ops: Ops, *_: object) -> None:
        found[Fit(block, anchor, frozenset(ops))] = None

    return collect


def at(rule: Rule | str, *places: Place) -> Pass:
    """A pass that applies a rule, or the built-in one of that name, once at each named value.

    A place is the name of the value that the pattern's last op makes. Where the pattern fits there
    in several ways, `(name, 1)` is the second.

    >>> import graphlab as gl
    >>> gl.apply(gl.examples.mlp(), at("gemm", "fc1", "y"))
    <trace of 2 steps: gemm × 2>

    The pass raises GraphlabError, with the reason, if the rule does not apply at one of them.
    """
    if not isinstance(rule, Rule | str):
        raise GraphlabError(f"gl.at takes a rule or the name of a built-in one, not {rule!r}")
    for place in places:
        match place:
            case str() | (str(), int()):
                continue
        raise GraphlabError(f"a place is the name of a value, not {place!r}")
    if isinstance(rule, Rule):
        return pass_at(rule, places)

    def run(edit: Editor) -> None:
        if not isinstance(found := look_up(rule, edit), Rule):
            raise GraphlabError(f"{rule!r} is a pass, not a rule, so it cannot run at one place")
        pass_at(found, places).run(edit)

    return Pass(rule, run, each_block=False, trusted=True)


def pass_at(
    rule: Rule,
    chosen: Sequence[Place | Match],
    made: list[Place] | None = None,
    strict: bool = True,
) -> Pass:
    """One step at each place or match, all of which refer to the program before the first step.

    Unless `strict`, it passes over those where the rule does not apply. `made` gets the others.
    """

    def run(edit: Editor) -> None:
        places, fits = Places(edit, rule), list[tuple[Place, Fit]]()
        for each in chosen:
            with nullcontext() if strict else suppress(GraphlabError):
                place = places.place_of(each) if isinstance(each, Match) else each
                fits.append((place, places.fit_at(place)))
        done = []
        for place, fit in fits:
            try:
                places.apply(fit)
                done.append(place)
            except Decline as why:
                if strict:
                    problem = f"rule {rule.name!r} does not apply at {place!r}: {why}"
                    raise GraphlabError(problem) from None
        if made is not None:
            made[:] = done

    return Pass(rule.name, run, rule.description, each_block=False, rules=(rule,), trusted=True)
