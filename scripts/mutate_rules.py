"""Spoils each built-in rule in several ways, and counts the harmful mutants that `verify` catches.

python -m scripts.mutate_rules [DIALECT] [RULE ...]

A mutant is harmful if anything shows that it changes a program: `verify(trace)` on the rule's
gallery example and on the fuzzer's models that have its pattern, `verify(rule)`, or two more
searches with other seeds. Exits with 1 if `verify(rule)` catches less than 95% of those.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

import graphlab as gl
from graphlab.ir.dialect import dialect_named
from graphlab.ir.terms import Call, Result
from graphlab.passes.rules import predicates
from graphlab.rewrite.rule import Callback

EXAMPLES = Path(__file__).parents[1] / "gallery" / "examples"
FUZZED, MODELS_A_RULE = 400, 12
MAX_OF_A_KIND = 4  # mutants of one rule, besides those that drop a condition
OTHER_SEEDS = (1, 2)
GOAL = 0.95


def built_in_rules(dialect):
    """Every rule of a dialect's passes."""
    rules = dialect_named(dialect).rules
    parts = [*rules.simplify, *rules.fuse, *rules.on_request]
    found = (r for part in parts for r in ([part] if isinstance(part, gl.Rule) else part.rules))
    return list(dict.fromkeys(found))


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
        self.rule = rule = gl.Rule.__new__(gl.Rule)
        vars(rule).update(vars(original))  # with its own `where`, for the names and numbers there
        rule.builder = Callback(self.replace, "replace", rule.params)
        if rule.condition:
            rule.condition = Callback(self.where, "where", rule.params)

    def has(self, *fault):
        self.possible[fault] = None
        return fault == self.fault

    def require(self, holds, otherwise):
        caller = sys._getframe(1)
        place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
        if not self.has("dropped condition", place) and not holds:
            raise gl.Decline(otherwise)
        return True

    def where(self, match):
        if self.has("dropped condition", "all of where"):
            return True
        return self.original.condition(*match.params, match)

    def replace(self, match):
        return self.spoiled(self.original.builder(*match.params, match), match, {})

    def spoiled(self, term, match, seen):
        if isinstance(term, tuple | list):
            return type(term)(self.spoiled(item, match, seen) for item in term)
        if isinstance(term, Result):
            return Result(self.spoiled(term.call, match, seen), term.key)
        if isinstance(term, np.ndarray):
            return (
                _other(term) if term.size and self.has("wrong constant", term.dtype.kind) else term
            )
        if not isinstance(term, Call):
            return term
        if term not in seen:
            seen[term] = self.spoiled_call(term, match, seen)
        return seen[term]

    def spoiled_call(self, call, match, seen):
        args, attrs = self.spoiled(list(call.args), match, seen), dict(call.keywords)
        ports = call.ports and {p: self.spoiled(x, match, seen) for p, x in call.ports.items()}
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


def is_caught(mutant, dialect, seed=0):
    with conditions_through(mutant.require):
        return gl.verify(mutant.rule, dialect=dialect, seed=seed).ok is False


def judged_mutants(rule, dialect):
    """For each fault: whether it is harmful, and whether each of the two calls catches it."""
    models, unspoiled = models_for(rule, dialect), Mutant(rule)
    if is_caught(unspoiled, dialect):
        raise SystemExit(f"the rule {rule.name} itself is wrong")
    usual = {gl.to_text(trace.result) for trace in traces(unspoiled, models)}
    kinds = Counter()
    for fault in unspoiled.possible:
        kinds[fault[0]] += 1
        if fault[0] == "dropped condition" or kinds[fault[0]] <= MAX_OF_A_KIND:
            mutant = Mutant(rule, fault)
            unusual = (t for t in traces(mutant, models) if t and gl.to_text(t.result) not in usual)
            by_trace = any(gl.verify(trace).ok is False for trace in unusual)
            by_rule = is_caught(mutant, dialect)
            more = map(partial(is_caught, mutant, dialect), OTHER_SEEDS)
            yield fault, by_trace or by_rule or any(more), by_trace, by_rule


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
