"""Constant folding: computes what does not depend on the inputs, in the format's real runtime."""

from __future__ import annotations

from math import prod

import numpy as np

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.raw import release_unread
from graphlab.ir.graph import Program
from graphlab.ir.hooks.runtime import RuntimeUnavailable
from graphlab.ir.subgraph import extract
from graphlab.ir.weights import MissingWeight, dtype_name, numpy_dtype
from graphlab.passes.dce import connected_groups, drop_unused_captures
from graphlab.passes.fold_budget import Budget, FoldState, Plan, bytes_of
from graphlab.rewrite.registry import graph_pass

BATCH_OPS = 512  # a runtime's start-up is not linear in the size of a program
BATCH_BYTES = 64 << 20
MAX_WAVES = 32

Feeds = dict[str, np.ndarray]


@graph_pass(trusted=True)
def fold(edit: Editor, *, max_growth: int = 16384) -> None:
    """Constant folding: replace what does not depend on the inputs by its value, computed in the
    real runtime. Random ops stay. No shared weight is copied, and the whole program grows by at
    most `max_growth` bytes.

    Each connected group of constant ops is one step.
    """
    hooks, steps = edit.dialect.folding, edit.journal.steps
    hooks.refresh(edit)
    for _ in range(MAX_WAVES):
        wave = _Wave(edit, max_growth)
        if not wave.fold():
            break
        _release_captures(edit, wave.budget.captured)
        hooks.refresh(edit)
        folded = len(steps)
        hooks.after_folding(edit)
        if len(steps) == folded and not wave.is_partial:
            break
    if hooks.lifts_literals:
        _lift_literals(edit)


def _release_captures(edit: Editor, values: set[Node]) -> None:
    """Remove the weights around a block that it has stopped reading, as the budget counts on."""
    sources = [edit.source(var) for var in values if var in edit.nodes and not edit.succ[var]]
    block = edit
    while sources and block.parent is not None and block.owner is not None:
        owner: Node = block.owner
        block = block.parent
        drop_unused_captures(block, owner)
        with block.step(raw=True):
            release_unread(block, [var for home, var in sources if home is block])


def _lift_literals(edit: Editor) -> None:
    literals = {
        var: value
        for op, data in edit.nodes.items()
        if data["kind"] == "op" and (value := edit.dialect.literal(edit, op)) is not None
        for var in edit.outputs(op).values()
        if var not in edit.protected and edit.dialect.folding.may_fold(edit, op)
    }
    if literals:
        edit.replace(literals)


