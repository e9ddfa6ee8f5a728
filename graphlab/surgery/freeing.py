"""Frees fixed sizes of a program's inputs, and checks the result by running it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from math import prod

import numpy as np

from graphlab.analysis.interface import fixed_sizes
from graphlab.analysis.verify import valid_inputs
from graphlab.analysis.verify.inputs import MAX_ELEMENTS, Sample
from graphlab.analysis.verify.opwise.values import Arrays, computed, relative_error, run_for
from graphlab.analysis.verify.uses import random_ops, trait_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Dim, Program
from graphlab.ops import traits
from graphlab.passes.inline import inline
from graphlab.rewrite.api import apply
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
        # Each call of a function may need other constants.
        if root.functions() and (inlined := apply(root.graph, inline())):
            return freed(Block(inlined.result), changes)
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
        self.seen = run_for(root, computed(root), self.sample) | self._given(self.sample)
        self.resized: tuple[Sample, Arrays] = {}, {}  # the last run at another size
        self.shapes = {var: list(root.declared_type(var).shape or ()) for var, _ in changes}
        for (var, axis), new in changes.items():
            old = self.shapes[var][axis]
            self.shapes[var][axis] = new if isinstance(new, str) else f"{old} to {new} at {axis}"

    def run(self, with_ranges: bool) -> Program:
        root, program = self.root, with_ranks_only(self.root.graph)
        for var, shape in self.shapes.items():
            program.nodes[var]["shape"] = tuple(shape)
        loosener = Loosener(root, program, self.seen)
        if with_ranges:
            loosener.stretch_ranges()
        result, is_guess = loosener.run(), loosener.is_guess
        # A larger size may pass the end of a table, so a smaller one gets its turn.
        if (fault := self._fault(result, 2)) and not self._fault(result, 0.5):
            fault = None
        for _ in range(_MAX_GUESSES):
            if not fault or not (better := self._past(result, fault[0])):
                break
            (result, fault), is_guess = better, True
        if fault:
            op, words = fault
            if len(words) > _QUOTED:  # a runtime names the cause last, after its own source lines
                words = f"… {words[-_QUOTED:].partition(' ')[2]}"
            raise GraphlabError(f"{root.describe(op)} works only at the old size ({words})")
        self._check_old_size(Block(result))
        self._check_batch(Block(result), is_guess)
        self._check_cuts(Block(result))
        self._restore_outputs(Block(result))
        return result

    def _given(self, sample: Sample) -> Arrays:
        given = {var: sample[self.root.nodes[var]["name"]] for var in self.root.info["inputs"]}
        return {var: x for var, x in given.items() if isinstance(x, np.ndarray)}

    def _past(self, program: Program, op: Node) -> tuple[Program, Fault | None] | None:
        """A version that gets past an op which fails, with its next fault."""
        for choice in range(3):
            loosener = Loosener(self.root, with_ranks_only(program), self.seen)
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
        wanted = [var for var in computed(block) if var in self.seen and var in block.protected]
        for var, found in run_for(block, wanted, self.sample).items():
            if not _agree(self.seen[var], found):
                raise GraphlabError(f"{block.describe(var)} would change at the old size")

    def _check_cuts(self, block: Block) -> None:
        """An op that picks elements up to the old size would run, and drop those behind it."""
        root, pairs = self.root, {}
        for op in root.ops():
            if type(trait_of(root, op)) is traits.Movement and op in block.nodes:
                pair = *block.operands(op)[:1], *block.results(op)[:1]
                if len(pair) == 2 and all(var in self.seen for var in pair):
                    pairs[op] = pair
        found = self._given(self.resized[0])
        if wanted := {var for pair in pairs.values() for var in pair} - found.keys():
            found |= run_for(block, sorted(wanted), self.resized[0])
        for op, (x, y) in pairs.items():
            if found[x].ndim != found[y].ndim or found[x].size <= found[y].size:
                continue
            shapes = (arrays[var].shape for arrays in (self.seen, found) for var in (x, y))
            for old, old_part, new, new_part in zip(*shapes):
                is_stuck = new > old > 1 and new_part == old_part
                if is_stuck and (old_part == old or self._is_told(op, old)):
                    raise GraphlabError(f"{root.describe(op)} would stop at the old size, {old}")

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
        wanted = [var for var in self.seen if var in block.nodes and root.pred[var]]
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
        trait = trait_of(self.root, op)
        if isinstance(trait, traits.Reduction | traits.SameShape):
            return True
        moves = isinstance(trait, traits.Movement | traits.Elementwise)
        return not moves and not self._is_told(op, batch)

    def _is_told(self, op: Node, size: int) -> bool:
        told = (self.seen.get(var, self.root.constant(var)) for var in self.root.operands(op)[1:])
        return any(
            x is not None and x.ndim == 1 and x.dtype.kind == "i" and size in x for x in told
        )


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
