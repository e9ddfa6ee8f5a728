"""Loading and saving a large ONNX file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from benchmarks.timing import Comparison, apart, best, peak_megabytes, same_work
from benchmarks.workloads import WORKLOADS


def _peak(tool: str, source: Path, target: Path) -> float:
    module = import_module(tool)
    module.save(module.load(source), target)
    return peak_megabytes()


def _seconds(tool: str, source: Path, target: Path) -> tuple[float, float]:
    module = import_module(tool)
    loading, _ = best(lambda: partial(module.load, source))
    saving, _ = best(lambda: partial(module.save, module.load(source), target))
    return loading, saving


def _contents(path: Path) -> list[object]:
    graph = onnx.load(path).graph
    nodes = [(n.name, n.op_type, list(n.input), list(n.output)) for n in graph.node]
    return [nodes, {weight.name: weight.raw_data for weight in graph.initializer}]


def measure() -> Iterator[Comparison]:
    with TemporaryDirectory() as scratch:
        source, figures = Path(scratch, "model.onnx"), []
        onnx.save(WORKLOADS["gemm"](100_000), source)
        for tool in ("graphlab", "onnx_ir"):
            target = Path(scratch, f"{tool}.onnx")
            figures.append(
                (*apart(_seconds, tool, source, target), apart(_peak, tool, source, target))
            )
            same_work(f"{tool}'s save", saved=_contents(target) == _contents(source), expected=True)
    load, save, memory = zip(*figures)
    yield Comparison("Load, 100k ops", load[0], "onnx-ir", load[1])
    yield Comparison("Save, 100k ops", save[0], "onnx-ir", save[1])
    yield Comparison("Peak memory of both", memory[0], "onnx-ir", memory[1], "MB")
