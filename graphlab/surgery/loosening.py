"""Rewrites the constants that hold an input's size, once that size is free.

One run at the old size gives every shape in numbers, and inference with the new inputs tells which
of those now vary. A Reshape follows its operand. An Expand or a fill has nothing to follow, so it
changes only when its result meets a value that varies. No run shows the values inside a block, so
inference gives their old shapes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from math import prod
from typing import NamedTuple

import numpy as np

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Program
from graphlab.ir.hooks.utilities import SizeOf
from graphlab.ir.values import Op, Value
from graphlab.ops import traits
from graphlab.ops.facts import constant_fact, fixed
from graphlab.ops.sizes import Extent, Size
from graphlab.surgery.regrouping import regroup
from graphlab.surgery.results import derived_values, inferred_type, with_input_shapes

_MAX_ROUNDS = 4
_MAX_DEPTH = 32  # how far back a fixed size is followed


class Factor(NamedTuple):
    """One of the axes that a reshape joined into one."""

    size: int  # in the run
    varies: bool
    source: SizeOf  # where it was an axis of its own


def _varying(block: Block) -> set[Node]:
    """The values that depend on a block's inputs, or on what it reads from outside."""
    found = {var for var, data in block.nodes.items() if "outer" in data}
    found.update(block.info.get("inputs", ()))
    for op in block.ops():
        if not found.isdisjoint(block.inputs(op).values()):
            found.update(block.outputs(op).values())
    return found


def _inner_shapes(root: Block, seen: Mapping[Node, Sequence[int]]) -> dict[Node, tuple[int, ...]]:
    """The shapes inside a program's blocks, in the run that gave these shapes."""
    given = {var: tuple(seen[var]) for var in root.info["inputs"] if var in seen}
    found = {}
    for block in Block(with_input_shapes(root.graph, given, narrows=False)).walk():
        for var in derived_values(block) if block.owner is not None else ():
            shape = inferred_type(block, var).shape or ()
            if all(type(size) is int for size in shape):
                found[var] = tuple(fixed(shape))
    return found


