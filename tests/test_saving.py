"""No save, picture or report costs a model its weights, in any format."""

import errno
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data

import graphlab as gl
from graphlab._support.open_files import Source
from tests.onnx_files.models import info, model_of, node, tensor
from tests.paddle_files.files import Legacy, Pir
from tests.test_cli import RULES, graphlab

SHAPE = (300, 300)  # too large to be read when its file is opened
with_weights_file = pytest.mark.parametrize("suffix", [".onnx", ".pdmodel", ".json"])
every_format = pytest.mark.parametrize("suffix", [".onnx", ".pdmodel", ".json", ".gl"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, number, location=None):
    """A model that has `number` both in the name of its weight and in its elements."""
    path, weight = Path(name), f"w{number}"
    array = np.full(SHAPE, number, np.float32)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".gl":
        gl.save(gl.parse(f"{weight} = const float32[300, 300] {number}\ny = Neg({weight})"), path)
    elif path.suffix in (".pdmodel", ".json"):
        file = Legacy() if path.suffix == ".pdmodel" else Pir()
        stored = file.weight(weight, array)
        file.fetch(weight if path.suffix == ".pdmodel" else stored).write(path.parent, path.stem)
    else:
        ops, weights = [node("Neg", [weight], ["y"])], [tensor(weight, array)]
        model = model_of(ops, [], [info("y", SHAPE)], weights)
        set_external_data(model.graph.initializer[0], location or f"{path.name}.data")
        onnx.save(model, path)
    return path


def make(suffix, number):
    return gl.load(write(f"source{number}/m{suffix}", number))


def number_in(model):
    graph = gl.load(model) if isinstance(model, str | Path) else model
    (data,) = (data for _, data in graph.nodes(data=True) if data.get("value") is not None)
    (number,) = np.unique(np.asarray(data["value"]))
    assert data["name"] == f"w{number:.0f}", "a model has another's weights"
    return number


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("kept", ["kept.onnx", "m.onnx.orig", "kept.textproto"])
def test_a_renamed_model_keeps_its_data_file(kept):
    write(kept, 1, location="m.onnx.data")
    for number in (2, 3):
        gl.save(make(".onnx", number), "m.onnx")
    assert (number_in(kept), number_in("m.onnx")) == (1, 3)
    assert sorted(map(str, Path().glob("*.data"))) == ["m.onnx.1.data", "m.onnx.data"]


def test_an_input_in_another_folder_keeps_its_data_file():
    Path("out").mkdir()
    graph = gl.load(write("in.onnx", 1, location="out/m.onnx.data"))
    before = contents()
    gl.save(gl.apply(graph, "fold").result, "out/m.onnx")
    assert before.items() < contents().items()


def test_a_model_does_not_replace_a_data_file():
    write("m.onnx", 1, location="weights.pb")
    with pytest.raises(gl.GraphlabError, match=r"m\.onnx takes its weights from weights\.pb"):
        gl.save(make(".onnx", 2), "weights.pb")
    assert number_in("m.onnx") == 1


@pytest.mark.parametrize(("old", "new"), [(".json", ".pdmodel"), (".pdmodel", ".json")])
def test_two_paddle_programs_share_only_equal_weights(old, new):
    write(f"m{old}", 1)
    with pytest.raises(gl.GraphlabError, match=r"takes its weights from m\.pdiparams"):
        gl.save(make(new, 2), f"m{new}")
    gl.save(make(new, 1), f"m{new}")
    assert number_in(f"m{old}") == number_in(f"m{new}") == 1


def test_the_files_of_paddle_1():
    write("m.pdmodel", 1).rename("model")
    os.rename("m.pdiparams", "params")
    graph = make(".pdmodel", 2)
    for name in ("model.pdmodel", "params"):
        with pytest.raises(gl.GraphlabError, match="another name"):
            gl.save(graph, name)
    assert number_in("model") == 1
    gl.save(graph, "model")
    assert number_in("model") == 2 and not Path("model.pdiparams").exists()


@every_format
def test_upper_case_suffixes(suffix):
    write(f"in/m{suffix}", 1)
    for path in list(Path("in").iterdir()):
        if path.suffix != ".data":
            path.rename(path.with_suffix(path.suffix.upper()))
    assert [number_in(name) for name in ("in", "in/m", f"in/m{suffix.upper()}")] == [1, 1, 1]
    gl.save(make(suffix, 2), f"in/m{suffix.upper()}")
    assert number_in("in") == 2


@every_format
def test_no_report_replaces_any_file_of_a_model(suffix):
    trace = gl.apply(gl.load(write(f"m{suffix}", 1)), "dce")
    before = contents()
    for number, path in enumerate(before):
        Path(f"{number}.html").symlink_to(path)
        for name in (path, f"{number}.html"):
            with pytest.raises(gl.GraphlabError, match="names a model"):
                trace.report(name)
    assert before.items() < contents().items()


def test_no_picture_replaces_a_model_or_weights_of_another_name():
    write("m.onnx", 1, location="weights").rename("m.svg")
    graph, before = gl.examples.mlp(), contents()
    for draw in (
        lambda: gl.draw(graph, "m.svg"),
        lambda: gl.draw(graph, "weights", format="svg"),
    ):
        with pytest.raises(gl.GraphlabError, match="cannot write"):
            draw()
    assert contents() == before
    for _ in range(2):
        gl.draw(graph, "picture", format="svg")


@pytest.mark.parametrize("report", ["m.onnx", "m.onnx.data", "out.onnx", "out.onnx.data"])
def test_the_command_line_refuses_such_a_report_before_it_writes(report, capsys):
    write("m.onnx", 1)
    before = contents()
    assert graphlab(capsys, "optimize", "m.onnx", "-o", "out.onnx", "--report", report)[0] == 2
    assert contents() == before


def test_explain_takes_an_upper_case_file(capsys):
    gl.save(gl.examples.mlp(), "m.onnx")
    Path("RULES.PY").write_text(RULES)
    code, out, _ = graphlab(capsys, "explain", "m.onnx", "RULES.PY")
    assert code == 0 and "near" in out


@pytest.mark.parametrize("buffering", [[], ["-u"]])
def test_a_closed_pipe_does_not_cost_the_save(buffering):
    write("m.onnx", 1)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, *buffering, "-m", "graphlab", "optimize", "m.onnx", "-p", "dce"]
    done = subprocess.run([*command, "-o", "out.onnx"], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 0 and number_in("out.onnx") == 1


@every_format
def test_a_read_only_file_is_refused(suffix):
    graph = make(suffix, 2)
    write(f"out/m{suffix}", 1)
    before = contents()
    for path in [*Path("out").iterdir(), *[Path("out")] * (os.name != "nt")]:
        path.chmod(0o555)
        with pytest.raises(gl.GraphlabError, match="read-only"):
            gl.save(graph, f"out/m{suffix}")
        path.chmod(0o755)
    assert contents() == before


@every_format
@pytest.mark.parametrize("folder", [".", "store"])
def test_a_link_is_written_through(suffix, folder):
    target, link = write(f"{folder}/v1{suffix}", 1), Path(f"latest{suffix}")
    link.symlink_to(target)
    for number in (2, 3):
        gl.save(make(suffix, number), link)
        assert link.is_symlink() and number_in(link) == number_in(target) == number


@with_weights_file
def test_saves_and_loads_at_once_never_mix(suffix):
    graphs, path = [make(suffix, 1), make(suffix, 2)], write(f"out/m{suffix}", 1)

    def work(graph):
        for _ in range(30):
            gl.save(graph, path)
            number_in(path)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, graphs * 2))
    assert len(os.listdir("out")) == 2


