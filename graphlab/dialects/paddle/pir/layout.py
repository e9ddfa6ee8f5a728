"""PIR's transfers, for the pass `layout`."""

from graphlab.dialects.paddle.layout import movable, permutation, reshape, transfer, unsqueeze

__all__ = ["TRANSFERS", "movable", "permutation", "reshape", "transfer", "unsqueeze"]

TRANSFERS = ("pd_op.transpose",)
