"""How the time of each feature grows from 10,000 to 100,000 ops."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import graphlab as gl
from benchmarks.paddle_rule import add_chains
from benchmarks.timing import Table, amount, apart, best
from benchmarks.workloads import WORKLOADS, graphlab_rules

Prepare = Callable[[Any, Path], Callable[[], Any]]


def _applying(*passes: Any) -> Prepare:
    return lambda graph, _: partial(gl.apply, graph, *passes)


def _loading(name: str) -> Prepare:
    def prepare(graph: Any, folder: Path) -> Callable[[], Any]:
        if not (folder / name).exists():
            gl.save(graph, folder / name)
        return partial(gl.load, folder / name)

    return prepare


def _files(name: str) -> dict[str, Prepare]:
    suffix = Path(name).suffix
    return {
        f"save {suffix}": lambda graph, folder: partial(gl.save, graph, folder / name),
        f"load {suffix}": _loading(name),
    }


def _jobs(shape: str) -> dict[str, Prepare]:
    if shape in ("paddle", "pir"):
        name = "model.pdmodel" if shape == "paddle" else "model.json"
        return _files(name) | {"`optimize`": _applying("optimize")}
    partition = gl.passes.partition(supported={"Add", "MatMul", "Mul", "Transpose"})
    names = ("dce", "cse", "fold", "simplify", "fuse", "layout", "optimize")
    return {
        **{f"`{name}`": _applying(name) for name in names},
        "`partition`": _applying(partition),
        "`inline`": lambda g, _: partial(gl.apply, gl.apply(g, partition).result, "inline"),
        "rules that never match": _applying(graphlab_rules("many") + graphlab_rules("gelu")),
        "`explain`": lambda graph, _: partial(gl.explain, graph, graphlab_rules("gemm")),
        "`diff`": lambda g, _: partial(gl.diff, g, gl.apply(g, "simplify", "fuse").result),
        "`stats`": lambda graph, _: partial(gl.stats, graph),
        "`check`": lambda graph, _: partial(gl.check, graph),
        **_files("model.onnx"),
        **_files("model.gl"),
    }


SHAPES = {
    "gemm": "a deep chain",
    "hub": "50,000 readers",
    "untidy": "transposes and twins",
    "paddle": "Paddle legacy",
    "pir": "Paddle PIR",
}


def _times(shape: str, size: int) -> dict[str, float]:
    graph = gl.load(WORKLOADS[shape](size)) if shape in WORKLOADS else add_chains(shape, size)
    with TemporaryDirectory() as scratch:
        return {
            name: best(partial(prepare, graph, Path(scratch)), 3 if size < 50_000 else 1)[0]
            for name, prepare in _jobs(shape).items()
        }


def measure() -> Table:
    """For each feature, the shape of graph on which it grows most."""
    worst: dict[str, tuple[float, str, float, float]] = {}
    for shape, label in SHAPES.items():
        small, large = apart(_times, shape, 10_000), apart(_times, shape, 100_000)
        for name in small:
            found = large[name] / small[name], label, small[name], large[name]
            worst[name] = max(found, worst.get(name, found))
            print(f"  {label}: {name} {amount(small[name])}, {amount(large[name])}", flush=True)
    rows: Table = [("Work", "Worst on", "10k ops", "100k ops", "Growth")]
    for name, (growth, label, *times) in worst.items():
        rows.append((name, label, *map(amount, times), f"{growth:.1f}×"))
    return rows
