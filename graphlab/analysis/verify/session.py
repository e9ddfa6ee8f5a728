"""One call of `gl.verify` on a trace or on two programs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from math import inf

import numpy as np

from graphlab._support.formatting import counted
from graphlab.analysis.diff import diff
from graphlab.analysis.diff.matching import Pairing
from graphlab.analysis.interface import interface_fault
from graphlab.analysis.verify.differential import UNTOLD, Finding, Version, combined, judge, refusal
from graphlab.analysis.verify.guessed import GuessedValues
from graphlab.analysis.verify.inputs import RECIPES, Sample, Sampler, explorations
from graphlab.analysis.verify.opwise import only_rounds
from graphlab.analysis.verify.probes import probe
from graphlab.analysis.verify.replay import (
    Region,
    Values,
    calls_of,
    free_values,
    region_of,
    used_results,
)
from graphlab.analysis.verify.search import Search
from graphlab.analysis.verify.steps import Replay, Watched, recorded
from graphlab.analysis.verify.tolerance import DRIFT
from graphlab.analysis.verify.uses import DataFlow, random_ops, windows_of
from graphlab.analysis.verify.verdict import Verdict, step_text
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.journal import INFO, Entry
from graphlab.ir.graph import ENDS, Graph
from graphlab.ir.hooks.runtime import MissingKernel, RuntimeUnavailable, runtime_of
from graphlab.rewrite.trace import Step, Trace

_WHOLE_RUNS = 50  # how many steps that cannot be cut out are run inside the whole program
_AMPLIFIED = "The program amplifies the rounding of {} agree: {}."


class Session:
    """One call of `verify`."""

    def __init__(
        self,
        sampler: Sampler,
        new: Block,
        trace: Trace | None,
        given: list[Sample],
        tolerances: dict[str, float],
    ) -> None:
        self.sampler, self.given, self.tolerances = sampler, given, tolerances
        self.old, self.new, self.trace = sampler.block, new, trace
        self.search = search = Search(sampler)
        self.source, self.recorded, self.notes = search.version, search.found, search.notes
        self.findings: dict[int, Finding] = {}
        self.regions: dict[int, Region] = {}  # by step
        self.ends = {*self.old.info.get("inputs", ()), *self.old.protected}
        self.whole_runs, self.flow = 0, DataFlow()
        self.stage = ""

    @property
    def doing(self) -> str:
        return self.stage or f"running the original, input set {len(self.recorded) + 1}"

    def verdict(self) -> Verdict:
        whole, tables = self._run_both()
        finding, step, agree = whole, None, whole.ok
        if self.trace is not None:
            step = self._first_wrong_step(self.trace, tables)
            if step is None and whole.ok is False and self.trace:
                step = self._blamed_step(self.trace, whole)
                if step is None:
                    finding = Finding(True, difference=whole.difference)
                    self.notes.append(_AMPLIFIED.format("steps whose own ops", whole.text))
            finding = finding if step is None else self.findings[step]
            unknowns = [index for index, found in self.findings.items() if found.ok is None]
            if finding.ok and unknowns:
                first = step_text(self.trace, unknowns[0])
                others = f" and {counted(len(unknowns) - 1, 'other')}" * (len(unknowns) > 1)
                lead = "the outputs agree, but " if agree else ""
                cause = self.findings[unknowns[0]].text
                finding = Finding(None, f"{lead}{first}{others} could not be checked: {cause}")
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
            agree,
            self.notes,
        )

    def _run_both(self) -> tuple[Finding, list[Values]]:
        """The finding on the whole programs, and the values on which steps are to be checked."""
        try:
            if not self.source.results:
                raise GraphlabError("it has no outputs")
            watched = self._watch()
            self._find_samples()
            # A trace needs no search, since each of its steps is run in its own block.
            is_blind = self.trace is None
            unrun = self._seek_branches() if is_blind and not self.given else []
            whole = self._whole(self.new.graph, probes=is_blind)
            if whole.ok and unrun:
                cause = f"no input was found that runs {min(unrun)}, which differs: pass inputs="
                whole = Finding(None, f"the outputs agree, but {cause}")
            tables = [Values(self.old, sample) for sample, _ in self.recorded]
            for table, (sample, _) in zip(tables, self.recorded):
                table.known |= watched.values_on(sample) if watched else {}
            return whole, tables
        except GraphlabError as error:
            tables = []
            if not isinstance(error, RuntimeUnavailable):
                with suppress(GraphlabError):
                    numbers = range(len(self.given or RECIPES))
                    tables = [GuessedValues(self.sampler, n, self.given) for n in numbers]
            self.recorded.clear()
            fault = interface_fault(self.old, self.new)
            unknown = Finding(None, f"the original cannot be run: {error}")
            return Finding(False, fault, inf) if fault else unknown, tables

    def _watch(self) -> Watched | None:
        """Have the search record the values at each step, where a further run would be costly."""
        if not self.trace or not self.search.is_costly or self.old.dialect.has_storage:
            return None
        watched = Watched(self.source, self._asked_for)
        try:
            watched.runner  # noqa: B018
        except GraphlabError:
            return None
        self.search.version = watched
        return watched

    def _find_samples(self) -> None:
        for number, part in enumerate(self.given):
            self.search.first(part, number)
        if not self.given:
            self.search.ordinary()
            if self.sampler.axes.keys:
                self.search.edges(self._windows())

    def _windows(self) -> set[int]:
        """See `windows_of`: those of the ops that differ between the programs."""
        is_costly = self.search.is_costly
        if self.trace is None:
            old, new = (
                {n for block in root.walk() for n in windows_of(block, block.ops(), flow)}
                for root, flow in ((self.old, DataFlow()), (self.new, DataFlow()))
            )
            return old ^ new if is_costly else old | new
        found: set[int] = set()
        for step in self.trace:
            # A rule's changed ops only read a new value, and may have any number of others.
            changed = frozenset() if _claimed(step) else step.changed
            old, new = (
                windows_of(side, _ops_among(side, nodes | changed), self.flow)
                for side, nodes in zip(step.views(), (step.removed, step.added))
            )
            found |= old ^ new if is_costly else old | new
        return found

    def _seek_branches(self) -> list[str]:
        """Add samples until each changed branch runs. Returns the branches that still do not."""
        changed = _changed_branches(self.old.graph, self.new)
        unrun = set(changed)
        if not unrun or interface_fault(self.old, self.new):
            return []
        for sample, _ in self.recorded:
            unrun -= _branches_taken(self.new, sample)
        for number, recipe in enumerate(explorations(self.sampler.seed), len(RECIPES) + 1):
            if not unrun:
                break
            sample = self.sampler.make(recipe, number, {})
            if reached := unrun & _branches_taken(self.new, sample):
                with suppress(GraphlabError):
                    self.recorded.append((sample, self.source.run(sample)))
                    unrun -= reached
        return [changed[branch] for branch in unrun]

    def _whole(self, program: Graph, probes: bool = False, base: Graph | None = None) -> Finding:
        """Whether a whole program does what the source does, or else `base`."""
        if fault := interface_fault(self.old, Block(program)):
            return Finding(False, fault, inf)
        source = self.source if base is None else Version(base)
        version = Version(program, self._twins, as_saved=True)
        tolerances = {dtype: DRIFT * share for dtype, share in self.tolerances.items()}
        # Noise takes many runs to measure, and a trace's steps tell better what is rounding.
        measures_noise = self.trace is None or not self.search.is_costly
        excuse = partial(only_rounds, source, version) if self.trace is None else None

        def on_sample(number: int, sample: Sample, expected: list[object]) -> Finding:
            self.stage = f"running the result, input set {number} of {len(self.recorded)}"
            try:
                found = version.run(sample)
            except GraphlabError as error:
                return refusal(source, version, sample, error)
            if wrong := next((earlier for earlier in findings if earlier.ok is False), None):
                return wrong  # to rule out rounding once more would take many runs
            expected = expected if base is None else source.run(sample)
            results = expected, found
            return judge(
                source, version, sample, *results, tolerances, False, measures_noise, excuse
            )

        findings: list[Finding] = []
        for number, record in enumerate(self.recorded, 1):
            findings.append(on_sample(number, *record))
        # A refusal goes first, since other faults may yet be put down to rounding.
        finding = combined(sorted(findings, key=lambda found: not found.is_refusal))
        for gap in (found for found in findings if isinstance(found.error, MissingKernel)):
            note = f"Some inputs went unchecked: {gap.text}."
            if finding.ok and note not in self.notes:
                self.notes.append(note)
        if finding.ok and (amplified := [found for found in findings if found.is_amplified]):
            self.notes.append(_AMPLIFIED.format("ops that", combined(amplified).text))
        if finding.ok and probes and not self.given and not self.search.is_costly:
            sample = self.recorded[0][0]
            seed = self.sampler.seed
            probed = probe(source, version, sample, sample, tolerances, seed, excuse=excuse)
            return probed if probed.ok is False else finding
        return finding

    @cached_property
    def _twins(self) -> dict[Node, Hashable]:
        """For two unrelated programs, which op of the first each op of the second stands for."""
        if self.trace is not None or not any(map(random_ops, self.new.walk())):
            return {}
        pairing = Pairing(self.old, self.new)
        return {op: pairing.back.get(op, (op,)) for op in pairing.b.ops}

    def _first_wrong_step(self, trace: Trace, tables: list[Values]) -> int | None:
        if not tables or not trace:
            return None
        self.stage = "recording the values at each step"
        replay = Replay([], self.tolerances, None if self.given else self.sampler.seed, self.flow)
        for replay.tables in recorded(self.old, tables, self._asked_for):
            for step in trace:
                self.stage = f"step {step.index + 1} of {len(trace)}"
                earlier = [self.findings[step.index]] if step.index in self.findings else []
                finding = combined([*earlier, self._check(step, replay)])
                self.findings[step.index] = finding
                if finding.ok is False:
                    return step.index
        return None

    def _blamed_step(self, trace: Trace, whole: Finding) -> int | None:
        """The step at which the outputs change, though none is wrong on its own values.

        A later call or iteration may show a fault, or the schedule. None if the outputs change
        only at steps that round otherwise, which the rest of the program then amplifies.
        """
        rounding = {n for n, found in self.findings.items() if found.ok and found.difference}
        is_plain = not self.old.dialect.has_storage and all(
            self.findings.get(step.index, whole).ok and step.views()[0].parent is None
            for step in trace
        )
        if rounding and is_plain and self.search.is_costly and _may_be_rounding(whole):
            return None
        start, base = 0, None
        while whole.ok is False:
            index, found = self._bisected(trace, start, base, whole)
            is_rounding = index in rounding and _may_be_rounding(found)
            if not is_rounding or self._differs_at_a_call(trace[index]):
                self.findings[index] = found
                return index
            start, base = index + 1, trace[index].after
            whole = self._whole(self.new.graph, base=base) if start < len(trace) else Finding(True)
        return None

    def _bisected(
        self, trace: Trace, start: int, base: Graph | None, last: Finding
    ) -> tuple[int, Finding]:
        seen = {len(trace) - 1: last}

        def is_wrong(index: int) -> bool:
            if index not in seen:
                seen[index] = self._whole(trace[index].after, base=base)
            return seen[index].ok is False

        index = bisect_left(range(len(trace)), True, start, key=is_wrong)
        return index, seen[index]

    def _differs_at_a_call(self, step: Step) -> bool:
        """For a step in a function, which was checked on its first call only."""
        old, new = step.views()
        while old.parent is not None and old.owner is not None:
            old = old.parent
        if old.parent is None:
            return False
        tables = [Values(old.root, sample) for sample, _ in self.recorded]
        replay = Replay(tables, self.tolerances, None, self.flow)
        functions = old.root.info["functions"]
        data = old.root.nodes
        calls = [op for op in old.root.ops() if data[op]["op"] in functions or "blocks" in data[op]]
        return not all(replay.check(old.root, new.root, [op]).ok for op in calls)

    @cached_property
    def _asked_for(self) -> list[Node]:
        """The values of the source next to what the steps touch."""
        source, near, trace = self.old, set[Node](), self.trace or ()
        for step in trace:
            old, new = step.views()
            if old.parent is None:
                region = self._region(step, old, new)
                near.update(region.boundary, region.heirs.values())
                for side, ops in ((old, region.old_ops), (new, region.new_ops)):
                    near.update(free_values(side, list(ops), ()))
                continue
            while old.parent is not None and old.parent.parent is not None:
                old = old.parent
            for op in [old.owner] if old.owner is not None else [op for _, op in calls_of(old)[:1]]:
                near.update(source.inputs(op).values() if op in source.nodes else ())
        # A view shares the types that the steps' views have inferred.
        first = trace[0].views()[0].root if trace else source
        makers = {op: None for var in source.nodes if var in near for op in source.pred[var]}
        return [var for var in used_results(first, makers) if var in near]

    def _region(self, step: Step, old: Block, new: Block) -> Region:
        if step.index not in self.regions:
            self.regions[step.index] = region_of(old, new, _touched(step), _claimed(step))
        return self.regions[step.index]

    def _check(self, step: Step, replay: Replay) -> Finding:
        old, new = step.views()
        touched, entries = _touched(step), _entries(step)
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
        finding = replay.check_region(old, new, self._region(step, old, new))
        if finding.ok is None and type(finding.error) is GraphlabError and self.recorded:
            # What comes before it may not run, as in a branch that is meant for other shapes.
            guessed = GuessedValues(self.sampler, 0, [self.recorded[0][0]])
            guessed.known.update(replay.tables[0].known)
            spare = Replay([guessed], self.tolerances, replay.seed, self.flow)
            if (second := spare.check_region(old, new, self._region(step, old, new))).ok:
                return second
        is_merge = step.definition is None and not step.added
        if is_merge and (not finding.ok or finding.difference):
            finding = replay.check(old, new, touched)
        if finding.ok is False:
            # The runtime may object to the cut only, so the whole program has the last word.
            may_be_the_cut = finding.is_refusal and not finding.is_probed
            whole = self._whole(step.after) if may_be_the_cut else finding
            if whole.ok is False:
                return finding
            return whole if old.parent is None else Finding(None, finding.text)
        if old.parent is None:
            return finding if finding.ok else self._inside_whole(step, finding)
        for outer in self._from_outside(step, old, new, replay, is_needed=not finding.ok):
            vouches = old.owner is None and finding is not UNTOLD
            if outer.ok is False or (outer.ok and not finding.ok and vouches):
                return outer
        return finding

    def _judges_itself(self, step: Step, old: Block) -> bool:
        """Whether the step rewrites an op of the source that runs only through the same pass."""
        defining_passes = runtime_of(old).defining_passes
        born = step.trace.history.index.born
        ops = (op for op in _ops_among(old, step.removed) if op not in born)
        return any(step.pass_name in defining_passes(old, op) for op in ops)

    def _inside_whole(self, step: Step, unknown: Finding) -> Finding:
        self.whole_runs += 1
        is_hopeless = isinstance(unknown.error, MissingKernel) or unknown is UNTOLD
        if self.whole_runs > _WHOLE_RUNS or is_hopeless or not self.recorded:
            return unknown
        return self._whole(step.after, probes=True)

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


def _touched(step: Step) -> frozenset[Node]:
    return step.added | step.removed | step.changed


def _ops_among(block: Block, nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if "op" in block.nodes.get(node, ())]


def _entries(step: Step) -> list[Entry]:
    return step.trace.history.entries[step.record.start : step.record.end]


def _claimed(step: Step) -> list[Entry]:
    """See `region_of`. A merge of values that turn out equal needs no run of their readers."""
    return _entries(step) if step.definition is not None or not step.added else []


def _may_be_rounding(finding: Finding) -> bool:
    """Whether both programs ran. Even a shape may follow from a number that rounding tipped."""
    return finding.case is not None and not finding.is_refusal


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
