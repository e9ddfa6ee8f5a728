"""Constant folding: computes what does not depend on the inputs, in the format's real runtime."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.raw import release_unread
from graphlab.ir.graph import OUTER, Program, Type
from graphlab.ir.hooks.runtime import RuntimeUnavailable, runtime_of
from graphlab.ir.subgraph import extract
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name, numpy_dtype
from graphlab.passes.dce import connected_groups, drop_unused_captures
from graphlab.rewrite.registry import graph_pass

BATCH_OPS = 512  # a runtime's start-up is not linear in the size of a program
BATCH_BYTES = 64 << 20
MAX_WAVES = 32
OP_BYTES = 64  # about what an op takes in a file. A tensor this small is never a burden.
MAX_PRUNINGS = 8

Plan = Mapping[Node, Sequence[Node]]  # ops in program order, each with its results


@graph_pass(trusted=True, keeps_loadable=True)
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

    def _candidates(self) -> list[Node]:
        """The ops whose results are the same in every run, in program order."""
        edit, pinned = self.edit, self.edit.journal.pinned
        # Each output that becomes a constant needs an op to copy it.
        makers = Counter(op for var in edit.protected for op in edit.pred.get(var, ()))
        left_out = {*self.refused, *pinned, *(op for op in makers if makers[op] > 1)}
        found: list[Node] = []
        fixed: set[Node] = set()
        for op in edit.ops():
            if op in left_out or edit.dialect.literal(edit, op) is not None:
                continue
            reads = edit.inputs(op).values()
            if all(var in fixed or edit.weight(var) is not None for var in reads):
                if not self._can_run(op):
                    continue
                if any(var in self.values for var in reads):
                    self._learn(op)
            elif not self._learn(op):
                continue
            found.append(op)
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

    def _sized(self, candidates: list[Node]) -> Plan:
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
        if not (ops := list(ready)):
            return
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

    def _program(
        self, ops: list[Node], wanted: list[Node]
    ) -> tuple[Program, dict[str, np.ndarray]]:
        """These ops alone, and the inputs to run them on."""
        edit, values = self.edit, self.values
        # With the types at hand, `extract` need not infer all that lies upstream once more.
        for var in (var for op in ops for var in edit.pred[op] if var in values):
            edit.types[var] = Type(dtype_name(values[var].dtype), values[var].shape)
        edit.types |= {var: edit.type(var) for var in wanted if self._size(var) is not None}
        program = extract(edit, ops, wanted)
        runtime_of(edit).drop_declared_shapes(program)
        return program, {program.nodes[var]["name"]: values[var] for var in program.graph["inputs"]}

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


def bytes_of(array: Tensor) -> int:
    """What a tensor's elements take, with the text of its strings."""
    texts = array.flat if isinstance(array, np.ndarray) and array.dtype == object else ()
    return array.nbytes + sum(map(len, texts))


class FoldState:
    """What all runs of `fold` in one `apply` remember of a block."""

    def __init__(self, block: Block) -> None:
        self.spent = 0  # the bytes added to the whole program; kept for the outermost block
        self.refused: dict[int, set[Node]] = {}  # by `max_growth`, the ops not to try again


