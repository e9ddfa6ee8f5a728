"""Spoils each built-in rule in several ways, and counts the harmful mutants that `verify` catches.

python -m scripts.mutate_rules [DIALECT] [RULE ...]

A mutant is harmful if anything shows that it changes a program: `verify(trace)` on the rule's
gallery example and on the fuzzer's models that have its pattern, `verify(rule)`, or a second
search that runs only programs on which the fault takes effect.
Exits with 1 if `verify(rule)` catches less than 95% of those.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np

import graphlab as gl
from graphlab.analysis.rules import search
from graphlab.ir.dialect import dialect_named
from graphlab.ir.terms import Call, Result
from graphlab.passes.rules import predicates
from graphlab.rewrite import registry
from graphlab.rewrite.rule import Callback

EXAMPLES = Path(__file__).parents[1] / "gallery" / "examples"
FUZZED, MODELS_A_RULE = 200, 8
MAX_OF_A_KIND = 3  # mutants of one rule
GOAL = 0.95


def built_in_rules(dialect):
    """Every rule of a dialect's passes."""
    found = registry.built_in_rules(dialect_named(dialect)).values()
    return [rule for rule in found if isinstance(rule, gl.Rule)]


@contextmanager
def conditions_through(ask):
    """Have the built-in rules call `ask` in the place of `require`."""
    real = predicates.require
    loaded = [module for name, module in sys.modules.items() if name.startswith("graphlab.")]
    users = [module for module in loaded if vars(module).get("require") is real]
    for module in users:
        module.require = ask
    try:
        yield
    finally:
        for module in users:
            module.require = real


class Mutant:
    """A rule with one fault. With none, it records the faults that the rule could be given."""

    def __init__(self, original, fault=None):
        self.original, self.fault, self.possible = original, fault, {}
        self.is_focused = self.took_effect = (
            False  # a focused one declines where it is the original
        )
        self.rule = rule = gl.Rule.__new__(gl.Rule)
        vars(rule).update(vars(original))  # with its own `where`, for the names and numbers there
        rule.builder = Callback(self.replace, "replace", rule.params)
        rule.condition = Callback(self.where, "where", rule.params)

    def has(self, *fault):
        self.possible[fault] = None
        self.took_effect |= fault == self.fault and fault[0] != "dropped condition"
        return fault == self.fault

    def require(self, holds, otherwise):
        caller = sys._getframe(1)
        place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
        if not self.has("dropped condition", place) and not holds:
            raise gl.Decline(otherwise)
        self.took_effect |= not holds
        return True

    def where(self, match):
        self.took_effect = False
        if not self.original.condition:
            return True
        if not self.has("dropped condition", "all of where"):
            return self.original.condition(*match.params, match)
        try:
            self.took_effect = not self.original.condition(*match.params, match)
        except gl.GraphlabError:
            self.took_effect = True
        return True

    def replace(self, match):
        new = self.spoiled(self.original.builder(*match.params, match), {})
        return None if self.is_focused and not self.took_effect else new

    def spoiled(self, term, seen):
        if isinstance(term, tuple | list):
            return type(term)(self.spoiled(item, seen) for item in term)
        if isinstance(term, Result):
            return Result(self.spoiled(term.call, seen), term.key)
        if isinstance(term, np.ndarray):
            return (
                _other(term) if term.size and self.has("wrong constant", term.dtype.kind) else term
            )
        if not isinstance(term, Call):
            return term
        if term not in seen:
            seen[term] = self.spoiled_call(term, seen)
        return seen[term]

    def spoiled_call(self, call, seen):
        args, attrs = self.spoiled(list(call.args), seen), dict(call.keywords)
        ports = call.ports and {p: self.spoiled(x, seen) for p, x in call.ports.items()}
        operands, keys = (ports, list(ports)) if ports else (args, range(len(args)))
        for first, second in pairwise(keys):
            if self.has("swapped operands", f"{call.type} {first} and {second}"):
                operands[first], operands[second] = operands[second], operands[first]
        for name, value in call.keywords.items():
            if isinstance(value, int | float | list) and value != []:
                if self.has("wrong attribute", f"{call.type} {name}"):
                    attrs[name] = _other(value)
            elif isinstance(value, str) and self.has("wrong attribute", f"{call.type} no {name}"):
                del attrs[name]
        return Call(call.type, args, attrs, ports, call.results, call.data, call.repeats)


