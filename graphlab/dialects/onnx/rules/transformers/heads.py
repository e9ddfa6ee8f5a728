"""Moves into an Attention what stands around it: repeated heads, the cache, a causal mask, and
the ops that split and join the heads."""

from __future__ import annotations

from graphlab.dialects.onnx.rules.transformers.masks import is_causal
from graphlab.dialects.onnx.rules.transformers.operands import (
    Extents,
    forced_by,
    listed,
    made_by,
    only_reader,
)
from graphlab.errors import Decline
from graphlab.ir.edit.editor import Editor
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import rank, require
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import any_of
from graphlab.rewrite.registry import graph_pass

HEADS_FIRST = [0, 2, 1, 3]


def _unrepeated(x: Value, shape: Extents) -> tuple[Term, object]:
    """The heads of which `x` holds each one several times in a row, and their number."""
    if cast := made_by(x, "Cast"):
        source, heads = _unrepeated(cast.inputs[0], shape)
        return cast.like({0: source}), heads
    join = made_by(x, "Reshape")
    repeat = join and made_by(join.inputs[0], "Expand", "Tile")
    view = repeat and made_by(repeat.inputs[0], "Unsqueeze", "Reshape")
    if not (repeat and view and len(shape(view.inputs[0])) == 4 and len(shape(repeat.out())) == 5):
        raise Decline(f"{x.name!r} is no repeat of fewer heads")
    batch, heads, *rest = shape(view.inputs[0])
    _, groups, times = shape(repeat.out())[:3]  # an Expand may also stretch a single head
    found = [shape(value) for value in (view.out(), repeat.out(), x)]
    wanted = [
        (batch, heads, 1, *rest),
        (batch, groups, times, *rest),
        (batch, groups * times, *rest),
    ]
    require(repeat.type == "Expand" or groups == heads, f"{x.name!r} repeats all heads in turn")
    require(found == wanted, f"{x.name!r} is no repeat of each head")
    return view.inputs[0], heads


@replaces(lambda q, k, v, mask=None: op.Attention(q, k, v, mask))
def grouped_heads(k: Value, v: Value, match: Match) -> Term:
    """Attention lets a group of query heads share one head of keys and values. So those need not
    be repeated for it."""
    require(made_by(k, "Reshape", "Cast") and rank(k) == 4, "the keys are not repeated")
    shape = forced_by(match.root)
    (keys, key_heads), (values, value_heads) = _unrepeated(k, shape), _unrepeated(v, shape)
    require(key_heads == value_heads, "keys and values have different numbers of heads")
    return match.root.like({1: keys, 2: values})


def _cached(
    q: Term, k: Term, v: Term, past_k: Term, past_v: Term, mask: Term | None = None
) -> object:
    keys = op.Concat(past_k, k, axis=any_of(2, -2))
    values = op.Concat(past_v, v, axis=any_of(2, -2))
    return op.Attention(q, keys, values, mask, is_causal=0).named("attention"), keys, values


@replaces(_cached)
def attention_cache(k: Value, v: Value, past_k: Value, past_v: Value, match: Match) -> object:
    """Attention can add the new keys and values to a cache by itself. It then hands out the longer
    cache too."""
    found = match["attention"]
    require({rank(x) for x in (k, v, past_k, past_v)} == {4}, "the heads have no axis of their own")
    shape = forced_by(found)
    length = shape(k)[2]
    require(length == shape(v)[2], "there may be more new keys than new values, or fewer")
    require(shape.symbols.is_positive(length), "there may be no new keys")
    caches: dict[int, Term] = {}
    for port, past, new in ((4, past_k, k), (5, past_v, v)):
        batch, heads, _, width = shape(new)
        fits = shape(past)[1::2] == (heads, width) and type(heads) is type(width) is int
        require(fits, f"the heads of {past.name!r} are not fixed")
        # Concat takes an empty cache of any batch size, and Attention does not.
        target = listed([shape.measured(v, 0), heads, -1, width])
        caches[port] = past if shape(past)[0] == batch else op.Reshape(past, target)
    return found.like({1: k, 2: v, **caches}).outs(3)


