"""Ops that change nothing. The guards keep those that strides or shared memory depend on."""

from __future__ import annotations

from collections.abc import Callable

from graphlab.dialects.torch.ops import permutation, table
from graphlab.dialects.torch.shapes import is_contiguous
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.passes.rules import identities as shared
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import rank, require, sizes
from graphlab.passes.rules.reshapes import reshape_chain
from graphlab.rewrite.match.result import Match

TRANSPOSE = op.permute | op["aten.transpose.int"] | op.t
_RESHAPES = "aten.view.default|aten.reshape.default|aten._unsafe_view.default"
_CASTS = ["aten.to.dtype", "aten.to.dtype_layout", "aten.to.device", "aten._to_copy.default"]


def _cast(x: Term, dtype: Term) -> Term:
    return op["|".join(_CASTS)](x, dtype=dtype)


class TorchIdentities(shared.Identities):
    def __init__(self) -> None:
        super().__init__(table())
        self.reshapes += ["aten.expand.default", "aten.slice.Tensor"]
        self.reshapes = [name for name in self.reshapes if "_as." not in name]
        self.neutral = {name: n for name, n in self.neutral.items() if "mode" not in name}

    def with_settings(self, op_types: list[str]) -> Callable[..., Term]:
        return lambda x: op["|".join(op_types)](x)

    def cast_types(self, cast: Op) -> tuple[str, str]:
        devices = (
            cast.block.nodes[v.node].get("meta", {}).get("device")
            for v in (cast.inputs[0], cast.out())
        )
        require(len(set(devices)) == 1, "it moves the tensor to another device")
        require(
            cast.attr("layout", "strided") == "strided" and not cast.attr("pin_memory"),
            "it changes the kind of memory",
        )
        return super().cast_types(cast)

    def recast(self, cast: Op, x: Value) -> Term:
        return op.clone(x) if x.dtype == cast.out().dtype else cast.like({0: x})


@replaces(lambda x: TRANSPOSE(TRANSPOSE(x)), shared=True)
def transpose_chain(x: Value, match: Match) -> Term:
    """Two transposes in a row are one.
    If the second undoes the first, both go."""
    first, second = (permutation(each, rank(x)) for each in match.ops)
    order = [first[axis] for axis in second]
    return x if order == sorted(order) else op.permute(x, order)


@replaces(lambda x: TRANSPOSE(x))
def idle_transpose(x: Value, match: Match) -> Term:
    """A transpose that leaves each axis where it is changes nothing.
    Its readers read its input."""
    require(permutation(match.root, rank(x)) == [*range(rank(x))], "it moves an axis")
    return x


def _one_view(last: Op, x: Value) -> Term:
    # The first of two reshapes may be a copy that a view needs.
    require(is_contiguous(x.block, x.node), f"{x.name!r} may not be contiguous")
    return x if sizes(x) == sizes(last.out()) else last.like({0: x})


V = TorchIdentities()
_SPECS = (
    shared.identity(["aten.clone.default", "aten.alias.default", "aten.contiguous.default"]),
    shared.single_concat(V),
    shared.idle_dropout(V),
    shared.neutral_operand(V),
    shared.double_negation(V),
    shared.repeated_op(V),
    shared.idle_cast(V)._replace(pattern=lambda x, dtype=None: _cast(x, dtype)),
    shared.cast_chain(V)._replace(pattern=lambda x, first, second: _cast(_cast(x, first), second)),
    shared.idle_reshape(V),
)
_CHAIN = reshape_chain(lambda x: op[_RESHAPES](op[_RESHAPES](x)), _one_view).sharing()
RULES = [*(spec.rule() for spec in _SPECS), idle_transpose, transpose_chain, _CHAIN.rule()]