class _Wave:
    """Folds all that can be sized now. What waits on a result's size is left to the next wave."""

    def __init__(self, edit: Editor, max_growth: int) -> None:
        self.edit, self.hooks = edit, edit.dialect.folding
        self.budget = Budget(edit, max_growth)
        self.sizes = self.budget.sizes
        self.refused = edit.analysis(FoldState).refused.setdefault(max_growth, set())
        self.values: dict[Node, np.ndarray] = {}
        self.ops: Plan = {}
        self.failures: list[str] = []
        self.is_partial = False

    def fold(self) -> bool:
        """Returns whether anything was folded."""
        self.ops = self.budget.choose(self._sized(self._candidates()))
        try:
            for batch in self._batches():
                self._evaluate(batch)
        except Decline as why:
            self.edit.note(f"skipped the ops that have to be run, because {why}")
            self.refused.update(self._pending())
        if self.failures:
            more = f" and {len(self.failures) - 1} more" if self.failures[1:] else ""
            self.edit.note(f"kept what could not be run: {self.failures[0]}{more}")
        self._choose_again()
        changed = False
        for group in connected_groups(self.edit, self.ops):
            wanted = self._wanted(group)
            if wanted and self.edit.replace({var: self.values[var] for var in wanted}):
                changed = True
            else:
                self.refused.update(group)
        return changed

    def _choose_again(self) -> None:
        """Choose again among the ops that ran, now that their sizes are certain."""
        pending = set(self._pending())
        done = {op: results for op, results in self.ops.items() if op not in pending}
        self.sizes |= {var: bytes_of(self.values[var]) for made in done.values() for var in made}
        self.ops = self.budget.choose(done)
        self.refused.update(done.keys() - self.ops.keys())
        self.budget.spend(self.ops)

    def _results(self, op: Node) -> list[Node]:
        nodes, outputs = self.edit.nodes, self.edit.outputs(op).items()
        empty = self.hooks.metadata_outputs
        return [v for p, v in outputs if p not in empty and not nodes[v].get("phantom")]

    def _candidates(self) -> dict[Node, None]:
        """The ops whose results are the same in every run, in program order."""
        edit = self.edit
        found: dict[Node, None] = {}
        fixed: set[Node] = set()
        for op in edit.ops():
            if op in self.refused or edit.dialect.literal(edit, op) is not None:
                continue
            # Each output that becomes a constant needs an op to copy it.
            if op in edit.journal.pinned or len(edit.protected.intersection(edit.succ[op])) > 1:
                continue
            reads = edit.inputs(op).values()
            if all(var in fixed or edit.weight(var) is not None for var in reads):
                if not self._can_run(op):
                    continue
                if any(var in self.values for var in reads):
                    self._learn(op)
            elif not self._learn(op):
                continue
            found[op] = None
            fixed.update(self._results(op))
        return found

    def _can_run(self, op: Node) -> bool:
        edit = self.edit
        if "blocks" in edit.nodes[op] or not edit.is_deterministic(op):
            return False
        results = self._results(op)
        if not results or any("storage" in edit.nodes[var] for var in results):
            return False
        weights = [edit.weight(var) for var in edit.inputs(op).values()]
        is_copy = edit.nodes[op]["op"] == edit.dialect.copy_op
        if is_copy and results[0] in edit.protected and all(w is not None for w in weights):
            return False
        for weight in weights:
            if isinstance(weight, MissingWeight):
                edit.note(f"skipped the ops that read missing weights, because {weight.why}")
                return False
        return self.hooks.may_fold(edit, op)

    def _learn(self, op: Node) -> bool:
        """Take an op's results from the dialect, if it knows them without running anything."""
        found = {}
        for var in self._results(op):
            value = self.hooks.static_value(self.edit, var)
            if value is None or "storage" in self.edit.nodes[var]:
                return False
            found[var] = value
        if not found or not self.edit.is_pure(op):
            return False
        self.values |= found
        self.budget.known.add(op)
        return True

    def _sized(self, candidates: dict[Node, None]) -> Plan:
        """The candidates that can be sized now, or that can run at once to tell their size."""
        edit, plan = self.edit, {}
        for op in candidates:
            results = self._results(op)
            sizes: list[int | None]
            if op in self.budget.known:
                sizes = [bytes_of(self.values[var]) for var in results]
            else:
                computed = [var for var in edit.inputs(op).values() if edit.weight(var) is None]
                sizes = [self._size(var) for var in results]
                if computed and None in (*sizes, *map(self.sizes.get, computed)):
                    self.is_partial = True
                    continue
            plan[op] = results
            self.sizes |= zip(results, sizes)
        return plan

    def _size(self, var: Node) -> int | None:
        dtype, shape = self.edit.type(var)
        fixed = [size for size in shape or () if type(size) is int]
        if dtype is None or shape is None or len(fixed) < len(shape):
            return None
        return prod(fixed) * numpy_dtype(dtype).itemsize

    def _unknown_inputs(self, op: Node) -> list[Node]:
        reads = self.edit.inputs(op).values()
        return [var for var in reads if var not in self.values and self.edit.weight(var) is None]

    def _pending(self) -> list[Node]:
        return [op for op in self.ops if any(var not in self.values for var in self._results(op))]

    def _batches(self) -> list[list[Node]]:
        batches: list[list[Node]] = []
        size = 0
        for op in self._pending():
            if not batches or len(batches[-1]) == BATCH_OPS or size > BATCH_BYTES:
                batches.append([])
                size = 0
            batches[-1].append(op)
            size += sum(self.sizes[var] or 0 for var in self._results(op))
        return batches

    def _evaluate(self, ops: list[Node]) -> None:
        """Run ops in one go. If that fails, halve them until the ops at fault stand alone."""
        edit, ready = self.edit, dict[Node, None]()
        for op in ops:
            if all(edit.producer(var) in ready for var in self._unknown_inputs(op)):
                ready[op] = None
        if not ready:
            return
        ops = list(ready)
        try:
            self._run(ops)
        except RuntimeUnavailable:
            raise
        except GraphlabError as error:
            if len(ops) == 1:
                self.failures.append(f"{edit.describe(ops[0])} ({error})")
                self.refused.add(ops[0])
            else:
                self._evaluate(ops[: len(ops) // 2])
                self._evaluate(ops[len(ops) // 2 :])

    def _run(self, ops: list[Node]) -> None:
        edit = self.edit
        wanted = [var for op in ops for var in self._results(op)]
        outputs = zip(wanted, edit.dialect.run(*self._program(ops, wanted)))
        # NumPy gives a scalar where a result has no axes.
        found = {var: np.asarray(x) if isinstance(x, np.generic) else x for var, x in outputs}
        for op in ops:
            results = {var: found[var] for var in self._results(op)}
            if self._unknown_inputs(op):
                continue
            if all(map(self._fits, results, results.values())) and self._is_faithful(op, results):
                self.values |= results
            else:
                self.refused.add(op)

    def _program(self, ops: list[Node], wanted: list[Node]) -> tuple[Program, Feeds]:
        """These ops alone, and the inputs to run them on."""
        program, feeds = extract(self.edit, ops, wanted), {}
        for var in program.graph["inputs"]:
            value = feeds[program.nodes[var]["name"]] = self.values[var]
            program.nodes[var].update({"dtype": dtype_name(value.dtype), "shape": value.shape})
        return program, feeds

    def _fits(self, var: Node, value: object) -> bool:
        """Whether a result is a tensor of the right type."""
        dtype = self.edit.type(var).dtype
        return isinstance(value, np.ndarray) and dtype in (None, dtype_name(value.dtype))

    def _is_faithful(self, op: Node, results: dict[Node, np.ndarray]) -> bool:
        if not self.hooks.may_round(self.edit, op):
            return True
        program, feeds = self._program([op], list(results))
        return self.hooks.is_faithful(program, feeds, list(results.values()))

    def _wanted(self, group: list[Node]) -> list[Node]:
        """The results that something outside the group sees."""
        succ, wanted = self.edit.succ, []
        for op in group:
            results, protected = self._results(op), self.edit.protected
            seen = [v for v in results if v in protected or not succ[v].keys() <= self.ops.keys()]
            wanted += seen if seen or any(succ[var] for var in results) else results[:1]
        return wanted
