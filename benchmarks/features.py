"""The work whose growth `scaling` measures at a few thousand ops, and graphs of awkward shapes."""

from __future__ import annotations

import gc
import resource
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
from click.testing import CliRunner
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output

import graphlab as gl
from graphlab.cli import app

Job = Callable[[], object]


def seconds_in_all(job: Job) -> float:
    """The CPU time of a job and of the processes that it starts."""

    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    gc.collect()
    start = used()
    job()
    return used() - start


def _onnx(lines: list[str], inputs: str = "", functions: Sequence[str] = ()) -> Any:
    """A model from `x0` to `x{len(lines)}`, of which `x1` is the first inner value."""
    head = '<ir_version: 8, opset_import: ["": 17, "local": 1]>'
    ends = f"(float[2,4] x0{inputs}) => (float[2,?] x{len(lines)})"
    weights = "<float[4,4] w = {1,0,0,0, 0,1,0,0, 0,0,0,1, 0,0,1,0}, float[4] b = {1,0,-1,0}>"
    text = " ".join([head, "g", ends, weights, "{", *lines, "}", *functions])
    return gl.load(onnx.parser.parse_model(text))


def _layer(source: str, result: str) -> str:
    """Four ops, of which `optimize` leaves two."""
    return (
        f"m{result} = MatMul({source}, w) a{result} = Add(m{result}, b) "
        f"i{result} = Identity(a{result}) {result} = Tanh(i{result})"
    )


