"""The hooks of `fold`, which the two Paddle formats share."""

from graphlab.dialects.paddle.folding import known, may_fold

__all__ = ["known", "may_fold"]
