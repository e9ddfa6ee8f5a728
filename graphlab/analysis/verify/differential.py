"""Runs two versions of a computation on the same inputs, and judges what comes out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import numpy as np

from graphlab.analysis.verify.inputs import Sample, nothing_can_run
from graphlab.analysis.verify.tolerance import Gap, gap, jittered
from graphlab.analysis.verify.uses import traits_in
from graphlab.errors import GraphlabError, cause_of
from graphlab.ir.adjacency import Node, NodeData, tables
from graphlab.ir.block import Block
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import Graph, Program, copy_program
from graphlab.ir.hooks.runtime import MissingKernel, Runner, runtime_of
from graphlab.ir.storage import add_hazard_edges
from graphlab.ops.traits import Movement

_JITTERED_SIZE = 1 << 20  # larger weights stay unread when noise is measured

_EXACT_ROLES = {"copy", "eq", "gt", "ge", "lt", "le", "where", "not", "and", "or", "max", "min"}
_TIPPING = 8  # roundings
# Whether rounding explains two lists of results on a sample, given the tolerances.
Excuse = Callable[[Sample, tuple[Sequence[object], Sequence[object]], Mapping[str, float]], bool]


class RuntimeCrash(GraphlabError):
    """A runtime raised what is no refusal, so the fault may be its own."""


@dataclass(frozen=True)
class Case:
    """Two programs and the inputs on which they part ways."""

    before: Graph
    after: Graph
    inputs: Sample


@dataclass(frozen=True)
class Finding:
    """What one comparison showed. `ok` is None if it could not be made."""

    ok: bool | None
    text: str = ""  # the fault, the reason why nothing is known, or why nothing had to run
    difference: float = 0.0
    case: Case | None = field(default=None, repr=False)
    is_refusal: bool = False  # the runtime ran the original only
    error: GraphlabError | None = None  # what kept the comparison from being made
    is_probed: bool = False  # on values that were chosen for the ops
    is_amplified: bool = False  # the results differ as `text` says, but no op does


UNTOLD = Finding(None, "the original gives nothing but NaN or empty tensors on these inputs")


def combined(findings: Iterable[Finding]) -> Finding:
    """Wrong on one sample is wrong, and a crash unknown. Else the samples that ran decide."""
    right, crashes, unknown = [], [], Finding(None, "there was no valid input for it")
    for finding in findings:
        if finding.ok is False:
            return finding
        if finding.ok:
            right.append(finding)
        elif isinstance(finding.error, RuntimeCrash):
            crashes.append(finding)
        else:
            unknown = finding
    return max(crashes or right, key=lambda finding: finding.difference, default=unknown)


class Version:
    """A program, ready to run. Its results are its outputs, then the state that it writes.

    With `as_saved`, the shapes that it declares are put to the test too.
    """

    def __init__(
        self, program: Graph, twins: Mapping[Node, Hashable] | None = None, as_saved: bool = False
    ) -> None:
        self.program, self.twins, self.as_saved = program, twins or {}, as_saved
        self.runtime = runtime_of(Block(program))
        nodes, info = tables(program)[0], program.graph
        state = sorted(info.get("state", ()), key=lambda var: nodes[var]["name"])
        self.results: list[Node] = [*info.get("outputs", ()), *state]
        self.names: list[str] = [nodes[var]["name"] for var in self.results]
        self.observed = self.runtime.observations(program)
        self.names += self.observed or ()
        self.inputs: list[str] = [nodes[var]["name"] for var in info.get("inputs", ())]

    @cached_property
    def runnable(self) -> Graph:
        program = copy_program(self.program)
        program.graph["outputs"] = tuple(self.results)
        nodes = tables(program)[0]
        # Memory that ops write to cannot be handed out as it is.
        names = {n: "copy" for n, var in enumerate(self.results) if "storage" in nodes[var]}
        if names and self.observed is None:
            copy_outputs(program, names)
        if not self.as_saved:
            self.runtime.drop_declared_shapes(program)
        return self.runtime.make_runnable(program, self.twins)

    @cached_property
    def _prepared(self) -> Runner | GraphlabError:
        try:
            with _crashes_caught():
                return self.runtime.observing(self.runnable)
        except GraphlabError as error:
            return error

    @property
    def runner(self) -> Runner:
        """The program in its runtime. Raises GraphlabError if it does not even load."""
        if isinstance(self._prepared, GraphlabError):
            raise self._prepared.with_traceback(None)
        return self._prepared

    @cached_property
    def rounds(self) -> bool:
        """False if its ops only move, pick and compare elements."""
        kinds = traits_in(self.program)
        return not all(isinstance(k, Movement) or (k and k.role in _EXACT_ROLES) for k in kinds)

    @cached_property
    def draws(self) -> dict[Hashable, str]:
        """Its random ops, each by what it is seeded with."""
        return {
            self.twins.get(op, op): block.describe(op)
            for block in Block(self.program).walk()
            for op, data in block.nodes.items()
            if "op" in data and block.is_pure(op) and not block.dialect.is_deterministic(block, op)
        }

    def run(self, sample: Sample) -> list[object]:
        """The results. Raises GraphlabError if the runtime refuses."""
        return self._run(self.runner, {name: sample[name] for name in self.inputs})

    def run_jittered(self, sample: Sample, seed: int, roundings: int = 1) -> list[object]:
        """The results when inputs and weights are each off by so many roundings."""
        random, program = np.random.default_rng(seed), copy_program(self.runnable)
        for data in tables(program)[0].values():
            if data.get("value") is not None and data["value"].size <= _JITTERED_SIZE:
                data["value"] = jittered(np.asarray(data["value"]), random, roundings)
        inputs = {name: jittered(sample[name], random, roundings) for name in self.inputs}
        return self._run(lambda given: self.runtime.observing(program)(given), inputs)

    def _run(self, runner: Runner, inputs: Mapping[str, object]) -> list[object]:
        with _crashes_caught():
            results = runner(inputs)
        return [np.asarray(x) if isinstance(x, np.generic) else x for x in results]


@contextmanager
def _crashes_caught() -> Iterator[None]:
    try:
        yield
    except GraphlabError:
        raise
    except Exception as error:  # a dialect's own code may raise anything
        raise RuntimeCrash(f"the runtime failed with {cause_of(error)}") from error


def copy_outputs(program: Program, names: Mapping[int, str]) -> None:
    """Have a program hand out copies, under these names, of the outputs at these positions."""
    edit, outputs = Recorder(program), list(program.graph["outputs"])
    if not edit.dialect.copy_op:
        return  # results are compared by position all the same
    for index, name in names.items():
        var = outputs[index]
        outputs[index] = edit.add_var(name, **edit.declared_type(var)._asdict())
        add_copy(edit, var, outputs[index])
    program.graph.update(outputs=tuple(outputs), next_id=edit.journal.next_id)
    add_hazard_edges(program)


def add_copy(edit: Recorder, source: Node, target: Node) -> None:
    """Add an op that copies one value into another."""
    signature = edit.signature(edit.dialect.copy_op)
    data: NodeData = {"kind": "op", "op": signature.type, "attrs": {}, "order": inf}
    edit.add_node(data, {signature.input_port(0): source}, {signature.first_output: target})


def judge(
    before: Version,
    after: Version,
    sample: Sample,
    expected: Sequence[object],
    found: Sequence[object],
    tolerances: Mapping[str, float],
    finite_only: bool = False,
    measures_noise: bool = True,
    excuse: Excuse | None = None,
) -> Finding:
    """Whether `found` is what `before` gives. `expected` may be a record from another run.

    With `finite_only`, any value may stand where the original has NaN or an infinity.
    """
    if finite_only:
        found = list(map(_where_finite, expected, found))

    def worst(wanted: Sequence[object], noisy: Sequence[Sequence[object]] = ()) -> tuple[str, Gap]:
        gaps = [
            gap(old, new, tolerances, [results[index] for results in noisy])
            for index, (old, new) in enumerate(zip(wanted, found))
        ]
        if not any(one.is_telling for one in gaps):
            return "", Gap(0.0, is_telling=not gaps)
        ranked = zip(before.names, gaps)
        return max(ranked, key=lambda x: (bool(x[1].fault), x[1].is_telling, x[1].difference))

    name, result = worst(expected)
    may_be_rounding = result.fault and result.is_numeric
    if may_be_rounding and excuse and excuse(sample, (expected, found), tolerances):
        return Finding(True, f"{name!r} {result.fault}", result.difference, is_amplified=True)
    can_feed = all(isinstance(value, np.ndarray | list | dict) for value in sample.values())
    if may_be_rounding and can_feed and measures_noise:
        try:
            expected = before.run(sample)
            repeats = (gap(x, y, tolerances) for x, y in zip(expected, before.run(sample)))
            if any(one.fault for one in repeats):
                return Finding(None, "the original gives other results each time it runs")
            name, result = worst(expected)
            noisy: list[list[object]] = []
            may_round = before.rounds or after.rounds
            if result.fault and may_round:
                noisy = [before.run_jittered(sample, n // 2, (-1) ** n) for n in range(4)]
                name, result = worst(expected, noisy)
            if result.fault and may_round and any(map(_is_discrete, expected)):
                # A tipped integer shows only if the noise is as large as what tipped it.
                for n in range(8):
                    tipped = before.run_jittered(sample, n // 2, (-1) ** n * _TIPPING)
                    noisy.append([x if _is_discrete(x) else None for x in tipped])
                name, result = worst(expected, noisy)
        except GraphlabError:
            pass  # then there is no measure of noise to excuse the difference
    if not result.is_telling:
        return UNTOLD
    if not result.fault:
        return Finding(True, difference=result.difference)
    if result.is_numeric and (drawn := _new_random_op(before, after)):
        return Finding(None, f"{drawn} draws random numbers of its own")
    case = Case(before.program, after.program, sample)
    return Finding(False, f"{name!r} {result.fault}", result.difference, case)


def _where_finite(expected: object, found: object) -> object:
    if not isinstance(expected, np.ndarray) or not isinstance(found, np.ndarray):
        return found
    is_alike = (expected.dtype, expected.shape) == (found.dtype, found.shape)
    is_float = expected.dtype.kind == "f"
    return np.where(np.isfinite(expected), found, expected) if is_alike and is_float else found


def _is_discrete(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biu"


def refusal(before: Version, after: Version, sample: Sample, error: GraphlabError) -> Finding:
    """The finding when the original ran and the new version does not."""
    if nothing_can_run(error) or isinstance(error, MissingKernel | RuntimeCrash):
        return Finding(None, str(error), error=error)
    case = Case(before.program, after.program, sample)
    fault = f"the original runs, but the result does not: {error}"
    return Finding(False, fault, inf, case, is_refusal=True)


def _new_random_op(before: Version, after: Version) -> str | None:
    """A random op that stands in for another one, and so cannot be made to draw alike."""
    old, new = before.draws, after.draws
    return next((new[op] for op in new if op not in old), None) if old.keys() - new.keys() else None
