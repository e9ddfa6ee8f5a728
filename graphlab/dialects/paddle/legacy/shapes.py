"""Type inference, which the two Paddle formats share."""

from graphlab.dialects.paddle.shapes import infer

__all__ = ["infer"]
