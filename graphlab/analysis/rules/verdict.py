"""What `gl.verify` returns for a rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent

import numpy as np

from graphlab._support.formatting import counted, first_few, visible
from graphlab.analysis.rules.search import Trial
from graphlab.analysis.verify.verdict import Verdict
from graphlab.display import Drawable
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, copy_program
from graphlab.rewrite.rule import Rule
from graphlab.text.printer import to_text
from graphlab.text.validate import infer_types

MAX_SHOWN = 24  # elements of one input
MAX_LISTED = 8


@dataclass(repr=False, eq=False, kw_only=True)
class RuleVerdict(Verdict):
    """A `Verdict` on a rule alone. `programs` are the counterexample, or else one example."""

    definition: Rule
    tried: int = 0  # how many programs were rewritten and run with no fault

    @property
    def rule(self) -> str:
        """The rule's name."""
        return self.definition.name

    def _pictured(self) -> Drawable:
        """The rewrite of the counterexample, or if there is none, the rule."""
        return self.definition if self.trace is None else self.trace[0]

    def __str__(self) -> str:
        word = {True: "verified", False: "wrong", None: "not verified"}[self.ok]
        lines = [f"{word}: rule {visible(self.rule)!r}: {self.reason}"]
        if case := self.reproducer:
            for title, program in (("before", case.before), ("after", case.after)):
                lines += [f"{title}:", indent(program_text(program), "  ")]
            lines += ["on:"] * bool(case.inputs)
            lines += [f"  {name} = {_elements(value)}" for name, value in case.inputs.items()]
        return "\n".join([*lines, *(f"note: {visible(note)}" for note in self.notes)])


def program_text(program: Graph) -> str:
    """A program in brief, with the type of each result."""
    program = copy_program(program)
    infer_types(Block(program))
    return to_text(program, brief=True).rstrip()


def _elements(value: object) -> str:
    text = np.array2string(np.asarray(value), separator=", ", threshold=MAX_SHOWN, edgeitems=2)
    return " ".join(text.split()).replace("[ ", "[").replace(" ,", ",").replace(" ]", "]")


def coverage(trials: Sequence[Trial], variants: int) -> str:
    """What the programs had, going by their first operands."""
    dtypes: set[str] = set()
    ranks: set[int] = set()
    attrs: dict[str, set[str]] = {}
    sizes: set[object] = set()
    for trial in trials:
        block = Block(trial.candidate.program)
        ops = block.ops()
        operands = (var for op in ops for var in block.operands(op))
        if (first := next((var for var in operands if not block.pred[var]), None)) is not None:
            dtype, shape = block.type(first)
            dtypes.add(dtype or "?")
            ranks.add(len(shape or ()))
            sizes.update(shape or ())
        for op in ops:
            for name, value in block.nodes[op]["attrs"].items():
                attrs.setdefault(name, set()).add(repr(value))
    parts = [", ".join(sorted(dtypes))] * bool(dtypes)
    if ranks:
        parts.append(f"rank {min(ranks)}" + f" to {max(ranks)}" * (len(ranks) > 1))
    parts += ["dynamic sizes"] * any(type(size) is not int for size in sizes)
    parts += ["empty tensors"] * (0 in sizes)
    if varied := [name for name, values in attrs.items() if len(values) > 1]:
        parts.append(f"values of {first_few(sorted(varied), MAX_LISTED)}")
    if variants > 1 and not any(trial.chose("context") for trial in trials):
        reached = {trial.chose("variant") for trial in trials}
        parts.append(f"{len(reached)} of {counted(variants, 'alternative')}")
    return "; ".join(parts)
