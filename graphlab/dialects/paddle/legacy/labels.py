"""Both of Paddle's formats abbreviate alike in pictures."""

from graphlab.dialects.paddle.labels import ENDS, attribute, title

__all__ = ["ENDS", "attribute", "title"]
