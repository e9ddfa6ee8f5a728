"""Looks for a program on which a rule is wrong, as a guided fuzzer does, and shrinks it."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from types import FrameType
from typing import TYPE_CHECKING

import numpy as np

from graphlab.analysis.rules.generate import Candidate, Generator
from graphlab.analysis.rules.judge import Comparison, Outcome
from graphlab.analysis.verify.differential import Version
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.edit.editor import Editor
from graphlab.ir.hooks.runtime import RuntimeUnavailable
from graphlab.ops.sampling.choices import Choices, Key, Unfit
from graphlab.rewrite.api import editing
from graphlab.rewrite.match.codegen import matcher_for
from graphlab.rewrite.match.probe import Probe
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.safety import Listener, acceptor
from graphlab.rewrite.trace import Trace

if TYPE_CHECKING:
    from _typeshed import TraceFunction

SHRINK_ATTEMPTS = 400
_TELLING = ("void", "note", "same", "fault")
# How often these choices are made anew in a mutant.
_REDRAWN: dict[object, float] = {"seed": 1, "inputs": 1, "variant": 0.25, "rank": 0.2, "dtype": 0.1}
_PLENTY = 20  # of programs that passed
_MANY_VARIANTS = 16  # a pattern with more gets twice the programs
_REPEATS = 2  # how often one program is run with other elements
_RUN_COST = 3  # in programs built
_DARING = (0.05, 0.15, 0.3, 0.6)


@dataclass
class Trial:
    """A program that the rule rewrote, and what running both sides showed."""

    candidate: Candidate
    trace: Trace
    inputs: Mapping[str, np.ndarray]
    outcome: Outcome

    def chose(self, name: str) -> int:
        """Which option it took for a choice of the whole program."""
        return self.candidate.choices.made.get((name,), 0)

    @property
    def severity(self) -> tuple[int, bool, float]:
        """Highest for the one that tells most."""
        return (
            _TELLING.index(self.outcome.kind),
            not self.outcome.is_slight,
            self.outcome.difference,
        )

    @property
    def is_roomy(self) -> bool:
        """Whether no input has an axis of size 1."""
        return not any(1 in x.shape for x in self.inputs.values())

    def is_as_bad_as(self, failure: Trial) -> bool:
        own, other = self.outcome, failure.outcome
        is_plain = not own.is_slight or (other.is_slight and own.difference >= other.difference)
        return own.kind == "fault" and is_plain

    @property
    def size(self) -> tuple[int, ...]:
        """What shrinking makes smaller."""
        program, inputs = self.candidate.program, self.inputs
        stored = [data["value"] for data in program.nodes.values() if "value" in data]
        elements = sum((x.size or 9) + x.ndim for x in (*inputs.values(), *stored))
        attrs = sum(len(data.get("attrs", ())) for data in program.nodes.values())
        return len(program), elements + attrs, sum(self.candidate.choices.made.values())


class Search:
    """One search, in one dialect. The same seed gives the same programs."""

    def __init__(
        self, generate: Generator, seed: int, tolerances: Mapping[str, float] | None
    ) -> None:
        self.generate, self.rule, self.files = generate, generate.words.rule, generate.words.files
        self.random, self.tolerances = Random(seed), tolerances
        self.passed: list[Trial] = []
        self.slight: list[Trial] = []  # they differ, but by little
        self.noted: dict[str, Outcome] = {}  # the first of each kind
        self.obstacles: Counter[str] = Counter()  # why programs told nothing
        self.errors: list[tuple[Candidate, str]] = []  # where the rule raised
        self.built = 0
        self._path: set[tuple[object, int]] = set()  # where in the rule's code this program got
        self._reached: set[tuple[object, int]] = set()  # and where any did
        self._frontier: list[tuple[int, Choices]] = []  # those that got somewhere new, and how far
        self._tried: set[frozenset[tuple[Key, int]]] = set()
        self._uses: Counter[tuple[Key, int]] = Counter()
        self._having: dict[tuple[Key, int], list[Choices]] = {}  # those that passed, by each choice
        self._outlines: Counter[str] = Counter()

    def counterexample(self) -> Trial | None:
        """The smallest failure that is found, if any is. Raises RuntimeUnavailable."""
        wanted, runs = self.generate.sampler.programs, 0
        ops = len(self.rule.sketches[0].ops)
        budget = self.generate.sampler.attempts * 4 // max(ops, 4)
        for attempt in range(budget):
            if attempt + _RUN_COST * runs > budget and len(self.passed) >= _PLENTY:
                break
            trial = self._attempt(self._next_choices(), _REPEATS)
            if trial is None:
                continue
            runs += 1
            if trial.candidate.choices.counts.get(("variant",), 1) > _MANY_VARIANTS:
                wanted = 2 * self.generate.sampler.programs
            if trial.outcome.is_slight:
                self.slight.append(trial)
            elif trial.outcome.kind == "fault":
                return self._shrunk(trial)
            elif trial.outcome.kind == "void":
                self.obstacles[trial.outcome.text] += 1
            elif trial.outcome.kind == "same":
                self.passed.append(trial)
                for choice in trial.candidate.choices.made.items():
                    self._uses[choice] += 1
                    if choice[0][0] not in ("inputs", "seed"):
                        self._having.setdefault(choice, []).append(trial.candidate.choices)
            is_futile = runs >= 3 * max(wanted, 2 * _PLENTY)
            if len(self.passed) >= wanted or is_futile or len(self.slight) >= max(wanted / 5, 8):
                break
        # Rounding is amplified in odd cases, such as a norm over one element, and not as a rule.
        slight, passed = (sum(t.is_roomy for t in trials) for trials in (self.slight, self.passed))
        if len(self.slight) > len(self.passed) / 6 and slight >= passed / 6:
            return self._shrunk(max(self.slight, key=lambda trial: trial.outcome.difference))
        return None

    def _next_choices(self) -> Choices:
        """New ones, or those of a program that got far with a few of them changed."""
        random = self.random
        daring, source = random.choice(_DARING), random.random()
        other: dict[Key, int] = {}
        if self._having and source < 0.65:
            # Each choice that passed is as likely to be built on, however rare it has been.
            first, second = random.choices(list(self._having), k=2)
            parent, mate = (random.choice(self._having[choice]) for choice in (first, second))
            if random.random() < 0.4:
                other = {k: n for k, n in mate.made.items() if random.random() < 0.3}
                other |= dict([first, second])
        elif self._frontier and source < 0.78:
            furthest = max(self._frontier[::-1], key=lambda pair: pair[0])
            _, parent = furthest if random.random() < 0.6 else random.choice(self._frontier)
        else:
            return Choices({}, random, daring)
        given, keys = parent.made | other, list(parent.made)
        weights = [parent.counts[key] for key in keys] if random.random() < 0.5 else None
        for _ in range(random.choice((1, 1, 2, 2, 3, 4)) if keys else 0):
            # Of a few changes, the one that has been seen least.
            drawn = random.choices(keys, weights, k=3)
            changes = [(key, random.randrange(parent.counts[key])) for key in drawn]
            key, index = min(changes, key=self._uses.__getitem__)
            given[key] = index
            self._uses[key, index] += 1
        for key in keys if self.passed else ():
            if key[-1] in _REDRAWN and random.random() < _REDRAWN[key[-1]]:
                given[key] = random.randrange(parent.counts[key])
        return Choices(given, random, daring)

    def _attempt(self, choices: Choices, repeats: int = 0) -> Trial | None:
        try:
            candidate = self.generate(choices)
        except Unfit as why:
            self.obstacles.update(why.args)
            return None
        except RuntimeUnavailable:
            raise
        except GraphlabError as error:
            self.obstacles[str(error)] += 1
            return None
        if (made := frozenset(choices.made.items())) in self._tried:
            return None
        self._tried.add(made)
        if repeats and len(self.passed) >= _PLENTY:  # many choices change nothing
            self._outlines[outline := candidate.outline] += 1
            if self._outlines[outline] > repeats:
                return None
        self.built += 1
        self._path.clear()
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                trace = self._rewritten(candidate)
        except GraphlabError as error:
            self.errors.append((candidate, str(error)))
            trace = None
        if not self._path <= self._reached:
            self._reached |= self._path
            self._frontier.append((len(self._path), choices))
        if trace is None:
            return None
        sides, trials = (Version(candidate.program), Version(trace.result)), []
        for inputs in candidate.samples:
            with warnings.catch_warnings(action="ignore"):  # a runtime may compute with NumPy
                outcome = Comparison(*sides, inputs, self.tolerances).outcome()
            trials.append(Trial(candidate, trace, inputs, outcome))
            if outcome.kind == "note":
                self.noted.setdefault(outcome.where, outcome)
            elif outcome.kind == "fault" and not outcome.is_slight:
                break
        return max(trials, key=lambda trial: trial.severity)

    def _rewritten(self, candidate: Candidate) -> Trace | None:
        """The trace of one rewrite by the engine itself, or None if it declines."""
        declines: list[Decline | None] = []

        def listen(_: Match, declined: Decline | None) -> bool:
            declines.append(declined)
            return declined is None

        def matches(edit: Editor, listener: Listener | None) -> bool:
            for variant in candidate.variants:
                accept = acceptor(self.rule, variant, edit, listener)
                match = matcher_for(variant, variant.anchor, "search", Probe(edit), accept)
                anchor = variant.ops[variant.anchor].type
                if any(match(op) for op in edit.ops(*[anchor] if anchor else ())):
                    return True
            return False

        is_scarce = len(self.passed) < _PLENTY  # then it pays to learn how far and why it declines
        with editing(candidate.program) as edit:
            if is_scarce:
                with self._watching():
                    matches(edit, listen)
            if (None in declines or not is_scarce) and matches(edit, None):
                edit.info["next_id"] = edit.journal.next_id
                return Trace(edit)
        if is_scarce:
            self.obstacles[str(declines[-1]) if declines else "the pattern does not match"] += 1
        return None

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Record the instructions that the rule's own code runs."""

        def record(frame: FrameType, event: str, _: object) -> TraceFunction | None:
            if event == "call":
                if frame.f_code.co_filename not in self.files:
                    return None
                frame.f_trace_opcodes = True
            self._path.add((frame.f_code.co_firstlineno, frame.f_lasti))
            return record

        if sys.gettrace():  # a debugger's or a coverage tool's, which must stay
            yield
            return
        sys.settrace(record)
        try:
            yield
        finally:
            sys.settrace(None)

    def _shrunk(self, best: Trial) -> Trial:
        """Lower one choice at a time for as long as a smaller program still fails."""
        self._tried.clear()
        limit, is_better = self.built + SHRINK_ATTEMPTS, True
        while is_better:
            is_better = False
            for key in list(best.candidate.choices.made):
                made = best.candidate.choices.made
                for index in range(min(made.get(key, 0), 8)):
                    # Other inputs may be needed to show the fault in a smaller program.
                    for seed in (made.get(("seed",), 0), 1):
                        trial = self._attempt(Choices(made | {("seed",): seed, key: index}))
                        if trial and trial.is_as_bad_as(best) and trial.size < best.size:
                            best, is_better = trial, True
                            break
                    if self.built >= limit:
                        return best
                    if best.candidate.choices.made is not made:
                        break
        return best
