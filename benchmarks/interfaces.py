"""What a user waits for, through the API, the command line and a notebook."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

import graphlab as gl
from benchmarks.exports import real_models
from benchmarks.timing import Table, amount, apart, best, command_seconds
from benchmarks.workloads import WORKLOADS


def _in_python(path: Path, folder: Path) -> dict[str, float]:
    graph = gl.load(path)
    trace = gl.apply(graph, "optimize")
    jobs = {
        "`gl.load`": partial(gl.load, path),
        "`gl.apply` of `optimize`": partial(gl.apply, graph, "optimize"),
        "`step.draw`": partial(trace[len(trace) // 2].draw, folder / "step.svg"),
        "`trace.report`": partial(trace.report, folder / "report.html"),
        "Notebook: show the program": graph._repr_mimebundle_,
        "Notebook: show the trace": trace._repr_mimebundle_,
    }
    return {name: best(lambda job=job: job, 1)[0] for name, job in jobs.items()}


def _in_a_shell(path: Path, folder: Path) -> dict[str, float]:
    commands = {
        "optimize": (path, "-o", folder / "out.onnx"),
        "draw": (path, "-o", folder / "model.svg"),
        "stats": (path,),
        "explain": (path, "gemm"),
    }
    run = partial(command_seconds, sys.executable, "-m", "graphlab", repeat=2)
    return {f"`graphlab {name}`": run(name, *arguments) for name, arguments in commands.items()}


def measure() -> Table:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = {"The demo's ResNet": folder / "resnet.onnx", **real_models()}
        gl.save(gl.examples.resnet(), folder / "resnet.onnx")
        onnx.save(WORKLOADS["gemm"](10_000), models.setdefault("10k ops", folder / "large.onnx"))
        columns = [apart(_in_python, p, folder) | _in_a_shell(p, folder) for p in models.values()]
    return [("", *models), *((name, *(amount(c[name]) for c in columns)) for name in columns[0])]
