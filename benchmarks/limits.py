"""The largest inputs, and the time to start."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

import graphlab as gl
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


def measure() -> Table:
    rows: Table = [("Work", "Measured")]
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
