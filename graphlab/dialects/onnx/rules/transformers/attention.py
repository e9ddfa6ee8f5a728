"""softmax(q kᵀ × scale + mask) v as one op.

`_Scores` brings the exporters' spellings to that form. The rules of `heads` then move into the op
what stands around it.
"""

from __future__ import annotations

from functools import reduce
from itertools import zip_longest
from math import inf
from typing import NamedTuple

import numpy as np

from graphlab.dialects.onnx.dtypes import DTYPE_CODES
from graphlab.dialects.onnx.rules.advice import needs_op, needs_request
from graphlab.dialects.onnx.rules.transformers import masks
from graphlab.dialects.onnx.rules.transformers.operands import (
    Axis,
    Extents,
    attending,
    made_by,
    number,
    only_reader,
)
from graphlab.errors import Decline
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.sizes import Extent, Size, product
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import has_type, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of, optional, scalar

MAX_STEPS = 6  # between the product and the Softmax
TYPES = ("float32", "float16")  # those of onnxruntime's kernels
_SWALLOWS = -1e30  # in float32, a score that is added to this leaves no trace


def _factor(x: Value) -> tuple[Value, float] | None:
    """A value as another one times a positive number."""
    if found := made_by(x, "Mul", "Div"):
        for rest, c in (found.inputs, found.inputs[::-1])[: 2 if found.type == "Mul" else 1]:
            if (n := number(c)) is not None and 0 < n < inf and rank(c) <= rank(rest):
                return rest, n if found.type == "Mul" else 1 / n
    return None


def _path(x: Value, depth: int = MAX_STEPS) -> list[tuple[Op, Value]] | None:
    """The ops from a product of matrices to this value, each with its operand on that way."""
    found = made_by(x, "MatMul", "Add", "Where", "Mul", "Div", "Cast")
    if found is None or not depth or x.is_output or len(x.block.succ[x.node]) > 1:
        return None
    if found.type == "MatMul":
        return [(found, x)]
    for operand in found.inputs:
        if before := _path(operand, depth - 1):
            return [*before, (found, operand)]
    return None


class _Mask(NamedTuple):
    """What is added to the scores."""

    term: Term
    dtype: str
    low: float  # its least number
    source: Value  # the value that gives it its shape


