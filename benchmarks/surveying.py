"""`graphlab survey` on many small models: two workers against one, and its memory."""

from __future__ import annotations

import os
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from click.testing import CliRunner

import graphlab as gl
from benchmarks.timing import Table, amount, apart, peak_megabytes, same_work
from graphlab.cli import app

MODELS = 1000


def _survey(zoo: Path, count: int, jobs: int) -> tuple[float, float, float, float]:
    """The wall time, the CPU time of this process, and the peaks of it and of a worker."""
    models = sorted(map(str, zoo.iterdir()))[:count]
    with TemporaryDirectory() as rows:
        start, own = time.perf_counter(), time.process_time()
        result = CliRunner().invoke(app, ["survey", *models, "--jobs", str(jobs), "-o", rows])
        seconds, own = time.perf_counter() - start, time.process_time() - own
    same_work("survey", finished=f"{count:,} changed." in result.output, expected=True)
    worker = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    return seconds, own, peak_megabytes(), worker


def measure() -> Table:
    rows: Table = [("Models", "Workers", "Wall time", "Gain", "Own CPU", "Own peak", "A worker's")]
    kinds = gl.examples.mlp(), gl.examples.resnet(), gl.examples.transformer()
    with TemporaryDirectory() as scratch:
        for number in range(MODELS):
            gl.save(kinds[number % len(kinds)], os.path.join(scratch, f"{number:04}.onnx"))
        alone: dict[int, float] = {}
        for count, jobs in ((MODELS // 10, 1), (MODELS, 1), (MODELS, 2)):
            seconds, own, *peaks = apart(_survey, Path(scratch), count, jobs)
            gain = f"{alone.setdefault(count, seconds) / seconds:.2f}×" * (jobs > 1)
            memory = (amount(peak, "MB") for peak in peaks)
            rows.append((f"{count:,}", str(jobs), amount(seconds), gain, amount(own), *memory))
    return rows
