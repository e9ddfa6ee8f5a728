"""Checks each step of a trace at its own boundary: on the values that reach it, then on probes."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from graphlab.analysis.verify.differential import (
    UNTOLD,
    Finding,
    Version,
    combined,
    copy_outputs,
    judge,
    refusal,
)
from graphlab.analysis.verify.inputs import Sample
from graphlab.analysis.verify.probes import probe
from graphlab.analysis.verify.replay import (
    Region,
    Values,
    as_sample,
    cut,
    free_values,
    input_name,
    ops_behind,
    region_of,
    share_inputs,
    used_results,
)
from graphlab.analysis.verify.uses import DataFlow, is_fed, trait_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.weights import is_array
from graphlab.ops import traits

_CONTEXT_DEPTH, _MAX_CONTEXT = 4, 200  # ops before a step
_FILLED = 3  # the size that a probe gives to an axis that was empty
_MAX_RECORDED = 256 << 20  # bytes
_SMALL = 4096  # elements


class Watched(Version):
    """A source whose runs also record these values, which spares `recorded` runs of its own."""

    def __init__(self, plain: Version, values: list[Node]) -> None:
        super().__init__(plain.program)
        self.plain, self.count, own = plain, len(self.results), set(self.results)
        self.results += [var for var in values if var not in own]
        self.kept: dict[int, tuple[Sample, dict[Node, object]]] = {}  # by the sample's id
        self.room = _MAX_RECORDED

    def run(self, sample: Sample) -> list[object]:
        if self.room <= 0:
            return self.plain.run(sample)
        results = super().run(sample)
        self.room -= sum(getattr(x, "nbytes", 0) for x in results[self.count :])
        if self.room > 0:
            self.kept[id(sample)] = sample, dict(zip(self.results, results))
        return results[: self.count]

    def values_on(self, sample: Sample) -> dict[Node, object]:
        """What was recorded of a run, which is then forgotten. Empty if there was no room."""
        return self.kept.pop(id(sample), (sample, {}))[1]


def recorded(source: Block, tables: list[Values], values: list[Node]) -> Iterator[list[Values]]:
    """The tables with these values of the source, in batches that are freed one after another."""
    values = [var for var in values if not is_fed(source, var)]
    version = None
    batch: list[Values] = []
    held = 0
    for table in tables:
        with suppress(GraphlabError):  # each step then asks for its own
            if not table.is_guessed and not all(var in table.known for var in values):
                ops = ops_behind(source, values, lambda var: not is_fed(source, var))
                fed = table.of(source, free_values(source, ops, ()))
                version = version or Version(cut(source, ops, values, fed))
                table.known.update(zip(values, version.run(as_sample(source, fed))))
        size = sum(getattr(table.known.get(var), "nbytes", 0) for var in values)
        batch.append(table)
        held += size
        if held + size > _MAX_RECORDED or table is tables[-1]:
            yield batch
            for done in batch:
                done.known.clear()
            batch, held = [], 0


@dataclass
class Replay:
    """Judges the changes of one trace, which must be given in order."""

    tables: Sequence[Values]
    tolerances: Mapping[str, float]
    seed: int | None  # with none, there are no probes
    flow: DataFlow
    probed: set[Hashable] = field(default_factory=set)  # the changes that passed their probes

    def check(self, old: Block, new: Block, touched: Iterable[Node]) -> Finding:
        """Whether a change to one block leaves the values at its boundary as they were."""
        return self.check_region(old, new, region_of(old, new, touched))

    def check_region(self, old: Block, new: Block, region: Region) -> Finding:
        """`check`, for a region that is at hand."""
        versions: dict[Hashable, Version] = {}
        for table in self.tables:
            table.versions = versions
        change = _Change(old, new, region, self.tolerances)
        finding = Finding(True, "it touches nothing that is used")
        if region.boundary:
            finding = combined(map(change.judge, self.tables))
            is_unseen = finding is UNTOLD or type(finding.error) is GraphlabError
            if is_unseen and change.is_merge():
                finding = Finding(True, "it only drops a copy or a repeat")
            elif self.seed is not None and (finding.ok or finding is UNTOLD):
                with suppress(GraphlabError):  # the finding then stands as it is
                    finding = self._probed(change, finding, self.seed)
        # What only these ops read may have changed its meaning along with them.
        inner = {var for op in region.old_ops for var in old.outputs(op).values()}
        for table in self.tables:
            for var in inner.difference(region.boundary).union(region.heirs):
                table.known.pop(var, None)
            for var, value in change.made.get(table, {}).items():
                table.known.setdefault(var, value)
        return finding

    def _probed(self, change: _Change, finding: Finding, seed: int) -> Finding:
        """The finding, once the change has also been tried on values chosen for its own ops."""
        old, table = change.old, change.telling or next(iter(change.samples), None)
        if table is None or change.is_merge():
            return finding
        if not any(self.flow.is_data(old, var) for var in change.region.boundary):
            return finding
        sample = change.samples[table]
        if not finding.ok and self._data_inputs(change) == sample.keys():
            sample = {name: _filled(value) for name, value in sample.items()}
        found = self._probe(change, sample, seed)
        if found.ok:
            return finding if finding.ok else found
        if found.ok is None:
            return finding
        # The step may rely on what the ops before it give, as Abs may go after a Relu.
        # Short of all weights these are alike in each layer, and so are probed once.
        contexts = (frozenset(self._context(change, depth)) for depth in (0, _CONTEXT_DEPTH))
        for context in filter(None, dict.fromkeys(contexts)):
            wide = change.after(context)
            if (found := self._probe(wide, wide.gather(table), seed, is_far=True)).ok:
                break
        if found.ok is False:
            return found
        return replace(finding, text="for the values that reach it") if finding.ok else finding

    def _probe(self, change: _Change, sample: Sample, seed: int, is_far: bool = False) -> Finding:
        free = self._data_inputs(change)
        if (key := (change.key(sample, free), is_far)) in self.probed:
            return Finding(True)
        if (found := probe(*change.versions, sample, free, self.tolerances, seed, is_far)).ok:
            self.probed.add(key)
        return found

    def _data_inputs(self, change: _Change) -> set[str]:
        free = ((block, var) for block, values in change.free.items() for var in values)
        return {input_name(block, var) for block, var in free if self.flow.is_data(block, var)}

    def _context(self, change: _Change, least: int) -> set[Node]:
        """The ops before a change, back to products at `least` this far: those give any value."""
        block, found = change.old, set[Node]()
        waiting = deque((var, 0) for values in change.free.values() for var in values)
        while waiting and len(found) < _MAX_CONTEXT:
            var, depth = waiting.popleft()
            op = block.producer(var) if var in block.nodes else None
            if op is None or op in found or is_fed(block, var) or not self.flow.is_data(block, var):
                continue
            is_product = isinstance(trait_of(block, op), traits.MatMul | traits.Conv)
            if depth < least or not is_product:
                found.add(op)
                waiting += [(operand, depth + 1) for operand in block.inputs(op).values()]
        return found


class _Change:
    """The two versions of a region, as programs. The first sample that reaches it shapes them."""

    def __init__(
        self, old: Block, new: Block, region: Region, tolerances: Mapping[str, float]
    ) -> None:
        self.old, self.new, self.region, self.tolerances = old, new, region, tolerances
        self.ends = {old: region.boundary, new: [region.heirs.get(v, v) for v in region.boundary]}
        self.made: dict[Values, dict[Node, object]] = {}
        self.ops: dict[Block, list[Node]] = {}
        self.free: dict[Block, list[Node]] = {}
        self.examples: dict[Node, object] = {}
        self.samples: dict[Values, Sample] = {}
        self.telling: Values | None = None  # the first that gave something to compare

    def after(self, ops: frozenset[Node]) -> _Change:
        """The same change, with these earlier ops in both versions."""
        region, kept = self.region, {op for op in ops if op in self.new.nodes}
        region = region._replace(old_ops=region.old_ops | ops, new_ops=region.new_ops | kept)
        return _Change(self.old, self.new, region, self.tolerances)

    def judge(self, table: Values) -> Finding:
        try:
            finding = self._compare(table)
        except GraphlabError as error:
            return Finding(None, str(error), error=error)
        if finding.ok and self.telling is None:
            self.telling = table
        return finding

    def gather(self, table: Values) -> Sample:
        """The inputs of both versions."""
        sample: Sample = {}
        for block, touched in ((self.old, self.region.old_ops), (self.new, self.region.new_ops)):
            if block not in self.ops:
                self.ops[block] = self._ops(block, touched, table)
                self.free[block] = free_values(block, self.ops[block], self.ends[block])
            fed = table.of(block, self.free[block])
            sample |= as_sample(block, fed)
            self.examples |= fed
        self.samples[table] = sample
        return sample

    def _compare(self, table: Values) -> Finding:
        recorded = None if table.is_guessed else table.of(self.old, self.region.boundary)
        sample = self.gather(table)
        expected = self.versions[0].run(sample) if recorded is None else list(recorded.values())
        try:
            version = self.replacement
            made = dict(zip(version.results, version.run(sample))) if version else {}
        except GraphlabError as error:
            self.versions[0].run(sample)
            return refusal(*self.versions, sample, error)
        self.made[table] = made
        at_hand = table.of(self.new, [var for var in self.ends[self.new] if var not in made]) | made
        found = [at_hand[var] for var in self.ends[self.new]]
        if not all(map(_identical, expected, found)):
            return judge(*self.versions, sample, expected, found, self.tolerances)
        # With no inputs, or a result that is always empty, there is nothing more to see.
        shapes = (self.old.declared_type(var).shape or () for var in self.region.boundary)
        if any(map(_has_numbers, expected)) or not sample or all(0 in shape for shape in shapes):
            return Finding(True)
        return UNTOLD

    def _ops(self, block: Block, touched: set[Node], table: Values) -> list[Node]:
        """The touched ops, with those that make what they read and what cannot be fed."""
        can_fetch = runtime_of(block).can_fetch

        def goes_on(var: Node) -> bool:
            if block.producer(var) in touched or not can_fetch(block, var):
                return True
            table.of(self.old if var in self.old.nodes else block, [var])
            return not table.can_feed(var)

        return ops_behind(block, self.ends[block], goes_on)

    def is_merge(self) -> bool:
        """Whether each value only gives way to its original, or to a repeat of its own op."""
        old, heirs = self.old, self.region.heirs

        def definition(var: Node, depth: int = 0) -> Hashable:
            if var not in old.nodes or (op := old.producer(var)) is None:
                return var
            if old.nodes[op]["op"] == old.dialect.copy_op and len(old.operands(op)) == 1:
                return definition(old.operands(op)[0], depth + 1) if depth < 8 else var
            operands = {port: _value_key(old, n, n) for port, n in old.inputs(op).items()}
            return op_key(old, op), frozenset(operands.items()), *old.pred[var][op]

        only_heirs = len(heirs) == len(self.region.boundary)
        return only_heirs and all(definition(a) == definition(b) for a, b in heirs.items())

    def key(self, sample: Sample, free: set[str]) -> Hashable:
        """Equal for two changes that compute alike, such as one rewrite in each layer."""
        numbers: dict[Node, int] = {}

        def value(block: Block, var: Node) -> Hashable:
            return _value_key(block, var, numbers.setdefault(var, len(numbers)))

        parts: list[Hashable] = []
        for block, ops in self.ops.items():
            parts.append(tuple(value(block, var) for var in self.ends[block]))
            for op in ops:
                edges = [*block.inputs(op).items(), *block.outputs(op).items()]
                parts.append((op_key(block, op), *((port, value(block, n)) for port, n in edges)))
        for name, x in sample.items():
            is_free = name in free and isinstance(x, np.ndarray)
            parts.append((x.dtype, x.shape) if is_free else _data_key(x))
        return tuple(parts)

    @cached_property
    def replacement(self) -> Version | None:
        """The new version with all that later steps may ask for; None if nothing is to run."""
        new, ops = self.new, self.ops[self.new]
        computed = [var for var in self.ends[new] if new.weight(var) is None]
        computed = [var for var in computed if var not in self.free[new]]
        outputs = list(dict.fromkeys([*computed, *used_results(new, ops)]))
        return Version(cut(new, ops, outputs, self.examples)) if computed else None

    @cached_property
    def versions(self) -> tuple[Version, Version]:
        sides = self.ops.items()
        old, new = (cut(block, ops, self.ends[block], self.examples) for block, ops in sides)
        # Both must hand out their outputs under the same names.
        names = [self.old.nodes[var]["name"] for var in self.region.boundary]
        own = [new.nodes[var]["name"] for var in new.graph["outputs"]]
        copy_outputs(new, {n: name for n, name in enumerate(names) if name != own[n]})
        share_inputs(old, new)
        return Version(old), Version(new)


def _data_key(value: object) -> Hashable:
    """Equal only for equal data. What is large or odd equals nothing."""
    if isinstance(value, list | tuple):
        return tuple(map(_data_key, value))
    if isinstance(value, int | float | str | bytes | None):
        return repr(value)
    if is_array(value) and value.size <= _SMALL and value.dtype != object:
        return value.dtype, value.shape, np.asarray(value).tobytes()
    return object()


def op_key(block: Block, op: Node) -> Hashable:
    """Equal only for ops of one type and equal attributes, and with no blocks."""
    data = block.nodes[op]
    if "blocks" in data:
        return object()
    return data["op"], frozenset((name, _data_key(x)) for name, x in data["attrs"].items())


def _value_key(block: Block, var: Node, identity: Hashable) -> Hashable:
    weight = block.weight(var)
    if weight is None:
        return identity
    return _data_key(weight) if weight.size <= _SMALL else ("weight", var)


def _filled(value: object) -> object:
    if not isinstance(value, np.ndarray) or value.size:
        return value
    return np.ones([size or _FILLED for size in value.shape], value.dtype)


def _identical(old: object, new: object) -> bool:
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return False
    has_nan = old.dtype.kind == "f" and not _has_numbers(old)
    return old.dtype == new.dtype and np.array_equal(old, new, equal_nan=has_nan)


def _has_numbers(value: object) -> bool:
    if not isinstance(value, np.ndarray):
        return True
    return bool(value.size) and bool(value.flat[0] == value.flat[0] or np.any(value == value))
