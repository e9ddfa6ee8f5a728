"""Every built-in rule passes `gl.verify(rule)`, and its mutants do not."""

import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_named
from scripts.mutate_rules import Mutant, built_in_rules, is_caught

RULES = [(name, rule) for name in ("onnx", "paddle", "pir") for rule in built_in_rules(name)]


@pytest.mark.parametrize("dialect, rule", RULES, ids=lambda x: getattr(x, "name", x))
def test_a_short_search_finds_no_fault(dialect, rule, monkeypatch):
    if dialect != "onnx":
        pytest.importorskip("paddle")
    sampler = dialect_named(dialect).sampler
    monkeypatch.setattr(sampler, "programs", 12)
    monkeypatch.setattr(sampler, "runs", 1)
    verdict = gl.verify(rule, dialect=dialect)
    assert verdict.ok, verdict


@pytest.mark.parametrize(
    "name, fault",
    [
        ("gemm", ("dropped condition", "all of where")),
        ("negated_where", ("swapped operands", "Where 1 and 2")),
        ("gemm_transpose", ("wrong attribute", "Gemm transB")),
        ("fold_scale", ("wrong constant", "f")),
    ],
)
def test_a_mutant_is_caught(name, fault):
    (rule,) = (rule for dialect, rule in RULES if (dialect, rule.name) == ("onnx", name))
    assert is_caught(Mutant(rule, fault), "onnx")