class _Scores:
    """What a Softmax reads, as q kᵀ × scale + the sum of the masks."""

    def __init__(self, scores: Value, v: Value) -> None:
        path = _path(scores)
        if path is None:
            raise Decline("the scores are no product of matrices, or other ops read them too")
        self.q, self.transposed = path[0][0].inputs
        ranks = {rank(x) for x in (self.q, self.transposed, v, scores)}
        require(ranks in ({3}, {4}), "the operands do not all have rank 3, or all rank 4")
        self.extents, self.scale = attending(self.q, v), 1.0
        self.masks: list[_Mask] = []
        self.shaping: list[Value] = []  # the masks' sources, and zeros that may stretch the scores
        self.is_chosen = False  # whether a Where hides scores, which it does even to a NaN
        self._length, self._shows_first_key = self.extents(v)[-2], False
        for step, operand in path[1:]:
            self._read(step, operand, step == path[-1][0])
        self.q = self._unscaled(self.q)
        self.transposed = self._unscaled(self.transposed)

    def _read(self, step: Op, scores: Value, is_last: bool) -> None:
        others = [x for x in step.inputs if x != scores]
        require(len(others) == len(step.inputs) - 1, f"the {step.type} reads the scores twice")
        if step.type == "Cast":
            require(step.out().dtype == "float32", "the scores are rounded")
        elif step.type == "Add":
            if (ends := masks.bounds(others[0])) != (0, 0):
                self.masks.append(_Mask(others[0], scores.dtype, ends[0], others[0]))
                self._shows_first_key = masks.is_causal(others[0], self._length, self.extents)
            self.shaping.append(others[0])
        elif step.type == "Where":
            self._read_choice(step, scores, is_last)
        else:
            factor = _factor(step.out())
            if factor is None or self.masks:
                raise Decline("the scores are scaled after the mask, or by no positive constant")
            self.scale *= factor[1]

    def _read_choice(self, where: Op, scores: Value, is_last: bool) -> None:
        """To put a number in the place of a score is to add it, if that swallows the score."""
        condition, port = where.inputs[0], 2 if where.inputs[1] == scores else 1
        fill = number(where.inputs[port])
        if fill is None or any(mask.low <= masks.HIDES for mask in self.masks):
            raise Decline("the Where hides scores behind no one number, or after another mask")
        if is_last and fill <= masks.HIDES:
            fill = min(fill, _SWALLOWS)
        if condition.is_constant and is_last and fill <= float(masks.lowest("float16")):
            shown = np.atleast_1d(condition.value == (port == 2))
            fill = -inf if shown.any(axis=-1).all() else fill
        require(fill <= _SWALLOWS, f"a score that is added to {fill:g} would still show")
        branches = [np.array(n, scores.dtype) for n in ((0, fill) if port == 2 else (fill, 0))]
        self.masks.append(_Mask(op.Where(condition, *branches), scores.dtype, fill, condition))
        self.is_chosen = True
        pair = masks.triangle(condition, self._length, self.extents)
        self._shows_first_key = pair is not None and pair[0] == (port == 2)
        self.shaping.append(condition)

    def _unscaled(self, x: Value) -> Value:
        while (factor := _factor(x)) and len(x.block.succ[x.node]) == 1:
            x, self.scale = factor[0], self.scale * factor[1]
        return x

    def keys(self) -> Term:
        """The keys with a row for each position."""
        x, shape = self.transposed, self.extents
        axes = list(range(rank(x)))
        swap = [*axes[:-2], axes[-1], axes[-2]]
        if transpose := made_by(x, "Transpose"):
            source, perm = self._unscaled(transpose.inputs[0]), transpose.attr("perm")
            return source if perm == swap else op.Transpose(source, perm=[perm[n] for n in swap])
        restore = made_by(x, "Reshape")
        transpose = restore and made_by(restore.inputs[0], "Transpose")
        if transpose and (flatten := made_by(transpose.inputs[0], "Reshape")):
            source = flatten.inputs[0]
            is_flat = shape(flatten.out())[1:] == shape(source)[-2:]
            is_restored = tuple(shape(x)[n] for n in swap) == shape(source)
            if transpose.attr("perm") == [0, 2, 1] and is_flat and is_restored:
                return source
        return op.Transpose(x, perm=swap)

    def mask(self, dtype: str, zeroes_nan: bool) -> Term | None:
        """The sum of the masks."""
        if not self.masks:
            return None
        total = reduce(op.Add, (_cast(mask.term, mask.dtype, dtype) for mask in self.masks))
        if len(self.masks) == 1 and self._shows_first_key:
            return total
        low = sum(mask.low for mask in self.masks)
        return masks.keeping_rows(total, low, dtype, zeroes_nan)

    def mask_shape(self) -> tuple[Extent, ...]:
        """The shape of the sum of the masks."""
        shapes = (reversed(self.extents(mask.source)) for mask in self.masks)
        backwards = [self.extents.joint(*sizes) for sizes in zip_longest(*shapes, fillvalue=1)]
        return tuple(reversed(backwards))


def _cast(x: Term, own: str, dtype: str) -> Term:
    return x if own == dtype else op.Cast(x, to=DTYPE_CODES[dtype])


def _learn_from_readers(y: Value, extents: Extents) -> None:
    """A Reshape that joins the heads takes only a result that no operand has stretched."""
    transpose = only_reader(y, "Transpose")
    reshape = only_reader(transpose.out() if transpose else y, "Reshape")
    if reshape is None or rank(y) != 4 or len(joined := extents(reshape.out())) != 3:
        return
    batch, heads, rows, width = extents(y)
    columns = joined[-1]
    if (layer := only_reader(reshape.out(), "MatMul")) and layer.inputs[0] == reshape.out():
        columns = extents(layer.inputs[1])[-2:][0]
    # Stretching makes no size smaller, and the numbers of elements are equal.
    parts = extents.symbols.parts
    is_within = parts(joined[0]) <= parts(batch) and parts(joined[1]) <= parts(rows)
    if is_within and columns == product((heads, width)):
        extents.equate(joined[0], batch)
        extents.equate(joined[1], rows)


