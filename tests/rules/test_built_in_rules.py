"""Every built-in rule passes `gl.verify(rule)`, and its mutants do not."""

import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_named
from scripts.mutate_rules import DIALECTS, Mutant, built_in_rules, is_caught


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_short_search_verifies_each_rule(dialect, monkeypatch):
    pytest.importorskip({"pir": "paddle"}.get(dialect, dialect))
    for name, effort in {"programs": 10, "runs": 1}.items():
        monkeypatch.setattr(dialect_named(dialect).sampler, name, effort)
    verdicts = [gl.verify(rule, dialect=dialect) for rule in built_in_rules(dialect)]
    assert [str(verdict) for verdict in verdicts if not verdict.ok] == []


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
    (rule,) = (rule for rule in built_in_rules("onnx") if rule.name == name)
    assert is_caught(Mutant(rule, fault), "onnx")
