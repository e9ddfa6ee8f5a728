def spelled_out(x):
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, 2**0.5)), 1.0)), 0.5)


gelu = gl.Rule("gelu", spelled_out, lambda x: op.Gelu(x))
