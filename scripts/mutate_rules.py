"""Spoils each built-in rule in several ways, and counts the harmful mutants that `verify` catches.

python -m scripts.mutate_rules FOLDER [DIALECT ...]

A mutant is harmful if it changes a program of `scripts.witnesses`, in which `verify` has no say.
Each finding is kept in the folder, so a run goes on where the last one stopped. Delete its
`rule.jsonl` to measure `verify(rule)` again. Exits with 1 if that catches less than 95%.
"""

import ast
import json
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np

import graphlab as gl
from graphlab.analysis.rules import search
from graphlab.ir.dialect import dialect_named
from graphlab.ir.terms import Call, Result, Term
from graphlab.ir.values import Value
from graphlab.rewrite import registry
from graphlab.rewrite.rule import Callback
from scripts import witnesses

DIALECTS = ("onnx", "paddle", "pir", "torch")
MAX_PROGRAMS = 8  # on which one mutant may show its harm
GOAL = 0.95
DROPPED = "dropped condition"


def built_in_rules(dialect):
    """Every rule of a dialect's passes."""
    found = registry.built_in_rules(dialect_named(dialect)).values()
    return [rule for rule in found if isinstance(rule, gl.Rule)]


class DroppingLoader(SourceFileLoader):
    """Imports the built-in rules so that a mutant can skip any `if ...: raise Decline`."""

    @classmethod
    def find_spec(cls, name, path, target=None):
        if name.startswith(("graphlab.dialects.", "graphlab.passes.")) and ".rules" in name:
            spec = PathFinder.find_spec(name, path)
            spec.loader = cls(name, spec.origin)
            return spec
        return None

    def exec_module(self, module):
        tree = ast.parse(self.get_data(self.path))
        for node in [node for node in ast.walk(tree) if isinstance(node, ast.If)]:
            if ast.unparse(last := node.body[-1]).startswith("raise Decline"):
                node.body[-1] = ast.If(ast.Call(ast.Name("_holds", ast.Load()), [], []), [last], [])
                ast.copy_location(node.body[-1], last)
        module._holds = Mutant.holds
        exec(compile(ast.fix_missing_locations(tree), self.path, "exec"), vars(module))


class Mutant:
    """A rule with one fault. With none, it records the faults that would have had an effect."""

    running = None

    def __init__(self, original, fault=None):
        self.original, self.fault, self.possible = original, fault, {}
        self.rule = rule = gl.Rule.__new__(gl.Rule)
        vars(rule).update(vars(original))  # with its own `where`, for the names and numbers there
        rule.builder = Callback(self.replace, "replace", rule.params)
        rule.condition = Callback(self.where, "where", rule.params)

    def has(self, *fault):
        self.possible[fault] = None
        return fault == self.fault

    @classmethod
    def holds(cls):
        """Whether the condition that is about to decline a match is still there."""
        caller = sys._getframe(1)
        while caller.f_code.co_name in ("require", "has_type"):
            caller = caller.f_back
        code = caller.f_code
        place = (
            f"{Path(code.co_filename).stem}.{code.co_name}+{caller.f_lineno - code.co_firstlineno}"
        )
        return not (cls.running and cls.running.has(DROPPED, place))

    def ask(self, callback, match):
        Mutant.running = self
        try:
            return callback(*match.params, match)
        finally:
            Mutant.running = None

    def where(self, match):
        try:
            holds = not self.original.condition or self.ask(self.original.condition, match)
        except gl.Decline:
            if self.has(DROPPED, "all of where"):
                return True
            raise
        return holds or self.has(DROPPED, "all of where")

    def replace(self, match):
        new = self.ask(self.original.builder, match)
        has_little_to_spoil = isinstance(new, Value) or len(self.original.params) == 1
        if has_little_to_spoil and isinstance(new, Term) and self.has("stray op", "floor"):
            return (gl.op.Floor if match.block.dialect.name == "onnx" else gl.op.floor)(new)
        return self.spoiled(new, {})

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
        operands, keys = (ports, sorted(ports, key=str)) if ports else (args, range(len(args)))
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


