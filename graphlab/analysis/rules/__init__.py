"""`gl.verify(rule)`: tests a rule on small programs that are built to match it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from graphlab._support.formatting import counted
from graphlab._support.progress import working
from graphlab.analysis.rules.generate import Generator
from graphlab.analysis.rules.search import Search, Trial
from graphlab.analysis.rules.verdict import RuleVerdict, coverage, program_text
from graphlab.analysis.rules.words import Words
from graphlab.analysis.verify.differential import Case, Finding
from graphlab.analysis.verify.inputs import check_seed
from graphlab.analysis.verify.tolerance import Tolerance, tolerances_from
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_named
from graphlab.ir.hooks.runtime import RuntimeUnavailable
from graphlab.ops.sampling.sampler import OpSampler
from graphlab.rewrite.rule import Rule

MIN_PROGRAMS = 10  # fewer say too little


def verify_rule(
    rule: Rule, *, dialect: str | None = None, seed: int = 0, tolerance: Tolerance | None = None
) -> RuleVerdict:
    """Look for a program that the rule changes. Without `dialect`, its op names tell which.

    Raises GraphlabError if the rule has no replacement, or for arguments that make no sense.
    """
    if rule.replace is None:
        raise GraphlabError(f"rule {rule.name!r} has no `replace`, so there is nothing to verify")
    check_seed(seed)
    tolerances = None if tolerance is None else tolerances_from(tolerance)
    words = Words(rule)
    names = words.dialects() if dialect is None else [dialect]
    if not names:
        return _unknown(rule, f"no dialect has the ops of its pattern{words.misspelling()}")
    verdicts = []
    for name in names:
        verdicts.append(_verify_in(name, words, seed, tolerances))
        if verdicts[-1].ok is not None:
            break
    verdict = verdicts[0] if verdicts[-1].ok is None else verdicts[-1]
    if verdict.ok and (others := names[len(verdicts) :]):
        also = " and ".join(others)
        verdict.notes.append(f"its ops also exist in {also}, which `dialect` selects")
    return verdict


def _verify_in(
    dialect: str, words: Words, seed: int, tolerances: Mapping[str, float] | None
) -> RuleVerdict:
    rule, sampler = words.rule, dialect_named(dialect).sampler or OpSampler()
    searches: list[Search] = []
    usual, fallback = sampler.headers(words.names), sampler.fallback_headers(words.names)
    for headers in filter(None, (usual, fallback)):
        generate = Generator(words, dialect, sampler, headers)
        search = Search(generate, seed, tolerances)
        searches.append(search)
        try:
            with working(lambda: f"verifying {rule.name}: {len(searches[-1].passed)} programs"):
                failure = search.counterexample()
        except RuntimeUnavailable as error:
            return _unknown(rule, str(error))
        if failure:
            return _wrong(rule, failure, search)
        if len(search.passed) >= MIN_PROGRAMS:
            return _verified(rule, dialect, search)
    search = searches[0]
    count = f"{len(search.passed)} of {counted(search.built, f'{dialect} program')}"
    reason = f"only {count} matched and ran{_usual_obstacle(search)}"
    return replace(_unknown(rule, reason), tried=len(search.passed), notes=_notes(search))


def _unknown(rule: Rule, reason: str) -> RuleVerdict:
    return RuleVerdict(None, reason, (rule.pattern, rule.pattern), definition=rule)


def _wrong(rule: Rule, failure: Trial, search: Search) -> RuleVerdict:
    trace, (_, text, difference, *_) = failure.trace, failure.outcome
    case = Case(failure.candidate.program, trace.result, dict(failure.inputs))
    header = failure.chose("header")
    unusual = search.generate.sampler.describe(search.generate.headers[header]) if header else ""
    parts = text.split(": ")  # a runtime says where it is in its own code before it says why
    caption = f"{parts[0]}: {parts[-1]}" if len(parts) > 2 else text
    trace.verdict = verdict = RuleVerdict(
        False,
        f"{text} (with {unusual})" if unusual else text,
        (case.before, case.after),
        trace,
        0,
        difference,
        case,
        [case.inputs],
        {0: Finding(False, caption, difference, case)},
        definition=rule,
        tried=len(search.passed),
    )
    return verdict


def _verified(rule: Rule, dialect: str, search: Search) -> RuleVerdict:
    passed, generate = search.passed, search.generate
    example = min(passed, key=lambda trial: trial.size)
    before = example.candidate.program
    used = {trial.chose("header") for trial in passed}
    headers = generate.sampler.describe(*(generate.headers[index] for index in used))
    variants = len(rule.variants(Block(before)))
    covered = "; ".join(filter(None, [coverage(passed, variants), headers]))
    count = counted(len(passed), f"{dialect} program")
    return RuleVerdict(
        True,
        f"no difference beyond rounding on {count} ({covered}). This is a test, not a proof.",
        (before, example.trace.result),
        difference=max(trial.outcome.difference for trial in passed),
        definition=rule,
        tried=len(passed),
        notes=_notes(search),
    )


def _notes(search: Search) -> list[str]:
    notes = [f"the sides differ {where}: {one.text}" for where, one in search.noted.items()]
    if search.slight:
        count, text = counted(len(search.slight), "program"), search.slight[0].outcome.text
        notes.append(f"on {count} the sides differ slightly, as amplified rounding would: {text}")
    if search.errors:
        candidate, error = min(search.errors, key=lambda pair: len(pair[0].program))
        program = program_text(candidate.program).replace("\n", "; ")
        count = counted(len(search.errors), "program")
        notes.append(f"it raised on {count}: {error} (in {program})")
    return notes


def _usual_obstacle(search: Search) -> str:
    """The commonest reason why a program told nothing, whatever names and numbers it quotes."""
    kinds: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for text, count in (search.obstacles + Counter(error for _, error in search.errors)).items():
        kind = re.sub(r"'.*?'|\[.*?\]|\d+", "", text)
        kinds[kind] += count
        examples.setdefault(kind, text)
    return f"; mostly, {examples[kinds.most_common(1)[0][0]]}" if kinds else ""
