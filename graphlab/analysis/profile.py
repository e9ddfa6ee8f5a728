"""`gl.profile`: the time that a program and each of its ops take in the real runtime."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import floor, sqrt
from statistics import median
from time import perf_counter
from typing import overload

import numpy as np

from graphlab._support.formatting import counted, first_few
from graphlab._support.progress import working
from graphlab.analysis.sample import Dims, shared_inputs, sized_inputs
from graphlab.analysis.tables import Table, Tabulated
from graphlab.analysis.verify.inputs import Inputs, Sample
from graphlab.display import Drawable
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Graph, copy_program, shape_text
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.hooks.timing import Settings, Timer
from graphlab.rewrite.trace import Trace

_BUDGET = 1.0  # seconds of runs for each program, unless the fewest runs take longer
_MIN_RUNS, _MAX_RUNS = 12, 600
_LOADS = 3  # two loads of one model can differ for good, by where their memory lies
_QUICK_LOAD = 1.0  # seconds; a model that takes longer is loaded once
_EVENT_COST = 5e-5  # seconds to record the time of one op, and to read it back
_NOISE = 1.03  # a smaller ratio is no difference
_SHOWN_TYPES, _SHOWN_OPS = 10, 5


def time_text(seconds: float) -> str:
    """A time in three digits.

    >>> time_text(0.01234), time_text(0.00099996), time_text(2)
    ('12.3 ms', '1 ms', '2 s')
    """
    seconds = float(f"{seconds:.3g}")
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}" if seconds else "0"


class Profile(Tabulated, Drawable):
    """The times of one program. `runs` has the seconds of each whole run."""

    def __init__(self, graph: Graph, sample: Sample, settings: Settings) -> None:
        self.graph, self.inputs, self.settings = copy_program(graph), sample, settings
        self.runs: list[float] = []
        self.runtime = ""  # its name and settings
        self._loads: list[float] = []

    @contextmanager
    def timer(self) -> Iterator[Timer]:
        """The program in its runtime, warmed up."""
        runtime = runtime_of(Block(self.graph))
        start = perf_counter()
        program = runtime.make_runnable(copy_program(self.graph), {})
        with closing(runtime.timer(program, self.inputs, self.settings)) as timer:
            self._loads.append(perf_counter() - start)
            self.runtime = timer.description
            if timer.run() < _BUDGET:
                timer.run()
            yield timer

    @property
    def total(self) -> float:
        """The median seconds of a run."""
        return median(self.runs)

    @property
    def spread(self) -> tuple[float, float]:
        """The seconds between which the middle half of the runs lie."""
        low, high = np.quantile(self.runs, [0.25, 0.75])
        return float(low), float(high)

    @cached_property
    def seconds(self) -> dict[Node, float]:
        """The time of each op of the main block. Empty if the runtime times only whole runs."""
        with working("profiling"), self.timer() as timer:
            return self._by_op(timer)

    def _by_op(self, timer: Timer) -> dict[Node, float]:
        ops = Block(self.graph).ops()
        cost = max(self.total, len(ops) * _EVENT_COST)
        found = timer.by_op(int(np.clip(_BUDGET / 2 / cost, 3, 15))) if ops else {}
        return {op: found.get(op, 0.0) for op in ops} if found else {}

    @property
    def by_type(self) -> dict[str, float]:
        """The seconds of each op type, the slowest first."""
        totals: dict[str, float] = defaultdict(float)
        for op, seconds in self.seconds.items():
            totals[self.graph.nodes[op]["op"]] += seconds
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def summary(self) -> str:
        """The time of a run, with its spread."""
        low, high = map(time_text, self.spread)
        return f"{time_text(self.total)} a run (middle half of {len(self.runs)}: {low} to {high})"

    def conditions(self) -> list[str]:
        """The runtime, and the sizes of the inputs."""
        data = (self.graph.nodes[var] for var in self.graph.graph.get("inputs", ()))
        fed = ((d["name"], self.inputs[d["name"]]) for d in data if "initial" not in d)
        sizes = [f"{name} {shape_text(getattr(x, 'shape', None))}".strip() for name, x in fed]
        return [f"in {self.runtime}", *[f"on {first_few(sizes, 4)}"] * bool(sizes)]

    def table(self) -> Table:
        """The slowest op types and ops."""
        lead, by_type = [self.summary(), *self.conditions()], self.by_type
        if not (whole := sum(by_type.values())):
            return Table(lead, [], "", ["the runtime gave no time for single ops"])
        block = Block(self.graph)
        counts = Counter(block.nodes[op]["op"] for op in self.seconds)
        names = [name for name in by_type if by_type[name]][:_SHOWN_TYPES]
        rows = [(by_type[name], f"{name} × {counts[name]:,}") for name in names]
        if rest := [name for name in by_type if name not in names and by_type[name]]:
            rows.append((sum(by_type[name] for name in rest), counted(len(rest), "other type")))
        slowest = sorted(self.seconds, key=self.seconds.__getitem__)[::-1][:_SHOWN_OPS]
        singles = [(self.seconds[op], block.describe(op)) for op in slowest if self.seconds[op]]
        cells = [(time_text(time), f"{time / whole:.0%}", what) for time, what in rows + singles]
        cells[len(rows) : len(rows)] = [("", "", ""), ("", "", "slowest ops")]
        notes = []
        if whole > 1.25 * self.total:
            notes.append(f"the ops add up to {time_text(whole)}, since timing each slows it down")
        elif whole < 0.75 * self.total:
            rest_is = "the rest is the runtime's overhead, or other work on this machine"
            notes.append(f"the ops add up to {time_text(whole)}; {rest_is}")
        return Table(lead, [("time", "share", "op type"), *cells], ">><", notes)

    def __repr__(self) -> str:
        return f"<profile: {self.summary()}>"


@dataclass(frozen=True, repr=False)
class Speedup(Tabulated):
    """The times of two programs that ran in turns."""

    before: Profile
    after: Profile
    ratio: float  # how many times as fast the second is: the median over pairs of runs
    interval: tuple[float, float]  # holds that median with 99% confidence, and that of each load

    @property
    def differs(self) -> bool:
        """Whether one is faster by more than noise."""
        low, high = self.interval
        return (low > 1 and self.ratio > _NOISE) or (high < 1 and self.ratio < 1 / _NOISE)

    def summary(self) -> str:
        """Which is faster, and by how much."""
        low, high = self.interval
        if not self.differs:
            return f"no difference ({low:.2f} to {high:.2f} times as fast)"
        if self.ratio > 1:
            return f"{self.ratio:.2f} times as fast ({low:.2f} to {high:.2f})"
        return f"{1 / self.ratio:.2f} times as slow ({1 / high:.2f} to {1 / low:.2f})"

    def table(self) -> Table:
        """Both times with their spread."""
        cells = [("", "a run", "middle half")]
        for name, side in (("before", self.before), ("after", self.after)):
            cells.append((name, time_text(side.total), " to ".join(map(time_text, side.spread))))
        turns = f"from {counted(len(self.before.runs), 'run')} of each, in turns,"
        runtime, *sizes = self.before.conditions()
        if self.after.runtime != self.before.runtime:
            runtime += f" and {self.after.runtime}"
        return Table([self.summary(), f"{turns} {runtime}", *sizes], cells, "<>>", [])

    def __repr__(self) -> str:
        return f"<profile: {self.summary()}>"


@overload
def profile(  # type: ignore[overload-overlap]  # to a checker, a graph may be any class
    a: Graph,
    *,
    inputs: Inputs | None = ...,
    dims: Dims = ...,
    runs: int | None = ...,
    threads: int = ...,
    optimized: bool = ...,
) -> Profile: ...
@overload
def profile(
    a: Graph | Trace,
    b: Graph | None = ...,
    *,
    inputs: Inputs | None = ...,
    dims: Dims = ...,
    runs: int | None = ...,
    threads: int = ...,
    optimized: bool = ...,
) -> Speedup: ...
def profile(
    a: Graph | Trace,
    b: Graph | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Dims = None,
    runs: int | None = None,
    threads: int = 1,
    optimized: bool = True,
) -> Profile | Speedup:
    """Time a program and its ops in the real runtime; or two programs, or a trace, in turns.

    `inputs` go as to `verify`. Made-up ones are small, unless `dims` gives sizes as to `stats`.
    `optimized` is for the runtime's own optimisations. Raises GraphlabError if nothing runs.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[N, N]\\ny = MatMul(x, x) as product")
    >>> list(profile(g, dims={"N": 64}, runs=3).seconds) == [gl.node(g, "product")]
    True
    """
    if isinstance(a, Trace):
        if b is not None:
            raise GraphlabError("give a trace or two programs, not both")
        trace: Trace = a
        a, b = trace.source, trace.result
    for name, count in (("runs", 1 if runs is None else runs), ("threads", threads)):
        if type(count) is not int or count < 1:
            raise GraphlabError(f"{name} is a whole number from 1 up, not {count!r}")
    settings = Settings(threads, optimized)
    with checked(a, *[b] if b is not None else []), working("timing"):
        if b is not None:
            samples = shared_inputs(Block(a), Block(b), inputs, 0, dims)
            return _race(Profile(a, samples[0], settings), Profile(b, samples[1], settings), runs)
        found = Profile(a, sized_inputs(Block(a), inputs, 0, dims), settings)
        with found.timer() as timer:
            (found.runs,) = _in_turns([timer.run], runs, 1)
            found.seconds = found._by_op(timer)
        return found


def _in_turns(
    calls: Sequence[Callable[[], float]], runs: int | None, parts: int
) -> list[list[float]]:
    """One of so many `parts` of the runs. The order alternates, lest going first be a gain."""
    times: list[list[float]] = [[] for _ in calls]
    least, most = (-(-count // parts) for count in (runs or _MIN_RUNS, runs or _MAX_RUNS))
    deadline = perf_counter() + _BUDGET * len(calls) / parts
    for turn in range(most):
        if turn >= least and perf_counter() > deadline:
            break
        for index in range(len(calls))[:: -1 if turn % 2 else 1]:
            times[index].append(calls[index]())
    return times


def _race(before: Profile, after: Profile, runs: int | None) -> Speedup:
    loads, medians = _LOADS, list[float]()
    while len(medians) < loads:
        with ExitStack() as stack:
            order = (after, before) if len(medians) % 2 else (before, after)
            timers = {side: stack.enter_context(side.timer()) for side in order}
            if not medians and before._loads[0] > _QUICK_LOAD:
                loads = 1
            old, new = _in_turns([timers[before].run, timers[after].run], runs, loads)
        before.runs += old
        after.runs += new
        medians.append(float(np.median(np.divide(old, new))))
    ratios = np.sort(np.divide(before.runs, after.runs))
    return Speedup(before, after, float(np.median(ratios)), _interval(ratios, medians))


def _interval(ratios: np.ndarray, medians: Sequence[float]) -> tuple[float, float]:
    """The sign test's 99% interval for the median of sorted ratios, widened to these medians."""
    count = len(ratios)
    if count < 8:  # too few for the test to tell anything
        return min(1.0, float(ratios[0])), max(1.0, float(ratios[-1]))
    rank = max(0, floor((count - 1 - 2.58 * sqrt(count)) / 2))
    return min(float(ratios[rank]), *medians), max(float(ratios[-1 - rank]), *medians)