def chain(size: int) -> Any:
    return _onnx([_layer(f"x{i}", f"x{i + 1}") for i in range(size // 4)])


def fan_in(size: int) -> Any:
    count = size // 2
    parts = (f"a{i} = LeakyRelu<alpha={i}.5>(x1) p{i} = Identity(a{i})" for i in range(count))
    joined = f"x2 = Concat<axis=1>({', '.join(f'p{i}' for i in range(count))})"
    return _onnx([_layer("x0", "x1"), " ".join([*parts, joined])])


def blocks(size: int) -> Any:
    def line(i: int) -> str:
        then = f"then () => (float[?,?] t{i}) {{ u{i} = Identity(y{i}) t{i} = Relu(u{i}) }}"
        other = f"else () => (float[?,?] e{i}) {{ e{i} = Neg(y{i}) }}"
        choice = f"x{i + 1} = If(c) <then_branch = {then}, else_branch = {other}>"
        return f"{_layer(f'x{i}', f'y{i}')} {choice}"

    return _onnx([line(i) for i in range(size // 8)], ", bool c")


def functions(size: int) -> Any:
    head, count = '<domain: "local", opset_import: ["": 17]>', size // 9
    defined = [f"{head} F{i} (x, w, b) => (y) {{ {_layer('x', 'y')} }}" for i in range(count)]
    calls = (f"{_layer(f'x{i}', f'y{i}')} x{i + 1} = local.F{i}(y{i}, w, b)" for i in range(count))
    return _onnx(list(calls), "", defined)


def torch_chain(size: int) -> Any:
    return _torch([f"x{i + 1}: float32[2, 4] = aten.tanh.default(self=x{i})" for i in range(size)])


def torch_fan_in(size: int) -> Any:
    parts = [f"p{i}: float32[2, 4] = aten.tanh.default(self=x0)" for i in range(size)]
    names = ", ".join(f"p{i}" for i in range(size))
    return _torch([*parts, f"y: float32[{2 * size}, 4] = aten.cat.default(tensors=[{names}])"])


def torch_blocks(size: int) -> Any:
    arguments = '[{"input": 0}, {block: "then"}, {block: "other"}, [{"input": 1}]]'
    body = (
        "    input x: float32[2, 4]\n    y: float32[2, 4] = aten.neg.default(self=x)\n    output y"
    )
    return _torch(
        [
            f"a{i}: float32[2, 4] = aten.sin.default(self=x{i})\n"
            f"b{i}: float32[2, 4] = aten.cos.default(self=a{i})\n"
            f"x{i + 1}: float32[2, 4] = higher_order.cond(input=[c, b{i}], args={arguments})\n"
            f"  then:\n{body}\n  other:\n{body}"
            for i in range(size // 5)
        ]
    )


def _torch(lines: list[str]) -> Any:
    last = [line for line in lines[-1].splitlines() if not line.startswith(" ")][-1]
    output = f"output {last.partition(':')[0]}"
    return gl.parse(
        "\n".join(["dialect torch", "input x0: float32[2, 4], c: bool[]", *lines, output])
    )


def _command(*arguments: object) -> None:
    """In this process, as the time that Python takes to start would hide any growth."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise SystemExit(f"graphlab {arguments[0]} failed: {result.output}")


def _survey_afresh(model: Path) -> None:
    with TemporaryDirectory() as rows:  # or it would take over the row of the last run
        _command("survey", model, "--verify", "-o", rows)


def _cell(job: Job) -> None:
    InteractiveShell.instance()
    with capture_output():
        display(job())


def _explored(graph: Any) -> Any:
    explorer = gl.explore(graph)
    explorer.apply(explorer.matches[0])
    explorer.script()
    return explorer


def jobs(graph: Any, folder: Path) -> dict[str, Job]:
    """Each feature through the API, a notebook cell that shows its result, and the command line."""
    trace = gl.apply(graph, "optimize")
    first, second, picture = folder / "a.onnx", folder / "b.onnx", folder / "figure.svg"
    inner = f"x{int(graph.nodes[graph.graph['outputs'][0]]['name'][1:]) - 1}"  # the last but one
    gl.save(graph, first)
    gl.save(trace.result, second)
    shown: dict[str, Job] = {
        "`verify`": lambda: gl.verify(gl.apply(graph, "optimize")),
        "`compare`": partial(gl.compare, graph, trace.result),
        "`profile`": partial(gl.profile, graph, runs=3),
        "`motifs`": partial(gl.motifs, graph),
        "`explore`": partial(_explored, graph),
        "`opset`": partial(gl.apply, graph, gl.passes.opset(23)),
        "`rename`": partial(gl.rename, graph, {"x1": "hidden"}),
    }
    unshown: dict[str, Job] = {  # a program is shown as after `rename`, and rows as a list
        "`set_shapes`": partial(gl.set_shapes, graph, {"x0": ("N", 4)}),
        "`extract`": partial(gl.extract, graph, outputs=[inner]),
        "`expose`": partial(gl.expose, graph, ["x1"]),
        "`survey`": partial(gl.survey, first, verify=True),
    }
    edits = "--shape", "x0=N,4", "--expose", "x1", "--rename", "x1=hidden"
    commands = {
        "`verify`": ("verify", first, second),
        "`compare`": ("compare", first, second, "-o", picture),
        "`profile`": ("profile", first, "--runs", 3, "-o", picture),
        "`motifs`": ("motifs", first),
        "the architecture view": ("draw", first, "--view", "architecture", "-o", picture),
        "`opset`": ("optimize", first, "--opset", 23, "-o", folder / "c.onnx"),
        "`edit`": ("edit", first, *edits, "-o", folder / "c.onnx"),
    }
    return {
        **shown,
        **unshown,
        "`report`": partial(trace.report, folder / "report.html"),
        "the architecture view": partial(gl.draw, graph, picture, view="architecture"),
        **{f"{name}, notebook": partial(_cell, job) for name, job in shown.items()},
        "the architecture view, notebook": partial(_cell, graph.view),
        **{f"{name}, command": partial(_command, *line) for name, line in commands.items()},
        "`survey`, command": partial(_survey_afresh, first),
    }


def torch_jobs(graph: Any, folder: Path) -> dict[str, Job]:
    gl.save(graph, path := folder / "a.pt2")
    return {
        "save .pt2": partial(gl.save, graph, folder / "b.pt2"),
        "load .pt2": partial(gl.load, path),
        "load .pt2, notebook": partial(_cell, partial(gl.load, path)),
        "load and save .pt2, command": partial(_command, "optimize", path, "-o", folder / "c.pt2"),
    }
