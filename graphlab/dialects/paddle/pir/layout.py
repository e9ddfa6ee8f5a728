"""PIR's transfers, for the pass `layout`."""

from graphlab.dialects.paddle.layout import movable, permutation, transfer, unsqueeze

__all__ = ["TRANSFERS", "movable", "permutation", "transfer", "unsqueeze"]

TRANSFERS = ("pd_op.transpose",)