def applied(mutant, program):
    """The trace of one sweep, or None if the rule raises, which does no harm."""
    with suppress(gl.GraphlabError), np.errstate(all="ignore"):
        return gl.apply(program, gl.rule_pass("mutant", [mutant.rule], once=True))


def judged_mutants(rule, programs):
    """Each fault, with the number of a program that it harms or else None."""
    affected, right = defaultdict(list), {}
    for number, program in enumerate(programs):
        right[number] = applied(unspoiled := Mutant(rule), program)
        for fault in unspoiled.possible if right[number] is not None else ():
            affected[fault].append(number)

    def is_harmed(fault, number):
        trace, usual = applied(Mutant(rule, fault), programs[number]), right[number]
        if not trace or (fault[0] == DROPPED and len(trace) == len(usual)):
            return None
        return witnesses.is_harmed(programs[number], usual.result, trace.result)

    found = []
    for fault, numbers in affected.items():
        tried, witness = 0, None
        for number in numbers:
            tried += (harmed := is_harmed(fault, number)) is not None
            if harmed or tried == MAX_PROGRAMS:
                witness = number if harmed else None
                break
        found.append((fault, witness))
    return found


def is_caught(mutant, dialect, seed=0):
    """Whether `verify(rule)` finds a fault."""
    with patch.object(search, "SHRINK_ATTEMPTS", 0):  # shrinking only takes time
        return gl.verify(mutant.rule, dialect=dialect, seed=seed).ok is False


def is_caught_in_trace(mutant, programs, number):
    """Whether `verify(trace)` finds a fault, given the program that shows the harm."""
    return gl.verify(applied(mutant, programs()[number])).ok is False


class Findings(dict):
    """Answers by key, in a file with one on each line."""

    def __init__(self, path):
        self.path = path
        super().__init__(map(json.loads, path.read_text().splitlines() if path.exists() else ()))

    def of(self, key, find, *arguments):
        if key not in self:
            self[key] = find(*arguments)
            with self.path.open("a") as file:
                print(json.dumps([key, self[key]]), file=file)
        return self[key]


def measure(folder, dialect):
    """The counts for one dialect. It prints what `verify(rule)` misses."""
    texts, harm, by_rule, by_trace = (
        Findings(folder / f"{name}.jsonl") for name in ("programs", "harm", "rule", "trace")
    )
    programs = cache(lambda: [*map(gl.parse, texts.of(dialect, witnesses.programs, dialect))])
    counts = Counter()
    for rule in built_in_rules(dialect):
        name = f"{dialect} {rule.name}"
        mutants = harm.of(name, lambda rule: judged_mutants(rule, programs()), rule)
        counts.update(rules=1, spoilt=bool(mutants), mutants=len(mutants))
        for fault, witness in mutants:
            if witness is not None:
                key, mutant = f"{name}, {': '.join(fault)}", Mutant(rule, tuple(fault))
                caught = by_rule.of(key, is_caught, mutant, dialect)
                traced = by_trace.of(key, is_caught_in_trace, mutant, programs, witness)
                counts.update(harmful=1, by_rule=caught, by_trace=traced)
                if not caught:
                    print(f"missed: {key}", flush=True)
    return counts


def main(folder, *dialects):
    sys.meta_path.insert(0, DroppingLoader)
    Path(folder).mkdir(parents=True, exist_ok=True)
    totals = Counter()
    for dialect in dialects or DIALECTS:
        totals.update(counts := measure(Path(folder), dialect))
        print(dialect, dict(counts), flush=True)
    harmful = max(totals["harmful"], 1)
    print(f"{totals['mutants']} mutants, {totals['harmful']} harmful")
    for call in ("trace", "rule"):
        caught = totals[f"by_{call}"]
        print(f"verify({call}) catches {caught} ({caught / harmful:.1%})")
    return int(totals["by_rule"] < GOAL * totals["harmful"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
