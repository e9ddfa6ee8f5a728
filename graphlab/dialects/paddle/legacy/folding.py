"""The hooks of `fold`, which the two Paddle formats share."""

from graphlab.dialects.paddle.folding import HOLLOW_PORTS, known, may_fold
from graphlab.dialects.paddle.guesses import type_of

__all__ = ["HOLLOW_PORTS", "known", "may_fold", "type_of"]
