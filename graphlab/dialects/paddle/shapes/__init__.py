"""Shape inference for both Paddle formats, without Paddle.

What a file declares is not believed: Paddle guesses many shapes, and its kernels need not agree.
An op has proved results only if it is in `FORMULAS`, which the tests check in Paddle.
"""

from __future__ import annotations

from collections.abc import Mapping

from graphlab.dialects.paddle.shapes import control as control_shapes
from graphlab.dialects.paddle.shapes import movement as movement_shapes
from graphlab.dialects.paddle.shapes import windows as window_shapes
from graphlab.dialects.paddle.shapes.control import after_writes, either
from graphlab.dialects.paddle.shapes.site import Formula, PaddleSite
from graphlab.dialects.paddle.spelling import REDUCTIONS, aligned, is_legacy
from graphlab.dialects.paddle.traits import FIXED_DTYPES
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import is_outer
from graphlab.ops import formulas
from graphlab.ops.facts import CANNOT_TELL, UNKNOWN, Fact, Site
from graphlab.ops.inference import Scope, ShapeInference
from graphlab.ops.items import computed_items
from graphlab.ops.sizes import product

# The first result has the shape of the first input. Given integers, these may give floats.
FLOAT_UNARY = """acos acosh asin asinh atan atanh brelu ceil celu cos cosh elu erf erfinv exp expm1
    floor gelu hard_shrink hardshrink hardsigmoid hardswish hardtanh leaky_relu log log10 log1p log2
    log_softmax logit logsigmoid mish reciprocal relu6 round rsqrt selu sigmoid silu sin sinh
    softmax softplus softshrink softsign sqrt stanh swish tan tanh tanh_shrink thresholded_relu
    trunc""".split()  # noqa: SIM905
_LIKE_INPUT = """abs batch_norm bitwise_not clip cumprod dropout flip full_like group_norm increment
    instance_norm isfinite isinf isnan layer_norm logical_not pow prelu quantize_linear relu roll
    scale set_value sgd sign square tril tril_triu triu"""
BINARY = """add subtract multiply divide maximum minimum remainder floor_divide elementwise_pow fmax
    fmin atan2 bitwise_and bitwise_or bitwise_xor equal not_equal less_than less_equal greater_than
    greater_equal logical_and logical_or logical_xor""".split()  # noqa: SIM905
_MAY_GIVE_FLOATS = frozenset({*FLOAT_UNARY, "atan2", "divide"})
_ON_ITEMS = {"add": "add", "subtract": "sub", "multiply": "mul"}
_WITH_XSHAPE = ("reshape", "transpose", "squeeze", "unsqueeze", "flatten")


class PaddleInference(ShapeInference):
    """The facts of Paddle's ops."""

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        block, outputs = site.block, site.block.outputs(site.op)
        found: dict[Port, Fact] = {}
        if not block.dialect.by_slot:  # new versions of the values in overwritten memory
            renewed = ((port, var) for port, var in outputs.items() if is_outer(port))
            found = {port: after_writes(block, var, site[port]) for port, var in renewed}
        if "blocks" in block.nodes[site.op]:
            return found | control_shapes.results(site, scope)
        paddle = PaddleSite(site)
        if paddle.kind in ("feed", "data"):
            return {port: self.source(scope, var) for port, var in outputs.items()}
        signature, facts = block.signature(site.type), _results(paddle)
        if signature.by_slot and not any(slot.variadic for slot in signature.outputs):
            facts = facts[: len(signature.outputs)]
        return found | {signature.output_port(index): fact for index, fact in enumerate(facts)}

    def source(self, scope: Scope, var: Node) -> Fact:
        block = scope.block
        if block.parent is not None and block.stored(var) is None:
            return UNKNOWN
        return after_writes(block, var, scope.chosen(var))

    def block_inputs(self, scope: Scope, op: Node, block: Block) -> Mapping[Node, Fact]:
        try:
            return control_shapes.block_inputs(scope.site(op), scope, block)
        except CANNOT_TELL:
            return {var: UNKNOWN for var, data in block.nodes.items() if "storage" in data}


def _results(site: PaddleSite) -> list[Fact]:
    if site.kind not in FORMULAS:
        return []
    try:
        main = FORMULAS[site.kind](site)
    except (*CANNOT_TELL, Decline):
        return [Fact(_dtype(site))]
    if isinstance(main, list):
        return main
    if main.dtype is None and main.container is None:
        main = main._replace(dtype=_dtype(site))
    # Kernels often leave out what only a gradient op would read, so its shape is only declared.
    sides = _side_results(site, main) if main.shape is not None else []
    return [main, *(side if site.symbols.trusting else Fact(side.dtype) for side in sides)]


def _dtype(site: PaddleSite) -> str | None:
    name, stated = site.kind, site.attr("dtype")
    if name in FIXED_DTYPES:
        return FIXED_DTYPES[name]
    is_heeded = name == "sum" or name not in REDUCTIONS
    if stated and isinstance(stated, str) and not stated.startswith("Undefined") and is_heeded:
        return stated
    dtype = site.listed(int(name in ("where", "embedding", "dequantize_linear")))[0].dtype
    if dtype is None or "complex" in dtype or (name in BINARY and site[1].dtype != dtype):
        return None
    if name in _MAY_GIVE_FLOATS and "float" not in dtype:
        return None
    if name == "sum" and "float" not in dtype:
        return "int64" if dtype in ("bool", "int32", "int64") else None
    return dtype