def _other(value):
    """A value that is wrong in its last number."""
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flat[-1] = _other(value.flat[-1].item())
        return value
    if isinstance(value, list):
        return [*value[:-1], _other(value[-1])]
    if isinstance(value, float):
        return value * 2 if value else 1.0
    return type(value)(value ^ 1) if isinstance(value, int) else value


@cache
def fuzzed_models():
    from tests.onnx_passes.random_models import random_case

    return [gl.load(random_case(seed)[1]) for seed in range(FUZZED)]


def models_for(rule, dialect):
    """The rule's example, and random models that have its pattern, whatever its condition says."""
    bare = Mutant(rule).rule
    bare.condition = bare.builder = None
    fuzzed = (
        (model for model in fuzzed_models() if gl.find(model, bare)) if dialect == "onnx" else ()
    )
    examples = EXAMPLES.glob(f"{dialect}/{rule.name}.gl")
    return [*map(gl.load, examples), *islice(fuzzed, MODELS_A_RULE)]


def traces(mutant, models):
    for model in models:
        try:
            with conditions_through(mutant.require):
                trace = gl.apply(model, gl.rule_pass("mutant", [mutant.rule], once=True))
        except gl.GraphlabError:  # a rule that raises does no harm
            continue
        yield trace


def is_caught(mutant, dialect, seed=0, **effort):
    """Whether `verify(rule)` finds a fault. `effort` overrides the sampler's numbers."""
    unshrunk = patch.object(search, "SHRINK_ATTEMPTS", 0)  # which only takes time
    settings = patch.dict(vars(dialect_named(dialect).sampler), effort)
    with conditions_through(mutant.require), unshrunk, settings:
        return gl.verify(mutant.rule, dialect=dialect, seed=seed).ok is False


def judged_mutants(rule, dialect):
    """For each fault: whether it is harmful, and whether each of the two calls catches it."""
    models, unspoiled = models_for(rule, dialect), Mutant(rule)
    if is_caught(unspoiled, dialect, programs=60):
        raise SystemExit(f"the rule {rule.name} itself is wrong")
    usual = {gl.to_text(trace.result) for trace in traces(unspoiled, models)}
    kinds = Counter()
    for fault in unspoiled.possible:
        kinds[fault[0]] += 1
        if kinds[fault[0]] <= MAX_OF_A_KIND:
            mutant = Mutant(rule, fault)
            unusual = (t for t in traces(mutant, models) if t and gl.to_text(t.result) not in usual)
            by_trace = any(gl.verify(trace).ok is False for trace in unusual)
            by_rule = is_caught(mutant, dialect)
            mutant.is_focused = True
            harmful = (
                by_trace or by_rule or is_caught(mutant, dialect, 1, programs=80, attempts=500)
            )
            yield fault, harmful, by_trace, by_rule


def main(dialect="onnx", *names):
    totals = Counter()
    for rule in built_in_rules(dialect):
        for fault, *found in (
            judged_mutants(rule, dialect) if rule.name in names or not names else ()
        ):
            harmful, by_trace, by_rule = found
            totals.update(all=1, harmful=harmful, trace=by_trace, rule=by_rule)
            calls = [name for name, caught in (("trace", by_trace), ("rule", by_rule)) if caught]
            outcome = f"caught by {' and '.join(calls) or 'neither'}" if harmful else "no harm seen"
            print(f"{rule.name}, {': '.join(fault)}: {outcome}", flush=True)
    harmful = max(totals["harmful"], 1)
    print(f"{totals['all']} mutants, {totals['harmful']} harmful")
    for call in ("trace", "rule"):
        print(f"verify({call}) catches {totals[call]} ({totals[call] / harmful:.1%})")
    return int(totals["rule"] < GOAL * totals["harmful"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
