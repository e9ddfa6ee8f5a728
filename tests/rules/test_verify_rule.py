"""`gl.verify(rule)`: a verdict on a rule with no model."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.dialect import dialect_named
from tests.rules.plausible import RIGHT, WRONG

GEMM = gl.Rule(
    "gemm",
    lambda x, w, b: op.Add(op.MatMul(x, w), b),
    lambda x, w, b: op.Gemm(x, w, b),
    lambda x, w, b: x.rank == 2 and w.rank == 2 and b.rank == 1,
)


def needs_runtime(name):
    if name.startswith(("scale_of", "legacy", "pir")):
        pytest.importorskip("paddle")
    if name.startswith("torch"):
        pytest.importorskip("torch")


@pytest.fixture
def briefly(monkeypatch):
    """A right rule uses up all its programs, so give it few."""
    for dialect in ("onnx", "paddle", "pir", "torch"):
        monkeypatch.setattr(dialect_named(dialect).sampler, "programs", 25)
        monkeypatch.setattr(dialect_named(dialect).sampler, "attempts", 600)


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_is_caught_with_a_program_that_it_changes(name):
    needs_runtime(name)
    verdict = gl.verify(WRONG[name])
    assert verdict.ok is False, verdict
    case = verdict.reproducer
    again = gl.apply(case.before, gl.rule_pass("once", [WRONG[name]], once=True))
    checked = gl.verify(case.before, again.result, inputs=case.inputs)
    assert checked.ok is False or checked.difference > 1e-4  # a whole model is allowed more


@pytest.mark.parametrize("name", [name for name in RIGHT if name != "widening_round_trip"])
def test_its_mended_twin_passes(name, briefly):
    needs_runtime(name)
    verdict = gl.verify(RIGHT[name])
    assert verdict.ok, verdict


def test_the_counterexample_is_the_smallest_and_is_printed_drawn_and_saved(tmp_path):
    verdict = gl.verify(GEMM)
    shapes = {
        d["name"]: d["shape"] for d in verdict.reproducer.before.nodes.values() if "shape" in d
    }
    assert (shapes["x"], shapes["w"], shapes["b"]) == ((1, 1), (1, 1), (2,))
    assert "result: float32[1, 2] = Add(matmul, b)" in str(verdict)
    assert "Gemm(x, w, b)" in str(verdict) and str(verdict) == str(gl.verify(GEMM))
    assert "Gemm" in verdict.draw(tmp_path / "wrong.svg").read_text(encoding="utf-8")
    folder = verdict.save_reproducer(tmp_path / "case")
    assert np.load(folder / "inputs.npz")["in:x"].shape == (1, 1)


def test_true_says_what_was_covered(briefly):
    verdict = gl.verify(RIGHT["relu_through_pool"])
    for words in ("25 onnx programs", "float32", "rank 3 to 5", "kernel_shape", "not a proof"):
        assert words in str(verdict)


@pytest.mark.parametrize(
    "pattern, replace, where, note",
    [
        (lambda x: op.Sub(x, x), lambda x: op.Mul(op.Sign(x), 0), None, "NaN"),
        (lambda x: op.Log(op.Exp(x)), lambda x: x, lambda x: x.dtype == "float32", "overflow"),
        (
            lambda x, y: op.Greater(op.Sub(x, y), 0),
            lambda x, y: op.Greater(x, y),
            lambda x: x.dtype == "uint8",
            "integers overflow",
        ),
    ],
)
def test_nan_infinity_and_overflow_are_notes(pattern, replace, where, note, briefly):
    verdict = gl.verify(gl.Rule("edge", pattern, replace, where))
    assert verdict.ok and note in "".join(verdict.notes), verdict


def test_a_nan_where_the_original_has_a_number_is_a_fault():
    split = gl.Rule("split", lambda x: op.Log(op.Mul(x, x)), lambda x: op.Mul(op.Log(x), 2.0))
    assert "became nan" in gl.verify(split).reason


def test_a_number_in_the_condition_becomes_a_size():
    wide = gl.Rule("wide", lambda x: op.Relu(x), lambda x: x, lambda x: x.shape[-1:] == (768,))
    assert gl.verify(wide).reproducer.inputs["x"].shape == (768,)


def test_too_few_matches_give_none_and_the_reason(briefly):
    def never(x):
        raise gl.Decline("not today")

    verdict = gl.verify(gl.Rule("never", lambda x: op.Relu(x), lambda x: x, never))
    assert verdict.ok is None and "not today" in verdict.reason


def test_a_rule_that_raises_on_some_programs_gets_a_note(briefly):
    rule = gl.Rule("first", lambda x: op.Neg(op.Neg(x)), lambda x: x, lambda x: x.shape[2] > 0)
    verdict = gl.verify(rule)
    assert verdict.ok and "IndexError" in verdict.notes[0]


def test_a_misspelt_op_and_a_rule_with_no_replacement():
    verdict = gl.verify(gl.Rule("typo", lambda x: op.Rellu(x), lambda x: x))
    assert verdict.ok is None and "did you mean 'Relu'" in verdict.reason
    with pytest.raises(gl.GraphlabError, match="no `replace`"):
        gl.verify(gl.Rule("search", lambda x: op.Relu(x)))


@pytest.mark.parametrize("reader, ok", [("Abs", True), ("Relu", False)])
def test_a_condition_on_the_reader_is_met(reader, ok, briefly):
    def is_read(match):
        return [each.type for each in match.root.out().readers] == [reader]

    assert gl.verify(gl.Rule("unsigned", lambda x: op.Neg(x), lambda x: x, is_read)).ok is ok


def test_a_result_of_unknown_rank_does_not_hide_a_fault():
    def pattern(a, b, position):
        return op.SequenceAt(op.SequenceConstruct(a, b), position)

    assert gl.verify(gl.Rule("first", pattern, lambda a: a)).ok is False


def test_an_empty_list_of_settings_is_no_empty_tensor():
    def pattern(x, roi, scales):
        return op.Resize(x, roi, scales)

    short = gl.Rule("short", pattern, lambda x, roi, scales: op.Resize(x, roi, scales.value[1:]))
    assert gl.verify(short).ok is False


def test_a_wildcard_is_tried_as_many_ops():
    twice = gl.Rule("twice", lambda x: op.Relu(op.any(x)), lambda match: match[0].out())
    assert gl.verify(twice).ok is False
