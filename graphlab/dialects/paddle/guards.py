"""What the editor keeps through a rewrite of a Paddle program, in both formats."""

from __future__ import annotations

from functools import cached_property

from graphlab.dialects.paddle.table import LEGACY_OPS, UNKNOWN
from graphlab.ir.hooks.guards import Guards


def _in_both_formats(names: str) -> frozenset[str]:
    return frozenset(f"{prefix}{name}" for name in names.split() for prefix in ("", "pd_op."))


# These round and restore in one op. The inference passes read their scales off them.
_SIMULATING = """fake_quantize_dequantize_abs_max fake_quantize_dequantize_moving_average_abs_max
    fake_channel_wise_quantize_dequantize_abs_max"""
_QUANTIZING = """quantize_linear fake_quantize_abs_max fake_quantize_range_abs_max
    fake_quantize_moving_average_abs_max fake_channel_wise_quantize_abs_max"""
_DEQUANTIZING = "dequantize_linear fake_dequantize_max_abs fake_channel_wise_dequantize_max_abs"


class PaddleGuards(Guards):
    """Op versions, name scopes and the ops of quantisation."""

    provenance_attrs = ("op_namescope", "op_callstack", "struct_name")
    quantizers = _in_both_formats(f"{_QUANTIZING} {_SIMULATING}")
    # In the older form a layer stands between the two ops, so it reads a quantise op.
    dequantizers = quantizers | _in_both_formats(_DEQUANTIZING)
    bystanders = _in_both_formats("assign shape shape64 fetch")

    @cached_property
    def _versions(self) -> dict[str, int]:
        stated: dict[str, int] = self.block.root.info.get("meta", {}).get("op_versions") or {}
        return stated

    def is_known(self, op_type: str) -> bool:
        if op_type not in self._versions or (entry := LEGACY_OPS[op_type]) is UNKNOWN:
            return True
        return self._versions[op_type] <= entry.version
