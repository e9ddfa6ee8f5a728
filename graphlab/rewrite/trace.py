"""What `gl.apply` returns: the result, and every step that led to it."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast, overload

from graphlab._support.formatting import visible
from graphlab.display import Drawable, DrawOptions, show_trace, trace_view
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.history import History
from graphlab.ir.edit.journal import ADD, LINK, REMOVE, SET, UNLINK, StepRecord
from graphlab.ir.graph import AFTER, Program
from graphlab.rewrite.rule import Rule


class Step(Drawable):
    """One rewrite. `added`, `removed` and `changed` hold node ids.

    >>> import graphlab as gl
    >>> step = gl.apply(gl.examples.mlp(), "fuse")[0]
    >>> [step.after.nodes[node]["op"] for node in step.added]
    ['Gemm']

    Its programs raise GraphlabError once the trace's result has been edited by hand.
    """

    def __init__(self, trace: Trace, index: int, record: StepRecord) -> None:
        self.trace, self.index, self.record = trace, index, record
        self.rule, self.pass_name = record.name, record.pass_name
        self.definition: Rule | None = record.rule

    @cached_property
    def _nodes(self) -> tuple[frozenset[Node], ...]:
        touched: dict[int, set[Node]] = {ADD: set(), REMOVE: set(), SET: set()}
        for entry in self.trace.history.entries[self.record.start : self.record.end]:
            if entry[0] in touched:
                touched[entry[0]].add(entry[2])
            elif entry[0] in (LINK, UNLINK) and entry[4] != AFTER:
                touched[SET].add(entry[-1])
        added, removed = touched[ADD], touched[REMOVE]
        changed = touched[SET] - added - removed
        return frozenset(added - removed), frozenset(removed - added), frozenset(changed)

    @property
    def added(self) -> frozenset[Node]:
        return self._nodes[0]

    @property
    def removed(self) -> frozenset[Node]:
        return self._nodes[1]

    @property
    def changed(self) -> frozenset[Node]:
        """Nodes that stay, but with other attributes or, for an op, other edges."""
        return self._nodes[2]

    @property
    def before(self) -> Program:
        """The whole program before this step, built anew each time."""
        return self.trace.history.program(self.record.start)

    @property
    def after(self) -> Program:
        """The whole program after this step, built anew each time."""
        return self.trace.history.program(self.record.end)

    def views(self) -> tuple[Block, Block]:
        """The step's block before and after, read from the record with nothing copied."""
        history, record = self.trace.history, self.record
        return history.block(record.graph, record.start), history.block(record.graph, record.end)

    def __repr__(self) -> str:
        counts = f"-{len(self.removed)} +{len(self.added)} ~{len(self.changed)} nodes"
        return f"<step {self.index}: {visible(self.rule)}, {counts}>"


class Ancestry(NamedTuple):
    """Where a node came from."""

    steps: list[int]  # the steps that made it or the ops that it stands for
    origins: list[Node]  # the ops of the input program that it stands for


class Trace(Drawable, Sequence[Step]):
    """The steps of one `gl.apply`. `notes` says what was skipped, and why.

    >>> import graphlab as gl
    >>> trace = gl.apply(gl.examples.mlp(), "fuse")
    >>> len(trace), len(trace.source) - len(trace.result)
    (3, 6)

    An index past the end raises an error that is both a GraphlabError and an IndexError.
    """

    def __init__(self, edit: Editor) -> None:
        self.result = cast(Program, edit.graph)
        self.notes: list[str] = list(map(visible, edit.journal.notes))
        self.rules: list[Rule] = list(edit.journal.rules)  # all that were tried, fired or not
        self.converged: bool = edit.journal.converged
        self.history = History(edit)
        self._verdict: Any = None
        self._records = edit.journal.steps
        self._view: Any = None

    @property
    def verdict(self) -> Any:
        """What `gl.verify` last found, for pictures and reports."""
        return self._verdict

    @verdict.setter
    def verdict(self, verdict: Any) -> None:
        self._verdict = verdict
        if self._view is not None:
            self._view.refresh()

    def __len__(self) -> int:
        return len(self._records)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise NoSuchStep(f"there is no step {index}: the trace has {len(self)} steps")
        return Step(self, index % len(self), StepRecord(*self._records[index]))

    @property
    def source(self) -> Program:
        """The program as it was before the first step, built anew each time."""
        return self.history.program(0)

    def counts(self) -> Counter[str]:
        """How often each rule applied, in order of first use."""
        return Counter(record[0] for record in self._records)

    def ancestry(self, node: Node, limit: int | None = None) -> Ancestry:
        """Which steps made a node, and from which ops of the input program.

        With a `limit`, it looks back through no more than that many steps.
        """
        index = self.history.index
        steps: set[int] = set()
        origins, waiting = set(), [node]
        while waiting:
            op = waiting.pop()
            if op not in index.born:
                origins.add(op)
            elif len(steps) != limit and (number := self.step_at(index.born[op])) not in steps:
                steps.add(number)
                waiting += [n for n in self[number].removed if "op" in (index.older(n) or ())]
        return Ancestry(sorted(steps), sorted(origins, key=lambda n: n if type(n) is int else -1))

    def step_at(self, time: int) -> int:
        """The step that a journal entry belongs to."""
        return bisect_right(self._records, time, key=lambda record: record[2]) - 1

    def report(self, path: str | PathLike[str], **options: Unpack[DrawOptions]) -> Path:
        """Write one offline HTML file that steps through the rewrites."""
        options["format"] = "html"
        return self.draw(path, **options)

    def view(self, *, new: bool = False, **options: object) -> Any:
        """The notebook viewer, whose `step` is the selected step. It takes `report`'s options.

        With no arguments it is the one last made for this trace, as by showing it in a cell.
        """
        if new or options or self._view is None or self._view.comm is None:
            self._view = trace_view(self, **options)
        return self._view

    def _ipython_display_(self) -> None:
        show_trace(self)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_view": None}

    def __repr__(self) -> str:
        counts = ", ".join(f"{visible(name)} × {n}" for name, n in self.counts().items())
        return (
            f"<trace of {len(self)} step{'s' * (len(self) != 1)}{': ' if counts else ''}{counts}>"
        )


class NoSuchStep(GraphlabError, IndexError):
    """An index past the end of a trace."""
