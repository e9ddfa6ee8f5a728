"""The largest inputs, and the time to start."""

from __future__ import annotations

import shutil
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import graphlab as gl
from benchmarks.features import seconds_in_all
from benchmarks.timing import (
    Table,
    amount,
    apart,
    command_seconds,
    peak_megabytes,
    same_work,
)
from benchmarks.workloads import WORKLOADS, graphlab_rules

WIDTH, LAYERS = 4096, 48  # 3.2 GB of float32


def _write_million(path: Path) -> None:
    onnx.save(WORKLOADS["gemm"](1_000_000), path)


def _write_heavy(path: Path) -> None:
    model = WORKLOADS["gemm"](3 * LAYERS)
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        value.type.tensor_type.shape.dim[1].dim_value = WIDTH
    with path.with_suffix(".data").open("wb") as data:
        for weight in model.graph.initializer:
            weight.dims[:] = [WIDTH] * len(weight.dims)
            weight.ClearField("raw_data")
            weight.data_location = weight.EXTERNAL
            place = {"location": path.with_suffix(".data").name, "offset": data.tell()}
            place["length"] = data.write(b"\x3c" * 4 * WIDTH ** len(weight.dims))
            for key, entry in place.items():
                weight.external_data.add(key=key, value=str(entry))
    path.write_bytes(model.SerializeToString())


def _round_trip(path: Path, draws: bool) -> tuple[float, float, int]:
    start = time.process_time()
    graph = gl.load(path)
    if draws:
        gl.draw(graph, path.with_suffix(".svg"))
    trace = gl.apply(graph, graphlab_rules("gemm"), inplace=True)
    gl.save(trace.result, path.with_name("result.onnx"))
    return time.process_time() - start, peak_megabytes(), len(trace)


def _write_inline(path: Path, width: int) -> None:
    """A model of 2,000 ops, with 650 MB of weights inside it at a width of 494."""
    model, random = WORKLOADS["gemm"](2000), np.random.default_rng(0)
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        value.type.tensor_type.shape.dim[1].dim_value = width
    for weight in model.graph.initializer:
        weight.dims[:] = [width] * len(weight.dims)
        weight.raw_data = random.random(tuple(weight.dims), np.float32).tobytes()
    path.write_bytes(model.SerializeToString())
    shutil.copy(path, path.with_suffix(".copy.onnx"))


def _weights_rows() -> Table:
    """Commands that need only the structure. `diff` has to compare the weights as well."""
    times: dict[str, list[float]] = {}
    with TemporaryDirectory() as scratch:
        for width in (494, 4):
            apart(_write_inline, path := Path(scratch, f"{width}.onnx"), width)
            others = {"draw": ["-o", path.with_suffix(".svg")], "stats": [], "show": []}
            for name, rest in (others | {"diff": [path.with_suffix(".copy.onnx")]}).items():
                command = sys.executable, "-m", "graphlab", name, path, *rest
                times.setdefault(name, []).append(command_seconds(*command, repeat=3))
    return [
        (
            f"`graphlab {name}` on 650 MB",
            f"{amount(full)}: {full / bare:.2f}× that with tiny weights",
        )
        for name, (full, bare) in times.items()
    ]


def _showing(work: str, path: Path) -> float:
    """The time of a trace's first picture, or of its report, once the imports are paid for."""
    draw = {"picture": lambda t: t[len(t) // 2].draw(path), "report": lambda t: t.report(path)}[
        work
    ]
    rules = graphlab_rules("gemm")
    draw(gl.apply(gl.load(WORKLOADS["gemm"](30)), rules))
    model = WORKLOADS["gemm"](100_000 if work == "picture" else 10_000)
    for node in model.graph.node[3000:] if work == "report" else ():
        node.op_type = node.op_type.replace("Add", "Sub")
    return seconds_in_all(partial(draw, gl.apply(gl.load(model), rules)))


def measure() -> Table:
    rows: Table = [("Work", "Measured")]
    with TemporaryDirectory() as scratch:
        for label, work, name in (
            ("`report` of 1,000 steps on 10k ops", "report", "report.html"),
            ("A trace's first picture at 100k ops", "picture", "step.svg"),
        ):
            rows.append(
                (label, amount(min(apart(_showing, work, Path(scratch, name)) for _ in range(2))))
            )
    rows += _weights_rows()
    for work, write, draws, steps in (
        ("A million ops: load, rewrite, save", _write_million, False, 333_334),
        ("3.2 GB of external weights: load, draw, rewrite, save", _write_heavy, True, LAYERS),
    ):
        with TemporaryDirectory() as scratch:
            apart(write, path := Path(scratch, "model.onnx"))
            seconds, peak, made = apart(_round_trip, path, draws)
        same_work(work, steps=made, expected=steps)
        measured = f"{amount(peak, 'MB')} in {amount(seconds)}"
        rows.append((work, measured))
    for work, arguments in (
        ("`import networkx`, for scale", ("-c", "import networkx")),
        ("`import graphlab`", ("-c", "import graphlab")),
        ("`graphlab --help`", ("-m", "graphlab", "--help")),
    ):
        rows.append((work, amount(command_seconds(sys.executable, *arguments))))
    return rows
