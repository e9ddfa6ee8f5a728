"""The results of the ops that compute: elementwise ones, products and reductions."""

from __future__ import annotations

from graphlab.dialects.paddle.spelling import aligned, is_legacy, kind
from graphlab.ops import formulas
from graphlab.ops.facts import Fact, Site
from graphlab.ops.items import computed_items
from graphlab.ops.sizes import product
from graphlab.ops.traits import MatMul

_ON_ITEMS = {"add": "add", "subtract": "sub", "multiply": "mul"}


def binary(site: Site) -> Fact:
    operands = site[0], site[1]
    rank = max(len(x.dims) for x in operands)
    shapes = [aligned(site.op, x.dims, rank) for x in operands]
    shape, items = formulas.broadcast(site.symbols, *shapes), None
    is_sizes = rank <= 1 and site[0].dtype == site[1].dtype in ("int32", "int64")
    if is_sizes and kind(site.op) in _ON_ITEMS:
        items = computed_items(site.symbols, _ON_ITEMS[kind(site.op)], operands, shape)
    return Fact(None, shape, items)


def matmul(site: Site) -> Fact | list[Fact] | None:
    rank = min(len(site[0].dims), len(site[1].dims))
    is_flipped = site.attr("transpose_x") or site.attr("transpose_y")
    if site.op.type == "matmul" and is_flipped and rank < 2:
        raise ValueError("the first legacy matmul makes a transposed vector a matrix")
    if site.op.attr("head_number", 1) != 1:
        raise ValueError("the product is split into heads")
    return MatMul(transpose_left="transpose_x", transpose_right="transpose_y").infer(site)


def dense(site: Site) -> Fact:
    x, w = site[0].dims, site[1].dims
    if kind(site.op) == "linear_v2":
        return Fact(None, (*x[:-1], w[not site.attr("transpose_weight")]))
    if kind(site.op) == "fc":
        padding = 4 if site.attr("padding_weights") else 0
        return Fact(None, (*x[: site.attr("in_num_col_dims")], w[1] - padding))
    return Fact(None, (*x[: site.attr("x_num_col_dims")], *w[site.attr("y_num_col_dims") :]))


def reduce(site: Site) -> Fact:
    x, keeps = site[0], site.attr("keepdim") or site.attr("keepdims")
    is_whole = site.attr("reduce_all") or site.attr("flatten") or kind(site.op) == "mean_all"
    if not x.dims and kind(site.op).startswith("arg"):
        raise ValueError("the rank of a scalar's index differs between versions")
    if is_legacy(site.op) and len(site.facts) > 1:
        raise ValueError("only some kernels heed an axis that comes as an input")
    axes = [] if is_whole or not x.dims else site.sizes("axis")
    return Fact(None, formulas.reduce(x, axes, keeps).shape)


def topk(site: Site) -> list[Fact]:
    x = site[0]
    shape = list(x.shape or ())
    (shape[site.axis()],) = site.sizes("k")
    return [Fact(x.dtype, tuple(shape)), Fact("int64", tuple(shape))]


def cumsum(site: Site) -> Fact:
    return Fact(None, (product(site[0].dims),) if site.attr("flatten") else site[0].shape)


def rnn(site: Site) -> Fact:
    steps, batch, _ = site[0].shape or (None,) * 3
    return Fact(None, (steps, batch, site.attr("hidden_size") * (1 + site.attr("is_bidirec"))))


def where(site: Site) -> Fact:
    return Fact(None, formulas.broadcast(site.symbols, *(site[n].shape for n in range(3))))
