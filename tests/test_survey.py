"""Passes over many models: each fault costs one row, and a second run goes on from the first."""

import csv
import json
import os
import signal
import threading
import time
import tracemalloc
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import pytest

import graphlab as gl
from graphlab import op
from graphlab._support.child import Child
from graphlab.zoo import output
from graphlab.zoo.journal import Journal
from graphlab.zoo.rows import Row, stamps
from graphlab.zoo.survey import ABANDONED, examined
from graphlab.zoo.totals import Totals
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


def test_a_misspelt_rule_is_no_success(zoo, capsys):
    Path("rules.py").write_text(RULES.replace("Abs", "Abss"))
    code, printed, _ = graphlab(capsys, "survey", "zoo", "--rules", "rules.py")
    assert code == 2 and "drop never applied: there is no 'Abss'; did you mean 'Abs'?" in printed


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


def test_a_models_text_stays_text(tmp_path):
    row = Row(Path("=cmd|'x'!A1"), {"@rule": 1}, error="<script>alert(1)</script>")
    with closing(Journal(tmp_path / "rows.jsonl", "job", [row.path])) as journal:
        journal.add(row)
        output.write_csv(tmp_path / "rows.csv", [row], Totals([row]))
        output.write_page(tmp_path / "page.html", journal, Totals([row]))
    header, line = csv.reader((tmp_path / "rows.csv").read_text().splitlines())
    assert (header[-1], line[0]) == ("'@rule", "'=cmd|'x'!A1")
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_no_row_is_kept_for_the_outputs(tmp_path):
    models, picture = [Path(f"{number}.onnx") for number in range(200)], "x" * 100_000
    tracemalloc.start()
    try:
        with closing(Journal(tmp_path / "rows.jsonl", "job", models)) as journal:
            for model in models:
                journal.add(Row(model, ok=False, picture=f"{picture}{model}"))
            output.write_page(tmp_path / "page.html", journal, Totals(journal.rows()))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * len(picture)
    assert (tmp_path / "page.html").read_text().count("<img") == len(models)


@pytest.mark.parametrize("threads", [2, 100])
def test_an_executor_gets_enough_tasks_and_few_more(threads, monkeypatch):
    """The first model waits for the last, and some in between for all the other threads."""
    count, last_came, all_busy = 2000, threading.Event(), threading.Barrier(threads - 1)

    def ask(self, request, seconds):
        number = int(request[0].stem)
        if number == 0:
            assert last_came.wait(60)
        elif number == count - 1:
            last_came.set()
        elif 1000 <= number < 1000 + all_busy.parties:
            all_busy.wait(60)
        time.sleep(0.001)
        return Row(request[0])

    class Counting(ThreadPoolExecutor):
        submitted = 0

        def submit(self, *arguments):
            self.submitted += 1
            return super().submit(*arguments)

    monkeypatch.setattr(Child, "ask", ask)
    models = [Path(f"{number}.onnx") for number in range(count)]
    with Counting(threads) as pool:
        for done, row in enumerate(examined(models, [], False, pool, 60)):
            assert row.error is None and pool.submitted - done <= max(32, 4 * threads)


@pytest.mark.parametrize("accepted", [3, 32])
def test_a_lost_cluster_ends_the_run(accepted, monkeypatch):
    class Lost(Executor):
        """As Dask's does, it takes tasks while it looks for its scheduler, and never ends them."""

        tickets = iter(range(accepted))

        def submit(self, *arguments):
            if next(self.tickets, None) is None:
                raise RuntimeError("the client is closed")
            return Future()

    monkeypatch.setattr("graphlab.zoo.survey._SILENCE", 0.01)
    rows = gl.survey([f"{number}.onnx" for number in range(50)], executor=Lost())
    assert [row.error.startswith(ABANDONED) for row in rows] == [True] * 50


@pytest.mark.parametrize("change", ["weights turn up", "another folder", "an edited line"])
def test_a_row_that_may_not_hold_is_not_taken_over(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("."), m=(8, "Abs(x)"))
    model, file = Path("m.onnx"), tmp_path / "rows.jsonl"

    def missing():
        with closing(Journal(file, "job", [model])) as journal:
            return journal.missing()

    with closing(Journal(file, "job", [model])) as journal:
        journal.add(Row(model, files=stamps([model, "m.data"])))
    assert missing() == []
    if change == "weights turn up":
        Path("m.data").touch()
    elif change == "another folder":
        write(Path("other"), m=(4, "x"))
        monkeypatch.chdir("other")
    else:
        file.write_text(file.read_text().replace('"counts": {}', '"counts": null'))
    assert missing() == [model]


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
