"""Verifying rules from the command line, and for a third party's dialect."""

import graphlab as gl
from graphlab import op
from tests.dialect.test_tiny_format import site  # noqa: F401
from tests.test_cli import graphlab

RULES = """
import graphlab as gl
from graphlab import op

twice = gl.Rule("twice", lambda x: op.Relu(op.Relu(x)), lambda x: op.Relu(x))
leaky = gl.Rule("leaky", lambda x: op.Relu(x), lambda x: op.LeakyRelu(x))
tidy = gl.passes.dce()
"""


def test_a_file_of_rules(tmp_path, capsys):
    (file := tmp_path / "rules.py").write_text(RULES)
    code, out, _ = graphlab(capsys, "verify", file, "-o", tmp_path / "wrong.svg")
    assert code == 1 and "wrong: rule 'leaky'" in out and "skipped: 'dce'" in out
    assert out.endswith("1 verified, 1 wrong, 0 not verified\n")
    assert "LeakyRelu" in (tmp_path / "wrong.svg").read_text(encoding="utf-8")


def test_nothing_to_verify_is_no_success(tmp_path, capsys):
    (file := tmp_path / "rules.py").write_text(RULES + "RULES = [tidy]")
    assert graphlab(capsys, "verify", file)[0] == 2
    gl.save(gl.examples.mlp(), model := tmp_path / "model.onnx")
    code, _, error = graphlab(capsys, "verify", model)
    assert code == 2 and "two models, or one file of rules" in error


def test_a_dialect_needs_only_its_traits():
    def pattern(x, p, q):
        return op.permute(op.permute(x, axes=p), axes=q)

    right = gl.Rule("right", pattern, lambda x, p, q: op.permute(x, axes=[p[i] for i in q]))
    wrong = gl.Rule("wrong", pattern, lambda x, p, q: op.permute(x, axes=[q[i] for i in p]))
    assert "tiny programs" in gl.verify(right).reason
    assert gl.verify(wrong).reproducer.before.graph["dialect"] == "tiny"
    mean = gl.Rule(
        "mean",
        lambda x: op.mean(op.relu(x)),
        lambda x, match: op.relu(match.root.like({0: x})),
    )
    assert gl.verify(mean).reproducer.before.graph["dialect"] == "tiny"