class Budget:
    """What folding may add to a program, in all its blocks and over all passes of one `apply`.

    It chooses the ops that are worth folding, by the bytes that they add and free.
    """

    def __init__(self, block: Block, max_growth: int) -> None:
        self.block, self.max_growth = block, max_growth
        self.sizes: dict[Node, int | None] = {}  # of the results; None until the op has run
        self.known: set[Node] = set()  # the ops whose results follow without their inputs
        self.captured: set[Node] = set()  # the weights from outside that folding frees
        self._read_beside: dict[Block, set[int | None]] = {}
        self._bytes: dict[Node, int] = {}
        self._read: dict[Node, list[Node]] = {}

    @property
    def left(self) -> int:
        return max(0, self.max_growth - self.block.root.analysis(FoldState).spent)

    def choose(self, plan: Plan) -> Plan:
        """As much of a plan as fits. If the ops that add bytes do not all fit, only the
        small ones are tried, and then none: taking a few would take more in each later run.
        """
        for limit in (self.left, self.left // 16):
            chosen = self._within(plan, limit)
            if self._growth(chosen) <= self.left:
                return chosen
        return self._within(plan, 0)

    def spend(self, plan: Plan) -> None:
        """Count a plan that is about to be carried out."""
        self.captured = {var for var in self._shares(plan) if "outer" in self.block.nodes[var]}
        self.block.root.analysis(FoldState).spent += max(0, self._growth(plan))

    def _within(self, plan: Plan, limit: int) -> Plan:
        """The ops that each add at most `limit` bytes, and copy no weight that stays."""
        for _ in range(MAX_PRUNINGS):  # an op that stays keeps weights that others counted on
            kept = self._pruned(plan, limit, self._shares(plan))
            if len(kept) == len(plan):
                return kept
            plan = kept
        return self._pruned(plan, limit, {})

    def _pruned(self, plan: Plan, limit: int, shares: Mapping[Node, float]) -> Plan:
        kept: dict[Node, Sequence[Node]] = {}
        credit: dict[Node, float] = {}  # for each result: the freed bytes that it inherits
        for op, results in plan.items():
            reads = self._reads(op)
            if op not in self.known and any(v in self.sizes and v not in credit for v in reads):
                continue
            freed = sum(shares.get(var, 0) * credit.get(var, self._held(var)) for var in reads)
            copies = any(var not in shares and self._held(var) > OP_BYTES for var in reads)
            sizes = [self.sizes[var] or 0 for var in results]
            if (total := sum(sizes)) <= freed + OP_BYTES + (0 if copies else limit):
                kept[op] = results
                for var, size in zip(results, sizes):
                    credit[var] = freed * (size / total if total else 1 / len(results))
        return kept

    def _growth(self, plan: Plan) -> int:
        shares, succ, protected = self._shares(plan), self.block.succ, self.block.protected
        results = (var for made in plan.values() for var in made)
        stored = (v for v in results if v in protected or (succ[v] and v not in shares))
        added = sum(self.sizes[var] or 0 for var in stored)
        return added - sum(map(self._held, shares)) - OP_BYTES * len(plan)

    def _shares(self, plan: Plan) -> dict[Node, float]:
        """The values that go with these ops, and the share of each that one reader frees."""
        block = self.block
        leaving = {*plan, *(packer for op in plan for packer in self._packers(op).values())}
        return {
            var: 1 / len(block.succ[var])
            for var in {var for op in plan for var in self._reads(op)}
            if var not in block.protected
            and leaving.issuperset(block.succ[var])
            and self._is_private(block, var)
        }

    def _is_private(self, block: Block, var: Node) -> bool:
        """Whether nothing outside a block, or in the blocks beside it, reads one of its values."""
        index, outside, owner = block.nodes[var].get("outer"), block.parent, block.owner
        if index is None or outside is None or owner is None:
            return True
        if block not in self._read_beside:
            self._read_beside[block] = {
                data.get("outer")
                for other in outside.children(owner).values()
                for node, data in other.nodes.items()
                if other is not block and (other.succ[node] or node in other.protected)
            }
        source = outside.inputs(owner)[OUTER, index]
        readings = sum(map(len, outside.succ[source].values()))
        if index in self._read_beside[block] or readings > 1 or source in outside.protected:
            return False
        return self._is_private(outside, source)

    def _reads(self, op: Node) -> list[Node]:
        """An op's inputs, with the weights in a list in the place of the list."""
        if op not in self._read:
            packers, pred = self._packers(op), self.block.pred
            reads = self.block.inputs(op).values()
            unpacked = (w for v in reads for w in (pred[packers[v]] if v in packers else [v]))
            self._read[op] = list(dict.fromkeys(unpacked))
        return self._read[op]

    def _packers(self, op: Node) -> dict[Node, Node]:
        """The ops that only gather weights for a known op, by the value that they make."""
        block = self.block
        return {
            var: packer
            for var in (block.inputs(op).values() if op in self.known else ())
            if var not in self.sizes and len(block.succ[var]) == 1 and var not in block.protected
            for packer in block.pred[var]
            if block.pred[packer] and all(block.weight(v) is not None for v in block.pred[packer])
        }

    def _held(self, var: Node) -> int:
        """The bytes that the file holds for a value."""
        if var not in self._bytes:
            block, source = self.block.source(var)
            weight = block.weight(source)
            is_stored = block.dialect.folding.lifts_literals or "value" in block.nodes[source]
            self._bytes[var] = bytes_of(weight) if weight is not None and is_stored else 0
        return self._bytes[var]
