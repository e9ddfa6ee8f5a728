"""The hooks of `fold`, which the two Paddle formats share."""

from graphlab.dialects.paddle.folding import known, may_fold
from graphlab.dialects.paddle.guesses import type_of

__all__ = ["known", "may_fold", "type_of"]
