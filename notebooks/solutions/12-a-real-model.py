reciprocal = gl.Rule(
    "reciprocal",
    pattern=lambda x, c: op.Div(x, c),
    replace=lambda x, c: op.Mul(x, 1 / c.value),
    where=lambda c: c.is_constant and c.dtype == "float32",
)
