"""Charts of a program's costs and errors, and of a trace's steps. Matplotlib loads on use."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from graphlab._support.files import write_file
from graphlab._support.formatting import byte_text, counted, visible
from graphlab.analysis.compare import Comparison
from graphlab.analysis.profile import Profile, Speedup, time_text
from graphlab.analysis.stats import Stats, stats
from graphlab.draw.export import check_picture_path
from graphlab.draw.notebook import picture_data
from graphlab.draw.style import FAINT, FRAME, INK, MUTED, ROLES
from graphlab.draw.text import shorten
from graphlab.errors import GraphlabError, nearest_or_all
from graphlab.ir.block import Block
from graphlab.ir.edit.journal import ADD, REMOVE
from graphlab.ir.graph import Graph, op_counts
from graphlab.rewrite.trace import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["Chart", "errors", "memory", "op_mix", "steps", "time"]

_BEFORE, _AFTER = ROLES["removed"].stroke, ROLES["added"].stroke
_SIDES = ("before", _BEFORE), ("after", _AFTER)
_RULE_COLORS = (_AFTER, _BEFORE, "#178a52", "#8b6fd6", "#d1478c", "#0e9bb0", "#b58a04")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "graphlab",
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": FRAME,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": FRAME,
    "legend.frameon": False,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
# Files hold no date, so equal charts are equal bytes.
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}
_MEASURES = {"ops": "ops", "flops": "flops", "parameters": "parameters", "memory": "peak_memory"}
_TITLES = {"ops": "Ops", "flops": "FLOPs", "parameters": "Parameters", "memory": "Peak memory"}
_MEASURED_STEPS = 60  # measuring a whole program after each of thousands of steps takes too long


class Chart:
    """A chart that a notebook shows. `figure` is the Matplotlib figure, for changes of your own."""

    def __init__(self, axes: Axes) -> None:
        self.figure = cast("Figure", axes.figure)

    def _render(self, format: str) -> bytes:
        buffer = BytesIO()
        with _styled():
            self.figure.savefig(buffer, format=format, dpi=160, metadata=_METADATA[format])
        return buffer.getvalue()

    def draw(self, path: str | PathLike[str]) -> Path:
        """Write the chart as .svg, .png or .pdf."""
        write_file(path, self._render(chart_format(Path(path))))
        return Path(path)

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return picture_data(self._repr_svg_(), repr(self))

    def __repr__(self) -> str:
        return f"<chart: {self.figure.axes[0].get_title('left')}>"


def chart_format(path: Path) -> str:
    """The format that the suffix names. Raises GraphlabError if no chart may go there."""
    format = path.suffix.lower().removeprefix(".")
    if format not in _METADATA:
        raise GraphlabError(f"cannot write {path}: a chart's name ends in .svg, .png or .pdf")
    check_picture_path(path)
    return format


@contextmanager
def _styled() -> Iterator[None]:
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def _axes(title: str, subtitle: str, height: float) -> Iterator[Axes]:
    from matplotlib.figure import Figure

    with _styled():
        axes = Figure((8, height), layout="constrained").subplots()
        axes.set_title(title, loc="left", fontsize=13, fontweight="bold", pad=24)
        text = _label(subtitle, 90)
        axes.annotate(text, (0, 1), (0, 9), "axes fraction", "offset points", color=FAINT)
        yield axes


def _label(name: str, length: int = 32) -> str:
    return shorten(visible(name), length)


def _change(before: float, after: float, text: Callable[[float], str] = "{:,}".format) -> str:
    share = f" ({after / before - 1:+.0%})".replace("-", "−") if before and before != after else ""
    return f"{text(before)} → {text(after)}{share}"


def op_mix(a: Trace | Graph, b: Graph | None = None, *, top: int = 16) -> Chart:
    """The count of each op type: before and after a trace, in two programs, or in one.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Relu(Relu(x))")
    >>> gl.charts.op_mix(g)
    <chart: Op mix>
    """
    programs = [a.source, a.result] if isinstance(a, Trace) else [a] if b is None else [a, b]
    counts = [op_counts(Block(program).graph) for program in programs]
    totals = [count.total() for count in counts]
    title, subtitle = "Op mix", counted(totals[0], "op")
    if len(counts) > 1:
        title, subtitle = "Op mix, before and after", f"Ops: {_change(totals[0], totals[1])}"
    return _bars(title, subtitle, counts, top, "{:,}".format)


def time(measured: Profile | Speedup, *, top: int = 12) -> Chart:
    """The time of each op type, from what `profile` gives for one program or for two."""
    if isinstance(measured, Speedup):
        sides, title = [measured.before, measured.after], "Time by op type, before and after"
        subtitle = f"{' → '.join(time_text(side.total) for side in sides)}: {measured.summary()}"
    elif isinstance(measured, Profile):
        sides, title, subtitle = [measured], "Time by op type", measured.summary()
    else:
        raise GraphlabError(f"expected what profile returns, got {type(measured).__name__}")
    times = [{name: time for name, time in side.by_type.items() if time} for side in sides]
    return _bars(title, subtitle, times, top, time_text)


def _bars(
    title: str,
    subtitle: str,
    sides: Sequence[Mapping[str, float]],
    top: int,
    text: Callable[[float], str],
) -> Chart:
    """One bar for each op type and side, the longest first."""
    names = sorted({*sides[0], *sides[-1]}, key=lambda t: (-max(s.get(t, 0) for s in sides), t))
    shown, rest = (names, []) if len(names) <= top + 1 else (names[:top], names[top:])
    labels = [*map(_label, shown), *[f"{len(rest)} other types"] * bool(rest)]
    with _axes(title, subtitle, 1.3 + len(labels) * (0.2 + 0.07 * len(sides))) as axes:
        thickness = 0.76 / len(sides)
        for index, (side, (name, color)) in enumerate(zip(sides, _SIDES[-len(sides) :])):
            values = [side.get(t, 0) for t in shown]
            values += [sum(side.get(t, 0) for t in rest)] * bool(rest)
            places = np.arange(len(labels)) + (index - (len(sides) - 1) / 2) * thickness
            bars = axes.barh(places, values, thickness, color=color, label=name)
            axes.bar_label(bars, list(map(text, values)), padding=3, fontsize=8, color=MUTED)
        axes.set_yticks(range(len(labels)), labels, color=INK)
        axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
        axes.margins(x=0.08)
        axes.xaxis.set_visible(False)
        axes.spines["bottom"].set_visible(False)
        if len(sides) > 1 and labels:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0.2)
    return Chart(axes)


def steps(
    trace: Trace,
    measure: Literal["ops", "flops", "parameters", "memory"] | Callable[[Graph], float] = "ops",
    *,
    dims: Mapping[str, int] | None = None,
) -> Chart:
    """A measure after each step: "ops", "flops", "parameters", "memory", or a function of yours.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Relu(Relu(x))")
    >>> gl.charts.steps(gl.apply(g, "optimize"))
    <chart: Ops across the steps>
    """
    if not isinstance(trace, Trace):
        raise GraphlabError(f"expected the trace that apply returns, got {type(trace).__name__}")
    if not callable(measure) and measure not in _MEASURES:
        hint = nearest_or_all(str(measure), _MEASURES, "use")
        raise GraphlabError(f"there is no measure {measure!r}{hint}")
    values = _ops_by_step(trace) if measure == "ops" else None
    done = list(range(len(trace) + 1))
    if values is None:
        done = sorted({round(x) for x in np.linspace(0, len(trace), _MEASURED_STEPS + 1)})
        programs = (trace[count - 1].after if count else trace.source for count in done)
        if callable(measure):
            values = list(map(measure, programs))
        else:
            values = [getattr(stats(p, dims=dims), _MEASURES[measure]) for p in programs]
    name = getattr(measure, "__name__", "") if callable(measure) else _TITLES[measure]
    text = byte_text if measure == "memory" else "{:,.10g}".format
    subtitle = f"{_change(values[0], values[-1], text)} in {counted(len(trace), 'step')}"
    if len(done) <= len(trace):
        subtitle += f", measured at {len(done) - 1} of them"
    with _axes(f"{_label(name.strip('<>'))} across the steps", subtitle, 4.2) as axes:
        axes.plot(done, values, color=FAINT, linewidth=1.2, drawstyle="steps-post")
        axes.fill_between(done, values, step="post", color=FRAME, alpha=0.45, linewidth=0)
        _mark_rules(axes, trace, dict(zip(done[1:], values[1:])))
        _finish(axes, "steps done", max(values) if measure == "memory" else None)
    return Chart(axes)


def _ops_by_step(trace: Trace) -> list[float] | None:
    """The op count after each step, read from the record. None if whole blocks came or went."""
    history, changes = trace.history, []
    for step in trace:
        change = 0
        for kind, graph, node, *_ in history.entries[step.record.start : step.record.end]:
            if kind in (ADD, REMOVE):
                data = history.index.older(node) or history.last_state(graph).nodes[node]
                if "blocks" in data:
                    return None
                change += (data["kind"] == "op") * (1 if kind == ADD else -1)
        changes.append(change)
    values: list[float] = list(accumulate(changes, initial=op_counts(trace.source).total()))
    return values if values[-1] == op_counts(trace.result).total() else None


def _mark_rules(axes: Axes, trace: Trace, values: dict[int, float]) -> None:
    """A dot for each step, in the colour of its rule."""
    counts, rules = trace.counts(), {done: trace[done - 1].rule for done in values}
    common = [name for name, _ in Counter(rules.values()).most_common(len(_RULE_COLORS))]
    groups = [({name}, f"{_label(name, 24)} × {counts[name]}") for name in counts if name in common]
    if others := counts.keys() - common:
        groups.append((others, counted(len(others), "other rule")))
    dots = []
    for (names, _), color in zip(groups, (*_RULE_COLORS[: len(common)], "#a8afba")):
        done = [count for count, rule in rules.items() if rule in names]
        size = 26 if len(values) <= _MEASURED_STEPS else 10
        dots.append(axes.scatter(done, [values[n] for n in done], size, color, zorder=3, lw=0))
    if dots:
        labels = [label for _, label in groups]
        axes.legend(dots, labels, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.1)


def memory(a: Trace | Graph | Stats, *, dims: Mapping[str, int] | None = None) -> Chart:
    """The memory that values take while each op runs; for a trace, before and after.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Relu(Relu(x))")
    >>> gl.charts.memory(g)
    <chart: Live memory over the schedule>
    """
    subjects = [a.source, a.result] if isinstance(a, Trace) else [a]
    found = [x if isinstance(x, Stats) else stats(x, dims=dims) for x in subjects]
    last, peaks = found[-1], [one.peak_memory for one in found]
    peak = _change(peaks[0], peaks[-1], byte_text) if len(found) > 1 else byte_text(peaks[0])
    sizes = ", ".join(f"{name}={size}" for name, size in last.dims.items())
    phrases = [f"Peak {peak}", sizes, "weights left out"]
    phrases += [f"{counted(last.unsized, 'value')} of unknown size too"] * bool(last.unsized)
    with _axes("Live memory over the schedule", " · ".join(filter(None, phrases)), 3.8) as axes:
        for one, (name, color) in zip(found, _SIDES[-len(found) :]):
            edges, values = range(len(one.memory) + 1), [*one.memory, *one.memory[-1:]] or [0]
            axes.plot(edges, values, color=color, linewidth=1.4, drawstyle="steps-post", label=name)
            axes.fill_between(edges, values, step="post", color=color, alpha=0.12, linewidth=0)
        if len(found) > 1:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0.2)
        elif last.peak_op is not None:
            place = last.schedule.index(last.peak_op) + 0.5
            axes.scatter([place], [last.peak_memory], 26, _AFTER, zorder=3)
            side = "left" if place < len(last.schedule) / 2 else "right"
            label = _label(Block(last.graph).describe(last.peak_op), 48)
            axes.annotate(label, (place, peaks[0]), (0, 7), textcoords="offset points", ha=side)
        _finish(axes, "ops, in the order in which they run", max(peaks))
    return Chart(axes)


def errors(comparison: Comparison) -> Chart:
    """The relative error of each value in program order, and how much of it is new.

    >>> import graphlab as gl
    >>> a, b = (gl.parse(f"input x: float32[8]\\ny = {name}(x)") for name in ("Tanh", "Erf"))
    >>> gl.charts.errors(gl.compare(a, b))
    <chart: Relative error of each value>
    """
    if not isinstance(comparison, Comparison):
        raise GraphlabError(f"expected what compare returns, got {type(comparison).__name__}")
    total, new = np.array([(row.error, row.new_error) for row in comparison]).T
    seen = [x for x in (*total, *new) if 0 < x < np.inf] or [1.0]
    top = max(seen) * (1 if np.isfinite(total).all() else 10)
    bottom = max(min(seen), top / 1e5) / 3
    total, new = np.minimum(total, top), np.minimum(new, top)
    with _axes("Relative error of each value", comparison.summary()[0], 4) as axes:
        places, width = np.flatnonzero(total), min(6, max(1, 200 / len(total)))
        axes.plot(places, total[places], ".-", color=_AFTER, lw=1, ms=width + 2, label="error")
        fresh = np.flatnonzero(new > bottom)
        axes.vlines(fresh, bottom, new[fresh], _BEFORE, lw=width, label="new at this op")
        if culprit := comparison.culprit:
            place = comparison.rows.index(culprit)
            side = "left" if place < len(total) / 2 else "right"
            line = {"arrowstyle": "-", "color": MUTED, "lw": 0.8, "relpos": (side == "right", 0)}
            label, tip = f"{_label(culprit.op)} {_label(culprit.name, 56)}", max(new[place], bottom)
            axes.annotate(label, (place, tip), (place, top * 2.2), ha=side, arrowprops=line)
        _finish(axes, "shared values, in program order", None)
        axes.set(yscale="log", ylim=(bottom, top * 5))
        axes.set_xlim(-0.5 - len(total) / 100, len(total) * 1.01 - 0.5)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.legend(loc="upper right", bbox_to_anchor=(1, -0.07), ncols=2, borderaxespad=0.2)
        axes.set_xlabel(axes.get_xlabel(), loc="left")
    return Chart(axes)


def _finish(axes: Axes, x_label: str, most_bytes: float | None) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator, MultipleLocator

    axes.set_xlabel(x_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.margins(x=0.01, y=0.12)
    axes.set_ylim(bottom=min(0, axes.dataLim.y0))
    axes.grid(axis="y")
    axes.spines["left"].set_visible(False)
    if most_bytes is None:
        axes.yaxis.set_major_formatter(EngFormatter())
    else:
        axes.yaxis.set_major_locator(MultipleLocator(1 << max(0, int(most_bytes).bit_length() - 3)))
        axes.yaxis.set_major_formatter(lambda count, _: byte_text(count).replace(".0 ", " "))
