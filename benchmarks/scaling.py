"""How the time of each feature grows with ten times the ops."""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import graphlab as gl
from benchmarks import features
from benchmarks.features import seconds_in_all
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


# From the second size on, a notebook shows every one of these programs as its architecture.
CORE_SIZE, FEATURE_SIZE = 10_000, 300
FEATURE_SHAPES = {
    "chain": "a deep chain",
    "fan_in": "a wide Concat",
    "blocks": "many Ifs",
    "functions": "many functions",
    "torch_chain": "a deep chain",
    "torch_fan_in": "a wide cat",
    "torch_blocks": "many conds",
}
Times = dict[str, tuple[float, float]]  # at a size, and at ten times that


def _times(shape: str, size: int) -> dict[str, float]:
    graph = gl.load(WORKLOADS[shape](size)) if shape in WORKLOADS else add_chains(shape, size)
    with TemporaryDirectory() as scratch:
        return {
            name: best(partial(prepare, graph, Path(scratch)), 2 if size == CORE_SIZE else 1)[0]
            for name, prepare in _jobs(shape).items()
        }


def _core_times(shape: str) -> Times:
    small, large = (apart(_times, shape, size) for size in (CORE_SIZE, 10 * CORE_SIZE))
    return {name: (small[name], large[name]) for name in small}


def _turn(small: features.Job, large: features.Job) -> tuple[float, float]:
    """One short run would end before the cycle collector's turn, so it is the mean of ten."""
    long = seconds_in_all(large)
    runs = 10 if long < 1 else 1
    return seconds_in_all(lambda: [small() for _ in range(runs)]) / runs, long


def _feature_times(shape: str) -> Times:
    """The two sizes take turns. A tiny one goes first, and pays for the imports."""
    make_jobs = features.torch_jobs if shape.startswith("torch") else features.jobs
    with TemporaryDirectory() as scratch:
        tiny, small, large = (
            make_jobs(getattr(features, shape)(size), Path(scratch, str(size)))
            for size in (30, FEATURE_SIZE, 10 * FEATURE_SIZE)
        )
        found = {}
        for name, warm_up in tiny.items():
            warm_up()
            gc.collect()
            turns = [_turn(small[name], large[name])]
            while sum(map(sum, turns)) < (1.5 if len(turns) == 1 else 0.5):
                turns.append(_turn(small[name], large[name]))
            found[name] = min(turn[0] for turn in turns), min(turn[1] for turn in turns)
        return found


def measure() -> Table:
    """For each feature, the shape of graph on which it grows most."""
    rows: Table = [("Work", "Worst on", "From", "Its time", "At 10× the ops", "Growth")]
    for shapes, size, times_on in (
        (SHAPES, CORE_SIZE, _core_times),
        (FEATURE_SHAPES, FEATURE_SIZE, partial(apart, _feature_times)),
    ):
        worst: dict[str, tuple[float, str, float, float]] = {}
        for shape, label in shapes.items():
            for name, (small, large) in times_on(shape).items():
                found = large / small, label, small, large
                worst[name] = max(found, worst.get(name, found))
                print(f"  {label}: {name} {amount(small)}, {amount(large)}", flush=True)
        for name, (growth, label, *times) in worst.items():
            rows.append((name, label, f"{size:,} ops", *map(amount, times), f"{growth:.1f}×"))
    return rows