class Loosener:
    """Edits `program`, whose inputs are free already. `seen` has the values of the old one."""

    def __init__(self, old: Block, program: Program, seen: Mapping[Node, np.ndarray]) -> None:
        self.old, self.edit, self.seen = old, Editor(program), seen
        self.hooks = old.dialect.utilities
        self.shapes = {var: array.shape for var, array in seen.items()}
        if old.owners():
            self.shapes |= _inner_shapes(old, self.shapes)
        self.joined: dict[Extent | None, list[Factor]] = {}
        self.is_guess = False
        self.reached_back = False
        self._restart()

    def _restart(self) -> None:
        self.varying = _varying(self.edit)
        self.scope = self.edit.dialect.shapes.analysis(trusting=True).scope(self.edit)
        for var, array in self.seen.items():
            if var not in self.varying and var in self.edit.nodes:
                self.scope.known[var] = self.edit.nodes[var], constant_fact(array)

    def run(self) -> Program:
        """The edited program, with its declarations brought in line."""
        for _ in range(_MAX_ROUNDS):
            self.reached_back = False
            self._visit_all()
            if not self.reached_back:
                break
            self._restart()  # what lies between there and here was worked out from old facts
        return with_input_shapes(self.edit.graph, {}, narrows=False)

    def _visit_all(self) -> None:
        for op in self.edit.find():
            if op.node not in self.old.nodes:
                continue
            self._visit(op)
            for name, block in self.edit.children(op.node).items():
                inner = copy(self)
                inner.old, inner.edit = self.old.children(op.node)[name], block
                inner.varying, inner.scope = _varying(block), self.scope.analysis.scope(block)
                inner._visit_all()
                self.is_guess, self.reached_back = inner.is_guess, inner.reached_back
                for result in op.outputs:
                    self.scope.known.pop(result.node, None)

    def guess(self, node: Node, choice: int) -> None:
        """Have the fills that an op reads follow the inputs, as a recurrent op's start state must.

        `choice` counts among the axes that have the old size.
        """
        op, sources = Op(self.edit, node), self._free_sizes()
        packers = (x.producer for x in op.inputs if x.node not in self.shapes)
        for value in (*op.inputs, *(x for packer in packers if packer for x in packer.inputs)):
            var = value.node
            is_weight = self.edit.stored(var) is not None and len(self._shape(var)) < 3
            for source in () if is_weight or self._freed(var) else sources:
                size = self._shape(source.value.node)[source.axis]
                axes = [n for n, found in enumerate(self._shape(var)) if found == size]
                for axis in axes[choice : choice + 1]:
                    self.is_guess |= self._stretch(op, value, axis, source)

    def stretch_ranges(self) -> None:
        """Have each op that counts up to an old size count to the new one, as positions must."""
        sizes = {self._shape(x.value.node)[x.axis]: x for x in reversed(self._free_sizes())}
        for op in self.edit.find(*self.hooks.range_ops) if self.hooks.range_ops else ():
            found = self.seen.get(result := op.out().node)
            if found is not None and result not in self.varying and found.size in sizes:
                if np.array_equal(found, np.arange(found.size)):
                    self.is_guess |= self._set(op, [sizes[found.size]])
        self._restart()

    def _free_sizes(self) -> list[SizeOf]:
        inputs = self.edit.info["inputs"]
        return [SizeOf(Value(self.edit, var), axis) for var in inputs for axis in self._freed(var)]

    def _shape(self, var: Node) -> tuple[int, ...]:
        if var not in self.shapes and var in self.edit.nodes:
            if (weight := self.edit.stored(var)) is not None:
                return tuple(weight.shape)
        return self.shapes.get(var, ())

    def _dims(self, var: Node) -> tuple[Extent | None, ...]:
        dims, rank = self.scope.fact(var).shape, len(self._shape(var))
        return dims if dims is not None and len(dims) == rank else (None,) * rank

    def _freed(self, var: Node) -> list[int]:
        """The axes that vary, and did not vary in the same way before."""
        if var not in self.varying or var not in self.old.nodes:
            return []
        dims, text = self._dims(var), self.scope.symbols.text
        before = inferred_type(self.old, var).shape or (None,) * len(dims)
        pairs = enumerate(zip(dims, before))
        return [
            n for n, (new, old) in pairs if type(new) is not int and (not old or text(new) != old)
        ]

    def _visit(self, op: Op) -> None:
        trait = self.edit.dialect.trait(self.edit, op.type)
        if isinstance(trait, traits.Reshape):
            self._reshape(op)
        elif op.inputs and self.hooks.takes_sizes(op):
            self._expand(op)
        elif isinstance(trait, traits.Concat):
            self._line_up(op, self.hooks.listed(op), joins=True)
        elif isinstance(trait, traits.MatMul):
            self._line_up(op, op.inputs[:2], own_axes=2)
        elif isinstance(trait, traits.Elementwise) and not isinstance(trait, traits.Unary):
            self._line_up(op, op.inputs)

    def _reshape(self, op: Op) -> None:
        x, result = op.inputs[0], op.out().node
        old, new, freed = self._shape(x.node), self._shape(result), self._freed(x.node)
        if not freed or not new or 0 in old:
            return
        dims, found = self._dims(x.node), self._dims(result)
        # An axis that an earlier reshape joined comes apart at the same seams.
        parts: list[tuple[int, Factor]] = []
        for axis, dim in enumerate(dims):
            whole = Factor(old[axis], type(dim) is not int, SizeOf(x, axis))
            parts += [(axis, factor) for factor in self.joined.get(dim) or [whole]]
        sizes = [factor.size for _, factor in parts]
        varying = [n for n, (_, factor) in enumerate(parts) if factor.varies]
        flexible = [axis for axis, dim in enumerate(found) if type(dim) is not int]
        homes, is_guess = regroup(sizes, new, varying, flexible)
        held = {axis: [n for n in homes if homes[n] == axis] for axis in homes.values()}
        if any(parts[n][0] in freed and homes[n] not in flexible for n in homes):
            self.is_guess |= is_guess
            target: list[int | SizeOf] = list(new)
            for axis, members in held.items():
                axes = {parts[n][0] for n in members}
                is_split = any(parts[n][0] in axes and n not in members for n in varying)
                chosen = (parts[n] for n in members)
                sources = [factor.source if is_split else SizeOf(x, at) for at, factor in chosen]
                target[axis] = self._joined_size(new[axis], sources)
            # One size can be left to the op itself.
            hard = [n for n in held if target[n] != SizeOf(x, n)]
            if len(held) == 1 or len(hard) == 1:
                target[hard[0] if hard else next(iter(held))] = -1
            self._set(op, target)
        for axis, members in held.items():
            start, end = prod(new[:axis]), prod(new[: axis + 1])
            inside = [
                factor
                for n, (_, factor) in enumerate(parts)
                if n in members or (start <= prod(sizes[:n]) < prod(sizes[: n + 1]) <= end)
            ]
            dim = self._dims(result)[axis]
            if len(inside) > 1 and prod(f.size for f in inside) == new[axis] and type(dim) is Size:
                self.joined[dim] = inside

    def _joined_size(self, size: int, sources: list[SizeOf]) -> SizeOf:
        """A size that grows with these axes of one value, and was `size` in the run."""
        x = sources[0].value
        first, *others = dict.fromkeys(source.axis for source in sources if source.value == x)
        before = prod(self._shape(x.node)[axis] for axis in (first, *others))
        common = int(np.gcd(size, before))
        return SizeOf(x, first, tuple(others), size // common, before // common)

    def _expand(self, op: Op) -> None:
        """An Expand or a resize follows its operand in the axes that it left as they were."""
        x, result = op.inputs[0], op.out().node
        old, new = self._shape(x.node), self._shape(result)
        shift, found = len(new) - len(old), self._dims(result)
        stuck = [n for n in self._freed(x.node) if shift >= 0 and type(found[n + shift]) is int]
        changes = {n + shift: SizeOf(x, n) for n in stuck if old[n] == new[n + shift]}
        if changes:
            self._set_axes(op, changes)

    def _line_up(self, op: Op, values: list[Value], joins: bool = False, own_axes: int = 0) -> None:
        """Stretch the operands whose size is still fixed where that of another has become free."""
        done: set[int] = set()  # the axes in which one leader has stretched all the others
        for leader in values:
            shape = self._shape(leader.node)
            for axis in self._freed(leader.node):
                back, size = axis - len(shape), shape[axis]
                whole = self._shape(op.out().node)
                if -back <= own_axes or (size == 1 and not joins) or whole[back:][:1] != (size,):
                    continue
                if back in done:
                    continue
                done.add(back)
                for other in (x for x in values if x.node in self.edit.nodes):
                    dims = self._dims(other.node)
                    if dims[back:][:1] == (size,) and -back <= len(dims):
                        # It is read from an input if one has it, since nothing comes before those.
                        source = self._find(self._dims(leader.node)[axis]) or SizeOf(leader, axis)
                        self._stretch(op, other, len(dims) + back, source)

    def _stretch(self, reader: Op, value: Value, axis: int, size: SizeOf, depth: int = 0) -> bool:
        """Give a value this size, if it only repeats itself along the axis."""
        edit, maker, shape = self.edit, value.producer, self._shape(value.node)
        if edit.stored(value.node) is not None:
            return self._is_even(value, axis) and self._repeat(reader, value, axis, size)
        if maker is None or depth > _MAX_DEPTH:
            return False
        sources = list(self._sources(maker, axis, shape))
        if self.hooks.takes_sizes(maker) and not sources:
            done = self._set_axes(maker, {axis: size})
        else:
            done = sum(self._stretch(maker, x, n, size, depth + 1) for x, n in sources) > 0
            if done and self.hooks.takes_sizes(maker):
                self._set_axes(maker, {axis: size})
        if not done and shape[axis] == 1 and not depth and value.node not in self.varying:
            return self._repeat(reader, value, axis, size)
        if done:
            self.reached_back = True
            self.varying.add(value.node)
            self.scope.known.pop(value.node, None)
        return done

    def _sources(self, op: Op, axis: int, shape: tuple[int, ...]) -> Iterator[tuple[Value, int]]:
        """The operands, and their axes, from which an axis of the op's result comes."""
        trait = self.edit.dialect.trait(self.edit, op.type)
        if isinstance(trait, traits.Permute) and (perm := op.attr(trait.perm)):
            yield op.inputs[0], perm[axis]
        elif isinstance(trait, traits.View):
            old = self._shape(op.inputs[0].node)
            source = regroup(shape, old, [axis], []).homes.get(axis)
            if source is not None and old[source] == shape[axis]:
                yield op.inputs[0], source
        elif isinstance(trait, traits.Elementwise | traits.Expand):
            is_one = isinstance(trait, traits.Unary | traits.Expand)
            for x in op.inputs[:1] if is_one else op.inputs:
                source = axis + len(self._shape(x.node)) - len(shape)
                if source >= 0 and self._shape(x.node)[source] > 1:
                    yield x, source

    def _is_even(self, value: Value, axis: int) -> bool:
        array = self.edit.constant(value.node)
        return array is not None and bool(np.all(array == array.take([0], axis)))

    def _repeat(self, reader: Op, value: Value, axis: int, size: SizeOf) -> bool:
        """Have the op read one slice of the value, repeated to this size."""
        target: list[int | SizeOf] = list(self._shape(value.node))
        target[axis] = size
        first = value.value.take([0], axis) if value.is_constant else value
        readers = self.edit.succ[value.node]
        # A list of operands may be packed by an op of its own.
        packers = [op.node for x in reader.inputs if (op := x.producer) and op.node in readers]
        direct = [reader.node] if reader.node in readers else packers
        with self.edit.step() as outcome:
            for node in direct:
                for port in list(readers[node]):
                    self.edit.set_input(node, port, self.hooks.expanded(self.edit, first, target))
        self.reached_back |= bool(outcome)
        return bool(outcome)

    def _set_axes(self, op: Op, changes: Mapping[int, SizeOf]) -> bool:
        """Change some sizes of the op's target. The others stay, if they are numbers."""
        target: list[int | SizeOf] = []
        for axis, dim in enumerate(self._dims(op.out().node)):
            own = dim if type(dim) is int else self._find(dim, op.inputs[:1])
            if (size := changes.get(axis, own)) is None:
                return False
            target.append(size)
        return self._set(op, target)

    def _find(self, dim: Extent | None, first: Sequence[Value] = ()) -> SizeOf | None:
        """An axis that has this size, of the `first` values or else of an input."""
        for var in (*(x.node for x in first), *self.edit.info.get("inputs", ())):
            if dim is not None and dim in (dims := self._dims(var)):
                return SizeOf(Value(self.edit, var), dims.index(dim))
        return None

    def _set(self, op: Op, target: list[int | SizeOf]) -> bool:
        result = op.out().node
        with self.edit.step() as outcome:
            self.hooks.set_sizes(self.edit, op, target)
        self.scope.known.pop(result, None)
        return bool(outcome)
