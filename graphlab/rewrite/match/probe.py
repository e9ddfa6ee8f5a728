"""The slower questions that a compiled matcher asks of a block."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import is_outer
from graphlab.ir.schema import shifted
from graphlab.rewrite.match.axes import same_axes
from graphlab.rewrite.match.comparisons import Constant, acts_as_scalar, same_constant
from graphlab.rewrite.match.variant import PatternOp
from graphlab.rewrite.pattern import Scalar

MANY_READERS = 64
MAX_AXES = 32


@dataclass(eq=False)
class Unknown:
    """An attribute that is not known until the model runs. It equals nothing."""

    why: Decline


class Probe:
    """Answers for one block, kept for one sweep."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.skipped: Decline | None = None  # set if a constant could not be read
        self.equal_anywhere: set[tuple[Node, int]] = set()  # (value, id of the literal)
        self._crowds: dict[tuple[Node | None, str | None], list[Node]] = {}
        self._constants: dict[tuple[Node, int], int | None] = {}

    def new_sweep(self) -> None:
        """Forget what rewrites may have outdated."""
        self._crowds.clear()
        self._constants.clear()
        self.equal_anywhere.clear()

    def operands(
        self, op: Node, pattern: PatternOp, needed: Set[Port]
    ) -> list[Node | list[Node] | None] | None:
        """What an op has at a pattern op's ports, then in its lists. None if they do not fit."""
        block = self.block
        inputs: dict[Port, Node]
        inputs = block.inputs(op) if pattern.type else dict(enumerate(block.operands(op)))
        if not needed <= inputs.keys():
            return None
        found: list[Node | list[Node] | None] = [inputs.pop(port, None) for port in pattern.inputs]
        for start in pattern.rests:
            found.append(items := list[Node]())
            while (port := shifted(start, len(items))) in inputs:
                items.append(inputs.pop(port))
        return found if all(p in pattern.free_ports or is_outer(p) for p in inputs) else None

    def readers(self, var: Node | None, op_type: str | None) -> Iterable[Node]:
        """The readers of a value in program order; with no value, all ops of the type."""
        block = self.block
        if var is not None and len(block.succ[var]) < MANY_READERS:
            return block.readers(var)
        # Sorting a crowd anew for each of its members would be quadratic.
        live = block.nodes if var is None else block.succ[var]
        crowd = self._crowds.get((var, op_type))
        if crowd is None:
            ops = block.ops(*filter(None, [op_type])) if var is None else block.readers(var)
            typed = [op for op in ops if op_type in (None, block.nodes[op]["op"])]
            crowd = self._crowds[var, op_type] = typed[::-1]
        while crowd and crowd[-1] not in live:
            crowd.pop()
        return (op for op in reversed(crowd) if op in live)

    def is_plain(self, op: Node) -> bool:
        """Whether a wildcard may stand for this op: a rule cannot know what else it would drop."""
        return "blocks" not in self.block.nodes[op] and self.block.is_deterministic(op)

    def result(self, op: Node, key: Port) -> Node | None:
        """A result of an op that a wildcard matched."""
        if isinstance(key, int):
            return next(iter(self.block.results(op)[key:]), None)
        signature = self.block.signature(self.block.nodes[op]["op"])
        known = any(slot.name == key for slot in signature.outputs)
        return self.block.outputs(op).get(signature.output_port(key)) if known else None

    def attribute(self, op: Node, name: str) -> object:
        """An attribute's value; None if absent, and an `Unknown` if it cannot be told."""
        try:
            return self.block.attribute(op, name)
        except Decline as why:
            return Unknown(why)

    def is_literal(self, op: Node, var: Node, wanted: Constant) -> bool:
        """Whether an operand of `op` is the constant that the pattern spells out."""
        key = var, id(wanted)
        if key not in self._constants:
            try:
                equal = same_constant(self.block, var, wanted)
            except Decline as why:
                self.skipped, equal = why, False
            is_number = isinstance(wanted, Scalar) or not np.ndim(wanted)
            weight = self.block.weight(var) if equal and is_number else None
            rank = 0 if weight is None else len(weight.shape)
            self._constants[key] = rank if equal else None
        found = self._constants[key]
        if found == 0:
            self.equal_anywhere.add(key)
        if found is None:
            return self._is_axes(op, var, wanted)
        return not found or acts_as_scalar(self.block, op, var, found)

    def _is_axes(self, op: Node, var: Node, wanted: Constant) -> bool:
        """Whether the operand is a list of axes that spells the wanted ones the other way."""
        block = self.block
        weight = block.weight(var)
        if weight is None or weight.dtype.kind != "i" or weight.size > MAX_AXES:
            return False
        slots = map(block.signature(block.nodes[op]["op"]).input_slot, block.succ[var][op])
        names = [slot.name for slot in slots if slot]
        return any(same_axes(block, op, name, wanted, self.attribute(op, name)) for name in names)
