"""A run that never ends is stopped."""

import graphlab as gl
from graphlab.dialects.onnx import runtime

ENDLESS = """
input x: float32[2]
y: float32[2] = Loop(_, true, x)
  body:
    input i: int64[], going: bool[], v: float32[2]
    again = Identity(going)
    w = Neg(v)
    output again, w
"""


def test_an_endless_loop_is_not_verified(monkeypatch):
    monkeypatch.setattr(runtime, "SMALL_TIME_LIMIT", 0.05)
    verdict = gl.verify(gl.parse(ENDLESS), gl.parse(ENDLESS))
    assert verdict.ok is None and "more than 0.05 s" in str(verdict)
