lerp = gl.Rule(
    "lerp", lambda a, b, t: op.add(a, op.mul(t, op.sub(b, a))), lambda a, b, t: op.lerp(a, b, t)
)
