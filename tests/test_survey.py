"""Passes over many models: each fault costs one row, and a second run goes on from the first."""

import csv
import json
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import pytest

import graphlab as gl
from graphlab import op
from graphlab.zoo import output
from graphlab.zoo.rows import Row
from tests.test_cli import graphlab

RULES = """import graphlab as gl
from graphlab import op
drop = gl.Rule("drop", lambda x: op.Abs(x), lambda x: x, where=lambda x: x.rank == 1)
"""


def write(folder, **bodies):
    for name, (shape, body) in bodies.items():
        gl.save(gl.parse(f"input x: float32[{shape}]\ny = Neg({body})"), folder / f"{name}.onnx")


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("zoo"), right=(8, "Abs(Relu(x))"), wrong=(8, "Abs(x)"), near=("2, 4", "Abs(x)"))
    gl.save(gl.parse("dialect pir\ninput x: float32[2]\ny = relu(x)"), "zoo/inner/m.json")
    Path("zoo/damaged.onnx").write_bytes(b"\x08\x07:\xff")
    Path("zoo/config.json").write_text("{}")
    Path("rules.py").write_text(RULES)


def test_the_command_reports_writes_and_goes_on(zoo, capsys):
    command = "survey", "zoo", "--rules", "rules.py", "--verify"
    code, printed, _ = graphlab(capsys, *command)
    assert code == 1 and "5 models: 2 changed" in printed
    with open("graphlab-survey/rows.csv", encoding="utf-8", newline="") as file:
        rows = {Path(row["path"]).stem: row for row in csv.DictReader(file)}
    assert rows.pop("m")["near misses"] == "0"  # that PIR calls it `abs` is no near miss
    found = {n: (r["status"], r["drop"], r["near misses"]) for n, r in rows.items()}
    assert found == {
        "damaged": ("error", "0", "0"),
        "near": ("verified", "0", "1"),
        "right": ("verified", "1", "0"),
        "wrong": ("wrong", "1", "0"),
    }
    page = Path("graphlab-survey/survey.html").read_text("utf-8")
    assert page.count("<img") == 1 and 'href="#wrong-0"' in page and 'id="wrong-0"' in page
    totals = "".join(f"<td>{cell}</td>" for cell in ("drop", "2 models", 2, "1 model", 1))
    assert f'{totals}<td><a class="wrong">1 model' in page

    journal = Path("graphlab-survey/rows.jsonl")
    journal.write_text(journal.read_text() + '{"path": "cut sh')
    write(Path("zoo"), wrong=(8, "Abs(Exp(x))"))
    code, printed, _ = graphlab(capsys, *command)
    settled = 2 + (find_spec("paddle") is not None)  # a row that is not verified is tried again
    assert code == 0 and f"{settled} of 5 rows are taken over" in printed
    assert len([json.loads(line) for line in journal.read_text().splitlines()]) == 5

    Path("rules.py").write_text(RULES.replace("== 1", "== 2"))
    code, printed, _ = graphlab(capsys, *command)
    assert code == 1 and "taken over" not in printed


def test_a_crash_and_a_timeout_cost_one_row_each(tmp_path):
    def where(x):
        print("this must not reach the answers")
        if x.shape[0] == 1:
            os._exit(7)
        time.sleep(600 * (x.shape[0] == 2))
        return True

    write(tmp_path, a=(1, "Abs(x)"), b=(2, "Abs(x)"), c=(3, "Abs(x)"))
    rule = gl.Rule("drop", lambda x: op.Abs(x), lambda x: x, where=where)
    good, crashed, missing = gl.survey([tmp_path / f"{n}.onnx" for n in "cad"], rule)
    assert (good.counts, good.ok, good.error) == ({"drop": 1}, None, None)
    assert "exit code 7" in crashed.error and "d.onnx" in missing.error
    assert "more than 2 s" in gl.survey(tmp_path / "b.onnx", rule, timeout=2)[0].error


@pytest.mark.parametrize("arguments", [{"paths": gl.examples.mlp()}, {"paths": ".", "timeout": 0}])
def test_bad_arguments_are_refused(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gl.GraphlabError, match=r"paths of models|positive"):
        gl.survey(**arguments)


def test_a_worker_that_lasts_sees_a_changed_module(tmp_path, monkeypatch):
    def where(x):
        import survey_limit

        return survey_limit.FIRES

    write(tmp_path, a=(1, "Abs(x)"))
    monkeypatch.syspath_prepend(tmp_path)
    rule, counts = gl.Rule("drop", lambda x: op.Abs(x), lambda x: x, where=where), []
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for fires in (True, False):
            (tmp_path / "survey_limit.py").write_text(f"FIRES = {fires}")
            counts += [row.counts for row in gl.survey(tmp_path, rule, executor=pool)]
    assert counts == [{"drop": 1}, {}]


def test_a_models_text_stays_text():
    rows = [Row(Path("=cmd|'x'!A1"), {"@rule": 1}, error="<script>alert(1)</script>")]
    header, line = csv.reader(output.csv_text(rows).splitlines())
    assert (header[-1], line[0]) == ("'@rule", "'=cmd|'x'!A1")
    assert "<script>" not in output.page(rows)


@pytest.mark.skipif(os.name != "posix", reason="it kills a worker by a signal")
def test_a_dask_cluster_outlasts_a_killed_worker(tmp_path, monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    write(Path("zoo"), **{f"m{n}": (n, "Abs(Relu(x))") for n in range(1, 9)})
    # The rule kills the Dask worker that started its process, once.
    Path("rules.py").write_text(
        RULES.replace("x.rank == 1", "kill(x)")
        + f"""import os
def kill(x):
    if x.shape[0] == 4 and not os.path.exists({str(tmp_path / "killed")!r}):
        open({str(tmp_path / "killed")!r}, "w").close()
        os.kill(os.getppid(), {int(signal.SIGKILL)})
    return True
"""
    )
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        where = "--scheduler", cluster.scheduler_address
        code, printed, _ = graphlab(capsys, "survey", "zoo", "--rules", "rules.py", *where)
    assert code == 0 and "8 models: 8 changed." in printed
    assert Path("killed").exists()
