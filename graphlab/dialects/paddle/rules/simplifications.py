"""Paddle's simplifying rules: the shared identities, and those on reshapes and their sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from graphlab.dialects.paddle.files.schema import DTYPE_CODES
from graphlab.dialects.paddle.legacy.output_scales import is_output_scale
from graphlab.dialects.paddle.rules.vocabulary import RESHAPES, constant
from graphlab.dialects.paddle.shapes.formulas import zero_copies
from graphlab.dialects.paddle.spelling import Spelling, attr, entries, given, is_legacy, kind
from graphlab.errors import Decline
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import fact_of
from graphlab.ops.traits import Expand, Flatten, Reshape, Trait
from graphlab.passes.rules import identities as shared
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.predicates import require
from graphlab.passes.rules.reshapes import Target, fixed_reshape, reshape_chain
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.pattern import Param, any_of, scalar


class PaddleIdentities(shared.Identities):
    """Paddle's answers to the identity rules that all formats share."""

    def __init__(self, op: Spelling, ops: Mapping[str, Trait]) -> None:
        super().__init__(ops)
        self.op = op
        self.reshapes = shared.having(ops, Reshape, Expand, Flatten)

    def with_settings(self, op_types: list[str]) -> Callable[..., Term]:
        return lambda x: Call("|".join(op_types), [x], {})  # its settings count as attributes

    def with_constant(self) -> Callable[..., Term]:
        # Only one number counts: a layer keeps its bias, even one of zeros.
        numbers = {name: scalar(n, tolerance=0) for name, n in self.neutral.items()}
        return lambda x: any_of(*(Call(name, [x, n], {}) for name, n in numbers.items()))

    def sign_of_zero_matters(self, y: Value) -> bool:
        return False

    def at_inference(self, dropout: Op, x: Value) -> Term:
        require(dropout.attr("is_test"), "it runs in training mode")
        if attr(dropout, "mode") == "upscale_in_train":
            return x
        return self.op.scale(x, scale=1.0 - attr(dropout, "p"))

    def cast_types(self, cast: Op) -> tuple[str, str]:
        x = given(cast)
        # Old programs have declarations that the op itself contradicts.
        agrees = cast.attr("in_dtype") in (None, -1, x.dtype, DTYPE_CODES.get(x.dtype))
        require(agrees, f"the cast and the declaration disagree on the type of {x.name!r}")
        return x.dtype, attr(cast, "dtype")

    def recast(self, cast: Op, x: Value) -> Term:
        source = {"in_dtype": DTYPE_CODES[x.dtype]} if self.op.is_legacy else {}
        return self.op.cast(x, dtype=attr(cast, "dtype"), **source)


@rule_spec
def no_op_scale(op: Spelling) -> RuleSpec:
    """`x * 1 + 0` is `x`.
    The one that Paddle 2 exports before each output stays, since `paddle.jit.load` needs it."""

    def where(match: Match) -> bool:
        if is_output_scale(match.block, match.root.node):
            raise Decline("paddle.jit.load finds an output by this op", "output", match.root.node)
        return True

    return RuleSpec(lambda x: op.scale(x, scale=1.0, bias=0.0), lambda x: x, where)


def _own_sizes(outer: Op) -> list[int]:
    """The sizes of a reshaping op's result, stated without reference to its input."""
    if kind(outer) == "reshape" and 0 not in (sizes := attr(outer, "shape")):
        return list(sizes)
    stated = [size if isinstance(size, int) else -1 for size in outer.out().shape]
    if stated.count(-1) > 1 or 0 in stated:
        raise Decline("the final shape cannot be stated in numbers", "unknown", outer.node)
    return stated


def _has_one_result(match: Match) -> bool:
    """A gradient op reads the input's shape from a reshape's second result."""
    return not any(side.readers or side.is_output for side in match.root.outputs[1:])


@rule_spec
def reshape_constant(op: Spelling) -> RuleSpec:
    """A weight that only one reshape reads can be stored in its new shape.
    Exporters put such a reshape before every convolution's bias."""
    return RuleSpec(
        lambda x: op.either(*RESHAPES)(x),
        lambda match: constant(match.outputs[0]),
        where=lambda x: "value" in x.block.nodes[x.node] and len(x.block.succ[x.node]) == 1,
    )


def _copies_size(entry: Value, x: Value, axis: int) -> bool:
    """Whether `entry` is `shape(x)[axis]`, and a 0 says the same."""
    picker, shape = entry.producer, fact_of(x.block, x.node).shape
    if picker is None or kind(picker) != "slice" or not zero_copies(shape, axis):
        return False
    measure = given(picker).producer
    if measure is None or kind(measure) not in ("shape", "shape64") or given(measure) != x:
        return False
    return entries(picker, "starts") == [axis] and entries(picker, "ends") == [axis + 1]


def _computed_reshape(op: Spelling, x: Term, sizes: Param) -> Term:
    if op.is_legacy:
        return any_of(op.reshape(x, ShapeTensor=[*sizes]), op.reshape(x, Shape=[*sizes]))
    return op.reshape(x, sizes)


def _is_computed(sizes: Value | list[Value]) -> bool:
    return not sizes.is_constant if isinstance(sizes, Value) else bool(sizes)


def _computed_target(reshape: Op, x: Value) -> Target:
    return [
        size if isinstance(size, int) else 0 if _copies_size(size, x, axis) else None
        for axis, size in enumerate(entries(reshape, "shape"))
    ]


@rule_spec
def expand_full(op: Spelling) -> RuleSpec:
    """Expanding or reshaping a tensor of equal elements gives another one.
    A `full` of the final shape makes it directly."""

    def replace(match: Match) -> Call:
        full: Op = match["filled"]
        attr(match.root, "shape")  # declines if the sizes are computed
        return full.like(shape=list(match.outputs[0].shape))

    return RuleSpec(
        lambda: op.either("expand", "reshape")(op.full().named("filled")),
        replace,
        where=lambda match: all(isinstance(size, int) for size in match.outputs[0].shape),
    )


def _has_one_type(x: Value, match: Match) -> bool:
    return all(operand.dtype == x.dtype for operand in match.root.inputs)


def _has_sure_rank(x: Value) -> bool:
    """What older Paddle computes as one element, today's computes as a scalar."""
    return bool(x.rank or not x.producer or not is_legacy(x))


def simplifications(op: Spelling, ops: Mapping[str, Trait]) -> list[RuleSpec]:
    """The rules that `simplify` runs, in one format's spelling."""
    v, view = PaddleIdentities(op, ops), op.either(*RESHAPES)
    chain = reshape_chain(
        lambda x: view(view(x)), lambda last, x: op.reshape(x, shape=_own_sizes(last))
    )
    fixed = fixed_reshape(
        lambda x, sizes: _computed_reshape(op, x, sizes),
        _computed_target,
        lambda x, target: op.reshape(x, shape=target),
    )
    return [
        no_op_scale(op),
        shared.identity(v.copies).named("no_op_assign"),
        shared.neutral_operand(v).named("no_op_arithmetic").when(_has_one_type),
        shared.idle_dropout(v).named("inference_dropout"),
        shared.repeated_op(v).named("relu_relu"),
        shared.idle_cast(v).named("no_op_cast"),
        shared.cast_chain(v).named("cast_cast"),
        shared.single_concat(v),
        shared.idle_reshape(v).named("no_op_reshape").when(_has_sure_rank),
        reshape_constant(op),
        expand_full(op),
        chain.named("reshape_reshape").when(_has_one_result).sharing(),
        fixed.named("static_reshape").when(_is_computed),
    ]
