"""The legacy format's transfers, for the pass `layout`."""

from graphlab.dialects.paddle.layout import movable, permutation, transfer, unsqueeze

__all__ = ["TRANSFERS", "movable", "permutation", "transfer", "unsqueeze"]

TRANSFERS = ("transfer_layout", "transpose", "transpose2")
