"""What `gl.verify` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Unpack
from zipfile import ZipFile

import numpy as np

from graphlab._support.files import refusing_misfits, write_file
from graphlab._support.formatting import counted, visible
from graphlab.analysis.diff import diff
from graphlab.analysis.verify.differential import Case, Finding
from graphlab.analysis.verify.inputs import Sample
from graphlab.display import Drawable, DrawOptions
from graphlab.errors import GraphlabError
from graphlab.formats import prepare_save
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import Graph, copy_program
from graphlab.rewrite.trace import Trace


@dataclass(repr=False, eq=False)
class Verdict:
    """Whether a rewrite kept what a program computes. It is true only if `ok` is True."""

    ok: bool | None  # None: it could not be run, and `reason` says why
    reason: str
    programs: tuple[Graph, Graph]
    trace: Trace | None = None
    step: int | None = None  # the first wrong step
    difference: float | None = None  # the largest one: at the wrong step, or else in the outputs
    reproducer: Case | None = None  # `.before`, `.after` and `.inputs` that show the fault
    samples: list[Sample] = field(default_factory=list)  # the inputs that were tried
    findings: dict[int, Finding] = field(default_factory=dict)  # by step
    outputs_agree: bool | None = None  # whether the whole programs gave the same results
    notes: list[str] = field(default_factory=list)  # what else was seen, or was not tried

    def __post_init__(self) -> None:
        self.reason = visible(self.reason)

    @property
    def rule(self) -> str | None:
        """The name of the rule or pass that made the wrong step."""
        return None if self.trace is None or self.step is None else self.trace[self.step].rule

    @property
    def checked(self) -> int:
        """How many steps were run and found right."""
        return sum(finding.ok is True for finding in self.findings.values())

    def __bool__(self) -> bool:
        return self.ok is True

    def describe_step(self, index: int) -> str | None:
        """One line on a step of the trace; None if it was not looked at."""
        finding = self.findings.get(index)
        if finding is None:
            return None
        if finding.ok:
            closeness = finding.difference and f"largest difference {finding.difference:.2g}"
            return f"verified, {visible(finding.text) or closeness or 'no difference'}"
        return f"{'not verified' if finding.ok is None else 'wrong'}: {visible(finding.text)}"

    def save_reproducer(self, folder: str | PathLike[str]) -> Path:
        """Write `before`, `after` and `inputs.npz`, on which `graphlab verify` shows the fault."""
        case, folder = self.reproducer, Path(folder)
        if case is None:
            raise GraphlabError(f"there is nothing to reproduce: {self}")
        buffer = BytesIO()
        with ZipFile(buffer, "w") as archive:  # np.savez takes some names for its own options
            for name, value in case.inputs.items():
                array = np.asarray(value)
                with archive.open(f"in:{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.astype(str) if array.dtype == object else array)
        dialect = dialect_of(case.before)
        files = [folder / f"{name}{dialect.suffix}" for name in ("before", "after")]
        for file in (*files, folder / "inputs.npz"):
            prepare_save(file)
        # Not `gl.save`: the fault to reproduce may be one for which that refuses a program.
        with refusing_misfits(f"a {dialect.suffix} file"):
            for program, file in zip((case.before, case.after), files):
                dialect.save(copy_program(program), file)
        write_file(folder / "inputs.npz", buffer.getvalue())
        return folder

    def _pictured(self) -> Drawable:
        if self.trace is not None and self.step is not None:
            return self.trace[self.step]
        return diff(*self.programs)

    def draw(self, path: str | PathLike[str], **options: Unpack[DrawOptions]) -> Path:
        """Draw the wrong step, or else all that differs between the two programs."""
        return self._pictured().draw(path, **options)

    def _repr_mimebundle_(self, **_: object) -> object:
        if self.step is None:
            return {"text/plain": str(self)}
        shown = self._pictured()._repr_mimebundle_()  # its caption holds `describe_step`
        bundle = shown[0] if isinstance(shown, tuple) else shown
        assert isinstance(bundle, dict)
        bundle["text/plain"] = str(self)
        return shown

    def __str__(self) -> str:
        steps = "" if self.trace is None else counted(len(self.trace), "step")
        if self.ok is None:
            count = f"\n{self.checked} of {steps} checked." if self.trace else ""
            return f"not verified: {self.reason}{count}"
        if self.ok:
            tried = counted(len(self.samples), "set") + " of inputs"
            at_step = max((finding.difference for finding in self.findings.values()), default=0)
            figures = {"at a step": at_step, "in the outputs": self.difference}
            seen = " and ".join(f"{n:.2g} {place}" for place, n in figures.items() if n)
            closeness = f"largest difference {seen}" if seen else "no difference"
            subject = f"{steps} and the outputs" if steps else "the outputs"
            lines = [f"verified: {subject} on {tried}, {closeness}", *self.notes]
            return "\n".join(map(visible, lines))
        if self.step is None:
            return f"wrong: {self.reason}"
        hidden = "\nThe final outputs hide this on the inputs tried." if self.outputs_agree else ""
        assert self.trace is not None
        return f"wrong at {step_text(self.trace, self.step)}: {self.reason}{hidden}"

    def __repr__(self) -> str:
        return f"<{self}>"


def step_text(trace: Trace, index: int) -> str:
    """A step as pictures number it, from 1, and as Python does."""
    return f"step {index + 1} of {len(trace)} (trace[{index}], {visible(trace[index].rule)})"
