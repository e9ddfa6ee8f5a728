"""Fuses the 1×1 convolutions of an NHWC ResNet with their batch norms, sum and relu.

    relu(norm(conv(x)))                 ->  resnet_unit(x)
    relu(norm(conv(x)) + norm(conv(z))) ->  resnet_unit(x, z, has_shortcut=True)

Paddle's kernel ignores its inputs for the running statistics. It reads and updates them through its
results, in every mode, so these must be the same variables. Only the legacy format can say that.
"""

from __future__ import annotations

from graphlab.dialects.paddle.effects import keeps_statistics
from graphlab.dialects.paddle.rules.vocabulary import has_plain_ops
from graphlab.dialects.paddle.spelling import LEGACY, Spelling, attr, given, window_paddings
from graphlab.errors import Decline
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import shape_text
from graphlab.ir.terms import Call, Term
from graphlab.ir.values import Op
from graphlab.passes.rules.define import RuleSpec, rule_spec
from graphlab.passes.rules.predicates import require
from graphlab.rewrite.driver import run_rules
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.registry import graph_pass

# Positions among the results of batch_norm and of resnet_unit. The unit takes over these writes.
NORM_STATISTICS = (1, 2)
UNIT_STATISTICS = (5, 6, 10, 11)


def _branch(op: Spelling, side: str, *inputs: Term) -> Call:
    x, w, scale, bias, mean, variance = inputs
    conv = op.conv2d(x, w, data_format="NHWC").named(f"conv_{side}")
    norm = op.either("batch_norm")(conv, scale=scale, bias=bias, mean=mean, variance=variance)
    return norm.named(f"norm_{side}")


def _square(conv: Op, name: str, numbers: list[int]) -> int:
    if len(set(numbers)) != 1:
        raise Decline(f"resnet_unit has one {name} for all sides, not {numbers}", node=conv.node)
    return numbers[0]


def _settings(match: Match, side: str) -> dict[str, object]:
    """The attributes of a unit that computes this branch."""
    conv, norm = match[f"conv_{side}"], match[f"norm_{side}"]
    weight = given(conv, 1)
    if weight.shape[2:] != (1, 1) or weight.shape[0] % 32 or weight.shape[1] % 8:
        found = f"{weight.name!r} is {shape_text(weight.type.shape)}"
        raise Decline(f"{found}, not (a multiple of 32)×(a multiple of 8)×1×1", node=weight.node)
    if attr(norm, "data_format") != "NHWC":
        raise Decline("the batch norm is not NHWC like its convolution", node=norm.node)
    for index, slot in zip(NORM_STATISTICS, ("Mean", "Variance")):
        old, new = given(norm, slot), norm.out(index)
        # The writer gives such a result its operand's name.
        is_idle = keeps_statistics(norm.attrs) and not new.readers and not new.is_output
        require(is_idle or new.name == old.name, f"{old.name!r} is not updated in place")
    return {
        "stride": _square(conv, "stride", conv.attr("strides")),
        # "SAME" pads nothing around a 1×1 filter.
        "padding": _square(conv, "padding", window_paddings(conv) or [0]),
        "group": conv.attr("groups"),
        "momentum": norm.attr("momentum"),
        "epsilon": norm.attr("epsilon"),
        "use_global_stats": bool(norm.attr("use_global_stats")),
        "is_test": bool(norm.attr("is_test") and not norm.attr("trainable_statistics")),
    }


def _unit(op: Spelling, match: Match, **settings: object) -> tuple[Term, ...]:
    stated = match["conv_x"].attrs
    placement = {name: stated[name] for name in ("op_device", "op_namescope") if name in stated}
    fixed = {"fuse_add": False, "act_type": "relu", "data_format": "NHWC", "dilation": 1}
    unit = op.resnet_unit(*match.params, **settings, **fixed, **placement)
    results = unit.outs(12 if settings["has_shortcut"] else 7)
    return results[0], *(results[index] for index in UNIT_STATISTICS if index < len(results))


@rule_spec
def resnet_unit(op: Spelling) -> RuleSpec:
    """A 1×1 NHWC convolution, its batch norm and a relu become one `resnet_unit`.
    On a GPU that is one cuDNN call, in training too."""

    def pattern(
        x: Term, w: Term, scale: Term, bias: Term, mean: Term, variance: Term
    ) -> tuple[Term, ...]:
        norm = _branch(op, "x", x, w, scale, bias, mean, variance)
        return op.relu(norm), *map(norm.out, NORM_STATISTICS)

    return RuleSpec(
        pattern, lambda match: _unit(op, match, has_shortcut=False, **_settings(match, "x"))
    )


@rule_spec
def resnet_unit_shortcut(op: Spelling) -> RuleSpec:
    """Two such branches, their sum and a relu become one `resnet_unit` with a shortcut.
    Each branch keeps its own input and stride; in all else the two must agree."""

    def pattern(
        x: Term, w: Term, scale: Term, bias: Term, mean: Term, variance: Term,
        z: Term, w_z: Term, scale_z: Term, bias_z: Term, mean_z: Term, variance_z: Term,
    ) -> tuple[Term, ...]:  # fmt: skip
        main = _branch(op, "x", x, w, scale, bias, mean, variance)
        shortcut = _branch(op, "z", z, w_z, scale_z, bias_z, mean_z, variance_z)
        statistics = (norm.out(index) for norm in (main, shortcut) for index in NORM_STATISTICS)
        return op.relu(op.add(main, shortcut)), *statistics

    def replace(match: Match) -> tuple[Term, ...]:
        main, shortcut = _settings(match, "x"), _settings(match, "z")
        stride_z = shortcut.pop("stride")
        for name, value in shortcut.items():
            if main[name] != value:
                raise Decline(f"the branches differ in {name}: {main[name]!r} and {value!r}")
        sums = [match[label].out() for label in ("norm_x", "norm_z")]
        if sums[0].rank != 4 or sums[0].shape != sums[1].shape or sums[0].dtype != sums[1].dtype:
            raise Decline(f"resnet_unit does not broadcast {sums[0]!r} against {sums[1]!r}")
        return _unit(op, match, has_shortcut=True, stride_z=stride_z, **main)

    return RuleSpec(pattern, replace)


RULES = [spec(LEGACY).when(has_plain_ops).rule() for spec in (resnet_unit, resnet_unit_shortcut)]


@graph_pass(guarded=True, trusted=True)
def fuse_resnet_unit(edit: Editor) -> None:
    """Fuse the 1×1 convolutions of an NHWC ResNet with their batch norms, sum and relu.
    Paddle runs the resulting `resnet_unit` op only on a GPU, so `optimize` leaves this out."""
    if edit.dialect.name == "pir":
        edit.note("skipped, because in PIR a resnet_unit cannot reach its running statistics")
        return
    if edit.dialect.name != "paddle":
        edit.note(f"skipped, because {edit.dialect.name} has no resnet_unit op: it is Paddle's")
        return
    for rule in RULES:
        run_rules(edit, [rule])
