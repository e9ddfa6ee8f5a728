"""`gl.verify`: runs a program before and after its rewrites, and names the first wrong step."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from math import inf

import numpy as np

from graphlab._support.formatting import counted
from graphlab._support.progress import working
from graphlab.analysis.diff import diff
from graphlab.analysis.diff.matching import Pairing
from graphlab.analysis.interface import check_one_format, interface_fault
from graphlab.analysis.verify.differential import Finding, Version, combined, judge, refusal
from graphlab.analysis.verify.inputs import (
    RECIPES,
    Inputs,
    Sample,
    Sampler,
    explorations,
    read_inputs,
    valid_samples,
)
from graphlab.analysis.verify.replay import Replay, Values, calls_of, used_results
from graphlab.analysis.verify.tolerance import Tolerance, tolerances_from
from graphlab.analysis.verify.verdict import Verdict, step_text
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.edit.journal import INFO, Entry
from graphlab.ir.graph import ENDS, Graph
from graphlab.ir.hooks.runtime import MissingKernel, runtime_of
from graphlab.rewrite.trace import Step, Trace

_DRIFT = 4  # rounding adds up through a whole program, so its outputs get this many tolerances
_WHOLE_RUNS = 50  # how many steps that cannot be cut out are run inside the whole program


def verify(
    a: Trace | Graph,
    b: Graph | None = None,
    *,
    inputs: Inputs | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
) -> Verdict:
    """Check a trace step by step, or two programs by their outputs, in the real runtime.

    `inputs` is a mapping from names to arrays, an .npz file, or a list of these; what it leaves
    out is made up from `seed`. `tolerance` is relative: one number, or one for each dtype.

    >>> import graphlab as gl
    >>> from graphlab.examples import mlp
    >>> leaky = gl.Rule("leaky", lambda x: gl.op.Relu(x), lambda x: gl.op.LeakyRelu(x))
    >>> verdict = gl.verify(gl.apply(mlp(), leaky))
    >>> verdict.ok, verdict.step, verdict.rule
    (False, 0, 'leaky')

    Raises GraphlabError for arguments that make no sense. What cannot be run gives `ok` None.
    """
    programs: tuple[Graph, Graph]
    if isinstance(a, Trace) and b is None:
        trace, programs = a, (a.source, a.result)
    elif not isinstance(a, Trace) and b is not None:
        trace, programs = None, (a, b)
    else:
        raise GraphlabError("verify takes a trace, or two programs")
    if not isinstance(seed, int) or seed < 0:
        raise GraphlabError(f"the seed must be a whole number from 0 up, not {seed!r}")
    with checked(*programs):
        old, new = map(Block, programs)
        check_one_format(old, new)
        given = [] if inputs is None else read_inputs(inputs, old)
        session = _Session(old, new, trace, tolerances_from(tolerance))
        with working(lambda: f"verifying{f' step {len(session.findings)}' * (trace is not None)}"):
            verdict = session.verdict(Sampler(old, seed), given)
    if trace is not None:
        trace.verdict = verdict
    return verdict


def valid_inputs(program: Graph, inputs: Inputs | None = None, seed: int = 0) -> Sample:
    """One set of inputs on which a program runs: the first of `inputs`, with the rest made up.

    Raises GraphlabError if `inputs` do not fit, or if none are found.
    """
    block = Block(program)
    given = [] if inputs is None else read_inputs(inputs, block)
    return valid_samples(Sampler(block, seed), given[:1], Version(program).run)[0][0]


class _Session:
    """One call of `verify`."""

    def __init__(
        self, old: Block, new: Block, trace: Trace | None, tolerances: dict[str, float]
    ) -> None:
        self.old, self.new, self.trace, self.tolerances = old, new, trace, tolerances
        self.source = Version(old.graph)
        self.recorded: list[tuple[Sample, list[object]]] = []
        self.findings: dict[int, Finding] = {}
        self.ends = {*old.info.get("inputs", ()), *old.protected}
        self.whole_runs = 0

    def verdict(self, sampler: Sampler, given: list[Sample]) -> Verdict:
        try:
            if not self.source.results:
                raise GraphlabError("it has no outputs")
            self.recorded = valid_samples(sampler, given, self.source.run)
            # A trace needs no search, since each of its steps is run in its own block.
            unrun = self._seek_branches(sampler) if self.trace is None and not given else []
            whole = self._whole(self.new.graph)
            if whole.ok and unrun:
                cause = f"no input was found that runs {min(unrun)}, which differs: pass inputs="
                whole = Finding(None, f"the outputs agree, but {cause}")
        except GraphlabError as error:
            fault = interface_fault(self.old, self.new)
            unknown = Finding(None, f"the original cannot be run: {error}")
            whole = Finding(False, fault, inf) if fault else unknown
        step = None if self.trace is None else self._first_wrong_step(self.trace, whole)
        finding = whole if step is None else self.findings[step]
        unknowns = [index for index, found in self.findings.items() if found.ok is None]
        if self.trace is not None and finding.ok and unknowns:
            first = step_text(self.trace, unknowns[0])
            others = f" and {counted(len(unknowns) - 1, 'other')}" * (len(unknowns) > 1)
            cause = self.findings[unknowns[0]].text
            finding = Finding(None, f"the outputs agree, but {first}{others} did not run: {cause}")
        return Verdict(
            finding.ok,
            finding.text,
            (self.old.graph, self.new.graph),
            self.trace,
            step,
            None if finding.ok is None else finding.difference,
            finding.case,
            [sample for sample, _ in self.recorded],
            self.findings,
            whole.ok,
        )

    def _seek_branches(self, sampler: Sampler) -> list[str]:
        """Add samples until each changed branch runs. Returns the branches that still do not."""
        changed = _changed_branches(self.old.graph, self.new)
        unrun = set(changed)
        if not unrun or interface_fault(self.old, self.new):
            return []
        for sample, _ in self.recorded:
            unrun -= _branches_taken(self.new, sample)
        for number, recipe in enumerate(explorations(sampler.seed), len(RECIPES) + 1):
            if not unrun:
                break
            sample = sampler.make(recipe, number, {})
            if reached := unrun & _branches_taken(self.new, sample):
                with suppress(GraphlabError):
                    self.recorded.append((sample, self.source.run(sample)))
                    unrun -= reached
        return [changed[branch] for branch in unrun]

    def _whole(self, program: Graph) -> Finding:
        """Whether a whole program does what the source does."""
        if fault := interface_fault(self.old, Block(program)):
            return Finding(False, fault, inf)
        version = Version(program, self._twins)
        tolerances = {dtype: _DRIFT * share for dtype, share in self.tolerances.items()}

        def on_sample(sample: Sample, expected: list[object]) -> Finding:
            try:
                found = version.run(sample)
            except GraphlabError as error:
                return refusal(self.source, version, sample, error)
            return judge(self.source, version, sample, expected, found, tolerances)

        return combined(on_sample(*record) for record in self.recorded)

    @cached_property
    def _twins(self) -> dict[Node, Hashable]:
        """For two unrelated programs, which op of the first each op of the second stands for."""
        ops = ((block, op) for block in self.new.walk() for op in block.ops())
        is_random = (block.is_pure(op) and not block.is_deterministic(op) for block, op in ops)
        if self.trace is not None or not any(is_random):
            return {}
        pairing = Pairing(self.old, self.new)
        return {op: pairing.back.get(op, (op,)) for op in pairing.b.ops}

    def _first_wrong_step(self, trace: Trace, whole: Finding) -> int | None:
        if self.recorded and trace:
            replay = Replay(self.old, [sample for sample, _ in self.recorded], self.tolerances)
            replay.prefetch(self.old, self._asked_for(trace))
            # Each step's view would otherwise infer these again, from the inputs on.
            types = trace[0].views()[0].root.types
            types.update(self.old.types | types)
            for step in trace:
                finding = self.findings[step.index] = self._check(step, replay)
                if finding.ok is False:
                    return step.index
        if whole.ok is not False or not trace:
            return None
        # No step is wrong on its own values: a later call or iteration shows it, or the schedule.
        seen = {len(trace) - 1: whole}

        def is_wrong(index: int) -> bool:
            if index not in seen:
                seen[index] = self._whole(trace[index].after)
            return seen[index].ok is False

        index = bisect_left(range(len(trace)), True, key=is_wrong)
        self.findings[index] = seen[index]
        return index

    def _asked_for(self, trace: Trace) -> list[Node]:
        """The values of the source next to what the steps touch."""
        source = self.old
        touched = {node for step in trace for node in step.removed | step.changed}
        ops = {node for node in touched if "op" in source.nodes.get(node, ())}
        read = {var for op in ops for var in source.inputs(op).values()}
        ops |= {maker for var in read for maker in source.pred[var]}
        inputs = set(source.info.get("inputs", ()))
        results = used_results(source, [op for op in source.nodes if op in ops])
        return [var for var in results if var not in inputs]

    def _check(self, step: Step, replay: Replay) -> Finding:
        old, new = step.views()
        touched = step.added | step.removed | step.changed
        entries = step.trace.history.entries[step.record.start : step.record.end]
        graphs = {id(entry[1]) for entry in entries}
        touches_ends = old.info is not new.info or not touched.isdisjoint(self.ends)
        if old.parent is None and touches_ends and (fault := interface_fault(old, new)):
            return Finding(False, fault, inf)
        if self._judges_itself(step, old):
            replay.check(old, new, touched)
            return Finding(None, f"{step.pass_name} is itself the only definition of this op")
        if graphs - {id(step.record.graph)} or _redefines(old, new, entries):
            replay.check(old, new, touched)
            return self._inside_whole(step, Finding(None, "it changes several blocks at once"))
        is_rule = step.definition is not None
        # A merge of values that turn out equal needs no run of their readers.
        finding = replay.check(old, new, touched, by_rule=is_rule or not step.added)
        if not (is_rule or step.added or (finding.ok and not finding.difference)):
            finding = replay.check(old, new, touched)
        if finding.ok is False:
            # The runtime may object to the cut only, so the whole program has the last word.
            whole = self._whole(step.after) if finding.is_refusal else finding
            if whole.ok is False:
                return finding
            return whole if old.parent is None else Finding(None, finding.text)
        if old.parent is None:
            return finding if finding.ok else self._inside_whole(step, finding)
        for outer in self._from_outside(step, old, new, replay, is_needed=not finding.ok):
            if outer.ok is False or (outer.ok and not finding.ok and old.owner is None):
                return outer
        return finding

    def _judges_itself(self, step: Step, old: Block) -> bool:
        """Whether the step rewrites an op of the source that runs only through the same pass."""
        defining_passes = runtime_of(old).defining_passes
        born = step.trace.history.index.born
        ops = (n for n in step.removed if n not in born and "op" in old.nodes.get(n, ()))
        return any(step.pass_name in defining_passes(old, op) for op in ops)

    def _inside_whole(self, step: Step, unknown: Finding) -> Finding:
        self.whole_runs += 1
        if self.whole_runs > _WHOLE_RUNS or isinstance(unknown.error, MissingKernel):
            return unknown
        return self._whole(step.after)

    def _from_outside(
        self, step: Step, old: Block, new: Block, replay: Replay, is_needed: bool
    ) -> Iterator[Finding]:
        """Judge a change in a block at the op that runs it, which covers all of its iterations."""
        while old.parent is not None and new.parent is not None:
            if old.owner is None:
                calls = calls_of(old) if is_needed else []
                if is_needed and not calls:
                    yield Finding(True, "nothing calls this function")
                for block, op in calls[:1]:
                    if block.parent is None:
                        yield replay.check(old.root, new.root, [op])
                    else:
                        yield self._whole(step.after)
                return
            if is_needed or old.info.get("inputs") or old.info.get("state"):
                yield replay.check(old.parent, new.parent, [old.owner])
            old, new = old.parent, new.parent


def _redefines(old: Block, new: Block, entries: list[Entry]) -> bool:
    """Whether a step changes what untouched ops mean: their functions, or a block's ends."""
    if not any(entry[0] == INFO for entry in entries):
        return False
    before, after = (side.info.get("functions", {}) for side in (old, new))
    is_replaced = any(before.get(name, body) is not body for name, body in after.items())
    return is_replaced or any(old.info.get(key) != new.info.get(key) for key in ENDS)