def _side_results(site: PaddleSite, main: Fact) -> list[Fact]:
    name, shape = site.kind, main.dims
    wide = "float32" if main.dtype in ("float16", "bfloat16") else main.dtype
    if name == "batch_norm":
        statistics = site["Mean" if is_legacy(site.op) else "mean"]
        return [Fact(*statistics[:2])] * 4 + [Fact("uint8", (None,))]
    if name == "layer_norm":
        return [Fact(wide, shape[: site.attr("begin_norm_axis")])] * 2
    if name == "group_norm":
        return [Fact(wide, (shape[0], site.attr("groups")))] * 2
    if name == "instance_norm":
        return [Fact(wide, (product(shape[:2]),))] * 2
    if name == "dropout":
        return [Fact("uint8", shape)]
    if name == "resnet_unit":
        branch = [main, *[Fact(*site[4][:2])] * 4]
        return [Fact("int32", window_shapes.bit_mask(shape)), *branch, *branch]
    if is_legacy(site.op) and name in _WITH_XSHAPE and site[0].shape is not None:
        return [Fact(main.dtype, (0, *site[0].dims))]
    return []


def _like_input(site: PaddleSite) -> Fact:
    return Fact(None, site[0].shape)


def _binary(site: PaddleSite) -> Fact:
    operands = site[0], site[1]
    rank = max(len(x.dims) for x in operands)
    shapes = [aligned(site.op, x.dims, rank) for x in operands]
    shape, items = formulas.broadcast(site.symbols, *shapes), None
    if site.kind in _ON_ITEMS and rank <= 1 and _dtype(site) in ("int32", "int64"):
        items = computed_items(site.symbols, _ON_ITEMS[site.kind], operands, shape)
    return Fact(None, shape, items)


def _matmul(site: PaddleSite) -> Fact:
    left, right = (
        (*x.dims[:-2], *x.dims[:-3:-1]) if site.attr(flag) else x.dims
        for x, flag in ((site[0], "transpose_x"), (site[1], "transpose_y"))
    )
    is_flipped = site.attr("transpose_x") or site.attr("transpose_y")
    if site.op.type == "matmul" and is_flipped and min(len(left), len(right)) < 2:
        raise ValueError("the first legacy matmul makes a transposed vector a matrix")
    if site.op.attr("head_number", 1) != 1:
        raise ValueError("the product is split into heads")
    return Fact(None, formulas.matmul(site.symbols, left, right))


def _dense(site: PaddleSite) -> Fact:
    x, w = site[0].dims, site[1].dims
    if site.kind == "linear_v2":
        return Fact(None, (*x[:-1], w[not site.attr("transpose_weight")]))
    if site.kind == "fc":
        padding = 4 if site.attr("padding_weights") else 0
        return Fact(None, (*x[: site.attr("in_num_col_dims")], w[1] - padding))
    return Fact(None, (*x[: site.attr("x_num_col_dims")], *w[site.attr("y_num_col_dims") :]))


def _reduce(site: PaddleSite) -> Fact:
    x, keeps = site[0], site.attr("keepdim") or site.attr("keepdims")
    is_whole = site.attr("reduce_all") or site.attr("flatten") or site.kind == "mean_all"
    if not x.dims and site.kind.startswith("arg"):
        raise ValueError("the rank of a scalar's index differs between versions")
    if is_legacy(site.op) and len(site.facts) > 1:
        raise ValueError("only some kernels heed an axis that comes as an input")
    axes = [] if is_whole or not x.dims else site.sizes("axis")
    return Fact(None, formulas.reduce(x, axes, keeps).shape)


def _topk(site: PaddleSite) -> list[Fact]:
    x = site[0]
    shape = list(x.shape or ())
    (shape[site.axis()],) = site.sizes("k")
    return [Fact(x.dtype, tuple(shape)), Fact("int64", tuple(shape))]


def _cumsum(site: PaddleSite) -> Fact:
    return Fact(None, (product(site[0].dims),) if site.attr("flatten") else site[0].shape)


def _rnn(site: PaddleSite) -> Fact:
    steps, batch, _ = site[0].shape or (None,) * 3
    return Fact(None, (steps, batch, site.attr("hidden_size") * (1 + site.attr("is_bidirec"))))


FORMULAS: dict[str, Formula] = {
    **dict.fromkeys((*FLOAT_UNARY, *_LIKE_INPUT.split(), "dequantize_linear"), _like_input),
    **dict.fromkeys(BINARY, _binary),
    **dict.fromkeys((*REDUCTIONS, "mean_all", "argmax", "argmin"), _reduce),
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    **dict.fromkeys(("fc", "linear_v2", "matmul_with_flatten"), _dense),
    **movement_shapes.FORMULAS,
    **window_shapes.FORMULAS,
    "add_n": lambda site: either(site.listed()),  # it passes over the empty ones
    "cast": lambda site: formulas.cast(site.symbols, site[0], site.attr("dtype")),
    "cumsum": _cumsum,
    "fetch": lambda site: either([site[0]]),
    "rnn": _rnn,
    "select_input": lambda site: either(site.listed()),
    "shape": lambda site: formulas.shape_of(site.symbols, site[0], "int32"),
    "shape64": lambda site: formulas.shape_of(site.symbols, site[0]),
    "topk": _topk,
    "where": lambda site: Fact(
        None, formulas.broadcast(site.symbols, *(site[n].shape for n in range(3)))
    ),
}
INFERENCE = PaddleInference()
