"""Frees fixed sizes of a program's inputs, and checks the result by running it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from math import prod

import numpy as np

from graphlab.analysis.compare.values import Arrays, computed, relative_error, run_for
from graphlab.analysis.interface import fixed_sizes
from graphlab.analysis.verify import valid_inputs
from graphlab.analysis.verify.inputs import MAX_ELEMENTS, Sample
from graphlab.analysis.verify.uses import random_ops, trait_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Dim, Program
from graphlab.ops import traits
from graphlab.surgery.cutting import part_of, upstream
from graphlab.surgery.loosening import Loosener
from graphlab.surgery.results import with_ranks_only

Changes = Mapping[tuple[Node, int], Dim]  # the new size of each axis of an input
Fault = tuple[Node, str]  # an op that fails, and the runtime's words

_MAX_GUESSES = 16
_QUOTED = 110  # characters
_TOLERANCE = 1e-3  # of the relative error; ten times as much for floats of 16 bits


def freed(root: Block, changes: Changes) -> Program:
    """A copy that takes other sizes in these axes. Raises GraphlabError, naming the op, if not."""
    try:
        freeing = _Freeing(root, changes)
        try:
            return freeing.run(with_ranges=False)
        except GraphlabError:
            if (ranges := root.dialect.utilities.range_ops) and root.ops(*ranges):
                with suppress(GraphlabError):
                    return freeing.run(with_ranges=True)
            raise
    except GraphlabError as error:
        (var, axis), *_ = changes
        place = f"axis {axis} of {root.describe(var)}"
        raise GraphlabError(f"cannot change {place}: {error}") from error


class _Freeing:
    """One attempt, on one sample at the old size."""

    def __init__(self, root: Block, changes: Changes) -> None:
        self.root, self.changes = root, changes
        try:
            self.sample = valid_inputs(root.graph)
        except GraphlabError as error:
            raise GraphlabError(f"that is checked by a run, and none works: {error}") from error
        self.seen = run_for(root, computed(root), self.sample)
        self.resized: tuple[Sample, Arrays] = {}, {}  # the last run at another size
        self.shapes = {var: list(root.declared_type(var).shape or ()) for var, _ in changes}
        for (var, axis), new in changes.items():
            old = self.shapes[var][axis]
            self.shapes[var][axis] = new if isinstance(new, str) else f"{old} to {new} at {axis}"

    def run(self, with_ranges: bool) -> Program:
        root, program = self.root, with_ranks_only(self.root.graph)
        for var, shape in self.shapes.items():
            program.nodes[var]["shape"] = tuple(shape)
        given = {var: self.sample[root.nodes[var]["name"]] for var in root.info["inputs"]}
        seen = self.seen | {var: x for var, x in given.items() if isinstance(x, np.ndarray)}
        loosener = Loosener(root, program, seen)
        if with_ranges:
            loosener.stretch_ranges()
        result, is_guess = loosener.run(), loosener.is_guess
        # A larger size may pass the end of a table, so a smaller one gets its turn.
        if (fault := self._fault(result, 2)) and not self._fault(result, 0.5):
            fault = None
        for _ in range(_MAX_GUESSES):
            if not fault or not (better := self._past(result, fault[0], seen)):
                break
            (result, fault), is_guess = better, True
        if fault:
            op, words = fault
            if len(words) > _QUOTED:  # a runtime names the cause last, after its own source lines
                words = f"… {words[-_QUOTED:].partition(' ')[2]}"
            raise GraphlabError(f"{root.describe(op)} works only at the old size ({words})")
        self._check_old_size(Block(result))
        self._check_batch(Block(result), is_guess)
        self._restore_outputs(Block(result))
        return result

    def _past(
        self, program: Program, op: Node, seen: Arrays
    ) -> tuple[Program, Fault | None] | None:
        """A version that gets past an op which fails, with its next fault."""
        for choice in range(3):
            loosener = Loosener(self.root, with_ranks_only(program), seen)
            loosener.guess(op, choice)
            if loosener.is_guess:
                result = loosener.run()
                if (fault := self._fault(result, 2)) is None or fault[0] != op:
                    return result, fault
        return None

    def _resized(self, factor: float) -> Sample | None:
        """The sample at the sizes that were asked for, and the free ones times `factor`."""
        sample = dict(self.sample)
        for (var, axis), new in self.changes.items():
            old = (array := sample[name := self.root.nodes[var]["name"]]).shape[axis]
            size = new if type(new) is int else int((old or 1) * factor)
            if size < 2 and type(new) is not int:  # a size of 1 broadcasts, and so shows nothing
                return None
            shape = (*array.shape[:axis], size, *array.shape[axis + 1 :])
            if prod(shape) > MAX_ELEMENTS:
                raise GraphlabError(f"that is checked by a run, and {name!r} is too large for one")
            repeated = array.take(np.arange(size) % old, axis) if old else None
            sample[name] = np.zeros(shape, array.dtype) if repeated is None else repeated
        return sample

    def _fault(self, program: Program, factor: float) -> Fault | None:
        """The first op that fails at another size."""
        block, sample = Block(program), self._resized(factor)
        ops = [op for op in block.ops() if op in self.root.nodes]
        if sample is None:
            return next(iter(block.nodes)), "there is no smaller size"
        try:
            self.resized = sample, run_for(block, block.info["outputs"], sample)
        except GraphlabError as error:
            values, inputs = set(computed(block)), list(block.info["inputs"])

            def fails(last: int) -> bool:
                made = [v for op in ops[: last + 1] for v in block.results(op) if v in values]
                part = part_of(program, upstream(block, [*made, *inputs], ()), inputs, made)
                try:
                    run_for(Block(part), made, sample)
                except GraphlabError:
                    return True
                return False

            return ops[bisect_left(range(len(ops) - 1), True, key=fails)], str(error)
        return None

    def _restore_outputs(self, block: Block) -> None:
        """Where inference lost track of an output's size, the two runs may show what it follows."""
        moves: dict[tuple[Dim, int], Dim] = {}
        for (var, axis), new in self.changes.items():
            name = self.root.nodes[var]["name"]
            move = self.sample[name].shape[axis], self.resized[0][name].shape[axis]
            moves[move] = new if moves.get(move, new) == new else None
        for var, array in self.resized[1].items():
            old, shape = self.root.declared_type(var).shape, block.nodes[var].get("shape")
            if old and shape and len(old) == len(shape) == array.ndim:
                pairs = zip(fixed_sizes(old), array.shape)
                seen = (n if n == m else moves.get((n, m)) for n, m in pairs)
                block.nodes[var]["shape"] = tuple(known or dim for known, dim in zip(shape, seen))

    def _check_old_size(self, block: Block) -> None:
        wanted = [var for var in self.seen if var in block.nodes and var in block.protected]
        for var, found in run_for(block, wanted, self.sample).items():
            if not _agree(self.seen[var], found):
                raise GraphlabError(f"{block.describe(var)} would change at the old size")

    def _check_batch(self, block: Block, is_guess: bool) -> None:
        """Two batches in one must give what each gives alone, until an op mixes them on purpose.

        An op that picks or moves elements by old numbers would else go on running, and be wrong.
        """
        root = self.root
        names = [root.nodes[var]["name"] for var, axis in self.changes if axis == 0]
        if not names or random_ops(root):
            return
        kept = {name: x for name, x in self.sample.items() if name not in names}
        other = valid_inputs(root.graph, kept, seed=1)
        both = self.sample | {n: np.concatenate([self.sample[n], other[n]]) for n in names}
        wanted = [var for var in self.seen if var in block.nodes]
        try:
            second, found = run_for(root, wanted, other), run_for(block, wanted, both)
        except GraphlabError:
            return  # it ran at the size that was asked for, and need not run at this one
        for var in wanted:
            first, is_output = self.seen[var], var in block.protected
            if first.shape != second[var].shape:
                return  # sizes depend on the data, so there is nothing to line up
            if _agree(first, second[var]) or _holds(found[var], first, second[var], is_output):
                continue
            (op,) = root.pred[var]
            if is_guess or not self._mixes_on_purpose(op, len(self.sample[names[0]])):
                raise GraphlabError(f"{root.describe(op)} would mix up the items of a larger batch")
            return

    def _mixes_on_purpose(self, op: Node, batch: int) -> bool:
        """Whether an op computes across its operand, and is not told the old size of the batch."""
        root, trait = self.root, trait_of(self.root, op)
        if isinstance(trait, traits.Reduction | traits.SameShape):
            return True
        told = (self.seen.get(var, root.constant(var)) for var in root.operands(op)[1:])
        lists = (x for x in told if x is not None and x.ndim == 1 and x.dtype.kind == "i")
        moves = isinstance(trait, traits.Movement | traits.Elementwise)
        return not moves and not any(batch in x for x in lists)


def _agree(expected: np.ndarray, found: np.ndarray) -> bool:
    tolerance = _TOLERANCE * (10 if expected.itemsize == 2 else 1)
    return expected.shape == found.shape and relative_error(expected, found) <= tolerance


def _holds(whole: np.ndarray, first: np.ndarray, second: np.ndarray, in_order: bool) -> bool:
    """Whether a tensor has the elements of two others; if `in_order`, joined along some axis."""
    if whole.size != 2 * first.size:
        return False
    if any(_agree(np.concatenate([first, second], n), whole) for n in range(first.ndim)):
        return True
    return not in_order and _agree(np.sort([first, second], None), np.sort(whole, None))
