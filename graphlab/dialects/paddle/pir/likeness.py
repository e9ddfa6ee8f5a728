"""The attributes that only repeat a value's name, which `gl.diff` does not compare."""

from graphlab.dialects.paddle.pir.ops import DATA, FEED, FETCH

NAMING_ATTRS = dict.fromkeys((DATA, FEED, FETCH), frozenset({"name"}))
