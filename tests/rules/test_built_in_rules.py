"""Every built-in rule passes `gl.verify(rule)`, and its mutants do not."""

import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_named
from scripts.mutate_rules import Mutant, built_in_rules, is_caught


@pytest.mark.parametrize("dialect", ["onnx", "paddle", "pir"])
def test_a_short_search_finds_no_fault(dialect, monkeypatch):
    if dialect != "onnx":
        pytest.importorskip("paddle")
    for name, effort in {"programs": 10, "runs": 1, "attempts": 150}.items():
        monkeypatch.setattr(dialect_named(dialect).sampler, name, effort)
    verdicts = [gl.verify(rule, dialect=dialect) for rule in built_in_rules(dialect)]
    assert [str(verdict) for verdict in verdicts if verdict.ok is False] == []
    # So short a search does not meet the narrowest conditions, but most rules must have run.
    assert sum(verdict.tried > 0 for verdict in verdicts) > 0.7 * len(verdicts)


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
