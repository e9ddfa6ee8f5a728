cancel = gl.Rule("cancel", lambda p, q: op.Add(op.Add(p, q), op.Neg(q)), lambda p: p, benefit=2)