def _are_caches(first: Extent | None, second: Extent | None, extents: Extents) -> bool:
    """Whether two lengths are those of two caches, to each of which the same tokens are added."""
    if not (isinstance(first, Size) and isinstance(second, Size)):
        return False
    only = [first.terms.items() - second.terms.items(), second.terms.items() - first.terms.items()]
    inputs = all(len(terms) == 1 and extents.symbols.is_chosen(Size(dict(terms))) for terms in only)
    return inputs and len(first.terms) > 1


def _loss(found: _Scores, v: Value, zeroes_nan: bool) -> str | None:
    """What the block takes, and onnxruntime's Attention does not."""
    operands = (found.q, found.transposed, v, *found.shaping)
    if not all(v.block.proved.symbols.is_positive(size) for x in operands for size in sizes(x)):
        return "an empty batch or sequence"
    sources = (found.transposed, *(mask.source for mask in found.masks))
    lengths = (sizes(x)[-1] for x in sources if rank(x))
    if any(_are_caches(length, sizes(v)[-2], Extents(v.block)) for length in lengths):
        return "caches of different lengths"
    return "a NaN or an infinity among the scores" if zeroes_nan or found.is_chosen else None


def _weights(scores: Term) -> Term:
    plain = op.Softmax(scores).named("softmax")
    zeroed = op.Where(op.IsNaN(plain), scalar(0.0, tolerance=0), plain).named("zeroed")
    return optional(op.Cast(any_of(zeroed, plain)))


@replaces(lambda scores, v: op.MatMul(_weights(scores), v))
def attention(scores: Value, v: Value, match: Match) -> Term:
    """softmax(q kᵀ × scale + mask) v is the definition of attention. The scale may stand on either
    operand or on the product, and masks may be added or chosen by a Where."""
    require(match["softmax"].attr("axis") in (-1, rank(scores) - 1), "it is not over the keys")
    found = _Scores(scores, v)
    q, transposed, shape = found.q, found.transposed, found.extents
    keys, scale = found.keys(), found.scale
    for x in (q, scores, v):
        has_type(x, *TYPES)
    require(1e-30 < scale < 1e30, "the scale does not fit an attribute")
    require(0 not in (*shape(q), *shape(transposed), *shape(v)), "an operand is empty")
    needs_op(match, "Attention")
    if loss := _loss(found, v, bool(match.get("zeroed"))):
        needs_request(match, loss)
    _learn_from_readers(match.root.out(), shape)

    def along(axis: int, *values: Value) -> list[Axis]:
        return [(x, axis) for x in values if rank(x) >= -axis]

    first, length = -rank(q), shape(v)[-2]
    batch = along(first, q, transposed, v, *found.shaping)
    rows = along(-2, q, *found.shaping)

    def columns(size: Extent) -> list[Axis]:
        return [] if _are_caches(size, length, shape) else [(v, -2)]

    dtypes = (q.dtype, v.dtype, *(mask.dtype for mask in found.masks))
    dtype = "float32" if "float32" in dtypes else "float16"
    *lead, width, count = shape(transposed)
    # Keys and values need the same heads, of which one may serve all those of the queries.
    shared = {-3: along(-3, transposed, v), first: batch}
    keys = shape.fitted(keys, (*lead, count, width), shared | {-2: columns(count)})
    heads = along(-3, transposed, v, *found.shaping)
    operands = [
        _cast(shape.fitted(q, shape(q), {-3: heads, first: batch, -2: rows}), q.dtype, dtype),
        _cast(keys, q.dtype, dtype),
        _cast(shape.fitted(v, shape(v), shared), v.dtype, dtype),
    ]
    if (mask := found.mask(dtype, bool(match.get("zeroed")))) is not None:
        own = found.mask_shape()
        if len(own) < 2:
            mask, own = op.Reshape(mask, [1, -1]), (1, *(own or [1]))
        mask = shape.fitted(mask, own, {-2: rows, -1: columns(own[-1])})
        operands.append(op.Unsqueeze(mask, axes=[1]) if rank(q) == len(own) == 3 else mask)
    attrs: dict[str, object] = {"scale": scale}
    if rank(q) == 3:
        attrs |= {"q_num_heads": 1, "kv_num_heads": 1}
    if dtype != scores.dtype and scores.dtype == "float32":
        attrs["softmax_precision"] = DTYPE_CODES["float32"]
    return _cast(op.Attention(*operands, **attrs), dtype, v.dtype)
