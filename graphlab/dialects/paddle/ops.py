"""The traits of Paddle's ops, in the vocabulary that both formats share."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from graphlab.dialects.paddle.files.schema import DTYPES
from graphlab.dialects.paddle.spelling import LEGACY_KEYWORDS, LEGACY_KINDS
from graphlab.dialects.paddle.traits import bare
from graphlab.ops import traits as t

OPS: dict[str, t.Trait] = {
    **{n: t.Elementwise(n) for n in ("erf", "gelu", "sigmoid", "sqrt", "tanh")},
    "relu": t.Elementwise("relu", idempotent=True),
    "add": t.Broadcasting("add", neutral=0, commutative=True),
    "subtract": t.Broadcasting("sub", neutral=0),
    "multiply": t.Broadcasting("mul", neutral=1, commutative=True),
    "divide": t.Broadcasting("div", neutral=1),
    "elementwise_pow": t.Broadcasting("pow"),
    "assign": t.Copy(),
    "dropout": t.Dropout(),
    "cast": t.Cast(to="dtype", codes=DTYPES),
    "mean": t.Reduction("mean", axes="axis", keepdims="keepdim"),
    "transpose": t.Permute(),
    "reshape": t.Reshape(),
    "squeeze": t.Squeeze(axes="axis"),
    "unsqueeze": t.Unsqueeze(axes="axis"),
    "flatten": t.Flatten(),
    "expand": t.Expand(),
    "concat": t.Concat(),
    "matmul": t.MatMul(),
    **dict.fromkeys(("conv2d", "depthwise_conv2d", "conv3d"), t.Conv()),
    "batch_norm": t.SameShape("batch_norm"),
}


@cache
def trait_of(op_type: str, is_legacy: bool) -> t.Trait | None:
    """An op's trait, with its attributes as its own format names them."""
    trait = OPS.get(LEGACY_KINDS.get(op_type, op_type) if is_legacy else bare(op_type))
    if trait is None or not is_legacy:
        return trait
    names = LEGACY_KEYWORDS.get(op_type, {})
    named = {key: name for key, name in vars(trait).items() if isinstance(name, str)}
    renamed = {key: names[name] for key, name in named.items() if name in names and key != "role"}
    return replace(trait, **renamed)  # type: ignore[arg-type]  # each of these fields is a str
