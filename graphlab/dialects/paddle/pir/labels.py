"""Both of Paddle's formats abbreviate alike in pictures."""

from graphlab.dialects.paddle.labels import ENDS, SHAPE_READERS, attribute, title

__all__ = ["ENDS", "SHAPE_READERS", "attribute", "title"]
