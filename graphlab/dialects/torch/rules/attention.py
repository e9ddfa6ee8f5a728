"""softmax(q kᵀ × scale + mask) v, as `scaled_dot_product_attention`.

A query whose keys are all at -inf is *blind*. A softmax gives it NaN, and the fused op zeros.
"""

from __future__ import annotations

import numpy as np

from graphlab.dialects.torch.effects import names
from graphlab.dialects.torch.schemas import packet
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Value
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import constant, has_type, rank, require, sizes
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of

_ADD, _MUL, _DIV = op["aten.add.Tensor"], op["aten.mul.Tensor"], op["aten.div.Tensor"]
_PRODUCT, _VIEW = op["aten.matmul.default|aten.bmm.default"], op["aten.view.default"]
_FILL, _SOFTMAX = op["aten.masked_fill.Scalar"], op["aten._softmax.default"]
_ABSORBING = -1e30  # adding a score to this changes nothing, so adding it is the same as filling
# Each element of their result is one of an operand, or else 0 or 1.
_SELECTING = names(
    """where masked_fill expand slice select unsqueeze squeeze view reshape permute transpose clone
    contiguous alias detach lift_fresh_copy repeat cat triu tril to _to_copy
    full scalar_tensor zeros zeros_like"""
)
_MAX_SEARCH = 64  # values


def _weights(scores: Term, factor: Term, mask: Term, flags: Term, fill: Term) -> Term:
    scaled = any_of(_MUL(scores, factor), _DIV(scores, factor).named("inverse"), scores)
    chosen = op["aten.where.self|aten.where.ScalarOther"](flags, scaled, fill).named("kept")
    hidden = _FILL(scaled, flags, fill), op["aten.where.self"](flags, fill, scaled)
    filled = any_of(*hidden, chosen, scaled)
    masked = any_of(_ADD(filled, mask), filled)
    # This is how torch lowers the fused op itself.
    lowered = any_of(_ADD(scores, mask), scores)
    softmax = _SOFTMAX(lowered).named("softmax")
    sees = op["aten.any.dim"](op.logical_not(op["aten.eq.Scalar"](lowered, -np.inf)), -1, True)
    safe = op["aten.where.self"](op.logical_not(sees), op.full_like(softmax, 0), softmax)
    return any_of(
        op["aten.softmax.int"](masked, dtype=None).named("softmax"),
        op["aten.softmax.int"](masked, dtype="float32").named("softmax"),
        _SOFTMAX(masked).named("softmax"),
        safe.named("safe"),
    )


def _pattern(q: Term, k: Term, v: Term, factor: Term, mask: Term, flags: Term, fill: Term) -> Term:
    def weights(scores: Term) -> Term:
        return _weights(scores, factor, mask, flags, fill)

    batched = _VIEW(op["aten.bmm.default"](q, k)).named("heads")
    return any_of(
        _PRODUCT(weights(_PRODUCT(q, k)), v),
        op["aten.bmm.default"](_VIEW(weights(batched)).named("batch"), v),
    )


def _may_blind(mask: Value) -> bool:
    """Whether a whole row of a mask that is added may be -inf."""
    if mask.is_constant:
        return bool(np.isneginf(constant(mask)).all(-1).any())
    found, lowest = [mask], np.finfo(mask.dtype).min
    for value in found:  # grows while it is walked
        if value.is_constant:
            if (constant(value) < lowest).any():
                return True
            continue
        maker, dtype = value.producer, value.type.dtype
        if maker is None or packet(maker.type) not in _SELECTING or maker.type == "aten.view.dtype":
            return True
        if dtype != mask.dtype or "storage" in mask.block.nodes[value.node]:
            return True
        found += (x for x in maker.inputs if x.type.dtype not in ("bool", "int64"))
        if len(found) > _MAX_SEARCH:
            return True
    return False


def _bias(dtype: str, match: Match) -> tuple[Term | None, bool]:
    """All that is added to the scores, and whether it may make a query blind."""
    mask, flags = match["mask"], match["flags"]
    for given in mask, flags:
        require(given is None or rank(given) >= 2, "the mask is no matrix")
    if mask is not None:
        has_type(mask, dtype)
    if flags is None:
        return mask, mask is not None and _may_blind(mask)
    fill, keeps = constant(match["fill"]), match.get("kept") is not None
    require(fill.size == 1 and fill.item() <= _ABSORBING, "the masked scores may still count")
    hidden = op.logical_not(flags) if keeps else flags
    bias = _FILL(op.zeros_like(flags, dtype=dtype), hidden, fill.item())
    if mask is not None:
        return _ADD(bias, mask), True
    hides_row = not flags.is_constant or (constant(flags) != keeps).all(-1).any()
    return bias, bool(hides_row and fill.item() < np.finfo(dtype).min)


def _attend(q: Term, k: Term, v: Term, scores: Value, match: Match) -> Term:
    """The attention of a match, whose keys `k` are transposed."""
    softmax, factor = match["softmax"], match["factor"]
    require(softmax.attr("dim") in (-1, rank(scores) - 1), "the softmax is not over the keys")
    require(sizes(softmax.out()) == sizes(scores), "the mask makes the scores larger")
    has_type(scores, "float32", "float64")
    has_type(softmax.out(), scores.dtype)
    scale = 1.0
    if factor is not None:
        require(constant(factor).size == 1, f"{factor.name!r} is not one number")
        scale = float(constant(factor).item())
        require(0 < scale < np.inf, "the scale is not positive")
        scale = 1 / scale if match.get("inverse") else scale
    bias, may_blind = _bias(scores.dtype, match)
    masks = [] if bias is None else [bias]
    mixed = op.scaled_dot_product_attention(q, op.transpose(k, -2, -1), v, *masks, scale=scale)
    if may_blind and not match.get("safe"):
        # A mean, since `all` would be true of no keys at all. It may be rounded down.
        share = op.mean(op["aten.eq.Scalar"](bias, -np.inf), [-1], True, dtype="float32")
        return _FILL(mixed, op["aten.ge.Scalar"](share, 1 - 2**-22), np.nan)
    # Its strides depend on the kernel. The copy goes again if nothing can tell.
    return op.clone(mixed, memory_format="contiguous_format")


@replaces(_pattern)
def attention(q: Value, k: Value, v: Value, match: Match) -> Term:
    """softmax(q kᵀ × scale + mask) v is the definition of attention.
    `scaled_dot_product_attention` computes it without holding the scores."""
    is_alike = rank(q) >= 2 and sizes(q)[:-2] == sizes(k)[:-2] == sizes(v)[:-2]
    require(is_alike and rank(q) == rank(k) == rank(v), "q, k and v have other batch sizes")
    if (heads := match.get("heads")) is None:
        return _attend(q, k, v, match[0].out(), match)
    # A lowered product has its heads among the batch, and the mask does not.
    flat = sizes(match[0].out())
    require(sizes(heads.out())[-2:] == flat[-2:], "the view mixes queries and keys")
    require(sizes(match["batch"].out()) == flat, "the view mixes queries and keys")
    *lead, queries, keys = heads.attr("size")
    depth, width = int(q.shape[-1]), int(v.shape[-1])
    shapes = [queries, depth], [depth, keys], [keys, width]
    q4, k4, v4 = (op.reshape(x, [*lead, *last]) for x, last in zip((q, k, v), shapes))
    mixed = _attend(q4, k4, v4, heads.out(), match)
    return _VIEW(mixed, [*match["batch"].attr("size")[:-1], width])
