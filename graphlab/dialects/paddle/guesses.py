"""Finds the declared shapes that Paddle only guessed, and that some runs contradict.

It declares that a squeeze removes an axis of unknown size, and that a matmul's batch of 1 stays 1
beside an unknown one. Each shape that it derives from such a guess is a guess too.
"""

from __future__ import annotations

from enum import IntEnum

from graphlab.dialects.paddle.spelling import given, kind, named_axes
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Type
from graphlab.ir.handles import Op, Value

# These give one rank or fail, whatever they read.
_FIX_THE_RANK = frozenset({"reshape", "transpose", "conv2d", "depthwise_conv2d", "pool2d", "bmm"})


class Guessed(IntEnum):
    """How much of a declared shape may be wrong."""

    NOTHING = 0
    SIZES = 1
    RANK = 2


def type_of(block: Block, var: Node) -> Type:
    """A value's type without what was guessed."""
    (dtype, shape), found = block.declared_type(var), _guessed(block, var)
    if found is Guessed.SIZES and shape is not None:
        return Type(dtype, (None,) * len(shape))
    return Type(dtype, None if found else shape)


def has_sure_sizes(x: Value) -> bool:
    """True, or decline if the declared sizes rest on a guess."""
    if _guessed(x.block, x.node):
        raise Decline(f"Paddle only guessed the sizes of {x.name!r}", "unknown", x.node)
    return True


def has_sure_rank(x: Value) -> bool:
    """True, or decline if the declared rank rests on a guess."""
    if _guessed(x.block, x.node) is Guessed.RANK:
        raise Decline(f"Paddle only guessed the rank of {x.name!r}", "unknown", x.node)
    return True


def _guessed(block: Block, wanted: Node) -> Guessed:
    known: dict[Node, Guessed] = block.memo.setdefault(Guessed, {})
    stack, entered = [wanted], set()
    while stack:
        var = stack.pop()
        if var in known:
            continue
        if (op := block.producer(var)) is None:
            outer, outside = block.source(var)
            known[var] = Guessed.NOTHING if outer is block else _guessed(outer, outside)
        elif var not in entered:
            entered.add(var)
            stack += [var, *block.inputs(op).values()]
        else:
            read = [known.get(x, Guessed.NOTHING) for x in block.inputs(op).values()]
            for child in block.children(op).values():
                read += [_guessed(child, x) for x in child.protected]
            found = _after(Op(block, op), max(read, default=Guessed.NOTHING))
            known |= dict.fromkeys(block.outputs(op).values(), found)
    return known[wanted]


def _after(op: Op, inherited: Guessed) -> Guessed:
    name = kind(op)
    if name in _FIX_THE_RANK:
        return min(inherited, Guessed.SIZES)
    try:
        if name == "squeeze" and (inherited or _may_keep_an_axis(op)):
            return Guessed.RANK
        if name == "gather_nd" and _varies(given(op, 1).shape[-1:]):
            return Guessed.RANK
        if name == "matmul" and _may_stretch_a_batch(op):
            return max(inherited, Guessed.SIZES)
        if name.startswith("fft_") and _varies(given(op).shape):
            return max(inherited, Guessed.SIZES)
    except Decline:  # with no shape to start from, nothing was derived
        pass
    return inherited


def _varies(sizes: tuple[object, ...]) -> bool:
    return not all(isinstance(size, int) for size in sizes)


def _may_keep_an_axis(squeeze: Op) -> bool:
    shape, axes = given(squeeze).shape, named_axes(squeeze)
    return _varies(tuple(shape[axis % len(shape)] for axis in axes if shape) or shape)


def _may_stretch_a_batch(product: Op) -> bool:
    left, right = ((given(product, side).type.shape or ())[-3::-1] for side in (0, 1))
    return any(1 in pair and _varies(pair) for pair in zip(left, right))