@with_weights_file
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_read_the_right_weights(suffix):
    graph = make(suffix, 1)

    def work():
        for _ in range(20):
            gl.save(graph, f"out{suffix}")
            number_in(f"out{suffix}")

    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]


@pytest.mark.skipif(not hasattr(os, "pread"), reason="there is no pread")
def test_a_short_read_is_continued_or_is_an_error(monkeypatch):
    Path("data").write_bytes(content := np.random.default_rng(0).bytes(1 << 20))
    source, pread = Source("data"), os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, at: pread(file, min(size, 1000), at))
    assert source.read(5, 9000) == content[5:9005]
    monkeypatch.setattr(os, "pread", lambda *_: b"")
    with pytest.raises(gl.GraphlabError, match="truncated"):
        source.read(5, 9000)


def refuse_to_move(monkeypatch, is_held):
    def move(origin, place, real=os.replace):
        if is_held(os.path.realpath(origin)) or is_held(os.path.realpath(place)):
            raise PermissionError(errno.EACCES, "Access is denied")
        real(origin, place)

    monkeypatch.setattr(os, "rename", move)
    monkeypatch.setattr(os, "replace", move)


@every_format
@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="open files cannot be listed")
def test_saving_over_an_open_model_as_on_windows(suffix, monkeypatch):
    path = write(f"m{suffix}", 1)
    graphs = [gl.load(path), gl.load(path)]
    monkeypatch.delattr(os, "pread")
    refuse_to_move(
        monkeypatch, lambda file: file in map(os.path.realpath, Path("/proc/self/fd").iterdir())
    )
    gl.save(make(suffix, 2), path)
    assert [number_in(model) for model in (path, *graphs)] == [2, 1, 1]
    gl.save(graphs[0], path)
    assert number_in(path) == 1


@with_weights_file
@pytest.mark.parametrize("held", [0, 1])
def test_a_file_that_another_program_holds_leaves_the_old_model(suffix, held, monkeypatch):
    graph, path = make(suffix, 2), write(f"out/m{suffix}", 1)
    before, file = contents(), sorted(Path("out").iterdir())[held].resolve()
    refuse_to_move(monkeypatch, lambda moved: moved == str(file))
    with pytest.raises(gl.GraphlabError, match="Access is denied"):
        gl.save(graph, path)
    assert contents() == before
