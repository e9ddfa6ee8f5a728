subtract = gl.Rule("subtract", lambda x, y: op.Add(x, op.Neg(y)), lambda x, y: op.Sub(x, y))
