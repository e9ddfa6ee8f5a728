"""What surgery needs to know of both Paddle formats."""

from __future__ import annotations

from functools import reduce

import numpy as np

from graphlab.dialects.paddle.spelling import LEGACY, PIR, Spelling, kind, listed, overriding_slot
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import slot_of
from graphlab.ir.hooks.utilities import SizeOf, Target, UtilityHooks, with_copied_sizes
from graphlab.ir.values import Op, Value


class PaddleUtilities(UtilityHooks):
    """A shape is an attribute, unless an operand overrides it."""

    fetch_ops = frozenset({"fetch", "pd_op.fetch"})

    def is_tensor(self, block: Block, var: Node) -> bool:
        return not block.nodes[var].get("meta", {}).keys() & {"kind", "type"}

    def listed(self, op: Op) -> list[Value]:
        return listed(op)

    def takes_sizes(self, op: Op) -> bool:
        return kind(op) in ("reshape", "expand", "full", "full_with_tensor")

    def set_sizes(self, edit: Editor, op: Op, target: Target) -> None:
        name, is_legacy = kind(op), edit.dialect.by_slot
        if name == "reshape":
            target = with_copied_sizes(op, target)
        elif name == "expand":  # its -1 keeps the operand's size
            shift = len(target) - len(edit.declared_type(op.inputs[0].node).shape or target)
            own = (SizeOf(op.inputs[0], axis - shift) for axis in range(len(target)))
            target = [-1 if size == kept else size for size, kept in zip(target, own)]
        numbers = [size if isinstance(size, int) else -1 for size in target]
        while is_legacy and (slot := overriding_slot(op, "shape")):
            for port, var in edit.inputs(op.node).items():
                if slot_of(port) == slot:
                    edit.unlink(var, op.node, port)
        if is_legacy or numbers == target:
            edit.set_attrs(op, shape=numbers)
        if numbers == target:
            return
        sizes = _size_list(LEGACY if is_legacy else PIR, target)
        if is_legacy:
            edit.set_input(op, "ShapeTensor" if name == "full" else "Shape", sizes)
        elif name == "full":
            one = PIR.full(**op.attrs | {"shape": [1]})
            edit.replace({op.out(): PIR.expand(one, sizes)})
        else:
            edit.set_input(op, "shape", sizes)

    def expanded(self, edit: Editor, x: Value | np.ndarray, target: Target) -> object:
        if not edit.dialect.by_slot:
            return PIR.expand(x, _size_list(PIR, target))
        numbers = [size if isinstance(size, int) else -1 for size in target]
        return LEGACY.expand(x, Shape=_size_list(LEGACY, target), shape=numbers)


def _size_list(ops: Spelling, target: Target) -> object:
    shape_of, dtype = (ops.shape, "int32") if ops.is_legacy else (ops.shape64, "int64")

    def read(size: SizeOf) -> object:
        shape, axes = shape_of(size.value), (size.axis, *size.others)
        term = reduce(
            ops.multiply, (ops.slice(shape, axes=[0], starts=[n], ends=[n + 1]) for n in axes)
        )
        if size.times != 1:
            term = ops.multiply(term, number(size.times))
        return term if size.over == 1 else ops.floor_divide(term, number(size.over))

    def number(size: int) -> object:
        return ops.full(shape=[1], value=float(size), dtype=dtype)

    return ops.concat([number(n) if isinstance(n, int) else read(n) for n in target], axis=0)
