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
from graphlab.cli.terminal import table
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
        (["draw", "mlp.onnx", "-o", "a.svg", "--depth", "2"], "--depth goes with --view arch"),
        (["draw", "mlp.onnx", "-o", "a.svg", "--view=architecture", "--unfold"], "--view ops"),
        (["draw", "mlp.onnx", "-o", "a.svg", "--radius", "0"], "--radius goes with --around"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "--report", "r.pdf"], "name it .html"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "-p", "rules.py"], "--rules rules.py"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "-p", "dce, fold"], "-p dce -p fold"),
        (["optimize", "mlp.onnx", "-o", "a.onnx", "--rules", "."], "it is a folder"),
        (["stats", "mlp.onnx", "--dim", "N"], "NAME=SIZE"),
        (["stats", "mlp.onnx", "--dim", "N=two"], "whole number, not 'two'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, arguments, words):
    before = sorted(Path().iterdir())
    code, _, errors = run(*arguments)
    assert code == 2 and errors.count("\n") == 1 and words in errors
    assert sorted(Path().iterdir()) == before


def test_another_format_is_refused_before_the_work(run):
    code, out, errors = run("optimize", "mlp.onnx", "-o", "a.pt2")
    assert (code, out) == (2, "") and "does not convert" in errors


@pytest.mark.parametrize(
    ("name", "encoding", "code", "words"),
    [
        ("saved.py", "utf-8-sig", 0, ""),
        ("saved.py", "utf-16", 2, "save the file as UTF-8"),
        ("saved.py.txt", "utf-8", 2, "must end in .py"),
    ],
)
def test_rules_saved_by_windows(run, name, encoding, code, words):
    Path(name).write_text(RULES, encoding, newline="\r\n")
    answer = run("optimize", "mlp.onnx", "-o", "a.onnx", "--rules", name, "-p", "as_max")
    assert answer[0] == code and words in answer[2]


@pytest.mark.parametrize(
    "command",
    [
        "draw -o",
        "explain gemm -o",
        "diff mlp.onnx -o",
        "verify mlp.onnx -o",
        "compare mlp.onnx -o",
        "compare mlp.onnx --chart",
        "profile --chart",
    ],
)
def test_a_bad_name_for_a_picture_is_refused_before_the_work(run, command):
    name, *rest = command.split()
    with mock.patch.object(gl, "load", side_effect=AssertionError):
        code, _, error = run(name, "mlp.onnx", *rest, "out.txt")
    assert code == 2 and error.startswith("graphlab: cannot write out.txt: ")


@pytest.mark.parametrize("name", ["out", "out.txt", "out.pdmodel"])
@pytest.mark.parametrize("command", ["optimize", "edit --dim N=2"])
def test_a_bad_name_for_a_model_is_refused_before_the_work(run, command, name):
    with mock.patch.multiple(gl, apply=None, set_shapes=None):
        code, _, error = run(*command.split(), "mlp.onnx", "-o", name)
    assert code == 2 and error.startswith(f"graphlab: cannot save {name}: ")


def test_shown_text_opens_again_whatever_the_locale(run, monkeypatch):
    gl.save(gl.parse("input größe: float32[2]\n模型 = Relu(größe)"), "named.onnx")
    with open("shown.gl", "w", encoding="cp1252") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        run("show", "named.onnx", "--full")
    assert gl.to_text(gl.load("shown.gl")) == gl.to_text(gl.load("named.onnx"))


def test_a_misspelt_replacement_is_named_once(run):
    Path("typo.py").write_text(RULES.replace("op.Max", "op.Maxx"))
    out = run("optimize", "mlp.onnx", "-o", "a.onnx", "--rules", "typo.py", "-p", "as_max")[1]
    assert out.count("did you mean 'Max'") == 1 and "as_max never applied" in out


def test_a_diff_with_a_picture_prints_only_its_start(run):
    gl.save(model := gl.examples.resnet(), "a.onnx")
    gl.save(gl.apply(model, "optimize").result, "b.onnx")
    whole = run("diff", "a.onnx", "b.onnx")[1].splitlines()
    *start, more, _ = run("diff", "a.onnx", "b.onnx", "-o", "diff.dot")[1].splitlines()
    assert start == whole[:12] and more == f"and {len(whole) - 12} more lines without -o"


def test_the_help_cuts_no_sentence(run):
    commands = run("--help")[1].partition("Commands:")[2]
    assert "..." not in commands and "whether they break any." in " ".join(commands.split())


def test_a_terminal_gets_descriptions_wrapped_in_their_column(monkeypatch):
    rows = [("1", "dce", "word " * 8 + "end")]
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stdout", mock.Mock(isatty=lambda: True))
    assert table(rows) == "  1  dce  word word word word word word\n          word word end"
    monkeypatch.setattr("sys.stdout", mock.Mock(isatty=lambda: False))
    assert "\n" not in table(rows)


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
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job ignores it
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
