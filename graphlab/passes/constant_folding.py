"""Computes ahead of time what does not depend on the inputs, in the format's real runtime.

A dialect may add a module `folding` with any of these:

    may_fold(block, op) -> bool      False keeps a deterministic op of constants as it is
    known(block, var) -> array|None  elements that follow without running, such as a static shape
    type_of(block, var) -> Type      stands in for `block.type`, to size results before they exist
    refresh(block)                   called at the start, and after values became constants
    settle(edit) -> int              the edits that new constants call for; returns their number
    HOLLOW_PORTS = {port}            results with no elements; `may_fold` sees that they are unread
    LIFTS_LITERALS = True            ops that only state a constant become weights

`dialect.run` raises `Decline(why, "no_runtime")` if the runtime is not installed.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.editor import Editor
from graphlab.ir.extract import extract
from graphlab.ir.weights import MissingWeight, dtype_name, numpy_dtype
from graphlab.passes.dead_code import connected_groups
from graphlab.rewrite.registry import graph_pass

BATCH_OPS = 512  # a runtime's start-up is not linear in the size of a program
BATCH_BYTES = 64 << 20
MAX_WAVES = 32


@graph_pass
def fold(edit: Editor, *, max_growth: int = 16384) -> None:
    """Replace what does not depend on the inputs by its value, computed in the real runtime.
    Random ops stay, and so does any op that would add more than `max_growth` bytes of weights.

    Each connected group of constant ops is one step.
    """
    hooks = edit.dialect.part("folding")
    refresh = getattr(hooks, "refresh", lambda edit: None)
    refresh(edit)
    for _ in range(MAX_WAVES):
        wave = _Wave(edit, hooks, max_growth)
        if not wave.fold():
            break
        refresh(edit)
        settled = hasattr(hooks, "settle") and hooks.settle(edit)
        if not settled and not wave.is_partial:
            break
    if getattr(hooks, "LIFTS_LITERALS", False):
        _lift_literals(edit, hooks)


def _lift_literals(edit: Editor, hooks: Any) -> None:
    literals = {
        var: value
        for op, data in edit.nodes.items()
        if data["kind"] == "op" and (value := edit.dialect.literal(edit, op)) is not None
        for var in edit.outputs(op).values()
        if var not in edit.protected
        and (not hasattr(hooks, "may_fold") or hooks.may_fold(edit, op))
    }
    if literals:
        edit.replace(literals)


class _Wave:
    """Folds all that can be sized now. What waits on a result's size is left to the next wave."""

    def __init__(self, edit: Editor, hooks: Any, max_growth: int) -> None:
        self.edit, self.max_growth = edit, max_growth
        self.may_fold = getattr(hooks, "may_fold", lambda block, op: True)
        self.known = getattr(hooks, "known", None)
        self.type_of = getattr(hooks, "type_of", Block.type)
        self.hollow = getattr(hooks, "HOLLOW_PORTS", ())
        self.literals_are_stored = getattr(hooks, "LIFTS_LITERALS", False)
        self.refused: set[Node] = edit.memo.setdefault(("not folded", max_growth), set())
        self.values: dict[Node, np.ndarray] = {}
        self.budget: dict[Node, float] = {}  # for each result: the bytes that folding it frees
        self.sizes: dict[Node, int | None] = {}
        self.shares: dict[Node, float] = {}
        self.ops: dict[Node, None] = {}
        self.failures: list[str] = []
        self.is_partial = False

    def fold(self) -> bool:
        """Returns whether anything was folded."""
        self._choose(self._candidates())
        try:
            for batch in self._batches():
                self._evaluate(batch)
        except Decline as why:
            self.edit.note(f"skipped the ops that have to be run, because {why}")
            self.refused.update(self._pending())
        if self.failures:
            more = f" and {len(self.failures) - 1} more" if self.failures[1:] else ""
            self.edit.note(f"kept what could not be run: {self.failures[0]}{more}")
        for op in self._pending():
            del self.ops[op]
        changed = False
        for group in connected_groups(self.edit, self.ops):
            wanted = self._wanted(group)
            if wanted and self.edit.replace({var: self.values[var] for var in wanted}):
                changed = True
            else:
                self.refused.update(group)
        return changed

    def _results(self, op: Node) -> list[Node]:
        nodes, outputs = self.edit.nodes, self.edit.outputs(op).items()
        return [v for p, v in outputs if p not in self.hollow and not nodes[v].get("phantom")]

    def _candidates(self) -> dict[Node, None]:
        """The ops whose results are the same in every run, in program order."""
        edit = self.edit
        found: dict[Node, None] = {}
        fixed: set[Node] = set()
        for op in edit.ops():
            if op in self.refused or edit.dialect.literal(edit, op) is not None:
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
        return bool(self.may_fold(edit, op))

    def _learn(self, op: Node) -> bool:
        """Take an op's results from the dialect, if it knows them without running anything."""
        if self.known is None:
            return False
        found = {}
        for var in self._results(op):
            value = self.known(self.edit, var)
            if value is None or "storage" in self.edit.nodes[var]:
                return False
            found[var] = value
        if not found or not self.edit.is_pure(op):
            return False
        self.values |= found
        return True

    def _choose(self, candidates: dict[Node, None]) -> None:
        """Keep the candidates whose results are paid for by the weights that they free."""
        edit = self.edit
        for op in candidates:
            results = self._results(op)
            if results[0] in self.values:
                self.sizes |= {var: self.values[var].nbytes for var in results}
                self.budget |= dict.fromkeys(results, 0)
                self.ops[op] = None
                continue
            reads = dict.fromkeys(edit.inputs(op).values())
            computed = [var for var in reads if edit.weight(var) is None]
            sizes = [self._size(var) for var in results]
            if any(self.sizes.get(var) is None for var in computed) or (computed and None in sizes):
                self.is_partial = True
                continue
            freed = sum(self._share(var, candidates) for var in reads)
            total = sum(filter(None, sizes))
            if total <= freed + self.max_growth:
                self.ops[op] = None
                self.sizes |= zip(results, sizes)
                for var, size in zip(results, sizes):
                    self.budget[var] = freed * (size / total if size else 1 / len(results))

    def _size(self, var: Node) -> int | None:
        dtype, shape = self.type_of(self.edit, var)
        fixed = [size for size in shape or () if type(size) is int]
        if dtype is None or shape is None or len(fixed) < len(shape):
            return None
        return prod(fixed) * numpy_dtype(dtype).itemsize

    def _share(self, var: Node, candidates: dict[Node, None]) -> float:
        """The bytes that one reader of a value frees. None go while another reader stays."""
        if var not in self.shares:
            edit, readers = self.edit, self.edit.succ[var]
            if var in self.budget:
                held = self.budget[var]
            elif "value" in edit.nodes[var] or (edit.pred[var] and self.literals_are_stored):
                held = edit.weight(var).nbytes
            else:
                held = 0
            goes = var not in edit.protected and all(op in candidates for op in readers)
            self.shares[var] = held / len(readers) if goes else 0
        return self.shares[var]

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
        edit = self.edit
        ready: dict[Node, None] = {}
        for op in ops:
            if all(
                var in self.values or edit.producer(var) in ready or edit.weight(var) is not None
                for var in edit.inputs(op).values()
            ):
                ready[op] = None
        if not ready:
            return
        ops = list(ready)
        try:
            self._run(ops)
        except GraphlabError as error:
            if isinstance(error, Decline) and error.reason == "no_runtime":
                raise
            if len(ops) == 1:
                self.failures.append(f"{edit.describe(ops[0])} ({error})")
                self.refused.add(ops[0])
            else:
                self._evaluate(ops[: len(ops) // 2])
                self._evaluate(ops[len(ops) // 2 :])

    def _run(self, ops: list[Node]) -> None:
        edit = self.edit
        wanted = [var for op in ops for var in self._results(op)]
        program = extract(edit, ops, wanted)
        for var in program.graph["inputs"]:
            value = self.values[var]
            program.nodes[var].update(dtype=dtype_name(value.dtype), shape=value.shape)
        feeds = {edit.nodes[var]["name"]: self.values[var] for var in program.graph["inputs"]}
        found = dict(zip(wanted, edit.dialect.run(program, feeds)))
        for op in ops:
            if all(self._fits(var, found[var]) for var in self._results(op)):
                self.values |= {var: found[var] for var in self._results(op)}
            else:
                self.refused.add(op)

    def _fits(self, var: Node, value: Any) -> bool:
        """Whether a result is a tensor of the right type that is worth its bytes."""
        if not isinstance(value, np.ndarray):
            return False
        is_right = self.type_of(self.edit, var).dtype in (None, dtype_name(value.dtype))
        return is_right and value.nbytes <= self.budget[var] + self.max_growth

    def _wanted(self, group: list[Node]) -> list[Node]:
        """The results that something outside the group sees."""
        succ, wanted = self.edit.succ, []
        for op in group:
            results = self._results(op)
            seen = [
                var
                for var in results
                if var in self.edit.protected or any(reader not in self.ops for reader in succ[var])
            ]
            wanted += seen if seen or any(succ[var] for var in results) else results[:1]
        return wanted