@replaces(lambda q, k, v, mask: op.Attention(q, k, v, mask, is_causal=0))
def causal_attention(q: Value, k: Value, mask: Value, match: Match) -> Term:
    """A mask that hides just the later positions is what `is_causal` says. The ops that make it
    then go."""
    shape = forced_by(match.root)
    length = shape(q)[-2]
    require(mask.dtype != "bool" and shape(k)[-2] == length, "there may be more keys than queries")
    require(is_causal(mask, length, shape), "the mask does more than hide the later positions")
    return match.root.like({3: None}, is_causal=1)


@replaces(
    lambda q, k, v, mask, past_k, past_v: op.Attention(
        q, k, v, mask, past_k, past_v, is_causal=0
    ).outs(3)
)
def stacked_queries(q: Value, mask: Value, match: Match) -> object:
    """Query heads that share their keys are one head with more rows. onnxruntime then reads the
    cache once for the group, but has fewer heads to spread over its threads."""
    found = match["Attention"]
    shape = forced_by(found)
    require(rank(q) == 3, "the heads are not packed")
    shared, heads = found.attr("kv_num_heads"), found.attr("q_num_heads")
    is_grouped = shared and heads and heads > shared > 0 and heads % shared == 0
    require(is_grouped, "no heads share their keys")
    require(shape(mask)[-3:-2] in ((), (1,)), "the mask differs from head to head")
    widths = [n // heads for x in (q, found.out()) if isinstance(n := shape(x)[-1], int)]
    require(len(widths) == 2, "the heads are not fixed")
    group, (width, value_width) = heads // shared, widths
    apart = op.Transpose(op.Reshape(q, [0, 0, shared, group, width]), perm=[0, 3, 1, 2, 4])
    rows = {0: op.Reshape(apart, [0, -1, shared * width]), 3: op.Concat(*[mask] * group, axis=-2)}
    y, *caches = found.like(rows, q_num_heads=shared).outs(3)
    back = op.Transpose(op.Reshape(y, [0, group, -1, shared, value_width]), perm=[0, 2, 3, 1, 4])
    return op.Reshape(back, [0, 0, heads * value_width]), *caches


def _packed(x: Value, shape: Extents) -> Term:
    """The value of shape [batch, length, heads × width] whose heads `x` holds apart."""
    batch, heads, length, width = shape(x)
    require(only_reader(x, "Attention", "RotaryEmbedding"), "other ops read the heads")
    if rotation := made_by(x, "RotaryEmbedding"):
        return rotation.like({0: _packed(rotation.inputs[0], shape)}, num_heads=heads)
    transpose = made_by(x, "Transpose")
    if transpose is None or transpose.attr("perm") != HEADS_FIRST:
        raise Decline("no Transpose brings the heads to the front")
    split = made_by(transpose.inputs[0], "Reshape")
    if split and shape(split.inputs[0]) == (batch, length, heads * width):
        return split.inputs[0]
    return op.Reshape(transpose.inputs[0], [0, 0, heads * width])


def _pack(edit: Editor, found: Op) -> None:
    back = only_reader(found.out(), "Transpose")
    if back is None or back.attr("perm") != HEADS_FIRST or rank(found.out()) != 4:
        return
    shape = forced_by(found)
    q, k, v = found.inputs[:3]
    sizes = [shape(x)[axis] for x in (q, k, v) for axis in (1, 3)]
    require(all(type(size) is int for size in sizes), "the heads are not fixed")
    operands = {port: _packed(x, shape) for port, x in enumerate((q, k, v))}
    new = found.like(operands, q_num_heads=sizes[0], kv_num_heads=sizes[2])
    ports = edit.outputs(found.node)
    caches = {found.out(port): new.out(port) for port in ports if port != 0}
    edit.replace({back.out(): op.Reshape(new, [0, 0, sizes[0], sizes[-1]]), **caches})


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def packed_heads(edit: Editor) -> None:
    """Attention and RotaryEmbedding can read all heads from one axis. The Reshape and Transpose ops
    that split and join them then go.
    """
    for found in edit.find("Attention"):
        with edit.step():
            _pack(edit, found)


RULES = [grouped_heads, attention_cache, causal_attention]
