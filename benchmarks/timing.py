"""How every figure is taken, and the row that holds it."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple


class Comparison(NamedTuple):
    """One piece of work, done by graphlab and by a peer."""

    work: str
    ours: float
    peer: str
    theirs: float
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


Table = list[Sequence[str]]  # the first row is the header


def best(prepare: Callable[[], Callable[[], Any]], repeat: int = 3) -> tuple[float, Any]:
    """The least CPU time of a freshly prepared job, and what the job returned."""
    times, result = [], None
    for _ in range(repeat):
        job = result = None
        job = prepare()
        gc.collect()
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process, so that one tool's imports and garbage cannot slow another."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


# A child starts with its parent's peak of memory, so a small process goes between.
_PROBE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))
"""


def command_cost(*command: Any, repeat: int = 5) -> tuple[float, float]:
    """The least CPU time of a whole command, and that run's peak memory in megabytes."""
    # Idle threads of the linear algebra library would spin, and count as time.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    probe = [sys.executable, "-c", _PROBE, *map(str, command)]
    runs = (subprocess.check_output(probe, env=environment).split() for _ in range(repeat))
    return min((float(seconds), float(peak)) for seconds, peak in runs)


def command_seconds(*command: Any, repeat: int = 5) -> float:
    return command_cost(*command, repeat=repeat)[0]


def peak_megabytes() -> float:
    """The most memory that this process has held. Unlike getrusage, it excludes the parent's."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) * 1024 / 1e6


def same_work(work: str, **results: Any) -> None:
    """Stop if two tools did not do the same thing."""
    first, *others = results.values()
    if any(other != first for other in others):
        raise SystemExit(f"{work}: the tools disagree: {results}")


def amount(value: float, unit: str = "s") -> str:
    """A figure with three significant digits."""
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def ops(count: int) -> str:
    return f"{count // 1000}k ops"