def _changed_branches(old: Graph, new: Block) -> dict[Block, str]:
    """The branches of `new` that hold something other than `old` has there, with their names."""
    branches = dict(_branches(new, lambda block, var, wanted: True))
    if not any(branches.values()):
        return {}
    difference = diff(old, new.graph)
    differing = difference.added | {difference.pairs[node] for node in difference.changed}
    return {b: name for b, name in branches.items() if name and not differing.isdisjoint(b.nodes)}


def _branches_taken(root: Block, sample: Sample) -> set[Block]:
    """The branches that run on one sample."""
    values = Values(root, sample)

    def is_taken(block: Block, var: Node, wanted: bool) -> bool:
        return bool(np.asarray(values.one(block, var)).all()) == wanted

    try:
        return {branch for branch, _ in _branches(root, is_taken)}
    except GraphlabError:
        return set()


def _branches(
    block: Block, enters: Callable[[Block, Node, bool], bool]
) -> Iterator[tuple[Block, str | None]]:
    """Each branch that `enters` lets in, with its name unless a constant decides on it.

    Loops and functions are left out, since one run takes a branch there many times.
    """
    for op in block.owners():
        for name, child in block.children(op).items():
            if (found := runtime_of(block).condition(block, op, name)) and enters(block, *found):
                is_open = block.weight(found[0]) is None
                yield child, f"the block {name!r} of {block.describe(op)}" if is_open else None
                yield from _branches(child, enters)
