"""`gl.compare`: where an int8 or float16 model leaves its original."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import overload

from graphlab._support.formatting import counted, visible
from graphlab._support.progress import working
from graphlab.analysis.sample import shared_inputs
from graphlab.analysis.tables import Table, Tabulated
from graphlab.analysis.verify.inputs import Inputs
from graphlab.analysis.verify.opwise import Run, on_equal_operands, paired
from graphlab.analysis.verify.opwise.values import is_real, relative_error
from graphlab.display import Drawable
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Graph

_SHOWN_ROWS = 10


@dataclass(frozen=True)
class Row:
    """One value that both programs compute."""

    name: str  # in the first program, as are `op` and `node`
    error: float  # the norm of the difference, over the norm of the first program's value
    new_error: float  # the same, when the ops that make it get the first program's operands
    op: str  # the type of the op that makes it
    node: Node  # that op
    other: str  # its name in the second program


class Comparison(Tabulated, Drawable, Sequence[Row]):
    """The rows in program order. `comparison[name]` is the row of one value."""

    def __init__(self, graph: Graph, rows: list[Row], notes: list[str], culprit: Row | None):
        self.graph, self.rows, self.notes = graph, rows, notes
        self.culprit = culprit  # where most new error enters; None if nothing differs
        names = {graph.nodes[var]["name"] for var in graph.graph.get("outputs", ())}
        self.outputs = [row for row in rows if row.name in names]

    @overload
    def __getitem__(self, key: int | str) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> list[Row]: ...
    def __getitem__(self, key: int | str | slice) -> Row | list[Row]:
        if not isinstance(key, str):
            return self.rows[key]
        by_name = {row.name: row for row in self.rows}
        if key not in by_name:
            raise GraphlabError(f"the programs share no value {key!r}{did_you_mean(key, by_name)}")
        return by_name[key]

    def __len__(self) -> int:
        return len(self.rows)

    def summary(self) -> list[str]:
        """The error of the outputs, and where most of it enters."""
        if self.culprit is None:
            return [f"no difference in {counted(len(self), 'shared value')}"]
        worst = max(self.outputs or self.rows, key=lambda row: row.error)
        kind = "output" if self.outputs else "value"
        place = Block(self.graph).describe(self.culprit.node)
        return [
            f"{counted(len(self), 'shared value')}; the {kind} {worst.name!r} "
            f"has a relative error of {worst.error:.2g}",
            f"most new error ({self.culprit.new_error:.2g}) enters at {place}",
        ]

    def table(self, limit: int | None = _SHOWN_ROWS) -> Table:
        """The summary, then the `limit` rows with most new error, in program order."""
        rows, notes = self.rows, self.notes
        if limit is not None and len(rows) > limit:
            ranked = sorted(rows, key=lambda row: (row != self.culprit, -row.new_error))
            kept = {row for row in ranked[:limit] if row.new_error}
            rows = [row for row in rows if row in kept]
            if rows:
                notes = [f"shown: the {counted(len(rows), 'value')} with most new error", *notes]
        cells = [(f"{row.error:.2g}", f"{row.new_error:.2g}", row.op, row.name) for row in rows]
        heading = [("error", "new", "op", "value")] * bool(rows)
        return Table(self.summary(), [*heading, *cells], ">><<", notes)

    def __repr__(self) -> str:
        return f"<comparison: {visible('; '.join(self.summary()))}>"


def compare(a: Graph, b: Graph, *, inputs: Inputs | None = None, seed: int = 0) -> Comparison:
    """Run two programs that should differ a little, and give the error of each value they share.

    Values are paired by name, and else by their place and their elements. `inputs` go as to
    `verify`. Raises GraphlabError if a program cannot run, or if they share no value.

    >>> import graphlab as gl
    >>> text = "input x: float32[8]\\nw = const float32[] {}\\nh = Mul(x, w)\\ny = Neg(h)"
    >>> found = compare(gl.parse(text.format(2.0)), gl.parse(text.format(2.5)))
    >>> [(row.name, round(row.error, 2)) for row in found], found.culprit.name
    ([('h', 0.25), ('y', 0.25)], 'h')
    """
    with checked(a, b), working("comparing"):
        first, second = Block(a), Block(b)
        samples = shared_inputs(first, second, inputs, seed)
        old, new = Run(first, samples[0], "first"), Run(second, samples[1], "second")
        if not (pairs := paired(old, new)):
            raise GraphlabError("the two programs compute no value of the same name or place")
        notes = []
        if unpaired := len(old.values) - len(pairs):
            notes.append(f"no counterpart was found for {counted(unpaired, 'value')}")
        if first.owners() or first.functions():
            notes.append("values inside blocks and functions count towards the op that holds them")
        expected = {twin: old.values[var] for var, twin in pairs.items()}
        errors = {twin: relative_error(x, new.values[twin]) for twin, x in expected.items()}
        try:
            found, fed = on_equal_operands(old, new, pairs)
            alone = dict.fromkeys(errors, 0.0)
            for twin, x in found.items():
                fits = x.shape == expected[twin].shape
                alone[twin] = relative_error(expected[twin], x) if fits else errors[twin]
            own = _own_errors(second, alone, fed)
        except GraphlabError:
            own = _own_errors(second, errors, ())
            notes.append("new error is estimated, as a value's error less that of its operands")
    rows = {}
    for var, twin in pairs.items():
        (op,), names = first.pred[var], (first.nodes[var]["name"], second.nodes[twin]["name"])
        rows[twin] = Row(names[0], errors[twin], own[twin], first.nodes[op]["op"], op, names[1])
    # A whole number that tips over is far off, however small the cause.
    suspects = (twin for twin in rows if own[twin])
    worst = max(suspects, key=lambda twin: (is_real(expected[twin]), own[twin]), default=None)
    first_off = next((row for row in rows.values() if row.error), None)
    return Comparison(a, list(rows.values()), notes, first_off if worst is None else rows[worst])


def _own_errors(
    block: Block, errors: Mapping[Node, float], fed: Container[Node]
) -> dict[Node, float]:
    """Each value's error less that of the paired ones before it. The `fed` ones had none."""
    own: dict[Node, float] = {}
    carried: dict[Node, float] = {}
    for op in block.ops():
        incoming = max((carried.get(var, 0.0) for var in block.pred[op]), default=0.0)
        for var in block.outputs(op).values():
            if var in errors:
                own[var] = errors[var] - incoming if errors[var] > incoming else 0.0
            carried[var] = 0.0 if var in fed else errors.get(var, incoming)
    return own
