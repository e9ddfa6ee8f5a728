"""The command line, as a user runs it."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import onnx
import pytest

import graphlab as gl
from graphlab._support import progress
from graphlab.cli import main
from graphlab.ir.graph import op_counts

RULES = """
import graphlab as gl
from graphlab import op

as_max = gl.Rule("as_max", lambda x: op.Relu(x), lambda x: op.Max(x, 0.0))
wrong = gl.Rule("wrong", lambda x, w, b: op.Add(op.MatMul(x, w), b), lambda x, w: op.MatMul(x, w))
near = gl.Rule("near", lambda x, w: op.Relu(op.MatMul(x, w)), lambda x, w: op.MatMul(x, w))
"""


def graphlab(capsys, *arguments):
    """The exit code, standard output and standard error of one command."""
    argv = ["graphlab", *map(str, arguments)]
    quiet = mock.patch.object(progress, "_in_logs", False)
    with mock.patch("sys.argv", argv), quiet, pytest.raises(SystemExit) as caught:
        main()
    return caught.value.code or 0, *capsys.readouterr()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "mes modèles 模型"
    folder.mkdir()
    monkeypatch.chdir(folder)
    gl.save(gl.examples.mlp(), "mlp.onnx")
    Path("rules.py").write_text(RULES)
    return lambda *arguments: graphlab(capsys, *arguments)


def test_the_demo_says_what_it_did_and_where_it_is(run):
    code, out, _ = run("demo")
    result = op_counts(gl.load("graphlab-demo/resnet.optimized.onnx"))
    assert code == 0 and not result["BatchNormalization"] and result["Gemm"] == 1
    steps = len(list(Path("graphlab-demo/steps").glob("*.svg")))
    assert f"{steps} steps" in out and "fold_batch_norm" in out
    assert str(Path("graphlab-demo/report.html")) in out
    assert "fold_batch_norm" in Path("graphlab-demo/report.html").read_text(encoding="utf-8")


def test_optimize_saves_verifies_and_draws(run):
    code, out, _ = run("optimize", "mlp.onnx", "-o", "out/a.onnx", "--verify", "--steps", "steps")
    assert code == 0 and "verified" in out.lower() and "not verified" not in out.lower()
    assert op_counts(gl.load("out/a.onnx")) == {"Gemm": 3, "Relu": 2}
    assert len(list(Path("steps").iterdir())) == 3


def test_passes_take_options_and_rules_come_from_files(run):
    options = ["--rules", "rules.py", "-p", "as_max", "-p", "partition(supported={'Max'})"]
    assert run("optimize", "mlp.onnx", "-o", "a.onnx", *options)[0] == 0
    result = gl.load("a.onnx")
    assert op_counts(result)["Add"] == 3 and result.graph["functions"]


def test_a_rule_that_never_applied_is_explained(run):
    out = run("optimize", "mlp.onnx", "-o", "a.onnx", "--rules", "rules.py", "-p", "near")[1]
    assert "note: near never applied: " in out and "where the pattern has" in out


def test_a_wrong_rule_is_named_and_nothing_is_saved(run):
    code, out, _ = run("optimize", "mlp.onnx", "-o", "a.onnx", "--rules", "rules.py", "--verify")
    assert code == 1 and out.count("wrong") > 1  # in the counts, and in the verdict
    assert not Path("a.onnx").exists()


def test_diff_and_verify_exit_with_1_on_a_difference(run):
    run("optimize", "mlp.onnx", "-o", "right.onnx")
    run("optimize", "mlp.onnx", "-o", "wrong.onnx", "--rules", "rules.py", "-p", "wrong")
    assert run("diff", "mlp.onnx", "mlp.onnx")[0] == 0
    assert run("diff", "mlp.onnx", "right.onnx", "-o", "diff.svg")[0] == 1
    assert "Gemm" in Path("diff.svg").read_text(encoding="utf-8")
    assert run("verify", "mlp.onnx", "right.onnx")[0] == 0
    assert run("verify", "mlp.onnx", "wrong.onnx")[0] == 1


def test_explain_says_and_draws_why(run):
    code, out, _ = run("explain", "mlp.onnx", "rules.py:near", "-o", "miss.svg")
    assert code == 0 and "where the pattern has" in out
    assert "MatMul" in Path("miss.svg").read_text(encoding="utf-8")
    assert "gemm: 3 matches" in run("explain", "mlp.onnx", "gemm")[1]


def test_show_stats_draw_and_passes(run):
    assert "= MatMul(x, fc1.weight)" in run("show", "mlp.onnx")[1]
    assert json.loads(run("stats", "mlp.onnx", "--json", "--dim", "N=2")[1])["parameters"] == 484
    for options in ([], ["--vars", "--unfold"], ["--around", "relu1", "--radius", "1"],
                    ["--between", "relu1", "relu2"], ["--color-by", "flops"]):  # fmt: skip
        assert run("draw", "mlp.onnx", "-o", "mlp.dot", *options)[0] == 0
        assert "MatMul" in Path("mlp.dot").read_text(encoding="utf-8")
    listed = run("passes")[1]
    assert all(name in listed for name in (*dir(gl.passes), "fold_batch_norm", "min_size"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["show", "absent.onnx"], "absent.onnx"),
        (["show", "rules.py"], "rules.py"),
        (["optimize", "mlp.onnx", "-o", "a.pdmodel"], "a.pdmodel"),
        (["optimize", "mlp.onnx", "-o", "mlp.onnx/a.onnx"], "mlp.onnx"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "-p", "dec"], "did you mean 'dce'"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "-p", "layout(fast)"], "write it like"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "--rules", "absent.py"], "absent.py"),
        (["explain", "mlp.onnx", "rules.py:nera"], "did you mean 'near'"),
        (["draw", "mlp.onnx", "-o", "a.docx"], "a.docx"),
        (["stats", "mlp.onnx", "--dim", "N"], "NAME=SIZE"),
        (["stats", "mlp.onnx", "--dim", "N=two"], "whole number, not 'two'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, arguments, words):
    before = sorted(Path().iterdir())
    code, _, errors = run(*arguments)
    assert code == 2 and errors.count("\n") == 1 and words in errors
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("command", ["verify", "compare"])
def test_a_negative_seed_is_refused(run, command):
    code, _, errors = run(command, "mlp.onnx", "mlp.onnx", "--seed", "-1")
    assert code == 2 and "--seed" in errors


def test_a_tolerance_must_be_a_number(run):
    code, _, errors = run("verify", "mlp.onnx", "mlp.onnx", "--tolerance", "nan")
    assert code == 2 and "--tolerance" in errors


def test_help_explains_the_arguments(run):
    code, out, _ = run("explain", "-h")
    assert code == 0 and out.count("A built-in rule's name") == 1


def test_a_models_text_stays_text_in_a_terminal(run):
    model = onnx.load("mlp.onnx")
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type = "[red]\x1b[2JRelu"
    onnx.save(model, "hostile.onnx")
    for command in ("show", "stats"):
        out = run(command, "hostile.onnx")[1]
        assert "[red]" in out and "\x1b" not in out


def test_an_interrupt_leaves_the_input_and_an_earlier_output_alone(run):
    Path("stop.py").write_text(
        "import signal\nimport graphlab as gl\n"
        "rule = gl.Rule('stop', lambda x: gl.op.Relu(x),"
        " lambda x: signal.raise_signal(signal.SIGINT))"
    )
    before = Path("mlp.onnx").read_bytes()
    command = [
        "optimize",
        "mlp.onnx",
        "-o",
        "mlp.onnx",
        "-p",
        "gemm",
        "-p",
        "stop",
        "--rules",
        "stop.py",
    ]
    done = subprocess.run([sys.executable, "-m", "graphlab", *command], capture_output=True)
    assert done.returncode == 130 and b"Traceback" not in done.stderr
    assert Path("mlp.onnx").read_bytes() == before


def test_long_work_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "_in_logs", True)
    asked = threading.Event()
    with progress.working(lambda: asked.set() or "folding"):
        assert asked.wait(30)
    assert capsys.readouterr().err.startswith("folding ... ")


def test_starting_imports_nothing_heavy():
    code = "import sys, graphlab.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"networkx", "numpy", "onnx", "matplotlib", "pydantic"} & set(loaded)
