"""What Paddle's own tables do not say of an op: effects, chance, and what it really writes.

Names are given without `pd_op.` and without the underscore of an in-place op, so that one list
serves both formats.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache

from graphlab.dialects.paddle.table import LEGACY_OPS, PIR_OPS, UNKNOWN

# Attributes that say where an op came from or how to schedule it, not what it computes.
DISCARDABLE_ATTRS = frozenset(
    {
        "op_callstack",
        "op_device",
        "op_namescope",
        "op_role",
        "op_role_var",
        "with_quant_attr",
        "struct_name",
        "origin_id",
        "chunk_id",
        "use_cudnn",
        "use_mkldnn",
        "use_onednn",
        "mkldnn_data_type",
        "onednn_data_type",
        "use_quantizer",
        "workspace_size_MB",
        "exhaustive_search",
    }
)

_NHWC, _NCHW = 1, 2
# What a transfer_layout does, by its src_layout and dst_layout.
LAYOUT_PERMS = {(_NCHW, _NHWC): (0, 2, 3, 1), (_NHWC, _NCHW): (0, 3, 1, 2)}
# The ops whose result has one element type, whatever they read.
FIXED_DTYPES = {
    name: dtype
    for dtype, names in {
        "bool": """equal not_equal less_than less_equal greater_than greater_equal equal_all
            isnan isinf isfinite isclose allclose is_empty all any
            logical_and logical_or logical_xor logical_not""",
        "int32": "shape",
        "int64": "shape64 numel nonzero array_length",
        "float32": "one_hot",
    }.items()
    for name in names.split()
}

# The ops that take in an input or hand out an output.
ENDS = frozenset({"feed", "fetch", "fetch_v2", "pd_op.feed", "pd_op.data", "pd_op.fetch"})
_STRUCTURAL = frozenset(
    {"builtin.combine", "builtin.split", "builtin.slice", "pd_op.if", "pd_op.while"}
)
_RANDOM = re.compile(
    r"""(.*_)?(random|gaussian|uniform)(_.*)?|rand(int|perm)|bernoulli|binomial|dirichlet|dpsgd
    |exponential|multinomial|poisson|standard_gamma|gumbel_softmax|seed|shuffle_batch|nce
    |class_center_sample|.*_sampler?(?<!grid_sampler)(?<!grid_sample)(?<!index_sample)
    |.*_sample_neighbors|top_p_sampling|fractional_max_pool.d|pyramid_hash""",
    re.VERBOSE,
)
_DROPS_OUT = re.compile(
    r"""(fused_.*)?dropout(_.*)?|rrelu|rnn|cudnn_lstm|fused_(attention|feedforward)|flash.*
    |memory_efficient_attention|fused_dot_product_attention""",
    re.VERBOSE,
)
_EFFECTS = re.compile(
    r"""print|assert|accuracy_check|check_numerics|.*_check_model_nan_inf|py_func|pylayer|nop
    |(save|load)(_combine)?|read|read_file|create_.*_reader|run_program|.*_engine|depend|barrier
    |c_.*|p_(send|recv).*|(send|recv)_v2|partial_(send|recv|allgather)|.*all_?reduce.*|all_gather
    |all_to_all|broadcast|reduce|reduce_scatter|global_(gather|scatter)|dist_concat|comm_init_all
    |sync_.*_stream|fetch_barrier|shadow_.*|share_(data|buffer)|coalesce_tensor|dgc.*|ap_.*
    |distributed_.*|margin_cross_entropy|.*multi_transformer.*|(masked|block)_multihead_attention
    |select_output""",
    re.VERBOSE,
)
_ONE_TYPE = re.compile(
    r"""elementwise_.*|matmul(_v2)?|mul|fc|(depthwise_)?conv.d(_transpose)?|add|subtract|multiply
    |divide|maximum|minimum|(not_)?equal|(less|greater)_(than|equal)|prelu|fused_gemm_epilogue""",
    re.VERBOSE,
)
_UNINITIALISED = frozenset({"empty", "empty_like", "create_array", "create_array_like"})


def bare(op_type: str) -> str:
    """The name that the two formats have in common.

    >>> bare("pd_op.relu_")
    'relu'
    """
    return op_type.removeprefix("pd_op.").removesuffix("_")


@cache
def _kind(op_type: str) -> str:
    name = bare(op_type)
    entry = (PIR_OPS if "." in op_type else LEGACY_OPS)[op_type]
    if op_type in ENDS or op_type in _STRUCTURAL:
        return "pure"
    if name.endswith("_grad") and entry is UNKNOWN and "." not in op_type:
        # Legacy gradient ops are in no table. They are as harmless as their forward op.
        forward = _kind(name.removesuffix("_grad"))
        return "effect" if forward == "effect" or name.startswith("while") else "pure"
    if _DROPS_OUT.fullmatch(name) and not name.endswith("_grad"):
        return "drops out"
    if entry is UNKNOWN or entry.effects or _EFFECTS.fullmatch(name) or _RANDOM.fullmatch(name):
        return "effect"
    return "pure"


def has_effects(op_type: str, attrs: Mapping[str, object]) -> bool:
    """Whether the op prints, talks, draws random numbers or is unknown. These keep their order."""
    kind = _kind(op_type)
    if kind == "drops out":
        drops_nothing = bare(op_type) == "rnn" and attrs.get("dropout_prob", 0.0) == 0
        return not attrs.get("is_test") and not drops_nothing
    return kind == "effect"


def is_repeatable(op_type: str) -> bool:
    """Whether a pure op gives equal results for equal inputs."""
    return bare(op_type) not in _UNINITIALISED


def keeps_statistics(attrs: Mapping[str, object]) -> bool:
    """Whether a batch norm only reads its running mean and variance, as at inference."""
    testing = attrs.get("is_test") and not attrs.get("trainable_statistics")
    return bool(testing or attrs.get("use_global_stats"))


def shares_element_type(op_type: str) -> bool:
    """Whether all tensor operands have one element type, which a literal operand then takes."""
    return bool(_ONE_TYPE.fullmatch(bare(op_type)))
